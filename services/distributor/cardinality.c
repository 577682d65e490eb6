#include "services/distributor/cardinality.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/hash.h"

#define FIRST_SLOTS ((size_t)1024)

/* One table holds both the values that were seen and the labels' counts. */
struct slot {
    uint64_t key; /* 0 if it is free. */
    int64_t count;
};

struct cardinality {
    pthread_mutex_t lock;
    size_t max_slots;
    int64_t hour;
    struct slot *slots;
    size_t slot_count;
    size_t used;
};

struct cardinality *cardinality_new(size_t memory_bytes)
{
    struct cardinality *self = calloc(1, sizeof *self);
    if (self) {
        pthread_mutex_init(&self->lock, NULL);
        /* While it doubles, the table and its half both exist. */
        self->max_slots = memory_bytes / sizeof(struct slot) * 2 / 3;
    }
    return self;
}

void cardinality_free(struct cardinality *self)
{
    if (!self)
        return;
    pthread_mutex_destroy(&self->lock);
    free(self->slots);
    free(self);
}

/* The key's slot, or the free one where it belongs. */
static struct slot *probe(const struct cardinality *self, uint64_t key)
{
    size_t mask = self->slot_count - 1;
    for (size_t i = key >> 1 & mask;; i = (i + 1) & mask)
        if (!self->slots[i].key || self->slots[i].key == key)
            return &self->slots[i];
}

static bool make_room(struct cardinality *self)
{
    if (self->slots && self->used < self->slot_count / 4 * 3)
        return true;
    size_t old_count = self->slot_count;
    size_t count = MAX(2 * old_count, FIRST_SLOTS);
    struct slot *old = self->slots;
    struct slot *slots = count <= self->max_slots ? calloc(count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    self->slots = slots;
    self->slot_count = count;
    for (size_t i = 0; old && i < old_count; i++)
        if (old[i].key)
            *probe(self, old[i].key) = old[i];
    free(old);
    return true;
}

static struct slot *insert(struct cardinality *self, uint64_t key)
{
    struct slot *slot = probe(self, key);
    self->used += !slot->key;
    slot->key = key;
    return slot;
}

static bool admit(struct cardinality *self, uint64_t label_key, uint64_t value_key, int64_t limit)
{
    if (self->slots && probe(self, value_key)->key)
        return true;
    if (self->slots && probe(self, label_key)->count >= limit)
        return false;
    if (make_room(self)) {
        insert(self, label_key)->count++;
        insert(self, value_key);
    }
    return true;
}

bool cardinality_admit(struct cardinality *self, uint64_t service_key, const struct label *label,
                       int64_t limit, int64_t now_ns)
{
    uint64_t label_key = hash_bytes(label->name, service_key);
    uint64_t value_key = hash_bytes(label->value, label_key);
    int64_t hour = now_ns / NS_PER_HOUR;
    pthread_mutex_lock(&self->lock);
    /* A request that began just before the hour's end must not start it over. */
    if (hour != self->hour && hour != self->hour - 1) {
        free(self->slots);
        self->slots = NULL;
        self->slot_count = self->used = 0;
        self->hour = hour;
    }
    bool admitted = admit(self, label_key | 1, value_key | 1, limit);
    pthread_mutex_unlock(&self->lock);
    return admitted;
}
