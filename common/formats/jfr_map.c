#include "common/formats/jfr_map.h"

bool jfr_map_reserve(struct arena *arena, struct jfr_map *map, size_t extra)
{
    size_t wanted = 2 * (map->count + extra);
    if (LIKELY(wanted <= map->capacity))
        return true;
    struct jfr_map grown = {.capacity = 256, .count = map->count};
    while (grown.capacity < wanted)
        grown.capacity *= 2;
    if (!(grown.entries = ARENA_ARRAY(arena, struct jfr_entry, grown.capacity)))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].space)
            *jfr_map_probe(&grown, map->entries[i].space, map->entries[i].key) = map->entries[i];
    arena_discard(arena, map->entries, map->capacity * sizeof *map->entries);
    *map = grown;
    return true;
}

bool jfr_map_add(struct arena *arena, struct jfr_map *map, uint32_t space, uint64_t key,
                 uint32_t value)
{
    if (!jfr_map_reserve(arena, map, 1))
        return false;
    struct jfr_entry *entry = jfr_map_probe(map, space + 1, key);
    if (!entry->space) {
        *entry = (struct jfr_entry){key, space + 1, value};
        map->count++;
    }
    return true;
}
