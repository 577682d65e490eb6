/* jfr_stacks.h: turns a chunk's stack traces into the batch's stacks. Each trace, frame and method
 * is converted once, when an event first uses it. Private to the JFR reader. */
#pragma once

#include "common/formats/jfr_chunk.h"

/* Start with {.chunk = chunk}. */
struct jfr_stacks {
    struct jfr_chunk *chunk;
    struct jfr_map stacks; /* By trace. */
    struct jfr_map frames; /* By line and method. */
    struct jfr_map names;  /* By method. */
    struct jfr_map kinds;  /* By type of frame. */
    VEC(uint32_t) trace;   /* Leaf first. */
    struct buffer name;
};

/* `field` is the event's reference to a trace, or NULL. A null trace gives the root. */
bool jfr_stack(struct jfr_stacks *stacks, const struct jfr_field *field, uint64_t key,
               uint32_t *node) MUST_USE;
