/* growth.h: whether what one site holds grows steadily through one life. Pure.
 *
 * It looks at a few instants, unevenly spaced. Means over even windows would beat against a
 * sawtooth of about their length, and show a slow rise that is not there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GROWTH_LEAST_READINGS 8
#define GROWTH_MOST_READINGS 24

struct readings {
    const int64_t *times_ns; /* Ascending. */
    const int64_t *values;
    size_t count; /* Within the two limits. */
};

/* Chooses which of `available` instants to read, in ascending order. Returns how many. */
size_t growth_choose(size_t available, size_t chosen[GROWTH_MOST_READINGS]);

/* False if the first and the last `each` values already rule growth out. The others need not have
 * been read. `each` is from 1 to a quarter of the count. */
bool growth_is_possible(struct readings readings, size_t each, int64_t least);

/* If it is steady, and at least `least` in all, also gives its speed. */
bool growth_is_steady(struct readings readings, int64_t least, double *per_ns);
