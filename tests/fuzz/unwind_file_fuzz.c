/* A binary's unwind tables and their indexes, walked from many of its addresses. */
#include <assert.h>

#include "bpf-agent/unwind/native.h"
#include "tests/fuzz/unwind_check.h"

static bool is_code(void *data, uint64_t address)
{
    return address < FUZZ_STACK_ADDRESS;
}

static void walk_from(struct native_code *code, uint64_t address)
{
    struct native_context context = {NULL, is_code};
    struct raw_sample sample = fuzz_sample(address);
    struct walk walk = walk_start(&sample);
    for (int steps = 0; steps < 3 && native_step(&context, code, 0, &walk) == WALK_STEPPED; steps++)
        assert(walk_knows(&walk, REGISTER_IP) && walk_knows(&walk, REGISTER_SP));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(32 * MIB);
    struct elf_file file;
    struct native_code code;
    struct err err;
    if (!elf_open_memory(&arena, (struct bytes){data, size}, &file, &err) ||
        !native_open(&arena, &file, 1, &code))
        return 0;
    for (size_t i = 0; i < MIN(file.segment_count, 4); i++)
        for (uint64_t part = 0; file.segments[i].flags & PF_X && part < 32; part++)
            walk_from(&code, file.segments[i].address + file.segments[i].file_bytes / 32 * part);
    return 0;
}
