/* stored_object.h: an object in the bucket, read without a cache. */
#pragma once

#include "common/block/object.h"
#include "common/bucket/bucket.h"
#include "proto/flarestack/v1/admin.pb-c.h"

struct stored_object {
    struct bucket *bucket;
    const char *key;
};

/* Each read is a request to the bucket. `object` outlives the source. */
struct object_source stored_object_source(struct stored_object *object);

/* A footer or an index entry in the admin API's terms. It borrows their strings. NULL when the
 * arena refuses. */
Admin__StoredObject *stored_object_describe(struct arena *arena, const Stored__Object *object);
