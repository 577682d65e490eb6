#include "common/profile/tree_builder.h"

#include <stdlib.h>

#include "common/profile/paths.h"

bool tree_builder_init(struct tree_builder *builder, struct arena *arena)
{
    *builder = (struct tree_builder){.names.arena = arena, .selves.arena = arena};
    uint32_t empty;
    return intern_borrow(&builder->names, BYTES(""), &empty) && trie_init(&builder->paths, arena);
}

struct numbered_name {
    struct bytes text;
    uint32_t id;
};

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(((const struct numbered_name *)a)->text,
                         ((const struct numbered_name *)b)->text);
}

/* Copies the names into the tree, in order, and gives each one's place there. */
static uint32_t *sort_names(const struct intern *names, struct arena *scratch, struct arena *arena,
                            struct tree *tree)
{
    size_t count = names->keys.count, text_bytes = 0;
    struct numbered_name *order = ARENA_ARRAY(scratch, struct numbered_name, count);
    uint32_t *ranks = ARENA_ARRAY(scratch, uint32_t, count);
    if (!order || !ranks)
        return NULL;
    for (uint32_t id = 0; id < count; id++) {
        order[id] = (struct numbered_name){intern_key(names, id), id};
        text_bytes += order[id].text.size + 1;
    }
    qsort(order, count, sizeof *order, compare_names);

    struct bytes *sorted = ARENA_ARRAY(arena, struct bytes, count);
    uint8_t *text = ARENA_ARRAY(arena, uint8_t, text_bytes);
    if (!sorted || !text)
        return NULL;
    for (uint32_t rank = 0; rank < count; rank++) {
        sorted[rank] = (struct bytes){text, order[rank].text.size};
        memcpy(text, order[rank].text.data, sorted[rank].size);
        text += sorted[rank].size + 1;
        ranks[order[rank].id] = rank;
    }
    tree->names = sorted;
    tree->name_count = (uint32_t)count;
    return ranks;
}

/* Rounding depends on the order, so a mean is divided in pre-order. Meanwhile `end` holds each
 * node's number in the trie. */
static bool divide_selves(const struct tree_builder *builder, int64_t divisor, struct tree *tree,
                          struct err *err)
{
    struct narrowing narrowing = {.divisor = divisor};
    for (struct tree_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        if (!tally_narrow(&narrowing, paths_sum(&builder->selves, node->end), &node->self, err))
            return false;
    return true;
}

/* Drops the subtrees without any value, using `depth` as a mark and `moved` as scratch. */
static void drop_empty(struct tree *tree, uint32_t *moved)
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
    moved[0] = 0;
    for (uint32_t i = 1, kept = 1; i < tree->node_count; i++) {
        if (!nodes[i].depth)
            continue;
        nodes[kept] = nodes[i];
        nodes[kept].parent = moved[nodes[i].parent];
        moved[i] = kept++;
    }
    tree->node_count = needed;
}

bool tree_builder_finish(const struct tree_builder *builder, int64_t divisor, struct arena *arena,
                         struct tree *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    const struct trie *paths = &builder->paths;
    struct tree tree = {.node_count = (uint32_t)paths->nodes.count};
    uint32_t *places;
    uint32_t *ranks = sort_names(&builder->names, &scratch, arena, &tree);
    if (!ranks || !trie_preorder(paths, ranks, tree.name_count, &scratch, &places) ||
        !(tree.nodes = arena_alloc(arena, tree.node_count * sizeof *tree.nodes)))
        return arena_error(arena, err);

    bool narrow = !divisor && !builder->selves.high;
    for (uint32_t i = 0; i < tree.node_count; i++) {
        const struct trie_node *node = &paths->nodes.items[i];
        tree.nodes[places[i]] = (struct tree_node){
            .parent = places[node->parent],
            .name = ranks[node->key],
            .end = i,
            .self = (int64_t)paths_sum(&builder->selves, i),
        };
    }
    if (!narrow && !divide_selves(builder, divisor, &tree, err))
        return false;
    drop_empty(&tree, places);
    *out = tree;
    return tree_complete(out, err);
}

void tree_builder_encode(const struct tree_builder *builder, struct buffer *out)
{
    strings_encode(&builder->names, out);
    paths_encode(&builder->paths, &builder->selves, out);
}

bool tree_builder_merge(struct tree_builder *builder, struct bytes encoded, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(builder->paths.arena);
    struct reader r = reader_of(encoded);
    uint32_t *names, name_count;
    return strings_merge(&builder->names, &r, &scratch, &names, &name_count, err) &&
           paths_merge(&builder->paths, &builder->selves, &r, names, name_count, err);
}
