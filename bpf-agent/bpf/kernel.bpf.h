/* kernel.bpf.h: the members of the kernel's structures that the BPF programs read. libbpf finds
 * their real offsets in the running kernel's BTF. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_code;
    unsigned long start_stack;
};

struct thread_struct {
    unsigned long fsbase;
};

struct task_struct {
    void *stack;
    unsigned int flags;
    int pid;
    struct mm_struct *mm;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    __u64 self_exec_id;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

#pragma clang attribute pop

#define TASK_IO_WORKER 0x00000010
#define TASK_KERNEL_THREAD 0x00200000

/* x86-64's struct pt_regs, which is part of the kernel's interface. */
struct saved_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 system_call, ip, cs, flags, sp, ss;
};

#define CODE_SEGMENT_32_BIT 0x23

/* The start of the ucontext_t that the kernel puts on a stack to deliver a signal. */
struct signal_context {
    __u64 flags, link, stack_start, stack_flags, stack_bytes;
    __u64 r8, r9, r10, r11, r12, r13, r14, r15, di, si, bp, bx, dx, ax, cx, sp;
};
