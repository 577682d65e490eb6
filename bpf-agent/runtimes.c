#include "bpf-agent/runtimes.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bpf-agent/agent_metrics.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"

#define FIRST_RETRY_NS (10 * NS_PER_MS)
#define LAST_RETRY_NS (5 * NS_PER_SECOND)
/* Frame pointers lead through a goroutine's stack, so only its innermost frame has to be copied. */
#define GO_STACK_BYTES 2048

bool runtimes_choose(struct runtimes *runtimes, void *const *configs, struct flag_list names,
                     struct budget *budget, bool *has_sources, struct err *err)
{
    for (size_t n = 0; n < names.count; n++) {
        bool all = strcmp(names.items[n], "all") == 0;
        bool known = all || strcmp(names.items[n], "none") == 0;
        char offered[256] = "";
        for (size_t i = 0; runtime_table[i]; i++) {
            if (!runtime_table[i]->attach)
                continue;
            if (all || strcmp(names.items[n], runtime_table[i]->name) == 0)
                known = runtimes->enabled[i] = true;
            size_t used = strlen(offered);
            snprintf(offered + used, sizeof offered - used, "%s, ", runtime_table[i]->name);
        }
        if (!known)
            return err_set(err, ERR_INVALID, "--runtimes: \"%s\" is not one of %sall, none",
                           names.items[n], offered);
    }
    *has_sources = false;
    for (size_t i = 0; runtime_table[i]; i++) {
        assert(i < RUNTIMES_MAX);
        runtimes->hosts[i] =
            (struct runtime_host){configs[i], budget, runtimes, SLOT_FIRST_RUNTIME + i};
        if (runtime_table[i]->is_source && runtime_table[i]->is_source(configs[i]))
            *has_sources = runtimes->enabled[i] = true;
    }
    return true;
}

static bool start_one(const struct runtime_host *host, bool is_source, struct err *err)
{
    const struct runtime *runtime = runtime_in(host->slot);
    struct sampler *sampler = host->runtimes->sampler;
    struct bpf_object *object = NULL;
    if (runtime->bpf &&
        (!sampler_open_object(sampler, runtime->name, *runtime->bpf, &object, err) ||
         (runtime->configure && !runtime->configure(host->config, object, err)) ||
         !sampler_load_object(sampler, object, host->slot, err)))
        return false;
    return (!runtime->start || runtime->start(host->config, object, err)) &&
           (!is_source || !object || sampler_attach_object(sampler, object, err));
}

bool runtimes_start(struct runtimes *runtimes, struct sampler *sampler, struct err *err)
{
    runtimes->sampler = sampler;
    for (size_t i = 0; runtime_table[i]; i++) {
        const struct runtime *runtime = runtime_table[i];
        bool is_source = runtime->is_source && runtime->is_source(runtimes->hosts[i].config);
        if (!runtimes->enabled[i] || start_one(&runtimes->hosts[i], is_source, err))
            continue;
        if (is_source)
            return err_wrap(err, "%s", runtime->name);
        log_warn("agent", "the runtime %s is switched off: %s", runtime->name, err->message);
        runtimes->enabled[i] = false;
        runtimes->refused = runtime->name;
    }
    return true;
}

static bool write_entry(struct runtimes *runtimes, struct process *process,
                        const struct process_entry *entry)
{
    if (!sampler_set_process(runtimes->sampler, process->facts.pid, entry))
        return false;
    process->has_bpf_entry = true;
    process->capturing_slot = entry->runtime;
    return true;
}

static struct process_entry entry_of(const struct process *process)
{
    return (struct process_entry){process->image, .loose_stack_bytes = process->loose_stack_bytes};
}

bool runtime_capture(const struct runtime_host *host, struct process *process, struct bytes layout)
{
    uint32_t holder = process->capturing_slot;
    if (holder && holder != host->slot &&
        (!runtime_in(holder)->last || runtime_in(host->slot)->last)) {
        host->runtimes->rival = runtime_in(holder)->name;
        return false;
    }
    struct process_entry entry = entry_of(process);
    assert(layout.size <= sizeof entry.layout);
    entry.runtime = host->slot;
    if (layout.size)
        memcpy(entry.layout, layout.data, layout.size);
    return write_entry(host->runtimes, process, &entry);
}

/* A program that is run again and again would fill the log. */
static void warn_once(struct runtimes *runtimes, const struct runtime *runtime,
                      const struct process *process, const struct err *err)
{
    metric_add(&agent_metrics[AGENT_RUNTIME_UNSUPPORTED], 1, METRIC_LABELS(runtime->name));
    uint64_t hash =
        hash_bytes(bytes_of(err->message), hash_bytes(bytes_of(process->facts.executable), 0));
    for (size_t i = 0; i < COUNT_OF(runtimes->logged); i++)
        if (runtimes->logged[i] == hash)
            return;
    runtimes->logged[runtimes->logged_count++ % COUNT_OF(runtimes->logged)] = hash;
    log_warn("agent",
             runtime->labels_only ? "process %" PRIu32 " (%s) is sampled without its %s labels: %s"
                                  : "process %" PRIu32
                                    " (%s) shows native frames in place of %s ones: %s",
             process->facts.pid, process->facts.executable, runtime->name, err->message);
}

static void add_use(struct process *process, struct runtime_use use)
{
    size_t at = process->runtime_count++;
    for (;
         at > 0 && runtime_in(process->runtimes[at - 1].slot)->last && !runtime_in(use.slot)->last;
         at--)
        process->runtimes[at] = process->runtimes[at - 1];
    process->runtimes[at] = use;
    metric_add(&agent_metrics[AGENT_RUNTIME_PROCESSES], 1,
               METRIC_LABELS(runtime_in(use.slot)->name));
}

static void ask(const struct runtime_host *host, struct process *process)
{
    const struct runtime *runtime = runtime_in(host->slot);
    uint32_t bit = 1u << host->slot;
    void *state = NULL;
    struct err err = {0};
    host->runtimes->rival = NULL;
    enum runtime_verdict verdict = runtime->attach(host, process, &state, &err);
    if (verdict == RUNTIME_NOT_YET && host->runtimes->rival) {
        verdict = RUNTIME_UNSUPPORTED;
        (void)err_set(&err, ERR_UNIMPLEMENTED, "it also runs %s, and only one of them can be read",
                      host->runtimes->rival);
    }
    process->runtimes_waiting &= ~bit;
    if (verdict == RUNTIME_NOT_YET)
        process->runtimes_waiting |= bit;
    else if (verdict != RUNTIME_NOT_MINE)
        process->runtimes_settled |= bit;
    if (verdict == RUNTIME_ATTACHED)
        add_use(process, (struct runtime_use){host->slot, state});
    else if (verdict == RUNTIME_UNSUPPORTED)
        warn_once(host->runtimes, runtime, process, &err);
}

static void notice_go(struct runtimes *runtimes, struct process *process)
{
    struct binary *executable = process->has_bpf_entry ? NULL : process_executable(process);
    if (executable && executable->code.go) {
        process->loose_stack_bytes = GO_STACK_BYTES;
        struct process_entry entry = entry_of(process);
        write_entry(runtimes, process, &entry);
    }
}

void runtimes_visit(struct runtimes *runtimes, struct process *process, int64_t now_ns)
{
    bool has_new_files = process->runtimes_asked_files != process->mapped_files;
    if (!has_new_files && (!process->runtimes_waiting || now_ns < process->runtimes_retry_ns))
        return;
    uint32_t due = has_new_files ? ~process->runtimes_settled : process->runtimes_waiting;
    process->runtimes_asked_files = process->mapped_files;
    notice_go(runtimes, process);
    for (int last = 0; last <= 1; last++)
        for (size_t i = 0; runtime_table[i] && process->runtime_count < PROCESS_MAX_RUNTIMES; i++)
            if (runtimes->enabled[i] && runtime_table[i]->attach &&
                runtime_table[i]->last == last && due >> runtimes->hosts[i].slot & 1)
                ask(&runtimes->hosts[i], process);
    process->runtimes_pause_ns =
        has_new_files ? FIRST_RETRY_NS : MIN(process->runtimes_pause_ns * 3 / 2, LAST_RETRY_NS);
    process->runtimes_retry_ns = now_ns + process->runtimes_pause_ns;
}

void runtimes_leave(struct runtimes *runtimes, struct process *process)
{
    if (process->has_bpf_entry)
        sampler_set_process(runtimes->sampler, process->facts.pid, NULL);
    for (size_t i = 0; i < process->runtime_count; i++) {
        const struct runtime *runtime = runtime_in(process->runtimes[i].slot);
        if (runtime->detach)
            runtime->detach(process->runtimes[i].state);
        metric_add(&agent_metrics[AGENT_RUNTIME_PROCESSES], -1, METRIC_LABELS(runtime->name));
    }
}
