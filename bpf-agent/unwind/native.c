#include "bpf-agent/unwind/native.h"

#include <sys/syscall.h>

#include "common/base/hash.h"

#define CACHE_SETS 4096
#define CACHE_WAYS 2

/* In bytes of rules that are run. */
#define MAX_WORK (2 * MIB)
#define EXPRESSION_WORK (16 * KIB)

/* An entry point sets up and calls on within this many bytes. */
#define ENTRY_CODE_BYTES 96
/* No Go function has switched stacks this early. */
#define GO_PROLOGUE_BYTES 16
#define PLT_ENTRY_BYTES 16
/* A lazy stub has pushed its number from this byte on. */
#define PLT_PUSHED_FROM 11
/* Limits on what is believed of a function that has no table. */
#define MAX_GUESSED_FRAME_BYTES (16 * KIB)
#define MAX_GUESSED_FUNCTION_BYTES (64 * KIB)

struct cached {
    uint64_t serial;
    uint64_t address;
    bool is_go;
    union {
        struct cfi_rules rules; /* With no expression. */
        struct go_function go;
    };
};

struct native_cache {
    struct cached sets[CACHE_SETS][CACHE_WAYS];
};

struct native_cache *native_cache_new(struct arena *arena)
{
    return ARENA_NEW(arena, struct native_cache);
}

/* An entry moves to the first way when it is used again, and a new one takes the last. So the many
 * leaf addresses that are seen once do not push out the callers. */
static struct cached *cache_slot(struct native_cache *cache, uint64_t serial, uint64_t address,
                                 bool *found)
{
    struct cached *set = cache->sets[hash_pair(address, serial) % CACHE_SETS];
    for (size_t way = 0; way < CACHE_WAYS; way++) {
        if (set[way].serial == serial && set[way].address == address) {
            if (way) {
                struct cached first = set[0];
                set[0] = set[way];
                set[way] = first;
            }
            *found = true;
            return set;
        }
    }
    return &set[CACHE_WAYS - 1];
}

bool native_open(struct arena *arena, const struct elf_file *file, uint64_t serial,
                 struct native_code *out)
{
    *out = (struct native_code){.file = file, .serial = serial};
    struct err err;
    if (!go_table_open(arena, file, &out->go, &err)) {
        out->go = NULL;
        if (err.code == ERR_OVERLOADED)
            return false;
    }
    return frame_table_open_eh(arena, file, &out->eh_frame) &&
           (out->go || frame_table_open_debug(arena, file, &out->debug_frame));
}

/* A Go function with a frame keeps its caller's BP just below the return address, except in its
 * prologue and epilogue, where BP is the caller's own. */
static enum walk_result step_go(const struct go_function *function, uint64_t address,
                                struct walk *walk)
{
    if (function->flags & GO_FUNCTION_TOP_FRAME)
        return WALK_COMPLETE;
    bool has_bp = walk_knows(walk, REGISTER_BP);
    uint64_t bp = walk->registers[REGISTER_BP];
    uint64_t slot = walk->registers[REGISTER_SP] + (uint64_t)function->frame_bytes;
    bool is_outside_frame = walk->interrupted && (address - function->start < GO_PROLOGUE_BYTES ||
                                                  (!function->frame_bytes && bp));
    bool switched = function->flags & GO_FUNCTION_WRITES_SP && !is_outside_frame;
    if (!has_bp)
        return switched ? WALK_NO_RULE : walk_return(walk, slot);
    /* The scheduler clears BP when it leaves a goroutine for good. */
    if (switched && !bp)
        return WALK_COMPLETE;
    return switched || (function->frame_bytes && bp == slot - 8) ? walk_follow_link(walk, bp)
                                                                 : walk_return(walk, slot);
}

static bool code_is(const struct native_code *code, uint64_t address, struct bytes expected)
{
    uint8_t found[16];
    struct err err;
    return elf_read_at(code->file, address, found, expected.size, &err) &&
           memcmp(found, expected.data, expected.size) == 0;
}

/* musl and Go return from a signal handler through code that has no table. */
static bool is_signal_return(const struct native_code *code, uint64_t ip, const struct walk *walk)
{
    static const struct bytes call = BYTES_INIT("\x48\xc7\xc0\x0f\0\0\0\x0f\x05");
    return code_is(code, ip, call) ||
           (walk->interrupted &&
            (code_is(code, ip - (call.size - 2), call) || code_is(code, ip - call.size, call)));
}

static enum walk_result step_signal(struct walk *walk)
{
    /* The order of the registers in a ucontext_t, which follow five other words. */
    static const uint8_t order[REGISTER_COUNT] = {
        REGISTER_R8,  REGISTER_R9,  REGISTER_R10, REGISTER_R11, REGISTER_R12, REGISTER_R13,
        REGISTER_R14, REGISTER_R15, REGISTER_DI,  REGISTER_SI,  REGISTER_BP,  REGISTER_BX,
        REGISTER_DX,  REGISTER_AX,  REGISTER_CX,  REGISTER_SP,  REGISTER_IP};
    uint64_t saved[REGISTER_COUNT];
    if (!raw_sample_read(walk->sample, walk->registers[REGISTER_SP] + 5 * 8, saved, sizeof saved))
        return WALK_STACK_LIMIT;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        walk_set(walk, order[i], saved[i]);
    walk->interrupted = true;
    return WALK_STEPPED;
}

/* From a function that has changed no register that its caller needs. */
static enum walk_result step_stub(struct walk *walk, uint64_t pushed_bytes)
{
    struct cfi_rules rules = {.frame_register = REGISTER_SP,
                              .frame_offset = (int32_t)pushed_bytes + 8,
                              .kinds[REGISTER_IP] = CFI_AT_OFFSET,
                              .values[REGISTER_IP] = -8};
    return cfi_step(&rules, (struct bytes){0}, walk);
}

/* lld writes no table for its stubs. */
static bool find_stub(const struct native_code *code, uint64_t address, uint64_t *pushed_bytes)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct elf_section *section = elf_find_section(code->file, names[i]);
        if (!section || address - section->address >= section->size_bytes)
            continue;
        uint64_t offset = address - section->address, within = offset % PLT_ENTRY_BYTES;
        if (i > 0)
            *pushed_bytes = 0;
        else if (offset < PLT_ENTRY_BYTES && code_is(code, section->address, BYTES("\xff\x35")))
            *pushed_bytes = within ? 16 : 8;
        else if (code_is(code, address - within, BYTES("\xf3\x0f\x1e\xfa")))
            *pushed_bytes = within >= PLT_PUSHED_FROM - 2 ? 8 : 0;
        else
            *pushed_bytes = within >= PLT_PUSHED_FROM ? 8 : 0;
        return true;
    }
    return false;
}

/* glibc's table stops short of clone's system call, which returns on two stacks. */
static bool is_in_clone(const struct walk *walk)
{
    const struct sample_record *record = &walk->sample->record;
    return walk->interrupted && walk->registers[REGISTER_IP] == record->registers[REGISTER_IP] &&
           (record->system_call == SYS_clone || record->system_call == SYS_clone3);
}

/* A tick that lands just after the call finds the thread outside it, and still without a table:
 * syscall; test %rax,%rax; jl; jz; ret. */
static bool is_leaving_clone(const struct native_code *code, uint64_t address)
{
    static const uint8_t starts[] = {0, 2, 5, 7, 9};
    uint8_t around[9 + 10]; /* One read, since all code without a table comes by here. */
    struct err err;
    if (!elf_read_at(code->file, address - 9, around, sizeof around, &err))
        return false;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        const uint8_t *call = around + 9 - starts[i];
        if (memcmp(call, "\x0f\x05\x48\x85\xc0\x7c", 6) == 0 &&
            memcmp(call + 7, "\x74\x01\xc3", 3) == 0)
            return true;
    }
    return false;
}

static bool begins_with_frame(const struct native_code *code, uint64_t address)
{
    return code_is(code, address, BYTES("\x55\x48\x89\xe5")) ||
           code_is(code, address, BYTES("\xf3\x0f\x1e\xfa\x55\x48\x89\xe5"));
}

/* BP may belong to a function further up, and following it would then leave callers out. It is
 * safe if no word before it could be a return address, or if the return address after it follows
 * a call of this very code. */
static bool link_is_own(const struct native_context *context, const struct native_code *code,
                        uint64_t bias, const struct walk *walk)
{
    uint64_t sp = walk->registers[REGISTER_SP], bp = walk->registers[REGISTER_BP], word, caller;
    if (!walk_knows(walk, REGISTER_BP) || bp - sp > MAX_GUESSED_FRAME_BYTES ||
        !walk_word(walk, bp + 8, &caller) || !context->is_code(context->data, caller))
        return false;
    uint64_t at = sp;
    while (at < bp && walk_word(walk, at, &word) && !context->is_code(context->data, word))
        at += 8;
    if (at == bp)
        return true;

    uint8_t call[5];
    int32_t distance;
    struct err err;
    if (!elf_read_at(code->file, caller - bias - sizeof call, call, sizeof call, &err) ||
        call[0] != 0xe8)
        return false;
    memcpy(&distance, call + 1, sizeof distance);
    uint64_t start = caller - bias + (uint64_t)(int64_t)distance;
    uint64_t address = walk_address(walk) - bias;
    if (address - start > MAX_GUESSED_FUNCTION_BYTES || !begins_with_frame(code, start))
        return false;
    /* If that function had called this one, its return address would lie between the two. */
    for (; at < bp; at += 8)
        if (!walk_word(walk, at, &word) || word - bias - start <= address - start)
            return false;
    return true;
}

static enum walk_result step_without_table(const struct native_context *context,
                                           const struct native_code *code, uint64_t bias,
                                           struct walk *walk)
{
    uint64_t address = walk_address(walk) - bias, pushed_bytes;
    if (is_signal_return(code, walk->registers[REGISTER_IP] - bias, walk))
        return step_signal(walk);
    if (walk->interrupted && find_stub(code, address, &pushed_bytes))
        return step_stub(walk, pushed_bytes);
    if (is_in_clone(walk) || (walk->interrupted && is_leaving_clone(code, address)))
        return walk->registers[REGISTER_AX] ? step_stub(walk, 0) : WALK_COMPLETE;
    if (link_is_own(context, code, bias, walk))
        return walk_follow_link(walk, walk->registers[REGISTER_BP]);
    if (code->file->entry && address - code->file->entry < ENTRY_CODE_BYTES)
        return WALK_COMPLETE;
    return WALK_NO_RULE;
}

enum walk_result native_step(struct native_context *context, struct native_code *code,
                             uint64_t bias, struct walk *walk)
{
    uint64_t address = walk_address(walk) - bias;
    bool found = false;
    struct cached spare;
    struct cached *slot =
        context->cache ? cache_slot(context->cache, code->serial, address, &found) : &spare;
    if (found)
        return slot->is_go ? step_go(&slot->go, address, walk)
                           : cfi_step(&slot->rules, (struct bytes){0}, walk);

    struct go_function function;
    if (code->go && go_table_function(code->go, address, &function) && function.frame_bytes >= 0) {
        *slot = (struct cached){code->serial, address, true, .go = function};
        return step_go(&function, address, walk);
    }

    struct cfi_row row;
    enum frame_lookup lookup = frame_table_find(&code->eh_frame, address, &row);
    if (lookup == FRAME_ABSENT)
        lookup = frame_table_find(&code->debug_frame, address, &row);
    if (lookup == FRAME_ABSENT)
        return step_without_table(context, code, bias, walk);
    if (lookup == FRAME_MALFORMED)
        return WALK_BAD_RULE;
    context->work += row.program_bytes + (row.expression_bytes ? EXPRESSION_WORK : 0);
    if (context->work > MAX_WORK)
        return WALK_TOO_DEEP;
    if (!row.expression_bytes)
        *slot = (struct cached){code->serial, address, false, .rules = row.rules};
    return cfi_step(&row.rules, (struct bytes){row.expressions, row.expression_bytes}, walk);
}

enum walk_result native_step_generated(const struct native_context *context, struct walk *walk)
{
    uint64_t bp = walk->registers[REGISTER_BP], caller;
    if (!walk_knows(walk, REGISTER_BP) || bp % 8 ||
        bp - walk->registers[REGISTER_SP] > RECORD_MAX_STACK_BYTES ||
        !walk_word(walk, bp + 8, &caller) || !context->is_code(context->data, caller))
        return WALK_NO_RULE;
    return walk_follow_link(walk, bp);
}
