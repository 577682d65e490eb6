/* random.h: the kernel's random bytes, fit for IDs and secrets. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void random_fill(void *out, size_t size);
uint64_t random_u64(void);
