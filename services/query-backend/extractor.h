/* extractor.h: makes a binary's address table in a child process, which is this same program,
 * started afresh with no environment and confined before it reads a byte.
 *
 * The child has the file as descriptor 0. On descriptor 1 it writes one byte, an enum err_code,
 * and then the table or the error's message. What it writes is as untrusted as the file. */
#pragma once

#include <stdatomic.h>

#include "common/base/arena.h"

/* What the child takes before it has read anything. */
#define EXTRACTOR_PROGRAM_BYTES (8 * MIB)

struct extraction {
    int fd; /* An ELF file, or a table already, which is only checked. */
    uint64_t size_bytes;
    size_t memory_bytes; /* Beside EXTRACTOR_PROGRAM_BYTES. */
    int64_t timeout_ns;
    bool skips_dwarf;
    const atomic_bool *stopping;

    /* Gets the table in parts of SYMBOL_PART_BYTES, and then the rest. */
    bool (*take)(void *context, struct bytes part, struct err *err);
    void *context;
};

/* Fails with ERR_INVALID for a file that is no use, and with ERR_LIMIT if the child ran out of
 * memory or time or crashed. Holds one part in `arena`. */
bool extractor_run(const struct extraction *extraction, struct arena *arena, struct err *err)
    MUST_USE;

/* The first call in main(). In the child it does not return. */
void extractor_become_if_asked(int argc, char **argv);
