/* memory.h: from --memory-limit to budgets, and keeping malloc from holding what they gave back. */
#pragma once

#include "common/base/err.h"

struct memory_plan {
    size_t limit_bytes;
    size_t connections_bytes;
    size_t services_bytes; /* What is left for the services to share. */
};

/* `text` is a size or "auto". `cgroup_bytes` is 0 without a limit. Fails with ERR_INVALID. */
bool memory_plan(const char *text, size_t cgroup_bytes, size_t minimum_bytes,
                 struct memory_plan *out, struct err *err) MUST_USE;

/* Before any thread starts. */
void memory_tune(size_t limit_bytes);

size_t memory_resident_bytes(void);

/* Start with the limit and zeros. */
struct memory_watch {
    size_t limit_bytes;
    size_t floor_bytes; /* Resident beyond the budgets, at its lowest since the last trim. */
};

/* Call it often. Returns freed memory to the kernel once it has piled up. */
void memory_watch(struct memory_watch *watch, size_t budgeted_bytes);
