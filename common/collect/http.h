/* http.h: many outgoing HTTP calls at once, by libcurl on an event loop. Everything here happens
 * on that loop's thread.
 *
 *     http.c          sockets, timers and the life of a call
 *     http_request.c  from settings to libcurl's options
 *     http_oauth.c    access tokens, which calls wait for and share */
#pragma once

#include "common/base/buffer.h"
#include "common/collect/http_settings.h"
#include "common/net/loop.h"

struct http;
struct http_transfer;

/* In the caller's memory. It and all that it points at stay valid until `done` or http_cancel(). */
struct http_call {
    const struct http_settings *settings;
    const char *url;
    const char *headers[4]; /* "Name: value". */
    struct bytes body;      /* Makes it a POST, unless its data is NULL. */
    bool grpc;              /* HTTP/2, even without TLS. */
    bool slow;              /* It will mostly wait, so its buffers should be small. */
    int64_t timeout_ns;     /* For all of it. */
    size_t limit_bytes;     /* Of `response`. More fails with ERR_TOO_LARGE. */

    /* Fires once, unless the call is cancelled. Any complete answer is a success. */
    void (*done)(struct http_call *call, const struct err *err);

    /* Optional. More of a 200's body is in `response`, and may be taken out of it. This must not
     * start or cancel calls. False ends the call with `err`. */
    bool (*on_data)(struct http_call *call, struct err *err);

    /* Optional. Makes it a POST of body.size bytes that are not in memory: it gives exactly those
     * that are asked for, or false to fail the call. */
    bool (*read_body)(struct http_call *call, uint64_t offset, void *out, size_t size);

    struct buffer response; /* The caller gives it an arena. */
    int status;
    bool new_connection;
    int64_t retry_after_ns;

    struct http_transfer *transfer; /* NULL unless it is running. */
};

/* NULL when out of memory. */
struct http *http_new(struct loop *loop);

/* When no call is running. */
void http_free(struct http *http);

/* If this fails, as when a file of credentials cannot be read, `done` does not fire. */
bool http_start(struct http *http, struct http_call *call, struct err *err) MUST_USE;

/* Does nothing to a call that is not running. */
void http_cancel(struct http_call *call);

/* Within `done`, before the call is started again or freed: a header or trailer, or NULL. */
const char *http_header(const struct http_call *call, const char *name);

/* Within `done`: the start of `text`, which the server sent, as one line that is fit for a log.
 * Empty if it is not plain text or repeats a secret of the request. Returns `out`. */
#define HTTP_QUOTE_BYTES 256
char *http_quote(const struct http_call *call, struct bytes text, char out[HTTP_QUOTE_BYTES]);

/* Within `done`: fails unless the status is 2xx, saying what the server answered. */
bool http_expect_success(const struct http_call *call, struct err *err) MUST_USE;
