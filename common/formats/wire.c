#include "common/formats/wire.h"

/* wire_begin() left one byte for the size, so the content moves up to make room for more. */
void wire_end_long(struct buffer *out, size_t mark)
{
    size_t size = out->size - mark;
    uint8_t prefix[VARINT_MAX_BYTES];
    size_t extra = (size_t)(varint_put(prefix, size) - prefix) - 1;
    if (out->failed || !buffer_reserve(out, extra))
        return;
    memmove(out->data + mark + extra, out->data + mark, size);
    memcpy(out->data + mark - 1, prefix, extra + 1);
    out->size += extra;
}
