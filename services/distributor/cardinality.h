/* cardinality.h: counts the distinct values that each label of each service has had in the present
 * hour of the clock. It keeps only hashes. Any thread may call.
 *
 * When its memory is full, values that it has no room for pass uncounted: it never drops a label
 * that is within its limit. */
#pragma once

#include "common/profile/labels.h"

struct cardinality;

/* NULL when out of memory. */
struct cardinality *cardinality_new(size_t memory_bytes);
void cardinality_free(struct cardinality *self);

/* Whether the value was seen this hour or is among the label's first `limit`. `service_key` is a
 * hash of the tenant and the service. */
bool cardinality_admit(struct cardinality *self, uint64_t service_key, const struct label *label,
                       int64_t limit, int64_t now_ns);
