/* gate.h: the queue of requests that wait for memory for their bodies. It only counts.
 *
 * The waiter whose tenant holds the least goes first, and among equals the oldest. Nobody
 * overtakes it, so a large body gets its turn. While it has to wait, each tenant may get a few
 * small bodies in on a side quota, so that neither a flood nor a stalled sender delays those. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define GATE_LANES 61

/* Fill `key` and `size_bytes`; zero the rest. */
struct ticket {
    uint64_t key;
    size_t size_bytes;
    bool returning;
    bool waiting;
    bool holding;
    bool aside; /* It holds a part of the side quota. */
    TAILQ_ENTRY(ticket) link;
};

struct gate {
    size_t limit_bytes;
    size_t held_bytes;
    size_t aside_bytes; /* On top of held_bytes, up to a quarter of the limit. */
    struct gate_lane {
        size_t held_bytes;
        size_t small_bytes;
    } lanes[GATE_LANES];
    TAILQ_HEAD(, ticket) waiters;
};

void gate_init(struct gate *gate, size_t limit_bytes);
void gate_join(struct gate *gate, struct ticket *ticket);

/* The waiter whose turn it is, if there is room for it, or else one that fits in the side quota.
 * One larger than the limit goes alone. */
struct ticket *gate_next(struct gate *gate);

/* Turns a waiter into a holder. */
void gate_pass(struct gate *gate, struct ticket *ticket);

/* For a holder whose body outgrew its ticket. It does not wait: two that did could deadlock. */
void gate_enlarge(struct gate *gate, struct ticket *ticket, size_t size_bytes);

/* For a holder that needs more and can wait for it. It gives up what it holds, so there is no
 * deadlock, and goes before all newcomers, so that little memory is ever held uncounted. */
void gate_rejoin(struct gate *gate, struct ticket *ticket, size_t size_bytes);

/* Stops waiting or holding. Harmless if it does neither. */
void gate_leave(struct gate *gate, struct ticket *ticket);

static inline bool gate_has_waiters(const struct gate *gate)
{
    return !TAILQ_EMPTY(&gate->waiters);
}
