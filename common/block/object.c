#include "common/block/object.h"

#include <inttypes.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "common/base/reader.h"

#define MAGIC BYTES("FLARESTK")
#define TRAILER_BYTES 24

/* Most footers fit, so reading one costs a single request. */
#define FOOTER_GUESS_BYTES (16 * KIB)

static bool read_memory(void *context, struct arena *arena, uint64_t offset, uint64_t size,
                        struct bytes *out, struct err *err)
{
    const struct bytes *object = context;
    if (offset > object->size || size > object->size - offset)
        return err_set(err, ERR_CORRUPT, "it has %zu bytes, fewer than its description says",
                       object->size);
    *out = bytes_slice(*object, offset, offset + size);
    return true;
}

struct object_source object_in_memory(const char *key, const struct bytes *object)
{
    return (struct object_source){read_memory, (void *)object, key};
}

bool object_make_footer(struct arena *arena, Stored__Object *object, struct bytes *footer,
                        struct err *err)
{
    uint64_t offset = 0;
    for (size_t i = 0; i < object->n_datasets; i++) {
        object->datasets[i]->offset = offset;
        offset += object->datasets[i]->size;
    }
    object->size = 0;
    size_t size = stored__object__get_packed_size(object);
    struct buffer out = {.arena = arena};
    if (!buffer_reserve(&out, size + TRAILER_BYTES))
        return arena_error(arena, err);
    out.size = stored__object__pack(object, out.data);
    buffer_u32(&out, (uint32_t)size);
    buffer_u32(&out, FORMAT_VERSION);
    buffer_u64(&out, hash_bytes(buffer_bytes(&out), 0));
    buffer_append(&out, MAGIC);
    object->size = offset + out.size;
    return buffer_finish(&out, footer, err);
}

struct unpacking {
    struct arena *arena;
    bool refused;
};

static void *unpack_alloc(void *context, size_t size)
{
    struct unpacking *unpacking = context;
    void *memory = arena_alloc(unpacking->arena, size);
    unpacking->refused |= !memory;
    return memory;
}

static void unpack_free(void *context, void *memory)
{
}

static bool damaged(const struct object_source *source, const char *what, struct err *err)
{
    return err_set(err, ERR_CORRUPT, "object %s is corrupt: %s", source->key, what);
}

static bool unpack_footer(struct arena *arena, const struct object_source *source,
                          struct bytes message, uint64_t data_bytes, Stored__Object **out,
                          struct err *err)
{
    struct unpacking unpacking = {arena, false};
    ProtobufCAllocator allocator = {unpack_alloc, unpack_free, &unpacking};
    Stored__Object *object = stored__object__unpack(&allocator, message.size, message.data);
    if (!object)
        return unpacking.refused ? arena_error(arena, err)
                                 : damaged(source, "its footer does not parse", err);
    for (size_t i = 0; i < object->n_datasets; i++) {
        const Stored__Dataset *dataset = object->datasets[i];
        if (dataset->offset > data_bytes || dataset->size > data_bytes - dataset->offset)
            return damaged(source, "a dataset lies outside it", err);
    }
    *out = object;
    return true;
}

bool object_read_footer(struct arena *arena, const struct object_source *source, uint64_t size,
                        Stored__Object **out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    if (size < TRAILER_BYTES)
        return damaged(source, "it is too short for a footer", err);
    uint64_t guess = MIN(size, FOOTER_GUESS_BYTES);
    struct bytes tail;
    if (!source->read(source->context, &scratch, size - guess, guess, &tail, err))
        return false;

    struct reader r = reader_of(bytes_slice(tail, tail.size - TRAILER_BYTES, tail.size));
    uint32_t message_size;
    uint32_t version;
    uint64_t checksum;
    if (!reader_u32(&r, &message_size) || !reader_u32(&r, &version) || !reader_u64(&r, &checksum) ||
        !bytes_has_suffix(tail, MAGIC))
        return damaged(source, "it does not end in a footer", err);
    uint64_t footer_size = (uint64_t)message_size + TRAILER_BYTES;
    if (footer_size > size)
        return damaged(source, "its footer is larger than itself", err);
    if (footer_size > guess &&
        !source->read(source->context, &scratch, size - footer_size, footer_size, &tail, err))
        return false;

    struct bytes footer = bytes_slice(tail, tail.size - footer_size, tail.size);
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    if (checksum != hash_bytes(bytes_slice(footer, 0, message_size + 2 * sizeof version), 0))
        return damaged(source, "its footer fails its checksum", err);
#endif
    if (version > FORMAT_VERSION)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "object %s has format version %" PRIu32 ", and this build reads up to "
                       "version %d; upgrade Flarestack",
                       source->key, version, FORMAT_VERSION);
    if (!unpack_footer(arena, source, bytes_slice(footer, 0, message_size), size - footer_size, out,
                       err))
        return false;
    (*out)->size = size;
    return true;
}
