#include "common/profile/tree.h"

#include "common/profile/paths.h"

#define NONE UINT32_MAX

bool tree_complete(struct tree *tree, struct err *err)
{
    struct tree_node *nodes = tree->nodes;
    nodes[0].depth = 0;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        nodes[i].depth = nodes[nodes[i].parent].depth + (i > 0);
        nodes[i].end = i + 1;
        nodes[i].total = nodes[i].self;
    }
    for (uint32_t i = tree->node_count - 1; i > 0; i--) {
        struct tree_node *parent = &nodes[nodes[i].parent];
        parent->end = MAX(parent->end, nodes[i].end);
        if (__builtin_add_overflow(parent->total, nodes[i].total, &parent->total))
            return tally_overflow(err);
    }
    return true;
}

/* Truncation, of one tree or of two that have one shape. */
struct cut {
    const struct tree *sides;
    size_t side_count;
    uint64_t threshold;
    size_t ties_left;
};

static uint64_t weight(const struct cut *cut, uint32_t node)
{
    return MAX(magnitude(cut->sides[0].nodes[node].total),
               magnitude(cut->sides[cut->side_count - 1].nodes[node].total));
}

static bool choose_threshold(struct cut *cut, size_t max_nodes, enum tree_ties ties,
                             struct arena *arena)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    size_t count = cut->sides->node_count - 1;
    uint64_t *weights = arena_alloc(&scratch, count * sizeof *weights);
    if (!weights)
        return false;
    for (uint32_t i = 0; i < count; i++)
        weights[i] = weight(cut, i + 1);
    cut->threshold = nth_largest(weights, count, max_nodes - 1);
    cut->ties_left = SIZE_MAX;
    if (ties == TREE_TIES_CUT) {
        cut->ties_left = max_nodes;
        for (size_t i = 0; i < max_nodes; i++)
            cut->ties_left -= weights[i] > cut->threshold;
    }
    return true;
}

static bool keeps(struct cut *cut, uint32_t node)
{
    if (weight(cut, node) != cut->threshold)
        return weight(cut, node) > cut->threshold;
    return cut->ties_left && cut->ties_left--;
}

/* A node of the result: `source` in the whole tree, or NONE for what its parent lost. */
struct kept {
    uint32_t source;
    uint32_t parent;
    bool lost_children;
};

struct kept_nodes {
    struct kept *items;
    size_t count;
    size_t capacity;
};

static bool choose_nodes(struct cut *cut, struct arena *arena, struct kept_nodes *kept)
{
    const struct tree_node *nodes = cut->sides->nodes;
    if (!VEC_PUSH(arena, kept, (struct kept){0}))
        return false;
    for (uint32_t open = 0, next = 1;;) {
        struct kept parent = kept->items[open];
        if (next == nodes[parent.source].end) {
            if (parent.lost_children && !VEC_PUSH(arena, kept, (struct kept){NONE, open}))
                return false;
            if (open == 0)
                return true;
            open = parent.parent;
        } else if (keeps(cut, next)) {
            if (!VEC_PUSH(arena, kept, (struct kept){next++, open}))
                return false;
            open = (uint32_t)kept->count - 1;
        } else {
            kept->items[open].lost_children = true;
            next = nodes[next].end;
        }
    }
}

static bool copy_kept(const struct tree *tree, const struct kept_nodes *kept,
                      const struct bytes *names, struct arena *arena, struct tree *out,
                      struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct tree_node *nodes = ARENA_ARRAY(arena, struct tree_node, kept->count);
    __int128 *lost = ARENA_ARRAY(&scratch, __int128, kept->count);
    if (!nodes || !lost)
        return arena_error(arena, err);
    for (size_t i = 0; i < kept->count; i++) {
        const struct kept *node = &kept->items[i];
        if (node->source == NONE) {
            nodes[i].name = tree->name_count;
            if (!tally_narrow(&(struct narrowing){0}, lost[node->parent], &nodes[i].self, err))
                return false;
        } else {
            nodes[i] = tree->nodes[node->source];
            lost[i] = (__int128)nodes[i].total - nodes[i].self;
            lost[node->parent] -= i ? nodes[i].total : 0;
        }
        nodes[i].parent = node->parent;
    }
    *out =
        (struct tree){nodes, (uint32_t)kept->count, names, tree->name_count + 1, tree->name_count};
    return tree_complete(out, err);
}

static bool truncate_sides(struct arena *arena, struct tree *sides, size_t side_count,
                           size_t max_nodes, enum tree_ties ties, struct err *err)
{
    if (!max_nodes || sides->node_count - 1 <= max_nodes)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct cut cut = {sides, side_count};
    struct kept_nodes kept = {0};
    struct bytes *names = ARENA_ARRAY(arena, struct bytes, (size_t)sides->name_count + 1);
    if (!names || !choose_threshold(&cut, max_nodes, ties, arena) ||
        !choose_nodes(&cut, &scratch, &kept))
        return arena_error(arena, err);
    memcpy(names, sides->names, sides->name_count * sizeof *names);
    names[sides->name_count] = BYTES("other");
    for (size_t i = 0; i < side_count; i++)
        if (!copy_kept(&sides[i], &kept, names, arena, &sides[i], err))
            return false;
    return true;
}

bool tree_truncate(struct arena *arena, const struct tree *tree, size_t max_nodes,
                   enum tree_ties ties, struct tree *out, struct err *err)
{
    *out = *tree;
    return truncate_sides(arena, out, 1, max_nodes, ties, err);
}

/* The union of two trees is a merge: both list their paths in the same order. */
struct side {
    const struct tree *tree;
    uint32_t *names; /* Their numbers in the union. */
    uint32_t next;
};

static uint32_t merge_names(struct side sides[2], struct bytes *names)
{
    const struct tree *left = sides[0].tree, *right = sides[1].tree;
    uint32_t count = 0;
    for (uint32_t l = 0, r = 0; l < left->name_count || r < right->name_count; count++) {
        int order = COMPARE(l == left->name_count, r == right->name_count);
        if (order == 0)
            order = bytes_compare(left->names[l], right->names[r]);
        names[count] = order <= 0 ? left->names[l] : right->names[r];
        if (order <= 0)
            sides[0].names[l++] = count;
        if (order >= 0)
            sides[1].names[r++] = count;
    }
    return count;
}

/* Both next nodes hang from the path just written, so the deeper one comes first. */
static uint64_t next_order(const struct side *side)
{
    if (side->next == side->tree->node_count)
        return UINT64_MAX;
    const struct tree_node *node = &side->tree->nodes[side->next];
    return (uint64_t)(INT32_MAX - node->depth) << 32 | side->names[node->name];
}

/* Counts the union's nodes, and with `out` writes them. */
static uint32_t merge_nodes(struct side sides[2], struct tree out[2])
{
    sides[0].next = sides[1].next = 0;
    for (uint32_t count = 0;; count++) {
        uint64_t orders[2] = {next_order(&sides[0]), next_order(&sides[1])};
        uint64_t first = MIN(orders[0], orders[1]);
        if (first == UINT64_MAX)
            return count;
        struct tree_node node = {count ? count - 1 : 0, (uint32_t)first,
                                 .depth = INT32_MAX - (uint32_t)(first >> 32)};
        while (out && count && out->nodes[node.parent].depth >= node.depth)
            node.parent = out->nodes[node.parent].parent;
        for (int i = 0; i < 2; i++) {
            node.self = orders[i] == first ? sides[i].tree->nodes[sides[i].next++].self : 0;
            if (out)
                out[i].nodes[count] = node;
        }
    }
}

bool tree_diff(struct arena *arena, const struct tree *left, const struct tree *right,
               size_t max_nodes, enum tree_ties ties, struct tree_diff *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct side sides[2] = {{left, ARENA_ARRAY(&scratch, uint32_t, left->name_count)},
                            {right, ARENA_ARRAY(&scratch, uint32_t, right->name_count)}};
    struct bytes *names =
        ARENA_ARRAY(arena, struct bytes, (size_t)left->name_count + right->name_count);
    if (!sides[0].names || !sides[1].names || !names)
        return arena_error(arena, err);
    uint32_t name_count = merge_names(sides, names);
    uint32_t node_count = merge_nodes(sides, NULL);

    struct tree both[2];
    struct tree_node *whole[2];
    for (int i = 0; i < 2; i++) {
        if (!(whole[i] = arena_alloc(arena, node_count * sizeof *whole[i])))
            return arena_error(arena, err);
        both[i] = (struct tree){whole[i], node_count, names, name_count};
    }
    merge_nodes(sides, both);
    if (!tree_complete(&both[0], err) || !tree_complete(&both[1], err) ||
        !truncate_sides(arena, both, 2, max_nodes, ties, err))
        return false;
    for (int i = 0; i < 2; i++)
        if (both[i].nodes != whole[i])
            arena_discard(arena, whole[i], node_count * sizeof *whole[i]);
    *out = (struct tree_diff){both[0], both[1]};
    return true;
}
