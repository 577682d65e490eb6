/* All that the agent reads of a binary to name its code. */
#include "common/symbols/build_id.h"
#include "common/symbols/debug_file.h"
#include "common/symbols/elf_symbols.h"
#include "common/symbols/go_table.h"
#include "common/symbols/namer.h"
#include "tests/fuzz/frames_check.h"

static int open_nothing(void *data, const char *path)
{
    assert(path[0] == '/');
    return -1;
}

static void look_from(struct arena *arena, struct namer *namer, uint64_t start)
{
    struct named_frames frames;
    struct err err;
    for (uint64_t step = 0; step < 96; step += 7)
        if (namer_lookup(namer, arena, start + step, &frames, &err))
            check_frames(&frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(8 * MIB);
    struct elf_file file, debug;
    struct build_ids ids;
    struct elf_symbol symbol;
    struct namer *namer;
    struct go_table *go;
    struct err err;
    if (!elf_open_memory(&arena, (struct bytes){data, size}, &file, &err))
        return 0;
    assert(build_ids_read(&file, &ids, &err));
    assert(!debug_file_find(&arena, &file, "/bin/x", open_nothing, NULL, &debug, &err));
    debug_file_supplement_id(&file, ids.gnu, sizeof ids.gnu);
    uint64_t start = 0, end;
    elf_load_bias(&file, 1 << 20, 4096, 0, &start);
    if (!namer_open(&arena, &file, NULL, &namer, &err))
        return 0;
    if (elf_symbol_find(&file, "top", &symbol, &err))
        look_from(&arena, namer, symbol.address);
    for (size_t i = 0; i < MIN(file.section_count, (size_t)32); i++)
        if (file.sections[i].flags & SHF_EXECINSTR)
            look_from(&arena, namer, file.sections[i].address);
    if (go_table_open(&arena, &file, &go, &err)) {
        struct go_function function;
        go_table_span(go, &start, &end);
        look_from(&arena, namer, start);
        if (go_table_function(go, start + 5, &function))
            assert(function.start <= start + 5 && start + 5 < function.end);
    }
    return 0;
}
