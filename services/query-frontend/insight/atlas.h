/* atlas.h: the origins of one service's functions.
 *
 * A tree has only names, and "run" may be anybody's. Files and binaries tell more, but cost every
 * row. So they are learnt from a few profiles, and applied to a tree of any range. */
#pragma once

#include "common/profile/regex.h"
#include "common/profile/stack_set.h"
#include "services/query-frontend/insight/origin.h"

/* Start with the first three members, and {.arena = arena} in the next two. */
struct atlas {
    struct arena *arena;
    struct bytes service;
    const struct regex *own_code; /* For names and files. NULL leaves it to origin_of(). */

    struct intern libraries;
    struct intern keys; /* Hashes of names; and of paths, where they differ from their name. */
    VEC(struct origin) origins;
};

/* Keeps nothing of the set. Call it before placing anything. */
bool atlas_learn(struct atlas *atlas, const struct stack_set *set, struct err *err) MUST_USE;

/* Fills out[top], which stands for no stack, and the places of all the nodes below it. */
bool atlas_place(struct atlas *atlas, const struct tree *tree, uint32_t top, struct origin *out,
                 struct err *err) MUST_USE;
