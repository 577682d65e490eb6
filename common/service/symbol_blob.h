/* symbol_blob.h: an uploaded binary or its address table in the bucket, as numbered parts:
 *
 *     tenants/<tenant>/symbols/<time>-<unique>-<part>
 *
 * "<time>-<unique>" is the blob's name, which is never reused. <time> is when it was begun, in
 * Unix nanoseconds as 16 hexadecimal digits. Every part but the last is SYMBOL_PART_BYTES long, so
 * no process ever holds more than one, whatever the store. */
#pragma once

#include "common/bucket/keys.h"

#define SYMBOL_PART_BYTES (512 * KIB)

/* A blob that is not recorded this long after it was begun never will be. */
#define SYMBOL_BLOB_PATIENCE_NS (2 * NS_PER_HOUR)

struct blob_name {
    char text[KEY_SET_BYTES];
};

struct blob_name symbol_blob_new(void);

/* When it was begun. Fails with ERR_INVALID unless `name` is a blob's. */
bool symbol_blob_time(const char *name, int64_t *time_ns, struct err *err) MUST_USE;

bool symbol_blob_key(const char *tenant, const char *name, uint64_t part, struct key *out,
                     struct err *err) MUST_USE;

/* False unless the key is that of a part. */
bool symbol_blob_parse_key(const char *key, struct blob_name *name) MUST_USE;

bool symbol_blob_put(struct bucket *bucket, const char *tenant, const char *name, uint64_t part,
                     struct bytes data, struct err *err) MUST_USE;

/* Exactly `size` bytes from anywhere in the blob. */
bool symbol_blob_read(struct bucket *bucket, const char *tenant, const char *name, uint64_t offset,
                      size_t size, uint8_t *out, struct err *err) MUST_USE;

/* Deletes whatever parts there are. */
bool symbol_blob_delete(struct bucket *bucket, struct arena *arena, const char *tenant,
                        const char *name, struct err *err) MUST_USE;
