/* intern.h: a hash table that numbers distinct byte strings 0, 1, 2, ... as they first come.
 * With an array beside it, indexed by that number, it is a map. Start with {.arena = arena}. */
#pragma once

#include "common/base/vec.h"

struct intern_slot;

struct intern {
    struct arena *arena;
    VEC(struct bytes) keys; /* By number. */
    struct intern_slot *slots;
    size_t slot_count;
    struct {
        uint8_t *at;
        size_t size;
    } room; /* Where copies are packed. */
};

/* Copies a new key into the arena, unaligned and with a NUL after it. A key is new when *id
 * equals the count before the call. False when the arena refuses. */
bool intern_add(struct intern *table, struct bytes key, uint32_t *id) MUST_USE;

/* The same without the copy: `key` outlives the table. */
bool intern_borrow(struct intern *table, struct bytes key, uint32_t *id) MUST_USE;

bool intern_find(const struct intern *table, struct bytes key, uint32_t *id);

/* Makes room for `extra` more keys at once. */
bool intern_reserve(struct intern *table, size_t extra) MUST_USE;

static inline struct bytes intern_key(const struct intern *table, uint32_t id)
{
    return table->keys.items[id];
}

/* The bytes of a value as a key. It must have no padding. */
#define INTERN_KEY(value) ((struct bytes){(const uint8_t *)&(value), sizeof(value)})
