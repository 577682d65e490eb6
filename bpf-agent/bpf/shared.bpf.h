/* shared.bpf.h: the maps that every BPF object of the agent shares, and the licence that the
 * kernel asks of programs that read memory. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf-agent/bpf/record.h"

char agent_licence[] SEC("license") = "Dual MIT/GPL";

/* A tick can interrupt a tracepoint's program, and a program can only call one of its own type. So
 * each of the two has its own scratch space and its own table of programs. */
enum origin {
    ORIGIN_PERF_EVENT,
    ORIGIN_TRACEPOINT,
};

/* Two for each CPU. An array, because a per-CPU value cannot hold a stack. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sample_scratch));
    __uint(max_entries, 1);
} fs_scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sampler_settings));
    __uint(max_entries, 1);
} fs_settings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct process_entry));
    __uint(max_entries, PROCESS_MAX_ENTRIES);
} fs_processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
    __uint(max_entries, 1);
} fs_cgroup SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
    __uint(max_entries, SLOT_COUNT);
} fs_on_event SEC(".maps"), fs_on_trace SEC(".maps");

static __always_inline const struct sampler_settings *settings_get(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&fs_settings, &zero);
}

static __always_inline struct sample_scratch *scratch_get(enum origin origin)
{
    __u32 index = bpf_get_smp_processor_id();
    if (origin == ORIGIN_TRACEPOINT) {
        const struct sampler_settings *settings = settings_get();
        if (!settings)
            return NULL;
        index += settings->cpu_count;
    }
    return bpf_map_lookup_elem(&fs_scratch, &index);
}

/* Returns only if the slot is empty, or too many calls have been made. */
static __always_inline void program_call(void *context, enum origin origin, __u32 slot)
{
    if (origin == ORIGIN_PERF_EVENT)
        bpf_tail_call(context, &fs_on_event, slot);
    else
        bpf_tail_call(context, &fs_on_trace, slot);
}

/* Keeps the compiler from reasoning about a value, so that the verifier sees its checks. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

/* Defines the two programs NAME_on_event and NAME_on_trace, which call NAME(context, origin). */
#define FOR_BOTH_ORIGINS(name)                           \
    SEC("perf_event") int name##_on_event(void *context) \
    {                                                    \
        name(context, ORIGIN_PERF_EVENT);                \
        return 0;                                        \
    }                                                    \
    SEC("raw_tp") int name##_on_trace(void *context)     \
    {                                                    \
        name(context, ORIGIN_TRACEPOINT);                \
        return 0;                                        \
    }
