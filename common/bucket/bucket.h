/* bucket.h: the object store. Calls block, and any thread may make them at any time.
 *
 * A bucket is named by a URL:
 *
 *     file:///path
 *     s3://name/prefix?endpoint=http://host:port&region=...&signature=v4
 *
 * An object appears whole or not at all, and is durable once its put has returned true. A put
 * that returned false may still have stored it.
 *
 * Each call takes a deadline on the monotonic clock; 0 stands for BUCKET_DEFAULT_TIMEOUT_NS from
 * now. Within it, a request that failed for a passing reason is sent again a few times. Errors
 * name the key, and have these codes:
 *
 *     ERR_NOT_FOUND             there is no such object; never used for anything else
 *     ERR_INVALID               the key is not valid, see bucket_key_is_valid()
 *     ERR_CORRUPT               the object ends before the range that was asked for
 *     ERR_LIMIT, ERR_OVERLOADED the arena refused
 *     ERR_TIMEOUT               the deadline passed
 *     ERR_IO                    anything else, a full disk and refused credentials included */
#pragma once

#include "common/base/arena.h"
#include "common/base/clock.h"

#define BUCKET_KEY_MAX_BYTES 768 /* Leaves room for the URL's prefix within S3's 1024. */
#define BUCKET_DEFAULT_TIMEOUT_NS (60 * NS_PER_SECOND)
#define BUCKET_PAGE_ENTRIES 1000

struct bucket;

struct bucket_entry {
    const char *key;
    uint64_t size_bytes;
    int64_t modified_ns; /* By the store's clock, and on S3 to the second. */
};

struct bucket_page {
    struct bucket_entry *entries; /* In byte order of their keys. */
    size_t count;
    const char *next; /* The `after` of the next page, or NULL on the last. */
};

/* Makes no request to S3. Creates the folder of a file:// bucket if it is missing. */
bool bucket_open(const char *url, struct bucket **out, struct err *err) MUST_USE;
void bucket_free(struct bucket *bucket);

/* Whether objects are on this machine, where a request costs no round trip and no money. */
bool bucket_is_local(const struct bucket *bucket);

/* A key is parts joined by "/". A part has 1 to 255 of the characters A-Z a-z 0-9 . _ - and does
 * not start with a dot. No key may also be the folder of another. */
bool bucket_key_is_valid(const char *key);

/* Replaces any object of that key. */
bool bucket_put(struct bucket *bucket, const char *key, struct bytes body, int64_t deadline_ns,
                struct err *err) MUST_USE;

/* The same for a body in pieces, which are not copied. */
bool bucket_put_pieces(struct bucket *bucket, const char *key, const struct bytes *pieces,
                       size_t piece_count, int64_t deadline_ns, struct err *err) MUST_USE;

/* The whole object, in `arena`. */
bool bucket_get(struct bucket *bucket, const char *key, struct arena *arena, struct bytes *out,
                int64_t deadline_ns, struct err *err) MUST_USE;

/* Exactly `size` bytes from `offset`, in `arena`. */
bool bucket_get_range(struct bucket *bucket, const char *key, uint64_t offset, size_t size,
                      struct arena *arena, struct bytes *out, int64_t deadline_ns, struct err *err)
    MUST_USE;

/* The same into the caller's memory. */
bool bucket_read(struct bucket *bucket, const char *key, uint64_t offset, size_t size, void *out,
                 int64_t deadline_ns, struct err *err) MUST_USE;

/* out->key borrows `key`. */
bool bucket_head(struct bucket *bucket, const char *key, struct bucket_entry *out,
                 int64_t deadline_ns, struct err *err) MUST_USE;

/* Up to BUCKET_PAGE_ENTRIES objects whose keys start with `prefix` (which may be "") and sort
 * after `after` (NULL for the first page). Objects with invalid keys are not ours and are left
 * out, so a page that is not the last can be empty. The page lives in `arena`. */
bool bucket_list(struct bucket *bucket, const char *prefix, const char *after, struct arena *arena,
                 struct bucket_page *out, int64_t deadline_ns, struct err *err) MUST_USE;

/* Succeeds when there is no such object, too. */
bool bucket_delete(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err)
    MUST_USE;
