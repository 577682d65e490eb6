#include "services/query-frontend/engine/instants.h"

#include "common/base/sort.h"
#include "common/block/dataset.h"

#define MAX_HOLD_MS (SNAPSHOT_MAX_WEIGHT_NS / NS_PER_MS)
#define SHORTEST_SLICE_NS (2 * SNAPSHOT_MAX_WEIGHT_NS)

/* A moment at which the total changes. Snapshots begin at instants. */
struct change {
    int64_t time_ms;
    int64_t total;
    bool begins;
};

/* Twice as far back, to see whether the snapshots that can hold in the slice begin a run. */
struct time_range instants_reach(struct time_range slice)
{
    const int64_t hold_ns = SNAPSHOT_MAX_WEIGHT_NS + NS_PER_MS;
    return (struct time_range){slice.from_ns - 2 * hold_ns, slice.to_ns + hold_ns};
}

bool instants_init(struct instants *instants, struct grid grid, bool peak, struct cell_table *cells)
{
    *instants = (struct instants){grid, peak, -1, .cells = cells};
    instants->chosen = ARENA_ARRAY(cells->arena, struct chosen_instant, grid_step_count(&grid));
    return instants->chosen;
}

static int64_t time_ms(const struct snapshot *snapshot)
{
    return snapshot->profile.time_ns / NS_PER_MS;
}

static int compare_snapshots(const void *left, const void *right)
{
    const struct snapshot *a = left, *b = right;
    return a->process != b->process ? COMPARE(a->process, b->process)
                                    : profile_id_compare(&a->profile, &b->profile);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* The sorted times at which a process reports for the first time in a while. */
struct starts {
    int64_t *times_ms;
    size_t count;
};

static void find_starts(const struct snapshot *snapshots, size_t count, struct starts *starts)
{
    for (size_t i = 0; i < count; i++)
        if (i == 0 || snapshots[i - 1].process != snapshots[i].process ||
            time_ms(&snapshots[i]) - time_ms(&snapshots[i - 1]) > MAX_HOLD_MS)
            starts->times_ms[starts->count++] = time_ms(&snapshots[i]);
    SORT(starts->times_ms, starts->count, compare_times);
}

/* How many of the sorted times are before `time_ms`. */
static size_t count_before(const int64_t *times_ms, size_t count, int64_t time_ms)
{
    size_t first = 0;
    while (first < count) {
        size_t middle = first + (count - first) / 2;
        if (times_ms[middle] < time_ms)
            first = middle + 1;
        else
            count = middle;
    }
    return first;
}

/* `next` is the following snapshot of the process that the query selects, or NULL. */
static int64_t hold_end_ms(const struct instants *instants, const struct starts *starts,
                           const struct snapshot *snapshot, const struct snapshot *next)
{
    int64_t at_ms = time_ms(snapshot), weight_ms = MAX((int64_t)snapshot->weight_ms, 1);
    int64_t overdue_ms = at_ms + MIN(weight_ms + weight_ms / 2, MAX_HOLD_MS) + 1;
    if (next && (time_ms(next) < overdue_ms ||
                 (!next->stated && !snapshot->stated && time_ms(next) - next->weight_ms == at_ms)))
        return time_ms(next);
    if (snapshot->stated)
        return at_ms + weight_ms;
    if (instants->latest_ms < overdue_ms)
        return overdue_ms;
    size_t later = count_before(starts->times_ms, starts->count, at_ms + 1);
    return MIN(at_ms + weight_ms, later < starts->count ? starts->times_ms[later] : INT64_MAX);
}

/* When each of the sorted snapshots stops holding. NULL when the arena refuses. */
static int64_t *find_ends(const struct instants *instants, const struct snapshot *snapshots,
                          size_t count, struct arena *scratch)
{
    struct starts starts = {ARENA_ARRAY(scratch, int64_t, count)};
    int64_t *ends_ms = ARENA_ARRAY(scratch, int64_t, count);
    if (!starts.times_ms || !ends_ms)
        return NULL;
    find_starts(snapshots, count, &starts);
    const struct snapshot *next = NULL;
    for (size_t i = count; i-- > 0;) {
        if (i + 1 == count || snapshots[i + 1].process != snapshots[i].process)
            next = NULL;
        else if (time_ms(&snapshots[i + 1]) != time_ms(&snapshots[i]))
            next = &snapshots[i + 1];
        ends_ms[i] = hold_end_ms(instants, &starts, &snapshots[i], next);
    }
    return ends_ms;
}

static int compare_changes(const void *a, const void *b)
{
    return COMPARE(((const struct change *)a)->time_ms, ((const struct change *)b)->time_ms);
}

/* The instants that were chosen in this slice, in order, and their steps. */
struct picks {
    int64_t *times_ms;
    uint32_t *steps;
    size_t count;
};

/* A step that began in a later slice has results, which a better instant replaces. */
static void clear_step(struct instants *instants, uint32_t step)
{
    instants->profiles.count = 0;
    VEC_EACH(cell, &instants->cells->cells)
        if (cell->step == step)
            cell->value = cell->self = 0;
}

/* Of equal peaks the latest wins. */
static void consider(struct instants *instants, int64_t time_ns, __int128 total,
                     struct picks *picks)
{
    int64_t at_ms = time_ns / NS_PER_MS;
    uint32_t step = grid_step_at(&instants->grid, time_ns);
    struct chosen_instant *best = &instants->chosen[step];
    bool by_total = instants->peak && total != best->total;
    if (best->found && (by_total ? total < best->total : at_ms < best->time_ms))
        return;
    if (picks->count && picks->steps[picks->count - 1] == step)
        picks->count--;
    else if (best->found)
        clear_step(instants, step);
    *best = (struct chosen_instant){true, at_ms, total};
    picks->times_ms[picks->count] = at_ms;
    picks->steps[picks->count++] = step;
}

static bool pick_instants(struct instants *instants, struct time_range slice,
                          const struct cell_table *found, const int64_t *ends_ms,
                          struct arena *scratch, struct picks *picks)
{
    size_t count = found->snapshots.count, time_count = 0;
    struct change *changes = ARENA_ARRAY(scratch, struct change, 2 * count);
    int64_t *times_ns = ARENA_ARRAY(scratch, int64_t, count);
    *picks =
        (struct picks){ARENA_ARRAY(scratch, int64_t, count), ARENA_ARRAY(scratch, uint32_t, count)};
    if (!changes || !times_ns || !picks->times_ms || !picks->steps)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct snapshot *snapshot = &found->snapshots.items[i];
        changes[2 * i] = (struct change){time_ms(snapshot), snapshot->total, true};
        changes[2 * i + 1] = (struct change){ends_ms[i], snapshot->total, false};
        if (time_range_holds(slice, snapshot->profile.time_ns))
            times_ns[time_count++] = snapshot->profile.time_ns;
    }
    SORT(changes, 2 * count, compare_changes);
    SORT(times_ns, time_count, compare_times);

    __int128 total = 0;
    for (size_t i = 0, next = 0; i < time_count; i++) {
        for (; next < 2 * count && changes[next].time_ms <= times_ns[i] / NS_PER_MS; next++)
            total += changes[next].begins ? changes[next].total : -(__int128)changes[next].total;
        consider(instants, times_ns[i], total, picks);
    }
    return true;
}

/* Adds the snapshot to every step at whose instant it holds. */
static bool credit(struct instants *instants, const struct cell_table *found,
                   const struct snapshot *snapshot, int64_t end_ms, const struct picks *picks)
{
    struct cell_table *cells = instants->cells;
    for (size_t i = count_before(picks->times_ms, picks->count, time_ms(snapshot));
         i < picks->count && picks->times_ms[i] < end_ms; i++) {
        uint32_t group;
        struct cell *cell;
        if (!label_sets_add(&cells->label_sets, found->label_sets.sets.items[snapshot->group],
                            &group) ||
            !(cell = cell_table_at(cells, group, picks->steps[i])) ||
            (!instants->grid.step_ns &&
             !VEC_PUSH(cells->arena, &instants->profiles, snapshot->profile)))
            return false;
        cell_add(cell, snapshot->value, snapshot->self, 0);
    }
    return true;
}

bool instants_add(struct instants *instants, struct time_range slice, struct cell_table *found)
{
    struct snapshot *snapshots = found->snapshots.items;
    size_t count = found->snapshots.count;
    for (size_t i = 0; i < count; i++)
        if (time_range_holds(slice, snapshots[i].profile.time_ns))
            instants->latest_ms = MAX(instants->latest_ms, time_ms(&snapshots[i]));
    SORT(snapshots, count, compare_snapshots);

    SCOPED_ARENA struct arena scratch = arena_child(instants->cells->arena);
    int64_t *ends_ms = find_ends(instants, snapshots, count, &scratch);
    struct picks picks;
    if (!ends_ms || !pick_instants(instants, slice, found, ends_ms, &scratch, &picks))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!credit(instants, found, &snapshots[i], ends_ms[i], &picks))
            return false;
    return true;
}

/* Sets *too_large in place of failing if a shorter slice may do. */
static bool run_slice(struct ask ask, struct time_range slice, struct instants *instants,
                      size_t *snapshot_count, bool *too_large, struct err *err)
{
    SCOPED_ANSWER struct answer answer = {arena_child(ask.context->arena)};
    ask.query.kind = BACKEND__KIND__KIND_SERIES;
    ask.query.aggregation = BACKEND__AGGREGATION__AGGREGATION_SNAPSHOTS;
    ask.rows = instants_reach(slice);
    bool may_shrink = slice.to_ns - slice.from_ns > SHORTEST_SLICE_NS;
    if (may_shrink)
        answer.arena.limit_bytes /= 8;
    if (!ask_run(&ask, &answer, err)) {
        *too_large = may_shrink && err->code == ERR_LIMIT && answer.arena.failure == ERR_LIMIT;
        return *too_large;
    }
    *snapshot_count = answer.cells.snapshots.count;
    return instants_add(instants, slice, &answer.cells) || arena_error(instants->cells->arena, err);
}

bool instants_find(const struct ask *ask, bool peak, struct cell_table *cells, struct instants *out,
                   struct err *err)
{
    struct grid grid = ask_grid(ask);
    if (!instants_init(out, grid, peak, cells))
        return arena_error(cells->arena, err);
    /* What a slice may hold, with room for a vector that doubles. */
    size_t comfortable = cells->arena->limit_bytes / 32 / sizeof(struct snapshot);
    int64_t width_ns = SHORTEST_SLICE_NS;
    for (struct time_range left = grid.range; left.from_ns < left.to_ns;) {
        struct time_range slice = left;
        if (left.to_ns - left.from_ns > width_ns)
            slice.from_ns = MAX((left.to_ns - width_ns) / NS_PER_MS * NS_PER_MS, left.from_ns);
        size_t count = 0;
        bool too_large = false;
        if (!run_slice(*ask, slice, out, &count, &too_large, err))
            return false;
        if (too_large) {
            width_ns =
                MAX((slice.to_ns - slice.from_ns) / 4 - NS_PER_MS, SHORTEST_SLICE_NS - NS_PER_MS);
            continue;
        }
        if (!peak && !grid.step_ns && out->chosen->found)
            break;
        left.to_ns = slice.from_ns;
        int64_t growth = (int64_t)MIN(MAX(comfortable / (count + 1), 1), 16);
        width_ns = MIN(width_ns, INT64_MAX / 16) * growth;
    }
    return true;
}
