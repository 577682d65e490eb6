#include "common/net/http1_parse.h"

#include <ctype.h>
#include <sys/types.h>
#include <time.h>

#include <h2o/time_.h>

#include "common/base/units.h"
#include "common/net/text.h"

#define INCOMPLETE (-2)
#define MAX_FRAMING_BYTES (16 * KIB)

/* libh2o exports its parser, picohttpparser, but does not install the header. */
struct phr_header {
    const char *name;
    size_t name_size;
    const char *value;
    size_t value_size;
};

struct phr_chunked_decoder {
    size_t bytes_left_in_chunk;
    char consume_trailer;
};

int phr_parse_request(const char *in, size_t size, const char **method, size_t *method_size,
                      const char **target, size_t *target_size, int *minor_version,
                      struct phr_header *headers, size_t *header_count, size_t seen_size);
int phr_parse_response(const char *in, size_t size, int *minor_version, int *status,
                       const char **reason, size_t *reason_size, struct phr_header *headers,
                       size_t *header_count, size_t seen_size);
ssize_t phr_decode_chunked(void *decoder, char *data, size_t *size);

static enum parse_result fail(struct err *err, const char *message)
{
    err_format(err, ERR_INVALID, "%s", message);
    return PARSE_FAILED;
}

static bool has_token(struct bytes list, const char *token)
{
    while (list.size)
        if (text_is(bytes_trim(bytes_split(&list, ',')), token))
            return true;
    return false;
}

static bool is_header_name(struct bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] <= ' ' || name.data[i] >= 0x7f)
            return false;
    return name.size > 0;
}

static enum parse_result read_framing(struct http1_head *head, int minor_version, struct err *err)
{
    size_t framings = 0;
    head->body_bytes = 0;
    head->keep_alive = minor_version > 0;
    head->expects_continue = false;
    for (size_t i = 0; i < head->header_count; i++) {
        struct bytes name = head->headers[i].name, value = head->headers[i].value;
        int64_t length;
        if (!is_header_name(name))
            return fail(err, "a header's name is empty or holds a space, or its value is folded");
        if (text_is(name, "content-length")) {
            if (!value.size || !isdigit(value.data[0]) || !bytes_to_i64(value, &length))
                return fail(err, "Content-Length is not a number");
            head->body_bytes = (size_t)length;
            framings++;
        } else if (text_is(name, "transfer-encoding")) {
            if (!text_is(value, "chunked") || minor_version == 0)
                return fail(err, "the only Transfer-Encoding is chunked, in HTTP/1.1");
            head->body_bytes = EXCHANGE_UNKNOWN_SIZE;
            framings++;
        } else if (text_is(name, "connection") && has_token(value, "close")) {
            head->keep_alive = false;
        } else if (text_is(name, "expect")) {
            head->expects_continue = minor_version > 0 && text_is(value, "100-continue");
        }
    }
    if (framings > 1)
        return fail(err, "there is more than one Content-Length or Transfer-Encoding");
    return PARSE_DONE;
}

static enum parse_result finish_head(int result, size_t in_bytes, int minor_version,
                                     const struct phr_header *headers, struct http1_head *head,
                                     struct err *err)
{
    if (result == INCOMPLETE && in_bytes < EXCHANGE_MAX_HEAD_BYTES)
        return PARSE_MORE;
    if (result == INCOMPLETE || (result < 0 && head->header_count == EXCHANGE_MAX_HEADERS)) {
        err_format(err, ERR_TOO_LARGE, "a head has at most %s and %d headers",
                   SIZE_TEXT(EXCHANGE_MAX_HEAD_BYTES), EXCHANGE_MAX_HEADERS);
        return PARSE_FAILED;
    }
    if (result < 0)
        return fail(err, "this is not HTTP/1.1");
    head->size_bytes = (size_t)result;
    for (size_t i = 0; i < head->header_count; i++) {
        const struct phr_header *h = &headers[i];
        head->headers[i].name = (struct bytes){(const uint8_t *)h->name, h->name_size};
        head->headers[i].value =
            bytes_trim((struct bytes){(const uint8_t *)h->value, h->value_size});
    }
    return read_framing(head, minor_version, err);
}

enum parse_result http1_parse_request(struct bytes in, size_t seen_bytes, struct http1_head *out,
                                      struct err *err)
{
    if (bytes_has_prefix(in, BYTES("\x16\x03")))
        return fail(err, "this port speaks plain HTTP, not TLS");
    in = bytes_slice(in, 0, EXCHANGE_MAX_HEAD_BYTES);
    if (!in.size)
        return PARSE_MORE;
    struct phr_header headers[EXCHANGE_MAX_HEADERS];
    const char *method, *target;
    int minor_version;
    out->header_count = COUNT_OF(headers);
    int result = phr_parse_request((const char *)in.data, in.size, &method, &out->method.size,
                                   &target, &out->target.size, &minor_version, headers,
                                   &out->header_count, seen_bytes);
    out->method.data = (const uint8_t *)method;
    out->target.data = (const uint8_t *)target;
    return finish_head(result, in.size, minor_version, headers, out, err);
}

enum parse_result http1_parse_response(struct bytes in, struct http1_head *out, struct err *err)
{
    in = bytes_slice(in, 0, EXCHANGE_MAX_HEAD_BYTES);
    if (!in.size)
        return PARSE_MORE;
    struct phr_header headers[EXCHANGE_MAX_HEADERS];
    const char *reason;
    size_t reason_size;
    int minor_version;
    out->header_count = COUNT_OF(headers);
    int result = phr_parse_response((const char *)in.data, in.size, &minor_version, &out->status,
                                    &reason, &reason_size, headers, &out->header_count, 0);
    enum parse_result parsed = finish_head(result, in.size, minor_version, headers, out, err);
    /* A body that ends with the connection cannot be told from one that was cut off. */
    if (parsed == PARSE_DONE && out->status == 200 && !out->body_bytes &&
        !http1_header(out, "content-length").data)
        return fail(err, "the answer does not state its length");
    return parsed;
}

struct bytes http1_header(const struct http1_head *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (text_is(head->headers[i].name, name))
            return head->headers[i].value;
    return (struct bytes){0};
}

enum parse_result http1_read_body(struct http1_body *body, uint8_t *in, size_t size,
                                  struct bytes *content, size_t *used, struct err *err)
{
    if (body->left_bytes != EXCHANGE_UNKNOWN_SIZE) {
        *used = MIN(size, body->left_bytes);
        *content = (struct bytes){in, *used};
        body->left_bytes -= *used;
        return body->left_bytes ? PARSE_MORE : PARSE_DONE;
    }
    *content = (struct bytes){in, size};
    *used = size;
    if (!size)
        return PARSE_MORE;
    ((char *)body->chunk_decoder)[offsetof(struct phr_chunked_decoder, consume_trailer)] = 1;
    ssize_t after = phr_decode_chunked(body->chunk_decoder, (char *)in, &content->size);
    body->framing_bytes = content->size ? 0 : body->framing_bytes + size;
    if (after == INCOMPLETE && body->framing_bytes <= MAX_FRAMING_BYTES)
        return PARSE_MORE;
    if (after < 0)
        return fail(err, "the body's chunks are malformed");
    /* The decoder moved what follows the body up against the content. */
    *used = size - (size_t)after;
    memmove(in + *used, in + content->size, (size_t)after);
    return PARSE_DONE;
}

char *http_date(char out[HTTP_DATE_BYTES])
{
    struct tm now;
    h2o_time2str_rfc1123(out, gmtime_r(&(time_t){time(NULL)}, &now));
    return out;
}
