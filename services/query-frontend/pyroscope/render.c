#include "services/query-frontend/pyroscope/render.h"

#include "common/base/units.h"
#include "common/formats/loose_time.h"
#include "common/net/text.h"
#include "services/query-frontend/pyroscope/listings.h"
#include "services/query-frontend/pyroscope/merge.h"
#include "services/query-frontend/pyroscope/series.h"

#define TIMELINE_POINTS 1500

/* The names of one side's parameters. */
struct side {
    const char *query;
    const char *from;
    const char *until;
};

static bool read_time_ms(const struct call *call, const char *name, int64_t *time_ms,
                         struct err *err)
{
    struct bytes text = request_param(call->request, name);
    int64_t time_ns;
    if (!loose_time_parse(text, call->now_ns, &time_ns) &&
        !units_parse_time(text, call->now_ns, &time_ns, err))
        return err_wrap(err, "%s", name);
    *time_ms = time_ns / NS_PER_MS;
    return true;
}

static bool read_max_nodes(const struct request *request, int64_t *max_nodes, struct err *err)
{
    const char *name = request_param(request, "maxNodes").size ? "maxNodes" : "max-nodes";
    struct bytes text = request_param(request, name);
    return !text.size || bytes_to_i64(text, max_nodes) ||
           err_set(err, ERR_INVALID, "%s: \"%.*s\" is not a whole number", name, BYTES_ARG(text));
}

/* A query is a profile type, and then perhaps a selector. */
static bool read_side(const struct call *call, struct side side, merge_request *out,
                      struct profile_type *type, struct err *err)
{
    struct bytes query = bytes_trim(request_param(call->request, side.query));
    if (!query.size || memchr(query.data, 0, query.size))
        return err_set(err, ERR_INVALID,
                       "%s must be a profile type and a selector, such as "
                       "process_cpu:cpu:nanoseconds:cpu:nanoseconds{service_name=\"shop\"}",
                       side.query);
    size_t brace = bytes_find(query, BYTES("{"));
    struct bytes selector = brace == SIZE_MAX ? BYTES("{}") : bytes_slice(query, brace, SIZE_MAX);
    *out = (merge_request)MERGE_REQUEST_INIT;
    out->profile_typeid = arena_string(call->arena, bytes_trim(bytes_slice(query, 0, brace)));
    out->label_selector = arena_string(call->arena, selector);
    if (!out->profile_typeid || !out->label_selector)
        return arena_error(call->arena, err);
    if (!profile_type_parse(bytes_of(out->profile_typeid), type, err))
        return err_wrap(err, "%s", side.query);
    return read_time_ms(call, side.from, &out->start, err) &&
           read_time_ms(call, side.until, &out->end, err) &&
           read_max_nodes(call->request, &out->max_nodes, err);
}

/* The round step that is nearest to the range's share for one point. */
static int64_t timeline_step_seconds(int64_t range_ms)
{
    static const int64_t steps[] = {15,   20,   30,   60,    120,   300,   600,   900,   1200,
                                    1800, 3600, 7200, 10800, 21600, 43200, 86400, 604800};
    size_t i = 0;
    while (i + 1 < COUNT_OF(steps) &&
           range_ms > (steps[i] + steps[i + 1]) * 1000 / 2 * TIMELINE_POINTS)
        i++;
    return steps[i];
}

struct timeline {
    struct series_options grid;
    int64_t start_seconds;
    int64_t step_seconds;
    size_t count;
    struct timeline_sum {
        __int128 value;
        uint64_t profiles; /* Only for averages. */
    } * sums;
};

/* Appends the timeline of these series together. */
static void put_timeline(struct buffer *out, const struct timeline *timeline,
                         const struct time_series *series, size_t series_count)
{
    memset(timeline->sums, 0, timeline->count * sizeof *timeline->sums);
    for (size_t i = 0; i < series_count; i++) {
        for (size_t k = 0; k < series[i].point_count; k++) {
            const struct point *point = &series[i].points[k];
            uint64_t at = ((uint64_t)point->time_ns - (uint64_t)timeline->grid.origin_ns) /
                          (uint64_t)timeline->grid.step_ns;
            if (at < timeline->count) {
                timeline->sums[at].value += point->value;
                timeline->sums[at].profiles += point->count;
            }
        }
    }
    buffer_text(out, "{\"startTime\":");
    json_put_i64(out, timeline->start_seconds);
    buffer_text(out, ",\"samples\":[");
    for (size_t i = 0; i < timeline->count; i++) {
        __int128 value = timeline->sums[i].value / MAX(timeline->sums[i].profiles, 1);
        buffer_text(out, i ? "," : "");
        json_put_i64(out, (int64_t)MIN(MAX(value, INT64_MIN), INT64_MAX));
    }
    buffer_text(out, "],\"durationDelta\":");
    json_put_i64(out, timeline->step_seconds);
    buffer_text(out, ",\"watermarks\":null}");
}

static bool put_timelines(struct call *call, const merge_request *merge, struct buffer *out,
                          struct err *err)
{
    int64_t step = timeline_step_seconds(merge->end - merge->start);
    struct timeline timeline = {
        .start_seconds = merge->start / 1000 / step * step,
        .step_seconds = step,
        .count = (size_t)(merge->end / 1000 / step - merge->start / 1000 / step),
    };
    char *group = (char *)request_param(call->request, "groupBy").data;
    Querier__V1__SelectSeriesRequest request = QUERIER__V1__SELECT_SERIES_REQUEST__INIT;
    COPY_SELECTION(&request, merge);
    request.step = (double)step;
    request.group_by = &group;
    request.n_group_by = group && *group;
    if (bytes_equal(request_param(call->request, "aggregation"), BYTES("avg")))
        request.aggregation =
            TYPES__V1__TIME_SERIES_AGGREGATION_TYPE__TIME_SERIES_AGGREGATION_TYPE_AVERAGE;

    struct series_result result;
    if (!series_read(call, &request, &timeline.grid, &result, err))
        return false;
    if (!(timeline.sums = ARENA_ARRAY(call->arena, struct timeline_sum, timeline.count)))
        return arena_error(call->arena, err);
    buffer_text(out, ",\"timeline\":");
    put_timeline(out, &timeline, result.series, result.count);
    buffer_text(out, request.n_group_by ? ",\"groups\":{" : ",\"groups\":null");
    for (size_t i = 0; request.n_group_by && i < result.count; i++) {
        struct labels labels = result.series[i].labels;
        buffer_text(out, i ? "," : "");
        json_put_string(out, labels.count ? labels.items[0].value : BYTES("*"));
        buffer_byte(out, ':');
        put_timeline(out, &timeline, &result.series[i], 1);
    }
    buffer_text(out, request.n_group_by ? "}" : "");
    return true;
}

bool render_wants_dot(const struct request *request)
{
    return bytes_equal(request_param(request, "format"), BYTES("dot"));
}

bool render_single(struct call *call, struct buffer *out, struct err *err)
{
    merge_request request;
    struct profile_type type;
    struct flame flame;
    if (!read_side(call, (struct side){"query", "from", "until"}, &request, &type, err))
        return false;
    if (render_wants_dot(call->request))
        return merge_dot(call, &request, out, err);
    if (!merge_flame(call, &request, &flame, err))
        return false;
    flame_open_json(out, &flame, &type);
    if (!put_timelines(call, &request, out, err))
        return false;
    buffer_text(out, ",\"heatmap\":null}");
    return true;
}

bool render_diff(struct call *call, struct buffer *out, struct err *err)
{
    merge_request left, right;
    struct profile_type type;
    struct flame flame;
    if (!read_side(call, (struct side){"leftQuery", "leftFrom", "leftUntil"}, &left, &type, err) ||
        !read_side(call, (struct side){"rightQuery", "rightFrom", "rightUntil"}, &right, &type,
                   err))
        return false;
    if (strcmp(left.profile_typeid, right.profile_typeid) != 0)
        return err_set(err, ERR_INVALID,
                       "the profile types of leftQuery and rightQuery must match");
    if (!merge_flame_diff(call, &left, &right, &flame, err))
        return false;
    flame_put_json(out, &flame, &type);
    return true;
}

bool render_label_values(struct call *call, struct buffer *out, struct err *err)
{
    struct bytes name = request_param(call->request, "label");
    struct text_list values;
    if (!name.size)
        return err_set(err, ERR_INVALID, "the parameter label is required");
    if (!listing_recent(call, bytes_equal(name, BYTES("__name__")) ? LABEL_TYPE_ID : name, &values,
                        err))
        return false;
    buffer_byte(out, '[');
    for (size_t i = 0; i < values.count; i++) {
        buffer_text(out, i ? "," : "");
        json_put_string(out, values.items[i]);
    }
    buffer_byte(out, ']');
    return true;
}
