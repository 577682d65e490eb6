#include "common/collect/keyed.h"

#include <stdlib.h>

#include "common/base/hash.h"

#define FIRST_SLOT_COUNT 8

static struct keyed_entry **slot_of(const struct keyed *table, uint64_t key)
{
    return &table->slots[hash_pair(key, 0) & (table->slot_count - 1)];
}

static void chain(struct keyed *table, struct keyed_entry *entry)
{
    struct keyed_entry **slot = slot_of(table, entry->key);
    entry->chain = *slot;
    *slot = entry;
}

static bool grow(struct keyed *table)
{
    size_t slot_count = MAX(2 * table->slot_count, FIRST_SLOT_COUNT);
    struct keyed_entry **slots = (struct keyed_entry **)calloc(slot_count, sizeof(void *));
    if (!slots)
        return false;
    free((void *)table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (struct keyed_entry *entry = table->first; entry; entry = entry->next)
        chain(table, entry);
    return true;
}

void *keyed_find(const struct keyed *table, uint64_t key)
{
    struct keyed_entry *entry = table->count ? *slot_of(table, key) : NULL;
    while (entry && entry->key != key)
        entry = entry->chain;
    return entry;
}

bool keyed_add(struct keyed *table, struct keyed_entry *entry, uint64_t key)
{
    if (table->count == table->slot_count && !grow(table))
        return false;
    *entry = (struct keyed_entry){.key = key, .previous = table->last};
    chain(table, entry);
    *(table->last ? &table->last->next : &table->first) = entry;
    table->last = entry;
    table->count++;
    return true;
}

void keyed_remove(struct keyed *table, struct keyed_entry *entry)
{
    struct keyed_entry **link = slot_of(table, entry->key);
    while (*link != entry)
        link = &(*link)->chain;
    *link = entry->chain;
    *(entry->previous ? &entry->previous->next : &table->first) = entry->next;
    *(entry->next ? &entry->next->previous : &table->last) = entry->previous;
    if (--table->count == 0) {
        free((void *)table->slots);
        *table = (struct keyed){0};
    }
}

void keyed_move_last(struct keyed *table, struct keyed_entry *entry, uint64_t key)
{
    /* Counted twice meanwhile, so that the table keeps its slots and adding cannot fail. */
    table->count++;
    keyed_remove(table, entry);
    table->count--;
    keyed_add(table, entry, key);
}
