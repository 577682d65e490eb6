/* tree_builder.h: adds up paths of names, in any order, and makes a tree of them.
 *
 *     uint32_t name, node = TRIE_ROOT;
 *     bool ok = intern_add(&builder.names, BYTES("main"), &name) &&
 *               trie_child(&builder.paths, node, name, &node) &&
 *               tree_builder_add(&builder, node, 10);
 *
 * Calls without an error argument return false when the arena refuses. */
#pragma once

#include "common/base/intern.h"
#include "common/profile/tally.h"
#include "common/profile/tree.h"
#include "common/profile/tree_runs.h"
#include "common/profile/trie.h"

struct tree_builder {
    struct intern names; /* As displayed. Name 0 is the empty one. */
    struct trie paths;   /* Its keys are names. */
    struct tally selves; /* By node. It may be shorter than the trie. */

    /* The answer is the sum of the paths and of these, which are several times quicker to add. */
    struct tree_runs runs;

    /* Optional: the finished tree will be truncated to so many nodes, and may lack smaller ones. */
    size_t max_nodes;
};

bool tree_builder_init(struct tree_builder *builder, struct arena *arena) MUST_USE;

MUST_USE static inline bool tree_builder_add(struct tree_builder *builder, uint32_t node,
                                             __int128 self)
{
    return tally_reserve(&builder->selves, (size_t)node + 1) &&
           tally_add(&builder->selves, node, self);
}

/* Takes a run of the builder's arena. */
bool tree_builder_add_run(struct tree_builder *builder, struct tree_run run) MUST_USE;

/* The tree lives wholly in `arena`, and has no subtree in which every self is zero. A `divisor`
 * other than 0 divides the values, as struct narrowing describes. */
bool tree_builder_finish(struct tree_builder *builder, int64_t divisor, struct arena *arena,
                         struct tree *out, struct err *err) MUST_USE;

/* Between a backend and the frontend. Merging fails with ERR_INVALID on malformed bytes. */
bool tree_builder_encode(struct tree_builder *builder, struct buffer *out) MUST_USE;
bool tree_builder_merge(struct tree_builder *builder, struct bytes encoded, struct err *err)
    MUST_USE;
