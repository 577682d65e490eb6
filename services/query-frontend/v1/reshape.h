/* reshape.h: a whole tree made from another. The result replaces *tree, and lives in `arena`. */
#pragma once

#include "common/profile/tree.h"

/* A function that calls itself directly becomes one frame. Every self and total of a function
 * stays what it was, which would not hold if longer cycles were folded too. */
bool tree_fold_recursion(struct arena *arena, struct tree *tree, struct err *err) MUST_USE;

/* Keeps the stacks that begin with the names; or, if `inverted`, that end with them in reverse. */
bool tree_restrict(struct arena *arena, struct tree *tree, char *const *names, size_t count,
                   bool inverted, struct err *err) MUST_USE;
