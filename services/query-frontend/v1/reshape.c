#include "services/query-frontend/v1/reshape.h"

#include "common/profile/costs.h"
#include "common/profile/tree_builder.h"

/* Adds the selves that `kept` flags, or all if it is NULL. */
static bool add_tree(struct tree_builder *builder, struct arena *scratch, const struct tree *tree,
                     const bool *kept, bool fold)
{
    uint32_t *names = ARENA_ARRAY(scratch, uint32_t, tree->name_count);
    uint32_t *places = ARENA_ARRAY(scratch, uint32_t, tree->node_count);
    if (!names || !places)
        return false;
    for (uint32_t i = 0; i < tree->name_count; i++)
        if (!intern_borrow(&builder->names, tree->names[i], &names[i]))
            return false;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        if (!i || (fold && node->name == tree->nodes[node->parent].name))
            places[i] = places[node->parent];
        else if (!trie_child(&builder->paths, places[node->parent], names[node->name], &places[i]))
            return false;
        if ((!kept || kept[i]) && !tree_builder_add(builder, places[i], node->self))
            return false;
    }
    return true;
}

static bool rebuild(struct arena *arena, struct tree *tree, const bool *kept, bool fold,
                    struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct tree_builder builder;
    if (!tree_builder_init(&builder, &scratch) || !add_tree(&builder, &scratch, tree, kept, fold))
        return arena_error(&scratch, err);
    return tree_builder_finish(&builder, 0, arena, tree, err);
}

bool tree_fold_recursion(struct arena *arena, struct tree *tree, struct err *err)
{
    return rebuild(arena, tree, NULL, true, err);
}

/* Whether the names on the way up from `node` begin with those of `way`, taken from `first` on
 * in steps of `step`. */
static bool leads_up(const struct tree *tree, uint32_t node, const uint32_t *first, ptrdiff_t step,
                     size_t count)
{
    for (size_t i = 0; i < count; i++, node = tree->nodes[node].parent)
        if (!node || tree->nodes[node].name != first[(ptrdiff_t)i * step])
            return false;
    return true;
}

bool tree_restrict(struct arena *arena, struct tree *tree, char *const *names, size_t count,
                   bool inverted, struct err *err)
{
    if (!count)
        return true;
    uint32_t *way = ARENA_ARRAY(arena, uint32_t, count);
    bool *kept = ARENA_ARRAY(arena, bool, tree->node_count);
    if (!way || !kept)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++)
        way[i] = tree_find_name(tree, bytes_of(names[i]));
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        if (inverted)
            kept[i] = leads_up(tree, i, way, 1, count);
        else if (node->depth == count)
            kept[i] = leads_up(tree, i, way + count - 1, -1, count);
        else
            kept[i] = kept[node->parent];
    }
    return rebuild(arena, tree, kept, false, err);
}
