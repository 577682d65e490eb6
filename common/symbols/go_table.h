/* go_table.h: the table that the Go runtime keeps of its own functions, which stripping leaves in
 * place. Go 1.16 and later are read; inlining is, from 1.18. The table stays in the file, behind a
 * small cache, so one thread at a time may use it. */
#pragma once

#include "common/symbols/elf_file.h"
#include "common/symbols/frame.h"

struct go_table;

/* The runtime's own flags. */
#define GO_FUNCTION_TOP_FRAME 1 /* A stack ends here, as at runtime.goexit. */
#define GO_FUNCTION_WRITES_SP 2 /* It switches stacks. */

struct go_function {
    uint64_t start;
    uint64_t end;
    uint8_t flags;
    /* How far the stack pointer is, at the address asked for, below its value on entry. -1 if the
     * table does not say, as for C code and padding. */
    int32_t frame_bytes;
};

/* Borrows `file`, and takes about 20 KiB of `arena`. ERR_NOT_FOUND if it is not a Go program. */
bool go_table_open(struct arena *arena, const struct elf_file *file, struct go_table **out,
                   struct err *err) MUST_USE;

/* The addresses [start, end) that hold Go code. */
void go_table_span(const struct go_table *table, uint64_t *start, uint64_t *end);

/* False if no function holds the address, or the table cannot be read there. */
bool go_table_function(struct go_table *table, uint64_t address, struct go_function *out);

/* The texts live in `arena`. No frames where the table says nothing or cannot be read. *until
 * becomes the next address that may have other frames. Fails with the arena's error. */
bool go_table_lookup(struct go_table *table, struct arena *arena, uint64_t address,
                     struct named_frames *out, uint64_t *until, struct err *err) MUST_USE;
