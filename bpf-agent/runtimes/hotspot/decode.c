#include "bpf-agent/runtimes/hotspot/decode.h"

#include "common/base/reader.h"

#define LONG_LINE_ENTRY 0xff
#define MAX_LOOP_BYTES 65536

/* A byte below 192 ends a number, as does the fifth, and each weighs 64 times the one before.
 * From version 20 on, every byte is stored one higher, so that none is 0. */
static bool read_number(struct reader *r, unsigned version, uint32_t *out)
{
    uint32_t value = 0, excess = version >= 20;
    uint8_t byte = UINT8_MAX;
    for (unsigned shift = 0; shift <= 24 && byte >= 192; shift += 6) {
        if (!reader_byte(r, &byte) || byte < excess)
            return false;
        value += (byte - excess) << shift;
    }
    *out = value;
    return true;
}

bool hotspot_decode_scope(struct bytes in, unsigned version, struct hotspot_raw_scope *out)
{
    struct reader r = reader_of(in);
    if (!read_number(&r, version, &out->caller) || !read_number(&r, version, &out->method) ||
        !read_number(&r, version, &out->bytecode))
        return false;
    /* 0 stands for the method's entry, before its first bytecode. */
    out->bytecode -= out->bytecode > 0;
    return out->method > 0;
}

struct line_entry {
    uint32_t bytecode;
    uint32_t line;
};

/* An entry is one byte, with five bits to add to the index and three to add to the line, or else
 * two signed numbers. False at the table's end, or where it is damaged. */
static bool next_line(struct reader *r, unsigned version, struct line_entry *entry, bool *ended)
{
    uint8_t byte;
    if (!reader_byte(r, &byte))
        return false;
    *ended = !byte;
    uint32_t bytecodes = byte >> 3, lines = byte & 7;
    if (byte == LONG_LINE_ENTRY) {
        if (!read_number(r, version, &bytecodes) || !read_number(r, version, &lines))
            return false;
        bytecodes = (uint32_t)zigzag_decode(bytecodes);
        lines = (uint32_t)zigzag_decode(lines);
    }
    entry->bytecode += bytecodes;
    entry->line += lines;
    return !*ended;
}

struct bytes hotspot_line_table(struct bytes in, unsigned version)
{
    struct reader r = reader_of(in);
    struct line_entry entry = {0};
    bool ended = false;
    while (next_line(&r, version, &entry, &ended))
        continue;
    return bytes_slice(in, 0, ended ? in.size - reader_left(&r) : 0);
}

uint32_t hotspot_line(struct bytes table, unsigned version, uint32_t bytecode)
{
    struct reader r = reader_of(table);
    struct line_entry entry = {0}, best = {0};
    bool ended = false;
    /* Entries are in no order. */
    while (next_line(&r, version, &entry, &ended)) {
        if (entry.bytecode <= bytecode && entry.bytecode >= best.bytecode)
            best = entry;
        if (entry.bytecode == bytecode)
            break;
    }
    return best.line <= UINT16_MAX ? best.line : 0;
}

#define PUSH_BP "\x55"
#define POP_BP "\x5d"
#define POP_DX "\x5a"
#define JUMP "\xe9"
#define RETURN "\xc3"

/* Where `sub rsp, size` ends in the code, or 0. */
static size_t end_of_allocation(struct bytes code, uint32_t size)
{
    const uint8_t narrow[] = {0x48, 0x83, 0xec, size};
    const uint8_t wide[] = {0x48, 0x81, 0xec, size, size >> 8, size >> 16, size >> 24};
    size_t at = bytes_find(code, (struct bytes){wide, sizeof wide});
    if (at != SIZE_MAX)
        return at + sizeof wide;
    at = size <= INT8_MAX ? bytes_find(code, (struct bytes){narrow, sizeof narrow}) : SIZE_MAX;
    return at != SIZE_MAX ? at + sizeof narrow : 0;
}

/* A frame is made in one of two ways, after any checks and probes of the stack:
 *
 *     push rbp                 sub rsp, size - 8
 *     [mov rbp, rsp]           mov [rsp + size - 16], rbp
 *     [sub rsp, size - 16]
 */
enum hotspot_shape hotspot_prologue_shape(struct hotspot_instructions code, uint32_t frame_bytes)
{
    size_t end = end_of_allocation(code.before, frame_bytes - 8);
    if (end)
        return end == code.before.size ? SHAPE_UNSAVED : SHAPE_WHOLE;
    if (end_of_allocation(code.before, frame_bytes - 16))
        return SHAPE_WHOLE;
    if (bytes_has_suffix(code.before, BYTES(PUSH_BP)) ||
        bytes_has_suffix(code.before, BYTES(PUSH_BP "\x48\x8b\xec")))
        return SHAPE_PUSHED;
    /* The smallest frame is whole after the push, which follows the probe's last byte. */
    if (frame_bytes == 16 && bytes_find(code.before, BYTES("\xff" PUSH_BP)) != SIZE_MAX)
        return SHAPE_PUSHED;
    return SHAPE_BARE;
}

/* The length of an instruction that may stand between a frame's end and the return, or 0. */
static size_t check_bytes(struct bytes code)
{
    static const struct {
        struct bytes start;
        size_t size;
    } checks[] = {
        {BYTES_INIT("\x49\x3b\x67"), 4},     /* cmp rsp, [r15 + poll] */
        {BYTES_INIT("\x49\x3b\xa7"), 7},     /* the same, further away */
        {BYTES_INIT("\x0f\x87"), 6},         /* ja */
        {BYTES_INIT("\x4d\x8b\x97"), 7},     /* mov r10, [r15 + poll] */
        {BYTES_INIT("\x41\x85\x02"), 3},     /* test [r10], eax */
        {BYTES_INIT("\x49\x83\x7f\x08"), 5}, /* cmp [r15 + exception], 0 */
        {BYTES_INIT("\x49\x81\x7f\x08"), 8}, /* the same, with a long 0 */
        {BYTES_INIT("\x0f\x85"), 6},         /* jne */
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (bytes_has_prefix(code, checks[i].start))
            return checks[i].size;
    return 0;
}

/* Whether the code returns, or leaves for the handler of exceptions, without touching SP. */
static bool only_leaves(struct bytes code, bool has_popped)
{
    if (has_popped &&
        (bytes_has_prefix(code, BYTES(JUMP)) || bytes_has_prefix(code, BYTES(POP_DX))))
        return true;
    for (size_t size; (size = check_bytes(code));)
        code = bytes_slice(code, size, SIZE_MAX);
    return bytes_has_prefix(code, BYTES(RETURN));
}

/* add rsp, size; pop rbp */
static bool ends_in_release(struct bytes code)
{
    return bytes_has_suffix(code, BYTES(POP_BP)) &&
           (bytes_has_prefix(bytes_slice(code, code.size - 5, SIZE_MAX), BYTES("\x48\x83\xc4")) ||
            bytes_has_prefix(bytes_slice(code, code.size - 8, SIZE_MAX), BYTES("\x48\x81\xc4")));
}

enum hotspot_shape hotspot_epilogue_shape(struct hotspot_instructions code)
{
    if (bytes_has_prefix(code.after, BYTES(POP_BP)) &&
        only_leaves(bytes_slice(code.after, 1, SIZE_MAX), true))
        return SHAPE_PUSHED;
    return only_leaves(code.after, ends_in_release(code.before)) ? SHAPE_BARE : SHAPE_UNKNOWN;
}

size_t hotspot_loop_tail_bytes(struct bytes code)
{
    /* test [register], eax */
    size_t poll = bytes_has_prefix(code, BYTES("\x41"));
    if (code.size < poll + 2 || code.data[poll] != 0x85 || code.data[poll + 1] > 7)
        return 0;
    for (size_t at = poll + 2; at + 2 <= code.size; at++) {
        const uint8_t *jump = code.data + at;
        if ((jump[0] == 0xeb || jump[0] >> 4 == 7) && (int8_t)jump[1] <= -(int)(at + 2))
            return at + 2;
        size_t end = jump[0] == 0xe9 ? at + 5 : jump[0] == 0x0f && jump[1] >> 4 == 8 ? at + 6 : 0;
        int32_t distance;
        if (!end || end > code.size)
            continue;
        memcpy(&distance, code.data + end - sizeof distance, sizeof distance);
        if (distance <= -(int)end && distance >= -MAX_LOOP_BYTES)
            return end;
    }
    return 0;
}

bool hotspot_adapter_has_saved_sp(struct bytes after)
{
    size_t copy = bytes_find(after, BYTES("\x4c\x8b\xec"));          /* mov r13, rsp */
    size_t above = bytes_find(after, BYTES("\x4c\x8d\x6c\x24\x08")); /* lea r13, [rsp + 8] */
    return bytes_find(after, BYTES("\xff\xe1")) < MIN(copy, above);  /* jmp rcx */
}

bool hotspot_ends_in_call(struct bytes code)
{
    if (code.size >= 5 && code.data[code.size - 5] == 0xe8)
        return true;
    /* Through a register or memory: 0xff, a byte that holds 2 in its middle, and an operand. */
    static const uint8_t sizes[] = {2, 3, 4, 6, 7};
    for (size_t i = 0; i < COUNT_OF(sizes) && sizes[i] <= code.size; i++) {
        const uint8_t *call = code.data + code.size - sizes[i];
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && (call[1] < 0xc0 || sizes[i] == 2))
            return true;
    }
    return false;
}
