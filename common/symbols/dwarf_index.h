/* dwarf_index.h: what DWARF says of each address: its line, and the calls inlined there. See
 * address_table_build.h for what it takes to run this on a file that is not trusted. */
#pragma once

#include "common/symbols/address_table_build.h"

struct dwarf_index;

/* Reads the DWARF of `file`, which is one of the input's. Units that are damaged are left out, and
 * a file with none gives an empty index. Fails with ERR_IO or the arena's error. */
bool dwarf_index_open(struct arena *arena, const struct elf_file *file,
                      const struct address_table_input *input, struct dwarf_index **out,
                      struct err *err) MUST_USE;

/* The texts are the index's. The last frame's function is empty where DWARF has only a line. *until
 * becomes the next address that may have other frames. */
void dwarf_index_lookup(const struct dwarf_index *index, uint64_t address, struct named_frames *out,
                        uint64_t *until);
