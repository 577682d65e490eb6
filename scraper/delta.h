/* delta.h: what a process's counters have gained from one pprof file to the next.
 *
 * Of the earlier file only a baseline is kept: for each entry a 64-bit hash of its stack and
 * labels, and its counters. Nothing here builds a frame or copies a string. */
#pragma once

#include "common/formats/pprof_index.h"

struct baseline {
    uint64_t layout;      /* Stands for the columns. 0: there is no baseline yet. */
    uint64_t process;     /* Differs from one process to the next. 0: the file does not tell. */
    struct bytes entries; /* Each a u64 hash, then a varint for each counter. */
};

struct delta {
    const struct pprof_index *index;
    size_t type_count;
    const bool *is_counter; /* By type. */
    uint64_t layout;        /* Not 0. */

    /* type_count for each sample. Counters are replaced by their gain, or by 0 if there was no
     * baseline; the other columns are as in the file. */
    int64_t *values;
    struct baseline next;
    bool restarted; /* The counters began anew, so all of them is gain. */
    size_t entry_count;
    size_t changed_count;
};

/* The caller fills the first four members. The results live in `arena`. */
bool delta_take(struct delta *delta, const struct baseline *previous, struct arena *arena,
                struct err *err) MUST_USE;
