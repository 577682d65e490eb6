/* `flarestack tree`: the flame graph as indented text, costliest branches first. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/profile/amount.h"
#include "common/profile/costs.h"
#include "common/profile/paths.h"

#define DEFAULT_NODES 60

struct config {
    bool invert;
    const char *callers;
    const char *callees;
    struct flag_list zoom;
    int64_t max_nodes;
    struct view_config view;
};

static const struct flag flags[] = {
    {"invert", FLAG_BOOL(struct config, invert), NULL,
     "Begin with the functions that spend, and go on to their callers."},
    {"callers", FLAG_STRING(struct config, callers), NULL, "Show what calls this function.",
     "FUNCTION"},
    {"callees", FLAG_STRING(struct config, callees), NULL, "Show what this function calls.",
     "FUNCTION"},
    {"zoom", FLAG_REPEATED(struct config, zoom), NULL,
     "Spend the nodes below this frame. Repeat it for each frame on the way.", "NAME"},
    {"max-nodes", FLAG_INT(struct config, max_nodes), NULL,
     "How many nodes, in place of 60 for text and 8192 for JSON. The rest are added up as other."},
    VIEW_FLAGS(struct config),
};

/* The graph as a tree. Its names are not filled in. */
static bool read_graph(struct arena *arena, const Api__Graph *graph, struct tree *out,
                       struct err *err)
{
    size_t count = graph->n_name;
    *out = (struct tree){ARENA_ARRAY(arena, struct tree_node, count), (uint32_t)count};
    if (!out->nodes)
        return arena_error(arena, err);
    bool sound = count && graph->n_depth == count && graph->n_self == count;
    for (uint32_t i = 0; i < count && sound; i++) {
        uint32_t depth = graph->depth[i], parent = i ? i - 1 : 0;
        sound = graph->name[i] < graph->n_names && (i ? depth - 1 <= graph->depth[i - 1] : !depth);
        while (sound && parent && graph->depth[parent] >= depth)
            parent = out->nodes[parent].parent;
        out->nodes[i] = (struct tree_node){parent, graph->name[i], .self = graph->self[i]};
    }
    return sound ? tree_complete(out, err) : err_set(err, ERR_INVALID, "the graph is malformed");
}

static void put_json(struct buffer *out, const Api__Graph *graph, const struct tree *tree,
                     const Api__Summary *summary)
{
    json_out_open(out, NULL, '{');
    show_type_json(out, summary->type);
    json_out_integer(out, "total", summary->total);
    json_out_open(out, "nodes", '[');
    for (const struct tree_node *node = tree->nodes; node < tree->nodes + tree->node_count;
         node++) {
        json_out_open(out, NULL, '{');
        json_out_text(out, "name", graph->names[node->name]);
        json_out_integer(out, "depth", node->depth);
        json_out_integer(out, "self", node->self);
        json_out_integer(out, "total", node->total);
        buffer_text(out, graph->other && node->name == graph->other ? ",\"other\":true}" : "}");
    }
    buffer_text(out, "]}");
}

/* A node that waits to be drawn. */
struct branch {
    uint32_t node;
    size_t margin_bytes; /* How much of the margin is its parent's. */
    bool only;
    bool last;
};

struct drawing {
    const Api__Graph *graph;
    const struct tree *tree;
    struct branch *stack;
    size_t height;
    struct ranked *children;
};

static bool is_other(const struct drawing *drawing, uint32_t node)
{
    return node && drawing->tree->nodes[node].name == drawing->graph->other;
}

static void stack_children(struct drawing *drawing, uint32_t parent, size_t margin_bytes)
{
    const struct tree_node *nodes = drawing->tree->nodes;
    size_t count = 0;
    for (uint32_t child = parent + 1; child < nodes[parent].end; child = nodes[child].end)
        drawing->children[count++] =
            (struct ranked){is_other(drawing, child) ? 0 : magnitude(nodes[child].total), child};
    ranked_sort(drawing->children, count);
    for (size_t i = count; i-- > 0;)
        drawing->stack[drawing->height++] =
            (struct branch){drawing->children[i].id, margin_bytes, count == 1, i == count - 1};
}

/* An only child is not indented, or a deep stack would run off the screen. */
static bool put_text(struct query *query, const Api__Graph *graph, const struct tree *tree,
                     const Api__Summary *summary)
{
    struct drawing drawing = {
        graph, tree, ARENA_ARRAY(query->arena, struct branch, tree->node_count),
        .children = ARENA_ARRAY(query->arena, struct ranked, tree->node_count)};
    struct buffer margin = {.arena = query->arena};
    if (!drawing.stack || !drawing.children || !buffer_reserve(&margin, 1))
        return false;
    struct table table = table_begin(query->arena, ">TOTAL\t>%\t>SELF\tSTACK");
    const char *unit = show_unit(summary->type);
    stack_children(&drawing, 0, 0);
    while (drawing.height && !margin.failed) {
        struct branch branch = drawing.stack[--drawing.height];
        const struct tree_node *node = &tree->nodes[branch.node];
        bool other = is_other(&drawing, branch.node);
        margin.size = branch.margin_bytes;
        show_share(&table, node->total, summary->total, unit);
        table_cell(&table, STYLE_PLAIN, "%s",
                   node->self && !other ? AMOUNT_TEXT(node->self, unit) : "");
        table_cell(&table, other ? STYLE_DIM : STYLE_PLAIN, "%.*s%s%s", (int)margin.size,
                   (char *)margin.data,
                   branch.only   ? ""
                   : branch.last ? "└ "
                                 : "├ ",
                   other ? "(other)" : graph->names[node->name]);
        buffer_text(&margin, branch.only ? "" : branch.last ? "  " : "│ ");
        stack_children(&drawing, branch.node, margin.size);
    }
    show_summary(query, "", summary);
    if (tree->node_count > 1)
        show_table(query, &table, 0, 0);
    return !margin.failed;
}

static bool finish(struct query *query, const Api__Graph *graph, const Api__Summary *summary,
                   const Api__Stats *stats, struct err *err)
{
    struct tree tree;
    if (!read_graph(query->arena, graph, &tree, err))
        return false;
    if (query->json)
        put_json(&query->out, graph, &tree, summary);
    else if (!summary->no_match && !put_text(query, graph, &tree, summary))
        return arena_error(query->arena, err);
    return query_end(query, summary, stats, err);
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    if (config->invert + !!config->callers + !!config->callees > 1)
        return err_set(err, ERR_INVALID, "give only one of --invert, --callers and --callees");
    struct query query;
    if (!query_begin_with_file(invocation, &query, err))
        return false;
    Api__View view = query_view(&config->view);
    view.inverted = config->invert;
    view.zoom = (char **)config->zoom.items;
    view.n_zoom = config->zoom.count;
    uint32_t max_nodes = (uint32_t)MIN(config->max_nodes, UINT32_MAX);
    max_nodes = max_nodes || query.json ? max_nodes : DEFAULT_NODES;

    if (config->callers || config->callees) {
        Api__GetCallsRequest request = API__GET_CALLS_REQUEST__INIT;
        request.selection = &query.selection;
        request.view = &view;
        request.function = query_text(config->callers ? config->callers : config->callees);
        request.max_nodes = max_nodes;
        const Api__GetCallsResponse *calls =
            query_call(&query, &request.base, &api__get_calls_response__descriptor, err);
        return calls && finish(&query, config->callers ? calls->callers : calls->callees,
                               calls->summary, calls->stats, err);
    }
    Api__GetFlameGraphRequest request = API__GET_FLAME_GRAPH_REQUEST__INIT;
    request.selection = &query.selection;
    request.view = &view;
    request.max_nodes = max_nodes;
    const Api__GetFlameGraphResponse *flame =
        query_call(&query, &request.base, &api__get_flame_graph_response__descriptor, err);
    if (!flame)
        return false;
    uint32_t reached = flame->graph->zoomed < flame->graph->n_depth
                           ? flame->graph->depth[flame->graph->zoomed]
                           : 0;
    if (reached < view.n_zoom && !flame->summary->no_match)
        return err_set(err, ERR_NOT_FOUND, "--zoom: there is no frame \"%s\" below %s",
                       view.zoom[reached], reached ? view.zoom[reached - 1] : "the root");
    return finish(&query, flame->graph, flame->summary, flame->stats, err);
}

const struct command tree_command = {
    .name = "tree",
    .summary = "Show the flame graph as a tree, or one function's callers or callees.",
    .examples = "flarestack tree --service shop\n"
                "flarestack tree --service shop --callers runtime.mallocgc\n"
                "flarestack tree cpu.pb.gz --invert --max-nodes 30",
    QUERY_COMMAND("[FILE]", 1),
};
