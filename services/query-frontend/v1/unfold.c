/* A node of the graph, an item, stands for some nodes of the tree, its cursors. Opening an item
 * moves each cursor one step, to its children or to its parent, and groups them by name. */
#include "services/query-frontend/v1/unfold.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/vec.h"
#include "common/profile/costs.h"

enum {
    HEAD,
    BASE,
    SIDES
};

struct cursor {
    uint32_t node;
    uint32_t origin; /* Towards callers: the node whose value it carries. */
};

struct item {
    int64_t self[SIDES]; /* Known once it is open. */
    int64_t total[SIDES];
    double weight;
    uint32_t name;
    uint32_t first_cursor;
    uint32_t cursor_count;
    uint32_t first_child;
    uint32_t child_count;
    uint32_t drawn_parent;
    bool open;
};

struct unfolding {
    struct arena *arena;
    const struct unfold_options *options;
    const struct tree_node *nodes[SIDES];
    size_t side_count;
    VEC(struct item) items;
    VEC(struct cursor) cursors;
    VEC(struct cursor) moved;
    VEC(uint32_t) queue;    /* A heap while growing, a stack while drawing. */
    uint32_t *item_of_name; /* Stale below the first child of the item being opened. */
};

static int64_t cursor_value(const struct unfolding *u, struct cursor cursor, size_t side)
{
    if (!u->options->inverted)
        return u->nodes[side][cursor.node].total;
    const struct tree_node *origin = &u->nodes[side][cursor.origin];
    return u->options->function ? origin->total : origin->self;
}

static double weigh(const struct unfolding *u, const struct item *item)
{
    if (u->side_count == 1)
        return fabs((double)item->total[HEAD]);
    return fmax(fabs((double)item->total[HEAD]) * u->options->head_scale,
                fabs((double)item->total[BASE]) * u->options->base_scale);
}

/* Makes the children of `parent` out of the moved cursors. */
static bool group_moved(struct unfolding *u, uint32_t parent)
{
    uint32_t first = (uint32_t)u->items.count;
    VEC_EACH(cursor, &u->moved) {
        uint32_t name = u->nodes[HEAD][cursor->node].name;
        if (u->item_of_name[name] < first) {
            u->item_of_name[name] = (uint32_t)u->items.count;
            if (!VEC_PUSH(u->arena, &u->items, (struct item){.name = name}))
                return false;
        }
        struct item *child = &u->items.items[u->item_of_name[name]];
        child->cursor_count++;
        for (size_t side = 0; side < u->side_count; side++)
            child->total[side] += cursor_value(u, *cursor, side);
    }

    /* An open item needs its cursors no more, so where the new ones fit they take their place. */
    struct item *item = &u->items.items[parent];
    uint32_t at = item->first_cursor;
    if (u->moved.count > item->cursor_count) {
        if (!VEC_RESERVE(u->arena, &u->cursors, u->moved.count))
            return false;
        at = (uint32_t)u->cursors.count;
        u->cursors.count += u->moved.count;
    }
    item->open = true;
    item->first_child = first;
    item->child_count = (uint32_t)u->items.count - first;
    for (struct item *child = u->items.items + first; child < u->items.items + u->items.count;
         child++) {
        child->weight = weigh(u, child);
        at += child->cursor_count;
        child->first_cursor = at;
    }
    VEC_EACH(cursor, &u->moved) {
        struct item *child = &u->items.items[u->item_of_name[u->nodes[HEAD][cursor->node].name]];
        u->cursors.items[--child->first_cursor] = *cursor;
    }
    u->moved.count = 0;
    return true;
}

static bool move_cursor(struct unfolding *u, struct item *item, struct cursor cursor)
{
    const struct tree_node *nodes = u->nodes[HEAD];
    if (u->options->inverted) {
        if (nodes[cursor.node].parent)
            return VEC_PUSH(u->arena, &u->moved,
                            (struct cursor){nodes[cursor.node].parent, cursor.origin});
        for (size_t side = 0; side < u->side_count; side++)
            item->self[side] += cursor_value(u, cursor, side);
        return true;
    }
    for (size_t side = 0; side < u->side_count; side++)
        item->self[side] += u->nodes[side][cursor.node].self;
    for (uint32_t child = cursor.node + 1; child < nodes[cursor.node].end; child = nodes[child].end)
        if (!VEC_PUSH(u->arena, &u->moved, (struct cursor){child, child}))
            return false;
    return true;
}

static bool open_item(struct unfolding *u, uint32_t id)
{
    struct item *item = &u->items.items[id];
    for (uint32_t i = 0; i < item->cursor_count; i++)
        if (!move_cursor(u, item, u->cursors.items[item->first_cursor + i]))
            return false;
    return group_moved(u, id);
}

static bool open_root(struct unfolding *u)
{
    if (!VEC_PUSH(u->arena, &u->items, (struct item){0}))
        return false;
    const struct tree_node *nodes = u->nodes[HEAD];
    uint32_t function = u->options->function;
    if (!function && !u->options->inverted)
        return move_cursor(u, u->items.items, (struct cursor){0}) && group_moved(u, 0);

    for (size_t side = 0; side < u->side_count && !function; side++)
        u->items.items->self[side] = u->nodes[side]->self;
    for (uint32_t i = 1; i < nodes->end;) {
        bool starts = function ? nodes[i].name == function
                               : nodes[i].self || u->nodes[u->side_count - 1][i].self;
        if (starts && !VEC_PUSH(u->arena, &u->moved, (struct cursor){i, i}))
            return false;
        i = starts && function ? nodes[i].end : i + 1;
    }
    return group_moved(u, 0);
}

static bool follow_zoom(struct unfolding *u, const struct tree *tree, uint32_t *zoomed)
{
    for (size_t i = 0; i < u->options->zoom_count; i++) {
        uint32_t name = tree_find_name(tree, bytes_of(u->options->zoom[i]));
        if (!name || u->item_of_name[name] < u->items.items[*zoomed].first_child)
            break;
        *zoomed = u->item_of_name[name];
        if (!open_item(u, *zoomed))
            return false;
    }
    return true;
}

/* Of equal weights the older item comes first, so a chain does not crowd out its neighbours. */
static bool heavier(const struct unfolding *u, uint32_t a, uint32_t b)
{
    double left = u->items.items[a].weight, right = u->items.items[b].weight;
    return left > right || (!(left < right) && a < b);
}

static bool queue_children(struct unfolding *u, uint32_t parent)
{
    const struct item *item = &u->items.items[parent];
    if (!VEC_RESERVE(u->arena, &u->queue, item->child_count))
        return false;
    uint32_t *heap = u->queue.items;
    for (uint32_t id = item->first_child; id < item->first_child + item->child_count; id++) {
        size_t at = u->queue.count++;
        for (; at && heavier(u, id, heap[(at - 1) / 2]); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = id;
    }
    return true;
}

static uint32_t take_heaviest(struct unfolding *u)
{
    uint32_t *heap = u->queue.items;
    uint32_t top = heap[0], last = heap[--u->queue.count];
    size_t at = 0;
    for (size_t child = 1; child < u->queue.count; at = child, child = 2 * at + 1) {
        child += child + 1 < u->queue.count && heavier(u, heap[child + 1], heap[child]);
        if (!heavier(u, heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

static bool grow(struct unfolding *u, uint32_t from)
{
    if (!queue_children(u, from))
        return false;
    size_t limit = u->options->max_nodes ? u->options->max_nodes : SIZE_MAX;
    for (size_t kept = 0; kept < limit && u->queue.count; kept++) {
        uint32_t id = take_heaviest(u);
        if (!open_item(u, id) || !queue_children(u, id))
            return false;
    }
    u->queue.count = 0;
    return true;
}

/* The reverse of the order of drawing, since they go on a stack. */
static int compare_siblings(const void *a, const void *b, void *unfolding)
{
    const struct unfolding *u = unfolding;
    const struct item *left = &u->items.items[*(const uint32_t *)a];
    const struct item *right = &u->items.items[*(const uint32_t *)b];
    int order = u->options->inverted ? COMPARE(left->weight, right->weight) : 0;
    return order ? order : COMPARE(right->name, left->name);
}

/* Stacks the open children of an item, above one item that adds up the others. */
static bool stack_children(struct unfolding *u, uint32_t id, uint32_t drawn, uint32_t other_name)
{
    uint32_t first = u->items.items[id].first_child, end = first + u->items.items[id].child_count;
    if (!VEC_RESERVE(u->arena, &u->queue, end - first + 1))
        return false;
    struct item other = {.name = other_name, .drawn_parent = drawn};
    for (uint32_t child = first; child < end; child++)
        for (size_t side = 0; side < SIDES && !u->items.items[child].open; side++)
            other.self[side] += u->items.items[child].total[side];
    if (other.self[HEAD] || other.self[BASE]) {
        u->queue.items[u->queue.count++] = (uint32_t)u->items.count;
        if (!VEC_PUSH(u->arena, &u->items, other))
            return false;
    }
    size_t below = u->queue.count;
    for (uint32_t child = first; child < end; child++) {
        u->items.items[child].drawn_parent = drawn;
        if (u->items.items[child].open)
            u->queue.items[u->queue.count++] = child;
    }
    if (u->queue.count - below > 1)
        qsort_r(u->queue.items + below, u->queue.count - below, sizeof(uint32_t), compare_siblings,
                u);
    return true;
}

static bool draw(struct unfolding *u, struct arena *arena, const struct tree *tree, uint32_t zoomed,
                 struct unfolded *out)
{
    VEC(struct tree_node) nodes[SIDES] = {0};
    uint32_t other = 0;
    if (!VEC_PUSH(u->arena, &u->queue, 0))
        return false;
    while (u->queue.count) {
        uint32_t id = u->queue.items[--u->queue.count], drawn = (uint32_t)nodes[HEAD].count;
        const struct item *item = &u->items.items[id];
        if (id == zoomed)
            out->zoomed = drawn;
        if (item->name == tree->name_count)
            other = item->name;
        for (size_t side = 0; side < u->side_count; side++) {
            struct tree_node node = {item->drawn_parent, item->name, .self = item->self[side]};
            if (!VEC_PUSH(arena, &nodes[side], node))
                return false;
        }
        if (!stack_children(u, id, drawn, tree->name_count))
            return false;
    }

    struct bytes *names = ARENA_ARRAY(arena, struct bytes, (size_t)tree->name_count + 1);
    if (!names)
        return false;
    memcpy(names, tree->names, tree->name_count * sizeof(*names));
    names[tree->name_count] = BYTES("other");
    out->head = (struct tree){nodes[HEAD].items, (uint32_t)nodes[HEAD].count, names,
                              tree->name_count + !!other, other};
    out->base = out->head;
    out->base.nodes = nodes[BASE].items;
    return true;
}

bool tree_unfold(struct arena *arena, const struct tree *head, const struct tree *base,
                 const struct unfold_options *options, struct unfolded *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct unfolding u = {
        .arena = &scratch,
        .options = options,
        .nodes = {head->nodes, base ? base->nodes : NULL},
        .side_count = base ? 2 : 1,
        .item_of_name = ARENA_ARRAY(&scratch, uint32_t, head->name_count),
    };
    uint32_t zoomed = 0;
    if (!u.item_of_name || !open_root(&u) || !follow_zoom(&u, head, &zoomed) || !grow(&u, zoomed))
        return arena_error(&scratch, err);
    if (!draw(&u, arena, head, zoomed, out))
        return arena_error(scratch.failure ? &scratch : arena, err);
    return tree_complete(&out->head, err) && (!base || tree_complete(&out->base, err));
}
