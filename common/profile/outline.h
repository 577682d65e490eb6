/* outline.h: a call tree cut down to a few thousand nodes, so that it can be counted many times
 * over: once for each pod and window. Every stack falls into exactly one node.
 *
 * The costly paths are kept as they are. A stack that leaves them counts at a tip: a leaf below
 * the last kept frame, named after the stack's own last frame. Where that pair is too small it
 * counts at the root's tip of that name, so that a function's self is right however widely it is
 * spread. What is left goes to a tip without a name.
 *
 *     uint32_t place = OUTLINE_ROOT;
 *     for each frame, root first:
 *         place = outline_step(&index, place, name = outline_name(&index, frame));
 *     counts[outline_slot(&index, place, name)] += value;
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/intern.h"
#include "common/profile/tree.h"

#define OUTLINE_ROOT 0
#define OUTLINE_MIN_NODES 16
#define OUTLINE_MAX_NODES 65536

/* In pre-order. */
struct outline_node {
    uint32_t parent;
    uint32_t name;
    uint32_t end; /* Just past its last descendant. */
    bool is_tip;
};

struct outline {
    struct outline_node *nodes;
    uint32_t node_count;
    struct bytes *names; /* Name 0 is empty. Each is followed by a NUL. */
    uint32_t name_count;
};

/* Keeps what has the largest share of either tree. The result lives wholly in `arena`. */
bool outline_make(struct arena *arena, const struct tree *left, const struct tree *right,
                  size_t max_nodes, struct outline *out, struct err *err) MUST_USE;

/* Between the frontend and a backend. Decoding fails with ERR_INVALID on malformed bytes. */
void outline_encode(const struct outline *outline, struct buffer *out);
bool outline_decode(struct arena *arena, struct bytes encoded, struct outline *out, struct err *err)
    MUST_USE;

struct outline_index {
    const struct outline *outline;
    struct intern names;
    struct intern edges; /* Numbered as the nodes are. */
};

/* Fails with ERR_INVALID if a name, or a name among siblings, comes twice. */
bool outline_index_init(struct outline_index *index, struct arena *arena,
                        const struct outline *outline, struct err *err) MUST_USE;

/* 0 for a name that the outline does not have. */
uint32_t outline_name(const struct outline_index *index, struct bytes name);

/* Whether a stack has left the kept paths. Further steps then change nothing. */
static inline bool outline_has_left(uint32_t place)
{
    return place >= OUTLINE_MAX_NODES;
}

uint32_t outline_step(const struct outline_index *index, uint32_t place, uint32_t name);
uint32_t outline_slot(const struct outline_index *index, uint32_t place, uint32_t last_name);

/* Adds a tree's selves to `values`, which has an entry for each node of the outline. */
bool outline_count(struct arena *arena, const struct outline *outline, const struct tree *tree,
                   double *values, struct err *err) MUST_USE;
