#include "services/distributor/otlp_export.h"

#include "common/formats/otlp.h"
#include "common/formats/wire.h"
#include "common/net/text.h"

#define GRPC_RESOURCE_EXHAUSTED 8
#define RETRY_DELAY_SECONDS 5

static bool read_request(const struct request *request, struct upload *upload, struct err *err)
{
    struct otlp_result result = {0};
    enum otlp_encoding encoding = request->codec == CODEC_JSON ? OTLP_JSON : OTLP_PROTOBUF;
    if (!upload_count_bytes(upload, request->body.size, err) ||
        !otlp_read(&upload->batch, request->body, encoding, &upload->limits->decode, &result, err))
        return false;
    upload->origins = result.origins.items;
    if (result.rejected_count)
        upload_leave_out(upload, result.rejected_count, &result.first_rejection);
    return true;
}

static const char *content_type(const struct request *request)
{
    return request->codec == CODEC_JSON ? "application/json" : "application/x-protobuf";
}

/* A protobuf string must be UTF-8, and a message may have been cut inside a character. */
static void put_text(struct buffer *out, uint32_t number, const char *text)
{
    size_t mark = wire_begin(out, number);
    for (struct bytes rest = bytes_of(text); rest.size;) {
        size_t valid = bytes_utf8_prefix(rest);
        buffer_append(out, valid ? bytes_slice(rest, 0, valid) : BYTES("?"));
        rest = bytes_slice(rest, MAX(valid, 1), rest.size);
    }
    wire_end(out, mark);
}

static void put_partial_success(struct buffer *out, enum codec codec, struct receipt receipt)
{
    if (codec == CODEC_JSON) {
        buffer_printf(out, "{\"partialSuccess\":{\"rejectedProfiles\":\"%zu\",\"errorMessage\":",
                      receipt.refused_count);
        json_put_string(out, bytes_of(receipt.message));
        buffer_text(out, "}}");
        return;
    }
    size_t mark = wire_begin(out, 1);
    wire_put_varint(out, 1, receipt.refused_count);
    put_text(out, 2, receipt.message);
    wire_end(out, mark);
}

static void acknowledge(struct request *request, struct receipt receipt)
{
    struct bytes body = request->codec == CODEC_JSON ? BYTES("{}") : BYTES("");
    struct buffer out = {.arena = request->arena};
    struct err err;
    if (receipt.message)
        put_partial_success(&out, request->codec, receipt);
    if (receipt.message && !buffer_finish(&out, &body, &err))
        request_fail(request, &err);
    else if (request->protocol == PROTOCOL_HTTP)
        request_reply_http(request, 200, content_type(request), body);
    else
        request_reply_raw(request, body);
}

const struct protocol_binding otlp_export_binding = {read_request, acknowledge};

static void put_status(struct buffer *out, int code, const struct err *err)
{
    wire_put_varint(out, 1, (uint64_t)code);
    put_text(out, 2, err->message);
    if (err->code != ERR_RATE)
        return;
    size_t detail = wire_begin(out, 3);
    wire_put_bytes(out, 1, BYTES("type.googleapis.com/google.rpc.RetryInfo"));
    size_t retry_info = wire_begin(out, 2);
    size_t delay = wire_begin(out, 1);
    wire_put_varint(out, 1, RETRY_DELAY_SECONDS);
    wire_end(out, delay);
    wire_end(out, retry_info);
    wire_end(out, detail);
}

/* An exporter retries RESOURCE_EXHAUSTED only if it comes with a delay. */
static void add_retry_info(struct request *request, const struct err *err, struct reply *reply)
{
    struct buffer status = {.arena = reply->arena};
    struct buffer text = {.arena = reply->arena};
    reply->grpc_status = GRPC_RESOURCE_EXHAUSTED;
    put_status(&status, reply->grpc_status, err);
    base64_put(&text, buffer_bytes(&status));
    buffer_byte(&text, '\0');
    if (!status.failed && !text.failed)
        request_add_trailer(request, "grpc-status-details-bin", (const char *)text.data);
}

void otlp_export_word_error(struct request *request, const struct err *err, struct reply *reply)
{
    if (request->protocol != PROTOCOL_HTTP) {
        if (err->code == ERR_RATE)
            add_retry_info(request, err, reply);
        return;
    }
    struct buffer out = {.arena = reply->arena};
    if (request->codec == CODEC_JSON) {
        buffer_printf(&out, "{\"code\":%d,\"message\":", reply->grpc_status);
        json_put_string(&out, bytes_of(err->message));
        buffer_byte(&out, '}');
    } else {
        put_status(&out, reply->grpc_status, err);
    }
    if (!out.failed) {
        reply->content_type = content_type(request);
        reply->body = buffer_bytes(&out);
    }
}
