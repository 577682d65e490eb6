#include "services/metastore/steady_read.h"

#define MAX_READS 4
#define WHOLE UINT64_MAX

static bool read_once(const struct stored_object *object, struct arena *arena, uint64_t offset,
                      uint64_t size, struct bytes *out, struct err *err)
{
    return size == WHOLE
               ? bucket_get(object->bucket, object->key, arena, out, 0, err)
               : bucket_get_range(object->bucket, object->key, offset, size, arena, out, 0, err);
}

static bool read_until_agreed(void *context, struct arena *arena, uint64_t offset, uint64_t size,
                              struct bytes *out, struct err *err)
{
    const struct stored_object *object = context;
    if (!read_once(object, arena, offset, size, out, err))
        return false;
    for (int reads = 1; reads < MAX_READS; reads++) {
        struct bytes earlier = *out;
        if (!read_once(object, arena, offset, size, out, err))
            return false;
        bool same = bytes_equal(earlier, *out);
        arena_discard(arena, (void *)earlier.data, earlier.size);
        if (same)
            return true;
    }
    return err_set(err, ERR_UNAVAILABLE, "the bucket gives other bytes for \"%s\" at each read",
                   object->key);
}

bool steady_read_file(struct bucket *bucket, const char *key, struct arena *arena,
                      struct bytes *out, struct err *err)
{
    return read_until_agreed(&(struct stored_object){bucket, key}, arena, 0, WHOLE, out, err);
}

struct object_source steady_read_source(struct stored_object *object)
{
    return (struct object_source){read_until_agreed, object, object->key};
}
