/* sort.h: sorting that qsort() does too slowly, or not at all. */
#pragma once

#include <stdlib.h>

#include "common/base/arena.h"

/* qsort(), for an array that may be NULL when empty. */
#define SORT(items, count, compare)                         \
    do {                                                    \
        if ((count) > 1)                                    \
            qsort(items, count, sizeof(*(items)), compare); \
    } while (0)

/* Orders `ids` by the bytes of strings[id]. Function names share long prefixes, which this
 * reads once and not once per comparison. Scratch memory counts towards `arena`. */
bool sort_by_string(struct arena *arena, const struct bytes *strings, uint32_t *ids, size_t count)
    MUST_USE;

/* Sorts numbers and drops repeats. Returns how many are left. */
size_t sort_unique_u32(uint32_t *items, size_t count);

/* Orders words by their upper 32 bits, and keeps the order of equal ones. `spare` is as long as
 * `words`. Returns the one that holds the result. */
uint64_t *sort_by_high_half(uint64_t *words, uint64_t *spare, size_t count);
