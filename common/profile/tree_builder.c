#include "common/profile/tree_builder.h"

#include "common/base/sort.h"
#include "common/profile/paths.h"

bool tree_builder_init(struct tree_builder *builder, struct arena *arena)
{
    *builder =
        (struct tree_builder){.names.arena = arena, .selves.arena = arena, .runs.arena = arena};
    uint32_t empty;
    return intern_borrow(&builder->names, BYTES(""), &empty) && trie_init(&builder->paths, arena);
}

/* Moves a run to the paths, whose sums may be wide. */
static bool spill(struct tree_builder *builder, struct tree_run *run)
{
    SCOPED_ARENA struct arena scratch = arena_child(builder->runs.arena);
    uint32_t *names = ARENA_ARRAY(&scratch, uint32_t, run->name_count);
    uint32_t *path = ARENA_ARRAY(&scratch, uint32_t, run->node_count); /* By depth. */
    if (!names || !path)
        return false;
    for (uint32_t i = 1; i < run->name_count; i++)
        if (!intern_add(&builder->names, run->names[i], &names[i]))
            return false;
    for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++)
        if ((node->depth && !trie_child(&builder->paths, path[node->depth - 1], names[node->name],
                                        &path[node->depth])) ||
            !tree_builder_add(builder, path[node->depth], node->self))
            return false;
    tree_run_discard(run, builder->runs.arena);
    return true;
}

bool tree_builder_add_run(struct tree_builder *builder, struct tree_run run)
{
    return tree_runs_have_room(&builder->runs, &run) ? tree_runs_add(&builder->runs, run)
                                                     : spill(builder, &run);
}

/* Copies names[order[0]], names[order[1]], ... into the tree. NULL is the order they are in. */
static bool copy_names(const struct bytes *names, const uint32_t *order, size_t count,
                       struct arena *arena, struct tree *tree)
{
    size_t text_bytes = 0;
    for (size_t i = 0; i < count; i++)
        text_bytes += names[i].size + 1;
    struct bytes *copies = ARENA_ARRAY(arena, struct bytes, count);
    uint8_t *text = ARENA_ARRAY(arena, uint8_t, text_bytes);
    if (!copies || !text)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct bytes name = names[order ? order[i] : i];
        copies[i] = (struct bytes){memcpy(text, name.data, name.size), name.size};
        text += name.size + 1;
    }
    tree->names = copies;
    tree->name_count = (uint32_t)count;
    return true;
}

static bool lay_out_run(const struct tree_run *run, struct arena *arena, struct tree *tree)
{
    struct tree_node *nodes = tree->nodes = arena_alloc(arena, run->node_count * sizeof *nodes);
    if (!nodes || !copy_names(run->names, NULL, run->name_count, arena, tree))
        return false;
    tree->node_count = run->node_count;
    nodes[0] = (struct tree_node){.self = run->nodes[0].self};
    for (uint32_t i = 1; i < run->node_count; i++) {
        uint32_t parent = i - 1;
        for (uint32_t depth = run->nodes[parent].depth; depth >= run->nodes[i].depth; depth--)
            parent = nodes[parent].parent;
        nodes[i] = (struct tree_node){parent, run->nodes[i].name, .self = run->nodes[i].self};
    }
    return true;
}

/* Leaves each node's number in the trie in its `end`. */
static bool lay_out_paths(const struct tree_builder *builder, struct arena *arena,
                          struct tree *tree)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    const struct trie *paths = &builder->paths;
    size_t name_count = builder->names.keys.count;
    uint32_t *order = ARENA_ARRAY(&scratch, uint32_t, name_count);
    uint32_t *ranks = ARENA_ARRAY(&scratch, uint32_t, name_count), *places;
    for (uint32_t i = 0; order && i < name_count; i++)
        order[i] = i;
    if (!order || !ranks || !sort_by_string(&scratch, builder->names.keys.items, order, name_count))
        return false;
    for (uint32_t i = 0; i < name_count; i++)
        ranks[order[i]] = i;

    tree->node_count = (uint32_t)paths->nodes.count;
    if (!copy_names(builder->names.keys.items, order, name_count, arena, tree) ||
        !trie_preorder(paths, ranks, name_count, &scratch, &places) ||
        !(tree->nodes = arena_alloc(arena, tree->node_count * sizeof *tree->nodes)))
        return false;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        const struct trie_node *node = &paths->nodes.items[i];
        tree->nodes[places[i]] =
            (struct tree_node){places[node->parent], ranks[node->key], i,
                               .self = (int64_t)paths_sum(&builder->selves, i)};
    }
    return true;
}

/* Rounding depends on the order, so a mean is divided in pre-order. Selves that may be wide are
 * taken from `wide`, by `end`. */
static bool narrow_selves(struct tree *tree, const struct tally *wide, int64_t divisor,
                          struct err *err)
{
    struct narrowing narrowing = {.divisor = divisor};
    for (struct tree_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        if (!tally_narrow(&narrowing, wide ? paths_sum(wide, node->end) : node->self, &node->self,
                          err))
            return false;
    return true;
}

/* Drops the subtrees without any value. `depth` serves as a mark, and end[i] as the new number of
 * the node that was at i. */
static void drop_empty(struct tree *tree)
{
    struct tree_node *nodes = tree->nodes;
    uint32_t needed = 1;
    for (uint32_t i = tree->node_count - 1; i > 0; i--) {
        nodes[i].depth |= nodes[i].self != 0;
        nodes[nodes[i].parent].depth |= nodes[i].depth;
        needed += nodes[i].depth;
    }
    if (needed == tree->node_count)
        return;
    nodes[0].end = 0;
    for (uint32_t i = 1, kept = 1; i < tree->node_count; i++) {
        if (!nodes[i].depth)
            continue;
        nodes[kept].parent = nodes[nodes[i].parent].end;
        nodes[kept].name = nodes[i].name;
        nodes[kept].self = nodes[i].self;
        nodes[i].end = kept++;
    }
    tree->node_count = needed;
}

static bool lay_out(struct tree_builder *builder, size_t max_nodes, struct arena *arena,
                    struct tree *tree)
{
    struct tree_runs *runs = &builder->runs;
    if (runs->count && builder->paths.nodes.count == 1 && !paths_sum(&builder->selves, TRIE_ROOT))
        return tree_runs_merge_all(runs) &&
               (!max_nodes || tree_run_fold(runs->runs, max_nodes, runs->arena)) &&
               lay_out_run(runs->runs, arena, tree);
    for (; runs->count; runs->count--)
        if (!spill(builder, &runs->runs[runs->count - 1]))
            return false;
    return lay_out_paths(builder, arena, tree);
}

bool tree_builder_finish(struct tree_builder *builder, int64_t divisor, struct arena *arena,
                         struct tree *out, struct err *err)
{
    struct tree tree = {0};
    /* A mean is rounded node by node, which folding would change. */
    if (!lay_out(builder, divisor ? 0 : builder->max_nodes, arena, &tree))
        return arena_error(builder->runs.arena->failure ? builder->runs.arena : arena, err);
    const struct tally *wide =
        !builder->runs.count && builder->selves.high ? &builder->selves : NULL;
    if ((divisor || wide) && !narrow_selves(&tree, wide, divisor, err))
        return false;
    drop_empty(&tree);
    *out = tree;
    return tree_complete(out, err);
}

bool tree_builder_encode(struct tree_builder *builder, struct buffer *out)
{
    if (!tree_runs_merge_all(&builder->runs))
        return false;
    tree_run_encode(builder->runs.count ? builder->runs.runs : NULL, out);
    strings_encode(&builder->names, out);
    paths_encode(&builder->paths, &builder->selves, out);
    return true;
}

bool tree_builder_merge(struct tree_builder *builder, struct bytes encoded, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(builder->paths.arena);
    struct reader r = reader_of(encoded);
    struct tree_run run;
    if (!tree_run_decode(&r, &builder->runs, &run, err))
        return false;
    if (run.node_count && !tree_builder_add_run(builder, run))
        return arena_error(builder->runs.arena, err);
    uint32_t *names, name_count;
    return strings_merge(&builder->names, &r, &scratch, &names, &name_count, err) &&
           paths_merge(&builder->paths, &builder->selves, &r, names, name_count, err);
}
