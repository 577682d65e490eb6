/* budget.h: a share of --memory-limit that many threads draw on. It only counts. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Initialise with {.limit_bytes = N}. */
struct budget {
    size_t limit_bytes;
    atomic_size_t used_bytes;
};

/* Takes all of `size_bytes` or nothing. A NULL budget always grants. */
bool budget_take(struct budget *budget, size_t size_bytes);
void budget_give(struct budget *budget, size_t size_bytes);
size_t budget_used(const struct budget *budget);
