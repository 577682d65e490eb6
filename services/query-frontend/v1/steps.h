/* steps.h: the steps that a time series is laid out on. */
#pragma once

#include "services/query-frontend/engine/engine.h"

struct steps {
    int64_t start_ns; /* At or before the range's start. */
    int64_t step_ns;
    uint64_t count;
};

/* The shortest round step, of at least `least_ns`, of which `most` are as long as the range.
 * Aligning them may add one more. */
int64_t steps_round(struct time_range range, uint64_t most, int64_t least_ns);

/* The range does not begin before 1970, and `step_ns` is positive. */
struct steps steps_over(struct time_range range, int64_t step_ns, bool align);

/* Which step a point of the engine's is for. */
static inline size_t steps_index(struct steps steps, const struct point *point)
{
    return (size_t)((point->time_ns - steps.start_ns) / steps.step_ns);
}

/* Profilers report every 10 or 15 seconds, so a finer step shows gaps and not cost. */
#define STEPS_LEAST_FOR_PROFILES_NS (15 * NS_PER_SECOND)
