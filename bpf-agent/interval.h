/* interval.h: the samples of some seconds, added up by process, kind, labels and stack.
 *
 * The sampling thread fills one with addresses, and hands it to the reporting thread. There
 * naming.h turns it into the profiles of `batch`, and it is exported or written to a file.
 * Everything lives in `arena`. Calls return false or NULL when that refuses. */
#pragma once

#include "bpf-agent/process.h"
#include "common/profile/batch.h"

enum place_kind {
    PLACE_NAMED,  /* `address` is the number of a frame in batch.symbols. */
    PLACE_KERNEL, /* A kernel address. */
    PLACE_BINARY, /* An ELF virtual address in binaries[binary]. */
};

/* A frame that may still need its name. Return addresses have had 1 taken off. */
struct place {
    uint64_t address;
    uint32_t kind;
    uint32_t binary;
};

struct interval_process {
    struct process_facts facts;
    struct binary *executable; /* Loaded, or NULL. */
    const char *runtime;       /* The first that recognised it, such as "cpython", or NULL. */
    /* Its samples so far are from within its exec, when its executable and environment are not yet
     * known. The first from afterwards puts that right for them all. */
    bool provisional;
    /* Once named: one for each kind that it has samples of, in `batch`, with its type, times,
     * period and source. They have no labels and no identity yet. */
    struct profile *profiles[SAMPLE_KIND_COUNT];
    uint32_t tenant; /* The report's number for it, from 1. 0 if it is not reported. */
};

/* Hashed as bytes. */
struct interval_key {
    uint32_t process;
    uint32_t kind;
    uint32_t stack;     /* A node of `stacks`. */
    uint32_t label_set; /* In batch.label_sets. */
    uint8_t trace_id[16];
    uint8_t span_id[8];
};

struct interval {
    struct arena arena;
    int64_t time_ns;
    int64_t duration_ns;
    int64_t period_ns;
    bool by_executable; /* Processes of one executable count as one. */
    struct batch batch;
    VEC(struct interval_process) processes;
    VEC(struct binary *) binaries; /* All that have frames here. Loaded, and held until the end. */

    struct intern process_keys;
    struct intern binary_pointers;
    struct intern places;    /* Of struct place. */
    struct trie stacks;      /* Of places, root first. */
    struct intern keys;      /* Of struct interval_key. */
    VEC(int64_t) weights_ns; /* By key. */
};

struct interval *interval_new(struct budget *budget, size_t limit_bytes, int64_t period_ns);
void interval_free(struct interval *interval);

/* What samples of that kind measure. */
struct profile_type interval_type(enum sample_kind kind);

/* These give numbers for a place and a key. */
bool interval_process(struct interval *interval, struct process *process, uint32_t *id) MUST_USE;
bool interval_binary(struct interval *interval, struct binary *binary, uint32_t *id) MUST_USE;

/* `places` are leaf first. key.stack is filled in here. */
bool interval_add(struct interval *interval, struct interval_key key, const struct place *places,
                  size_t count, int64_t weight_ns) MUST_USE;
