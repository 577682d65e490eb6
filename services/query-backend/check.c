#include "services/query-backend/check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/block/verify.h"
#include "common/bucket/keys.h"
#include "common/net/message.h"
#include "common/service/stored_object.h"

static int by_offset(const void *left, const void *right)
{
    return COMPARE((*(Stored__Dataset *const *)left)->offset,
                   (*(Stored__Dataset *const *)right)->offset);
}

static bool same_dataset(const Stored__Dataset *a, const Stored__Dataset *b)
{
    bool same = strcmp(a->tenant, b->tenant) == 0 && strcmp(a->service, b->service) == 0 &&
                a->min_time == b->min_time && a->max_time == b->max_time &&
                a->offset == b->offset && a->size == b->size && a->head_size == b->head_size &&
                a->rows == b->rows && a->n_types == b->n_types;
    for (size_t i = 0; same && i < a->n_types; i++)
        same = strcmp(a->types[i], b->types[i]) == 0;
    return same;
}

static bool matches_entry(const Stored__Object *footer, const Stored__Object *entry)
{
    qsort((void *)entry->datasets, entry->n_datasets, sizeof(Stored__Dataset *), by_offset);
    bool same = footer->level == entry->level && footer->n_datasets == entry->n_datasets &&
                footer->last_deletion == entry->last_deletion;
    for (size_t i = 0; same && i < entry->n_datasets; i++)
        same = same_dataset(footer->datasets[i], entry->datasets[i]);
    return same;
}

static void add_details(const struct object_report *report, Admin__StoredObject *object)
{
    for (size_t i = 0; i < object->n_datasets; i++) {
        const struct dataset_report *from = &report->datasets[i];
        Admin__StoredDataset *to = object->datasets[i];
        to->series = from->series;
        to->samples = from->samples;
        to->sums = from->sums;
        to->names = from->names;
        to->nodes = from->nodes;
        to->head_bytes = from->head_bytes;
        to->symbol_bytes = from->symbol_bytes;
        to->row_bytes = from->row_bytes;
        to->sample_bytes = from->sample_bytes;
        to->sum_bytes = from->sum_bytes;
    }
}

static bool describe(const struct object_report *report, struct arena *work, struct arena *results,
                     Admin__StoredObject **out, struct err *err)
{
    Admin__StoredObject *object = stored_object_describe(work, report->footer);
    if (!object)
        return arena_error(work, err);
    add_details(report, object);
    struct bytes packed;
    return message_pack(work, object, &packed, err) &&
           (*out = message_unpack(results, &admin__stored_object__descriptor, packed, err));
}

bool check_object(struct bucket *bucket, const Stored__Object *entry, struct arena *work,
                  struct arena *results, Admin__StoredObject **out, struct err *err)
{
    struct key_parts key;
    if (!key_parse(entry->key, &key) ||
        (key.kind != KEY_KIND_SEGMENT && key.kind != KEY_KIND_BLOCK))
        return err_set(err, ERR_INVALID, "\"%.*s\" is not the key of a segment or a block",
                       BYTES_ARG(bytes_of(entry->key)));
    struct bucket_entry stored;
    if (!bucket_head(bucket, entry->key, &stored, 0, err))
        return false;
    if (entry->n_datasets && stored.size_bytes != entry->size)
        return err_set(err, ERR_CORRUPT, "%s has %" PRIu64 " bytes, but the index says %" PRIu64,
                       entry->key, stored.size_bytes, entry->size);
    struct stored_object object = {bucket, entry->key};
    struct object_source source = stored_object_source(&object);
    struct object_report report;
    if (!verify_object(work, &source, stored.size_bytes, &report, err))
        return false;
    if (strcmp(report.footer->key, entry->key) != 0 ||
        (entry->n_datasets && !matches_entry(report.footer, entry)))
        return err_set(err, ERR_CORRUPT, "%s is not the object that the index describes",
                       entry->key);
    return describe(&report, work, results, out, err);
}
