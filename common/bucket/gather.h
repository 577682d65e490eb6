/* gather.h: many ranged reads at once, so that their round trips overlap. */
#pragma once

#include "common/bucket/bucket.h"

struct gathered {
    const char *key;
    uint64_t offset;
    size_t size;
    uint8_t *data; /* The caller's, with room for `size`. */
    bool done;
};

/* Does bucket_read() for each. After a failure no more are begun, and its error is given. */
bool bucket_gather(struct bucket *bucket, struct gathered *reads, size_t count, int64_t deadline_ns,
                   struct err *err) MUST_USE;
