/* rpc_state.h: what the parts of the RPC client share.
 *
 *     peers.c      who the peers are, and their ranking
 *     rpc.c        a call: its attempts, pauses and deadline
 *     rpc_http.c   one attempt over the network; rpc_local.c, one in memory
 *     rpc_pulse.c  whether a silent peer is alive
 *
 * Only for the loop's thread, except where a lock is named. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/net/address.h"
#include "common/net/peers.h"

#define PEERS_MAX_PER_NAME 256
#define RPC_ROUND_PEERS 16
#define RPC_PULSE_NS NS_PER_SECOND

struct rpc_progress;

/* How attempts travel. Each ends in rpc_attempt_done(), which may be inside `start`. */
struct carrier {
    void (*start)(struct rpc_progress *progress);
    /* Drops the attempt without reporting. */
    void (*abandon)(struct rpc_progress *progress);
};

extern const struct carrier rpc_http_carrier;
extern const struct carrier rpc_local_carrier;

struct endpoint {
    char address[ADDRESS_TEXT_BYTES];
    int64_t shunned_until_ns;
};

/* One entry of the list that the operator gave. */
struct peer_name {
    struct host_port host_port;
    bool is_numeric;
    bool failing; /* The resolver's. */
    struct endpoint *endpoints;
    size_t endpoint_count;
};

struct peers {
    struct loop *loop;
    const char *name;
    const struct carrier *carrier;
    struct server *server; /* For calls in memory. */
    struct tls *tls;       /* NULL without a cluster secret. */

    LIST_HEAD(, rpc_progress) calls;
    struct timer tick;
    bool ticking;
    struct rpc_call *pulse; /* The one check that is under way. */

    TAILQ_HEAD(, channel) idle_channels; /* The latest first. */
    size_t channel_count;
    struct timer expiry;

    struct pool *resolver;
    struct pool_task resolve_task;
    struct timer refresh;

    pthread_mutex_t mutex; /* For `stopping` and the endpoints. */
    bool stopping;
    size_t name_count;
    struct peer_name names[];
};

/* Lives in rpc_call.progress. */
struct rpc_progress {
    struct rpc_call *call;
    struct peers *peers;
    struct pool_task task;
    LIST_ENTRY(rpc_progress) link;

    struct bytes body;
    int64_t deadline_ns;
    uint32_t attempts;
    uint32_t rounds;
    uint64_t tried[RPC_ROUND_PEERS]; /* Hashes of the addresses of this round. */
    size_t tried_count;

    bool attempting;
    int64_t wake_ns;  /* When the attempt is given up, or the pause ends. */
    int64_t pulse_ns; /* When its peer is next checked, or INT64_MAX. */
    void *attempt;    /* The carrier's. */

    struct err err; /* The latest failure. */
};

/* With NULL, the call's reply_bytes are set. The call may be gone on return. */
void rpc_attempt_done(struct rpc_progress *progress, const struct err *err);

/* How long the peer is given for this attempt. At least 1. */
int64_t rpc_attempt_left_ms(const struct rpc_progress *progress);

/* Starts a check of the attempt's peer, unless one is under way. If the peer fails it, the attempts
 * there whose pulse_ns has passed are given up. */
void rpc_pulse_check(const struct rpc_progress *progress);

/* Records how a call to that peer went. Any thread. */
void peers_report(struct peers *peers, const struct peer *peer, bool healthy);

/* Closes the idle connections. They are gone when channel_count is 0. */
void rpc_http_close_idle(struct peers *peers);
