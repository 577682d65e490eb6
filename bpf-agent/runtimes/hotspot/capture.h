/* capture.h: what hotspot.bpf.c and user space exchange.
 *
 * User space reads the VM some time after a sample, when an address may hold other code or another
 * class. So BPF walks no frames, but finds each word of the stack that points into the code cache
 * and leaves a witness: marks of what was there. A name is believed only if its marks are those. */
#pragma once

#include <linux/types.h>

#define HOTSPOT_MAX_HEAPS 4
#define HOTSPOT_MAX_WITNESSES 376
#define HOTSPOT_PAGE_WORDS 512

/* An interpreted frame, in bytes below its frame pointer. */
#define HOTSPOT_CALLER_SP_BELOW 8
#define HOTSPOT_METHOD_BELOW 24
#define HOTSPOT_BYTECODE_BELOW 64
#define HOTSPOT_FIXED_FRAME_BYTES 72
/* Between a frame pointer and its caller's stack: at most 65,535 local variables. */
#define HOTSPOT_MAX_LOCALS_BYTES (1 << 20)

/* In a heap's map, each segment has a byte that says how far to go back towards its block. */
#define HOTSPOT_FREE_SEGMENT 0xff

struct hotspot_heap {
    __u64 start;
    __u64 size_bytes;
    __u64 map;
};

/* Members from block_bytes on are sizes of the VM's structures, and offsets in them. */
struct hotspot_plan {
    __u64 code_start;
    __u64 code_bytes;
    __u64 interpreter_start;
    __u64 interpreter_bytes;
    struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
    __u64 segment_shift;
    __u64 symbol_mask; /* Of a symbol's first word, all but the count of references. */
    __u64 thread_slot; /* Where the JavaThread's address is, from the thread pointer, or 0. */

    __u64 block_bytes;
    __u64 blob_header_size;
    __u64 blob_name;
    __u64 compiled_bytes;
    __u64 compiled_id;
    __u64 method_constants;
    __u64 constants_pool;
    __u64 constants_name_index;
    __u64 pool_bytes;
    __u64 pool_class;
    __u64 class_name;
    __u64 thread_anchor;
};

/* The last Java frame of a thread that has left Java. `sp` is 0 if there is none. */
struct hotspot_anchor {
    __u64 sp;
    __u64 ip; /* If 0, it is stored just below `sp`. */
    __u64 bp;
};

struct hotspot_witness {
    __u64 address;       /* In the code cache. */
    __u64 method;        /* Of the interpreted frame that returns there, or 0. */
    __u32 blob_distance; /* Back from `address` to the header of its code, or 0. */
    __u32 blob_mark;
    __u32 class_mark;
    __u32 name_mark;
};

/* The payload ends after the last witness that is done. */
struct hotspot_capture {
    struct hotspot_anchor anchor;
    __u64 found_count;
    __u64 done_count;
    __u64 scan_at;
    __u64 scan_end;
    struct hotspot_witness witnesses[HOTSPOT_MAX_WITNESSES];
    __u64 page[HOTSPOT_PAGE_WORDS];
};

/* Each compilation has a number of its own. Other code is told apart by its name's address. */
static inline __attribute__((always_inline)) __u32 hotspot_stub_mark(__u64 name)
{
    return (__u32)name | 1u << 31;
}

/* `head` is the symbol's masked first word, which holds its length and 16 random bits. It is 0 for
 * a symbol that was not resident, as those of the shared archive often are not. */
static inline __attribute__((always_inline)) __u32 hotspot_symbol_mark(__u64 symbol, __u64 head)
{
    const __u64 odd = 0x9e3779b97f4a7c15;
    return (symbol * odd + head) * odd >> 32;
}
