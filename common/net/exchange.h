/* exchange.h: one request and its answer, between a transport and a handler.
 *
 *     HEAD --begin--> EARLY --> WAITING --> READING --end--> HANDLING --> ANSWERED
 *       '---------------'----------'-----------'---refusal-------^
 *
 * The head is routed and checked before any of the body is taken. A request asks for its body's
 * memory only once a few kilobytes have come, so that announcing a body reserves nothing. While
 * it is WAITING its transport holds the client back. A compressed body may wait once more, after
 * READING, for room to inflate.
 *
 * In HANDLING the handler's thread owns the request, the arenas and the answer. Everything else
 * here belongs to the loop's thread. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/vec.h"
#include "common/net/guard.h"
#include "common/net/request.h"
#include "common/net/router.h"

#define EXCHANGE_MAX_HEAD_BYTES (64 * KIB)
#define EXCHANGE_MAX_HEADERS 128
#define EXCHANGE_UNKNOWN_SIZE SIZE_MAX
#define GRPC_PREFIX_BYTES ((size_t)5)

struct connection;
struct exchange;
struct server;

/* None of these is called from inside a call that the transport makes. */
struct transport {
    /* The exchange has stopped waiting for memory. */
    void (*resume)(struct exchange *exchange);
    /* Sends exchange->answer, then releases the exchange. */
    void (*send)(struct exchange *exchange);
};

enum stage {
    STAGE_HEAD,
    STAGE_EARLY,
    STAGE_WAITING,
    STAGE_READING,
    STAGE_HANDLING,
    STAGE_ANSWERED,
};

enum encoding {
    ENCODING_IDENTITY,
    ENCODING_GZIP,
    ENCODING_ZSTD,
};

typedef VEC(struct header) header_list;

struct answer {
    int status;
    header_list headers; /* Without the date and the length. */
    header_list trailers;
    struct bytes pieces[3]; /* The body: gRPC's prefix, the message, gRPC-Web's trailers. */
    struct err failure;     /* ERR_NONE after a success. */
};

struct exchange {
    struct request request;
    struct server *server;
    const struct transport *transport;
    void *owner;                   /* The transport's. NULL once released. */
    struct connection *connection; /* NULL for a call in memory. */
    struct mounted *mounted;       /* NULL without a route. */
    enum stage stage;
    bool busy;           /* Counted in its connection. */
    bool in_crowd;       /* Counted in its tenant's share of the server's. */
    int64_t entered_ns;  /* When this stage began. */
    int64_t progress_ns; /* When the client last sent something. */

    struct arena head_arena; /* On the server's budget. */
    struct arena body_arena; /* On the mount's: this is request.arena. */
    struct arena answer_arena;

    struct caller caller;
    bool audited; /* Its start was logged. */

    header_list headers;
    header_list params;
    size_t head_bytes;
    bool head_dropped; /* Some of the head found no memory. */
    enum encoding encoding;
    bool may_gzip;            /* The client reads gzipped answers. */
    const char *content_type; /* Of a successful answer with a message. */

    size_t announced_bytes; /* Or EXCHANGE_UNKNOWN_SIZE. */
    size_t limit_bytes;
    bool limited_by_memory;
    size_t received_bytes;
    bool ended;
    struct buffer early; /* What came before admission. */
    struct buffer body;
    struct ticket ticket;

    struct {
        bool handing;        /* Pieces are on the pool. See exchange_stream.c. */
        size_t handed_bytes; /* From the start of `body`. */
        struct err failure;  /* That thread's. */
        struct err refusal;  /* The loop's. */
        struct pool_task back;
    } stream;

    struct answer answer;
    uint8_t answer_prefix[GRPC_PREFIX_BYTES];
    struct pool_task task;
    TAILQ_ENTRY(exchange) link;
};

/* For transports, in this order. NULL when the server's budget is used up. */
struct exchange *exchange_new(struct server *server, struct connection *connection,
                              const struct transport *transport, void *owner);
void exchange_add_header(struct exchange *exchange, struct bytes name, struct bytes value);
void exchange_begin(struct exchange *exchange, struct bytes method, struct bytes target,
                    size_t body_bytes);

/* Asks for admission at once, for a sender that is known to have the whole body ready. */
void exchange_demand(struct exchange *exchange);

/* Copies more of the body. After a refusal it is dropped. */
void exchange_feed(struct exchange *exchange, struct bytes data);
void exchange_end(struct exchange *exchange);

/* Answers with a failure, unless a handler has the request. 0 is the code's usual status. */
void exchange_refuse(struct exchange *exchange, int http_status, const struct err *err);

/* The transport is done with it. An unanswered request is cancelled. */
void exchange_release(struct exchange *exchange);

/* For the server. */
void exchange_admit_waiting(struct mounted *mounted);
void exchange_check_clock(struct exchange *exchange, int64_t now_ns);

/* Between exchange.c and its parts: exchange_head.c, exchange_body.c and reply.c. */

/* Routes the request and checks its head. On failure it may set *http_status. */
bool exchange_read_head(struct exchange *exchange, struct bytes method, struct bytes target,
                        int *http_status, struct err *err) MUST_USE;

/* Fails with ERR_TOO_LARGE, naming the setting. `what` is "the request's body" or the like. */
bool exchange_too_large(const struct exchange *exchange, const char *what, struct err *err);

/* Of a whole body. 0 if it is not compressed. */
size_t exchange_guess_inflated_size(const struct exchange *exchange);

/* Unframes, inflates and decodes the body. Any thread. */
bool exchange_decode_body(struct exchange *exchange, struct err *err) MUST_USE;

/* Gives the body's whole pieces to the route, and goes on once they have been taken. */
void exchange_hand_pieces(struct exchange *exchange);
void exchange_read_on(struct exchange *exchange);

/* Hands the finished answer back to the loop's thread. Any thread. */
void exchange_post_answer(struct exchange *exchange);

static inline struct exchange *exchange_of(const struct request *request)
{
    return CONTAINER_OF(request, struct exchange, request);
}

static inline bool exchange_is_framed(const struct exchange *exchange)
{
    return exchange->request.protocol == PROTOCOL_GRPC ||
           exchange->request.protocol == PROTOCOL_GRPC_WEB;
}

static inline size_t answer_size(const struct answer *answer)
{
    return answer->pieces[0].size + answer->pieces[1].size + answer->pieces[2].size;
}

static inline bool answer_has_length(const struct answer *answer)
{
    return answer->status != 204 && answer->status != 304 && !answer->trailers.count;
}

/* The size that a gRPC prefix states. */
static inline size_t grpc_stated_size(const uint8_t prefix[GRPC_PREFIX_BYTES])
{
    return (size_t)prefix[1] << 24 | (size_t)prefix[2] << 16 | (size_t)prefix[3] << 8 | prefix[4];
}
