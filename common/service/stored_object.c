#include "common/service/stored_object.h"

static bool read_range(void *context, struct arena *arena, uint64_t offset, uint64_t size,
                       struct bytes *out, struct err *err)
{
    const struct stored_object *object = context;
    return bucket_get_range(object->bucket, object->key, offset, size, arena, out, 0, err);
}

struct object_source stored_object_source(struct stored_object *object)
{
    return (struct object_source){read_range, object, object->key};
}

static void describe_dataset(const Stored__Dataset *dataset, Admin__StoredDataset *out)
{
    admin__stored_dataset__init(out);
    out->tenant = dataset->tenant;
    out->service = dataset->service;
    out->types = dataset->types;
    out->n_types = dataset->n_types;
    out->min_time_ns = dataset->min_time;
    out->max_time_ns = dataset->max_time;
    out->bytes = dataset->size;
    out->rows = dataset->rows;
}

Admin__StoredObject *stored_object_describe(struct arena *arena, const Stored__Object *object)
{
    Admin__StoredObject *out = ARENA_NEW(arena, Admin__StoredObject);
    Admin__StoredDataset *datasets = ARENA_ARRAY(arena, Admin__StoredDataset, object->n_datasets);
    Admin__StoredDataset **list = ARENA_ARRAY(arena, Admin__StoredDataset *, object->n_datasets);
    if (!out || !datasets || !list)
        return NULL;
    admin__stored_object__init(out);
    out->key = object->key;
    out->level = object->level;
    out->bytes = object->size;
    out->created_ns = object->created;
    out->datasets = list;
    out->n_datasets = object->n_datasets;
    for (size_t i = 0; i < object->n_datasets; i++)
        describe_dataset(object->datasets[i], list[i] = &datasets[i]);
    if (object->lineage) {
        out->replaces = object->lineage->replaces;
        out->n_replaces = object->lineage->n_replaces;
    }
    return out;
}
