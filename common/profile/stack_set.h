/* stack_set.h: a query's answer as whole stacks, with files, lines, addresses and inlining.
 * It is what an export is written from. Unnamed frames keep the names of unnamed.h, so pass
 * names through name_display(), or test them with name_is_unnamed(). */
#pragma once

#include "common/profile/symbols.h"
#include "common/profile/tally.h"
#include "common/profile/tree.h"

struct stack_value {
    uint32_t stack; /* A node of symbols.stacks. The root stands for no stack at all. */
    int64_t value;
};

/* Each stack comes once, none with a zero value, in an order that depends on the content alone.
 * A set must not move once it is made. */
struct stack_set {
    struct symbols symbols;
    VEC(struct stack_value) samples;
};

/* The tree of the set's function names. The set may be any list of stacks and values, such as one
 * column of an uploaded profile. The tree lives wholly in `arena`. */
bool stack_set_tree(struct arena *arena, const struct stack_set *set, struct tree *out,
                    struct err *err) MUST_USE;

/* Keeps the `max_nodes` nodes of symbols.stacks with the largest totals, ties included, and ends
 * every stack that was cut in a function named "other". 0 keeps all. */
bool stack_set_truncate(struct stack_set *set, size_t max_nodes, struct err *err) MUST_USE;

/* Adds up stacks in any order. Calls without an error argument fail when the arena refuses. */
struct stack_builder {
    struct symbols symbols;
    struct tally selves; /* By stack. It may be shorter than the trie. */
};

bool stack_builder_init(struct stack_builder *builder, struct arena *arena) MUST_USE;

/* The set lives wholly in `arena`. `divisor` is that of tree_builder_finish(). */
bool stack_builder_finish(const struct stack_builder *builder, int64_t divisor, struct arena *arena,
                          struct stack_set *out, struct err *err) MUST_USE;

/* Between a backend and the frontend. Merging fails with ERR_INVALID on malformed bytes. */
void stack_builder_encode(const struct stack_builder *builder, struct buffer *out);
bool stack_builder_merge(struct stack_builder *builder, struct bytes encoded, struct err *err)
    MUST_USE;
