/* profiler.h: everything between the kernel and an interval: it takes the samples and the changes
 * in order, unwinds, and adds up. One thread at a time uses it, the "sampling thread". */
#pragma once

#include "bpf-agent/interval.h"
#include "bpf-agent/target.h"
#include "common/base/flags.h"

struct profiler;

struct profiler_options {
    struct target *target;
    int64_t frequency;
    size_t stack_bytes;
    struct flag_list runtimes;
    void *const *runtime_configs;
    bool by_executable;  /* See struct interval. */
    size_t memory_bytes; /* For all of the agent's data. */
};

/* Even shares of the memory that BPF leaves. They last as long as the profiler. */
struct profiler_budgets {
    struct budget tables; /* Processes, binaries and runtimes. */
    struct budget intervals;
    struct budget naming;
    struct budget output;
};

struct profiler_totals {
    uint64_t samples;
    uint64_t cut;
    uint64_t lost;
};

/* Starts sampling. It needs the agent's privileges, and borrows what `options` points at. */
bool profiler_new(const struct profiler_options *options, struct profiler **out, struct err *err)
    MUST_USE;
void profiler_free(struct profiler *profiler);

/* See privileges_drop(). */
bool profiler_drop_privileges(struct profiler *profiler, struct err *err) MUST_USE;

struct profiler_budgets *profiler_budgets(struct profiler *profiler);
struct profiler_totals profiler_totals(const struct profiler *profiler);

/* Whether it takes samples other than on the CPU. */
bool profiler_has_sources(const struct profiler *profiler);

/* A runtime whose programs the kernel refused, or NULL. */
const char *profiler_refused_runtime(const struct profiler *profiler);

/* Waits a few milliseconds for work, and does it. True if `fd` became readable meanwhile. */
bool profiler_poll(struct profiler *profiler, int fd);

/* Stops sampling, and takes in what is still on its way. */
void profiler_stop(struct profiler *profiler);

/* Whether the interval should be taken now. A little later it accepts no more samples, so that
 * there is room left for naming it. */
bool profiler_is_full(const struct profiler *profiler);

/* Ends the interval and begins the next. The caller frees it. NULL if memory is short. */
struct interval *profiler_take(struct profiler *profiler);
