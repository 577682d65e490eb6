/* record.h: what the BPF programs and user space exchange. Both include it.
 *
 * A sample in the ring is a struct sample_record, followed by these, each a multiple of 8 bytes:
 *
 *     payload_bytes, rounded up     what a runtime captured
 *     kernel_count addresses        the kernel's stack, leaf first
 *     link_count frame links        the chain of frame pointers, leaf first
 *     stacks[0].size_bytes          the stack that the thread is on
 *     stacks[1].size_bytes          the stack that it left for an alternate signal stack, or else
 *                                   the far end of a stack that is too deep to copy whole
 */
#pragma once

#include <linux/types.h>

#define RECORD_PAGE_BYTES 4096
#define RECORD_MAX_PAYLOAD_BYTES 16384
#define RECORD_MAX_KERNEL_FRAMES 127
#define RECORD_MAX_LINKS 512
#define RECORD_FAR_END_BYTES (2 * RECORD_PAGE_BYTES)
/* For each of the two copies. One bit of stack_copy.missing_pages stands for each page. */
#define RECORD_MAX_STACK_BYTES (60 * RECORD_PAGE_BYTES)

/* x86-64, in DWARF's numbering. */
enum register_number {
    REGISTER_AX,
    REGISTER_DX,
    REGISTER_CX,
    REGISTER_BX,
    REGISTER_SI,
    REGISTER_DI,
    REGISTER_BP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_IP,
    REGISTER_COUNT,
};

enum sample_kind {
    SAMPLE_ON_CPU,
    SAMPLE_OFF_CPU,
    SAMPLE_KIND_COUNT,
};

enum record_flags {
    /* A kernel thread, or a process in the middle of exec or exit. It has no registers. */
    RECORD_KERNEL_ONLY = 1,
    RECORD_32_BIT = 2,
    RECORD_KERNEL_THREAD = 4,
};

struct stack_copy {
    __u64 address;
    __u64 size_bytes;
    __u64 missing_pages; /* Bit 0 is the page that holds `address`. */
};

/* The two words at a frame pointer. */
struct frame_link {
    __u64 address;
    __u64 caller_bp;
    __u64 return_address;
};

struct sample_record {
    __u64 time_ns;   /* Monotonic. */
    __u64 weight_ns; /* The time that the sample stands for. */
    __u64 cost_ns;   /* What taking it cost, up to the copy into the ring. */
    __u64 image;     /* Differs after an exec, and when the PID is used again. */
    __u64 thread_pointer;
    __u64 registers[REGISTER_COUNT]; /* User space's. */
    __s64 system_call;               /* The one that the thread is in, or negative. */
    struct stack_copy stacks[2];

    __u32 pid; /* These two are in the agent's PID namespace. */
    __u32 tid;
    __u32 inner_tid; /* As the process itself sees it. */
    __u32 cpu;
    __u32 runtime; /* The slot of the runtime that wrote the payload, or 0. */
    __u32 payload_bytes;
    __u16 kind;
    __u16 flags;
    __u16 kernel_count;
    __u16 link_count;
    char thread_name[16];
};

/* Slots of the maps through which programs call each other. Runtimes have the rest. */
enum program_slot {
    SLOT_BEGIN,
    SLOT_FINISH,
    SLOT_FIRST_RUNTIME,
    SLOT_COUNT = 32,
};

#define PROCESS_MAX_ENTRIES 4096
#define PROCESS_LAYOUT_BYTES 496

/* What user space has told BPF about a process. Most have no entry. */
struct process_entry {
    __u64 image;
    __u32 runtime; /* The slot that captures its frames, or 0. */
    /* How much to copy of a stack whose end is unknown. 0: as much as of any other. */
    __u32 loose_stack_bytes;
    __u64 layout[PROCESS_LAYOUT_BYTES / 8]; /* The runtime's own. */
};

enum target_kind {
    TARGET_HOST,
    TARGET_CGROUP,
    TARGET_PROCESS,  /* With its descendants. */
    TARGET_CHILDREN, /* Its descendants alone. */
};

struct sampler_settings {
    __u64 period_ns;
    __u64 wake_bytes;    /* User space is woken when the ring holds this much. */
    __u32 pid_namespace; /* The agent's, by inode, */
    __u32 pid_level;     /* and how deeply it is nested. */
    __u32 target;
    __u32 target_pid;
    __u32 cpu_count;
    __u32 unused;
};

/* Where a sample is put together: the record, then what follows it in the ring. */
struct sample_scratch {
    __u64 calls;      /* Of a runtime's program, for this sample. */
    __u64 used_bytes; /* From the start of the record. */
    __u64 second_sp;
    __u64 wanted_bytes;
    __u64 loose_stack_bytes;
    struct sample_record record;
    __u8 payload[RECORD_MAX_PAYLOAD_BYTES];
};

/* Copies begin and end anywhere in a page, and the verifier wants room for a whole one more. */
#define SCRATCH_TAIL_BYTES(stack_bytes)                                                            \
    (RECORD_MAX_KERNEL_FRAMES * 8 + RECORD_MAX_LINKS * sizeof(struct frame_link) + (stack_bytes) + \
     RECORD_FAR_END_BYTES + 2 * RECORD_PAGE_BYTES)
