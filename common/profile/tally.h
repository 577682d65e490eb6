/* tally.h: an array of exact sums. Each is 128 bits wide, but the upper halves take no memory
 * until a sum needs one, so whether a result overflows never depends on the order of additions.
 * Start with {.arena = arena}. Calls return false when the arena refuses. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"

/* Sum i is high[i] * 2^64 + low[i]. */
struct tally {
    struct arena *arena;
    int64_t *low;
    int64_t *high;
    size_t size;
};

bool tally_grow(struct tally *tally, size_t size) MUST_USE;
bool tally_add_wide(struct tally *tally, size_t index, __int128 value) MUST_USE;

/* Makes sure of at least `size` sums. New ones are zero. */
MUST_USE static inline bool tally_reserve(struct tally *tally, size_t size)
{
    return LIKELY(size <= tally->size) || tally_grow(tally, size);
}

/* A sum that nears 128 bits sticks at a value that tally_narrow() refuses. */
__int128 wide_add(__int128 a, __int128 b);

MUST_USE static inline bool tally_add(struct tally *tally, size_t index, __int128 value)
{
    int64_t sum;
    if (UNLIKELY(value != (int64_t)value ||
                 __builtin_add_overflow(tally->low[index], (int64_t)value, &sum)))
        return tally_add_wide(tally, index, value);
    tally->low[index] = sum;
    return true;
}

static inline __int128 tally_get(const struct tally *tally, size_t index)
{
    if (LIKELY(!tally->high))
        return tally->low[index];
    return (__int128)(((unsigned __int128)tally->high[index] << 64) + tally->low[index]);
}

/* Turns sums into results, one after the other. With a divisor it rounds the running total and
 * gives the differences, so that any run of results adds up to within 1 of the truth, and all of
 * them to the rounded quotient of the whole. Start with {.divisor = N}; 0 divides by nothing. */
struct narrowing {
    int64_t divisor;
    __int128 remainder;
};

bool tally_narrow_slowly(struct narrowing *narrowing, __int128 sum, int64_t *out, struct err *err);

/* Fails with ERR_LIMIT when the result does not fit in 64 bits. */
MUST_USE static inline bool tally_narrow(struct narrowing *narrowing, __int128 sum, int64_t *out,
                                         struct err *err)
{
    *out = (int64_t)sum;
    return LIKELY(*out == sum && (!narrowing->divisor || !sum)) ||
           tally_narrow_slowly(narrowing, sum, out, err);
}

/* The error of a total that does not fit. Returns false. */
bool tally_overflow(struct err *err);

/* A zigzag varint of up to 128 bits. */
#define WIDE_MAX_BYTES 19

static inline uint8_t *wide_put(uint8_t *at, __int128 value)
{
    unsigned __int128 rest = (unsigned __int128)value << 1 ^ (unsigned __int128)(value >> 127);
    for (; UNLIKELY(rest >> 64); rest >>= 7)
        *at++ = (uint8_t)(rest | 0x80);
    return varint_put(at, (uint64_t)rest);
}

static inline void buffer_wide(struct buffer *buffer, __int128 value)
{
    if (buffer_reserve(buffer, WIDE_MAX_BYTES))
        buffer->size = (size_t)(wide_put(buffer->data + buffer->size, value) - buffer->data);
}

bool reader_wide_slowly(struct reader *r, __int128 *out);

MUST_USE static inline bool reader_wide(struct reader *r, __int128 *out)
{
    int64_t narrow;
    if (UNLIKELY(!reader_zigzag(r, &narrow)))
        return reader_wide_slowly(r, out);
    *out = narrow;
    return true;
}
