#include "common/net/rpc.h"

#include <assert.h>
#include <semaphore.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/net/message.h"
#include "common/net/rpc_state.h"

/* While calls are under way, one timer looks at all their deadlines and cancellations. That way
 * cancelling is a store to a flag, which is safe at any moment and from any thread. */
#define TICK_MS 20

#define FIRST_PAUSE_NS (20 * NS_PER_MS)
#define PAUSE_DOUBLINGS 4

static_assert(sizeof(struct rpc_progress) <= sizeof((struct rpc_call *)0)->progress,
              "rpc_call.progress is too small");

static const struct metric attempts_metric = {
    "flarestack_rpc_attempts_total",
    METRIC_COUNTER,
    "Attempts to call another service. A slow peer that is checked for life answers not_found.",
    {"service", "code"}};

static bool decode_reply(const struct peers *peers, struct rpc_call *call, struct err *err)
{
    if (!call->output)
        return true;
    call->reply = message_unpack(call->arena, call->output, call->reply_bytes, err);
    arena_discard(call->arena, (void *)call->reply_bytes.data, call->reply_bytes.size);
    call->reply_bytes = (struct bytes){0};
    return call->reply || err_wrap(err, "reading the answer of the %s", peers->name);
}

static void deliver(void *data)
{
    struct rpc_progress *progress = data;
    struct rpc_call *call = progress->call;
    struct err err = progress->err; /* `done` may reuse the call. */
    bool ok = !err.code && decode_reply(progress->peers, call, &err);
    call->done(call, ok ? NULL : &err);
}

/* Always through a queue, so that `done` cannot disturb the list of calls or a carrier. */
static void finish(struct rpc_progress *progress)
{
    struct rpc_call *call = progress->call;
    LIST_REMOVE(progress, link);
    if (call->message)
        arena_discard(call->arena, (void *)progress->body.data, progress->body.size);
    progress->task =
        (struct pool_task){deliver, progress, hash_bytes(bytes_of(call->tenant), hash_table_seed)};
    if (call->pool)
        pool_post(call->pool, &progress->task);
    else
        loop_post(progress->peers->loop, &progress->task);
}

static bool was_tried(const struct rpc_progress *progress, const struct peer *peer)
{
    uint64_t hash = hash_bytes(bytes_of(peer->address), 0);
    for (size_t i = 0; i < progress->tried_count; i++)
        if (progress->tried[i] == hash)
            return true;
    return false;
}

/* Sets call->peer to the best one that this round has not tried. */
static bool choose_peer(struct rpc_progress *progress)
{
    struct rpc_call *call = progress->call;
    if (progress->attempts == 0 && call->peer.address[0])
        return true;
    if (progress->tried_count == RPC_ROUND_PEERS)
        return false;
    struct peer ranked[RPC_ROUND_PEERS];
    size_t count = peers_rank(progress->peers, call->key, ranked, progress->tried_count + 1);
    for (size_t i = 0; i < count; i++) {
        if (!was_tried(progress, &ranked[i])) {
            call->peer = ranked[i];
            return true;
        }
    }
    return false;
}

static void pause_before_next_round(struct rpc_progress *progress)
{
    int64_t pause_ns = FIRST_PAUSE_NS << MIN(progress->rounds, PAUSE_DOUBLINGS);
    progress->rounds++;
    progress->tried_count = 0;
    progress->wake_ns =
        clock_monotonic_ns() + pause_ns / 2 + (int64_t)(random_u64() % (uint64_t)pause_ns);
}

static void attempt(struct rpc_progress *progress)
{
    struct rpc_call *call = progress->call;
    if (!choose_peer(progress)) {
        if (!progress->tried_count) {
            err_format(&progress->err, ERR_UNAVAILABLE, "no address is known for the %s",
                       progress->peers->name);
            if (++progress->attempts >= call->attempts) {
                finish(progress);
                return;
            }
        }
        pause_before_next_round(progress);
        return;
    }
    progress->attempts++;
    progress->tried[progress->tried_count++] = hash_bytes(bytes_of(call->peer.address), 0);
    progress->attempting = true;
    int64_t now_ns = clock_monotonic_ns();
    bool limited = call->attempt_timeout_ms > 0 &&
                   call->attempt_timeout_ms < (progress->deadline_ns - now_ns) / NS_PER_MS;
    progress->wake_ns =
        limited ? now_ns + call->attempt_timeout_ms * NS_PER_MS : progress->deadline_ns;
    progress->pulse_ns =
        call->checks_pulse && !progress->peers->server ? now_ns + RPC_PULSE_NS : INT64_MAX;
    progress->peers->carrier->start(progress);
}

int64_t rpc_attempt_left_ms(const struct rpc_progress *progress)
{
    /* Rounded up, so that the peer does not give up first. */
    return MAX((progress->wake_ns - clock_monotonic_ns()) / NS_PER_MS, 0) + 1;
}

static bool is_canceled(const struct rpc_call *call)
{
    return call->canceled || (call->parent && call->parent->canceled);
}

void rpc_attempt_done(struct rpc_progress *progress, const struct err *err)
{
    struct rpc_call *call = progress->call;
    bool retryable = err && err_retryable(err->code) && err->code != ERR_RATE;
    progress->attempting = false;
    progress->attempt = NULL;
    metric_add(&attempts_metric, 1,
               METRIC_LABELS(progress->peers->name, err_code_name(err ? err->code : ERR_NONE)));
    peers_report(progress->peers, &call->peer, !retryable);
    if (err)
        progress->err = *err;
    else
        progress->err.code = ERR_NONE;

    if (retryable && progress->attempts < call->attempts && !is_canceled(call) &&
        clock_monotonic_ns() < progress->deadline_ns)
        attempt(progress);
    else
        finish(progress);
}

static void give_up_attempt(struct rpc_progress *progress)
{
    struct err err;
    progress->peers->carrier->abandon(progress);
    /* An attempt that the deadline cut short says less than the failure before it. */
    if (progress->err.code && progress->wake_ns == progress->deadline_ns)
        err = progress->err;
    else
        err_format(&err, ERR_TIMEOUT, "the %s (%s) did not answer in time", progress->peers->name,
                   progress->call->peer.address);
    rpc_attempt_done(progress, &err);
}

static void check(struct rpc_progress *progress, int64_t now_ns)
{
    if (now_ns < progress->deadline_ns && is_canceled(progress->call)) {
        if (progress->attempting)
            progress->peers->carrier->abandon(progress);
        err_format(&progress->err, ERR_CANCELED, "the call to the %s was cancelled",
                   progress->peers->name);
        finish(progress);
    } else if (progress->attempting) {
        if (now_ns >= progress->wake_ns)
            give_up_attempt(progress);
        else if (now_ns >= progress->pulse_ns)
            rpc_pulse_check(progress);
    } else if (now_ns >= progress->deadline_ns) {
        if (!progress->err.code)
            err_format(&progress->err, ERR_TIMEOUT, "no time was left to call the %s",
                       progress->peers->name);
        finish(progress);
    } else if (now_ns >= progress->wake_ns) {
        attempt(progress);
    }
}

static void tick(void *data)
{
    struct peers *peers = data;
    int64_t now_ns = clock_monotonic_ns();
    for (struct rpc_progress *at = LIST_FIRST(&peers->calls), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        check(at, now_ns);
    }
    peers->ticking = !LIST_EMPTY(&peers->calls);
    if (peers->ticking)
        timer_start(peers->loop, &peers->tick, TICK_MS, tick, peers);
}

static void begin(void *data)
{
    struct rpc_progress *progress = data;
    struct peers *peers = progress->peers;
    LIST_INSERT_HEAD(&peers->calls, progress, link);
    if (!peers->ticking)
        timer_start(peers->loop, &peers->tick, TICK_MS, tick, peers);
    peers->ticking = true;
    if (progress->err.code)
        finish(progress);
    else
        check(progress, clock_monotonic_ns());
}

static int64_t deadline_of(const struct rpc_call *call)
{
    int64_t inherited_ns = call->parent ? call->parent->deadline_ns : INT64_MAX;
    if (call->deadline_ns)
        return MIN(call->deadline_ns, inherited_ns);
    return inherited_ns != INT64_MAX ? inherited_ns
                                     : clock_monotonic_ns() + RPC_DEFAULT_TIMEOUT_MS * NS_PER_MS;
}

void rpc_start(struct peers *peers, struct rpc_call *call)
{
    struct rpc_progress *progress = (struct rpc_progress *)call->progress;
    *progress = (struct rpc_progress){
        .call = call, .peers = peers, .task = {begin, progress}, .deadline_ns = deadline_of(call)};
    call->canceled = false;
    call->reply = NULL;
    call->reply_bytes = (struct bytes){0};
    if (!call->message)
        progress->body = call->encoded;
    else if (!message_pack(call->arena, call->message, &progress->body, &progress->err))
        err_prefix(&progress->err, "encoding a call to the %s", peers->name);
    loop_post(peers->loop, &progress->task);
}

void rpc_cancel(struct peers *peers, struct rpc_call *call)
{
    call->canceled = true;
}

struct waiter {
    sem_t done;
    struct err *err;
    bool succeeded;
};

static void wake_waiter(struct rpc_call *call, const struct err *err)
{
    struct waiter *waiter = call->data;
    waiter->succeeded = !err;
    if (err)
        *waiter->err = *err;
    sem_post(&waiter->done);
}

bool rpc_wait(struct peers *peers, struct rpc_call *call, struct err *err)
{
    assert(!loop_is_current(peers->loop));
    /* The reply is decoded on this thread, which has nothing else to do. */
    const ProtobufCMessageDescriptor *output = call->output;
    struct waiter waiter = {.err = err};
    sem_init(&waiter.done, 0, 0);
    call->output = NULL;
    call->pool = NULL;
    call->done = wake_waiter;
    call->data = &waiter;
    rpc_start(peers, call);
    while (sem_wait(&waiter.done) != 0)
        continue; /* Interrupted by a signal. */
    sem_destroy(&waiter.done);
    call->data = NULL;
    call->output = output;
    return waiter.succeeded && decode_reply(peers, call, err);
}
