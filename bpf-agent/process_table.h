/* process_table.h: the profiled processes, by PID.
 *
 * A process that began while the agent ran is known from the kernel's changes alone, so its samples
 * unwind even after it has gone. Any other is read from /proc when it is first seen. */
#pragma once

#include "bpf-agent/changes.h"
#include "bpf-agent/process.h"

/* Start with {.budget, .binaries, .on_end, .data}. */
struct process_table {
    struct budget *budget;
    struct binaries binaries;
    void (*on_end)(void *data, struct process *process); /* Before it is freed. */
    void *data;

    struct keyed processes;
    uint64_t serial;
    uint64_t sweeps;
};

/* Apply them in order, up to the time of a sample before asking for its process. */
void process_table_apply(struct process_table *table, const struct change *change);

/* NULL if memory is short. */
struct process *process_table_find(struct process_table *table, const struct sample_record *sample);

/* Reads again what can change without the kernel reporting it. */
void process_table_refresh(struct process *process);

/* For an address that no mapping holds. False if /proc was asked too recently. */
bool process_table_reread(struct process *process, int64_t now_ns);

/* About once a second: forgets processes that have ended and, when memory is short, idle ones. */
void process_table_sweep(struct process_table *table);

void process_table_release(struct process_table *table);
