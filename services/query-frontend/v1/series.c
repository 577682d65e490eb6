/* The handler of GetSeries. */
#include <stdlib.h>

#include "common/profile/paths.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/steps.h"
#include "services/query-frontend/v1/summary.h"

#define DEFAULT_STEPS 120
#define DEFAULT_SERIES 20

/* A series, and what it comes to over the whole range. */
struct group {
    const struct time_series *series;
    __int128 total;
};

static bool narrow(__int128 sum, int64_t *out, struct err *err)
{
    return tally_narrow(&(struct narrowing){0}, sum, out, err);
}

/* Means and peaks of steps do not add up to the range's, so those are asked for. */
static bool total_levels(struct source *source, struct series_options options, struct group *groups,
                         size_t count, __int128 *whole, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct series_result totals;
    struct label_sets ids;
    options.step_ns = 0;
    if (!source_series(source, options, &totals, err))
        return false;
    __int128 *by_id = ARENA_ARRAY(arena, __int128, count + totals.count + 1);
    if (!by_id || !label_sets_init(&ids, arena))
        return arena_error(arena, err);
    uint32_t id;
    for (size_t i = 0; i < totals.count; i++) {
        if (!label_sets_add(&ids, totals.series[i].labels, &id))
            return arena_error(arena, err);
        by_id[id] = totals.series[i].sum;
    }
    for (size_t i = 0; i < count; i++) {
        if (!label_sets_add(&ids, groups[i].series->labels, &id))
            return arena_error(arena, err);
        groups[i].total = by_id[id];
    }
    if (options.group_by.count) {
        options.group_by.count = 0;
        if (!source_series(source, options, &totals, err))
            return false;
    }
    *whole = totals.count ? totals.series->sum : 0;
    return true;
}

static int compare_groups(const void *a, const void *b)
{
    const struct group *left = a, *right = b;
    int order = COMPARE(right->total, left->total);
    return order ? order : labels_compare(left->series->labels, right->series->labels);
}

static bool put_labels(struct arena *arena, struct labels labels, Api__Series *out)
{
    out->labels = api_messages(arena, &api__label__descriptor, labels.count);
    out->n_labels = labels.count;
    for (size_t i = 0; out->labels && i < labels.count; i++) {
        out->labels[i]->name = api_text(labels.items[i].name);
        out->labels[i]->value = api_text(labels.items[i].value);
    }
    return out->labels;
}

/* Adds some groups up into one series. */
static bool put_values(const struct source *source, struct steps steps, bool with_self,
                       const struct group *groups, size_t count, Api__Series *out, struct err *err)
{
    struct arena *arena = source->call->arena;
    out->n_values = steps.count;
    out->n_self_values = with_self ? steps.count : 0;
    out->values = ARENA_ARRAY(arena, int64_t, out->n_values);
    out->self_values = ARENA_ARRAY(arena, int64_t, out->n_self_values);
    if (!out->values || !out->self_values)
        return arena_error(arena, err);
    __int128 total = 0;
    for (const struct group *group = groups; group < groups + count; group++) {
        total += group->total;
        for (size_t i = 0; i < group->series->point_count; i++) {
            const struct point *point = &group->series->points[i];
            size_t k = steps_index(steps, point);
            if (k >= steps.count)
                return err_set(err, ERR_INTERNAL, "a point lies outside the range");
            if (__builtin_add_overflow(out->values[k], point->value, &out->values[k]) ||
                (with_self &&
                 __builtin_add_overflow(out->self_values[k], point->self, &out->self_values[k])))
                return tally_overflow(err);
        }
    }
    out->rate = (double)total * summary_rate_scale(source);
    return narrow(total, &out->total, err);
}

static bool put_series(const struct source *source, const Api__GetSeriesRequest *in,
                       struct steps steps, const struct group *groups, Api__GetSeriesResponse *out,
                       struct err *err)
{
    struct arena *arena = source->call->arena;
    size_t listed = api_limit(in->limit, DEFAULT_SERIES, out->series_count);
    out->series = api_messages(arena, &api__series__descriptor, listed + 1);
    if (!out->series)
        return arena_error(arena, err);
    out->n_series = listed;
    for (size_t i = 0; i < listed; i++) {
        if (!put_labels(arena, groups[i].series->labels, out->series[i]))
            return arena_error(arena, err);
        if (!put_values(source, steps, in->function[0], &groups[i], 1, out->series[i], err))
            return false;
    }
    if (listed == out->series_count)
        return true;
    out->other = out->series[listed];
    return put_values(source, steps, in->function[0], groups + listed, out->series_count - listed,
                      out->other, err);
}

static bool summarize(struct source *source, const Api__GetSeriesRequest *in, int64_t total,
                      Api__GetSeriesResponse *out, struct err *err)
{
    int64_t ignored;
    bool empty = !out->series_count;
    if (empty && (in->function[0] || in->sample_times) &&
        !source_total(source, &ignored, &empty, err))
        return false;
    if (!summary_make(source, total, empty, &out->summary, err))
        return false;
    if (out->series_count || empty)
        return true;
    struct arena *arena = source->call->arena;
    Api__NoMatch **why = &out->summary->no_match;
    if (!in->sample_times)
        return explain_function(source, NULL, "function", in->function, why, err);
    return explain_as(arena, "sample_times",
                      arena_printf(arena, "No such sample has a time of its own in this range."),
                      (struct near){0}, why, err);
}

static struct steps choose_steps(const Api__GetSeriesRequest *in, struct time_range range)
{
    if (in->step_ns)
        return steps_over(range, in->step_ns, in->align);
    uint64_t most = in->max_steps ? in->max_steps : DEFAULT_STEPS;
    int64_t least_ns = in->sample_times ? 0 : STEPS_LEAST_FOR_PROFILES_NS;
    return steps_over(range, steps_round(range, most, least_ns), true);
}

/* The profiles that a timeline's samples are in may all have begun before its range. */
static bool find_earlier_type(struct source *source, struct err *err)
{
    struct time_range range = source->selection.range;
    if (range.from_ns >= range.to_ns)
        return true;
    range.from_ns = MAX(range.from_ns - LONGEST_RECORDING_NS, 0);
    struct catalog catalog;
    struct text_list ids;
    return catalog_load(source->call, range, source->selector, &catalog, err) &&
           (catalog_types(source->call->arena, catalog, &ids) ||
            arena_error(source->call->arena, err)) &&
           source_choose_type(source, bytes_of(source->asked->type), ids, err);
}

bool api_get_series(struct api_call *call, const Api__GetSeriesRequest *in,
                    Api__GetSeriesResponse *out, struct err *err)
{
    if (in->step_ns < 0)
        return err_set(err, ERR_INVALID, "the step is negative");
    struct source source;
    if (!source_open(call, in->selection, &source, err) ||
        !source_check_stored(&source, "a time series", err) ||
        (in->sample_times && source.type_unknown && !find_earlier_type(&source, err)))
        return false;
    struct steps steps = choose_steps(in, source.selection.range);
    struct series_options options = {
        .origin_ns = steps.start_ns,
        .step_ns = steps.step_ns,
        .function = bytes_of(in->function),
        .sample_times = in->sample_times,
    };
    struct series_result result;
    if (!api_text_list(call->arena, in->group_by, in->n_group_by, &options.group_by))
        return arena_error(call->arena, err);
    if (!source_series(&source, options, &result, err))
        return false;

    struct group *groups = ARENA_ARRAY(call->arena, struct group, result.count);
    if (!groups)
        return arena_error(call->arena, err);
    __int128 whole = 0;
    for (size_t i = 0; i < result.count; i++) {
        groups[i] = (struct group){&result.series[i], result.series[i].sum};
        whole += result.series[i].sum;
    }
    if (result.count && source.aggregation != AGGREGATE_SUM &&
        !total_levels(&source, options, groups, result.count, &whole, err))
        return false;
    qsort(groups, result.count, sizeof(*groups), compare_groups);

    out->start_ns = steps.start_ns;
    out->step_ns = steps.step_ns;
    out->step_count = (uint32_t)steps.count;
    out->series_count = (uint32_t)result.count;
    int64_t total;
    return narrow(whole, &total, err) && put_series(&source, in, steps, groups, out, err) &&
           summarize(&source, in, total, out, err);
}
