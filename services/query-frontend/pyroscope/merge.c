#include "services/query-frontend/pyroscope/merge.h"

#include "common/formats/dot_write.h"
#include "common/formats/pprof_write.h"
#include "common/profile/pgo.h"

#define DOT_DEFAULT_NODES 100

enum {
    RESPONSE_FLAMEGRAPH = 1,
    RESPONSE_TREE,
    RESPONSE_DOT,
    RESPONSE_PPROF = 5
};
enum {
    PPROF_PROFILE = 1
};

/* An array of IDs of `size` bytes each, or NULL. */
static void *parse_hex_ids(struct arena *arena, const char *field, char *const *texts, size_t count,
                           size_t size, struct err *err)
{
    uint8_t *ids = arena_array(arena, count, size);
    if (!ids)
        arena_describe_failure(arena, err);
    for (size_t i = 0; ids && i < count; i++) {
        struct bytes text = bytes_of(texts[i]);
        if (!bytes_from_hex(text, ids + i * size, size)) {
            err_format(err, ERR_INVALID, "%s: \"%.*s\" is not %zu hexadecimal digits", field,
                       BYTES_ARG(text), 2 * size);
            return NULL;
        }
    }
    return ids;
}

static bool select_ids(struct arena *arena, const merge_request *request,
                       struct selection *selection, struct err *err)
{
    selection->profile_id_count = request->n_profile_id_selector;
    selection->span_id_count = request->n_span_selector;
    selection->trace_id_count = request->n_trace_id_selector;
    if (selection->span_id_count && selection->trace_id_count)
        return err_set(err, ERR_INVALID, "give span_selector or trace_id_selector, not both");

    struct profile_id *profiles =
        ARENA_ARRAY(arena, struct profile_id, selection->profile_id_count);
    if (!profiles)
        return arena_error(arena, err);
    for (size_t i = 0; i < selection->profile_id_count; i++) {
        struct bytes text = bytes_of(request->profile_id_selector[i]);
        if (!profile_id_parse(text, &profiles[i]))
            return err_set(err, ERR_INVALID, "profile_id_selector: \"%.*s\" is not a UUID",
                           BYTES_ARG(text));
    }
    selection->profile_ids = profiles;
    selection->span_ids = parse_hex_ids(arena, "span_selector", request->span_selector,
                                        selection->span_id_count, sizeof(struct span_id), err);
    if (!selection->span_ids)
        return false;
    selection->trace_ids = parse_hex_ids(arena, "trace_id_selector", request->trace_id_selector,
                                         selection->trace_id_count, sizeof(struct trace_id), err);
    return selection->trace_ids != NULL;
}

static bool select_stacks(const struct call *call, const merge_request *request,
                          struct selection *out, struct err *err)
{
    return CALL_SELECT(call, request, out, err) && select_ids(call->arena, request, out, err) &&
           call_select_site(call, request->stack_trace_selector, out, err);
}

/* `max_nodes` is what the tree will be truncated to, or 0. */
static bool read_tree(struct call *call, const merge_request *request, size_t max_nodes,
                      struct tree *out, struct err *err)
{
    struct selection selection;
    return select_stacks(call, request, &selection, err) &&
           engine_tree(call->frontend->engine, &call->context, &selection,
                       &(struct tree_options){.max_nodes = max_nodes}, out, err);
}

bool merge_flame(struct call *call, const merge_request *request, struct flame *out,
                 struct err *err)
{
    size_t max_nodes;
    struct tree tree;
    return call_max_nodes(call, request->max_nodes, &max_nodes, err) &&
           read_tree(call, request, max_nodes, &tree, err) &&
           flame_of_tree(call->arena, &tree, max_nodes, out, err);
}

bool merge_flame_diff(struct call *call, const merge_request *left, const merge_request *right,
                      struct flame *out, struct err *err)
{
    size_t max_nodes;
    struct tree trees[2];
    if (!call_max_nodes(call, MAX(left->max_nodes, right->max_nodes), &max_nodes, err))
        return false;
    if (!read_tree(call, left, 0, &trees[0], err))
        return err_wrap(err, "left");
    if (!read_tree(call, right, 0, &trees[1], err))
        return err_wrap(err, "right");
    return flame_of_diff(call->arena, &trees[0], &trees[1], max_nodes, out, err);
}

bool merge_dot(struct call *call, const merge_request *request, struct buffer *out, struct err *err)
{
    size_t max_nodes;
    struct tree tree;
    struct profile_type type;
    int64_t wanted = request->max_nodes > 0 ? request->max_nodes : DOT_DEFAULT_NODES;
    if (!call_max_nodes(call, request->max_nodes, &max_nodes, err) ||
        !read_tree(call, request, 0, &tree, err) ||
        !profile_type_parse(bytes_of(request->profile_typeid), &type, err))
        return false;
    return tree.node_count == 1 || dot_write(out, &tree, &type, (size_t)wanted, err);
}

static bool put_tree(struct call *call, const merge_request *request, struct buffer *out,
                     struct err *err)
{
    size_t max_nodes;
    struct tree tree;
    return call_max_nodes(call, request->max_nodes, &max_nodes, err) &&
           read_tree(call, request, max_nodes, &tree, err) &&
           flame_put_tree(out, &tree, max_nodes, err);
}

/* Merged profiles have no one period. These are the ones that Pyroscope states. */
static int64_t conventional_period(const struct profile_type *type)
{
    if (bytes_equal(type->name, BYTES("process_cpu")))
        return NS_PER_SECOND;
    return bytes_equal(type->name, BYTES("memory")) ? (int64_t)(512 * KIB) : 1;
}

static bool put_pprof(struct call *call, const merge_request *request, struct buffer *out,
                      struct err *err)
{
    const Types__V1__GoPGO *pgo =
        request->stack_trace_selector ? request->stack_trace_selector->go_pgo : NULL;
    size_t max_nodes = (size_t)MAX(request->max_nodes, 0);
    struct selection selection;
    struct pprof_header header = {.time_ns = call_ms_to_ns(request->end)};
    struct stack_set set;
    if (!select_stacks(call, request, &selection, err) ||
        !profile_type_parse(selection.type_id, &header.type, err) ||
        (call->limits.limit_export_nodes &&
         !call_max_nodes(call, request->max_nodes, &max_nodes, err)))
        return false;
    header.period = conventional_period(&header.type);
    if (pgo)
        selection.call_site.count = 0;
    return engine_stacks(call->frontend->engine, &call->context, &selection, AGGREGATE_SUM, &set,
                         err) &&
           (pgo ? pgo_reduce(&set, pgo->keep_locations, pgo->aggregate_callees, err)
                : stack_set_truncate(&set, max_nodes, err)) &&
           pprof_write(out, &set, &header, err);
}

static bool put_pprof_message(struct call *call, const merge_request *request, struct buffer *out,
                              struct err *err)
{
    size_t mark = wire_begin(out, PPROF_PROFILE);
    bool ok = put_pprof(call, request, out, err);
    wire_end(out, mark);
    return ok;
}

bool merge_stacktraces(struct call *call, const merge_request *request, struct buffer *out,
                       struct err *err)
{
    static const struct {
        Querier__V1__ProfileFormat format;
        uint32_t field;
        bool (*put)(struct call *, const merge_request *, struct buffer *, struct err *);
    } formats[] = {
        {QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_TREE, RESPONSE_TREE, put_tree},
        {QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_DOT, RESPONSE_DOT, merge_dot},
        {QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_PPROF, RESPONSE_PPROF, put_pprof_message},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i].format != request->format)
            continue;
        size_t mark = wire_begin(out, formats[i].field);
        bool ok = formats[i].put(call, request, out, err);
        wire_end(out, mark);
        return ok;
    }
    /* Newer clients ask for formats that we do not know, and fall back on a flame graph. */
    struct flame flame;
    if (!merge_flame(call, request, &flame, err))
        return false;
    flame_put_message(out, RESPONSE_FLAMEGRAPH, &flame);
    return true;
}

bool merge_spans(struct call *call, const Querier__V1__SelectMergeSpanProfileRequest *request,
                 struct buffer *out, struct err *err)
{
    merge_request merge = MERGE_REQUEST_INIT;
    COPY_SELECTION(&merge, request);
    merge.max_nodes = request->max_nodes;
    merge.span_selector = request->span_selector;
    merge.n_span_selector = request->n_span_selector;
    if (request->format == QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_TREE)
        merge.format = request->format;
    return merge_stacktraces(call, &merge, out, err);
}

bool merge_profile(struct call *call, const Querier__V1__SelectMergeProfileRequest *request,
                   struct buffer *out, struct err *err)
{
    merge_request merge = MERGE_REQUEST_INIT;
    COPY_SELECTION(&merge, request);
    merge.max_nodes = request->max_nodes;
    merge.stack_trace_selector = request->stack_trace_selector;
    merge.profile_id_selector = request->profile_id_selector;
    merge.n_profile_id_selector = request->n_profile_id_selector;
    merge.trace_id_selector = request->trace_id_selector;
    merge.n_trace_id_selector = request->n_trace_id_selector;
    return put_pprof(call, &merge, out, err);
}

bool merge_diff(struct call *call, const Querier__V1__DiffRequest *request, struct buffer *out,
                struct err *err)
{
    struct flame flame;
    if (!request->left || !request->right)
        return err_set(err, ERR_INVALID, "a diff needs both left and right");
    if (!merge_flame_diff(call, request->left, request->right, &flame, err))
        return false;
    flame_put_message(out, RESPONSE_FLAMEGRAPH, &flame);
    return true;
}
