#include "common/net/gate.h"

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
    return (ticket->returning ? 0 : SIZE_MAX / 2) + gate->lane_bytes[ticket->key % GATE_LANES];
}

struct ticket *gate_next(const struct gate *gate)
{
    struct ticket *best = TAILQ_FIRST(&gate->waiters);
    for (struct ticket *t = best; t; t = TAILQ_NEXT(t, link))
        if (rank_of(gate, t) < rank_of(gate, best))
            best = t;
    if (best && gate->held_bytes && gate->held_bytes + best->size_bytes > gate->limit_bytes)
        return NULL;
    return best;
}

void gate_enlarge(struct gate *gate, struct ticket *ticket, size_t size_bytes)
{
    gate->held_bytes += size_bytes - ticket->size_bytes;
    gate->lane_bytes[ticket->key % GATE_LANES] += size_bytes - ticket->size_bytes;
    ticket->size_bytes = size_bytes;
}

void gate_pass(struct gate *gate, struct ticket *ticket)
{
    gate_leave(gate, ticket);
    ticket->holding = true;
    gate->held_bytes += ticket->size_bytes;
    gate->lane_bytes[ticket->key % GATE_LANES] += ticket->size_bytes;
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    if (ticket->waiting)
        TAILQ_REMOVE(&gate->waiters, ticket, link);
    if (ticket->holding) {
        gate->held_bytes -= ticket->size_bytes;
        gate->lane_bytes[ticket->key % GATE_LANES] -= ticket->size_bytes;
    }
    ticket->waiting = ticket->holding = false;
}
