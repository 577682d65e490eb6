/* stack.bpf.h: where the sampled thread's stack ends. */
#pragma once

#include "bpf-agent/bpf/kernel.bpf.h"
#include "bpf-agent/bpf/shared.bpf.h"

/* A stack pointer further than this below a stack's end is on some other stack. */
#define LARGEST_STACK_BYTES (64ull << 20)

/* How much of the stack above `sp` is in use. The first thread's ends where the kernel began it.
 * glibc and musl end the others at the thread's own block, which points at itself. */
static __always_inline __u64 used_stack_bytes(struct sample_scratch *scratch,
                                              struct task_struct *task, __u64 sp)
{
    __u64 size = BPF_CORE_READ(task, mm, start_stack) - sp;
    if (size < LARGEST_STACK_BYTES)
        return size + 8;
    __u64 block = scratch->record.thread_pointer, self = 0;
    if (block - sp < LARGEST_STACK_BYTES &&
        !bpf_probe_read_user(&self, sizeof self, (void *)block) && self == block)
        return block - sp;
    return scratch->loose_stack_bytes ?: LARGEST_STACK_BYTES;
}
