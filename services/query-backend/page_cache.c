#include "services/query-backend/page_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/base/hash.h"

#define BYTES_PER_CHAIN (16 * KIB)

struct entry {
    LIST_ENTRY(entry) chain;
    TAILQ_ENTRY(entry) age;
    uint64_t offset;
    size_t size;
    size_t cost_bytes;
    const char *key; /* It follows the data. */
    uint8_t data[];
};

LIST_HEAD(chain, entry);

struct page_cache {
    pthread_mutex_t mutex;
    TAILQ_HEAD(, entry) entries; /* The oldest first. */
    size_t used_bytes;
    size_t room_bytes; /* What entries may take. */
    size_t chain_count;
    struct chain chains[];
};

struct page_cache *page_cache_new(size_t limit_bytes)
{
    size_t chain_count = limit_bytes / BYTES_PER_CHAIN + 1;
    size_t own_bytes = sizeof(struct page_cache) + chain_count * sizeof(struct chain);
    struct page_cache *cache = calloc(1, own_bytes);
    if (!cache)
        return NULL;
    pthread_mutex_init(&cache->mutex, NULL);
    TAILQ_INIT(&cache->entries);
    cache->room_bytes = limit_bytes - MIN(own_bytes, limit_bytes);
    cache->chain_count = chain_count;
    return cache;
}

static void drop(struct page_cache *cache, struct entry *entry)
{
    LIST_REMOVE(entry, chain);
    TAILQ_REMOVE(&cache->entries, entry, age);
    cache->used_bytes -= entry->cost_bytes;
    free(entry);
}

/* With a NULL key, of every object. */
static void drop_all(struct page_cache *cache, const char *key)
{
    for (struct entry *entry = TAILQ_FIRST(&cache->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, age);
        if (!key || strcmp(entry->key, key) == 0)
            drop(cache, entry);
    }
}

void page_cache_free(struct page_cache *cache)
{
    if (!cache)
        return;
    drop_all(cache, NULL);
    pthread_mutex_destroy(&cache->mutex);
    free(cache);
}

static struct chain *chain_of(struct page_cache *cache, const char *key, uint64_t offset)
{
    return &cache->chains[hash_bytes(bytes_of(key), offset) % cache->chain_count];
}

static struct entry *find(struct chain *chain, const char *key, uint64_t offset)
{
    struct entry *entry = LIST_FIRST(chain);
    while (entry && (entry->offset != offset || strcmp(entry->key, key) != 0))
        entry = LIST_NEXT(entry, chain);
    return entry;
}

void page_cache_put(struct page_cache *cache, const char *key, uint64_t offset, struct bytes piece)
{
    size_t key_bytes = strlen(key) + 1;
    size_t cost_bytes = sizeof(struct entry) + piece.size + key_bytes;
    struct entry *entry = cost_bytes <= cache->room_bytes ? malloc(cost_bytes) : NULL;
    if (!entry)
        return;
    *entry = (struct entry){.offset = offset, .size = piece.size, .cost_bytes = cost_bytes};
    memcpy(entry->data, piece.data, piece.size);
    entry->key = memcpy(entry->data + piece.size, key, key_bytes);
    struct chain *chain = chain_of(cache, key, offset);

    pthread_mutex_lock(&cache->mutex);
    struct entry *old = find(chain, key, offset);
    if (old)
        drop(cache, old);
    LIST_INSERT_HEAD(chain, entry, chain);
    TAILQ_INSERT_TAIL(&cache->entries, entry, age);
    cache->used_bytes += cost_bytes;
    for (old = TAILQ_FIRST(&cache->entries); cache->used_bytes > cache->room_bytes;) {
        struct entry *next = TAILQ_NEXT(old, age);
        drop(cache, old);
        old = next;
    }
    pthread_mutex_unlock(&cache->mutex);
}

bool page_cache_get(struct page_cache *cache, const char *key, uint64_t offset, size_t skip,
                    size_t size, void *out)
{
    struct chain *chain = chain_of(cache, key, offset);
    pthread_mutex_lock(&cache->mutex);
    struct entry *entry = find(chain, key, offset);
    bool found = entry && skip <= entry->size && size <= entry->size - skip;
    if (found) {
        memcpy(out, entry->data + skip, size);
        TAILQ_REMOVE(&cache->entries, entry, age);
        TAILQ_INSERT_TAIL(&cache->entries, entry, age);
    }
    pthread_mutex_unlock(&cache->mutex);
    return found;
}

void page_cache_forget(struct page_cache *cache, const char *key)
{
    pthread_mutex_lock(&cache->mutex);
    drop_all(cache, key);
    pthread_mutex_unlock(&cache->mutex);
}

size_t page_cache_bytes(struct page_cache *cache)
{
    pthread_mutex_lock(&cache->mutex);
    size_t used_bytes = cache->used_bytes;
    pthread_mutex_unlock(&cache->mutex);
    return used_bytes;
}
