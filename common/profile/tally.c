#include "common/profile/tally.h"

#define SATURATED ((__int128)1 << 126)

static bool grow_half(struct tally *tally, int64_t **half, size_t size)
{
    int64_t *grown = arena_grow(tally->arena, *half, tally->size * sizeof *grown,
                                MIN(size, SIZE_MAX / sizeof *grown) * sizeof *grown);
    if (!grown)
        return false;
    memset(grown + tally->size, 0, (size - tally->size) * sizeof *grown);
    *half = grown;
    return true;
}

bool tally_grow(struct tally *tally, size_t size)
{
    size = MAX(size, tally->size + MAX(tally->size / 4, (size_t)64));
    if (!grow_half(tally, &tally->low, size) ||
        (tally->high && !grow_half(tally, &tally->high, size)))
        return false;
    tally->size = size;
    return true;
}

__int128 wide_add(__int128 a, __int128 b)
{
    if (a >= SATURATED || a <= -SATURATED || b >= SATURATED || b <= -SATURATED)
        return SATURATED;
    return MAX(MIN(a + b, SATURATED), -SATURATED);
}

bool tally_add_wide(struct tally *tally, size_t index, __int128 value)
{
    if (!tally->high && !(tally->high = ARENA_ARRAY(tally->arena, int64_t, tally->size)))
        return false;
    __int128 sum = wide_add(tally_get(tally, index), value);
    tally->low[index] = (int64_t)sum;
    tally->high[index] = (int64_t)((sum - tally->low[index]) >> 64);
    return true;
}

bool tally_overflow(struct err *err)
{
    return err_set(err, ERR_LIMIT,
                   "a total does not fit in 64 bits; narrow the time range or the selector");
}

bool tally_narrow_slowly(struct narrowing *narrowing, __int128 sum, int64_t *out, struct err *err)
{
    int64_t divisor = narrowing->divisor;
    if (!divisor || sum >= SATURATED / 2 || sum <= -SATURATED / 2)
        return tally_overflow(err);
    __int128 raised = sum + narrowing->remainder + divisor / 2;
    __int128 quotient = raised / divisor - (raised % divisor < 0);
    if (quotient != (int64_t)quotient)
        return tally_overflow(err);
    narrowing->remainder += sum - quotient * divisor;
    *out = (int64_t)quotient;
    return true;
}

bool reader_wide_slowly(struct reader *r, __int128 *out)
{
    unsigned __int128 value = 0;
    uint8_t byte;
    for (unsigned shift = 0; shift < 128 && reader_byte(r, &byte); shift += 7) {
        value |= (unsigned __int128)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *out = (__int128)(value >> 1 ^ -(value & 1));
            return shift < 126 || byte < 4;
        }
    }
    return false;
}
