#include "bpf-agent/runtimes/cpython/objects.h"

#define REPLACEMENT_CHARACTER 0xfffd

struct key {
    uint64_t serial;
    uint64_t address;
    uint32_t check;
    uint32_t is_text;
};

/* A file name that is not UTF-8 has lone surrogates. */
static size_t put_utf8(uint32_t code, uint8_t *out)
{
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        code = REPLACEMENT_CHARACTER;
    size_t size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = 0x80 | (code & 63);
    out[0] = (uint8_t)(size == 1 ? code : 0xf00 >> size | code);
    return size;
}

static bool copy_text(struct arena *arena, struct bytes body, size_t width, struct bytes *out)
{
    uint8_t text[3 * CPYTHON_MAX_TEXT_BYTES];
    size_t size = 0;
    for (size_t at = 0; at + width <= body.size; at += width) {
        uint32_t code = 0;
        memcpy(&code, body.data + at, width);
        size += put_utf8(code, text + size);
    }
    return arena_copy(arena, (struct bytes){text, size}, out);
}

static bool is_unchanged(struct cpython_body body, struct bytes held, uint32_t check)
{
    __u64 end[CPYTHON_CHECKED_BYTES / 8] = {0};
    size_t size = MIN(held.size, sizeof end);
    memcpy(end, held.data + held.size - size, size);
    return cpython_check(body, end) == check;
}

static bool read_object(struct arena *arena, const struct cpython_memory *memory, struct key key,
                        struct bytes *out)
{
    struct cpython_head head;
    if (!memory->read(memory->data, key.address, &head, sizeof head))
        return false;
    struct cpython_body body = cpython_body_of(memory->layout, &head, key.is_text);
    if ((body.width != 1 && body.width != 2 && body.width != 4) ||
        (!key.is_text && body.size_bytes > CPYTHON_MAX_TABLE_BYTES))
        return false;
    uint8_t text[CPYTHON_MAX_TEXT_BYTES];
    size_t size = key.is_text ? MIN(body.size_bytes, sizeof text) : body.size_bytes;
    uint8_t *held = key.is_text ? text : arena_alloc(arena, size);
    if (!held ||
        !memory->read(memory->data, key.address + body.offset + body.size_bytes - size, held,
                      size) ||
        (key.check && !is_unchanged(body, (struct bytes){held, size}, key.check)))
        return false;
    if (key.is_text)
        return copy_text(arena, (struct bytes){text, size}, body.width, out);
    *out = (struct bytes){held, size};
    return true;
}

bool cpython_objects_find(struct cpython_objects *objects, const struct cpython_memory *memory,
                          const struct cpython_frame *frame, enum cpython_part part,
                          struct bytes *out)
{
    struct key key = {memory->serial, frame->objects[part], frame->checks[part],
                      part != CPYTHON_LINES};
    if (!key.check && key.address - memory->image_start >= memory->image_bytes)
        return false;
    uint32_t id;
    objects->keys.arena = &objects->arena;
    if (!intern_find(&objects->keys, INTERN_KEY(key), &id)) {
        struct bytes value;
        if (!read_object(&objects->arena, memory, key, &value) ||
            !VEC_RESERVE(&objects->arena, &objects->values, 1) ||
            !intern_add(&objects->keys, INTERN_KEY(key), &id))
            return false;
        objects->values.items[objects->values.count++] = value;
    }
    *out = objects->values.items[id];
    return true;
}

void cpython_objects_make_room(struct cpython_objects *objects)
{
    const struct arena *arena = &objects->arena;
    if (arena->failure || arena->held_bytes > arena->limit_bytes / 4 * 3)
        cpython_objects_release(objects);
}

void cpython_objects_release(struct cpython_objects *objects)
{
    struct arena *arena = &objects->arena;
    arena_release(arena);
    *objects = (struct cpython_objects){arena_with_budget(arena->budget, arena->limit_bytes)};
}
