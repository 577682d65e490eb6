/* code.h: what a VM's generated code, other than the interpreter, was doing at an address. */
#pragma once

#include "bpf-agent/runtimes/hotspot/methods.h"

#define HOTSPOT_MAX_INLINED 128

struct hotspot_scope {
    const struct hotspot_method *method;
    const struct hotspot_scope *caller; /* What it was inlined into, or NULL. */
    uint32_t line;
    uint32_t depth; /* How many callers it has. */
};

enum hotspot_code_kind {
    CODE_METHOD,
    CODE_NATIVE_WRAPPER, /* A method with no bytecodes. */
    CODE_ADAPTER,        /* Moves arguments between the interpreter and compiled code. */
    CODE_LATE_ADAPTER,   /* The same, once the caller's SP is in R13. */
    CODE_BARRIER,        /* Stands for the frames of a virtual thread that are still in the heap. */
    CODE_STUB,
};

struct hotspot_site {
    const struct hotspot_scope *scope; /* The innermost. NULL unless it is in a method. */
    const char *name;                  /* Otherwise. */
    uint32_t frame_bytes;              /* With the return address. 0 if it is not fixed. */
    /* Set if the frame waits to be deoptimised. Its own address is then this far above its SP. */
    uint32_t original_ip_at;
    bool deoptimized;
    uint8_t kind;
    uint8_t shape;
    bool is_return; /* Code can return here. */
    bool is_exact;  /* The VM itself walks frames that stand here, so their shape is certain. */
};

/* False unless the code that was there at the time of the sample is known. `interrupted` is false
 * for a return address. What *out points at lasts until the cache is cleared. */
bool hotspot_site(struct hotspot_vm *vm, uint64_t address, bool interrupted,
                  struct hotspot_site *out) MUST_USE;

/* Fills in vm->entries. */
bool hotspot_read_entries(struct hotspot_vm *vm) MUST_USE;
