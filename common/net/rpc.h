/* rpc.h: calls from one service to another, over the network or in memory. Any thread may call.
 *
 *     struct rpc_call call = {
 *         .path = "/flarestack.metastore.v1.Index/Query", .message = &query,
 *         .output = &flarestack__metastore__v1__query_reply__descriptor,
 *         .arena = request->arena, .parent = request, .attempts = RPC_UNTIL_DEADLINE};
 *     if (!rpc_wait(context->metastore, &call, err))
 *         return err_wrap(err, "asking the metastore");
 *     const Flarestack__Metastore__V1__QueryReply *reply = call.reply;
 *
 * The handler's error arrives with its code and message unchanged. A peer that cannot be
 * reached gives ERR_UNAVAILABLE, and may or may not have done the work. A call is sent again if a
 * kept connection turns out to be dead, so handlers must bear being run twice. */
#pragma once

#include "common/net/loop.h"
#include "common/net/request.h"

/* The instances of one service: every address that a list of names resolves to, looked up again
 * as it ages; or, under `serve`, the one in this process. */
struct peers;

#define PEER_ADDRESS_BYTES 272

struct peer {
    char address[PEER_ADDRESS_BYTES]; /* "host:port", or "local". */
};

/* Writes up to `capacity` peers, best for `key` first by rendezvous hashing, and returns how
 * many. Peers whose latest call failed with a retryable error come last for a few seconds.
 * Never blocks. 0 while no name resolves. */
size_t peers_rank(struct peers *peers, uint64_t key, struct peer *out, size_t capacity);

#define RPC_UNTIL_DEADLINE UINT32_MAX
#define RPC_DEFAULT_TIMEOUT_MS 30000

struct rpc_call {
    const char *path;
    const void *message;  /* A protobuf-c message, encoded by the starting call; or NULL, and */
    struct bytes encoded; /* its bytes, which stay valid until the call is done. */
    const ProtobufCMessageDescriptor *output; /* NULL leaves the reply in `reply_bytes`. */
    const char *tenant; /* Optional: for routes with a tenant rule, and fair turns. */

    /* Holds the encoded request and the reply. Other threads allocate from it, so until the call
     * is done nobody may use it, its parent or its siblings: give each of several concurrent
     * calls its own arena_with_budget(). */
    struct arena *arena;

    /* Optional. The call is cancelled with it and ends by its deadline. It stays unanswered until
     * the call is done. */
    const struct request *parent;
    /* Monotonic. 0: the parent's if it has one, else RPC_DEFAULT_TIMEOUT_MS from now. */
    int64_t deadline_ns;

    /* An attempt that fails with a retryable error, ERR_RATE excepted, is followed by one at the
     * next peer in the ranking of `key`, with a growing pause after each full round. */
    uint64_t key;
    uint32_t attempts;          /* At most; 0 is 1. */
    int64_t attempt_timeout_ms; /* Gives up on a silent peer. 0: only the deadline does. */
    bool checks_pulse;          /* Also after three seconds, if the peer shows no sign of life. */
    struct peer peer; /* If set, gets the first attempt. Afterwards: who got the last one. */

    /* For rpc_start(). Fires exactly once, never inside that call; `err` is NULL on success.
     * The reply is decoded and `done` is run on `pool`, or with NULL on the loop's thread. */
    void (*done)(struct rpc_call *call, const struct err *err);
    void *data;
    struct pool *pool;

    /* Results, in `arena`. */
    void *reply;
    struct bytes reply_bytes; /* Only without `output`. */

    /* The rest is private. */
    atomic_bool canceled;
    _Alignas(16) unsigned char progress[1024];
};

/* The call stays where it is until `done`, which may free it or start it again. */
void rpc_start(struct peers *peers, struct rpc_call *call);

/* Makes a started call end soon, with ERR_CANCELED, and cancels its handler's request. Harmless
 * after `done`, as long as the memory is there. */
void rpc_cancel(struct peers *peers, struct rpc_call *call);

/* Starts the call and waits for it. Not on the loop's thread. */
bool rpc_wait(struct peers *peers, struct rpc_call *call, struct err *err) MUST_USE;
