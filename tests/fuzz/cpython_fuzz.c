/* What is read from CPython: line tables, strings in a process, and the file that holds it. */
#include <assert.h>

#include "bpf-agent/runtimes/cpython/interpreter.h"
#include "bpf-agent/runtimes/cpython/line_table.h"
#include "bpf-agent/runtimes/cpython/objects.h"

static bool read_input(void *data, uint64_t address, void *out, size_t size)
{
    struct bytes rest = bytes_slice(*(struct bytes *)data, address, SIZE_MAX);
    if (size > rest.size)
        return false;
    if (size)
        memcpy(out, rest.data, size);
    return true;
}

/* The input is the process's memory. Objects in the interpreter's image need no check. */
static void check_objects(struct bytes in)
{
    struct cpython_layout layout = {.ascii_text = 40, .other_text = 56};
    struct cpython_memory memory = {1, &layout, 0, in.size, read_input, &in};
    struct cpython_objects objects = {arena_with_limit(64 * KIB)};
    for (uint64_t at = 0; at < MIN(in.size, 256); at += 8) {
        struct cpython_frame frame = {{at, at, at}, {0, (uint32_t)in.size | 1, 0}};
        for (enum cpython_part part = 0; part < CPYTHON_PART_COUNT; part++) {
            struct bytes found;
            cpython_objects_make_room(&objects);
            if (cpython_objects_find(&objects, &memory, &frame, part, &found))
                assert(part == CPYTHON_LINES || bytes_is_utf8(found));
        }
    }
    cpython_objects_release(&objects);
}

static void check_file(struct bytes in)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(32 * MIB);
    struct elf_file file;
    struct frame_table eh_frame;
    struct cpython_interpreter found;
    struct err err;
    if (elf_open_memory(&arena, in, &file, &err) && frame_table_open_eh(&arena, &file, &eh_frame) &&
        cpython_interpreter_read(&file, &eh_frame, &found, &err))
        assert(found.layout.frame_bytes < CPYTHON_BLOCK_BYTES &&
               found.layout.code_bytes < CPYTHON_BLOCK_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = {data, size};
    static const int32_t instructions[] = {-2, 0, 6, 300, INT32_MAX};
    for (unsigned minor = 9; minor <= 11; minor++)
        for (size_t i = 0; i < COUNT_OF(instructions); i++)
            assert(cpython_line_at(minor, bytes_slice(in, 0, 1024), size % 2 ? 1 : UINT32_MAX,
                                   instructions[i]) <= INT32_MAX);
    check_objects(in);
    check_file(in);
    return 0;
}
