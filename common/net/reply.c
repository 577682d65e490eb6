/* Answering a request in its protocol. This runs on the answering thread. */
#include "common/net/request.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/compress.h"
#include "common/base/log.h"
#include "common/net/exchange.h"
#include "common/net/message.h"
#include "common/net/status.h"
#include "common/net/text.h"

#define GZIP_MIN_BYTES KIB
#define SHORT_MESSAGE_BYTES 512
#define GRPC_WEB_TRAILERS_FLAG 0x80
#define LOG_PAUSE_NS (100 * NS_PER_MS)

/* A header that finds no memory is left out; the arena's limit is far beyond any real need. */
static void add_field(struct exchange *exchange, header_list *list, const char *name,
                      struct bytes value)
{
    struct arena *arena = &exchange->answer_arena;
    char *clean = arena_string(arena, value);
    for (size_t i = 0; clean && i < value.size; i++)
        if (value.data[i] < ' ' || value.data[i] == 0x7f)
            clean[i] = ' ';
    struct header header = {.value = bytes_trim(bytes_of(clean))};
    if (clean && arena_copy(arena, bytes_of(name), &header.name))
        (void)VEC_PUSH(arena, list, header);
}

bool request_accepts_gzip(struct request *request)
{
    return exchange_of(request)->may_gzip;
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    struct exchange *exchange = exchange_of(request);
    add_field(exchange, &exchange->answer.headers, name, bytes_of(value));
}

void request_add_trailer(struct request *request, const char *name, const char *value)
{
    struct exchange *exchange = exchange_of(request);
    if (exchange_is_framed(exchange))
        add_field(exchange, &exchange->answer.trailers, name, bytes_of(value));
}

static bool has_header(const struct answer *answer, const char *name)
{
    VEC_EACH(header, &answer->headers)
        if (bytes_equal(header->name, bytes_of(name)))
            return true;
    return false;
}

/* Leaves the body alone if the client does not read gzip, or it would not help. */
static bool try_gzip(struct exchange *exchange, struct bytes *body)
{
    struct bytes packed;
    struct err ignored;
    if (!exchange->may_gzip || body->size < GZIP_MIN_BYTES ||
        !compress_gzip(&exchange->body_arena, *body, GZIP_FAST, &packed, &ignored) ||
        packed.size >= body->size)
        return false;
    *body = packed;
    return true;
}

static void answer_plain(struct exchange *exchange, int status, const char *content_type,
                         struct bytes body, bool compressible)
{
    struct request *request = &exchange->request;
    if (content_type) {
        request_add_header(request, "content-type", content_type);
        request_add_header(request, "x-content-type-options", "nosniff");
    }
    if (compressible && !has_header(&exchange->answer, "content-encoding")) {
        if (try_gzip(exchange, &body))
            request_add_header(request, "content-encoding", "gzip");
        if (request->protocol == PROTOCOL_HTTP && !has_header(&exchange->answer, "vary"))
            request_add_header(request, "vary", "accept-encoding");
    }
    exchange->answer.status = status;
    exchange->answer.pieces[1] = body;
    exchange_post_answer(exchange);
}

static void put_prefix(uint8_t *out, uint8_t flags, size_t size)
{
    out[0] = flags;
    for (size_t i = 1; i < GRPC_PREFIX_BYTES; i++)
        out[i] = (uint8_t)(size >> 8 * (GRPC_PREFIX_BYTES - 1 - i));
}

static void move_trailers_into_body(struct exchange *exchange)
{
    struct answer *answer = &exchange->answer;
    struct buffer frame = {&exchange->answer_arena};
    buffer_append(&frame, BYTES("\0\0\0\0\0"));
    VEC_EACH(trailer, &answer->trailers)
        buffer_printf(&frame, "%s: %s\r\n", trailer->name.data, trailer->value.data);
    if (!frame.failed) {
        put_prefix(frame.data, GRPC_WEB_TRAILERS_FLAG, frame.size - GRPC_PREFIX_BYTES);
        answer->pieces[2] = buffer_bytes(&frame);
    }
    answer->trailers.count = 0;
}

static void answer_grpc(struct exchange *exchange, int grpc_status)
{
    char number[16];
    snprintf(number, sizeof number, "%d", grpc_status);
    request_add_header(&exchange->request, "content-type", exchange->content_type);
    request_add_trailer(&exchange->request, "grpc-status", number);
    if (exchange->request.protocol == PROTOCOL_GRPC_WEB)
        move_trailers_into_body(exchange);
    exchange->answer.status = 200;
    exchange_post_answer(exchange);
}

void request_reply_raw(struct request *request, struct bytes message)
{
    struct exchange *exchange = exchange_of(request);
    if (!exchange_is_framed(exchange)) {
        answer_plain(exchange, 200, exchange->content_type, message, true);
        return;
    }
    if (message.size > UINT32_MAX) {
        request_fail(request, &(struct err){ERR_LIMIT, "the answer is too large for gRPC"});
        return;
    }
    bool compressed = try_gzip(exchange, &message);
    if (compressed)
        request_add_header(request, "grpc-encoding", "gzip");
    put_prefix(exchange->answer_prefix, compressed, message.size);
    exchange->answer.pieces[0] = (struct bytes){exchange->answer_prefix, GRPC_PREFIX_BYTES};
    exchange->answer.pieces[1] = message;
    answer_grpc(exchange, 0);
}

void request_reply(struct request *request, const void *message)
{
    struct bytes encoded;
    struct err err;
    bool (*encode)(struct arena *, const void *, struct bytes *, struct err *) =
        request->codec == CODEC_JSON ? message_to_json : message_pack;
    /* A short acknowledgement of work that is done must not fail for want of memory. */
    bool is_short = protobuf_c_message_get_packed_size(message) <= SHORT_MESSAGE_BYTES;
    struct arena *arena = is_short ? &exchange_of(request)->answer_arena : request->arena;
    if (encode(arena, message, &encoded, &err)) {
        request_reply_raw(request, encoded);
    } else {
        err_prefix(&err, "encoding the answer");
        request_fail(request, &err);
    }
}

void request_reply_encoded(struct request *request, const ProtobufCMessageDescriptor *descriptor,
                           struct bytes encoded)
{
    if (request->codec == CODEC_PROTO) {
        request_reply_raw(request, encoded);
        return;
    }
    struct err err;
    const void *message = message_unpack(request->arena, descriptor, encoded, &err);
    if (message)
        request_reply(request, message);
    else
        request_fail(request, &err);
}

static bool is_text(struct bytes type)
{
    return bytes_has_prefix(type, BYTES("text/")) || bytes_has_suffix(type, BYTES("json")) ||
           bytes_has_suffix(type, BYTES("xml")) || bytes_has_suffix(type, BYTES("javascript"));
}

void request_reply_http(struct request *request, int status, const char *content_type,
                        struct bytes body)
{
    struct exchange *exchange = exchange_of(request);
    if (status >= 400)
        exchange->answer.failure.code = status_to_code((struct bytes){0}, status);
    answer_plain(exchange, status, content_type, body,
                 is_text(text_before_parameters(bytes_of(content_type))));
}

static bool is_time_to_log(void)
{
    static atomic_int_fast64_t next_ns;
    int64_t now_ns = clock_monotonic_ns();
    int_fast64_t due_ns = next_ns;
    return now_ns >= due_ns &&
           atomic_compare_exchange_strong(&next_ns, &due_ns, now_ns + LOG_PAUSE_NS);
}

static void log_failure(const struct request *request, const struct err *err)
{
    enum log_level level = err->code == ERR_INTERNAL || err->code == ERR_CORRUPT ? LOG_LEVEL_ERROR
                           : err->code == ERR_IO                                 ? LOG_LEVEL_WARN
                                                                                 : LOG_LEVEL_DEBUG;
    if (level == LOG_LEVEL_DEBUG || is_time_to_log())
        log_write(level, "server", "%s %.*s from %s%s%s: %s", request->method,
                  BYTES_ARG(request->path), request->peer ? request->peer : "a client",
                  request->tenant ? " for " : "", request->tenant ? request->tenant : "",
                  err->message);
}

static struct reply usual_failure(struct exchange *exchange, int http_status, const struct err *err)
{
    struct status status = status_of(err->code);
    struct buffer body = {&exchange->answer_arena};
    buffer_printf(&body, "{\"code\":\"%s\",\"message\":", status.connect);
    json_put_string(&body, bytes_of(err->message));
    buffer_text(&body, "}\n");
    return (struct reply){http_status ? http_status : status.http, "application/json",
                          buffer_bytes(&body), status.grpc, body.arena};
}

static void add_grpc_message(struct exchange *exchange, const char *message)
{
    struct buffer escaped = {&exchange->answer_arena};
    for (const uint8_t *c = (const uint8_t *)message; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '%')
            buffer_printf(&escaped, "%%%02X", *c);
        else
            buffer_byte(&escaped, *c);
    }
    add_field(exchange, &exchange->answer.trailers, "grpc-message", buffer_bytes(&escaped));
}

void request_fail_with_status(struct request *request, int http_status, const struct err *err)
{
    struct exchange *exchange = exchange_of(request);
    exchange->answer.failure = *err;
    log_failure(request, err);
    struct reply reply = usual_failure(exchange, http_status, err);
    if (request->route && request->route->word_error)
        request->route->word_error(request, err, &reply);

    request_add_header(request, STATUS_HEADER, err_code_name(err->code));
    if (exchange_is_framed(exchange)) {
        add_grpc_message(exchange, err->message);
        answer_grpc(exchange, reply.grpc_status);
        return;
    }
    if (err_retryable(err->code) && !has_header(&exchange->answer, "retry-after"))
        request_add_header(request, "retry-after", "1");
    answer_plain(exchange, reply.http_status, reply.content_type, reply.body, false);
}

void request_fail(struct request *request, const struct err *err)
{
    request_fail_with_status(request, 0, err);
}
