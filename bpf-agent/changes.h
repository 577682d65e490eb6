/* changes.h: what the kernel reports of the target's processes: forks, execs, exits and new code.
 * It comes through a perf ring for each CPU, with the same clock as the samples. */
#pragma once

#include "bpf-agent/proc.h"
#include "bpf-agent/target.h"

#define CHANGES_RING_BYTES (128 * KIB)

enum change_kind {
    CHANGE_FORK,
    CHANGE_EXEC,
    CHANGE_RENAME,
    CHANGE_MAP,
    CHANGE_EXIT, /* Of the first thread. Others may go on. */
    CHANGE_LOST, /* A ring was full, so anything may have happened. */
};

struct change {
    enum change_kind kind;
    uint32_t pid;
    uint32_t parent_pid;         /* For a fork. */
    struct bytes name;           /* For an exec and a rename. */
    struct proc_mapping mapping; /* For a map. */
};

struct changes;

bool changes_open(const struct target *target, struct changes **out, struct err *err) MUST_USE;
void changes_free(struct changes *changes);

/* Becomes readable when there are new changes, until changes_acknowledge(). */
int changes_fd(const struct changes *changes);
void changes_acknowledge(struct changes *changes);

/* Takes the oldest change, unless it came after `until_ns`. Its texts last until the next call. */
bool changes_next(struct changes *changes, uint64_t until_ns, struct change *out);
