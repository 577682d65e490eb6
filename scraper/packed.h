/* packed.h: label sets as compact bytes, for the many that are kept for long and seldom read. */
#pragma once

#include "common/base/reader.h"
#include "common/profile/labels.h"

void packed_put(struct buffer *out, struct labels labels);

/* Takes the next set that packed_put() wrote. The result borrows the bytes. False at their end, or
 * when the arena refuses. */
bool packed_next(struct reader *packed, struct arena *arena, struct labels *out) MUST_USE;
