/* outputs.h: packs a job's datasets into blocks and puts them.
 *
 * A large dataset gets a block of its own, so that its service can be compacted without the
 * others; small ones share. So that rewriting a shared block never tears a service's run in two,
 * each part of a split service counts as large: two such services would otherwise set off each
 * other's merges for ever. One block is always held back, because the last must say so. */
#pragma once

#include "common/block/object.h"
#include "common/bucket/keys.h"

/* Datasets may share a block only if all of this is equal. */
struct destination {
    const char *tenant;
    int64_t window_ns;
    uint64_t last_deletion;
};

struct outputs {
    struct arena *arena;
    struct bucket *bucket;
    uint64_t epoch;
    uint32_t level;
    char set[KEY_SET_BYTES];
    VEC(Stored__Object *) stored;

    struct destination destination; /* Of the datasets held back. */
    struct encoded_datasets held;
    VEC(struct arena) held_arenas;
    size_t held_bytes;
};

void outputs_init(struct outputs *outputs, struct arena *arena, struct bucket *bucket,
                  uint64_t epoch, uint32_t level);

/* Frees what is held back. `stored` lasts as long as the arena. */
void outputs_release(struct outputs *outputs);

/* Takes `arena`, which holds the dataset, even when it fails. */
bool outputs_add(struct outputs *outputs, struct destination destination, struct arena arena,
                 const struct encoded_dataset *dataset, struct err *err);

/* Puts the last block, which names the keys that the set replaces. */
bool outputs_finish(struct outputs *outputs, char **replaces, size_t count, struct err *err);
