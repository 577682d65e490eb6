/* The handlers of GetFlameGraph and GetCalls. */
#include "common/profile/package.h"
#include "common/profile/paths.h"
#include "common/profile/unnamed.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/summary.h"

/* The cost of the stacks through each frame. It only ranks them, so it may be rough. */
static double *weigh_frames(struct arena *arena, const struct stack_set *set)
{
    const struct trie *stacks = &set->symbols.stacks;
    double *totals = ARENA_ARRAY(arena, double, stacks->nodes.count);
    double *weights = ARENA_ARRAY(arena, double, set->symbols.frames.count);
    if (!totals || !weights)
        return NULL;
    VEC_EACH(sample, &set->samples)
        totals[sample->stack] += (double)magnitude(sample->value);
    for (size_t i = stacks->nodes.count - 1; i > 0; i--) {
        totals[stacks->nodes.items[i].parent] += totals[i];
        weights[stacks->nodes.items[i].key] += totals[i];
    }
    return weights;
}

static bool put_binaries(struct arena *arena, const struct stack_set *set, Api__Graph *graph)
{
    const struct symbols *symbols = &set->symbols;
    struct intern names = {.arena = arena};
    uint32_t *places = ARENA_ARRAY(arena, uint32_t, graph->n_names);
    double *heaviest = ARENA_ARRAY(arena, double, graph->n_names);
    double *weights = weigh_frames(arena, set);
    graph->binaries = ARENA_ARRAY(arena, char *, graph->n_names);
    if (!places || !heaviest || !weights || !graph->binaries)
        return false;
    graph->n_binaries = graph->n_names;
    uint32_t id;
    for (uint32_t i = 0; i < graph->n_names; i++) {
        graph->binaries[i] = "";
        if (i == graph->other)
            continue;
        if (!intern_borrow(&names, bytes_of(graph->names[i]), &id))
            return false;
        places[id] = i;
    }
    for (size_t i = 0; i < symbols->frames.count; i++) {
        const struct frame *frame = &symbols->frames.items[i];
        struct bytes name;
        if (!name_display(arena, symbols_text(symbols, frame->name), &name))
            return false;
        if (!frame->binary || !intern_find(&names, name, &id) || weights[i] <= heaviest[id])
            continue;
        heaviest[id] = weights[i];
        graph->binaries[places[id]] = api_text(path_base(symbols_text(symbols, frame->binary)));
    }
    return true;
}

bool api_get_flame_graph(struct api_call *call, const Api__GetFlameGraphRequest *in,
                         Api__GetFlameGraphResponse *out, struct err *err)
{
    struct source source;
    struct tree tree;
    size_t max_nodes;
    if (!api_max_nodes(call, in->max_nodes, &max_nodes, err) ||
        !source_open(call, in->selection, &source, err) ||
        !source_tree(&source, in->view, &tree, err))
        return false;
    if (in->search[0]) {
        bool *matches;
        if (!tree_match_names(call->arena, &tree, bytes_of(in->search), &matches, err))
            return err_wrap(err, "search");
        out->matched = tree_matched_total(&tree, matches);
    }
    struct unfold_options options = graph_options(in->view, max_nodes);
    if (!graph_make(call->arena, &tree, NULL, &options, &out->graph, err))
        return false;
    if (in->with_binaries) {
        struct stack_set set;
        if (!source_stacks(&source, &set, err))
            return false;
        if (!put_binaries(call->arena, &set, out->graph))
            return arena_error(call->arena, err);
    }
    return summary_of_tree(&source, &tree, &out->summary, err);
}

bool api_get_calls(struct api_call *call, const Api__GetCallsRequest *in,
                   Api__GetCallsResponse *out, struct err *err)
{
    if (!in->function[0])
        return err_set(err, ERR_INVALID, "name the function whose calls are wanted");
    struct arena *arena = call->arena;
    struct source source;
    struct tree tree;
    size_t max_nodes;
    if (!api_max_nodes(call, in->max_nodes, &max_nodes, err) ||
        !source_open(call, in->selection, &source, err) ||
        !source_tree(&source, in->view, &tree, err) ||
        !summary_of_tree(&source, &tree, &out->summary, err) ||
        !graph_restrict(arena, in->view, &tree, err))
        return false;

    /* No node has the number past the last name, so an unknown function gives empty graphs. */
    uint32_t name = tree_find_name(&tree, bytes_of(in->function));
    struct unfold_options down = {.function = name ? name : tree.name_count,
                                  .max_nodes = max_nodes};
    struct unfold_options up = down;
    up.inverted = true;
    struct cost *costs;
    out->function = api_message(arena, &api__function__descriptor);
    if (!out->function || !tree_costs(arena, &tree, &costs))
        return arena_error(arena, err);
    graph_set_function(out->function, bytes_of(in->function), costs[name]);
    return graph_make(arena, &tree, NULL, &up, &out->callers, err) &&
           graph_make(arena, &tree, NULL, &down, &out->callees, err) &&
           (out->summary->no_match || out->callees->n_name > 1 ||
            explain_function(&source, &tree, "function", in->function, &out->summary->no_match,
                             err));
}
