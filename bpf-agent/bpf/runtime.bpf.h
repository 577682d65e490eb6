/* runtime.bpf.h: for a runtime's BPF program, which copies what will have changed by the time
 * user space sees the sample. It runs in the sampled thread, for each process that the runtime has
 * passed to runtime_capture():
 *
 *     static __always_inline bool capture(struct sample_scratch *sample, const void *layout)
 *     {
 *         struct my_payload *out = (void *)sample->payload;
 *         ... read sample->record.registers, .thread_pointer, .inner_tid; use user_read() ...
 *         sample->record.payload_bytes = ...;
 *         return false;
 *     }
 *     RUNTIME_PROGRAM(capture)
 *
 * To be called again for the same sample, return true. sample->calls counts from 0, and there are
 * at most RUNTIME_MAX_CALLS. The payload is not cleared between samples.
 *
 * Linux 5.10 must accept it: loops have constant bounds, and there is no bpf_loop(). A loop is
 * cheap to verify when its state lives in the payload rather than in variables. */
#pragma once

#include "bpf-agent/bpf/shared.bpf.h"

#define RUNTIME_MAX_CALLS 28

/* Fails for memory that is not resident, and then gives zeros. */
static __always_inline bool user_read(void *out, __u32 size, __u64 address)
{
    return bpf_probe_read_user(out, size, (const void *)address) == 0;
}

#define RUNTIME_PROGRAM(capture)                                                                 \
    static __always_inline void runtime(void *context, enum origin origin)                       \
    {                                                                                            \
        struct sample_scratch *sample = scratch_get(origin);                                     \
        if (!sample)                                                                             \
            return;                                                                              \
        struct process_entry *entry;                                                             \
        entry = bpf_map_lookup_elem(&fs_processes, &sample->record.pid);                         \
        if (entry && entry->runtime == sample->record.runtime &&                                 \
            capture(sample, (const void *)entry->layout) && ++sample->calls < RUNTIME_MAX_CALLS) \
            program_call(context, origin, sample->record.runtime);                               \
        program_call(context, origin, SLOT_FINISH);                                              \
    }                                                                                            \
    FOR_BOTH_ORIGINS(runtime)
