#include "common/profile/grid.h"

#include <stdlib.h>

struct grid grid_make(struct time_range range, int64_t origin_ns, int64_t step_ns)
{
    range.from_ns = MIN(MAX(range.from_ns, 0), GRID_LAST_NS);
    range.to_ns = MIN(MAX(range.to_ns, range.from_ns), GRID_LAST_NS);
    int64_t into_step = step_ns ? (int64_t)(((__int128)range.from_ns - origin_ns) % step_ns) : 0;
    return (struct grid){range, range.from_ns - (into_step + (into_step < 0 ? step_ns : 0)),
                         step_ns};
}

uint64_t grid_step_count(const struct grid *grid)
{
    if (grid->range.from_ns == grid->range.to_ns)
        return 0;
    uint64_t last = (uint64_t)grid->range.to_ns - 1 - (uint64_t)grid->origin_ns;
    return 1 + (grid->step_ns ? last / (uint64_t)grid->step_ns : 0);
}

int64_t grid_step_time(const struct grid *grid, uint32_t step)
{
    return (int64_t)(grid->origin_ns + (__int128)step * grid->step_ns);
}

struct time_range grid_step_range(const struct grid *grid, uint32_t step)
{
    if (!grid->step_ns)
        return grid->range;
    int64_t from_ns = grid_step_time(grid, step);
    __int128 to_ns = (__int128)from_ns + grid->step_ns;
    return (struct time_range){MAX(from_ns, grid->range.from_ns),
                               (int64_t)MIN(to_ns, grid->range.to_ns)};
}

bool grid_holds_in_one_step(const struct grid *grid, struct time_range range)
{
    return time_range_covers(grid->range, range) &&
           grid_step_at(grid, range.from_ns) == grid_step_at(grid, range.to_ns - 1);
}

struct time_range time_range_widen(struct time_range range, int64_t margin_ns)
{
    return (struct time_range){MAX(range.from_ns, INT64_MIN + margin_ns) - margin_ns,
                               MIN(range.to_ns, INT64_MAX - margin_ns) + margin_ns};
}

int64_t time_range_shared_ms(struct time_range a, struct time_range b)
{
    struct time_range shared = time_range_intersect(a, b);
    return MAX(shared.to_ns / NS_PER_MS - shared.from_ns / NS_PER_MS, 0);
}

static bool join(struct time_range *span, struct time_range other)
{
    if (other.from_ns > span->to_ns || span->from_ns > other.to_ns)
        return false;
    *span = (struct time_range){MIN(span->from_ns, other.from_ns), MAX(span->to_ns, other.to_ns)};
    return true;
}

bool coverage_add(struct coverage *coverage, struct time_range span)
{
    if (span.from_ns >= span.to_ns ||
        (coverage->spans.count && join(&coverage->spans.items[coverage->spans.count - 1], span)))
        return true;
    if (coverage->spans.count > 2 * coverage->tidy_count + 1024)
        coverage_tidy(coverage);
    return VEC_PUSH(coverage->arena, &coverage->spans, span);
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct time_range *)a)->from_ns,
                   ((const struct time_range *)b)->from_ns);
}

void coverage_tidy(struct coverage *coverage)
{
    struct time_range *spans = coverage->spans.items;
    if (!coverage->spans.count)
        return;
    qsort(spans, coverage->spans.count, sizeof *spans, compare_starts);
    size_t kept = 1;
    for (size_t i = 1; i < coverage->spans.count; i++)
        if (!join(&spans[kept - 1], spans[i]))
            spans[kept++] = spans[i];
    coverage->spans.count = coverage->tidy_count = kept;
}

int64_t coverage_ms(const struct coverage *coverage, struct time_range range)
{
    const struct time_range *spans = coverage->spans.items;
    size_t first = 0;
    for (size_t end = coverage->spans.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (spans[middle].to_ns <= range.from_ns)
            first = middle + 1;
        else
            end = middle;
    }
    int64_t covered_ms = 0;
    for (size_t i = first; i < coverage->spans.count && spans[i].from_ns < range.to_ns; i++)
        covered_ms += time_range_shared_ms(spans[i], range);
    return covered_ms;
}
