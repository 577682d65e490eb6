#include "services/query-backend/reads.h"

#include "common/bucket/bucket.h"

struct source {
    struct reads *reads;
    const char *key;
    uint64_t start; /* The dataset's, in the object. */
    uint64_t size;
};

bool reads_wanted(const struct reads *reads, struct err *err)
{
    if (!reads->canceled || !atomic_load_explicit(reads->canceled, memory_order_relaxed))
        return true;
    if (clock_monotonic_ns() >= reads->deadline_ns)
        return err_set(err, ERR_TIMEOUT, "the query's deadline passed");
    return err_set(err, ERR_CANCELED, "the query was canceled");
}

/* Offsets count from the dataset's start from here on. */
static bool fetch(const struct source *source, uint64_t from, uint64_t to, uint8_t *out,
                  struct err *err)
{
    struct reads *reads = source->reads;
    reads->bucket_reads++;
    reads->bucket_bytes += to - from;
    if (bucket_read(reads->bucket, source->key, source->start + from, to - from, out,
                    reads->deadline_ns == INT64_MAX ? 0 : reads->deadline_ns, err))
        return true;
    if (err->code == ERR_NOT_FOUND)
        reads->missing_key = source->key;
    return false;
}

/* `buffer` stands for the whole pieces in [from, to). Fills those that the cache has at either
 * end, and fetches all between them at once, since a request costs more than its bytes. */
static bool fill_pieces(const struct source *source, uint64_t from, uint64_t to, uint8_t *buffer,
                        struct err *err)
{
    struct page_cache *cache = source->reads->cache;
    for (; from < to; from += READ_PIECE_BYTES, buffer += READ_PIECE_BYTES) {
        size_t size = MIN(READ_PIECE_BYTES, to - from);
        if (!page_cache_get(cache, source->key, source->start + from, 0, size, buffer))
            break;
        if (from + size == to)
            return true;
    }
    for (;;) {
        uint64_t last = (to - 1) / READ_PIECE_BYTES * READ_PIECE_BYTES;
        if (last == from || !page_cache_get(cache, source->key, source->start + last, 0, to - last,
                                            buffer + (last - from)))
            break;
        to = last;
    }
    if (!fetch(source, from, to, buffer, err))
        return false;
    for (uint64_t at = from; at < to; at += READ_PIECE_BYTES)
        page_cache_put(cache, source->key, source->start + at,
                       (struct bytes){buffer + (at - from), MIN(READ_PIECE_BYTES, to - at)});
    return true;
}

/* The result is a copy of its own size, since a scan holds many small ones at once. */
static bool read_cached(const struct source *source, struct arena *arena, uint64_t from,
                        uint64_t to, struct bytes *out, struct err *err)
{
    uint64_t first = from / READ_PIECE_BYTES * READ_PIECE_BYTES;
    uint64_t end = MIN(((to - 1) / READ_PIECE_BYTES + 1) * READ_PIECE_BYTES, source->size);
    bool is_small = to - from < READ_PIECE_BYTES;
    uint8_t *data = arena_alloc(arena, is_small ? to - from : end - first);
    if (!data)
        return arena_error(arena, err);
    if (!is_small) {
        *out = (struct bytes){data + (from - first), to - from};
        return fill_pieces(source, first, end, data, err);
    }

    *out = (struct bytes){data, to - from};
    if (page_cache_get(source->reads->cache, source->key, source->start + first, from - first,
                       to - from, data))
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint8_t *pieces = arena_alloc(&scratch, end - first);
    if (!pieces)
        return arena_error(&scratch, err);
    if (!fill_pieces(source, first, end, pieces, err))
        return false;
    memcpy(data, pieces + (from - first), to - from);
    return true;
}

static bool read_range(void *context, struct arena *arena, uint64_t offset, uint64_t size,
                       struct bytes *out, struct err *err)
{
    const struct source *source = context;
    uint64_t from = offset - source->start;
    if (offset < source->start || from > source->size || size > source->size - from ||
        source->size > INT64_MAX)
        return err_set(err, ERR_CORRUPT, "object %s is corrupt: a page lies outside its dataset",
                       source->key);
    if (!reads_wanted(source->reads, err))
        return false;
    source->reads->bytes += size;
    if (size && source->reads->cache)
        return read_cached(source, arena, from, from + size, out, err);

    uint8_t *data = arena_alloc(arena, size);
    if (!data)
        return arena_error(arena, err);
    *out = (struct bytes){data, size};
    return !size || fetch(source, from, from + size, data, err);
}

bool reads_source(struct reads *reads, struct arena *arena, const char *key,
                  const Stored__Dataset *where, struct object_source *out)
{
    struct source *source = ARENA_NEW(arena, struct source);
    if (!source)
        return false;
    *source = (struct source){reads, key, where->offset, where->size};
    *out = (struct object_source){read_range, source, key};
    return true;
}
