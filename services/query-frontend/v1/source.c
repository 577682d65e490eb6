#include "services/query-frontend/v1/source.h"

#include <stdlib.h>

#include "common/profile/costs.h"
#include "services/query-frontend/v1/profile_file.h"
#include "services/query-frontend/v1/reshape.h"
#include "services/query-frontend/v1/type_names.h"
#include "services/query-frontend/v1/uploads.h"

#define MAX_ROOT_LABELS 32

/* Stands in for a name that fits no type, so that the query runs as usual and finds nothing. */
#define UNKNOWN_TYPE BYTES("__unknown__:__unknown__:count::")

static bool read_range(struct source *source, struct err *err)
{
    const struct api_call *call = source->call;
    struct time_range range = {source->asked->from_ns, source->asked->to_ns};
    if (!range.from_ns && !range.to_ns)
        range.from_ns = call->now_ns - NS_PER_HOUR;
    if (!range.to_ns)
        range.to_ns = call->now_ns;
    if (range.from_ns < 0 || range.to_ns < 0)
        return err_set(err, ERR_INVALID, "the range begins or ends before 1970");
    char from[CLOCK_TEXT_BYTES], to[CLOCK_TEXT_BYTES];
    if (range.from_ns >= range.to_ns)
        return err_set(err, ERR_INVALID, "the range begins at %s, which is not before its end, %s",
                       clock_format(range.from_ns, from), clock_format(range.to_ns, to));
    source->selection.range = range;
    if (!read_limits_bound(&call->limits, call->now_ns, &source->selection.range, err))
        return false;
    source->range_cut = source->selection.range.from_ns != range.from_ns;
    return true;
}

bool source_select(struct source *source, struct selector selector, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct buffer printed = {.arena = arena};
    selector_print(&printed, selector);
    struct bytes *text = ARENA_NEW(arena, struct bytes);
    if (!text)
        return arena_error(arena, err);
    source->selector = selector;
    source->selection.selectors = (struct text_list){text, 1};
    return buffer_finish(&printed, text, err);
}

static bool read_selector(struct source *source, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct bytes service = bytes_of(source->asked->service);
    struct bytes text = bytes_of(source->asked->selector);
    struct selector named = {0}, written = {0}, both;
    return (!service.size ||
            selector_add(arena, &named, LABEL_SERVICE, MATCH_EQUAL, service, err)) &&
           (!bytes_trim(text).size || selector_parse(arena, text, &written, err)) &&
           selector_and(arena, named, written, &both, err) && source_select(source, both, err);
}

static int compare_ids(const void *a, const void *b, void *id_bytes)
{
    return memcmp(a, b, *(size_t *)id_bytes);
}

/* Sorted, as file_scan() needs. */
static void *read_ids(struct arena *arena, const char *what, char *const *texts, size_t count,
                      size_t id_bytes, struct err *err)
{
    uint8_t *ids = arena_array(arena, count, id_bytes);
    if (!ids)
        arena_describe_failure(arena, err);
    for (size_t i = 0; ids && i < count; i++)
        if (!bytes_from_hex(bytes_of(texts[i]), ids + i * id_bytes, id_bytes)) {
            err_format(err, ERR_INVALID, "the %s ID \"%.*s\" is not %zu hexadecimal digits", what,
                       BYTES_ARG(bytes_of(texts[i])), 2 * id_bytes);
            return NULL;
        }
    if (ids)
        qsort_r(ids, count, id_bytes, compare_ids, &id_bytes);
    return ids;
}

static bool read_filters(struct source *source, struct err *err)
{
    struct arena *arena = source->call->arena;
    const Api__Selection *asked = source->asked;
    struct selection *selection = &source->selection;
    selection->focus = bytes_of(asked->focus);
    selection->ignore = bytes_of(asked->ignore);
    selection->hide = bytes_of(asked->hide);
    selection->include_stripped = source->call->limits.include_stripped;
    selection->span_id_count = asked->n_span_ids;
    selection->trace_id_count = asked->n_trace_ids;
    selection->span_ids =
        read_ids(arena, "span", asked->span_ids, asked->n_span_ids, sizeof(struct span_id), err);
    if (!selection->span_ids)
        return false;
    selection->trace_ids = read_ids(arena, "trace", asked->trace_ids, asked->n_trace_ids,
                                    sizeof(struct trace_id), err);
    return selection->trace_ids;
}

static bool read_file(struct source *source, struct err *err)
{
    const Api__Selection *asked = source->asked;
    struct bytes data = {asked->file.data, asked->file.len};
    if (data.size && asked->file_id[0])
        return err_set(err, ERR_INVALID, "a selection has a file or a file_id, not both");
    return (data.size || uploads_get(source->call, asked->file_id, &data, err)) &&
           profile_file_read(source->call->arena, data, &source->file, err);
}

static enum aggregation aggregation_of(const struct source *source)
{
    static const enum aggregation usual[] = {
        [TYPE_DELTA] = AGGREGATE_SUM,
        [TYPE_CUMULATIVE] = AGGREGATE_LAST,
        [TYPE_SNAPSHOT] = AGGREGATE_MEAN,
    };
    static const enum aggregation named[] = {
        [API__AGGREGATION__AGGREGATION_SUM] = AGGREGATE_SUM,
        [API__AGGREGATION__AGGREGATION_MEAN] = AGGREGATE_MEAN,
        [API__AGGREGATION__AGGREGATION_PEAK] = AGGREGATE_PEAK,
        [API__AGGREGATION__AGGREGATION_LAST] = AGGREGATE_LAST,
    };
    if (source->file)
        return AGGREGATE_SUM;
    return source->asked->aggregation ? named[source->asked->aggregation]
                                      : usual[source->type.kind];
}

bool source_choose_type(struct source *source, struct bytes name, struct text_list ids,
                        struct err *err)
{
    struct bytes id = type_name_is_id(name) ? name : type_name_choose(name, ids);
    source->type_ids = ids;
    source->type_unknown = !id.size;
    if (!profile_type_parse(id.size ? id : UNKNOWN_TYPE, &source->type, err))
        return false;
    if (!profile_type_id(source->call->arena, &source->type, &source->selection.type_id))
        return arena_error(source->call->arena, err);
    if (source->file) {
        source->type.kind = profile_file_kind(source->file, source->selection.type_id);
        source->selection.range = profile_file_range(source->file, source->selection.type_id);
    }
    source->aggregation = aggregation_of(source);
    return true;
}

static bool read_type(struct source *source, struct err *err)
{
    struct bytes name = bytes_of(source->asked->type);
    struct text_list ids = {0};
    struct catalog catalog;
    if (source->file)
        ids = profile_file_types(source->file);
    else if (!type_name_is_id(name)) {
        if (!catalog_load(source->call, source->selection.range, source->selector, &catalog, err))
            return false;
        if (!catalog_types(source->call->arena, catalog, &ids))
            return arena_error(source->call->arena, err);
    }
    return source_choose_type(source, name, ids, err);
}

bool source_open_any_type(struct api_call *call, const Api__Selection *asked, struct source *out,
                          struct err *err)
{
    static const Api__Selection everything = API__SELECTION__INIT;
    asked = asked ? asked : &everything;
    *out = (struct source){.call = call, .asked = asked};
    bool is_file = asked->file.len || asked->file_id[0];
    if (!call->frontend && !asked->file.len)
        return err_set(err, ERR_INVALID, "the file is empty");
    return api_check_enum(&api__aggregation__descriptor, asked->aggregation, err) &&
           read_selector(out, err) && read_filters(out, err) &&
           (is_file ? read_file(out, err) : read_range(out, err)) &&
           (!asked->type[0] || read_type(out, err));
}

bool source_open(struct api_call *call, const Api__Selection *asked, struct source *out,
                 struct err *err)
{
    return source_open_any_type(call, asked, out, err) &&
           (out->asked->type[0] || read_type(out, err));
}

bool source_check_stored(const struct source *source, const char *what, struct err *err)
{
    return !source->file || err_set(err, ERR_INVALID, "%s needs stored profiles, not a file", what);
}

/* One question to the engine. Only the member for its answer is set. */
struct question {
    struct tree *tree;
    struct tree_options tree_options;
    struct stack_set *stacks;
    struct series_result *series;
    struct series_options series_options;
    struct event_result *spans;
    struct search_result *search;
    struct bytes expression;
};

static bool ask_engine(struct source *source, const struct selection *selection, struct question *q,
                       struct err *err)
{
    struct engine *engine = source->call->frontend->engine;
    struct engine_context *context = &source->call->context;
    context->stats.kind = TYPE_DELTA;
    context->stats.profilers = 0;
    q->tree_options.aggregation = q->series_options.aggregation = source->aggregation;
    if (q->tree)
        return engine_tree(engine, context, selection, &q->tree_options, q->tree, err);
    if (q->stacks)
        return engine_stacks(engine, context, selection, source->aggregation, q->stacks, err);
    if (q->spans)
        return engine_events(engine, context, selection, EVENTS_SPANS, (struct text_list){0},
                             q->spans, err);
    if (q->series)
        return engine_series(engine, context, selection, &q->series_options, q->series, err);
    return engine_search(engine, context, selection, q->expression, source->aggregation, q->search,
                         err);
}

/* Whoever selects or splits by the profiler gets all that they asked for. */
static bool names_profiler(const struct source *source, const struct question *q)
{
    struct text_list names = q->tree ? q->tree_options.root_labels : q->series_options.group_by;
    bool named = false;
    for (size_t i = 0; i < names.count; i++)
        named |= bytes_equal(names.items[i], BYTES(PROFILER_LABEL));
    for (size_t i = 0; i < source->selector.count; i++)
        named |= bytes_equal(source->selector.matchers[i].name, BYTES(PROFILER_LABEL));
    return named;
}

static bool ask_once(struct source *source, struct question *q, struct err *err)
{
    const struct query_stats *stats = &source->call->context.stats;
    struct selection selection = source->selection;
    bool named = names_profiler(source, q), known = overlap_holds(&source->overlap, &selection);
    if ((known && !named &&
         !overlap_apply(source->call->arena, &source->overlap, &selection, err)) ||
        !ask_engine(source, &selection, q, err))
        return false;
    source->profilers = stats->profilers;
    if (named || known || source->profilers != PROFILER_BOTH)
        return true;
    return overlap_find(source->call, &selection, &source->overlap, err) &&
           (!source->overlap.service_count || ask_once(source, q, err));
}

/* No one aggregation is right for profiles that add up and profiles that repeat one another. */
static bool check_one_kind(struct source *source, struct err *err)
{
    struct text_list kinds;
    if (!source_label_values(source, LABEL_KIND, &kinds, err))
        return false;
    return kinds.count < 2 ||
           err_set(err, ERR_INVALID,
                   "the selection has both %s and %s profiles of %.*s, which do not add up; "
                   "narrow it to one service or range, or name an aggregation",
                   api_text(kinds.items[0]), api_text(kinds.items[1]),
                   BYTES_ARG(source->selection.type_id));
}

/* A type's name nearly always tells its kind, but only the profiles know. Asking again after a
 * wrong guess is cheaper than asking for the kind before every query. */
static bool ask(struct source *source, struct question question, struct err *err)
{
    const struct query_stats *stats = &source->call->context.stats;
    uint64_t read_before = stats->rows + stats->sums;
    if (!ask_once(source, &question, err))
        return false;
    if (stats->rows + stats->sums == read_before)
        return true;
    source->type.kind = stats->kind;
    enum aggregation tried = source->aggregation;
    source->aggregation = aggregation_of(source);
    if (source->type.kind == TYPE_DELTA && source->aggregation != AGGREGATE_SUM)
        return err_set(err, ERR_INVALID,
                       "%.*s counts what happened during each profile, so it is added up; mean, "
                       "peak and last are for snapshots, such as live heap",
                       BYTES_ARG(source->selection.type_id));
    return source->aggregation == tried ||
           (check_one_kind(source, err) && ask_once(source, &question, err));
}

bool source_tree(struct source *source, const Api__View *view, struct tree *out, struct err *err)
{
    static const Api__View plain = API__VIEW__INIT;
    static const enum grouping groupings[] = {
        [API__GROUPING__GROUPING_FUNCTION] = GROUP_BY_FUNCTION,
        [API__GROUPING__GROUPING_LINE] = GROUP_BY_LINE,
        [API__GROUPING__GROUPING_FILE] = GROUP_BY_FILE,
        [API__GROUPING__GROUPING_PACKAGE] = GROUP_BY_PACKAGE,
        [API__GROUPING__GROUPING_BINARY] = GROUP_BY_BINARY,
    };
    struct arena *arena = source->call->arena;
    view = view ? view : &plain;
    if (!api_check_enum(&api__grouping__descriptor, view->grouping, err))
        return false;
    if (view->n_root_labels > MAX_ROOT_LABELS)
        return err_set(err, ERR_LIMIT, "a view has at most %d root labels", MAX_ROOT_LABELS);
    struct tree_options options = {.grouping = groupings[view->grouping]};
    if (!api_text_list(arena, view->root_labels, view->n_root_labels, &options.root_labels))
        return arena_error(arena, err);
    bool read = source->file
                    ? profile_file_tree(source->file, &source->selection, &options, out, err)
                    : ask(source, (struct question){.tree = out, .tree_options = options}, err);
    return read && tree_check_magnitude(out, err) &&
           (!view->fold_recursion || tree_fold_recursion(arena, out, err));
}

bool source_unnamed(struct source *source, struct tree *out, struct err *err)
{
    struct tree_options options = {.grouping = GROUP_BY_UNNAMED, {&LABEL_SERVICE, 1}};
    return ask(source, (struct question){.tree = out, .tree_options = options}, err);
}

bool source_stacks(struct source *source, struct stack_set *out, struct err *err)
{
    return source->file ? profile_file_stacks(source->file, &source->selection, out, err)
                        : ask(source, (struct question){.stacks = out}, err);
}

bool source_series(struct source *source, struct series_options options, struct series_result *out,
                   struct err *err)
{
    return source->file
               ? profile_file_totals(source->file, &source->selection, options.group_by, out, err)
               : ask(source, (struct question){.series = out, .series_options = options}, err);
}

bool source_search(struct source *source, struct bytes expression, struct search_result *out,
                   struct err *err)
{
    return ask(source, (struct question){.search = out, .expression = expression}, err);
}

bool source_spans(struct source *source, struct event_result *out, struct err *err)
{
    return ask_once(source, &(struct question){.spans = out}, err);
}

bool source_total(struct source *source, int64_t *total, bool *empty, struct err *err)
{
    struct series_result result;
    if (!source_series(source, (struct series_options){0}, &result, err))
        return false;
    *empty = !result.count || !result.series->point_count;
    *total = *empty ? 0 : result.series->points->value;
    return true;
}

bool source_label_names(struct source *source, struct text_list *out, struct err *err)
{
    struct api_call *call = source->call;
    return source->file ? profile_file_labels(source->file, &source->selection, NULL, out, err)
                        : engine_label_names(call->frontend->engine, &call->context,
                                             &source->selection, out, err);
}

bool source_label_values(struct source *source, struct bytes name, struct text_list *out,
                         struct err *err)
{
    struct api_call *call = source->call;
    return source->file ? profile_file_labels(source->file, &source->selection, &name, out, err)
                        : engine_label_values(call->frontend->engine, &call->context,
                                              &source->selection, name, out, err);
}
