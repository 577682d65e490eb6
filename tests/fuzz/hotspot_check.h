/* hotspot_check.h: a pretend HotSpot 21 and a sample of it, for the fuzzer and the unit tests.
 *
 * Native code calls the interpreted Shop.main, which calls the compiled Shop.sell. That has
 * inlined Shop.count, and is stopped in it. */
#pragma once

#include <assert.h>
#include <stdio.h>

#include "bpf-agent/runtimes/hotspot/code.h"
#include "bpf-agent/runtimes/hotspot/frames.h"

/* Addresses, which are offsets in the image too. Methods and symbols are STEP apart. */
enum {
    PRETEND_NATIVE = 0x40,
    PRETEND_STUB_LIST = 0x80,
    PRETEND_MAP = 0x100,
    PRETEND_POOL = 0x200,
    PRETEND_CLASS = 0x280,
    PRETEND_SYMBOLS = 0x300,
    PRETEND_METHODS = 0x500,
    PRETEND_STEP = 0x60,
    PRETEND_STACK = 0x700,
    PRETEND_INTERPRETER = 0x1000,
    PRETEND_ENTRY_RETURN = 0x1100,
    PRETEND_BLOB = 0x1210,
    PRETEND_CODE = 0x1300,
    PRETEND_STUB = 0x1410,
    PRETEND_END = 0x1600,
    PRETEND_STACK_BYTES = 0x200,
};

struct pretend {
    /* All that the process, or a late reading of it, decides. */
    struct {
        uint8_t image[PRETEND_END];
        uint64_t registers[REGISTER_COUNT];
        struct hotspot_capture capture;
    } outside;
    size_t read_count;
    struct hotspot_cache cache;
    struct hotspot_memory memory;
    struct hotspot_vm vm;
    char stack[512]; /* "leaf:line;caller:line;" */
};

static inline void pretend_put(struct pretend *p, uint64_t address, uint64_t value, size_t size)
{
    memcpy(p->outside.image + address, &value, size);
}

static inline bool pretend_read(void *data, uint64_t address, void *out, size_t size)
{
    struct pretend *p = data;
    p->read_count++;
    return address <= PRETEND_END - size && memcpy(out, p->outside.image + address, size);
}

/* Returns its mark. */
static inline uint32_t pretend_symbol(struct pretend *p, uint64_t index, const char *text,
                                      uint16_t random)
{
    uint64_t at = PRETEND_SYMBOLS + index * PRETEND_STEP, head;
    pretend_put(p, PRETEND_POOL + 32 + 8 * index, at, 8);
    pretend_put(p, at + 2, random, 2);
    pretend_put(p, at + 4, strlen(text), 2);
    memcpy(p->outside.image + at + 6, text, strlen(text) + 1);
    memcpy(&head, p->outside.image + at, sizeof head);
    return hotspot_symbol_mark(at, head & p->vm.layout.plan.symbol_mask);
}

/* Its name is that symbol. Its first bytecode is at line 10 * index, and its fifth two further. */
static inline uint64_t pretend_method(struct pretend *p, uint64_t index)
{
    uint64_t at = PRETEND_METHODS + (index - 1) * PRETEND_STEP, constants = at + 8;
    const uint8_t lines[] = {0xff, 1, 1 + 20 * index, 4 << 3 | 2, 0};
    pretend_put(p, at, constants, 8);
    pretend_put(p, constants, PRETEND_POOL, 8);
    pretend_put(p, constants + 8, 5, 4);
    pretend_put(p, constants + 12, 1, 2);
    pretend_put(p, constants + 14, 8, 2);
    pretend_put(p, constants + 16, index, 2);
    memcpy(p->outside.image + constants + 32, lines, sizeof lines);
    return at;
}

static inline void pretend_blob(struct pretend *p, uint64_t at, uint64_t header_bytes,
                                uint64_t code)
{
    for (uint64_t i = 0; i < 4; i++)
        pretend_put(p, PRETEND_MAP + (at - PRETEND_INTERPRETER) / 128 + i, i, 1);
    pretend_put(p, at - 8, true, 1);
    pretend_put(p, at, PRETEND_SYMBOLS + 6, 8);
    pretend_put(p, at + 8, header_bytes, 4);
    pretend_put(p, at + 12, 0x1f0, 4);
    pretend_put(p, at + 16, code, 8);
    pretend_put(p, at + 24, 4, 4);
    pretend_put(p, at + 28, 5, 4);
}

static inline struct hotspot_layout pretend_layout(void)
{
    /* clang-format off */
    return (struct hotspot_layout){
        .plan = {PRETEND_INTERPRETER, 0x600, PRETEND_INTERPRETER, 0x100,
                 {{PRETEND_INTERPRETER, 0x600, PRETEND_MAP}}, .segment_shift = 7,
                 .symbol_mask = ~0xffffull, .block_bytes = 16, .blob_header_size = 8,
                 .compiled_bytes = 104, .compiled_id = 32, .constants_name_index = 16,
                 .pool_bytes = 32},
        .version = 21, .entry_return = PRETEND_ENTRY_RETURN, .block_used = 8,
        .codelet_size = 8, .blob_size = 12, .blob_code = 16, .blob_frame_words = 24,
        .blob_frame_complete = 28, .compiled_metadata = 36, .compiled_method = 40,
        .compiled_entry = 48, .compiled_scopes = 56, .compiled_deoptimizer = 64,
        .compiled_handle_deoptimizer = 72, .compiled_points = 80, .compiled_points_end = 84,
        .compiled_original_ip = 88, .point_bytes = 8, .point_scope = 4, .constants_bytes = 24,
        .constants_size = 8, .constants_flags = 12, .constants_code_size = 14, .pool_length = 8,
        .file_index = 12, .symbol_length = 4, .symbol_text = 6};
    /* clang-format on */
}

static inline void pretend_compile(struct pretend *p, uint32_t id, uint64_t outer, uint64_t inner)
{
    static const uint8_t scopes[] = {0, 1, 2, 6, 2, 3, 2};
    /* push rbp; sub rsp, 16; ten of nop; add rsp, 16; pop rbp; ret */
    static const char code[] = "\x55\x48\x83\xec\x10\x90\x90\x90\x90\x90\x90\x90\x90\x90\x90"
                               "\x48\x83\xc4\x10\x5d\xc3";
    const uint64_t at = PRETEND_BLOB;
    pretend_blob(p, at, 104, PRETEND_CODE);
    pretend_put(p, at + 32, id, 4);
    pretend_put(p, at + 36, 104, 4);
    pretend_put(p, at + 40, outer, 8);
    pretend_put(p, at + 48, PRETEND_CODE, 8);
    pretend_put(p, at + 56, at + 128, 8);
    pretend_put(p, at + 64, PRETEND_CODE + 32, 8);
    pretend_put(p, at + 80, 120 | 128ull << 32, 8);
    pretend_put(p, at + 104, outer, 8);
    pretend_put(p, at + 112, inner, 8);
    pretend_put(p, at + 120, 12 | 4ull << 32, 8);
    memcpy(p->outside.image + at + 128, scopes, sizeof scopes);
    memcpy(p->outside.image + PRETEND_CODE, code, sizeof code);
}

static inline void pretend_start(struct pretend *p)
{
    memset(p, 0, sizeof *p);
    p->cache.arena = arena_with_limit(MIB);
    hotspot_cache_clear(&p->cache);
    p->memory = (struct hotspot_memory){pretend_read, p, 4096};
    p->vm = (struct hotspot_vm){
        pretend_layout(),
        &p->memory,
        &p->cache,
        1,
        PRETEND_STUB_LIST,
        1,
        .entries = {{PRETEND_INTERPRETER, PRETEND_INTERPRETER + 8, PRETEND_INTERPRETER + 16}}};
    pretend_put(p, PRETEND_POOL, PRETEND_CLASS, 8);
    pretend_put(p, PRETEND_POOL + 8, 5 | 4ull << 32, 8);
    pretend_put(p, PRETEND_CLASS, PRETEND_SYMBOLS, 8);
    uint32_t class_mark = pretend_symbol(p, 0, "Shop", 1), mark = pretend_symbol(p, 1, "main", 2);
    pretend_symbol(p, 2, "sell", 3);
    pretend_symbol(p, 3, "count", 4);
    pretend_symbol(p, 4, "Shop.java", 5);
    uint64_t first = pretend_method(p, 1);
    pretend_compile(p, 7, pretend_method(p, 2), pretend_method(p, 3));
    pretend_blob(p, PRETEND_STUB, 32, PRETEND_STUB + 32);

    const uint64_t sp = PRETEND_STACK, bp = sp + 128, entry_bp = bp + 128;
    pretend_put(p, sp + 16, bp, 8);
    pretend_put(p, sp + 24, PRETEND_INTERPRETER + 64, 8);
    pretend_put(p, bp - HOTSPOT_BYTECODE_BELOW, first + 32 + 5, 8);
    pretend_put(p, bp - HOTSPOT_METHOD_BELOW, first, 8);
    pretend_put(p, bp - HOTSPOT_CALLER_SP_BELOW, bp + 16, 8);
    pretend_put(p, bp, entry_bp, 8);
    pretend_put(p, bp + 8, PRETEND_ENTRY_RETURN, 8);
    pretend_put(p, entry_bp + 8, PRETEND_NATIVE, 8);
    p->outside.registers[REGISTER_SP] = sp;
    p->outside.registers[REGISTER_BP] = bp;
    p->outside.registers[REGISTER_IP] = PRETEND_CODE + 8;
    struct hotspot_witness *witnesses = p->outside.capture.witnesses;
    witnesses[0] =
        (struct hotspot_witness){PRETEND_CODE + 8, 0, PRETEND_CODE + 8 - PRETEND_BLOB, 7};
    witnesses[1] = (struct hotspot_witness){PRETEND_ENTRY_RETURN, first, 0, 0, class_mark, mark};
    p->outside.capture.done_count = 2;
}

static inline void pretend_push(void *data, const struct runtime_frame *frame)
{
    struct pretend *p = data;
    size_t used = strlen(p->stack);
    assert(frame->function.size && frame->kind);
    snprintf(p->stack + used, sizeof p->stack - used, "%.*s:%u;", BYTES_ARG(frame->function),
             frame->line);
}

static inline bool pretend_is_native(void *data, uint64_t address)
{
    return address == PRETEND_NATIVE;
}

/* Sets p->stack. True if the walk reaches the native code. */
static inline bool pretend_walk(struct pretend *p, int64_t time_ns)
{
    struct raw_sample sample = {
        .record = {(uint64_t)time_ns, .stacks = {{PRETEND_STACK, PRETEND_STACK_BYTES}}},
        .stacks = {{p->outside.image + PRETEND_STACK, PRETEND_STACK_BYTES}}};
    memcpy(sample.record.registers, p->outside.registers, sizeof p->outside.registers);
    size_t size = offsetof(struct hotspot_capture, witnesses) +
                  p->outside.capture.done_count % 8 * sizeof(struct hotspot_witness);
    hotspot_frames_begin(&p->vm, &sample, (struct bytes){(uint8_t *)&p->outside.capture, size});
    struct hotspot_frames frames = {&p->vm, pretend_push, pretend_is_native, p};
    struct walk walk = walk_start(&sample);
    p->stack[0] = '\0';
    for (int steps = 0; steps < 64 && hotspot_is_code(&p->vm, walk.registers[REGISTER_IP]); steps++)
        if (hotspot_frames_step(&frames, &walk) != WALK_STEPPED &&
            !hotspot_frames_resume(&frames, &walk))
            return false;
    return walk.registers[REGISTER_IP] == PRETEND_NATIVE;
}
