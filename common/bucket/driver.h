/* driver.h: what bucket.c asks of a store. Private to this folder.
 *
 * Keys arrive checked. A driver makes one attempt, and fails with ERR_UNAVAILABLE to ask for
 * another; its other codes are those of bucket.h. */
#pragma once

#include "common/bucket/bucket.h"

struct upload {
    const struct bytes *pieces;
    size_t piece_count;
    uint64_t size;
};

/* A range comes with its memory. For a whole object the driver calls download_reserve(). */
struct download {
    bool whole;
    uint64_t offset;
    size_t size; /* Of a range, never 0. */
    uint8_t *data;
    struct arena *arena;
};

struct listing {
    const char *prefix;
    const char *after; /* "" for the first page. */
    struct arena *arena;
    struct bucket_page page;
};

struct bucket_driver {
    bool local;
    bool (*put)(struct bucket *bucket, const char *key, const struct upload *upload,
                int64_t deadline_ns, struct err *err);
    bool (*get)(struct bucket *bucket, const char *key, struct download *download,
                int64_t deadline_ns, struct err *err);
    bool (*head)(struct bucket *bucket, const char *key, struct bucket_entry *out,
                 int64_t deadline_ns, struct err *err);
    bool (*list)(struct bucket *bucket, struct listing *listing, int64_t deadline_ns,
                 struct err *err);
    bool (*remove)(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err);
    void (*free)(struct bucket *bucket);
};

/* The first member of each driver's own struct. */
struct bucket {
    const struct bucket_driver *driver;
};

/* Sets the size and the memory of a whole object, reusing those of an earlier attempt. */
bool download_reserve(struct download *download, uint64_t size, struct err *err) MUST_USE;

/* Fails with ERR_CORRUPT. */
bool download_ends_early(const struct download *download, struct err *err);

bool files_open(const char *path, struct bucket **out, struct err *err) MUST_USE;
bool s3_open(const char *url, struct bucket **out, struct err *err) MUST_USE;
