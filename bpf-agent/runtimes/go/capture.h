/* capture.h: what Go's BPF program and user space exchange. Both include it. */
#pragma once

#include <linux/types.h>

#define GO_MAX_LABELS 32
#define GO_NAME_BYTES 64
#define GO_VALUE_BYTES 256

/* Offsets. The runtime calls a goroutine g, and a thread m. */
struct go_offsets {
    __s32 thread_goroutine; /* From the thread pointer. */
    __u32 m_goroutine; /* The program's own, while the thread runs on a stack of the runtime. */
    __u32 g_labels;
    __u32 labels_are_map; /* Or else a slice. */
};

/* The payload is an array of these. The sizes are of the whole texts, which may not have fitted. */
struct go_label {
    __u64 name_bytes;
    __u64 value_bytes;
    __u8 name[GO_NAME_BYTES];
    __u8 value[GO_VALUE_BYTES];
};
