/* runtimes.h: the agent's side of runtimes/runtime.h. */
#pragma once

#include "bpf-agent/runtimes/runtime.h"
#include "bpf-agent/sampler.h"

#define RUNTIMES_MAX (SLOT_COUNT - SLOT_FIRST_RUNTIME)

/* Made by the build, and ended by NULL. Runtime number i has slot SLOT_FIRST_RUNTIME + i. */
extern const struct runtime *const runtime_table[];

struct runtimes {
    struct sampler *sampler;
    struct runtime_host hosts[RUNTIMES_MAX];
    bool enabled[RUNTIMES_MAX];
    const char *refused; /* One that had to be left out, or NULL. */
    const char *rival;   /* The one that kept the runtime being asked from capturing, or NULL. */
    uint64_t logged[64]; /* Hashes of recent warnings. */
    size_t logged_count;
};

static inline const struct runtime *runtime_in(uint32_t slot)
{
    return runtime_table[slot - SLOT_FIRST_RUNTIME];
}

/* `configs` has one for each of the table's runtimes. `names` are those to use, "all" or "none".
 * *has_sources says whether any will take samples of its own. Fails with ERR_INVALID. */
bool runtimes_choose(struct runtimes *runtimes, void *const *configs, struct flag_list names,
                     struct budget *budget, bool *has_sources, struct err *err) MUST_USE;

/* A runtime whose programs the kernel refuses is left out with a warning, unless it is a source. */
bool runtimes_start(struct runtimes *runtimes, struct sampler *sampler, struct err *err) MUST_USE;

/* Before each sample is unwound: asks those that are due whether the process is theirs. */
void runtimes_visit(struct runtimes *runtimes, struct process *process, int64_t now_ns);

void runtimes_leave(struct runtimes *runtimes, struct process *process);
