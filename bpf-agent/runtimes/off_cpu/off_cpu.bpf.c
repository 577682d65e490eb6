/* Times every block of the target's threads, and samples some as they come back.
 *
 * The scheduler's tracepoint runs in the thread that is leaving, where the memory of the one that
 * comes cannot be read, and before Linux 6.16 none runs after the switch. So a chosen thread rings
 * a bell: it writes to a perf event, whose wake-up the kernel defers to an interrupt that the CPU
 * sends to itself. That arrives as soon as the switch is done, on the stack that blocked:
 *
 *     sched_switch (A leaves, B was blocked)    choose B, ring
 *     the switch; interrupts are enabled
 *     irq_work_entry (in B)                     take the sample
 *
 * Blocks that are not chosen cost an entry in a table, and system calls nothing. */
#include "bpf-agent/bpf/source.bpf.h"

#define MAX_BLOCKED_THREADS 32768
#define STATE_DEAD 0x80

/* After each so many samples of one CPU in one window, the threshold doubles. */
#define WINDOW_NS 1000000000
#define SAMPLES_PER_DOUBLING 512
#define MAX_DOUBLINGS 16

/* Set before loading. */
const volatile __u64 threshold_ns = 1;

/* When each blocked thread left, by its task_struct. A thread cannot end without running again, so
 * no entry is left behind. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(__u64));
    __uint(max_entries, MAX_BLOCKED_THREADS);
} blocked SEC(".maps");

struct cpu {
    __u64 chosen; /* A task_struct, or 0. */
    __u64 weight_ns;
    __u64 window_start_ns;
    __u64 window_samples;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct cpu));
    __uint(max_entries, 1);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} bells SEC(".maps");

/* Linux 5.14 renamed the member. */
struct task_struct___new {
    unsigned int __state;
} __attribute__((preserve_access_index));

struct task_struct___old {
    long state;
} __attribute__((preserve_access_index));

static __always_inline bool is_blocking(struct task_struct *task)
{
    struct task_struct___new *newer = (void *)task;
    struct task_struct___old *older = (void *)task;
    __u64 state = bpf_core_field_exists(newer->__state) ? BPF_CORE_READ(newer, __state)
                                                        : (__u64)BPF_CORE_READ(older, state);
    /* What a kernel thread waits for is work. */
    return state && !(state & STATE_DEAD) &&
           !(BPF_CORE_READ(task, flags) & (TASK_KERNEL_THREAD | TASK_IO_WORKER));
}

static __always_inline struct cpu *this_cpu(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&cpus, &zero);
}

/* A block is chosen with the chance min(1, duration / threshold), and weighs its duration divided
 * by that. The threshold does not depend on this block, so raising it biases nothing. */
static __always_inline void come_back(void *context, __u64 task, __u64 now_ns, __u64 duration_ns)
{
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return;
    if (now_ns - cpu->window_start_ns >= WINDOW_NS) {
        cpu->window_start_ns = now_ns;
        cpu->window_samples = 0;
    }
    __u64 doublings = cpu->window_samples / SAMPLES_PER_DOUBLING;
    __u64 limit_ns = threshold_ns << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
    if (duration_ns < limit_ns &&
        ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % limit_ns >= duration_ns)
        return;
    cpu->window_samples++;
    cpu->chosen = task;
    cpu->weight_ns = duration_ns > limit_ns ? duration_ns : limit_ns;
    __u32 nothing = 0;
    bpf_perf_event_output(context, &bells, BPF_F_CURRENT_CPU, &nothing, sizeof nothing);
}

SEC("raw_tp/sched_switch") int on_switch(struct bpf_raw_tracepoint_args *context)
{
    bool preempted = (__u8)context->args[0];
    __u64 leaving = context->args[1], coming = context->args[2], now_ns = 0;
    if (!preempted && is_blocking((void *)leaving) && target_holds_current()) {
        now_ns = bpf_ktime_get_ns();
        bpf_map_update_elem(&blocked, &leaving, &now_ns, BPF_ANY);
    }
    const __u64 *since_ns = bpf_map_lookup_elem(&blocked, &coming);
    if (!since_ns)
        return 0;
    now_ns = now_ns ?: bpf_ktime_get_ns();
    __s64 duration_ns = (__s64)(now_ns - *since_ns); /* Two CPUs' clocks may differ a little. */
    bpf_map_delete_elem(&blocked, &coming);
    if (duration_ns > 0)
        come_back(context, coming, now_ns, (__u64)duration_ns);
    return 0;
}

SEC("raw_tp/irq_work_entry") int on_bell(void *context)
{
    struct cpu *cpu = this_cpu();
    if (!cpu || cpu->chosen != bpf_get_current_task())
        return 0;
    cpu->chosen = 0;
    sample_take(context, ORIGIN_TRACEPOINT, SAMPLE_OFF_CPU, cpu->weight_ns);
    return 0;
}
