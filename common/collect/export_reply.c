#include "common/collect/export_reply.h"

#include "common/base/compress.h"
#include "common/formats/wire.h"
#include "common/net/text.h"

enum {
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
};

/* The last field of that number, or zeros. */
static struct wire_field find_field(struct bytes message, uint32_t number)
{
    struct wire_field found = {0};
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == number)
            found = field;
    return wire.failed ? (struct wire_field){0} : found;
}

static enum export_verdict read_partial_success(const struct http_call *call, struct bytes response,
                                                uint64_t *rejected_profiles, struct err *why)
{
    struct bytes partial = find_field(response, 1).bytes;
    char said[HTTP_QUOTE_BYTES];
    *rejected_profiles = find_field(partial, 1).value;
    if (*rejected_profiles)
        err_format(why, ERR_INVALID, "the receiver rejected some profiles: %s",
                   http_quote(call, find_field(partial, 2).bytes, said));
    return EXPORT_ACCEPTED;
}

/* OTLP would have a sender give up on 401, 403 and 404. But a token that is being rotated and a
 * gateway that has lost its route pass, and the queue is bounded anyway. */
static enum export_verdict judge_http_failure(const struct http_call *call, struct err *why)
{
    struct bytes body = buffer_bytes(&call->response);
    const char *type = http_header(call, "content-type");
    if (type && strstr(type, "protobuf"))
        body = find_field(body, 2).bytes;
    char said[HTTP_QUOTE_BYTES];
    http_quote(call, body, said);
    err_format(why, ERR_UNAVAILABLE, "HTTP status %d%s%s", call->status, *said ? ": " : "", said);
    if (call->status == 400 || call->status == 413 || call->status == 415 || call->status == 422)
        return EXPORT_REFUSED;
    return call->status == 500 ? EXPORT_DOUBTFUL : EXPORT_RETRY;
}

static enum export_verdict judge_grpc_failure(const struct http_call *call, int64_t status,
                                              struct err *why)
{
    struct buffer message = {call->response.arena};
    url_put_unescaped(&message, bytes_of(http_header(call, "grpc-message")), false);
    char said[HTTP_QUOTE_BYTES];
    err_format(why, ERR_UNAVAILABLE, "gRPC status %d: %s%s", (int)status,
               http_quote(call, buffer_bytes(&message), said),
               status == GRPC_UNIMPLEMENTED
                   ? "; a Collector needs a profiles pipeline and the feature gate "
                     "service.profilesSupport"
                   : "");
    if (status == GRPC_INVALID_ARGUMENT ||
        (status == GRPC_RESOURCE_EXHAUSTED && strstr(said, "larger than")))
        return EXPORT_REFUSED;
    return status == GRPC_UNKNOWN || status == GRPC_INTERNAL ? EXPORT_DOUBTFUL : EXPORT_RETRY;
}

enum export_verdict export_reply_judge(const struct http_call *call, uint64_t *rejected_profiles,
                                       struct err *why)
{
    struct bytes body = buffer_bytes(&call->response);
    *rejected_profiles = 0;
    if (call->status / 100 != 2)
        return judge_http_failure(call, why);
    if (!call->grpc) {
        const char *type = http_header(call, "content-type");
        if (!type || !strstr(type, "text/html"))
            return read_partial_success(call, body, rejected_profiles, why);
        err_format(why, ERR_UNAVAILABLE, "the answer is a web page: is this an OTLP receiver?");
        return EXPORT_RETRY;
    }
    int64_t status;
    if (!bytes_to_i64(bytes_of(http_header(call, "grpc-status")), &status)) {
        err_format(why, ERR_UNAVAILABLE, "the answer has no gRPC status: is this a gRPC port?");
        return EXPORT_RETRY;
    }
    if (status != GRPC_OK)
        return judge_grpc_failure(call, status, why);
    body = bytes_slice(body, GRPC_PREFIX_BYTES, body.size);
    struct err ignored;
    if (compress_is_gzip(body) &&
        !compress_gunzip(call->response.arena, body, call->limit_bytes, &body, &ignored))
        return EXPORT_ACCEPTED;
    return read_partial_success(call, body, rejected_profiles, why);
}
