/* world.h: random profiles kept as plain data, the datasets that store them, and the same question
 * put to both. An answer is a fingerprint: the sum of each value times a hash of all that the
 * question distinguishes about its sample. */
#pragma once

#include "common/block/merge.h"
#include "common/block/scan.h"

#define WORLD_START_NS (INT64_C(20000) * NS_PER_DAY)
#define WORLD_MAX_DEPTH 5
#define WORLD_MAX_SAMPLES 40

/* CPU profiles have the first two, heap profiles the others. */
extern const char *const world_types[4];

struct plain_sample {
    unsigned depth;
    uint8_t names[WORLD_MAX_DEPTH];
    uint8_t lines[WORLD_MAX_DEPTH];
    uint8_t route; /* A sample label; 0 for none. */
    uint8_t span;
    int64_t values[2];
};

struct plain_profile {
    uint8_t service, version, pod, source;
    bool heap;
    int64_t time_ns, duration_ns;
    uint64_t identity;
    unsigned count;
    struct plain_sample samples[WORLD_MAX_SAMPLES];
};

struct world {
    struct arena *arena;
    uint64_t random;
    int64_t span_ns;
    VEC(struct plain_profile) profiles;
    VEC(struct deletion) deletions;
    VEC(struct dataset_ref) refs;
};

struct answer {
    uint64_t fingerprint;
    int64_t total;
};

uint64_t world_random(struct world *world, uint64_t bound);

/* Invents profiles and sends them in one request. */
void world_push(struct world *world, size_t count);

/* Sends some earlier profiles again. */
void world_retry(struct world *world, size_t count);

/* Pushes the profile with the most samples again as so many new ones, whose stacks a merge ranks.
 */
void world_repeat_largest(struct world *world, size_t count);

/* Stores these profiles of world->profiles in one request. */
void world_store(struct world *world, const size_t *indexes, size_t count);

void world_delete(struct world *world, const char *selector, struct time_range range);

/* Replaces `count` datasets from `first` on by their merges, within `memory_bytes`. On failure
 * they stay as they were. */
bool world_merge(struct world *world, size_t first, size_t count, size_t memory_bytes,
                 size_t max_dataset_bytes, struct err *err);

/* Wraps a dataset in an object, and adds it. */
void world_add(struct world *world, const struct encoded_dataset *dataset, uint64_t last_deletion);

/* The bytes of the object behind a reference. */
struct bytes world_object(const struct dataset_ref *ref);

/* How many of the datasets' groups have a ranking. */
size_t world_rankings(struct world *world);

struct scan_query world_query(struct world *world, const char *type, const char *selector,
                              struct time_range range, unsigned needs);

struct answer world_expect(const struct world *world, const struct scan_query *query);

bool world_scan(struct arena *arena, const struct dataset_ref *refs, size_t count,
                const struct scan_query *query, struct answer *out, struct scan_stats *stats,
                struct err *err);
