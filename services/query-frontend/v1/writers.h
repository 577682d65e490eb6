/* writers.h: a tree as a text file. Each appends to `out`, takes scratch memory from its arena,
 * and fails with that arena's error. The tree has passed tree_check_magnitude(). */
#pragma once

#include "common/base/buffer.h"
#include "common/profile/tree.h"

/* Formats without a root give this frame to what had no stack, so that totals stay whole. */
#define WRITER_NO_STACK "[no stack]"

struct writer_header {
    const char *title;
    const char *unit; /* "nanoseconds", "bytes" or another. */
};

/* The format has no escapes: in a name, `;` becomes `:` and a control character a space. */
bool folded_write(struct buffer *out, const struct tree *tree, struct err *err) MUST_USE;

/* Fails with ERR_INVALID on a negative value, which the format cannot hold. */
bool speedscope_write(struct buffer *out, const struct tree *tree, struct writer_header header,
                      struct err *err) MUST_USE;

/* What an SVG shows the change from, and what each side's values are multiplied by. */
struct svg_baseline {
    const struct tree *tree; /* Of the same shape. */
    double base_scale;
    double head_scale;
};

/* With a `base`, a frame is as wide as both sides together, and coloured by how it changed.
 * A frame narrower than a tenth of a pixel is not drawn. */
bool svg_write(struct buffer *out, const struct tree *tree, const struct svg_baseline *base,
               struct writer_header header, struct err *err) MUST_USE;
