/* request.h: one call as its handler sees it, whatever transport brought it.
 *
 * A request is answered exactly once, from any thread, by request_fail() or one of the
 * request_reply calls, even if it was cancelled. Until then it belongs to the handler. After
 * that, neither it nor its arena may be touched, so release any child arena first. The
 * answering thread does the encoding and compression. */
#pragma once

#include <stdatomic.h>

#include "common/base/arena.h"
#include "common/net/route.h"

enum codec {
    CODEC_PROTO,
    CODEC_JSON,
};

enum protocol {
    PROTOCOL_HTTP, /* A route that is not an RPC. */
    PROTOCOL_CONNECT,
    PROTOCOL_GRPC,
    PROTOCOL_GRPC_WEB,
};

struct header {
    struct bytes name; /* Lower case. */
    struct bytes value;
};

struct request {
    const struct route *route;
    void *state;         /* The mount's. */
    struct arena *arena; /* Charged to the mount's budget; freed once the reply is sent. */

    const char *method;
    struct bytes path;  /* Percent-decoded, and without the server's prefix. */
    struct bytes query; /* As sent, without the `?`. */
    const struct header *headers;
    size_t header_count;
    const char *peer; /* The sender's IP address, or "local". */

    /* Valid IDs, distinct and sorted; `tenant` is the first. None under TENANT_NONE. */
    const char *tenant;
    const char *const *tenants;
    size_t tenant_count;

    enum protocol protocol;
    enum codec codec;  /* On a plain route, JSON if the Content-Type says so. */
    struct bytes body; /* Without its framing or Content-Encoding. Not kept for ROUTE_RPC. */
    void *message;     /* For ROUTE_RPC: the decoded input, in the arena. */
    void *stream;      /* The route's own, from piece to piece. NULL at first. */

    int64_t started_ns;   /* Monotonic. */
    int64_t queued_ns;    /* When it was whole, and began to wait for a thread. */
    int64_t deadline_ns;  /* Monotonic. INT64_MAX if the client set none. */
    atomic_bool canceled; /* Turns true when the client goes away or the deadline passes. */
};

/* Fails with ERR_TIMEOUT or ERR_CANCELED when nobody waits for the answer any more. */
bool request_alive(const struct request *request, struct err *err) MUST_USE;

/* The first header of that lower-case name. Its data is NULL if there is none. */
struct bytes request_header(const struct request *request, const char *name);

/* The decoded value of the first query parameter of that name. Its data is NULL if there is
 * none; otherwise a NUL follows it. */
struct bytes request_param(const struct request *request, const char *name);

/* The same for the parameter's repetition number `index`, from 0. */
struct bytes request_param_at(const struct request *request, const char *name, size_t index);

/* For a handler that has its body gzipped already, and then adds Content-Encoding itself. */
bool request_accepts_gzip(struct request *request);

/* Adds a header or a gRPC trailer to the coming reply. `name` is in lower case; both are
 * copied. Outside gRPC and gRPC-Web, trailers are dropped. */
void request_add_header(struct request *request, const char *name, const char *value);
void request_add_trailer(struct request *request, const char *name, const char *value);

/* Answers an RPC with a protobuf-c message, in the caller's codec. The message is encoded
 * before this returns, so it may be on the stack. */
void request_reply(struct request *request, const void *message);

/* Answers an RPC with protobuf bytes, which are turned into JSON if the caller spoke that.
 * `encoded` is static or in the request's arena. */
void request_reply_encoded(struct request *request, const ProtobufCMessageDescriptor *descriptor,
                           struct bytes encoded);

/* Answers an RPC with bytes that are already in request->codec, static or in its arena. */
void request_reply_raw(struct request *request, struct bytes message);

/* Answers a plain route. `body` is static or in the request's arena; `content_type` is static,
 * or NULL with no body. Text is gzipped if the client allows. */
void request_reply_http(struct request *request, int status, const char *content_type,
                        struct bytes body);

/* Answers any route with the status that status.h gives the code. Plain routes and Connect get
 * the body {"code":"invalid_argument","message":"..."}; a retryable code adds Retry-After.
 * Faults of the server are logged here. */
void request_fail(struct request *request, const struct err *err);

/* The same with another HTTP status. gRPC is not affected. */
void request_fail_with_status(struct request *request, int http_status, const struct err *err);

/* A failure on its way out, for a route's word_error to change. */
struct reply {
    int http_status;          /* These three: plain routes and Connect. */
    const char *content_type; /* Static. */
    struct bytes body;        /* Static or in `arena`. */
    int grpc_status;          /* gRPC and gRPC-Web. */
    struct arena *arena;      /* Small, but has room even when the request's has none. */
};
