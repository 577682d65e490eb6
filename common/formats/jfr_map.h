/* jfr_map.h: a table from (space, key) to a number, where a space is any number below 2^32 - 1 that
 * keeps keys apart. Zero is the empty table. Private to the JFR reader, which looks up every frame.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/hash.h"

struct jfr_map {
    struct jfr_entry *entries;
    size_t capacity;
    size_t count;
};

struct jfr_entry {
    uint64_t key;
    uint32_t space; /* Plus one; 0 marks a free entry. */
    uint32_t value;
};

/* The pair's entry, or the free one where it belongs. */
static inline struct jfr_entry *jfr_map_probe(const struct jfr_map *map, uint32_t marked_space,
                                              uint64_t key)
{
    size_t mask = map->capacity - 1;
    for (size_t i = hash_pair(key, marked_space) & mask;; i = (i + 1) & mask) {
        struct jfr_entry *entry = &map->entries[i];
        if (!entry->space || (entry->key == key && entry->space == marked_space))
            return entry;
    }
}

/* NULL if it is absent. */
static inline uint32_t *jfr_map_find(const struct jfr_map *map, uint32_t space, uint64_t key)
{
    struct jfr_entry *entry = map->count ? jfr_map_probe(map, space + 1, key) : NULL;
    return entry && entry->space ? &entry->value : NULL;
}

/* A value that is there already stays. False when the arena refuses. */
bool jfr_map_add(struct arena *arena, struct jfr_map *map, uint32_t space, uint64_t key,
                 uint32_t value) MUST_USE;
bool jfr_map_reserve(struct arena *arena, struct jfr_map *map, size_t extra) MUST_USE;
