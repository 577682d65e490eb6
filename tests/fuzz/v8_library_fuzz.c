/* The file that holds V8: its constants, its builtins and its sizes of bytecodes. */
#include <assert.h>

#include "bpf-agent/runtimes/v8/library.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(32 * MIB);
    struct elf_file file;
    struct frame_table table;
    struct v8_library library;
    struct err err;
    if (elf_open_memory(&arena, (struct bytes){data, size}, &file, &err) &&
        frame_table_open_eh(&arena, &file, &table) && v8_library_read(&table, &library, &err))
        assert(library.builtins_start < library.builtins_end &&
               library.bytecode_sizes_bytes <= sizeof library.bytecode_sizes);
    return 0;
}
