/* measure.h: what the bare numbers of a file measure, and how they become values of a type. */
#pragma once

#include "common/formats/decimal.h"
#include "common/formats/reading.h"

#define TYPE_ID_CPU "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
#define TYPE_ID_WALL "wall:wall:nanoseconds:wall:nanoseconds"

struct measure {
    const char *type_id;
    int64_t period;
    struct decimal_scale scale;
};

bool measure_knows_kind(struct bytes kind);

/* For numbers without a unit, by the options' kind and rate. */
bool measure_of_numbers(struct reading *r, struct measure *out) MUST_USE;

/* For numbers in a unit of time, or in bytes. They fail if the options' kind is in another. */
bool measure_of_time(struct reading *r, uint32_t unit_ns, struct measure *out) MUST_USE;
bool measure_of_bytes(struct reading *r, struct measure *out) MUST_USE;

/* From samples taken at that rate, which is not 0, to nanoseconds. */
struct decimal_scale measure_rate_scale(uint32_t rate_hz);

/* NULL on failure. */
struct profile *measure_add_profile(struct reading *r, const struct measure *measure);

/* Adds a sample, unless its value is zero. `weight` is not negative. */
bool measure_add_sample(struct reading *r, struct measure *measure, struct profile *profile,
                        uint32_t stack, decimal weight) MUST_USE;
