#include "common/symbols/dwarf_lines.h"

#include <dwarf.h>

#include "common/base/reader.h"
#include "common/symbols/elf_file.h"

struct program {
    struct reader code;
    uint8_t instruction_bytes;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    struct bytes operand_counts;
};

struct machine {
    struct dwarf_line now; /* Its `start` is the address register. */
    struct dwarf_line row; /* The latest row, which lasts until the next. */
    bool begun;
    bool live;
};

enum step {
    STEP_ON,
    STEP_ROW,
    STEP_LAST_ROW,
    STEP_DAMAGED
};

static bool take_number(struct reader *in, size_t size, uint64_t *out)
{
    struct bytes raw;
    if (!size || size > 8 || !reader_take(in, size, &raw))
        return false;
    *out = elf_number(raw.data, size);
    return true;
}

static bool take_signed(struct reader *in, uint64_t *out)
{
    *out = 0;
    uint8_t byte;
    for (unsigned shift = 0; shift < 64 && reader_byte(in, &byte); shift += 7) {
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *out |= byte & 0x40 && shift < 57 ? UINT64_MAX << (shift + 7) : 0;
            return true;
        }
    }
    return false;
}

static bool read_header(struct bytes section, struct program *out)
{
    struct reader in = reader_of(section);
    uint64_t size, version;
    struct bytes part;
    if (!take_number(&in, 4, &size))
        return false;
    size_t offset_bytes = size == UINT32_MAX ? 8 : 4;
    if ((offset_bytes == 8 && !take_number(&in, 8, &size)) || !reader_take(&in, size, &part))
        return false;
    out->code = reader_of(part);
    if (!take_number(&out->code, 2, &version) || version < 2 || version > 5 ||
        !reader_take(&out->code, version == 5 ? 2 : 0, &part) ||
        !take_number(&out->code, offset_bytes, &size) || !reader_take(&out->code, size, &part))
        return false;
    in = reader_of(part);
    return reader_byte(&in, &out->instruction_bytes) &&
           reader_take(&in, version >= 4 ? 2 : 1, &part) &&
           reader_byte(&in, (uint8_t *)&out->line_base) && reader_byte(&in, &out->line_range) &&
           out->line_range && reader_byte(&in, &out->opcode_base) && out->opcode_base &&
           reader_take(&in, out->opcode_base - 1, &out->operand_counts);
}

static enum step step_extended(struct program *program, struct dwarf_line *now)
{
    struct bytes body;
    if (!reader_sized(&program->code, &body) || !body.size)
        return STEP_DAMAGED;
    struct reader operand = reader_of(bytes_slice(body, 1, SIZE_MAX));
    if (body.data[0] == DW_LNE_set_address && !take_number(&operand, body.size - 1, &now->start))
        return STEP_DAMAGED;
    return body.data[0] == DW_LNE_end_sequence ? STEP_LAST_ROW : STEP_ON;
}

static enum step step(struct program *program, uint8_t opcode, struct dwarf_line *now)
{
    struct reader *code = &program->code;
    uint64_t value = 0;
    bool read = true;
    if (opcode >= program->opcode_base) {
        unsigned special = opcode - program->opcode_base;
        now->start += (uint64_t)(special / program->line_range) * program->instruction_bytes;
        now->line += (uint32_t)(program->line_base + (int)(special % program->line_range));
        return STEP_ROW;
    }
    switch (opcode) {
    case 0:
        return step_extended(program, now);
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        read = reader_varint(code, &value);
        now->start += value * program->instruction_bytes;
        break;
    case DW_LNS_advance_line:
        read = take_signed(code, &value);
        now->line += (uint32_t)value;
        break;
    case DW_LNS_set_file:
        read = reader_index(code, UINT32_MAX, &now->file);
        break;
    case DW_LNS_const_add_pc:
        value = (255 - program->opcode_base) / program->line_range;
        now->start += value * program->instruction_bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        read = take_number(code, 2, &value);
        now->start += value;
        break;
    default:
        for (unsigned i = 0; read && i < program->operand_counts.data[opcode - 1]; i++)
            read = reader_varint(code, &value);
    }
    return read ? STEP_ON : STEP_DAMAGED;
}

static bool add_row(struct arena *arena, struct dwarf_line row, struct dwarf_lines *out)
{
    if (out->list.count) {
        struct dwarf_line *last = &out->list.items[out->list.count - 1];
        if (last->end == row.start && last->file == row.file && last->line == row.line) {
            last->end = row.end;
            return true;
        }
    }
    return VEC_PUSH(arena, &out->list, row);
}

bool dwarf_lines_read(struct arena *arena, struct bytes in, dwarf_code_check *is_code,
                      const void *data, struct dwarf_lines *out)
{
    static const struct machine initial = {.now = {.file = 1, .line = 1}};
    struct machine machine = initial;
    struct program program;
    if (!read_header(in, &program))
        return true;
    for (uint8_t opcode; reader_byte(&program.code, &opcode);) {
        enum step result = step(&program, opcode, &machine.now);
        if (result == STEP_DAMAGED)
            break;
        if (result == STEP_ON)
            continue;
        machine.row.end = machine.now.start;
        if (machine.live && machine.row.start < machine.row.end &&
            !add_row(arena, machine.row, out))
            return false;
        if (!machine.begun)
            machine.live = is_code(data, machine.now.start);
        machine.begun = true;
        machine.row = machine.now;
        if (result == STEP_LAST_ROW)
            machine = initial;
    }
    return true;
}
