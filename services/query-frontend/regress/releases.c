#include "services/query-frontend/regress/releases.h"

#include "common/base/sort.h"
#include "common/profile/grid.h"
#include "services/query-frontend/engine/plan.h"
#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/v1/steps.h"

#define STEPS 2000
/* From this long, an hour is too little to see on a chart, and whole hours are read from sums. */
#define BY_HOURS_NS (7 * NS_PER_DAY)
/* What a lone profile is taken to cover. */
#define USUAL_GAP_NS (10 * NS_PER_SECOND)

struct bytes source_service(const struct source *source)
{
    return plan_only_service(source->selector);
}

struct bytes source_version(const struct source *source)
{
    struct text_list labels = source->call->frontend->regress->version_labels;
    for (size_t i = 0; i < source->selector.count; i++)
        for (size_t k = 0; k < labels.count; k++)
            if (source->selector.matchers[i].op == MATCH_EQUAL &&
                bytes_equal(source->selector.matchers[i].name, labels.items[k]))
                return source->selector.matchers[i].value;
    return BYTES("");
}

bool source_keep_profiler(struct source *source, unsigned profiler, struct err *err)
{
    struct selector selector = source->selector;
    return source_profilers(source) != PROFILER_BOTH || profiler == PROFILER_BOTH ||
           (selector_add(source->call->arena, &selector, BYTES(PROFILER_LABEL),
                         profiler == PROFILER_AGENT ? MATCH_EQUAL : MATCH_NOT_EQUAL,
                         BYTES(PROFILER_AGENT_VALUE), err) &&
            source_select(source, selector, err));
}

/* The index knows roughly where the profiles are, which makes the steps finer. */
static bool load_series(struct source *source, struct text_list group_by, bool for_chart,
                        struct series_result *out, int64_t *step_ns, struct err *err)
{
    struct source narrow = *source;
    struct catalog catalog;
    if (!catalog_load(source->call, source->selection.range, source->selector, &catalog, err))
        return false;
    struct time_range stored = {INT64_MAX, 0};
    for (size_t i = 0; i < catalog.count; i++) {
        stored.from_ns = MIN(stored.from_ns, catalog.services[i]->first_ns);
        stored.to_ns = MAX(stored.to_ns, catalog.services[i]->last_ns + 1);
    }
    struct time_range range = time_range_intersect(stored, source->selection.range);
    *out = (struct series_result){0};
    *step_ns = 1;
    if (range.from_ns >= range.to_ns)
        return true;
    int64_t steps = MIN(source->call->frontend->engine_config.max_points, STEPS);
    *step_ns = (range.to_ns - range.from_ns - 1) / steps + 1;
    int64_t origin_ns = range.from_ns;
    if (for_chart && range.to_ns - range.from_ns >= BY_HOURS_NS && steps > 1) {
        *step_ns = steps_round(range, (uint64_t)steps - 1, NS_PER_HOUR);
        origin_ns = 0;
    }
    narrow.selection.range = range;
    if (!source_series(&narrow, (struct series_options){origin_ns, *step_ns, group_by}, out, err))
        return false;
    source->type.kind = narrow.type.kind;
    source->profilers = narrow.profilers;
    source->overlap = narrow.overlap;
    return true;
}

static struct time_range range_of(const struct source *source, const struct time_series *series,
                                  int64_t step_ns)
{
    return (struct time_range){MAX(series->points[0].time_ns, source->selection.range.from_ns),
                               MIN(series->points[series->point_count - 1].time_ns + step_ns,
                                   source->selection.range.to_ns)};
}

bool activity_load(struct source *source, struct activity *out, struct err *err)
{
    struct series_result result;
    int64_t step_ns;
    *out = (struct activity){.gap_ns = USUAL_GAP_NS};
    if (!load_series(source, (struct text_list){0}, false, &result, &step_ns, err))
        return false;
    if (!result.count)
        return true;
    out->range = range_of(source, result.series, step_ns);
    out->moments = (uint32_t)result.series->point_count;
    if (out->moments > 1)
        out->gap_ns = (result.series->points[out->moments - 1].time_ns - out->range.from_ns) /
                      (out->moments - 1);
    return true;
}

struct windows activity_windows(struct activity activity, uint32_t most)
{
    int64_t each = MAX((activity.moments + most - 1) / most, 1);
    struct windows out = {activity.range.from_ns - activity.gap_ns / 2, each * activity.gap_ns};
    out.count = (uint32_t)((activity.range.to_ns - 1 - out.origin_ns) / out.length_ns + 1);
    return out;
}

static struct bytes choose_label(struct text_list labels, const struct series_result *result)
{
    struct bytes chosen = BYTES("");
    for (const struct bytes *label = labels.items; label < labels.items + labels.count; label++) {
        struct bytes first = {0};
        for (size_t i = 0; i < result->count; i++) {
            struct bytes value = labels_get(result->series[i].labels, *label);
            if (value.size && first.size && !bytes_equal(value, first))
                return *label;
            first = value.size ? value : first;
        }
        chosen = !chosen.size && first.size ? *label : chosen;
    }
    return chosen;
}

static struct time_range unite(struct time_range a, struct time_range b)
{
    return a.from_ns >= a.to_ns
               ? b
               : (struct time_range){MIN(a.from_ns, b.from_ns), MAX(a.to_ns, b.to_ns)};
}

static int compare_starts(const void *left, const void *right)
{
    const struct release *a = left, *b = right;
    return COMPARE(a->range.from_ns, b->range.from_ns);
}

static int compare_versions(const void *left, const void *right)
{
    const struct release *a = left, *b = right;
    return strverscmp((const char *)a->version.data, (const char *)b->version.data);
}

/* Pods report at different moments, so versions that began within a few of those began together.
 * Of these, one that ended early is older, and the rest go by their names. */
static void put_in_order(struct releases *all)
{
    struct release *items = all->items;
    int64_t near_ns =
        MAX(MIN((all->range.to_ns - all->range.from_ns) / 20, NS_PER_MINUTE), all->step_ns);
    SORT(items, all->count, compare_starts);
    for (size_t from = 0, to; from < all->count; from = to) {
        int64_t begun_ns = items[from].range.from_ns;
        for (to = from + 1; to < all->count && items[to].range.from_ns - begun_ns <= near_ns &&
                            items[to].range.from_ns < items[to - 1].range.to_ns;)
            to++;
        SORT(items + from, to - from, compare_versions);
        for (size_t i = from + 1; !from && i < to; i++)
            for (size_t k = i; k && items[k].range.to_ns + near_ns < items[k - 1].range.to_ns &&
                               compare_starts(&items[k], &items[k - 1]) < 0;
                 k--) {
                struct release earlier = items[k];
                items[k] = items[k - 1];
                items[k - 1] = earlier;
            }
        for (size_t i = from; i < to; i++)
            items[i].is_new = from || begun_ns - all->range.from_ns > near_ns;
    }
}

static bool load(struct source *source, const char *label, bool for_chart, struct releases *out,
                 struct err *err)
{
    struct arena *arena = source->call->arena;
    struct bytes named = bytes_of(label);
    struct text_list labels = named.size ? (struct text_list){&named, 1}
                                         : source->call->frontend->regress->version_labels;
    struct series_result result;
    struct intern versions = {.arena = arena};
    *out = (struct releases){0};
    if (!load_series(source, labels, for_chart, &result, &out->step_ns, err))
        return false;
    out->label = choose_label(labels, &result);
    if (!(out->items = ARENA_ARRAY(arena, struct release, result.count)))
        return arena_error(arena, err);
    for (size_t i = 0; i < result.count; i++) {
        const struct time_series *series = &result.series[i];
        struct time_range range = range_of(source, series, out->step_ns);
        struct bytes version = labels_get(series->labels, out->label);
        uint32_t id;
        out->range = unite(out->range, range);
        if (!version.size)
            continue;
        if (!intern_borrow(&versions, version, &id) ||
            !VEC_PUSH(arena, &out->items[id].parts, series))
            return arena_error(arena, err);
        out->items[id].version = version;
        out->items[id].range = unite(out->items[id].range, range);
    }
    out->count = versions.keys.count;
    put_in_order(out);
    return true;
}

bool releases_load(struct source *source, const char *label, struct releases *out, struct err *err)
{
    return load(source, label, false, out, err);
}

bool releases_look_back(const struct source *source, struct releases *all, struct err *err)
{
    size_t running = 0, placed = 0;
    while (running < all->count && !all->items[running].is_new)
        running++;
    if (running < 2)
        return true;
    const struct api_call *call = source->call;
    int64_t span_ns = call->limits.length_ns ? MIN(call->limits.length_ns, NS_PER_DAY) : NS_PER_DAY;
    struct source earlier = *source;
    struct time_range *range = &earlier.selection.range;
    struct releases past = {0};
    *range = (struct time_range){MAX(range->from_ns - span_ns, 0), range->from_ns};
    if (!read_limits_bound(&call->limits, call->now_ns, range, err) ||
        (range->from_ns < range->to_ns && !load(&earlier, api_text(all->label), false, &past, err)))
        return false;
    for (const struct release *old = past.items; old && old < past.items + past.count; old++)
        for (size_t i = placed; i < running; i++)
            if (bytes_equal(all->items[i].version, old->version)) {
                struct release found = all->items[i];
                memmove(all->items + placed + 1, all->items + placed, (i - placed) * sizeof found);
                all->items[placed++] = found;
            }
    return true;
}

size_t release_moments(const struct release *release, struct time_range range)
{
    size_t count = 0;
    VEC_EACH(part, &release->parts)
        for (size_t i = 0; i < (*part)->point_count; i++)
            count += time_range_holds(range, (*part)->points[i].time_ns);
    return count;
}

double release_cost(const struct release *release, struct time_range range)
{
    double sum = 0;
    VEC_EACH(part, &release->parts)
        for (size_t i = 0; i < (*part)->point_count; i++)
            if (time_range_holds(range, (*part)->points[i].time_ns))
                sum += (double)(*part)->points[i].value;
    return sum;
}

bool api_list_releases(struct api_call *call, const Api__ListReleasesRequest *in,
                       Api__ListReleasesResponse *out, struct err *err)
{
    struct source source;
    struct releases releases;
    if (!source_open(call, in->selection, &source, err) ||
        !source_check_stored(&source, "listing releases", err))
        return false;
    if (!source_service(&source).size)
        return err_set(err, ERR_INVALID, "releases are those of one service; name it");
    /* Any profile shows that its version was running, and a sum is the cheapest to get. */
    Api__Selection summed = *source.asked;
    summed.aggregation = API__AGGREGATION__AGGREGATION_SUM;
    source.asked = &summed;
    source.aggregation = AGGREGATE_SUM;
    if (!load(&source, in->version_label, true, &releases, err))
        return false;
    out->version_label = api_text(releases.label);
    out->n_releases = releases.count;
    if (!(out->releases = api_messages(call->arena, &api__release__descriptor, releases.count)))
        return arena_error(call->arena, err);
    for (size_t i = 0; i < releases.count; i++) {
        out->releases[i]->version = api_text(releases.items[i].version);
        out->releases[i]->first_ns = releases.items[i].range.from_ns;
        out->releases[i]->last_ns = releases.items[i].range.to_ns - 1;
        out->releases[i]->is_new = releases.items[i].is_new;
    }
    return true;
}
