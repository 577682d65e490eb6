/* The stack machine of DWARF expressions, as far as call frame information may use it. */
#include <dwarf.h>

#include "bpf-agent/unwind/cfi.h"

#define MAX_DEPTH 32
#define MAX_STEPS 64

struct evaluation {
    struct bytes expression;
    struct reader r;
    const struct walk *walk;
    uint64_t stack[MAX_DEPTH];
    size_t depth;
    enum walk_result failure;
};

static bool push(struct evaluation *e, uint64_t value)
{
    if (e->depth == MAX_DEPTH)
        return false;
    e->stack[e->depth++] = value;
    return true;
}

static bool pop(struct evaluation *e, uint64_t *out)
{
    if (!e->depth)
        return false;
    *out = e->stack[--e->depth];
    return true;
}

static bool pick(struct evaluation *e, uint64_t index)
{
    return index < e->depth && push(e, e->stack[e->depth - 1 - index]);
}

static bool push_register(struct evaluation *e, uint64_t number)
{
    int64_t offset;
    return cfi_read_signed(&e->r, &offset) && number < REGISTER_COUNT &&
           walk_knows(e->walk, (unsigned)number) &&
           push(e, e->walk->registers[number] + (uint64_t)offset);
}

static bool load(struct evaluation *e, uint64_t size)
{
    uint64_t address, value = 0;
    if (!pop(e, &address) || size > sizeof value)
        return false;
    if (raw_sample_read(e->walk->sample, address, &value, size))
        return push(e, value);
    e->failure = WALK_STACK_LIMIT;
    return false;
}

static bool jump(struct evaluation *e, bool taken)
{
    uint64_t distance;
    if (!cfi_read_fixed(&e->r, 2, true, &distance))
        return false;
    uint64_t to = e->expression.size - reader_left(&e->r) + (taken ? distance : 0);
    e->r = reader_of(bytes_slice(e->expression, to, SIZE_MAX));
    return to <= e->expression.size;
}

static bool combine(struct evaluation *e, uint8_t code)
{
    uint64_t a, b;
    if (!pop(e, &b) || !pop(e, &a))
        return false;
    int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
    switch (code) {
    case DW_OP_swap:
        return push(e, b) && push(e, a);
    case DW_OP_and:
        return push(e, a & b);
    case DW_OP_or:
        return push(e, a | b);
    case DW_OP_xor:
        return push(e, a ^ b);
    case DW_OP_plus:
        return push(e, a + b);
    case DW_OP_minus:
        return push(e, a - b);
    case DW_OP_mul:
        return push(e, a * b);
    case DW_OP_div:
        return b && push(e, signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b));
    case DW_OP_mod:
        return b && push(e, a % b);
    case DW_OP_shl:
        return push(e, b < 64 ? a << b : 0);
    case DW_OP_shr:
        return push(e, b < 64 ? a >> b : 0);
    case DW_OP_shra:
        return push(e, (uint64_t)(signed_a >> MIN(b, 63)));
    case DW_OP_eq:
        return push(e, a == b);
    case DW_OP_ne:
        return push(e, a != b);
    case DW_OP_lt:
        return push(e, signed_a < signed_b);
    case DW_OP_le:
        return push(e, signed_a <= signed_b);
    case DW_OP_gt:
        return push(e, signed_a > signed_b);
    case DW_OP_ge:
        return push(e, signed_a >= signed_b);
    default:
        return false;
    }
}

static bool run(struct evaluation *e, uint8_t code)
{
    uint64_t a, b, c;
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
        return push(e, code - DW_OP_lit0);
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
        return push_register(e, code - DW_OP_breg0);
    if (code >= DW_OP_const1u && code <= DW_OP_const8s) {
        unsigned form = code - DW_OP_const1u;
        return cfi_read_fixed(&e->r, (size_t)1 << form / 2, form % 2, &a) && push(e, a);
    }
    switch (code) {
    case DW_OP_nop:
        return true;
    case DW_OP_constu:
        return reader_varint(&e->r, &a) && push(e, a);
    case DW_OP_consts:
        return cfi_read_signed(&e->r, (int64_t *)&a) && push(e, a);
    case DW_OP_bregx:
        return reader_varint(&e->r, &a) && push_register(e, a);
    case DW_OP_deref:
        return load(e, 8);
    case DW_OP_deref_size:
        return cfi_read_fixed(&e->r, 1, false, &a) && load(e, a);
    case DW_OP_dup:
        return pick(e, 0);
    case DW_OP_over:
        return pick(e, 1);
    case DW_OP_pick:
        return cfi_read_fixed(&e->r, 1, false, &a) && pick(e, a);
    case DW_OP_drop:
        return pop(e, &a);
    case DW_OP_rot:
        return pop(e, &a) && pop(e, &b) && pop(e, &c) && push(e, a) && push(e, c) && push(e, b);
    case DW_OP_abs:
        return pop(e, &a) && push(e, (int64_t)a < 0 ? -a : a);
    case DW_OP_neg:
        return pop(e, &a) && push(e, -a);
    case DW_OP_not:
        return pop(e, &a) && push(e, ~a);
    case DW_OP_plus_uconst:
        return reader_varint(&e->r, &b) && pop(e, &a) && push(e, a + b);
    case DW_OP_skip:
        return jump(e, true);
    case DW_OP_bra:
        return pop(e, &a) && jump(e, a != 0);
    default:
        return combine(e, code);
    }
}

enum walk_result cfi_evaluate(struct bytes expression, const struct walk *walk,
                              const uint64_t *initial, uint64_t *out)
{
    struct evaluation e = {expression, reader_of(expression), walk, .failure = WALK_BAD_RULE};
    if (initial)
        push(&e, *initial);
    uint8_t code;
    for (int steps = 0; reader_byte(&e.r, &code); steps++)
        if (steps == MAX_STEPS || !run(&e, code))
            return e.failure;
    return pop(&e, out) ? WALK_STEPPED : WALK_BAD_RULE;
}
