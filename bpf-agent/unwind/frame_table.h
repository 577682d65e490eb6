/* frame_table.h: finds the rules for an address in a file's .eh_frame or .debug_frame.
 *
 * The table stays in the file, and is searched through the index that linkers write
 * (.eh_frame_hdr), so a binary of any size costs no memory. Only a file without that index has one
 * made, at 8 bytes a function. */
#pragma once

#include "bpf-agent/unwind/cfi.h"
#include "common/symbols/elf_file.h"

struct frame_index_entry;

struct frame_table {
    const struct elf_file *file;
    bool is_debug_frame;
    /* The entries are within these bytes of the file, which begin at this address. */
    uint64_t offset;
    uint64_t size_bytes;
    uint64_t address;

    uint64_t count;
    uint64_t function_base; /* What the two numbers of an index entry are relative to. */
    uint64_t entry_base;
    uint64_t index_offset;
    const struct frame_index_entry *index; /* NULL when it is in the file. */
};

enum frame_lookup {
    FRAME_FOUND,
    FRAME_ABSENT,
    FRAME_MALFORMED, /* Or unreadable. */
};

/* Both borrow `file`. A table that is absent or unusable is left empty. They fail only when the
 * arena refuses. */
bool frame_table_open_eh(struct arena *arena, const struct elf_file *file, struct frame_table *out)
    MUST_USE;
bool frame_table_open_debug(struct arena *arena, const struct elf_file *file,
                            struct frame_table *out) MUST_USE;

enum frame_lookup frame_table_find(const struct frame_table *table, uint64_t address,
                                   struct cfi_row *out);
