/* decimal.h: numbers with a fraction, read exactly, so that a weight is converted by its unit
 * before anything is rounded. */
#pragma once

#include "common/base/bytes.h"

/* A count of 10^-18ths. */
typedef __int128 decimal;

#define DECIMAL_ONE ((decimal)1000000000000000000)

/* Reads "12", "-0.5", ".5" or "1.5e-3". Digits beyond the 18th place are dropped. False for
 * other text, and for a magnitude of 10^19 or more. */
bool decimal_parse(struct bytes text, decimal *out) MUST_USE;

/* The same for a number that must be whole and fit in 64 bits. */
bool decimal_to_whole(struct bytes text, int64_t *out) MUST_USE;

/* Turns weights into whole values, as weight * numerator / denominator. What rounding takes from
 * one value it gives to the next, so the total is the exact one, rounded once. */
struct decimal_scale {
    uint32_t numerator;
    uint32_t denominator;
    decimal carry; /* In 10^-18ths of 1/denominator. */
};

/* `weight` is not negative. False if the value does not fit in 64 bits. */
bool decimal_scale(struct decimal_scale *scale, decimal weight, int64_t *value) MUST_USE;
