#include "common/base/intern.h"

#include "common/base/hash.h"

#define ROOM_BYTES (4 * KIB)

struct intern_slot {
    uint32_t hash;
    uint32_t number; /* The id plus one; 0 marks a free slot. */
};

static uint32_t hash_key(struct bytes key)
{
    return (uint32_t)hash_bytes(key, hash_table_seed);
}

/* The key's slot, or the free one where it belongs. */
static struct intern_slot *probe(const struct intern *table, struct bytes key, uint32_t hash)
{
    size_t mask = table->slot_count - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        struct intern_slot *slot = &table->slots[i];
        if (!slot->number ||
            (slot->hash == hash && bytes_equal(table->keys.items[slot->number - 1], key)))
            return slot;
    }
}

bool intern_reserve(struct intern *table, size_t extra)
{
    if (!VEC_RESERVE(table->arena, &table->keys, extra))
        return false;
    size_t wanted = 2 * (table->keys.count + extra);
    if (wanted <= table->slot_count)
        return true;

    size_t slot_count = 16;
    while (slot_count < wanted)
        slot_count *= 2;
    struct intern_slot *slots = ARENA_ARRAY(table->arena, struct intern_slot, slot_count);
    if (!slots)
        return false;
    for (size_t i = 0; i < table->slot_count; i++) {
        if (!table->slots[i].number)
            continue;
        size_t at = table->slots[i].hash & (slot_count - 1);
        while (slots[at].number)
            at = (at + 1) & (slot_count - 1);
        slots[at] = table->slots[i];
    }
    arena_discard(table->arena, table->slots, table->slot_count * sizeof *slots);
    table->slots = slots;
    table->slot_count = slot_count;
    return true;
}

static bool copy_key(struct intern *table, struct bytes *key)
{
    if (key->size >= table->room.size) {
        if (key->size >= ROOM_BYTES / 8 || table->keys.count < 16)
            return arena_copy(table->arena, *key, key);
        uint8_t *room = arena_alloc(table->arena, ROOM_BYTES);
        if (!room)
            return false;
        table->room.at = room;
        table->room.size = ROOM_BYTES;
    }
    if (key->size)
        memcpy(table->room.at, key->data, key->size);
    table->room.at[key->size] = '\0';
    key->data = table->room.at;
    table->room.at += key->size + 1;
    table->room.size -= key->size + 1;
    return true;
}

static bool insert(struct intern *table, struct bytes key, bool copy, uint32_t *id)
{
    bool full = table->keys.count == MIN(table->keys.capacity, table->slot_count / 2);
    if (full && !intern_reserve(table, 1))
        return false;
    uint32_t hash = hash_key(key);
    struct intern_slot *slot = probe(table, key, hash);
    if (!slot->number) {
        if (copy && !copy_key(table, &key))
            return false;
        table->keys.items[table->keys.count++] = key;
        *slot = (struct intern_slot){hash, (uint32_t)table->keys.count};
    }
    *id = slot->number - 1;
    return true;
}

bool intern_add(struct intern *table, struct bytes key, uint32_t *id)
{
    return insert(table, key, true, id);
}

bool intern_borrow(struct intern *table, struct bytes key, uint32_t *id)
{
    return insert(table, key, false, id);
}

bool intern_find(const struct intern *table, struct bytes key, uint32_t *id)
{
    const struct intern_slot *slot = table->slot_count ? probe(table, key, hash_key(key)) : NULL;
    if (!slot || !slot->number)
        return false;
    *id = slot->number - 1;
    return true;
}
