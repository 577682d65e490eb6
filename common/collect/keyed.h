/* keyed.h: a hash table of the caller's structs, by a 64-bit hash that stands for their identity.
 * Unlike intern.h it lets entries go, which suits things that come and go for months. Entries are
 * also listed in the order of their arrival. Zero is the empty table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of an entry. */
struct keyed_entry {
    uint64_t key;
    struct keyed_entry *chain;
    struct keyed_entry *next;
    struct keyed_entry *previous;
};

struct keyed {
    struct keyed_entry **slots;
    size_t slot_count;
    size_t count;
    struct keyed_entry *first;
    struct keyed_entry *last;
};

void *keyed_find(const struct keyed *table, uint64_t key);

/* The key is not in the table yet. False when out of memory. */
bool keyed_add(struct keyed *table, struct keyed_entry *entry, uint64_t key);

/* A table that is empty again holds no memory. */
void keyed_remove(struct keyed *table, struct keyed_entry *entry);

/* Makes it the latest arrival, under a key that no other entry has. */
void keyed_move_last(struct keyed *table, struct keyed_entry *entry, uint64_t key);

/* Declares `item` as each entry in turn. The body may remove that entry, and no other. */
#define KEYED_EACH(type, item, table)                                                  \
    for (typeof(type) *(item) = (void *)(table)->first, *item##_next;                  \
         (item) && (item##_next = (void *)((struct keyed_entry *)(item))->next, true); \
         (item) = item##_next)
