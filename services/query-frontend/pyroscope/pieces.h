/* pieces.h: the messages of types.v1 that several responses hold. Each is appended as field
 * `number`. */
#pragma once

#include "common/formats/wire.h"
#include "common/profile/event.h"
#include "common/profile/labels.h"

void put_label(struct buffer *out, uint32_t number, const struct label *label);
void put_labels(struct buffer *out, uint32_t number, struct labels labels);

/* With the labels of its series that are not those of its group. */
void put_exemplar(struct buffer *out, uint32_t number, const struct event *event,
                  const struct labels *label_sets);

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
