/* hash.h: 64-bit XXH3. The values are stable, so they may be stored and sent. */
#pragma once

#include "common/base/bytes.h"

/* Chain calls through `seed` to hash several pieces; their boundaries count. */
uint64_t hash_bytes(struct bytes b, uint64_t seed);
uint64_t hash_u64(uint64_t value, uint64_t seed);

/* Drawn once per process. Tables seed with it, so that input cannot be built to collide. */
extern uint64_t hash_table_seed;

/* A quick mix of two words for tables in memory. Not stable. */
static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)(a ^ hash_table_seed) * (b ^ 0x9e3779b97f4a7c15);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}
