/* http1_parse.h: HTTP/1.1 heads and bodies, by h2o's parser. No I/O.
 *
 * It is strict wherever two readers could disagree about where a message ends. */
#pragma once

#include "common/net/exchange.h"

enum parse_result {
    PARSE_DONE,
    PARSE_MORE,
    PARSE_FAILED,
};

/* Borrows the input. */
struct http1_head {
    size_t size_bytes;
    struct bytes method; /* Of a request. */
    struct bytes target;
    int status;                                  /* Of a response. */
    struct header headers[EXCHANGE_MAX_HEADERS]; /* Names are as they were sent. */
    size_t header_count;
    size_t body_bytes; /* EXCHANGE_UNKNOWN_SIZE: in chunks. */
    bool keep_alive;
    bool expects_continue;
};

/* `seen_bytes` is the size of `in` when it last gave PARSE_MORE, or 0. Failures are ERR_INVALID,
 * or ERR_TOO_LARGE past EXCHANGE_MAX_HEAD_BYTES. */
enum parse_result http1_parse_request(struct bytes in, size_t seen_bytes, struct http1_head *out,
                                      struct err *err);
enum parse_result http1_parse_response(struct bytes in, struct http1_head *out, struct err *err);

/* Its data is NULL if there is none. */
struct bytes http1_header(const struct http1_head *head, const char *name);

/* Start with {.left_bytes = head.body_bytes}. */
struct http1_body {
    size_t left_bytes;
    size_t framing_bytes;      /* Read since the last byte of content. */
    uint64_t chunk_decoder[8]; /* h2o's, with room for its later versions. */
};

/* Takes the body's next bytes off `in`, which it rewrites. *content is what they hold, and the
 * bytes after the body, if any, are then the last in.size - *used. */
enum parse_result http1_read_body(struct http1_body *body, uint8_t *in, size_t size,
                                  struct bytes *content, size_t *used, struct err *err);

#define HTTP_DATE_BYTES 30

/* Now, for a Date header. Returns `out`. */
char *http_date(char out[HTTP_DATE_BYTES]);
