/* merge_pass.h: one attempt of a merge: all the rows of a range into one dataset. */
#pragma once

#include "common/block/merge.h"

/* Appends at most one dataset to *out, in `arena`. Fails with ERR_LIMIT when it is too large. */
bool merge_pass(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
                const struct merge_options *options, struct encoded_datasets *out, struct err *err);
