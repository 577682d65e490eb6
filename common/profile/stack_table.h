/* stack_table.h: stacks in their one canonical order, as datasets store them.
 *
 * The tree has a node for each path of function names, in pre-order, with siblings ordered by
 * name. Node 0 is the root and has name 0, the empty one. Equal paths therefore keep their order
 * in every table, which is why merging never has to sort a row's samples again.
 *
 * A variant is one way to reach a node, with files, lines and addresses. Variants form a second
 * tree, of frames; those of one node are numbered consecutively, and variant 0 is the root.
 *
 *     node 1  main      variant 1  main:10           variant 2  main:12
 *     node 2    parse   variant 3    parse:40        variant 4    parse:40
 */
#pragma once

#include "common/profile/symbols.h"

struct stack_table {
    /* Function names first, in byte order; then the frames' other strings, in byte order. */
    struct bytes *strings;
    uint32_t name_count;
    uint32_t node_count;
    uint32_t *node_parent;
    uint32_t *node_name;

    /* The detail. A flame graph does not load it, and then first_variant is NULL. */
    uint32_t string_count;
    uint32_t frame_count;
    uint32_t variant_count;
    struct frame *frames;    /* Ordered by name. */
    uint32_t *first_variant; /* By node, and one more for the end. */
    uint32_t *variant_parent;
    uint32_t *variant_frame; /* Meaningless for the root. */
};

/* Where a stack went: its node, and its number among that node's variants. */
struct stack_place {
    uint32_t node;
    uint32_t variant;
};

/* The variant that a stored sample names. False if its node has no such variant. */
MUST_USE static inline bool stack_table_variant(const uint32_t *first_variant, uint32_t node,
                                                uint32_t number, uint32_t *variant)
{
    *variant = first_variant[node] + number;
    return number < first_variant[node + 1] - first_variant[node];
}

/* Orders the stacks of `symbols` that `used` marks, or all if it is NULL, and leaves out every
 * string and frame that they do not need. `used` has an entry for each stack and is changed.
 * *places has an entry for each stack too. The table borrows the text of `symbols`. */
bool stack_table_build(struct arena *arena, const struct symbols *symbols, bool *used,
                       struct stack_table *table, struct stack_place **places) MUST_USE;

/* The opposite: copies the variants that `used` marks, or all if it is NULL, into `symbols`, and
 * sets stacks[variant] for each. `used` is changed. Scratch memory counts towards `arena`. */
bool stack_table_import(struct arena *arena, const struct stack_table *table, bool *used,
                        struct symbols *symbols, uint32_t *stacks) MUST_USE;
