#include "common/base/hash.h"

#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/base/random.h"

uint64_t hash_table_seed;

__attribute__((constructor)) static void draw_table_seed(void)
{
    hash_table_seed = random_u64();
}

uint64_t hash_bytes(struct bytes b, uint64_t seed)
{
    return XXH3_64bits_withSeed(b.size ? b.data : (const uint8_t *)"", b.size, seed);
}

uint64_t hash_u64(uint64_t value, uint64_t seed)
{
    value = htole64(value);
    return XXH3_64bits_withSeed(&value, sizeof value, seed);
}
