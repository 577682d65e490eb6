/* tree.h: a query's answer as a call tree, and the pure functions that cut and compare trees.
 *
 * Nodes are in pre-order, with siblings in byte order of their names. Node 0 is the root, whose
 * self is what had no stack. The children of node i are visited like this:
 *
 *     for (uint32_t child = i + 1; child < nodes[i].end; child = nodes[child].end)
 *
 * Values may be negative. Nothing here recurses, so depth costs no stack. */
#pragma once

#include "common/base/arena.h"

struct tree_node {
    uint32_t parent; /* The root's is 0. */
    uint32_t name;
    uint32_t end;   /* Just past its last descendant. */
    uint32_t depth; /* The root's is 0. */
    int64_t self;
    int64_t total;
};

struct tree {
    struct tree_node *nodes;
    uint32_t node_count; /* At least 1. */

    /* As displayed: distinct, in byte order, each followed by a NUL. Name 0 is the root's, and
     * empty. Some may be unused. */
    const struct bytes *names;
    uint32_t name_count;

    /* 0, or in a truncated tree the name "other", which stands last among the names and among
     * siblings. A function that is really called so has another number. */
    uint32_t other;
};

enum tree_ties {
    TREE_TIES_STAY, /* As in Pyroscope: all that equal the smallest kept total are kept. */
    TREE_TIES_CUT,  /* The first of them in pre-order are, so that the limit holds. */
};

/* Keeps the `max_nodes` nodes with the largest totals, by magnitude, besides the root. Under each
 * parent the rest fold into one leaf, `other`, so every total stays what it was. 0 keeps all.
 * The result borrows from `tree`, which must not be truncated already. */
bool tree_truncate(struct arena *arena, const struct tree *tree, size_t max_nodes,
                   enum tree_ties ties, struct tree *out, struct err *err) MUST_USE;

/* Two trees of one shape and one list of names: node i is the same path in both. */
struct tree_diff {
    struct tree left;
    struct tree right;
};

/* The union of two whole trees, with zeros where a side lacks a path, truncated by the larger
 * side of each node. The result borrows their names. */
bool tree_diff(struct arena *arena, const struct tree *left, const struct tree *right,
               size_t max_nodes, enum tree_ties ties, struct tree_diff *out, struct err *err)
    MUST_USE;

/* For code that makes trees: given nodes in pre-order with `parent` and `self`, fills in `end`,
 * `depth` and `total`. Fails with ERR_LIMIT when a total does not fit in 64 bits. */
bool tree_complete(struct tree *tree, struct err *err) MUST_USE;
