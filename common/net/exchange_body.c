/* From a body as it was sent to what its handler gets. */
#include "common/net/exchange.h"

#include <stdio.h>

#include "common/base/compress.h"
#include "common/base/units.h"
#include "common/net/message.h"

bool exchange_too_large(const struct exchange *exchange, const char *what, struct err *err)
{
    const char *flag = exchange->limited_by_memory ? "--memory-limit"
                       : exchange->request.route->body_limit_bytes
                           ? NULL
                           : exchange->mounted->mount.body_limit_flag;
    return err_set(err, ERR_TOO_LARGE, "%s is larger than the limit of %s%s%s", what,
                   SIZE_TEXT(exchange->limit_bytes), flag ? "; raise " : "", flag ? flag : "");
}

static bool unframe(const struct exchange *exchange, struct bytes *body, bool *compressed,
                    struct err *err)
{
    if (body->size < GRPC_PREFIX_BYTES)
        return err_set(err, ERR_INVALID, "the body holds no gRPC message");
    size_t stated = grpc_stated_size(body->data);
    uint8_t flags = body->data[0];
    *body = bytes_slice(*body, GRPC_PREFIX_BYTES, body->size);
    *compressed = flags == 1;
    if (flags > 1)
        return err_set(err, ERR_INVALID, "the gRPC message has the unknown flags 0x%02x", flags);
    if (*compressed && exchange->encoding == ENCODING_IDENTITY)
        return err_set(err, ERR_INVALID,
                       "the gRPC message is compressed, but grpc-encoding is unset");
    if (stated > body->size)
        return err_set(err, ERR_INVALID, "the gRPC message is truncated: %zu of %zu bytes came",
                       body->size, stated);
    if (stated < body->size)
        return err_set(err, ERR_UNIMPLEMENTED, "%s takes one message, not a stream",
                       exchange->request.route->path);
    return true;
}

size_t exchange_guess_inflated_size(const struct exchange *exchange)
{
    struct bytes body = buffer_bytes(&exchange->body);
    bool compressed = exchange->encoding != ENCODING_IDENTITY;
    struct err ignored;
    if (exchange_is_framed(exchange) && !unframe(exchange, &body, &compressed, &ignored))
        return 0;
    return compressed ? compress_guess_size(body, exchange->limit_bytes) : 0;
}

static void discard_body(struct exchange *exchange)
{
    arena_discard(exchange->body.arena, exchange->body.data, exchange->body.capacity);
    exchange->body = (struct buffer){0};
}

static bool inflate(struct exchange *exchange, struct bytes *body, struct err *err)
{
    bool ok = (exchange->encoding == ENCODING_GZIP ? compress_gunzip : compress_unzstd)(
        &exchange->body_arena, *body, exchange->limit_bytes, body, err);
    discard_body(exchange);
    if (!ok && err->code == ERR_LIMIT)
        return exchange_too_large(exchange, "once inflated, the request's body", err);
    return ok || err_wrap(err, "the request's body");
}

bool exchange_decode_body(struct exchange *exchange, struct err *err)
{
    struct request *request = &exchange->request;
    struct bytes body = buffer_bytes(&exchange->body);
    bool compressed = exchange->encoding != ENCODING_IDENTITY;
    if (exchange_is_framed(exchange) && !unframe(exchange, &body, &compressed, err))
        return false;
    if (compressed && body.size && !inflate(exchange, &body, err))
        return false;
    if (!request->route->input) {
        request->body = body;
        return true;
    }
    request->message = (request->codec == CODEC_JSON ? message_from_json : message_unpack)(
        request->arena, request->route->input, body, err);
    discard_body(exchange);
    return request->message != NULL;
}
