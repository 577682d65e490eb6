/* pieces.h: the messages of types.v1 that several responses hold. Each is appended as field
 * `number`. */
#pragma once

#include "common/formats/wire.h"
#include "services/query-frontend/engine/engine.h"

void put_label(struct buffer *out, uint32_t number, const struct label *label);

/* A series' labels, in the order that the client named them. */
void put_group(struct buffer *out, uint32_t number, struct labels labels,
               struct text_list group_by);

/* With the labels of its series, derived ones included, that are not those of its group. */
void put_exemplar(struct buffer *out, uint32_t number, const struct event *event,
                  const struct labels *label_sets, struct bytes type_id);

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
