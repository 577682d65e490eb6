/* Takes a sample: the thread's identity and registers, a runtime's frames, the kernel's stack, the
 * chain of frame pointers, and the used part of the user stack. It reads no unwind table.
 *
 *     tick, or another source -> begin -> a runtime's program, if the process has one -> finish
 *
 * Loops keep their state in the scratch space, where the verifier does not follow it. */
#include "bpf-agent/bpf/source.bpf.h"
#include "bpf-agent/bpf/stack.bpf.h"

/* A function may keep registers this far below its stack pointer. */
#define RED_ZONE_BYTES 128
/* Before Linux 5.15, saved registers are found from the end of the kernel's stack. */
#define KERNEL_STACK_BYTES 16384
/* A signal's context lies below the floating-point state, whose size depends on the CPU. */
#define SIGNAL_SEARCH_BYTES 12288
#define SIGNAL_ALIGNMENT 16

#define SHARED(member) (*(volatile typeof(member) *)&(member))

/* Set before loading, so that the verifier knows it. */
const volatile __u64 max_stack_bytes = RECORD_PAGE_BYTES;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RECORD_PAGE_BYTES);
} samples SEC(".maps");

/* Samples that the ring had no room for. User space maps it. */
__u64 lost_samples;

enum bpf_func_id___newer {
    BPF_FUNC_task_pt_regs___newer
};

static __always_inline bool read_registers(struct task_struct *task, struct sample_record *record)
{
    const void *from;
    if (bpf_core_enum_value_exists(enum bpf_func_id___newer, BPF_FUNC_task_pt_regs___newer))
        from = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    else
        from = BPF_CORE_READ(task, stack) + KERNEL_STACK_BYTES - sizeof(struct saved_registers);
    struct saved_registers saved;
    if (bpf_probe_read_kernel(&saved, sizeof saved, from))
        return false;
    __u64 *out = record->registers;
    out[REGISTER_AX] = saved.ax;
    out[REGISTER_DX] = saved.dx;
    out[REGISTER_CX] = saved.cx;
    out[REGISTER_BX] = saved.bx;
    out[REGISTER_SI] = saved.si;
    out[REGISTER_DI] = saved.di;
    out[REGISTER_BP] = saved.bp;
    out[REGISTER_SP] = saved.sp;
    out[REGISTER_R8] = saved.r8;
    out[REGISTER_R9] = saved.r9;
    out[REGISTER_R10] = saved.r10;
    out[REGISTER_R11] = saved.r11;
    out[REGISTER_R12] = saved.r12;
    out[REGISTER_R13] = saved.r13;
    out[REGISTER_R14] = saved.r14;
    out[REGISTER_R15] = saved.r15;
    out[REGISTER_IP] = saved.ip;
    record->system_call = (__s64)saved.system_call;
    if ((__u16)saved.cs == CODE_SEGMENT_32_BIT)
        record->flags |= RECORD_32_BIT;
    return true;
}

static __always_inline void begin(void *context, enum origin origin)
{
    const struct sampler_settings *settings = settings_get();
    struct sample_scratch *scratch = scratch_get(origin);
    if (!settings || !scratch)
        return;
    struct sample_record *record = &scratch->record;
    struct task_struct *task = (void *)bpf_get_current_task();
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    record->pid = task_id(leader, settings);
    if (!record->pid)
        return;
    record->tid = task_id(task, settings);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *innermost = task_id_at(pid, BPF_CORE_READ(pid, level));
    record->inner_tid = BPF_CORE_READ(innermost, nr);
    record->time_ns = bpf_ktime_get_ns();
    record->image = BPF_CORE_READ(leader, start_time) * 4099 + BPF_CORE_READ(task, self_exec_id);
    record->thread_pointer = BPF_CORE_READ(task, thread.fsbase);
    record->cpu = bpf_get_smp_processor_id();
    record->runtime = record->payload_bytes = record->flags = 0;
    bpf_get_current_comm(record->thread_name, sizeof record->thread_name);
    scratch->calls = scratch->loose_stack_bytes = 0;

    __u32 flags = BPF_CORE_READ(task, flags);
    if (flags & TASK_KERNEL_THREAD)
        record->flags |= RECORD_KERNEL_THREAD;
    /* A process that is exiting has no memory, and one in exec has no code yet. */
    if (flags & (TASK_KERNEL_THREAD | TASK_IO_WORKER) || !BPF_CORE_READ(task, mm, start_code) ||
        !read_registers(task, record)) {
        record->flags |= RECORD_KERNEL_ONLY;
    } else {
        const struct process_entry *entry = bpf_map_lookup_elem(&fs_processes, &record->pid);
        if (entry && entry->image == record->image) {
            scratch->loose_stack_bytes = entry->loose_stack_bytes;
            record->runtime = entry->runtime;
            if (record->runtime >= SLOT_FIRST_RUNTIME)
                program_call(context, origin, record->runtime);
        }
    }
    program_call(context, origin, SLOT_FINISH);
}

/* Where the next `room` bytes go, or NULL if they would not fit. */
static __always_inline void *tail_of(struct sample_scratch *scratch, __u64 room)
{
    __u64 used = SHARED(scratch->used_bytes);
    OPAQUE(used);
    __u64 capacity =
        sizeof scratch->record + RECORD_MAX_PAYLOAD_BYTES + SCRATCH_TAIL_BYTES(max_stack_bytes);
    return used <= capacity - room ? (void *)&scratch->record + used : NULL;
}

static __always_inline void copy_kernel_stack(void *context, struct sample_scratch *scratch)
{
    void *out = tail_of(scratch, RECORD_MAX_KERNEL_FRAMES * 8);
    long size = out ? bpf_get_stack(context, out, RECORD_MAX_KERNEL_FRAMES * 8, 0) : 0;
    if (size > 0) {
        scratch->record.kernel_count = (__u64)size / 8;
        SHARED(scratch->used_bytes) += size;
    }
}

/* BP may be anything at all. User space uses a link only where the code is known to make one. */
static __always_inline void copy_links(struct sample_scratch *scratch)
{
    struct frame_link *links = tail_of(scratch, RECORD_MAX_LINKS * sizeof *links);
    if (!links)
        return;
    __u64 first = scratch->record.registers[REGISTER_BP], bp = first;
#pragma nounroll
    for (int i = 0; i < RECORD_MAX_LINKS; i++) {
        struct frame_link *link = &links[i];
        if (bp < RECORD_PAGE_BYTES || bpf_probe_read_user(&link->caller_bp, 16, (void *)bp))
            break;
        link->address = bp;
        SHARED(scratch->record.link_count) += 1;
        bp = SHARED(link->caller_bp);
        if (bp == first || bp == SHARED(link->address))
            break;
    }
    SHARED(scratch->used_bytes) += SHARED(scratch->record.link_count) * sizeof *links;
}

/* Appends up to `size` bytes from about `sp`, a page at a time, since pages that were never
 * touched cannot be read. */
static __always_inline void copy_stack(struct sample_scratch *scratch, struct stack_copy *copy,
                                       __u64 sp, __u64 size)
{
    __u64 start = (sp - RED_ZONE_BYTES) & ~7ull;
    __u64 room = max_stack_bytes - SHARED(scratch->record.stacks[0].size_bytes);
    if (copy != scratch->record.stacks && room < RECORD_FAR_END_BYTES)
        room = RECORD_FAR_END_BYTES;
    size += sp - start;
    __u64 end = (start + (size < room ? size : room)) & ~7ull;
    copy->address = start;
#pragma nounroll
    for (int page = 0; page <= RECORD_MAX_STACK_BYTES / RECORD_PAGE_BYTES; page++) {
        __u64 at = start + SHARED(copy->size_bytes);
        void *out = tail_of(scratch, RECORD_PAGE_BYTES);
        if (at >= end || !out)
            break;
        __u64 stop = (at | (RECORD_PAGE_BYTES - 1)) + 1;
        __u64 piece = (stop < end ? stop : end) - at - 1;
        OPAQUE(piece);
        piece = (piece & (RECORD_PAGE_BYTES - 1)) + 1;
        __u64 failed = (__u64)bpf_probe_read_user(out, piece, (void *)at) >> 63;
        SHARED(copy->missing_pages) |= failed << page;
        SHARED(copy->size_bytes) += piece;
        SHARED(scratch->used_bytes) += piece;
    }
}

/* The outermost signal's context names the alternate stack, and holds the thread's own pointer. */
static __always_inline void find_interrupted_sp(struct sample_scratch *scratch, __u64 start,
                                                __u64 size)
{
    __u64 at = (start + size - sizeof(struct signal_context)) & ~(SIGNAL_ALIGNMENT - 1ull);
#pragma nounroll
    for (int i = 0; i < SIGNAL_SEARCH_BYTES / SIGNAL_ALIGNMENT; i++, at -= SIGNAL_ALIGNMENT) {
        __u64 stack[3];
        bpf_probe_read_user(stack, sizeof stack,
                            (void *)at + offsetof(struct signal_context, stack_start));
        __u64 difference = (stack[0] ^ start) | (stack[2] ^ size);
        OPAQUE(difference);
        if (!difference) {
            bpf_probe_read_user(&scratch->second_sp, 8,
                                (void *)at + offsetof(struct signal_context, sp));
            return;
        }
    }
}

static __always_inline void copy_stacks(struct sample_scratch *scratch)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct sample_record *record = &scratch->record;
    __u64 sp = record->registers[REGISTER_SP];
    __u64 alternate = BPF_CORE_READ(task, sas_ss_sp);
    __u64 alternate_bytes = BPF_CORE_READ(task, sas_ss_size);
    scratch->second_sp = 0;
    if (sp - alternate < alternate_bytes) {
        SHARED(scratch->wanted_bytes) = alternate + alternate_bytes - sp;
        find_interrupted_sp(scratch, alternate, alternate_bytes);
    } else {
        __u64 used = SHARED(scratch->wanted_bytes) = used_stack_bytes(scratch, task, sp);
        /* Frame pointers may bridge the middle, but libc's first frames have none. */
        if (used + RED_ZONE_BYTES > max_stack_bytes && used < LARGEST_STACK_BYTES)
            scratch->second_sp = sp + used + RED_ZONE_BYTES - RECORD_FAR_END_BYTES;
    }
    copy_stack(scratch, &record->stacks[0], SHARED(record->registers[REGISTER_SP]),
               SHARED(scratch->wanted_bytes));

    sp = SHARED(scratch->second_sp);
    if (sp) {
        task = (void *)bpf_get_current_task();
        SHARED(scratch->wanted_bytes) = used_stack_bytes(scratch, task, sp);
        copy_stack(scratch, &record->stacks[1], SHARED(scratch->second_sp),
                   SHARED(scratch->wanted_bytes));
    }
}

static __always_inline void finish(void *context, enum origin origin)
{
    const struct sampler_settings *settings = settings_get();
    struct sample_scratch *scratch = scratch_get(origin);
    if (!settings || !scratch)
        return;
    struct sample_record *record = &scratch->record;
    if (record->payload_bytes > RECORD_MAX_PAYLOAD_BYTES)
        record->payload_bytes = 0;
    scratch->used_bytes = sizeof *record + ((SHARED(record->payload_bytes) + 7) & ~7u);
    record->kernel_count = record->link_count = 0;
    __builtin_memset(record->stacks, 0, sizeof record->stacks);

    copy_kernel_stack(context, scratch);
    if (!(SHARED(record->flags) & (RECORD_KERNEL_ONLY | RECORD_32_BIT))) {
        copy_links(scratch);
        copy_stacks(scratch);
    }

    record->cost_ns = bpf_ktime_get_ns() - record->time_ns;

    /* User space comes by itself often enough, unless the ring is filling up. */
    __u64 flags = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) >= settings->wake_bytes
                      ? BPF_RB_FORCE_WAKEUP
                      : BPF_RB_NO_WAKEUP;
    __u64 size = SHARED(scratch->used_bytes);
    OPAQUE(size);
    if (size > sizeof *record + RECORD_MAX_PAYLOAD_BYTES + SCRATCH_TAIL_BYTES(max_stack_bytes) ||
        bpf_ringbuf_output(&samples, record, size, flags))
        __sync_fetch_and_add(&lost_samples, 1);
}

FOR_BOTH_ORIGINS(begin)
FOR_BOTH_ORIGINS(finish)

SEC("perf_event") int tick(void *context)
{
    const struct sampler_settings *settings = settings_get();
    if (settings && target_holds_current())
        sample_take(context, ORIGIN_PERF_EVENT, SAMPLE_ON_CPU, settings->period_ns);
    return 0;
}

/* Run once, by the agent itself: how deeply its PID namespace is nested. */
SEC("raw_tp") int own_level(void *context)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    return (int)BPF_CORE_READ(task, thread_pid, level);
}
