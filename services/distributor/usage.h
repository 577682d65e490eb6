/* usage.h: the pipeline's step for usage groups, their quotas, and write-path sampling.
 *
 * Sampling leaves marks, as series labels, so that every answer that it affects can say so:
 *
 *     __sampling__="0.1"      a profile that was kept, and its chance
 *     __sampling__="quota"    one of the few that pass a quota which is used up
 *     __sampled__="true"      a loser's totals, without stacks (keep_stripped_profiles)
 *     __sampled__="dropped"   a loser; its values mean nothing
 */
#pragma once

#include "services/distributor/pipeline.h"

#define LABEL_SAMPLING BYTES("__sampling__")
#define LABEL_SAMPLED BYTES("__sampled__")

struct sampling {
    double probability;
    bool lost;
    bool past_quota;
};

/* Fails with ERR_RATE if one of the profile's groups has used up its quota. The draw is the
 * identity's, so a retry has the same luck on any distributor. */
bool usage_weigh(struct pipeline *self, const struct profile *profile, size_t size_bytes,
                 struct sampling *out, struct err *err) MUST_USE;

/* Marks the profile, and strips it if it lost. */
bool usage_apply_sampling(struct pipeline *self, struct sampling sampling, struct profile *profile,
                          struct err *err) MUST_USE;
