#include "bpf-agent/runtimes/cpython/line_table.h"

#define WORD_BYTES 2
#define NO_LINE_IN_3_10 0x80

/* From 3.11, an entry's first byte is 1, its kind in four bits, and its words less one in three.
 * No other byte of it has the top bit set. */
#define ENTRY_BIT 0x80
enum {
    KIND_ONE_LINE = 10, /* To 12, for 0 to 2 lines further. Lower kinds stay on their line. */
    KIND_NO_COLUMNS = 13,
    KIND_LONG = 14,
};

/* Pairs of a distance in bytes, and the lines that it is further on from there. */
static int64_t line_in_3_9(struct bytes table, int64_t line, int64_t offset)
{
    for (size_t i = 0; i + 1 < table.size && (offset -= table.data[i]) >= 0; i += 2)
        line += (int8_t)table.data[i + 1];
    return line;
}

/* Pairs of a size in bytes, and the lines that those are further on. */
static int64_t line_in_3_10(struct bytes table, int64_t line, int64_t offset)
{
    for (size_t i = 0; i + 1 < table.size; i += 2) {
        if (table.data[i + 1] != NO_LINE_IN_3_10)
            line += (int8_t)table.data[i + 1];
        if ((offset -= table.data[i]) < 0)
            return line;
    }
    return 0;
}

/* Six bits a byte, lowest first, with bit 6 set if more follow. The lowest bit is the sign. */
static int64_t signed_number(struct bytes in)
{
    int64_t value = 0;
    for (size_t i = 0; i < MIN(in.size, 6); i++) {
        value |= (int64_t)(in.data[i] & 63) << 6 * i;
        if (!(in.data[i] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static int64_t line_from_3_11(struct bytes table, int64_t line, int64_t offset)
{
    for (size_t i = 0; i < table.size; i++) {
        if (!(table.data[i] & ENTRY_BIT))
            continue;
        unsigned kind = table.data[i] >> 3 & 15;
        if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
            line += signed_number(bytes_slice(table, i + 1, SIZE_MAX));
        else if (kind >= KIND_ONE_LINE && kind < KIND_NO_COLUMNS)
            line += kind - KIND_ONE_LINE;
        if ((offset -= (int64_t)((table.data[i] & 7) + 1) * WORD_BYTES) < 0)
            return line;
    }
    return 0;
}

uint32_t cpython_line_at(unsigned minor, struct bytes table, uint32_t first_line,
                         int32_t instruction)
{
    int64_t line;
    if (instruction < 0) /* It has not begun. */
        line = first_line;
    else if (minor == 9)
        line = line_in_3_9(table, first_line, instruction);
    else if (minor == 10)
        line = line_in_3_10(table, first_line, (int64_t)instruction * WORD_BYTES);
    else
        line = line_from_3_11(table, first_line, instruction);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
