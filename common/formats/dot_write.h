/* dot_write.h: a call graph for Graphviz, with labels in the manner of `go tool pprof -dot`.
 *
 * A box is a function, with its self and its total over the whole tree. An arrow is a call, and is
 * dotted if it only leads through functions that were left out. Recursion is counted once. */
#pragma once

#include "common/base/buffer.h"
#include "common/profile/tree.h"
#include "common/profile/type.h"

/* Draws the `max_nodes` functions that tree_call_graph() chooses, or all if it is 0. Appends to
 * `out`, and takes scratch memory from its arena. Fails with ERR_LIMIT or the arena's error. */
bool dot_write(struct buffer *out, const struct tree *tree, const struct profile_type *type,
               size_t max_nodes, struct err *err) MUST_USE;
