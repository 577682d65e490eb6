/* The handler of ListSpans. */
#include <stdlib.h>

#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/summary.h"

static int compare_ids(const void *a, const void *b)
{
    const struct event *left = a, *right = b;
    int order = memcmp(&left->span, &right->span, sizeof(left->span));
    return order ? order : memcmp(&left->trace, &right->trace, sizeof(left->trace));
}

static int compare_values(const void *a, const void *b)
{
    int order = COMPARE(((const struct event *)b)->value, ((const struct event *)a)->value);
    return order ? order : compare_ids(a, b);
}

/* A span that lasts through several profiles has an event in each. */
static bool join_events(struct event_result *result, int64_t *total, struct err *err)
{
    if (!result->count)
        return true;
    struct event *events = result->events;
    qsort(events, result->count, sizeof(*events), compare_ids);
    size_t last = 0;
    *total = events->value;
    for (size_t i = 1; i < result->count; i++) {
        if (__builtin_add_overflow(*total, events[i].value, total))
            return tally_overflow(err);
        if (compare_ids(&events[last], &events[i])) {
            events[++last] = events[i];
            continue;
        }
        if (__builtin_add_overflow(events[last].value, events[i].value, &events[last].value))
            return tally_overflow(err);
        events[last].profile.time_ns = MIN(events[last].profile.time_ns, events[i].profile.time_ns);
    }
    result->count = last + 1;
    qsort(events, result->count, sizeof(*events), compare_values);
    return true;
}

static char *id_text(struct arena *arena, struct bytes id)
{
    static const struct trace_id none;
    char *text = arena_array(arena, 2 * id.size + 1, 1);
    if (text && memcmp(id.data, &none, id.size) != 0)
        bytes_to_hex(id, text);
    return text;
}

bool api_list_spans(struct api_call *call, const Api__ListSpansRequest *in,
                    Api__ListSpansResponse *out, struct err *err)
{
    struct arena *arena = call->arena;
    struct source source;
    struct event_result result;
    int64_t total = 0;
    if (!source_open(call, in->selection, &source, err) ||
        !source_check_stored(&source, "a list of spans", err) ||
        !source_spans(&source, &result, err) || !join_events(&result, &total, err))
        return false;

    out->span_count = (uint32_t)result.count;
    out->n_spans = api_limit(in->limit, API_DEFAULT_ROWS, result.count);
    out->spans = api_messages(arena, &api__span__descriptor, out->n_spans);
    if (!out->spans)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->n_spans; i++) {
        const struct event *event = &result.events[i];
        Api__Span *span = out->spans[i];
        span->span_id = id_text(arena, INTERN_KEY(event->span));
        span->trace_id = id_text(arena, INTERN_KEY(event->trace));
        span->time_ns = event->profile.time_ns;
        span->total = event->value;
        if (!span->span_id || !span->trace_id)
            return arena_error(arena, err);
    }

    int64_t ignored;
    bool empty = false;
    if (!result.count && !source_total(&source, &ignored, &empty, err))
        return false;
    source.aggregation = AGGREGATE_SUM;
    return summary_make(&source, total, empty, &out->summary, err) &&
           (result.count || empty ||
            explain_as(arena, "span_ids", arena_printf(arena, "No sample belongs to a span."),
                       (struct near){0}, &out->summary->no_match, err));
}
