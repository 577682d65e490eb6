#include "scraper/packed.h"

void packed_put(struct buffer *out, struct labels labels)
{
    buffer_varint(out, labels.count);
    for (size_t i = 0; i < labels.count; i++) {
        buffer_sized(out, labels.items[i].name);
        buffer_sized(out, labels.items[i].value);
    }
}

bool packed_next(struct reader *packed, struct arena *arena, struct labels *out)
{
    uint64_t count;
    struct label *items;
    if (!reader_varint(packed, &count) || !(items = ARENA_ARRAY(arena, struct label, count)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!reader_sized(packed, &items[i].name) || !reader_sized(packed, &items[i].value))
            return false;
    *out = (struct labels){items, count};
    return true;
}
