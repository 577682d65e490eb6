#include "services/compaction-worker/outputs.h"

#define OWN_BLOCK_BYTES MIB
#define SHARED_BLOCK_BYTES (8 * MIB)
#define SHARED_BLOCK_DATASETS 256

void outputs_init(struct outputs *outputs, struct arena *arena, struct bucket *bucket,
                  uint64_t epoch, uint32_t level)
{
    *outputs = (struct outputs){.arena = arena, .bucket = bucket, .epoch = epoch, .level = level};
    key_new_set(epoch, outputs->set);
}

void outputs_release(struct outputs *outputs)
{
    VEC_EACH(arena, &outputs->held_arenas)
        arena_release(arena);
    outputs->held_arenas.count = outputs->held.count = outputs->held_bytes = 0;
}

static Stored__Dataset *copy_description(struct arena *arena, const Stored__Dataset *from)
{
    Stored__Dataset *to = ARENA_NEW(arena, Stored__Dataset);
    if (!to)
        return NULL;
    *to = *from;
    to->tenant = arena_string(arena, bytes_of(from->tenant));
    to->service = arena_string(arena, bytes_of(from->service));
    to->types = ARENA_ARRAY(arena, char *, from->n_types);
    if (!to->tenant || !to->service || !to->types)
        return NULL;
    for (size_t i = 0; i < from->n_types; i++)
        if (!(to->types[i] = arena_string(arena, bytes_of(from->types[i]))))
            return NULL;
    return to;
}

static Stored__Object *describe(struct outputs *outputs, const char *key,
                                const struct encoded_dataset *datasets, size_t count)
{
    struct arena *arena = outputs->arena;
    Stored__Object *object = ARENA_NEW(arena, Stored__Object);
    Stored__Lineage *lineage = ARENA_NEW(arena, Stored__Lineage);
    if (!object || !lineage)
        return NULL;
    stored__lineage__init(lineage);
    lineage->set = outputs->set;
    lineage->ordinal = (uint32_t)outputs->stored.count;
    stored__object__init(object);
    object->key = arena_string(arena, bytes_of(key));
    object->level = outputs->level;
    object->epoch = outputs->epoch;
    object->created = clock_now_ns();
    object->lineage = lineage;
    object->datasets = ARENA_ARRAY(arena, Stored__Dataset *, count);
    object->n_datasets = count;
    if (!object->key || !object->datasets)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!(object->datasets[i] = copy_description(arena, &datasets[i].description)))
            return NULL;
    return VEC_PUSH(arena, &outputs->stored, object) ? object : NULL;
}

static bool put(struct outputs *outputs, struct destination destination,
                const struct encoded_dataset *datasets, size_t count, char **replaces,
                size_t replaced_count, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(outputs->arena);
    struct key key;
    if (!key_block(destination.tenant, outputs->set, (uint32_t)outputs->stored.count, &key, err))
        return false;
    Stored__Object *object = describe(outputs, key.text, datasets, count);
    struct bytes *pieces = ARENA_ARRAY(&scratch, struct bytes, count + 1);
    if (!object || !pieces)
        return arena_error(outputs->arena, err);
    object->last_deletion = destination.last_deletion;
    object->lineage->last = replaces != NULL;
    object->lineage->replaces = replaces;
    object->lineage->n_replaces = replaced_count;
    for (size_t i = 0; i < count; i++)
        pieces[i] = datasets[i].bytes;
    return object_make_footer(&scratch, object, &pieces[count], err) &&
           bucket_put_pieces(outputs->bucket, key.text, pieces, count + 1, 0, err);
}

static bool put_held(struct outputs *outputs, char **replaces, size_t count, struct err *err)
{
    bool ok = outputs->held.count == 0 || put(outputs, outputs->destination, outputs->held.items,
                                              outputs->held.count, replaces, count, err);
    outputs_release(outputs);
    return ok;
}

static bool needs_own_block(const struct encoded_dataset *dataset)
{
    return dataset->is_part || dataset->bytes.size >= OWN_BLOCK_BYTES;
}

static bool has_room(const struct outputs *outputs, struct destination destination)
{
    return outputs->held.count && outputs->held.count < SHARED_BLOCK_DATASETS &&
           !needs_own_block(&outputs->held.items[0]) &&
           outputs->held_bytes < MIN(SHARED_BLOCK_BYTES, outputs->arena->limit_bytes / 8) &&
           outputs->destination.window_ns == destination.window_ns &&
           strcmp(outputs->destination.tenant, destination.tenant) == 0;
}

bool outputs_add(struct outputs *outputs, struct destination destination, struct arena arena,
                 const struct encoded_dataset *dataset, struct err *err)
{
    bool ok = has_room(outputs, destination) || put_held(outputs, NULL, 0, err);
    if (!ok || (outputs->held.count && needs_own_block(dataset))) {
        ok = ok && put(outputs, destination, dataset, 1, NULL, 0, err);
        arena_release(&arena);
        return ok;
    }
    if (!VEC_PUSH(outputs->arena, &outputs->held, *dataset) ||
        !VEC_PUSH(outputs->arena, &outputs->held_arenas, arena)) {
        arena_release(&arena);
        return arena_error(outputs->arena, err);
    }
    outputs->destination = destination;
    outputs->held_bytes += arena.held_bytes;
    return true;
}

bool outputs_finish(struct outputs *outputs, char **replaces, size_t count, struct err *err)
{
    return put_held(outputs, replaces, count, err);
}
