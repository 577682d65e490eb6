#include "common/profile/unnamed.h"

#include <inttypes.h>

#include "common/base/reader.h"

void unnamed_encode(const struct unnamed *unnamed, struct buffer *out)
{
    buffer_byte(out, 0xff);
    buffer_byte(out, (uint8_t)unnamed->address_kind);
    buffer_u64(out, __builtin_bswap64(unnamed->address));
    buffer_sized(out, unnamed->build_id);
    buffer_append(out, unnamed->binary);
}

bool unnamed_decode(struct bytes name, struct unnamed *out)
{
    struct reader r = reader_of(bytes_slice(name, 1, name.size));
    uint8_t kind;
    uint64_t address;
    if (!name_is_unnamed(name) || !reader_byte(&r, &kind) || !reader_u64(&r, &address) ||
        !reader_sized(&r, &out->build_id))
        return false;
    out->binary = (struct bytes){r.at, reader_left(&r)};
    out->address = __builtin_bswap64(address);
    out->address_kind = kind;
    return true;
}

static struct bytes base_name(struct bytes path)
{
    struct bytes name = path;
    while (path.size)
        name = bytes_split(&path, '/');
    return name;
}

bool name_display(struct arena *arena, struct bytes name, struct bytes *out)
{
    struct unnamed unnamed;
    if (!unnamed_decode(name, &unnamed)) {
        *out = name_is_unnamed(name) ? BYTES("[unknown]") : name;
        return true;
    }
    struct bytes binary = base_name(unnamed.binary);
    if (!unnamed.address && unnamed.address_kind == ADDRESS_NONE) {
        *out = binary.size ? binary : BYTES("[unknown]");
        return true;
    }
    struct buffer text = {.arena = arena};
    buffer_append(&text, binary);
    buffer_printf(&text, "%s0x%" PRIx64, binary.size ? "+" : "", unnamed.address);
    *out = buffer_bytes(&text);
    return !text.failed;
}
