#include "common/symbols/namer.h"

#include "common/symbols/go_table.h"
#include "common/symbols/symbol_index.h"

struct namer {
    struct go_table *go; /* NULL for other languages. */
    struct symbol_index *symbols;
};

bool namer_open(struct arena *arena, const struct elf_file *file, const struct elf_file *debug,
                struct namer **out, struct err *err)
{
    struct namer *namer = ARENA_NEW(arena, struct namer);
    if (!namer)
        return arena_error(arena, err);
    if (!go_table_open(arena, file, &namer->go, err) && err->code != ERR_NOT_FOUND)
        return false;
    /* A Go program that is not linked to C has nothing outside its table. */
    static const struct elf_file nothing = {.fd = -1};
    bool only_go = namer->go && file->section_count && !elf_find_section(file, ".plt") &&
                   !elf_find_section(file, ".init");
    if (!symbol_index_open(arena, only_go ? &nothing : file, only_go ? NULL : debug,
                           &namer->symbols, err))
        return false;
    *out = namer;
    return true;
}

bool namer_lookup(struct namer *namer, struct arena *arena, uint64_t address,
                  struct named_frames *out, struct err *err)
{
    uint64_t until;
    out->count = 0;
    if (namer->go && !go_table_lookup(namer->go, arena, address, out, &until, err))
        return false;
    if (out->count)
        return true;
    if (!symbol_index_lookup(namer->symbols, arena, address, &out->items[0], &until, err))
        return false;
    out->count = out->items[0].function.size > 0;
    return true;
}
