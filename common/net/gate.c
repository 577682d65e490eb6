#include "common/net/gate.h"

/* Parts of the limit: a small body, a tenant's small bodies, and the whole side quota. */
#define SMALL_DIVISOR 32
#define LANE_ASIDE_DIVISOR 16
#define ASIDE_DIVISOR 4

void gate_init(struct gate *gate, size_t limit_bytes)
{
    *gate = (struct gate){.limit_bytes = limit_bytes};
    TAILQ_INIT(&gate->waiters);
}

void gate_join(struct gate *gate, struct ticket *ticket)
{
    ticket->waiting = true;
    TAILQ_INSERT_TAIL(&gate->waiters, ticket, link);
}

void gate_rejoin(struct gate *gate, struct ticket *ticket, size_t size_bytes)
{
    gate_leave(gate, ticket);
    ticket->size_bytes = size_bytes;
    ticket->returning = true;
    gate_join(gate, ticket);
}

/* Lower goes first. */
static size_t rank_of(const struct gate *gate, const struct ticket *ticket)
{
    return (ticket->returning ? 0 : SIZE_MAX / 2) +
           gate->lanes[ticket->key % GATE_LANES].held_bytes;
}

static bool is_small(const struct gate *gate, const struct ticket *ticket)
{
    return ticket->size_bytes <= gate->limit_bytes / SMALL_DIVISOR;
}

static bool fits_aside(const struct gate *gate, const struct ticket *ticket)
{
    size_t lane_bytes = gate->lanes[ticket->key % GATE_LANES].small_bytes;
    return is_small(gate, ticket) &&
           lane_bytes + ticket->size_bytes <= gate->limit_bytes / LANE_ASIDE_DIVISOR &&
           gate->aside_bytes + ticket->size_bytes <= gate->limit_bytes / ASIDE_DIVISOR;
}

struct ticket *gate_next(struct gate *gate)
{
    struct ticket *best = TAILQ_FIRST(&gate->waiters), *aside = NULL;
    for (struct ticket *t = best; t; t = TAILQ_NEXT(t, link)) {
        if (rank_of(gate, t) < rank_of(gate, best))
            best = t;
        if (fits_aside(gate, t) && (!aside || rank_of(gate, t) < rank_of(gate, aside)))
            aside = t;
    }
    bool full = best && gate->held_bytes && gate->held_bytes + best->size_bytes > gate->limit_bytes;
    struct ticket *next = full ? aside : best;
    if (next)
        next->aside = full;
    return next;
}

/* `sign` is 1 or -1. */
static void account(struct gate *gate, const struct ticket *ticket, int sign)
{
    struct gate_lane *lane = &gate->lanes[ticket->key % GATE_LANES];
    size_t change = ticket->size_bytes * (size_t)sign;
    *(ticket->aside ? &gate->aside_bytes : &gate->held_bytes) += change;
    lane->held_bytes += change;
    if (is_small(gate, ticket))
        lane->small_bytes += change;
}

void gate_enlarge(struct gate *gate, struct ticket *ticket, size_t size_bytes)
{
    account(gate, ticket, -1);
    ticket->size_bytes = size_bytes;
    ticket->aside &= is_small(gate, ticket);
    account(gate, ticket, 1);
}

void gate_pass(struct gate *gate, struct ticket *ticket)
{
    gate_leave(gate, ticket);
    ticket->holding = true;
    account(gate, ticket, 1);
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    if (ticket->waiting)
        TAILQ_REMOVE(&gate->waiters, ticket, link);
    if (ticket->holding)
        account(gate, ticket, -1);
    ticket->waiting = ticket->holding = false;
}
