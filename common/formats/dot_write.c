#include "common/formats/dot_write.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/units.h"

/* Graphviz refuses a quoted string beyond 16 KiB, and escaping can make one five times longer. */
#define MAX_NAME_BYTES 2048

struct cost {
    __int128 self;
    __int128 total;
    uint32_t active; /* How often it is on the path that is being walked. */
};

struct box {
    struct cost cost;
    uint32_t name;
};

struct arrow {
    struct cost cost;
    uint32_t ends[2]; /* Boxes, from 1. */
    bool direct;
};

struct graph {
    const struct tree *tree;
    struct bytes unit;
    struct box *boxes; /* By descending total. */
    size_t box_count;
    size_t function_count;
    VEC(struct arrow) arrows;
};

static __int128 size_of(__int128 value)
{
    return value < 0 ? -value : value;
}

/* Adds each node to the cost that costs_by_node gives it, if any. */
static void add_costs(const struct tree *tree, struct cost *const *costs_by_node)
{
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        for (uint32_t left = i - 1; left != node->parent; left = tree->nodes[left].parent)
            if (costs_by_node[left])
                costs_by_node[left]->active--;
        struct cost *cost = costs_by_node[i];
        if (cost) {
            cost->self += node->self;
            cost->total += cost->active++ ? 0 : node->total;
        }
    }
}

static int compare_boxes(const void *a, const void *b)
{
    const struct box *x = a, *y = b;
    int order = COMPARE(size_of(y->cost.total), size_of(x->cost.total));
    return order ? order : COMPARE(x->name, y->name);
}

static bool choose_boxes(struct graph *graph, struct arena *arena, size_t max_nodes)
{
    const struct tree *tree = graph->tree;
    struct cost **costs = ARENA_ARRAY(arena, struct cost *, tree->node_count);
    graph->boxes = ARENA_ARRAY(arena, struct box, tree->name_count);
    if (!costs || !graph->boxes)
        return false;
    for (uint32_t i = 1; i < tree->node_count; i++)
        costs[i] = &graph->boxes[tree->nodes[i].name].cost;
    add_costs(tree, costs);
    for (uint32_t name = 0; name < tree->name_count; name++) {
        struct cost cost = graph->boxes[name].cost;
        if (cost.total || cost.self)
            graph->boxes[graph->function_count++] = (struct box){cost, name};
    }
    qsort(graph->boxes, graph->function_count, sizeof *graph->boxes, compare_boxes);
    graph->box_count = max_nodes ? MIN(max_nodes, graph->function_count) : graph->function_count;
    return true;
}

static bool find_arrows(struct graph *graph, struct arena *arena)
{
    const struct tree *tree = graph->tree;
    struct intern pairs = {.arena = arena};
    uint32_t *box_of_name = ARENA_ARRAY(arena, uint32_t, tree->name_count);
    uint32_t *nearest_box = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    uint32_t *arrow_of_node = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    struct cost **costs = ARENA_ARRAY(arena, struct cost *, tree->node_count);
    if (!box_of_name || !nearest_box || !arrow_of_node || !costs)
        return false;
    for (uint32_t i = 0; i < graph->box_count; i++)
        box_of_name[graph->boxes[i].name] = i + 1;

    for (uint32_t i = 1; i < tree->node_count; i++) {
        uint32_t parent = tree->nodes[i].parent;
        struct arrow arrow = {.ends = {nearest_box[parent], box_of_name[tree->nodes[i].name]}};
        nearest_box[i] = arrow.ends[1] ? arrow.ends[1] : arrow.ends[0];
        if (!arrow.ends[0] || nearest_box[i] == arrow.ends[0])
            continue;
        uint32_t number;
        if (!intern_add(&pairs, INTERN_KEY(arrow.ends), &number) ||
            (number == graph->arrows.count && !VEC_PUSH(arena, &graph->arrows, arrow)))
            return false;
        graph->arrows.items[number].direct |= box_of_name[tree->nodes[parent].name] != 0;
        arrow_of_node[i] = number + 1;
    }
    for (uint32_t i = 1; i < tree->node_count; i++)
        if (arrow_of_node[i])
            costs[i] = &graph->arrows.items[arrow_of_node[i] - 1].cost;
    add_costs(tree, costs);
    return true;
}

/* Within quotes, where Graphviz also reads backslash sequences and HTML entities. */
static void put_text(struct buffer *out, struct bytes text)
{
    size_t size = bytes_utf8_prefix(bytes_slice(text, 0, MAX_NAME_BYTES));
    for (size_t i = 0; i < size; i++) {
        uint8_t c = text.data[i];
        if (c == '"' || c == '\\')
            buffer_byte(out, '\\');
        buffer_byte(out, c < ' ' || c == 0x7f ? ' ' : c);
        if (c == '&')
            buffer_text(out, "amp;");
    }
    if (size < text.size)
        buffer_text(out, "...");
}

static void put_value(struct buffer *out, const struct graph *graph, __int128 value)
{
    int64_t size = (int64_t)MIN(size_of(value), INT64_MAX);
    if (value < 0)
        buffer_byte(out, '-');
    if (size && bytes_equal(graph->unit, BYTES("nanoseconds")))
        buffer_text(out, DURATION_TEXT(size));
    else if (size && bytes_equal(graph->unit, BYTES("bytes")))
        buffer_text(out, SIZE_TEXT(size));
    else
        buffer_printf(out, "%" PRId64, size);
}

/* From 0 to 1. */
static double share_of(const struct graph *graph, __int128 value)
{
    __int128 whole = size_of(graph->tree->nodes[0].total);
    return whole ? (double)MIN(size_of(value), whole) / (double)whole : 0;
}

static void put_cost(struct buffer *out, const struct graph *graph, __int128 value)
{
    put_value(out, graph, value);
    buffer_printf(out, " (%.2f%%)", 100 * share_of(graph, value));
}

static void put_box(struct buffer *out, const struct graph *graph, size_t index)
{
    const struct box *box = &graph->boxes[index];
    buffer_printf(out, "N%zu [label=\"", index + 1);
    put_text(out, graph->tree->names[box->name]);
    buffer_text(out, "\\n");
    put_cost(out, graph, box->cost.self);
    if (box->cost.total != box->cost.self) {
        buffer_text(out, "\\nof ");
        put_cost(out, graph, box->cost.total);
    }
    buffer_printf(out, "\" fontsize=%.0f fillcolor=\"0.03 %.2f 0.98\"]\n",
                  10 + 30 * share_of(graph, box->cost.self),
                  0.5 * share_of(graph, box->cost.total));
}

static void put_arrow(struct buffer *out, const struct graph *graph, const struct arrow *arrow)
{
    double share = share_of(graph, arrow->cost.total);
    buffer_printf(out, "N%" PRIu32 " -> N%" PRIu32 " [label=\" ", arrow->ends[0], arrow->ends[1]);
    put_value(out, graph, arrow->cost.total);
    buffer_printf(out, "\" weight=%.0f penwidth=%.1f%s]\n", 1 + 99 * share, 1 + 5 * share,
                  arrow->direct ? "" : " style=dotted");
}

bool dot_write(struct buffer *out, const struct tree *tree, const struct profile_type *type,
               size_t max_nodes, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct graph graph = {tree, type->sample_unit};
    if (!choose_boxes(&graph, &scratch, max_nodes) || !find_arrows(&graph, &scratch))
        return arena_error(&scratch, err);

    buffer_text(out, "digraph \"profile\" {\nnode [shape=box style=filled]\nlabelloc=t\n"
                     "label=\"Type: ");
    put_text(out, type->sample_type);
    buffer_text(out, "\\nTotal: ");
    put_value(out, &graph, tree->nodes[0].total);
    buffer_printf(out, "\\nShowing %zu of %zu functions\"\n", graph.box_count,
                  graph.function_count);
    for (size_t i = 0; i < graph.box_count; i++)
        put_box(out, &graph, i);
    VEC_EACH(arrow, &graph.arrows)
        put_arrow(out, &graph, arrow);
    buffer_text(out, "}\n");
    return !out->failed || arena_error(out->arena, err);
}
