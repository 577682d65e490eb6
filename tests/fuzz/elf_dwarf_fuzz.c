/* Whatever file an address table is built from, the table is sound. */
#include "common/symbols/address_table_build.h"
#include "tests/fuzz/frames_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct elf_file file;
    struct bytes table;
    struct err err;
    if (elf_open_memory(&arena, (struct bytes){data, size}, &file, &err) &&
        address_table_build(&arena, &(struct address_table_input){&file}, &table, &err))
        assert(address_table_verify(&arena, table, &err) || err.code == ERR_LIMIT);
    return 0;
}
