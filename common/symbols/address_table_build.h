/* address_table_build.h: makes an address table from all that a binary says about its code. Go's
 * table comes first, then DWARF, then symbols.
 *
 * DWARF is read by elfutils, which allocates outside the arena, exits when it cannot, and has no
 * deadline. So for a file that is not trusted, call this in a child process with limits on memory
 * and time. It opens no file, loads no library and starts no thread: its system calls are
 * pread64, malloc's, and sysinfo and readlink, which may fail. */
#pragma once

#include "common/symbols/address_table.h"

struct address_table_input {
    const struct elf_file *file;       /* A binary or a debug file. */
    const struct elf_file *debug;      /* The binary's separate debug file, or NULL. */
    const struct elf_file *supplement; /* See debug_file_supplement_id(), or NULL. */
    /* If there are any, in ascending order: the table need only be right for these, which is much
     * faster. */
    const uint64_t *addresses;
    size_t address_count;
};

/* Needs about twice the size of the inflated DWARF in `arena`, where the table then lives. Damaged
 * DWARF is passed over in favour of the symbols. Fails with ERR_INVALID if nothing names any
 * code, ERR_IO, or the arena's error. */
bool address_table_build(struct arena *arena, const struct address_table_input *input,
                         struct bytes *out, struct err *err) MUST_USE;
