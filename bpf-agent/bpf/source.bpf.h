/* source.bpf.h: for a BPF program that decides when a sample is taken. It is a perf event's or a
 * raw tracepoint's, and runs in the thread whose stack is wanted:
 *
 *     SEC("raw_tp/some_event") int on_event(void *context)
 *     {
 *         if (target_holds_current())
 *             sample_take(context, ORIGIN_TRACEPOINT, SAMPLE_OFF_CPU, weight_ns);
 *         return 0;
 *     }
 */
#pragma once

#include "bpf-agent/bpf/kernel.bpf.h"
#include "bpf-agent/bpf/shared.bpf.h"

#define MAX_ANCESTORS 64

static __always_inline struct upid *task_id_at(struct pid *pid, __u64 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           level * bpf_core_type_size(struct upid);
}

/* Its ID in the agent's PID namespace, or 0 if it is outside. */
static __always_inline __u32 task_id(struct task_struct *task,
                                     const struct sampler_settings *settings)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *id = task_id_at(pid, settings->pid_level);
    if (settings->pid_level > BPF_CORE_READ(pid, level) ||
        BPF_CORE_READ(id, ns, ns.inum) != settings->pid_namespace)
        return 0;
    return BPF_CORE_READ(id, nr);
}

/* Whether the current thread is one that the agent was asked to profile. */
static __always_inline bool target_holds_current(void)
{
    const struct sampler_settings *settings = settings_get();
    if (!settings || !(__u32)bpf_get_current_pid_tgid())
        return false; /* Idle. */
    if (settings->target == TARGET_HOST)
        return true;
    if (settings->target == TARGET_CGROUP)
        return bpf_current_task_under_cgroup(&fs_cgroup, 0) == 1;

    struct task_struct *task = (void *)bpf_get_current_task();
    task = BPF_CORE_READ(task, group_leader);
    if (settings->target == TARGET_CHILDREN)
        task = BPF_CORE_READ(task, real_parent, group_leader);
    for (int i = 0; i < MAX_ANCESTORS; i++) {
        __u32 pid = task_id(task, settings);
        if (!pid || pid == settings->target_pid)
            return pid != 0;
        task = BPF_CORE_READ(task, real_parent, group_leader);
    }
    return false;
}

/* Samples the current thread. It does not return, unless it fails. */
static __always_inline void sample_take(void *context, enum origin origin, enum sample_kind kind,
                                        __u64 weight_ns)
{
    struct sample_scratch *scratch = scratch_get(origin);
    if (!scratch)
        return;
    scratch->record.kind = kind;
    scratch->record.weight_ns = weight_ns;
    program_call(context, origin, SLOT_BEGIN);
}
