/* symbol_index.h: the functions of a binary's symbol tables and PLT, by address. It is the part of
 * namer.h that an address table is built from too. */
#pragma once

#include "common/symbols/elf_file.h"
#include "common/symbols/frame.h"

struct symbol_index;

/* As namer_open(). */
bool symbol_index_open(struct arena *arena, const struct elf_file *file,
                       const struct elf_file *debug, struct symbol_index **out, struct err *err)
    MUST_USE;

/* Whether it holds functions that are not exported. */
bool symbol_index_is_complete(const struct symbol_index *index);

/* Leaves out->function empty if the address has no name. *until becomes the next address that may
 * have another. */
bool symbol_index_lookup(const struct symbol_index *index, struct arena *arena, uint64_t address,
                         struct named_frame *out, uint64_t *until, struct err *err) MUST_USE;
