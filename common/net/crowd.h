/* crowd.h: each tenant's share of the requests that a server holds open. It only counts.
 *
 * An open request costs memory that connections need too. Once that runs low, the tenants that have
 * the most requests open are told to retry. What is left then pays for accepting connections, for
 * giving that answer, and for the other tenants. */
#pragma once

#include <stdint.h>

#include "common/base/budget.h"

#define CROWD_LANES 251

/* Start with zeros. */
struct crowd {
    size_t busy_lanes;
    size_t lane_counts[CROWD_LANES];
};

/* False if the tenant with this key has its share of `budget`, the connections'. */
bool crowd_has_room(const struct crowd *crowd, const struct budget *budget, uint64_t key);

void crowd_join(struct crowd *crowd, uint64_t key);
void crowd_leave(struct crowd *crowd, uint64_t key);
