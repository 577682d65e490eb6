/* history.h: which function was at an address, at a time not long ago. No I/O.
 *
 * A compiler uses an address again when the code there has died. It is seldom known just when:
 * only that it was between two readings of its file. Samples of that time get neither name. */
#pragma once

#include "bpf-agent/runtimes/perfmap/listing.h"
#include "common/base/budget.h"

#define HISTORY_MAX_FUNCTIONS (1 << 17)
#define HISTORY_REPLACED 256

struct history_function {
    uint64_t start;
    uint64_t lines_start; /* Where it was before any move. */
    uint64_t name_offset;
    uint64_t lines_offset;
    int64_t from_ns;
    uint32_t size_bytes;
    uint32_t lines_bytes;
    uint32_t name_hash;
    uint32_t name_bytes; /* 0 if its name is not known. */
};

/* Start with {.budget}. It leaves half of the budget to others. */
struct history {
    struct budget *budget;
    void *tree;
    size_t count;
    int64_t doubt_until_ns; /* Until then, code was replaced or forgotten. */
    size_t replaced_count;
    struct {
        struct history_function function;
        int64_t until_ns;
    } replaced[HISTORY_REPLACED];
};

/* The code was listed at some time from `earliest_ns` to `latest_ns`. */
void history_add(struct history *history, const struct listed_code *code, int64_t earliest_ns,
                 int64_t latest_ns);

/* NULL if there was none, or it is in doubt. The result lasts until the next change. */
const struct history_function *history_find(const struct history *history, uint64_t address,
                                            int64_t time_ns);

/* Frees everything. What is added next replaces code that was there up to `now_ns`. */
void history_clear(struct history *history, int64_t now_ns);

uint32_t history_hash(struct bytes name);
