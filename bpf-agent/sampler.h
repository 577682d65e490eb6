/* sampler.h: the BPF programs, the timer on each CPU that runs them, and the ring that they fill.
 *
 * The timers tick whatever runs, and the first program passes over all but the target. A timer for
 * each thread would start afresh in every new one, and so never see those that live briefly. */
#pragma once

#include "bpf-agent/target.h"

struct bpf_object;
struct sampler;

struct sampler_options {
    const struct target *target;
    int64_t period_ns;
    size_t stack_bytes; /* A multiple of the page size, up to RECORD_MAX_STACK_BYTES. */
    size_t ring_bytes;  /* A power of two. */
    bool tracepoints;   /* Whether samples may also come from raw tracepoints. */
};

/* Loads the programs. Nothing is sampled yet. */
bool sampler_new(const struct sampler_options *options, struct sampler **out, struct err *err)
    MUST_USE;
void sampler_free(struct sampler *sampler);

/* A runtime's object, which then shares the sampler's maps, and which the sampler owns. Opening and
 * loading are apart so that it can be configured. Its capturing programs go into `slot`. */
bool sampler_open_object(struct sampler *sampler, const char *name, struct bytes image,
                         struct bpf_object **out, struct err *err) MUST_USE;
bool sampler_load_object(struct sampler *sampler, struct bpf_object *object, uint32_t slot,
                         struct err *err) MUST_USE;
/* Attaches those of its programs whose section names what to attach to. */
bool sampler_attach_object(struct sampler *sampler, struct bpf_object *object, struct err *err)
    MUST_USE;

bool sampler_start(struct sampler *sampler, struct err *err) MUST_USE;
void sampler_stop(struct sampler *sampler);

/* Readable when the ring is filling up, but not for every sample. */
int sampler_fd(const struct sampler *sampler);

/* Passes on the samples that wait, up to about a ringful. False if there are more. */
bool sampler_drain(struct sampler *sampler, void (*take)(void *data, struct bytes record),
                   void *data);

/* Since the start: samples that found the ring full. Any thread. */
uint64_t sampler_lost(const struct sampler *sampler);

/* What the maps and the ring add to the process's memory. */
size_t sampler_memory_bytes(const struct sampler *sampler);

/* NULL removes the entry. False if the table is full. */
bool sampler_set_process(struct sampler *sampler, uint32_t pid, const struct process_entry *entry);

/* Whether that still works with the capabilities that the thread has now. */
bool sampler_maps_usable(const struct sampler *sampler);
