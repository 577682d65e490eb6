/* namer.h: names addresses from what is cheap to read, and safe in a privileged process: Go's
 * table (with lines and inlining), .symtab, .dynsym, MiniDebugInfo and PLT stubs ("puts@plt").
 * For DWARF see address_table_build.h.
 *
 * It keeps 16 bytes for each symbol and nothing for Go. Names stay in the file, and each lookup
 * reads it a few times, so cache what you look up. One thread at a time may use a namer. */
#pragma once

#include "common/symbols/elf_file.h"
#include "common/symbols/frame.h"

struct namer;

/* `debug` is the file's separate debug file, or NULL. Both must stay open for lookups. The namer
 * lives in `arena`, whose limit bounds it. A malformed table is passed over, and a file with no
 * names gives a namer that finds none. Fails with the arena's error. */
bool namer_open(struct arena *arena, const struct elf_file *file, const struct elf_file *debug,
                struct namer **out, struct err *err) MUST_USE;

/* The texts live in `arena`. An address outside every symbol has no name: it does not get that of
 * the symbol before it. Fails if the file can no longer be read, or with the arena's error. */
bool namer_lookup(struct namer *namer, struct arena *arena, uint64_t address,
                  struct named_frames *out, struct err *err) MUST_USE;
