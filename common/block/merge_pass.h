/* merge_pass.h: one attempt of a merge: all the rows of a range into one dataset. */
#pragma once

#include "common/block/merge.h"

/* Appends at most one dataset to *out, in `arena`. Fails with ERR_LIMIT when it is too large,
 * and then sets *crowded if it ran out of memory with most of it spent on open sources. */
bool merge_pass(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
                const struct merge_options *options, struct encoded_datasets *out, bool *crowded,
                struct err *err);
