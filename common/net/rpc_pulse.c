/* Tells a peer that is at work from one that is frozen or cut off. The check is a request that the
 * peer's loop refuses at once, however busy its threads are: any answer is a sign of life. */
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/net/rpc_state.h"

#define PULSE_PATH "/pulse"
#define PULSE_TIMEOUT_NS (2 * NS_PER_SECOND)

struct pulse {
    struct peers *peers;
    struct rpc_call call;
    struct arena arena;
};

static void pulse_on_done(struct rpc_call *call, const struct err *err)
{
    struct pulse *pulse = call->data;
    struct peers *peers = pulse->peers;
    bool silent = err && (err->code == ERR_TIMEOUT || err->code == ERR_UNAVAILABLE);
    int64_t now_ns = clock_monotonic_ns();
    for (struct rpc_progress *at = LIST_FIRST(&peers->calls); at; at = LIST_NEXT(at, link)) {
        if (!at->attempting || at->pulse_ns > now_ns ||
            strcmp(at->call->peer.address, call->peer.address) != 0)
            continue;
        at->pulse_ns = now_ns + RPC_PULSE_NS;
        if (silent)
            at->wake_ns = now_ns;
    }
    peers->pulse = NULL;
    arena_release(&pulse->arena);
    free(pulse);
}

void rpc_pulse_check(const struct rpc_progress *progress)
{
    struct peers *peers = progress->peers;
    struct pulse *pulse = peers->pulse ? NULL : malloc(sizeof *pulse);
    if (!pulse)
        return;
    *pulse = (struct pulse){
        .peers = peers,
        .call = {.path = PULSE_PATH,
                 .arena = &pulse->arena,
                 .deadline_ns = clock_monotonic_ns() + PULSE_TIMEOUT_NS,
                 .peer = progress->call->peer,
                 .done = pulse_on_done,
                 .data = pulse},
        .arena = arena_with_limit(64 * KIB),
    };
    peers->pulse = &pulse->call;
    rpc_start(peers, &pulse->call);
}
