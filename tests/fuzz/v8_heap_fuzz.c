/* V8's objects and tables. The input is a process's memory, which points into itself. The prints
 * are computed from it as BPF would, so that the readers get past their checks. */
#include <assert.h>

#include "bpf-agent/runtimes/v8/frames.h"
#include "bpf-agent/runtimes/v8/maglev.h"
#include "common/base/hash.h"
#include "tests/fuzz/unwind_check.h"

/* Maps lie beyond the input, and each one's type is its number. */
#define MAPS_ADDRESS 0x10000
#define MAP_BYTES 16
#define MAP_COUNT 256

/* Where the input holds the pointers that a sample would give. */
enum root {
    ROOT_SHARED,
    ROOT_CODE_START,
    ROOT_CODE_SIZE,
    ROOT_DATA,
    ROOT_TABLE,
    ROOT_OFFSET,
};

static const struct v8_shapes shapes = {
    .shared_type = 130,
    .scope_type = 131,
    .script_type = 132,
    .debug_info_type = 133,
    .stream_type = 134,
    .bytecode_type = 135,
    .byte_array_type = 136,
    .trusted_byte_array_type = 137,
    .wasm_frame = 4,
    .regexp_frame = 31,
    .shared_name_at = 8,
    .shared_script_at = 16,
    .scope_first_local_index = 3,
    .scope_flags_at = 12,
    .bytecode_positions_at = 16,
    .bytecode_data_at = 24,
    .stream_header_bytes = 32,
    .literals_index = 0,
    .calls_index = 1,
    .stream_relocations_at = 16,
    .exit_place_mode = 17,
    .safepoint_count_at = 4,
};

static bool read_memory(void *data, uint64_t address, void *out, size_t size)
{
    const struct bytes *in = data;
    if (address > MAPS_ADDRESS + MAP_COUNT * MAP_BYTES || size > MAPS_ADDRESS)
        return false;
    struct bytes held = bytes_slice(*in, address, address + size);
    memset(out, 0, size);
    if (held.size)
        memcpy(out, held.data, held.size);
    uint64_t type_at = MAPS_ADDRESS + V8_MAP_TYPE_AT;
    for (int type = 0; address + size > MAPS_ADDRESS && type < MAP_COUNT; type++)
        if (type_at + type * MAP_BYTES - address < size)
            ((uint8_t *)out)[type_at + type * MAP_BYTES - address] = (uint8_t)type;
    return true;
}

static void push(void *data, const struct runtime_frame *frame)
{
    assert(frame->function.size);
    hash_bytes(frame->function, hash_bytes(frame->file, 0));
}

static void push_builtin(void *data, uint64_t address)
{
}

static bool is_code(void *data, uint64_t address)
{
    return address < FUZZ_STACK_ADDRESS;
}

static void walk_through(struct v8_sample *sample, struct bytes payload, uint64_t ip, int manner)
{
    struct raw_sample raw = fuzz_sample(ip);
    struct walk walk = walk_start(&raw);
    walk.registers[REGISTER_SP] = FUZZ_STACK_ADDRESS;
    walk.interrupted = manner & 1;
    v8_sample_start(sample, payload);
    enum walk_result result = WALK_STEPPED;
    for (int steps = 0; steps < 3 && result == WALK_STEPPED; steps++) {
        uint64_t sp = walk.registers[REGISTER_SP];
        if (!v8_sample_step(sample, &walk, manner & 2, &result))
            break;
        assert(result != WALK_STEPPED || walk.registers[REGISTER_SP] > sp);
    }
}

static void check_tables(struct bytes in, struct bytes sizes, uint64_t offset)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct v8_position around[2];
    int64_t at;
    bool is_last;
    struct bytes half = bytes_slice(in, in.size / 2, SIZE_MAX);
    if (v8_position_at(in, (int64_t)offset, around, &is_last) &&
        v8_bytecode_at(in, half, sizes, offset, &at))
        assert(at >= -1 && at < (int64_t)half.size);
    (void)!v8_maglev_around(&shapes, &(struct v8_maglev){half, in, in}, offset, offset & 1, &arena,
                            around);

    struct v8_lines lines = {.arena = &arena};
    if (!v8_lines_add(&lines, in, true))
        return;
    uint32_t expected = 1;
    for (size_t i = 0; i < MIN(offset, in.size); i++)
        expected += in.data[i] == '\r' || (in.data[i] == '\n' && (!i || in.data[i - 1] != '\r'));
    assert(v8_lines_find(&lines, (uint32_t)offset) == (offset <= in.size ? expected : 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t sizes[] = {1, 1, 1, 2, 3, 0, 1, 1, 1, 3, 5, 0, 1, 1, 1, 5, 9, 0};
    static struct v8_heap heap = {&shapes, read_memory};
    struct bytes in = {data, size};
    int64_t credit = 4 * MIB;
    heap.data = &in;
    heap.credit = &credit;
    v8_heap_forget(&heap);
    struct v8_cache cache;
    v8_cache_init(&cache, NULL, MIB);
    struct v8_sample sample = {{&cache, &heap, INTERN_KEY(sizes)}, push, push_builtin, is_code};

    uint64_t roots[ROOT_OFFSET + 1];
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        roots[i] = v8_u32(&heap, V8_HEAP_TAG, 4 * i);
    struct v8_parts parts;
    uint64_t shared = roots[ROOT_SHARED], print = v8_function_print(&heap, shared, &parts);
    struct {
        struct v8_payload head;
        struct v8_frame frame;
        struct v8_code code;
        __u64 inlined[2];
    } payload = {
        {UINT64_MAX, 1},
        {FUZZ_STACK_ADDRESS + 8 * REGISTER_BP, shared, print},
        {roots[ROOT_CODE_START], roots[ROOT_CODE_SIZE], .inlined_count = 2, roots[ROOT_DATA],
         roots[ROOT_TABLE], .owner = shared, print},
        {print, 1},
    };
    uint64_t ip = payload.code.start + roots[ROOT_OFFSET];
    for (int kind = V8_CODE_OTHER; kind <= V8_CODE_TURBOFAN; kind++) {
        payload.code.kind = kind;
        payload.code.print = v8_code_print(&heap, &payload.code);
        for (int manner = 0; manner < 4; manner++)
            walk_through(&sample, INTERN_KEY(payload), ip, manner);
        v8_cache_release(&cache);
    }
    /* A print that differs from the memory's gives no name. */
    assert(!v8_function_named(&sample.names, shared, print ^ 2));

    uint8_t *aligned = arena_alloc(&cache.arena, size);
    if (aligned && size)
        walk_through(&sample, (struct bytes){memcpy(aligned, data, size), size}, ip, data[0]);
    v8_find_stream_map(&heap, shared);
    check_tables(in, INTERN_KEY(sizes), roots[ROOT_OFFSET]);
    v8_cache_release(&cache);
    return 0;
}
