/* methods.h: the names, files and lines of a VM's methods. Results last until the cache is cleared,
 * and are NULL for what cannot be read. */
#pragma once

#include "bpf-agent/runtimes/hotspot/vm.h"

struct hotspot_method {
    struct bytes name; /* "java/util/HashMap.get" */
    struct bytes file; /* "HashMap.java", or empty. */
    struct bytes lines;
    uint64_t bytecodes; /* Their address. */
    uint32_t bytecode_count;
    int64_t read_ns;
};

/* The method that was at that address when the sample was taken. */
const struct hotspot_method *hotspot_sampled_method(struct hotspot_vm *vm, uint64_t address);

/* The method that is there now. The caller has begun to read the memory, and checks afterwards that
 * whatever keeps the method loaded still does. */
const struct hotspot_method *hotspot_current_method(struct hotspot_vm *vm, uint64_t address);
