/* go_locate.h: finds the parts of a Go program's function table, for go_table.c. */
#pragma once

#include "common/symbols/elf_file.h"

/* The first release with each layout. */
enum go_layout {
    GO_1_16,
    GO_1_18,
    GO_1_20
};

/* Where the record of the module may keep the base of the functions' extra data. It has moved
 * between releases that have the same layout otherwise. */
#define GO_DATA_CANDIDATES 8

struct go_parts {
    enum go_layout layout;
    uint8_t pointer_bytes;
    uint8_t instruction_bytes;
    uint32_t function_count;
    uint64_t text; /* The address that functions' entries count from. */
    /* File offsets. */
    uint64_t names;
    uint64_t units;
    uint64_t files;
    uint64_t values;
    uint64_t functions;
    uint64_t data_candidates[GO_DATA_CANDIDATES]; /* Addresses, or 0. */
};

bool go_locate(const struct elf_file *file, struct go_parts *out);
