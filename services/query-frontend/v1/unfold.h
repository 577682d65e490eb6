/* unfold.h: the graph that is drawn from a whole tree: top-down or turned over, from the root or
 * from one function, zoomed and truncated, with one side or two.
 *
 * Turning a tree over can multiply its size by its depth. So the graph is grown costliest node
 * first, and what is not drawn is never built. */
#pragma once

#include "common/profile/tree.h"

struct unfold_options {
    bool inverted;     /* Towards callers. */
    uint32_t function; /* A name: start from its outermost calls. 0 starts from everything. */

    /* The way to the node below which `max_nodes` is spent. */
    char *const *zoom;
    size_t zoom_count;
    size_t max_nodes; /* 0 keeps all. */

    /* With a base: what each side's totals are multiplied by before nodes are ranked. */
    double head_scale;
    double base_scale;
};

/* The trees are as in tree.h, except that inverted siblings come by descending total. */
struct unfolded {
    struct tree head;
    struct tree base; /* Of the same shape, or without nodes. */
    uint32_t zoomed;  /* The last node on the way that exists. */
};

/* `base` is NULL or has the shape of `head`: see tree_diff(). Both are whole, and have passed
 * tree_check_magnitude(). The result borrows the text of their names. */
bool tree_unfold(struct arena *arena, const struct tree *head, const struct tree *base,
                 const struct unfold_options *options, struct unfolded *out, struct err *err)
    MUST_USE;
