/* pprof_write.h: a set of stacks as a pprof message with one sample type, not compressed.
 *
 * Files, lines, start lines and inlining come out as they went in. An unnamed frame gets the name
 * that trees show, and keeps its address and binary, so that pprof can still symbolize it. */
#pragma once

#include "common/profile/stack_set.h"
#include "common/profile/type.h"

struct pprof_header {
    struct profile_type type;
    int64_t time_ns;
    int64_t duration_ns;
    int64_t period;
    const struct labels *sample_labels; /* Optional: for each of the samples, written as text. */
};

/* Appends to `out`, and takes scratch memory from its arena. Fails with the arena's error. */
bool pprof_write(struct buffer *out, const struct stack_set *set, const struct pprof_header *header,
                 struct err *err) MUST_USE;
