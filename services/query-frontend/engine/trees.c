#include "common/base/sort.h"
#include "services/query-frontend/engine/instants.h"

/* Turns the ask into one for the snapshots that hold at the chosen instant. */
static bool narrow_to_instant(struct ask *ask, bool peak, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(ask->context->arena);
    struct cell_table cells;
    struct instants instants;
    struct ask totals = *ask;
    totals.query.n_group_by = totals.query.search.len = 0;
    if (!cell_table_init(&cells, &scratch))
        return arena_error(&scratch, err);
    if (!instants_find(&totals, peak, &cells, &instants, err))
        return false;
    ask->rows = instants.profiles.count ? TIME_RANGE_ALL : (struct time_range){0};
    return ask_for_profiles(ask, instants.profiles.items, instants.profiles.count, err);
}

/* Gives what the answer's sums must be divided by, or 0. */
static bool run_stacks(struct ask *ask, enum aggregation aggregation, struct answer *answer,
                       int64_t *divisor, struct err *err)
{
    if (aggregation == AGGREGATE_AVERAGE)
        return err_set(err, ERR_INVALID, "only a series can be averaged by its number of profiles");
    if (aggregation == AGGREGATE_MEAN)
        ask_for_mean(ask);
    else if (aggregation != AGGREGATE_SUM &&
             !narrow_to_instant(ask, aggregation == AGGREGATE_PEAK, err))
        return false;
    if (!ask_run(ask, answer, err))
        return false;
    *divisor = coverage_ms(&answer->covered, ask_grid(ask).range);
    return true;
}

static bool run_tree(struct ask *ask, const struct tree_options *options, struct arena *arena,
                     struct tree *out, struct err *err)
{
    SCOPED_ANSWER struct answer answer = {arena_child(ask->context->arena)};
    int64_t divisor;
    ask->query.grouping = options->grouping;
    if (!ask_group_by(ask, options->root_labels, err) ||
        !run_stacks(ask, options->aggregation, &answer, &divisor, err))
        return false;
    answer.tree.max_nodes = options->max_nodes;
    return tree_builder_finish(&answer.tree, divisor, arena, out, err);
}

bool engine_tree(struct engine *engine, struct engine_context *context,
                 const struct selection *selection, const struct tree_options *options,
                 struct tree *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    return ask_begin(&ask, engine, context, BACKEND__KIND__KIND_TREE, selection, err) &&
           run_tree(&ask, options, context->arena, out, err);
}

bool engine_stacks(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, enum aggregation aggregation,
                   struct stack_set *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    SCOPED_ANSWER struct answer answer = {arena_child(context->arena)};
    int64_t divisor;
    return ask_begin(&ask, engine, context, BACKEND__KIND__KIND_STACKS, selection, err) &&
           run_stacks(&ask, aggregation, &answer, &divisor, err) &&
           stack_builder_finish(&answer.stacks, divisor, context->arena, out, err);
}

/* A search is a tree with a first frame for each service, in which only matches have names. */
struct searcher {
    const struct tree *tree;
    struct arena *arena;
    struct sought {
        __int128 self;
        __int128 total;
        uint32_t service;    /* The node of the service that these sums are for. */
        uint32_t open_until; /* Up to this node, the name is a caller too. */
    } * names;
    uint32_t *seen;
};

static bool narrow(__int128 sum, int64_t *out, struct err *err)
{
    return tally_narrow(&(struct narrowing){0}, sum, out, err);
}

static int compare_functions(const void *left, const void *right)
{
    const struct function_cost *a = left, *b = right;
    return a->total != b->total ? COMPARE(b->total, a->total) : bytes_compare(a->name, b->name);
}

static int compare_services(const void *left, const void *right)
{
    const struct service_cost *a = left, *b = right;
    return a->matched != b->matched ? COMPARE(b->matched, a->matched)
                                    : bytes_compare(a->service, b->service);
}

static bool search_service(struct searcher *s, uint32_t top, struct service_cost *out,
                           struct err *err)
{
    const struct tree_node *nodes = s->tree->nodes;
    __int128 matched = 0, matched_self = 0;
    size_t count = 0;
    for (uint32_t i = top + 1, matched_until = 0; i < nodes[top].end; i++) {
        if (!nodes[i].name)
            continue;
        struct sought *name = &s->names[nodes[i].name];
        if (name->service != top) {
            *name = (struct sought){.service = top};
            s->seen[count++] = nodes[i].name;
        }
        name->self += nodes[i].self;
        name->total += i >= name->open_until ? nodes[i].total : 0;
        name->open_until = MAX(name->open_until, nodes[i].end);
        matched_self += nodes[i].self;
        matched += i >= matched_until ? nodes[i].total : 0;
        matched_until = MAX(matched_until, nodes[i].end);
    }

    struct bytes frame = s->tree->names[nodes[top].name];
    *out = (struct service_cost){bytes_slice(frame, LABEL_SERVICE.size + 1, frame.size),
                                 nodes[top].total, .function_count = count};
    if (!(out->functions = ARENA_ARRAY(s->arena, struct function_cost, count)))
        return arena_error(s->arena, err);
    for (size_t i = 0; i < count; i++) {
        struct function_cost *function = &out->functions[i];
        function->name = s->tree->names[s->seen[i]];
        if (!narrow(s->names[s->seen[i]].self, &function->self, err) ||
            !narrow(s->names[s->seen[i]].total, &function->total, err))
            return false;
    }
    SORT(out->functions, count, compare_functions);
    return narrow(matched, &out->matched, err) && narrow(matched_self, &out->matched_self, err);
}

bool engine_search(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, struct bytes expression,
                   enum aggregation aggregation, struct search_result *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    struct tree tree;
    struct tree_options options = {aggregation, .root_labels = {&LABEL_SERVICE, 1}};
    if (!ask_begin(&ask, engine, context, BACKEND__KIND__KIND_TREE, selection, err) ||
        !ask_search(&ask, expression, err) || !run_tree(&ask, &options, context->arena, &tree, err))
        return false;

    SCOPED_ARENA struct arena scratch = arena_child(context->arena);
    struct searcher s = {&tree, context->arena,
                         ARENA_ARRAY(&scratch, struct sought, tree.name_count),
                         ARENA_ARRAY(&scratch, uint32_t, tree.name_count)};
    if (!s.names || !s.seen)
        return arena_error(&scratch, err);
    VEC(struct service_cost) services = {0};
    for (uint32_t top = 1; top < tree.node_count; top = tree.nodes[top].end) {
        struct service_cost service;
        if (!search_service(&s, top, &service, err))
            return false;
        if (service.function_count && !VEC_PUSH(context->arena, &services, service))
            return arena_error(context->arena, err);
    }
    SORT(services.items, services.count, compare_services);
    *out = (struct search_result){services.items, services.count, tree.nodes[0].total};
    return true;
}
