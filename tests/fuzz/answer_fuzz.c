/* What the frontend decodes of a backend's answer, and all that it then does with it. */
#include <assert.h>

#include "common/profile/cell_table.h"
#include "common/profile/stack_set.h"
#include "common/profile/tree_builder.h"

static void cut_and_compare(struct arena *arena, const struct tree *tree, size_t max_nodes)
{
    struct tree cut;
    struct tree_diff diff;
    struct err err;
    if (tree_truncate(arena, tree, max_nodes, TREE_TIES_CUT, &cut, &err))
        assert(cut.nodes[0].total == tree->nodes[0].total);
    if (tree_diff(arena, tree, tree, max_nodes, TREE_TIES_STAY, &diff, &err))
        assert(diff.right.nodes[0].total == tree->nodes[0].total);
}

static void use_tree(struct arena *arena, struct bytes input, uint8_t choice)
{
    struct tree_builder builder;
    struct tree tree;
    struct err err;
    if (tree_builder_init(&builder, arena) && tree_builder_merge(&builder, input, &err) &&
        tree_builder_merge(&builder, input, &err) &&
        tree_builder_finish(&builder, choice % 4, arena, &tree, &err))
        cut_and_compare(arena, &tree, choice / 4);
}

static void use_stacks(struct arena *arena, struct bytes input, uint8_t choice)
{
    struct stack_builder builder;
    struct stack_set set;
    struct tree tree;
    struct err err;
    if (stack_builder_init(&builder, arena) && stack_builder_merge(&builder, input, &err) &&
        stack_builder_finish(&builder, choice % 4, arena, &set, &err) &&
        stack_set_truncate(&set, choice / 4, &err) && stack_set_tree(arena, &set, &tree, &err))
        cut_and_compare(arena, &tree, 3);
}

static void use_cells(struct arena *arena, struct bytes input, uint8_t choice)
{
    struct cell_table table, again;
    struct buffer encoded = {.arena = arena};
    struct err err;
    if (!cell_table_init(&table, arena) || !cell_table_init(&again, arena) ||
        !cell_table_merge(&table, input, choice, &err))
        return;
    cell_table_encode(&table, &encoded);
    if (!encoded.failed && !cell_table_merge(&again, buffer_bytes(&encoded), choice, &err))
        assert(err.code == ERR_LIMIT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const uses[])(struct arena *, struct bytes, uint8_t) = {use_tree, use_stacks,
                                                                          use_cells};
    for (size_t i = 0; size && i < COUNT_OF(uses); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
        uses[i](&arena, (struct bytes){data + 1, size - 1}, data[0]);
    }
    return 0;
}
