/* flamebearer.h: reads back the JSON of one flame graph, as flame.h writes it. */
#pragma once

#include "common/formats/limits.h"
#include "common/profile/batch.h"

/* Whether `text` is a JSON object with the member "flamebearer". */
bool flamebearer_detect(struct arena *arena, struct bytes text);

/* Appends one profile. Fails with ERR_INVALID, ERR_LIMIT or the arena's error. */
bool flamebearer_read(struct batch *batch, struct bytes text, const struct decode_limits *limits,
                      struct err *err) MUST_USE;
