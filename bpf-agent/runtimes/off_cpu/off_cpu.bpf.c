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
 * Blocks that are not chosen cost two look-ups in a table, and system calls nothing. */
#include "bpf-agent/bpf/source.bpf.h"

#define MAX_THREADS 32768
#define STATE_DEAD 0x80

/* After each so many samples of one CPU in one window, the threshold doubles. */
#define WINDOW_NS 1000000000
#define SAMPLES_PER_DOUBLING 512
#define MAX_DOUBLINGS 16

/* Set before loading. */
const volatile __u64 threshold_ns = 1;

/* When each thread blocked, or 0 if it has come back, by its task_struct. Adding and removing take
 * locks, so an entry stays until the thread's last switch. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(__u64));
    __uint(max_entries, MAX_THREADS);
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

static __always_inline __u64 state_of(struct task_struct *task)
{
    struct task_struct___new *newer = (void *)task;
    struct task_struct___old *older = (void *)task;
    return bpf_core_field_exists(newer->__state) ? newer->__state : (__u64)older->state;
}

/* Returns the time, if it has read the clock. */
static __always_inline __u64 leave(struct task_struct *task)
{
    __u64 key = (__u64)task, state = state_of(task);
    if (state & STATE_DEAD)
        bpf_map_delete_elem(&blocked, &key);
    if (!state || state & STATE_DEAD)
        return 0;
    __u64 *since_ns = bpf_map_lookup_elem(&blocked, &key);
    if (since_ns)
        return *since_ns = bpf_ktime_get_ns();
    /* What a kernel thread waits for is work. */
    if (task->flags & (TASK_KERNEL_THREAD | TASK_IO_WORKER) || !target_holds_current())
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    bpf_map_update_elem(&blocked, &key, &now_ns, BPF_ANY);
    return now_ns;
}

static __always_inline __u64 random_below(__u64 limit)
{
    __u64 fraction = bpf_get_prandom_u32();
    return (limit >> 32) * fraction + ((__u32)limit * fraction >> 32);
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
    if (random_below(limit_ns) >= duration_ns)
        return;
    cpu->window_samples++;
    cpu->chosen = task;
    cpu->weight_ns = duration_ns > limit_ns ? duration_ns : limit_ns;
    __u32 nothing = 0;
    bpf_perf_event_output(context, &bells, BPF_F_CURRENT_CPU, &nothing, sizeof nothing);
}

/* With the kernel's types, it reads a task without calling a helper. */
SEC("tp_btf/sched_switch") int on_switch(__u64 *context)
{
    bool preempted = (__u8)context[0];
    __u64 now_ns = preempted ? 0 : leave((void *)context[1]), coming = context[2];
    __u64 *since_ns = bpf_map_lookup_elem(&blocked, &coming);
    if (!since_ns || !*since_ns)
        return 0;
    now_ns = now_ns ?: bpf_ktime_get_ns();
    __s64 duration_ns = (__s64)(now_ns - *since_ns); /* Two CPUs' clocks may differ a little. */
    *since_ns = 0;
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
    if (target_holds_current()) /* It may have left since it first blocked. */
        sample_take(context, ORIGIN_TRACEPOINT, SAMPLE_OFF_CPU, cpu->weight_ns);
    return 0;
}
