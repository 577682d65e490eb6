/* naming.h: turns an interval's addresses into frames, and its sums into profiles.
 *
 * A frame of a binary always has its build ID and address, so that a server can name it later, or
 * better. It also gets the name that is cheap to find: see common/symbols/namer.h. */
#pragma once

#include "bpf-agent/interval.h"
#include "common/symbols/kallsyms.h"

/* Start with {.budget}. One thread at a time may use it. */
struct naming {
    struct budget *budget;
    /* Also read lines and inlining from DWARF, which is slow and happens in a child process. The
     * process must have no other threads. */
    bool reads_dwarf;

    struct keyed binaries; /* The least recently used comes first. */
    struct arena kernel_arena;
    struct kallsyms *kernel;
    int64_t kernel_read_ns;
    bool kernel_is_outdated;
};

/* Fails with the error of the interval's arena. What cannot be named stays unnamed. */
bool naming_run(struct naming *naming, struct interval *interval, struct err *err) MUST_USE;

void naming_release(struct naming *naming);
