#include "bpf-agent/profiler.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "bpf-agent/agent_metrics.h"
#include "bpf-agent/perf_event.h"
#include "bpf-agent/privileges.h"
#include "bpf-agent/process_table.h"
#include "bpf-agent/runtimes.h"
#include "bpf-agent/trace.h"
#include "common/base/log.h"
#include "common/base/units.h"

#define MAX_FREQUENCY 10000
/* Runtimes read a process after its sample, so samples must not wait long. */
#define LONGEST_PAUSE_MS 100
#define BULK_PAUSE_MS 30
#define SHORTEST_PAUSE_MS 10
#define SWEEP_NS NS_PER_SECOND

/* The ring holds this long a run of samples of this size. */
#define RING_NS (250 * NS_PER_MS)
#define USUAL_SAMPLE_BYTES (16 * KIB)
#define MIN_RING_BYTES (2 * MIB)
/* Set aside for the maps of a source, such as the table of blocked threads. */
#define SOURCE_MAP_BYTES (3 * MIB)
#define MIN_SHARE_BYTES (4 * MIB)

/* Added to the metrics after each round, which is cheaper than after each sample. */
struct counts {
    uint64_t samples[SAMPLE_KIND_COUNT];
    uint64_t results[WALK_RESULT_COUNT];
    uint64_t no_memory;
    uint64_t bpf_ns;
};

struct profiler {
    struct profiler_options options;
    int64_t period_ns;
    struct profiler_budgets budgets;
    struct arena arena;
    struct sampler *sampler;
    struct changes *changes;
    struct runtimes runtimes;
    bool has_sources;
    struct process_table table;
    struct native_cache *cache;

    struct interval *interval;
    int64_t interval_start_ns; /* Monotonic, as is the next. */
    int64_t swept_ns;
    bool had_changes;
    uint32_t starting_pid; /* A command's, for as long as it is still a copy of the agent. */
    struct counts counts;
    uint64_t ring_lost;
    struct profiler_totals totals;
};

static void on_process_end(void *data, struct process *process)
{
    struct profiler *profiler = data;
    runtimes_leave(&profiler->runtimes, process);
}

static size_t ring_bytes_for(const struct profiler *profiler)
{
    size_t wanted = perf_event_cpu_count() * USUAL_SAMPLE_BYTES * RING_NS / profiler->period_ns;
    size_t size = MIN_RING_BYTES * (profiler->has_sources ? 2 : 1);
    while (size < wanted && 2 * size <= profiler->options.memory_bytes / 16)
        size *= 2;
    return size;
}

static bool share_memory(struct profiler *profiler, struct err *err)
{
    size_t fixed_bytes = sampler_memory_bytes(profiler->sampler) +
                         perf_event_cpu_count() * (CHANGES_RING_BYTES + RECORD_PAGE_BYTES) +
                         (profiler->has_sources ? SOURCE_MAP_BYTES : 0);
    size_t needed_bytes = fixed_bytes + 4 * MIN_SHARE_BYTES;
    if (profiler->options.memory_bytes < needed_bytes)
        return err_set(err, ERR_INVALID, "--memory-limit is at least %s too low for %zu CPUs",
                       SIZE_TEXT(needed_bytes - profiler->options.memory_bytes),
                       perf_event_cpu_count());
    struct profiler_budgets *budgets = &profiler->budgets;
    budgets->tables.limit_bytes = budgets->intervals.limit_bytes = budgets->naming.limit_bytes =
        budgets->output.limit_bytes = (profiler->options.memory_bytes - fixed_bytes) / 4;
    return true;
}

/* Each takes two descriptors, and half of them are for other uses. */
static size_t max_binaries(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur / 4;
}

static struct interval *next_interval(struct profiler *profiler)
{
    struct budget *budget = &profiler->budgets.intervals;
    struct interval *interval = interval_new(budget, budget->limit_bytes, profiler->period_ns);
    if (interval) {
        interval->by_executable = profiler->options.by_executable;
        profiler->interval_start_ns = clock_monotonic_ns();
    }
    return interval;
}

static bool start(struct profiler *profiler, struct err *err)
{
    const struct profiler_options *options = &profiler->options;
    if (options->frequency < 1 || options->frequency > MAX_FREQUENCY)
        return err_set(err, ERR_INVALID, "--frequency must be between 1 and %d", MAX_FREQUENCY);
    if (options->stack_bytes < RECORD_PAGE_BYTES || options->stack_bytes > RECORD_MAX_STACK_BYTES)
        return err_set(err, ERR_INVALID, "--max-stack-size must be between 4KiB and %dKiB",
                       RECORD_MAX_STACK_BYTES / 1024);
    profiler->period_ns = NS_PER_SECOND / options->frequency;
    struct budget *tables = &profiler->budgets.tables;
    if (!runtimes_choose(&profiler->runtimes, options->runtime_configs, options->runtimes, tables,
                         &profiler->has_sources, err))
        return false;
    struct sampler_options wanted = {options->target, profiler->period_ns,
                                     options->stack_bytes / RECORD_PAGE_BYTES * RECORD_PAGE_BYTES,
                                     ring_bytes_for(profiler), profiler->has_sources};
    privileges_raise_limits();
    if (!sampler_new(&wanted, &profiler->sampler, err) || !share_memory(profiler, err))
        return false;
    profiler->table =
        (struct process_table){tables, {tables, max_binaries()}, on_process_end, profiler};
    profiler->arena = arena_with_budget(tables, SIZE_MAX);
    if (!(profiler->cache = native_cache_new(&profiler->arena)))
        return arena_error(&profiler->arena, err);
    if (!runtimes_start(&profiler->runtimes, profiler->sampler, err))
        return false;
    malloc_trim(0); /* libbpf has read the kernel's types. */
    if (!(profiler->interval = next_interval(profiler)))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    return sampler_start(profiler->sampler, err) &&
           changes_open(options->target, &profiler->changes, err);
}

bool profiler_new(const struct profiler_options *options, struct profiler **out, struct err *err)
{
    struct profiler *profiler = calloc(1, sizeof *profiler);
    if (!profiler)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    profiler->options = *options;
    profiler->starting_pid = options->target->kind == TARGET_CHILDREN ? options->target->pid : 0;
    metrics_register(agent_metrics, COUNT_OF(agent_metrics));
    if (!start(profiler, err)) {
        profiler_free(profiler);
        return false;
    }
    *out = profiler;
    return true;
}

void profiler_free(struct profiler *profiler)
{
    if (!profiler)
        return;
    interval_free(profiler->interval);
    process_table_release(&profiler->table);
    changes_free(profiler->changes);
    sampler_free(profiler->sampler);
    arena_release(&profiler->arena);
    free(profiler);
}

bool profiler_drop_privileges(struct profiler *profiler, struct err *err)
{
    return privileges_drop(profiler->sampler, err);
}

struct profiler_budgets *profiler_budgets(struct profiler *profiler)
{
    return &profiler->budgets;
}

struct profiler_totals profiler_totals(const struct profiler *profiler)
{
    return profiler->totals;
}

bool profiler_has_sources(const struct profiler *profiler)
{
    return profiler->has_sources;
}

const char *profiler_refused_runtime(const struct profiler *profiler)
{
    return profiler->runtimes.refused;
}

/* Naming and encoding take about three times as much again, while the next interval fills. */
bool profiler_is_full(const struct profiler *profiler)
{
    return profiler->interval->arena.held_bytes > profiler->budgets.intervals.limit_bytes / 6;
}

static void apply_changes(struct profiler *profiler, uint64_t until_ns)
{
    struct change change;
    while (changes_next(profiler->changes, until_ns, &change)) {
        process_table_apply(&profiler->table, &change);
        profiler->had_changes = true;
        if (change.kind == CHANGE_LOST ||
            (change.kind == CHANGE_EXEC && change.pid == profiler->starting_pid))
            profiler->starting_pid = 0;
        if (change.kind == CHANGE_LOST)
            metric_add(&agent_metrics[AGENT_LOST_CHANGES], 1, NULL);
    }
}

static bool add_sample(struct profiler *profiler, const struct raw_sample *sample,
                       enum walk_result *result)
{
    const struct sample_record *record = &sample->record;
    struct process *process = process_table_find(&profiler->table, record);
    /* Past the mark it goes on a little, until its thread has had time to take it. */
    if (!process ||
        profiler->interval->arena.held_bytes > profiler->budgets.intervals.limit_bytes / 4)
        return false;
    if (!(record->flags & (RECORD_KERNEL_ONLY | RECORD_32_BIT)))
        runtimes_visit(&profiler->runtimes, process, (int64_t)record->time_ns);
    return trace_add(profiler->interval, profiler->cache, process, sample, result);
}

static void on_record(void *data, struct bytes record)
{
    struct profiler *profiler = data;
    struct counts *counts = &profiler->counts;
    struct raw_sample sample;
    enum walk_result result;
    if (!raw_sample_parse(record, &sample))
        return;
    counts->bpf_ns += sample.record.cost_ns;
    apply_changes(profiler, sample.record.time_ns);
    if (sample.record.pid == profiler->starting_pid)
        return;
    if (add_sample(profiler, &sample, &result)) {
        counts->samples[sample.record.kind]++;
        counts->results[result]++;
    } else {
        counts->no_memory++;
    }
}

static void count(enum agent_metric metric, const char *label, uint64_t amount, uint64_t *total)
{
    if (amount)
        metric_add(&agent_metrics[metric], (double)amount, METRIC_LABELS(label));
    *total += amount;
}

static void publish_counts(struct profiler *profiler)
{
    struct counts *counts = &profiler->counts;
    struct profiler_totals *totals = &profiler->totals;
    count(AGENT_SAMPLES, "on_cpu", counts->samples[SAMPLE_ON_CPU], &totals->samples);
    count(AGENT_SAMPLES, "off_cpu", counts->samples[SAMPLE_OFF_CPU], &totals->samples);
    for (enum walk_result result = WALK_COMPLETE + 1; result < WALK_RESULT_COUNT; result++)
        count(AGENT_CUT_STACKS, walk_result_name(result), counts->results[result], &totals->cut);
    uint64_t ring_lost = sampler_lost(profiler->sampler);
    count(AGENT_LOST_SAMPLES, "ring_full", ring_lost - profiler->ring_lost, &totals->lost);
    count(AGENT_LOST_SAMPLES, "memory", counts->no_memory, &totals->lost);
    profiler->ring_lost = ring_lost;
    metric_add(&agent_metrics[AGENT_BPF_SECONDS], (double)counts->bpf_ns / NS_PER_SECOND, NULL);
    metric_set(&agent_metrics[AGENT_PROCESSES], (double)profiler->table.processes.count, NULL);
    metric_set(&agent_metrics[AGENT_BINARIES], (double)profiler->table.binaries.table.count, NULL);
    *counts = (struct counts){0};
}

/* A thread's samples are in the ring before its next change happens. So once the ring has been
 * emptied, no change from before that can overtake a sample. */
static bool take_in(struct profiler *profiler)
{
    int64_t now_ns = clock_monotonic_ns();
    bool emptied = sampler_drain(profiler->sampler, on_record, profiler);
    if (emptied)
        apply_changes(profiler, (uint64_t)now_ns);
    if (emptied && now_ns - profiler->swept_ns >= SWEEP_NS) {
        process_table_sweep(&profiler->table);
        profiler->swept_ns = now_ns;
    }
    publish_counts(profiler);
    return emptied;
}

bool profiler_poll(struct profiler *profiler, int fd)
{
    /* The first change wakes it at once, so that a brief process's files are still there. While
     * more follow, they are taken in bulk. */
    bool in_bulk = profiler->had_changes;
    struct pollfd fds[] = {
        {fd, POLLIN},
        {in_bulk ? -1 : changes_fd(profiler->changes), POLLIN},
        {sampler_fd(profiler->sampler), POLLIN},
        {profiler->options.target->pid_fd, POLLIN},
    };
    int64_t pause_ms = MAX(10 * profiler->period_ns / NS_PER_MS, SHORTEST_PAUSE_MS);
    poll(fds, COUNT_OF(fds), (int)MIN(pause_ms, in_bulk ? BULK_PAUSE_MS : LONGEST_PAUSE_MS));
    if (fds[1].revents)
        changes_acknowledge(profiler->changes);
    profiler->had_changes = fds[1].revents != 0;
    take_in(profiler);
    return fds[0].revents != 0;
}

void profiler_stop(struct profiler *profiler)
{
    sampler_stop(profiler->sampler);
    while (!take_in(profiler))
        continue;
}

struct interval *profiler_take(struct profiler *profiler)
{
    struct interval *taken = profiler->interval;
    taken->duration_ns = clock_monotonic_ns() - profiler->interval_start_ns;
    struct interval *next = next_interval(profiler);
    if (!next)
        return NULL;
    profiler->interval = next;
    return taken;
}
