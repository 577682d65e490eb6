/* dwarf_image.h: a file's DWARF as an ELF image in memory, for elfutils to read in place of the
 * file. It holds the sections that name code, inflated, and no others: so elfutils meets no
 * compression that it lacks and no link to another file, and the memory is an arena's. */
#pragma once

#include "common/symbols/elf_file.h"

struct dwarf_image {
    struct bytes whole;
    struct bytes lines; /* .debug_line, within it. */
};

/* Fails with ERR_INVALID if there is no DWARF or it is damaged, ERR_IO, or the arena's error. */
bool dwarf_image_read(struct arena *arena, const struct elf_file *file, struct dwarf_image *out,
                      struct err *err) MUST_USE;
