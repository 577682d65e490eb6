#include "bpf-agent/runtimes/v8/positions.h"

#include "common/base/reader.h"

/* A position's bits: one for "not in JavaScript", then the place and the call, each plus 1. */
#define PLACE_BITS 30
#define CALL_BITS 16
/* An inlined call is a position, the index of a function, and padding. */
#define CALL_BYTES 16
#define OPERAND_WIDTHS 3
#define BLOCK_SHIFT 16

static struct v8_position position_of(uint64_t raw)
{
    uint32_t place = raw >> 1 & ((1u << PLACE_BITS) - 1);
    uint32_t call = raw >> (1 + PLACE_BITS) & ((1u << CALL_BITS) - 1);
    return (struct v8_position){raw & 1 ? V8_NO_PLACE : place - 1, call - 1};
}

/* An entry is two differences from the one before. The first's sign only marks a statement. */
bool v8_position_at(struct bytes table, int64_t offset, struct v8_position *out, bool *is_last)
{
    struct reader r = reader_of(table);
    int64_t at = -1, step, move;
    uint64_t raw = 0;
    *is_last = true;
    while (reader_left(&r)) {
        if (!reader_zigzag(&r, &step) || !reader_zigzag(&r, &move) || step != (int32_t)step)
            return false;
        at += step < 0 ? ~step : step;
        if (at > offset) {
            *is_last = false;
            break;
        }
        raw += (uint64_t)move;
    }
    *out = position_of(raw);
    return true;
}

bool v8_inlined_call(struct bytes calls, uint32_t call, struct v8_position *caller,
                     uint32_t *function)
{
    struct reader r = reader_of(bytes_slice(calls, (size_t)call * CALL_BYTES, SIZE_MAX));
    uint64_t raw;
    if (!reader_u64(&r, &raw) || !reader_u32(&r, function))
        return false;
    *caller = position_of(raw);
    return true;
}

/* The table has the size of the prologue, then that of each bytecode's machine code. */
bool v8_bytecode_at(struct bytes table, struct bytes bytecode, struct bytes sizes, uint64_t offset,
                    int64_t *out)
{
    struct reader r = reader_of(table);
    size_t row = sizes.size / OPERAND_WIDTHS, next = 0;
    *out = -1;
    for (uint64_t size; reader_varint(&r, &size); offset -= size) {
        if (offset < size)
            return true;
        if (next >= bytecode.size)
            return false;
        *out = (int64_t)next;
        /* The bytecodes 0 and 1 are prefixes, which widen the next one's operands. */
        size_t width = bytecode.data[next] < OPERAND_WIDTHS - 1 ? bytecode.data[next++] + 1u : 0;
        if (next >= bytecode.size || bytecode.data[next] >= row)
            return false;
        next += sizes.data[width * row + bytecode.data[next]];
    }
    return false;
}

static bool add_block_starts(struct v8_lines *lines, uint32_t place)
{
    while (lines->before.count < place >> BLOCK_SHIFT)
        if (!VEC_PUSH(lines->arena, &lines->before, (uint32_t)lines->ends.count))
            return false;
    return true;
}

bool v8_lines_add(void *data, struct bytes characters, bool one_byte)
{
    struct v8_lines *lines = data;
    const uint8_t *in = characters.data;
    size_t count = one_byte ? characters.size : characters.size / 2;
    uint32_t previous = lines->after_return ? '\r' : 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t c = one_byte ? in[i] : in[2 * i] | in[2 * i + 1] << 8;
        if (UNLIKELY(c <= '\r' || c >> 1 == 0x2028 >> 1) &&
            (c >= '\r' || (c == '\n' && previous != '\r'))) {
            uint32_t place = lines->length + (uint32_t)i;
            if (lines->ends.count == V8_MAX_LINES || !add_block_starts(lines, place) ||
                !VEC_PUSH(lines->arena, &lines->ends, (uint16_t)place))
                return false;
        }
        previous = c;
    }
    lines->after_return = previous == '\r';
    lines->length += (uint32_t)count;
    return add_block_starts(lines, lines->length);
}

uint32_t v8_lines_find(const struct v8_lines *lines, uint32_t place)
{
    if (place > lines->length)
        return 0;
    size_t block = place >> BLOCK_SHIFT;
    size_t low = block ? lines->before.items[block - 1] : 0;
    size_t high = block < lines->before.count ? lines->before.items[block] : lines->ends.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (lines->ends.items[middle] < (uint16_t)place)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low + 1;
}
