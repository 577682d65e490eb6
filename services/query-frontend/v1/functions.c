/* The handlers of ListFunctions and GetCallGraph. */
#include "common/profile/paths.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/summary.h"

static bool read_restricted(struct api_call *call, const Api__Selection *selection,
                            const Api__View *view, struct source *source, struct tree *tree,
                            Api__Summary **summary, struct err *err)
{
    return source_open(call, selection, source, err) && source_tree(source, view, tree, err) &&
           summary_of_tree(source, tree, summary, err) &&
           graph_restrict(call->arena, view, tree, err);
}

bool api_list_functions(struct api_call *call, const Api__ListFunctionsRequest *in,
                        Api__ListFunctionsResponse *out, struct err *err)
{
    struct arena *arena = call->arena;
    struct source source;
    struct tree tree;
    bool *matches;
    if (!api_check_enum(&api__sort__descriptor, in->sort, err) ||
        !read_restricted(call, in->selection, in->view, &source, &tree, &out->summary, err))
        return false;
    if (!tree_match_names(arena, &tree, bytes_of(in->search), &matches, err))
        return err_wrap(err, "search");
    struct cost *costs;
    struct ranked *ranks = ARENA_ARRAY(arena, struct ranked, tree.name_count);
    if (!ranks || !tree_costs(arena, &tree, &costs))
        return arena_error(arena, err);
    for (uint32_t name = 1; name < tree.name_count; name++) {
        struct cost cost = costs[name];
        if (matches[name] && (cost.self || cost.total))
            ranks[out->function_count++] = (struct ranked){
                magnitude(in->sort == API__SORT__SORT_TOTAL ? cost.total : cost.self), name};
    }
    ranked_sort(ranks, out->function_count);

    out->n_functions = api_limit(in->limit, API_DEFAULT_ROWS, out->function_count);
    out->functions = api_messages(arena, &api__function__descriptor, out->n_functions);
    if (!out->functions)
        return arena_error(arena, err);
    out->other_self = tree.nodes->total;
    for (size_t i = 0; i < out->n_functions; i++) {
        graph_set_function(out->functions[i], tree.names[ranks[i].id], costs[ranks[i].id]);
        out->other_self -= costs[ranks[i].id].self;
    }
    return out->function_count || out->summary->no_match || !in->search[0] ||
           explain_function(&source, &tree, "search", in->search, &out->summary->no_match, err);
}

bool api_get_call_graph(struct api_call *call, const Api__GetCallGraphRequest *in,
                        Api__GetCallGraphResponse *out, struct err *err)
{
    struct arena *arena = call->arena;
    struct source source;
    struct tree tree;
    if (!read_restricted(call, in->selection, in->view, &source, &tree, &out->summary, err))
        return false;
    struct call_graph graph;
    size_t limit = api_limit(in->max_functions, API_DEFAULT_CALL_GRAPH_FUNCTIONS, SIZE_MAX);
    if (!tree_call_graph(arena, &tree, limit, &graph))
        return arena_error(arena, err);
    out->functions = api_messages(arena, &api__function__descriptor, graph.name_count);
    out->calls = api_messages(arena, &api__call__descriptor, graph.edge_count);
    if (!out->functions || !out->calls)
        return arena_error(arena, err);
    out->n_functions = graph.name_count;
    out->n_calls = graph.edge_count;
    out->function_count = (uint32_t)graph.function_count;
    for (size_t i = 0; i < graph.name_count; i++)
        graph_set_function(out->functions[i], tree.names[graph.names[i]],
                           graph.costs[graph.names[i]]);
    for (size_t i = 0; i < graph.edge_count; i++) {
        out->calls[i]->caller = graph.edges[i].caller;
        out->calls[i]->callee = graph.edges[i].callee;
        out->calls[i]->total = graph.edges[i].total;
        out->calls[i]->indirect = graph.edges[i].indirect;
    }
    return true;
}
