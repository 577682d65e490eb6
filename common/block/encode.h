/* encode.h: turns a request's profiles into datasets, one for each service. */
#pragma once

#include "common/block/object.h"
#include "common/profile/batch.h"

/* Every profile must have its service_name label, a time that is not negative, and its identity.
 * Samples whose values are all zero are left out, and so are profiles that have no others, so
 * there may be no dataset at all. The results come in service order and live wholly in `arena`,
 * which may be another than the batch's. Fails with ERR_INVALID when a profile's total does not
 * fit in 64 bits. */
bool encode_batch(struct arena *arena, const struct batch *batch, const char *tenant,
                  struct encoded_datasets *out, struct err *err);
