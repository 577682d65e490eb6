/* flame.h: trees in the encodings of Pyroscope's clients. No I/O.
 *
 * A flame graph is a list of levels, each with its nodes from left to right. A node is its gap
 * from the previous one, its total and its self, once for each side, and then its name's index:
 *
 *     a=1  a;b=2  c=3     names total c a b     [0 6 0 0]  [0 3 1 2  0 3 3 1]  [1 2 2 3]
 */
#pragma once

#include "common/base/buffer.h"
#include "common/profile/tree.h"
#include "common/profile/type.h"

struct flame {
    struct bytes *names;
    size_t name_count;
    int64_t *values;
    size_t *level_starts; /* Into `values`, and one more for the end. */
    size_t level_count;
    size_t side_count;
    int64_t side_totals[2];
    int64_t total; /* Of both sides. */
    int64_t max_self;
};

/* Both truncate to `max_nodes`, unless it is 0. The result borrows the trees' names. */
bool flame_of_tree(struct arena *arena, const struct tree *tree, size_t max_nodes,
                   struct flame *out, struct err *err) MUST_USE;
bool flame_of_diff(struct arena *arena, const struct tree *left, const struct tree *right,
                   size_t max_nodes, struct flame *out, struct err *err) MUST_USE;

/* Appends a querier.v1.FlameGraph or FlameGraphDiff as field `number`. */
void flame_put_message(struct buffer *out, uint32_t number, const struct flame *flame);

/* Appends the JSON object that Pyroscope calls a flamebearer profile, with no timeline. */
void flame_put_json(struct buffer *out, const struct flame *flame, const struct profile_type *type);

/* The same up to "timeline": the caller appends the other members, and the closing brace. */
void flame_open_json(struct buffer *out, const struct flame *flame,
                     const struct profile_type *type);

/* Appends the tree, truncated, as PROFILE_FORMAT_TREE has it. */
bool flame_put_tree(struct buffer *out, const struct tree *tree, size_t max_nodes, struct err *err)
    MUST_USE;
