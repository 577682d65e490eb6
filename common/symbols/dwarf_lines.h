/* dwarf_lines.h: runs a unit's line program.
 *
 * elfutils can, but it sorts the rows of all sequences together. The functions that the linker
 * threw away keep their sequences, at address 0, and a long one would then lend its lines to the
 * code that really lies at those addresses. */
#pragma once

#include "common/base/vec.h"

struct dwarf_line {
    uint64_t start; /* Addresses [start, end). */
    uint64_t end;
    uint32_t file; /* As the unit numbers them. */
    uint32_t line;
};

struct dwarf_lines {
    VEC(struct dwarf_line) list;
};

typedef bool dwarf_code_check(const void *data, uint64_t address);

/* Adds the rows of the program that `in` begins with, from the sequences that start in code. It
 * stops quietly at damage. False when the arena refuses. */
bool dwarf_lines_read(struct arena *arena, struct bytes in, dwarf_code_check *is_code,
                      const void *data, struct dwarf_lines *out) MUST_USE;
