#include "common/net/crowd.h"

#include "common/base/macros.h"

/* Below the 7/8 at which connection.c begins to evict. */
#define LOW_EIGHTHS 5

/* What a request holds while it waits, with its socket's buffer, and the part of the memory that
 * requests may take however much idle connections hold. */
#define REQUEST_BYTES (64 * KIB)
#define REQUESTS_DIVISOR 2

bool crowd_has_room(const struct crowd *crowd, const struct budget *budget, uint64_t key)
{
    size_t count = crowd->lane_counts[key % CROWD_LANES];
    return !count || budget_used(budget) <= budget->limit_bytes / 8 * LOW_EIGHTHS ||
           count < budget->limit_bytes / REQUESTS_DIVISOR / REQUEST_BYTES / crowd->busy_lanes;
}

void crowd_join(struct crowd *crowd, uint64_t key)
{
    crowd->busy_lanes += crowd->lane_counts[key % CROWD_LANES]++ == 0;
}

void crowd_leave(struct crowd *crowd, uint64_t key)
{
    crowd->busy_lanes -= --crowd->lane_counts[key % CROWD_LANES] == 0;
}
