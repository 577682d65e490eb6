/* grid.h: a time range cut into steps, and the time that snapshots cover of it.
 *
 * Means are weighed in whole milliseconds: a bound counts as the millisecond that it lies in. */
#pragma once

#include "common/base/clock.h"
#include "common/base/vec.h"

/* Beyond any time that a query can name, with room left for margins. */
#define GRID_LAST_NS (INT64_MAX - NS_PER_DAY)

/* The range lies within [0, GRID_LAST_NS], and begins in step 0. With step_ns 0 it is one step. */
struct grid {
    struct time_range range;
    int64_t origin_ns;
    int64_t step_ns;
};

/* Clamps the range, and moves the origin by whole steps. `step_ns` is not negative. */
struct grid grid_make(struct time_range range, int64_t origin_ns, int64_t step_ns);

uint64_t grid_step_count(const struct grid *grid);

/* The time lies in the range, which has fewer than 2^32 steps. */
static inline uint32_t grid_step_at(const struct grid *grid, int64_t time_ns)
{
    uint64_t since = (uint64_t)time_ns - (uint64_t)grid->origin_ns;
    return grid->step_ns ? (uint32_t)(since / (uint64_t)grid->step_ns) : 0;
}

/* Where the step begins, which for the first may be before the range. */
int64_t grid_step_time(const struct grid *grid, uint32_t step);

/* The part of the range that the step holds. */
struct time_range grid_step_range(const struct grid *grid, uint32_t step);

/* Whether all of `range`, which is not empty, lies in one step. */
bool grid_holds_in_one_step(const struct grid *grid, struct time_range range);

static inline struct time_range time_range_intersect(struct time_range a, struct time_range b)
{
    return (struct time_range){MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns)};
}

/* It stops at the ends of what an int64 holds. */
struct time_range time_range_widen(struct time_range range, int64_t margin_ns);

/* The milliseconds that the two share. */
int64_t time_range_shared_ms(struct time_range a, struct time_range b);

/* A union of ranges. Start with {.arena = arena}. */
struct coverage {
    struct arena *arena;
    VEC(struct time_range) spans;
    size_t tidy_count;
};

/* False when the arena refuses. */
bool coverage_add(struct coverage *coverage, struct time_range span) MUST_USE;

/* Sorts the spans and joins those that touch. */
void coverage_tidy(struct coverage *coverage);

/* How many milliseconds of `range` a tidy coverage holds. */
int64_t coverage_ms(const struct coverage *coverage, struct time_range range);
