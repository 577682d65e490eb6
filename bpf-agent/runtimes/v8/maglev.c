#include "bpf-agent/runtimes/v8/maglev.h"

#include "common/base/reader.h"

/* A relocation is one byte with a short step through the code, or else a mode, a step and data. */
#define TAG_BITS 2
#define TAG_HAS_MODE 3
#define SHORT_STEP_BITS 6

/* Counted from shapes->exit_place_mode. */
enum mode {
    MODE_PLACE,
    MODE_CALL,
    MODE_REASON,
    MODE_EXIT_ID,
    MODE_NODE_ID,
    MODE_LONG_STEP,
};

struct exit {
    uint64_t offset;
    struct v8_position position;
};

typedef VEC(struct exit) exits;

static bool read_exits(const struct v8_shapes *shapes, struct bytes relocations,
                       struct arena *scratch, exits *out)
{
    /* V8 writes them from the end backwards. */
    uint8_t *forwards = arena_alloc(scratch, relocations.size);
    if (!forwards)
        return false;
    for (size_t i = 0; i < relocations.size; i++)
        forwards[i] = relocations.data[relocations.size - 1 - i];
    struct reader r = reader_of((struct bytes){forwards, relocations.size});
    uint64_t offset = 0, long_step;
    uint32_t value, place = V8_NO_PLACE;
    for (uint8_t first, step; reader_byte(&r, &first);) {
        int mode = (first >> TAG_BITS) - shapes->exit_place_mode;
        if ((first & TAG_HAS_MODE) != TAG_HAS_MODE) {
            offset += first >> TAG_BITS;
        } else if (mode == MODE_LONG_STEP) {
            if (!reader_varint(&r, &long_step))
                return false;
            offset += long_step << SHORT_STEP_BITS;
        } else {
            if (!reader_byte(&r, &step))
                return false;
            offset += step;
            if (mode < MODE_PLACE)
                continue;
            if (mode == MODE_REASON ? !reader_byte(&r, &step) : !reader_u32(&r, &value))
                return false;
            if (mode == MODE_PLACE)
                place = value;
            else if (mode == MODE_CALL &&
                     !VEC_PUSH(scratch, out, (struct exit){offset, {place, value}}))
                return false;
        }
    }
    return true;
}

static const struct exit *exit_at(const exits *all, uint64_t offset)
{
    size_t low = 0, high = all->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (all->items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < all->count && all->items[low].offset == offset ? &all->items[low] : NULL;
}

static uint64_t number_at(struct bytes in, size_t at, size_t size)
{
    struct bytes field = bytes_slice(in, at, at + size);
    uint64_t value = 0;
    if (field.size)
        memcpy(&value, field.data, field.size);
    return le64toh(value);
}

/* An entry has the call's return address, then if any has an exit that exit's number and its offset
 * plus 1, then what the collector needs. */
struct safepoints {
    uint64_t count;
    bool has_exits;
    size_t offset_bytes, number_bytes, entry_bytes;
};

static struct safepoints safepoints_of(const struct v8_shapes *shapes, struct bytes head)
{
    uint64_t sizes = number_at(head, shapes->safepoint_count_at + 4u, 4);
    struct safepoints table = {number_at(head, shapes->safepoint_count_at, 4), sizes & 1,
                               sizes >> 4 & 7, sizes >> 7 & 7};
    table.entry_bytes = table.offset_bytes + 1 + (sizes >> 1 & 7) +
                        (table.has_exits ? table.number_bytes + table.offset_bytes : 0);
    return table;
}

uint64_t v8_safepoints_bytes(const struct v8_shapes *shapes, struct bytes head)
{
    struct safepoints table = safepoints_of(shapes, head);
    return V8_SAFEPOINTS_HEAD_BYTES + table.count * table.entry_bytes;
}

struct search {
    uint64_t offset;
    uint64_t ends[2]; /* Of the instructions that gave the positions. */
    struct v8_position positions[2];
};

static void consider(struct search *search, uint64_t end, const struct exit *exit)
{
    bool is_after = end > search->offset;
    if (exit && (is_after ? end < search->ends[1] : end > search->ends[0])) {
        search->ends[is_after] = end;
        search->positions[is_after] = exit->position;
    }
}

bool v8_maglev_around(const struct v8_shapes *shapes, const struct v8_maglev *code, uint64_t offset,
                      bool is_call, struct arena *scratch, struct v8_position out[2])
{
    exits all = {0};
    if (v8_safepoints_bytes(shapes, code->safepoints) > code->safepoints.size ||
        !read_exits(shapes, code->relocations, scratch, &all))
        return false;
    const struct v8_position nowhere = {V8_NO_PLACE, V8_NOT_INLINED};
    struct search search = {offset, {0, UINT64_MAX}, {nowhere, nowhere}};
    /* In code that is thrown away, a call returns to its exit. */
    if (is_call)
        consider(&search, offset + 1, exit_at(&all, offset + 1));

    struct safepoints table = safepoints_of(shapes, code->safepoints);
    for (uint64_t i = 0; table.has_exits && i < table.count; i++) {
        size_t at = V8_SAFEPOINTS_HEAD_BYTES + i * table.entry_bytes;
        size_t exit_field = at + table.offset_bytes + table.number_bytes;
        consider(&search, number_at(code->safepoints, at, table.offset_bytes),
                 exit_at(&all, number_at(code->safepoints, exit_field, table.offset_bytes) - 1));
    }
    /* Other bytes may look like a conditional jump, but they will not lead exactly to an exit. */
    const uint8_t *in = code->instructions.data;
    for (size_t at = 0; at + 6 <= code->instructions.size; at++) {
        if (in[at] != 0x0f || in[at + 1] >> 4 != 8)
            continue;
        uint64_t end = code->instructions_offset + at + 6;
        consider(&search, end, exit_at(&all, end + number_at(code->instructions, at + 2, 4)));
    }
    out[0] = search.positions[is_call && search.ends[1] == offset + 1];
    out[1] = search.positions[1];
    return true;
}
