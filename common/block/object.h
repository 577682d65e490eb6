/* object.h: what goes into the bucket: datasets back to back, then a footer that describes them.
 *
 *     dataset ... | Object message | u32 message size | u32 version | u64 checksum | "FLARESTK"
 *
 * docs/storage-format.md has the details. Nothing here does I/O: bytes come from a source. */
#pragma once

#include "common/base/vec.h"
#include "proto/flarestack/storage/v1/object.pb-c.h"

/* Of a footer: the version that this build writes, and the newest that it reads. */
#define FORMAT_VERSION 1

struct encoded_dataset {
    Stored__Dataset description; /* Its offset is 0 until it joins an object. */
    struct bytes bytes;
    bool is_part; /* Of a merge that had to be split. */
};

struct encoded_datasets {
    struct encoded_dataset *items;
    size_t count;
    size_t capacity;
};

/* Ranged reads of one object. `read` gives exactly `size` bytes, which must last as long as
 * `arena`, or fails. */
struct object_source {
    bool (*read)(void *context, struct arena *arena, uint64_t offset, uint64_t size,
                 struct bytes *out, struct err *err);
    void *context;
    const char *key; /* For messages. */
};

/* A source over an object that is in memory. Both arguments outlive it. */
struct object_source object_in_memory(const char *key, const struct bytes *object);

/* The object's bytes are its datasets' bytes, in the order of object->datasets, then the footer.
 * Sets each dataset's offset and the object's size; the rest must be filled in already. */
bool object_make_footer(struct arena *arena, Stored__Object *object, struct bytes *footer,
                        struct err *err);

/* Reads and checks the footer, and sets the size. Fails with ERR_CORRUPT, or with
 * ERR_UNIMPLEMENTED for a newer format; both name the key. */
bool object_read_footer(struct arena *arena, const struct object_source *source, uint64_t size,
                        Stored__Object **out, struct err *err);
