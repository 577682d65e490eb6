/* viewed_file.h: a profile file as one tree for each of its types. No I/O.
 * It reads what format.h detects, and the JSON that /pyroscope/render gives. */
#pragma once

#include "common/formats/limits.h"
#include "common/profile/batch.h"
#include "common/profile/tree.h"

struct viewed_type {
    struct bytes name; /* The sample type; "mutex:delay" if an earlier one has taken that. */
    struct profile_type type;
};

/* It must not move once it is read. */
struct viewed_file {
    struct batch batch;
    VEC(struct viewed_type) types; /* At least one. */
};

/* The file lives in `arena`, and borrows `content`. Fails as format_read() does. */
bool viewed_file_read(struct viewed_file *file, struct arena *arena, struct bytes content,
                      const struct decode_limits *limits, struct err *err) MUST_USE;

/* NULL if it has no type of that name. */
const struct viewed_type *viewed_file_find(const struct viewed_file *file, struct bytes name);

bool viewed_file_tree(const struct viewed_file *file, const struct viewed_type *type,
                      struct tree *out, struct err *err) MUST_USE;
