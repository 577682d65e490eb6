#include "services/query-frontend/pyroscope/series.h"

#include <inttypes.h>

#include "services/query-frontend/pyroscope/heatmap.h"

#define CENTURY_MS (INT64_C(36500) * 24 * 60 * 60 * 1000)

enum {
    RESPONSE_SERIES = 1
};
enum {
    SERIES_LABELS = 1,
    SERIES_POINTS
};
enum {
    POINT_VALUE = 1,
    POINT_TIME,
    POINT_EXEMPLARS = 4
};

/* Pyroscope's points lie at T = start + k * step, and each holds the milliseconds after T - step
 * up to and including T. So the range grows backwards to take in the first. */
static bool make_grid(const struct call *call, int64_t start_ms, double step_seconds,
                      struct time_range *range, struct series_options *grid, struct err *err)
{
    if (!(step_seconds >= 0.001 && step_seconds * 1000 <= CENTURY_MS))
        return err_set(err, ERR_INVALID, "step is %g s, but must be from 0.001 s to 100 years",
                       step_seconds);
    if (start_ms < -CENTURY_MS)
        return err_set(err, ERR_INVALID, "the start is more than 100 years before 1970");
    int64_t start_ns = call_ms_to_ns(start_ms);
    int64_t step_ms = MAX((int64_t)(step_seconds * 1000), 1);
    grid->step_ns = step_ms * NS_PER_MS;
    grid->origin_ns = start_ns - grid->step_ns + NS_PER_MS;
    if (range->from_ns == start_ns)
        range->from_ns = grid->origin_ns;

    int64_t most = call->frontend->engine_config.max_points;
    int64_t points = (range->to_ns / NS_PER_MS - range->from_ns / NS_PER_MS) / step_ms;
    if (points > most)
        return err_set(err, ERR_LIMIT,
                       "a step of %g s makes %" PRId64 " points, and the limit is %" PRId64
                       "; take a longer step, or raise --max-query-points",
                       step_seconds, points, most);
    struct read_limits lookback = {.lookback_ns = call->limits.lookback_ns};
    return read_limits_bound(&lookback, call->now_ns, range, err);
}

static bool exemplar_kind(Types__V1__ExemplarType type, enum event_kind *kind, struct err *err)
{
    static const enum event_kind kinds[] = {EVENTS_NONE, EVENTS_NONE, EVENTS_PROFILES,
                                            EVENTS_SPANS};
    if ((size_t)type >= COUNT_OF(kinds))
        return err_set(err, ERR_INVALID, "unknown exemplar_type %d", (int)type);
    *kind = kinds[type];
    return true;
}

bool series_read(struct call *call, const Querier__V1__SelectSeriesRequest *request,
                 struct series_options *grid, struct series_result *out, struct err *err)
{
    struct selection selection;
    *grid = (struct series_options){0};
    if (request->aggregation ==
        TYPES__V1__TIME_SERIES_AGGREGATION_TYPE__TIME_SERIES_AGGREGATION_TYPE_AVERAGE)
        grid->aggregation = AGGREGATE_AVERAGE;
    if (!CALL_SELECT(call, request, &selection, err) ||
        !call_select_site(call, request->stack_trace_selector, &selection, err) ||
        !call_texts(call, request->group_by, request->n_group_by, &grid->group_by, err) ||
        !exemplar_kind(request->exemplar_type, &grid->exemplars, err) ||
        !make_grid(call, request->start, request->step, &selection.range, grid, err))
        return false;
    selection.include_stripped = call->limits.include_stripped;

    /* What comes after the last point belongs to none. */
    struct time_range *range = &selection.range;
    int64_t tail_ms = (range->to_ns / NS_PER_MS - call_ms_to_ns(request->start) / NS_PER_MS) %
                      (grid->step_ns / NS_PER_MS);
    if (tail_ms)
        range->to_ns = MAX(range->from_ns, range->to_ns - 1 - (tail_ms - 1) * NS_PER_MS);
    return engine_series(call->frontend->engine, &call->context, &selection, grid, out, err);
}

static void put_point(struct buffer *out, const struct point *point, int64_t step_ns,
                      const struct labels *label_sets, struct bytes type_id)
{
    size_t mark = wire_begin(out, SERIES_POINTS);
    wire_put_fixed64(out, POINT_VALUE, double_bits((double)point->value / MAX(point->count, 1)));
    wire_put_varint(out, POINT_TIME, point->time_ns / NS_PER_MS + step_ns / NS_PER_MS - 1);
    if (point->exemplar)
        put_exemplar(out, POINT_EXEMPLARS, point->exemplar, label_sets, type_id);
    wire_end(out, mark);
}

bool series_select(struct call *call, const Querier__V1__SelectSeriesRequest *request,
                   struct buffer *out, struct err *err)
{
    struct series_options grid;
    struct series_result result;
    struct bytes type_id;
    if (!series_read(call, request, &grid, &result, err) ||
        !call_type_id(call, request->profile_typeid, &type_id, err))
        return false;
    size_t count = request->limit > 0 ? MIN(result.count, (size_t)request->limit) : result.count;
    for (size_t i = 0; i < count; i++) {
        const struct time_series *series = &result.series[i];
        size_t mark = wire_begin(out, RESPONSE_SERIES);
        put_group(out, SERIES_LABELS, series->labels, grid.group_by);
        for (size_t k = 0; k < series->point_count; k++)
            put_point(out, &series->points[k], grid.step_ns, result.label_sets, type_id);
        wire_end(out, mark);
    }
    return true;
}

static bool heatmap_kinds(const Querier__V1__SelectHeatmapRequest *request, enum event_kind *kind,
                          bool *with_exemplars, struct err *err)
{
    enum event_kind exemplars;
    if (request->query_type == QUERIER__V1__HEATMAP_QUERY_TYPE__HEATMAP_QUERY_TYPE_INDIVIDUAL)
        *kind = EVENTS_PROFILES;
    else if (request->query_type == QUERIER__V1__HEATMAP_QUERY_TYPE__HEATMAP_QUERY_TYPE_SPAN)
        *kind = EVENTS_SPANS;
    else
        return err_set(
            err, ERR_INVALID,
            "query_type must be HEATMAP_QUERY_TYPE_INDIVIDUAL or HEATMAP_QUERY_TYPE_SPAN");
    if (!exemplar_kind(request->exemplar_type, &exemplars, err))
        return false;
    *with_exemplars = exemplars != EVENTS_NONE;
    return !*with_exemplars || exemplars == *kind ||
           err_set(err, ERR_INVALID, "exemplar_type must be none, or the same as query_type");
}

bool series_heatmap(struct call *call, const Querier__V1__SelectHeatmapRequest *request,
                    struct buffer *out, struct err *err)
{
    struct selection selection;
    struct series_options grid = {0};
    struct heatmap_options options = {.limit = (size_t)request->limit};
    enum event_kind kind;
    if (!CALL_SELECT(call, request, &selection, err) ||
        !heatmap_kinds(request, &kind, &options.exemplars, err) ||
        !call_texts(call, request->group_by, request->n_group_by, &grid.group_by, err) ||
        !make_grid(call, request->start, request->step, &selection.range, &grid, err))
        return false;
    if (request->start == request->end)
        return err_set(err, ERR_INVALID, "a heatmap's start must be before its end");
    if (request->limit < 0)
        return err_set(err, ERR_INVALID, "limit must not be negative");
    options.group_by = grid.group_by;
    options.type_id = selection.type_id;
    options.start_ms = call_ms_to_ns(request->start) / NS_PER_MS;
    options.step_ms = grid.step_ns / NS_PER_MS;

    struct event_result events;
    return engine_events(call->frontend->engine, &call->context, &selection, kind, grid.group_by,
                         &events, err) &&
           heatmap_put(out, &events, &options, err);
}
