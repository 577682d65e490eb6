#include "bpf-agent/unwind/cfi.h"

#include <dwarf.h>

#define MAX_REMEMBERED 8

/* What the System V ABI has a function keep for its caller. */
#define CALLEE_SAVED                                                                   \
    (1u << REGISTER_BX | 1u << REGISTER_BP | 1u << REGISTER_R12 | 1u << REGISTER_R13 | \
     1u << REGISTER_R14 | 1u << REGISTER_R15)

bool cfi_read_signed(struct reader *r, int64_t *out)
{
    uint64_t value = 0;
    uint8_t byte;
    for (unsigned shift = 0; shift < 64 && reader_byte(r, &byte);) {
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (byte < 0x80) {
            *out = (int64_t)(shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value);
            return true;
        }
    }
    return false;
}

bool cfi_read_fixed(struct reader *r, size_t size, bool is_signed, uint64_t *out)
{
    struct bytes b;
    if (!reader_take(r, size, &b))
        return false;
    uint64_t value = is_signed && b.data[size - 1] & 0x80 ? UINT64_MAX : 0;
    memcpy(&value, b.data, size);
    *out = value;
    return true;
}

static bool read_number(struct reader *r, uint8_t encoding, uint64_t *out)
{
    bool is_signed = encoding & DW_EH_PE_signed;
    switch (encoding & 7) {
    case DW_EH_PE_uleb128:
        return is_signed ? cfi_read_signed(r, (int64_t *)out) : reader_varint(r, out);
    case DW_EH_PE_udata2:
        return cfi_read_fixed(r, 2, is_signed, out);
    case DW_EH_PE_udata4:
        return cfi_read_fixed(r, 4, is_signed, out);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
        return reader_u64(r, out);
    default:
        return false;
    }
}

static uint64_t address_of(const struct reader *r, struct cfi_bytes in)
{
    return in.address + (in.bytes.size - reader_left(r));
}

bool cfi_read_pointer(struct reader *r, struct cfi_bytes in, uint8_t encoding, uint64_t *out)
{
    uint64_t here = address_of(r, in);
    if (!read_number(r, encoding, out))
        return false;
    if ((encoding & 0xf0) == DW_EH_PE_pcrel)
        *out += here;
    return (encoding & 0xf0) == DW_EH_PE_pcrel || (encoding & 0xf0) == DW_EH_PE_absptr;
}

static bool parse_extras(struct bytes letters, struct bytes extras, struct cfi_common *out)
{
    struct reader r = reader_of(extras);
    for (size_t i = 0; i < letters.size; i++) {
        uint8_t encoding;
        uint64_t ignored;
        switch (letters.data[i]) {
        case 'R':
            if (!reader_byte(&r, &out->address_encoding))
                return false;
            break;
        case 'L':
            if (!reader_byte(&r, &encoding))
                return false;
            break;
        case 'P':
            if (!reader_byte(&r, &encoding) || !read_number(&r, encoding, &ignored))
                return false;
            break;
        case 'S':
            out->is_signal_frame = true;
            break;
        default:
            return false;
        }
    }
    return true;
}

bool cfi_parse_common(struct cfi_bytes body, struct cfi_common *out)
{
    *out = (struct cfi_common){.address_encoding = DW_EH_PE_absptr};
    struct bytes rest = bytes_slice(body.bytes, 1, SIZE_MAX), sizes, extras;
    struct bytes letters = bytes_split(&rest, '\0');
    struct reader r = reader_of(rest);
    uint8_t version = body.bytes.size ? body.bytes.data[0] : 0;
    uint64_t return_column;
    if ((version != 1 && version != 3 && version != 4) ||
        (version == 4 && !reader_take(&r, 2, &sizes)) || !reader_varint(&r, &out->code_factor) ||
        !cfi_read_signed(&r, &out->data_factor) || !reader_varint(&r, &return_column) ||
        return_column != REGISTER_IP)
        return false;
    out->has_extras = letters.size > 0;
    if (out->has_extras && (letters.data[0] != 'z' || !reader_sized(&r, &extras) ||
                            !parse_extras(bytes_slice(letters, 1, SIZE_MAX), extras, out)))
        return false;
    return reader_take(&r, reader_left(&r), &out->program);
}

bool cfi_parse_function(struct cfi_bytes body, const struct cfi_common *common,
                        struct cfi_function *out)
{
    struct reader r = reader_of(body.bytes);
    struct bytes extras;
    if (!cfi_read_pointer(&r, body, common->address_encoding, &out->start) ||
        !read_number(&r, common->address_encoding, &out->size_bytes) ||
        (common->has_extras && !reader_sized(&r, &extras)))
        return false;
    out->program.address = address_of(&r, body);
    return reader_take(&r, reader_left(&r), &out->program.bytes);
}

/* While a program runs, a rule for an expression holds its offset in `programs` laid end to end.
 * Only the last row's expressions are copied. */
struct machine {
    const struct cfi_common *common;
    struct cfi_bytes programs[2];
    size_t running;
    struct reader r;
    uint64_t location;
    struct cfi_rules rules;
    struct cfi_rules initial;
    struct cfi_rules remembered[MAX_REMEMBERED];
    size_t remembered_count;
};

enum operand {
    PLAIN,
    FACTORED,
    SIGNED_FACTORED,
    NEGATED_FACTORED,
    EXPRESSION,
};

static bool read_operand(struct machine *m, enum operand operand, int32_t *out)
{
    int64_t value;
    if (operand == EXPRESSION) {
        struct bytes skipped;
        value = (m->running ? m->programs[0].bytes.size : 0) +
                (m->programs[m->running].bytes.size - reader_left(&m->r));
        if (!reader_sized(&m->r, &skipped))
            return false;
    } else if (operand == SIGNED_FACTORED ? !cfi_read_signed(&m->r, &value)
                                          : !reader_varint(&m->r, (uint64_t *)&value)) {
        return false;
    }
    int64_t factor = operand == PLAIN || operand == EXPRESSION ? 1 : m->common->data_factor;
    return !__builtin_mul_overflow(value, factor, out) &&
           (operand != NEGATED_FACTORED || !__builtin_sub_overflow(0, *out, out));
}

/* Rules for vector and other registers are of no use here. */
static bool set_rule(struct machine *m, uint64_t number, enum cfi_rule_kind kind, int32_t value)
{
    if (number < REGISTER_COUNT) {
        m->rules.kinds[number] = kind;
        m->rules.values[number] = value;
    }
    return true;
}

static bool read_rule(struct machine *m, enum cfi_rule_kind kind, enum operand operand)
{
    uint64_t number;
    int32_t value;
    return reader_varint(&m->r, &number) && read_operand(m, operand, &value) &&
           set_rule(m, number, kind, value);
}

static bool restore_rule(struct machine *m, uint64_t number)
{
    return number >= REGISTER_COUNT ||
           set_rule(m, number, m->initial.kinds[number], m->initial.values[number]);
}

static bool read_frame_register(struct machine *m)
{
    uint64_t number;
    if (!reader_varint(&m->r, &number))
        return false;
    m->rules.frame_register = MIN(number, REGISTER_COUNT);
    m->rules.frame_is_expression = false;
    return true;
}

static bool advance(struct machine *m, size_t size)
{
    uint64_t delta;
    if (!cfi_read_fixed(&m->r, size, false, &delta))
        return false;
    m->location += delta * m->common->code_factor;
    return true;
}

static bool run_instruction(struct machine *m, uint8_t code)
{
    uint64_t number = code & 0x3f;
    int32_t value;
    switch (code & 0xc0 ?: code) {
    case DW_CFA_nop:
        return true;
    case DW_CFA_advance_loc:
        m->location += number * m->common->code_factor;
        return true;
    case DW_CFA_advance_loc1:
        return advance(m, 1);
    case DW_CFA_advance_loc2:
        return advance(m, 2);
    case DW_CFA_advance_loc4:
        return advance(m, 4);
    case DW_CFA_set_loc:
        return cfi_read_pointer(&m->r, m->programs[m->running], m->common->address_encoding,
                                &m->location);
    case DW_CFA_offset:
        return read_operand(m, FACTORED, &value) && set_rule(m, number, CFI_AT_OFFSET, value);
    case DW_CFA_offset_extended:
        return read_rule(m, CFI_AT_OFFSET, FACTORED);
    case DW_CFA_offset_extended_sf:
        return read_rule(m, CFI_AT_OFFSET, SIGNED_FACTORED);
    case DW_CFA_GNU_negative_offset_extended:
        return read_rule(m, CFI_AT_OFFSET, NEGATED_FACTORED);
    case DW_CFA_val_offset:
        return read_rule(m, CFI_IS_OFFSET, FACTORED);
    case DW_CFA_val_offset_sf:
        return read_rule(m, CFI_IS_OFFSET, SIGNED_FACTORED);
    case DW_CFA_register:
        return read_rule(m, CFI_IN_REGISTER, PLAIN);
    case DW_CFA_expression:
        return read_rule(m, CFI_AT_EXPRESSION, EXPRESSION);
    case DW_CFA_val_expression:
        return read_rule(m, CFI_IS_EXPRESSION, EXPRESSION);
    case DW_CFA_restore:
        return restore_rule(m, number);
    case DW_CFA_restore_extended:
        return reader_varint(&m->r, &number) && restore_rule(m, number);
    case DW_CFA_undefined:
        return reader_varint(&m->r, &number) && set_rule(m, number, CFI_UNDEFINED, 0);
    case DW_CFA_same_value:
        return reader_varint(&m->r, &number) && set_rule(m, number, CFI_SAME, 0);
    case DW_CFA_remember_state:
        if (m->remembered_count == MAX_REMEMBERED)
            return false;
        m->remembered[m->remembered_count++] = m->rules;
        return true;
    case DW_CFA_restore_state:
        if (!m->remembered_count)
            return false;
        m->rules = m->remembered[--m->remembered_count];
        return true;
    case DW_CFA_def_cfa:
        return read_frame_register(m) && read_operand(m, PLAIN, &m->rules.frame_offset);
    case DW_CFA_def_cfa_sf:
        return read_frame_register(m) && read_operand(m, SIGNED_FACTORED, &m->rules.frame_offset);
    case DW_CFA_def_cfa_register:
        return read_frame_register(m);
    case DW_CFA_def_cfa_offset:
        return read_operand(m, PLAIN, &m->rules.frame_offset);
    case DW_CFA_def_cfa_offset_sf:
        return read_operand(m, SIGNED_FACTORED, &m->rules.frame_offset);
    case DW_CFA_def_cfa_expression:
        m->rules.frame_is_expression = true;
        return read_operand(m, EXPRESSION, &m->rules.frame_expression);
    case DW_CFA_GNU_args_size:
        return reader_varint(&m->r, &number);
    default:
        return false;
    }
}

static bool run_program(struct machine *m, size_t index, uint64_t address)
{
    m->running = index;
    m->r = reader_of(m->programs[index].bytes);
    for (uint8_t code; m->location <= address && reader_byte(&m->r, &code);)
        if (!run_instruction(m, code))
            return false;
    return true;
}

static bool keep_expression(const struct machine *m, struct cfi_row *row, int32_t *place)
{
    size_t offset = (size_t)*place, first_size = m->programs[0].bytes.size;
    struct reader r = reader_of(
        offset < first_size ? bytes_slice(m->programs[0].bytes, offset, SIZE_MAX)
                            : bytes_slice(m->programs[1].bytes, offset - first_size, SIZE_MAX));
    struct bytes expression;
    if (!reader_sized(&r, &expression) ||
        expression.size >= sizeof row->expressions - row->expression_bytes)
        return false;
    *place = row->expression_bytes;
    row->expressions[row->expression_bytes++] = (uint8_t)expression.size;
    memcpy(row->expressions + row->expression_bytes, expression.data, expression.size);
    row->expression_bytes += expression.size;
    return true;
}

bool cfi_find_row(const struct cfi_common *common, const struct cfi_function *function,
                  uint64_t address, struct cfi_row *out)
{
    struct machine m = {
        .common = common,
        .programs = {{common->program}, function->program},
        .location = function->start,
        .rules = {.frame_register = REGISTER_COUNT, .is_signal_frame = common->is_signal_frame},
    };
    if (!run_program(&m, 0, address))
        return false;
    m.initial = m.rules;
    if (!run_program(&m, 1, address))
        return false;
    out->rules = m.rules;
    out->program_bytes = function->program.bytes.size;
    out->expression_bytes = 0;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        if (m.rules.kinds[i] >= CFI_AT_EXPRESSION &&
            !keep_expression(&m, out, &out->rules.values[i]))
            return false;
    return !m.rules.frame_is_expression || keep_expression(&m, out, &out->rules.frame_expression);
}

static struct bytes expression_at(struct bytes expressions, int32_t place)
{
    return bytes_slice(expressions, (size_t)place + 1, (size_t)place + 1 + expressions.data[place]);
}

static enum walk_result recover(const struct cfi_rules *rules, struct bytes expressions,
                                const struct walk *walk, uint64_t frame, unsigned number,
                                uint64_t *out)
{
    int32_t value = rules->values[number];
    enum cfi_rule_kind kind = rules->kinds[number];
    enum walk_result result = WALK_STEPPED;
    switch (kind) {
    case CFI_UNSTATED:
    case CFI_SAME:
        *out = walk->registers[number];
        return (kind == CFI_SAME || CALLEE_SAVED >> number & 1) && walk_knows(walk, number)
                   ? WALK_STEPPED
                   : WALK_BAD_RULE;
    case CFI_IN_REGISTER:
        if (!walk_knows(walk, (unsigned)value))
            return WALK_BAD_RULE;
        *out = walk->registers[value];
        return WALK_STEPPED;
    case CFI_AT_OFFSET:
    case CFI_IS_OFFSET:
        *out = frame + (uint64_t)(int64_t)value;
        break;
    case CFI_AT_EXPRESSION:
    case CFI_IS_EXPRESSION:
        result = cfi_evaluate(expression_at(expressions, value), walk, &frame, out);
        break;
    default:
        return WALK_BAD_RULE;
    }
    if (result == WALK_STEPPED && (kind == CFI_AT_OFFSET || kind == CFI_AT_EXPRESSION) &&
        !walk_word(walk, *out, out))
        return WALK_STACK_LIMIT;
    return result;
}

enum walk_result cfi_step(const struct cfi_rules *rules, struct bytes expressions,
                          struct walk *walk)
{
    if (rules->kinds[REGISTER_IP] == CFI_UNDEFINED)
        return WALK_COMPLETE;
    uint64_t frame;
    if (rules->frame_is_expression) {
        enum walk_result result =
            cfi_evaluate(expression_at(expressions, rules->frame_expression), walk, NULL, &frame);
        if (result != WALK_STEPPED)
            return result;
    } else if (walk_knows(walk, rules->frame_register)) {
        frame = walk->registers[rules->frame_register] + (uint64_t)(int64_t)rules->frame_offset;
    } else {
        return WALK_BAD_RULE;
    }

    struct walk caller = {.sample = walk->sample, .interrupted = rules->is_signal_frame};
    walk_set(&caller, REGISTER_SP, frame);
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        uint64_t value;
        enum walk_result result = recover(rules, expressions, walk, frame, number, &value);
        if (result == WALK_STEPPED)
            walk_set(&caller, number, value);
        else if (number == REGISTER_IP)
            return result;
    }
    if (caller.registers[REGISTER_SP] == walk->registers[REGISTER_SP] &&
        caller.registers[REGISTER_IP] == walk->registers[REGISTER_IP])
        return WALK_BAD_RULE;
    *walk = caller;
    return WALK_STEPPED;
}
