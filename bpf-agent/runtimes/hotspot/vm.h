/* vm.h: one running HotSpot VM, and what has been learned of it. The modules of this folder are
 * functions of a sample and of `memory`, and touch no process otherwise:
 *
 *     frames.h     steps over one frame
 *     code.h       which code an address is in, and which methods are active there
 *     methods.h    what a method is called
 */
#pragma once

#include "bpf-agent/runtimes/hotspot/decode.h"
#include "bpf-agent/runtimes/hotspot/layout.h"
#include "common/base/intern.h"

/* A map from keys to structures in the cache's arena. */
struct hotspot_table {
    struct intern keys;
    VEC(void *) values;
};

/* All VMs share one, so that the busy ones get the room. Nothing in it goes stale, because each
 * key holds the marks of what it stands for. */
struct hotspot_cache {
    struct arena arena;
    struct hotspot_table methods, blobs, sites, scopes;
};

/* Also sets up a new one, whose arena has been made. */
void hotspot_cache_clear(struct hotspot_cache *cache);

/* NULL if there is none. */
void *hotspot_cache_find(const struct hotspot_table *table, struct bytes key);

/* Returns the copy of `value`, or NULL if there is no room. */
void *hotspot_cache_add(struct hotspot_table *table, struct bytes key, const void *value,
                        size_t size);

#define HOTSPOT_MAX_ENTRIES 96
#define HOTSPOT_MAX_WORK MIB

/* Code with which the interpreter enters a method. */
struct hotspot_entry {
    uint64_t start;
    uint64_t linked; /* From here on, BP is the new frame's. */
    uint64_t end;
};

struct hotspot_vm {
    struct hotspot_layout layout;
    struct hotspot_memory *memory;
    struct hotspot_cache *cache;
    uint64_t serial;   /* Tells its keys from another's. */
    uint64_t stubs_at; /* The address of its list of stubs' names, or 0. */
    size_t entry_count;
    struct hotspot_entry entries[HOTSPOT_MAX_ENTRIES];

    /* Of the sample that is being read. */
    int64_t sample_ns;
    const struct hotspot_witness *witnesses;
    size_t witness_count;
    size_t witness_at;
    struct hotspot_anchor anchor;
    size_t work; /* In witnesses searched and bytes of lines decoded. */
};

/* False once the sample has taken far more than any real stack does. */
static inline bool hotspot_may_work(struct hotspot_vm *vm, size_t amount)
{
    return (vm->work += amount) <= HOTSPOT_MAX_WORK;
}

static inline bool hotspot_is_code(const struct hotspot_vm *vm, uint64_t address)
{
    return address - vm->layout.plan.code_start < vm->layout.plan.code_bytes;
}

static inline bool hotspot_is_interpreter(const struct hotspot_vm *vm, uint64_t address)
{
    return address - vm->layout.plan.interpreter_start < vm->layout.plan.interpreter_bytes;
}

/* The sample's witness of the code at an address, or of a method. NULL if BPF left none. */
const struct hotspot_witness *hotspot_code_witness(struct hotspot_vm *vm, uint64_t address);
const struct hotspot_witness *hotspot_method_witness(struct hotspot_vm *vm, uint64_t method);
