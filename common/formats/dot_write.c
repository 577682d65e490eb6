#include "common/formats/dot_write.h"

#include <inttypes.h>

#include "common/base/units.h"
#include "common/profile/costs.h"

/* Graphviz refuses a quoted string beyond 16 KiB, and escaping can make one five times longer. */
#define MAX_NAME_BYTES 2048

struct graph {
    const struct tree *tree;
    struct bytes unit;
    struct call_graph calls;
};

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

static void put_value(struct buffer *out, const struct graph *graph, int64_t value)
{
    int64_t size = imaxabs(value);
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
static double share_of(const struct graph *graph, int64_t value)
{
    int64_t whole = imaxabs(graph->tree->nodes[0].total);
    return whole ? (double)MIN(imaxabs(value), whole) / (double)whole : 0;
}

static void put_cost(struct buffer *out, const struct graph *graph, int64_t value)
{
    put_value(out, graph, value);
    buffer_printf(out, " (%.2f%%)", 100 * share_of(graph, value));
}

static void put_box(struct buffer *out, const struct graph *graph, size_t index)
{
    uint32_t name = graph->calls.names[index];
    const struct cost *cost = &graph->calls.costs[name];
    buffer_printf(out, "N%zu [label=\"", index + 1);
    put_text(out, graph->tree->names[name]);
    buffer_text(out, "\\n");
    put_cost(out, graph, cost->self);
    if (cost->total != cost->self) {
        buffer_text(out, "\\nof ");
        put_cost(out, graph, cost->total);
    }
    buffer_printf(out, "\" fontsize=%.0f fillcolor=\"0.03 %.2f 0.98\"]\n",
                  10 + 30 * share_of(graph, cost->self), 0.5 * share_of(graph, cost->total));
}

static void put_arrow(struct buffer *out, const struct graph *graph, const struct call_edge *edge)
{
    double share = share_of(graph, edge->total);
    buffer_printf(out, "N%" PRIu32 " -> N%" PRIu32 " [label=\" ", edge->caller + 1,
                  edge->callee + 1);
    put_value(out, graph, edge->total);
    buffer_printf(out, "\" weight=%.0f penwidth=%.1f%s]\n", 1 + 99 * share, 1 + 5 * share,
                  edge->indirect ? " style=dotted" : "");
}

bool dot_write(struct buffer *out, const struct tree *tree, const struct profile_type *type,
               size_t max_nodes, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct graph graph = {tree, type->sample_unit};
    if (!tree_check_magnitude(tree, err))
        return false;
    if (!tree_call_graph(&scratch, tree, max_nodes ? max_nodes : tree->name_count, &graph.calls))
        return arena_error(&scratch, err);

    buffer_text(out, "digraph \"profile\" {\nnode [shape=box style=filled]\nlabelloc=t\n"
                     "label=\"Type: ");
    put_text(out, type->sample_type);
    buffer_text(out, "\\nTotal: ");
    put_value(out, &graph, tree->nodes[0].total);
    buffer_printf(out, "\\nShowing %zu of %zu functions\"\n", graph.calls.name_count,
                  graph.calls.function_count);
    for (size_t i = 0; i < graph.calls.name_count; i++)
        put_box(out, &graph, i);
    for (size_t i = 0; i < graph.calls.edge_count; i++)
        put_arrow(out, &graph, &graph.calls.edges[i]);
    buffer_text(out, "}\n");
    return !out->failed || arena_error(out->arena, err);
}
