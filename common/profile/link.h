/* link.h: the sample labels by which SDKs name a span or a trace. Each value is nearly unique, so
 * it is kept beside its sample and not in a label set. */
#pragma once

#include "common/profile/labels.h"

enum link_label {
    LINK_OTHER_LABEL,
    LINK_MALFORMED, /* Not hexadecimal of the right length. */
    LINK_TAKEN,
};

/* Writes the ID to whichever of the two the label names. */
enum link_label link_take(const struct label *label, uint8_t trace_id[16], uint8_t span_id[8]);
