/* reads.h: one unit's ranged reads of the bucket, through the page cache. */
#pragma once

#include "common/block/object.h"
#include "services/query-backend/page_cache.h"

/* The cache holds a dataset in pieces of this size, counted from its start. Most datasets of
 * segments are smaller, and so cost one request. */
#define READ_PIECE_BYTES (64 * KIB)

struct reads {
    struct bucket *bucket;
    struct page_cache *cache;    /* Optional. */
    const atomic_bool *canceled; /* Optional. */
    int64_t deadline_ns;         /* Monotonic. INT64_MAX for none. */

    /* Opening an expected dataset fetches the start of the next ones too, all at once, up to
     * this many bytes. */
    size_t ahead_bytes;
    bool wants_stacks; /* So more than each one's head. */
    struct reads_source *last;

    uint64_t bytes;
    uint64_t bucket_bytes;
    uint64_t bucket_reads;
    const char *missing_key; /* Set when a read fails with ERR_NOT_FOUND. */
};

/* Fails with ERR_TIMEOUT or ERR_CANCELED once the unit has been canceled. Costs one load. */
bool reads_wanted(const struct reads *reads, struct err *err) MUST_USE;

/* A source for one dataset, which borrows every argument. False when the arena refuses. */
bool reads_source(struct reads *reads, struct arena *arena, const char *key,
                  const Stored__Dataset *where, struct object_source *out) MUST_USE;

/* Says that a source will be opened after those named before it, with which it must last. Set
 * `last` to NULL when they have gone. */
void reads_expect(struct reads *reads, const struct object_source *made);
