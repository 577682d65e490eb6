/* page_cache.h: pieces of immutable objects, the least recently used of which make room for new
 * ones. Any thread may call. Pieces are copied in and out, so nothing is ever pinned and the
 * limit always holds. */
#pragma once

#include "common/base/bytes.h"

struct page_cache;

/* The limit includes the cache's own bookkeeping. NULL when out of memory. */
struct page_cache *page_cache_new(size_t limit_bytes);
void page_cache_free(struct page_cache *cache);

/* Keeps the bytes that begin at `offset` in the object, if they fit. */
void page_cache_put(struct page_cache *cache, const char *key, uint64_t offset, struct bytes piece);

/* Copies `size` bytes of the piece that begins at `offset`, leaving out its first `skip`. False
 * if there is no such piece, or it is too short. */
bool page_cache_get(struct page_cache *cache, const char *key, uint64_t offset, size_t skip,
                    size_t size, void *out);

/* Drops every piece of the object. It takes time in proportion to the whole cache. */
void page_cache_forget(struct page_cache *cache, const char *key);

size_t page_cache_bytes(struct page_cache *cache);
