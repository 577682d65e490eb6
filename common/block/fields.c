#include "common/block/fields.h"

void id_list_write(struct buffer *out, struct id_list list)
{
    buffer_varint(out, list.count);
    for (uint32_t i = 0, next = 0; i < list.count; next = list.items[i++] + 1)
        buffer_varint(out, list.items[i] - next);
}

bool id_list_read(struct arena *arena, const struct dataset *dataset, struct reader *r,
                  size_t bound, struct id_list *out, struct err *err)
{
    if (!count_read(r, &out->count) || out->count == 0)
        return dataset_damaged(dataset, "a list has a bad length", err);
    out->items = ARENA_ARRAY(arena, uint32_t, out->count);
    if (!out->items)
        return arena_error(arena, err);
    for (uint32_t i = 0, next = 0; i < out->count; next = out->items[i++] + 1) {
        uint32_t gap;
        if (!reader_index(r, bound - next, &gap))
            return dataset_damaged(dataset, "a list refers to something that is not there", err);
        out->items[i] = next + gap;
    }
    return true;
}

bool id_list_holds(struct id_list list, uint64_t id)
{
    uint32_t from = 0;
    for (uint32_t to = list.count; from < to;) {
        uint32_t middle = from + (to - from) / 2;
        if (list.items[middle] < id)
            from = middle + 1;
        else
            to = middle;
    }
    return from < list.count && list.items[from] == id;
}

void range_write(struct buffer *out, const struct dataset *dataset, struct time_range range)
{
    buffer_varint(out, (uint64_t)(range.from_ns - dataset->range.from_ns));
    buffer_varint(out, (uint64_t)(range.to_ns - range.from_ns));
}

bool range_read(struct reader *r, const struct dataset *dataset, struct time_range *out)
{
    uint64_t room = (uint64_t)(dataset->range.to_ns - dataset->range.from_ns);
    uint64_t start;
    uint64_t length;
    if (!reader_varint(r, &start) || !reader_varint(r, &length) || length == 0 || start > room ||
        length > room - start)
        return false;
    out->from_ns = dataset->range.from_ns + (int64_t)start;
    out->to_ns = out->from_ns + (int64_t)length;
    return true;
}

void range_extend(struct time_range *range, struct time_range other)
{
    if (range->from_ns == range->to_ns)
        *range = other;
    range->from_ns = MIN(range->from_ns, other.from_ns);
    range->to_ns = MAX(range->to_ns, other.to_ns);
}

int64_t common_factor(const int64_t *values, size_t count)
{
    uint64_t factor = 0;
    for (size_t i = 0; i < count && factor != 1; i++) {
        uint64_t rest = values[i] < 0 ? -(uint64_t)values[i] : (uint64_t)values[i];
        while (rest != factor && factor) {
            uint64_t remainder = rest % factor;
            rest = factor;
            factor = remainder;
        }
        factor = rest;
    }
    return factor > INT64_MAX ? 1 : (int64_t)factor;
}

bool skip_varints(struct reader *r, size_t count)
{
    for (uint64_t word; count >= sizeof word && reader_u64(r, &word);)
        count -= (~word >> 7 & 0x0101010101010101) * 0x0101010101010101 >> 56;
    for (uint8_t byte; count; count -= byte < 0x80)
        if (!reader_byte(r, &byte))
            return false;
    return true;
}
