#include "services/query-frontend/v1/graph.h"

#include "common/profile/package.h"
#include "services/query-frontend/v1/reshape.h"

struct unfold_options graph_options(const Api__View *view, size_t max_nodes)
{
    if (!view)
        return (struct unfold_options){.max_nodes = max_nodes};
    return (struct unfold_options){
        .inverted = view->inverted,
        .zoom = view->zoom,
        .zoom_count = view->n_zoom,
        .max_nodes = max_nodes,
    };
}

bool graph_restrict(struct arena *arena, const Api__View *view, struct tree *tree, struct err *err)
{
    return !view || tree_restrict(arena, tree, view->zoom, view->n_zoom, view->inverted, err);
}

static bool put_names(struct arena *arena, const struct tree *tree, Api__Graph *graph)
{
    size_t most = MIN(tree->name_count, tree->node_count);
    uint32_t *numbers = ARENA_ARRAY(arena, uint32_t, tree->name_count); /* Each plus one. */
    graph->names = ARENA_ARRAY(arena, char *, most);
    graph->packages = ARENA_ARRAY(arena, char *, most);
    graph->name = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    graph->depth = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    if (!numbers || !graph->names || !graph->packages || !graph->name || !graph->depth)
        return false;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        uint32_t name = tree->nodes[i].name;
        if (!numbers[name]) {
            graph->names[graph->n_names] = api_text(tree->names[name]);
            graph->packages[graph->n_names] = arena_string(arena, name_package(tree->names[name]));
            if (!graph->packages[graph->n_names])
                return false;
            numbers[name] = (uint32_t)++graph->n_names;
        }
        graph->name[i] = numbers[name] - 1;
        graph->depth[i] = tree->nodes[i].depth;
    }
    graph->n_packages = graph->n_names;
    graph->n_name = graph->n_depth = tree->node_count;
    graph->other = numbers[tree->other] - 1;
    return true;
}

static bool put_values(struct arena *arena, const struct tree *tree, int64_t **self,
                       int64_t **total)
{
    *self = ARENA_ARRAY(arena, int64_t, tree->node_count);
    *total = ARENA_ARRAY(arena, int64_t, tree->node_count);
    if (!*self || !*total)
        return false;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        (*self)[i] = tree->nodes[i].self;
        (*total)[i] = tree->nodes[i].total;
    }
    return true;
}

bool graph_make(struct arena *arena, const struct tree *head, const struct tree *base,
                const struct unfold_options *options, Api__Graph **out, struct err *err)
{
    struct unfolded drawn;
    if (!tree_unfold(arena, head, base, options, &drawn, err))
        return false;
    Api__Graph *graph = *out = api_message(arena, &api__graph__descriptor);
    if (!graph || !put_names(arena, &drawn.head, graph) ||
        !put_values(arena, &drawn.head, &graph->self, &graph->total) ||
        (base && !put_values(arena, &drawn.base, &graph->base_self, &graph->base_total)))
        return arena_error(arena, err);
    graph->n_self = graph->n_total = drawn.head.node_count;
    graph->n_base_self = graph->n_base_total = base ? drawn.head.node_count : 0;
    graph->zoomed = drawn.zoomed;
    return true;
}
