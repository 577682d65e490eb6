/* go_stacks.h: gives back their callers to stacks that Go's runtime cut short.
 *
 * The runtime keeps the 32, 64 or 128 frames nearest the leaf, so a deeper stack shows up as a
 * false root of the flame graph. Its outermost frames usually occur, line for line, inside other
 * stacks of the same profile. For as long as all of those agree on the next caller, it is added.
 * Values and leaves never change. */
#pragma once

#include "common/profile/batch.h"

struct go_stacks {
    const uint32_t *depths; /* Of each sample, in frames. */
    size_t cut_depth;       /* A stack at least this deep may have been cut. */
    size_t max_depth;       /* None is extended beyond this. */
};

/* From the most pprof locations that any one stack has. SIZE_MAX if no runtime's limit fits. */
size_t go_stacks_cut_depth(size_t most_locations, bool is_cpu);

/* Costs one look at the depths when nothing was cut. False when the arena refuses. */
bool go_stacks_repair(struct batch *batch, struct profile *profile, const struct go_stacks *stacks)
    MUST_USE;
