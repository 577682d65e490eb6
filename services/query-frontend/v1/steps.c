#include "services/query-frontend/v1/steps.h"

/* Each divides an hour or a day, or is whole days, so that stored sums fit inside steps. */
static const struct {
    int64_t unit_ns;
    int64_t multiples[9];
} ladder[] = {
    {NS_PER_MS, {1, 2, 5, 10, 20, 50, 100, 200, 500}},
    {NS_PER_SECOND, {1, 2, 5, 10, 15, 30}},
    {NS_PER_MINUTE, {1, 2, 5, 10, 15, 30}},
    {NS_PER_HOUR, {1, 2, 3, 6, 12}},
    {NS_PER_DAY, {1, 2, 7, 14, 28, 91, 364}},
};

struct steps steps_over(struct time_range range, int64_t step_ns, bool align)
{
    struct steps steps = {range.from_ns - (align ? range.from_ns % step_ns : 0), step_ns};
    if (range.from_ns < range.to_ns)
        steps.count = (uint64_t)((range.to_ns - 1 - steps.start_ns) / step_ns) + 1;
    return steps;
}

int64_t steps_round(struct time_range range, uint64_t most, int64_t least_ns)
{
    for (size_t i = 0; i < COUNT_OF(ladder); i++)
        for (size_t k = 0; k < COUNT_OF(ladder[i].multiples); k++) {
            int64_t step_ns = ladder[i].unit_ns * ladder[i].multiples[k];
            if (step_ns >= least_ns && step_ns && steps_over(range, step_ns, false).count <= most)
                return step_ns;
        }
    int64_t days = (range.to_ns - range.from_ns) / NS_PER_DAY / (int64_t)most + 1;
    return MIN(days, INT64_MAX / NS_PER_DAY) * NS_PER_DAY;
}
