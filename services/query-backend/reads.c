#include "services/query-backend/reads.h"

#include "common/bucket/gather.h"

#define MAX_DATASETS_AHEAD 16
/* The names, tree and whole sums come first, and are about this share of a large dataset. */
#define STACKS_SHARE 6
#define STACKS_MIN_BYTES (256 * KIB)
#define STACKS_MAX_BYTES MIB

struct reads_source {
    struct reads *reads;
    const char *key;
    uint64_t start; /* The dataset's, in the object. */
    uint64_t size;
    uint64_t head_size;
    struct reads_source *next;
    bool expected; /* And not fetched ahead yet. */
};

bool reads_wanted(const struct reads *reads, struct err *err)
{
    if (!reads->canceled || !atomic_load_explicit(reads->canceled, memory_order_relaxed))
        return true;
    if (clock_monotonic_ns() >= reads->deadline_ns)
        return err_set(err, ERR_TIMEOUT, "the query's deadline passed");
    return err_set(err, ERR_CANCELED, "the query was canceled");
}

static int64_t deadline_of(const struct reads *reads)
{
    return reads->deadline_ns == INT64_MAX ? 0 : reads->deadline_ns;
}

/* Offsets count from the dataset's start from here on. */
static bool fetch(const struct reads_source *source, uint64_t from, uint64_t to, uint8_t *out,
                  struct err *err)
{
    struct reads *reads = source->reads;
    reads->bucket_reads++;
    reads->bucket_bytes += to - from;
    if (bucket_read(reads->bucket, source->key, source->start + from, to - from, out,
                    deadline_of(reads), err))
        return true;
    if (err->code == ERR_NOT_FOUND)
        reads->missing_key = source->key;
    return false;
}

/* `offset` is in the object, at the start of a piece. */
static void keep_pieces(struct page_cache *cache, const char *key, uint64_t offset,
                        struct bytes bytes)
{
    for (size_t at = 0; at < bytes.size; at += READ_PIECE_BYTES)
        page_cache_put(cache, key, offset + at, bytes_slice(bytes, at, at + READ_PIECE_BYTES));
}

/* In whole pieces: what the unit will probably read from the dataset's start. */
static uint64_t likely_bytes(const struct reads_source *source)
{
    uint64_t size = MIN(source->head_size, STACKS_MAX_BYTES);
    if (source->reads->wants_stacks)
        size = MIN(size + MAX(source->size / STACKS_SHARE, STACKS_MIN_BYTES), STACKS_MAX_BYTES);
    return MIN((size + READ_PIECE_BYTES - 1) / READ_PIECE_BYTES * READ_PIECE_BYTES, source->size);
}

/* What fails here is left to the read that needs it, which can say more. */
static bool fetch_ahead(struct reads_source *first, struct arena *arena)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct reads *reads = first->reads;
    struct gathered list[MAX_DATASETS_AHEAD];
    size_t count = 0, room_bytes = reads->ahead_bytes;
    for (struct reads_source *source = first; source && count < COUNT_OF(list);
         source = source->next) {
        size_t size = likely_bytes(source);
        uint8_t byte;
        if (size > room_bytes)
            break;
        if (source->expected &&
            !page_cache_get(reads->cache, source->key, source->start, 0, 1, &byte)) {
            list[count] =
                (struct gathered){source->key, source->start, size, arena_alloc(&scratch, size)};
            if (!list[count++].data)
                return false;
            room_bytes -= size;
        }
        source->expected = false;
    }
    struct err ignored;
    bool all = bucket_gather(reads->bucket, list, count, deadline_of(reads), &ignored);
    for (const struct gathered *read = list; read < list + count; read++) {
        if (!read->done)
            continue;
        reads->bucket_reads++;
        reads->bucket_bytes += read->size;
        keep_pieces(reads->cache, read->key, read->offset, (struct bytes){read->data, read->size});
    }
    reads->ahead_bytes = all ? reads->ahead_bytes : 0;
    return true;
}

/* `buffer` stands for the whole pieces in [from, to). Fills those that the cache has at either
 * end, and fetches all between them at once, since a request costs more than its bytes. */
static bool fill_pieces(const struct reads_source *source, uint64_t from, uint64_t to,
                        uint8_t *buffer, struct err *err)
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
    keep_pieces(cache, source->key, source->start + from, (struct bytes){buffer, to - from});
    return true;
}

/* The result is a copy of its own size, since a scan holds many small ones at once. */
static bool read_cached(const struct reads_source *source, struct arena *arena, uint64_t from,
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
    struct reads_source *source = context;
    uint64_t from = offset - source->start;
    if (offset < source->start || from > source->size || size > source->size - from ||
        source->size > INT64_MAX)
        return err_set(err, ERR_CORRUPT, "object %s is corrupt: a page lies outside its dataset",
                       source->key);
    if (!reads_wanted(source->reads, err))
        return false;
    source->reads->bytes += size;
    if (source->reads->cache && source->expected && !fetch_ahead(source, arena))
        return arena_error(arena, err);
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
    struct reads_source *source = ARENA_NEW(arena, struct reads_source);
    if (!source)
        return false;
    *source = (struct reads_source){reads, key, where->offset, where->size, where->head_size};
    *out = (struct object_source){read_range, source, key};
    return true;
}

void reads_expect(struct reads *reads, const struct object_source *made)
{
    struct reads_source *source = made->context;
    source->expected = true;
    if (reads->last)
        reads->last->next = source;
    reads->last = source;
}
