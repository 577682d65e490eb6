/* pgo.h: cuts stacks down to what Go's compiler reads for profile-guided optimisation, which is
 * the calls next to each sample's leaf. The total does not change. */
#pragma once

#include "common/profile/stack_set.h"

/* Keeps the `keep_locations` leaf-most locations of each stack, or all if it is 0. A location is
 * a frame with those inlined into it. `aggregate_callees` drops the line of each leaf. Stacks that
 * become equal are added up. After a failure the set is only fit to be dropped. */
bool pgo_reduce(struct stack_set *set, uint32_t keep_locations, bool aggregate_callees,
                struct err *err) MUST_USE;
