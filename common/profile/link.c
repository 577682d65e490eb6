#include "common/profile/link.h"

enum link_label link_take(const struct label *label, uint8_t trace_id[16], uint8_t span_id[8])
{
    bool is_span =
        bytes_equal(label->name, BYTES("span_id")) || bytes_equal(label->name, BYTES("profile_id"));
    if (!is_span && !bytes_equal(label->name, BYTES("trace_id")))
        return LINK_OTHER_LABEL;
    uint8_t id[16];
    size_t size = is_span ? 8 : 16;
    if (!bytes_from_hex(label->value, id, size))
        return LINK_MALFORMED;
    memcpy(is_span ? span_id : trace_id, id, size);
    return LINK_TAKEN;
}
