/* The life of a key:  (in the bucket) -> live -> tombstoned -> deleted -> forgotten
 * It never goes back. A deleted key is forgotten only once its epoch is closed. */
#include <stdlib.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "common/bucket/keys.h"
#include "common/net/message.h"
#include "services/metastore/apply.h"
#include "services/metastore/record_file.h"

/* Keeps the sums of sizes and rows far from overflowing. */
#define OBJECT_MAX_BYTES (UINT64_C(1) << 42)

static struct time_range object_times(Stored__Dataset *const *datasets, size_t count)
{
    struct time_range times = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < count; i++) {
        times.from_ns = MIN(times.from_ns, datasets[i]->min_time);
        times.to_ns = MAX(times.to_ns, datasets[i]->max_time);
    }
    return times;
}

static bool check_dataset(const Stored__Object *object, const Stored__Dataset *dataset,
                          const struct key_parts *key, struct err *err)
{
    if (!dataset->tenant[0] || strlen(dataset->tenant) > KEY_TENANT_MAX_BYTES)
        return err_set(err, ERR_INVALID, "a dataset has no valid tenant");
    if (key->kind == KEY_KIND_BLOCK && strcmp(dataset->tenant, key->tenant) != 0)
        return err_set(err, ERR_INVALID, "a dataset belongs to another tenant than the key");
    if (dataset->min_time > dataset->max_time)
        return err_set(err, ERR_INVALID, "a dataset ends before it starts");
    if (dataset->size > object->size || dataset->offset > object->size - dataset->size)
        return err_set(err, ERR_INVALID, "a dataset lies outside the object");
    return true;
}

bool apply_check_object(const Stored__Object *object, struct err *err)
{
    struct key_parts key;
    if (!key_parse(object->key, &key) ||
        key.kind != (object->level ? KEY_KIND_BLOCK : KEY_KIND_SEGMENT))
        return err_set(err, ERR_INVALID, "the key is not that of an object of level %u",
                       object->level);
    if (key.epoch != object->epoch || key.epoch >= EPOCH_LIMIT)
        return err_set(err, ERR_INVALID, "the key does not carry the object's epoch");
    if (object->n_datasets == 0 || object->size > OBJECT_MAX_BYTES ||
        object->last_deletion >= INT64_MAX)
        return err_set(err, ERR_INVALID, "it has no datasets, or a number is out of range");
    for (size_t i = 0; i < object->n_datasets; i++)
        if (!check_dataset(object, object->datasets[i], &key, err))
            return false;
    struct time_range times = object_times(object->datasets, object->n_datasets);
    if (object->level && window_of(times.from_ns, NS_PER_DAY) != window_of(times.to_ns, NS_PER_DAY))
        return err_set(err, ERR_INVALID, "a block must not cross midnight UTC");
    return true;
}

static int by_tenant_and_offset(const void *left, const void *right)
{
    const Stored__Dataset *a = *(Stored__Dataset *const *)left;
    const Stored__Dataset *b = *(Stored__Dataset *const *)right;
    int order = strcmp(a->tenant, b->tenant);
    return order ? order : COMPARE(a->offset, b->offset);
}

static bool insert_segment_entries(struct apply *apply, int64_t id, const Stored__Object *object)
{
    Stored__Dataset **datasets = object->datasets;
    qsort(datasets, object->n_datasets, sizeof(Stored__Dataset *), by_tenant_and_offset);
    for (size_t first = 0, end = 0; first < object->n_datasets; first = end) {
        const char *tenant = datasets[first]->tenant;
        uint64_t size = 0;
        for (; end < object->n_datasets && strcmp(datasets[end]->tenant, tenant) == 0; end++)
            size += datasets[end]->size;
        Stored__Object part = STORED__OBJECT__INIT;
        part.datasets = datasets + first;
        part.n_datasets = end - first;
        struct bytes packed;
        if (!message_pack(apply->arena, &part, &packed, apply->refusal))
            return false;
        struct time_range times = object_times(part.datasets, part.n_datasets);
        int64_t tenant_id = apply_tenant_id(apply, tenant);
        DB_RUN(apply->db, "INSERT INTO segment_entries VALUES (?, ?, ?, ?, ?, ?)", DB_INT(id),
               DB_INT(tenant_id), DB_INT(times.from_ns), DB_INT(times.to_ns),
               DB_INT(MIN(size, object->size)), DB_BLOB(packed));
    }
    return true;
}

static bool type_set_id(struct apply *apply, const Stored__Dataset *dataset, int64_t *id)
{
    struct buffer joined = {.arena = apply->arena};
    for (size_t i = 0; i < dataset->n_types; i++) {
        buffer_text(&joined, dataset->types[i]);
        buffer_byte(&joined, 0);
    }
    struct bytes types;
    if (!buffer_finish(&joined, &types, apply->refusal))
        return false;
    *id = DB_NUMBER(apply->db, 0, "SELECT id FROM type_sets WHERE types = ?", DB_BLOB(types));
    if (!*id) {
        DB_RUN(apply->db, "INSERT INTO type_sets (types) VALUES (?)", DB_BLOB(types));
        *id = db_inserted(apply->db);
    }
    return true;
}

static bool insert_datasets(struct apply *apply, int64_t id, int64_t tenant,
                            const Stored__Object *object)
{
    for (size_t i = 0; i < object->n_datasets; i++) {
        const Stored__Dataset *dataset = object->datasets[i];
        int64_t types;
        if (!type_set_id(apply, dataset, &types))
            return false;
        DB_RUN(apply->db, "INSERT INTO datasets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_INT(id), DB_INT(i), DB_INT(tenant), DB_TEXT(dataset->service), DB_INT(types),
               DB_INT(dataset->min_time), DB_INT(dataset->max_time), DB_INT(dataset->offset),
               DB_INT(dataset->size), DB_INT(dataset->head_size), DB_INT(dataset->rows));
    }
    return true;
}

bool apply_insert_object(struct apply *apply, const Stored__Object *object,
                         const struct provenance *provenance)
{
    struct key_parts key;
    if (!apply_check_object(object, apply->refusal) || !key_parse(object->key, &key))
        return err_wrap(apply->refusal, "object %.200s", object->key);
    struct time_range times = object_times(object->datasets, object->n_datasets);
    int64_t tenant = TENANT_OF_SEGMENTS;
    int64_t day = 0;
    uint64_t run = 0;
    if (object->level) {
        tenant = apply_tenant_id(apply, key.tenant);
        day = window_of(times.from_ns, NS_PER_DAY);
        int64_t window = provenance->day_window ? day : window_of(times.from_ns, NS_PER_HOUR);
        run = hash_bytes(bytes_of(key.set), (uint64_t)window);
    }
    DB_RUN(apply->db,
           "INSERT INTO objects (key, level, size, created, last_deletion, tenant, day, run,"
           " min_time, max_time, sequence, arrived, final) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
           DB_TEXT(object->key), DB_INT(object->level), DB_INT(object->size),
           DB_INT(object->created), DB_INT(object->level ? object->last_deletion : 0),
           DB_INT(tenant), DB_INT(day), DB_INT(run), DB_INT(times.from_ns), DB_INT(times.to_ns),
           DB_INT(provenance->sequence), DB_INT(provenance->arrived_ns), DB_INT(provenance->final));
    int64_t id = db_inserted(apply->db);
    if (!object->level)
        return insert_segment_entries(apply, id, object);
    DB_RUN(apply->db, "INSERT OR REPLACE INTO days VALUES (?, ?, ?)", DB_INT(tenant), DB_INT(day),
           DB_INT(apply->header->sequence));
    return insert_datasets(apply, id, tenant, object);
}

bool apply_key_is_live(struct apply *apply, const char *key)
{
    return DB_NUMBER(apply->db, 0, "SELECT 1 FROM objects WHERE key = ?", DB_TEXT(key));
}

bool apply_key_is_dead(struct apply *apply, const char *key, uint64_t epoch)
{
    return DB_NUMBER(apply->db, 0,
                     "SELECT 1 FROM tombstones WHERE key = ?"
                     " UNION ALL SELECT 1 FROM deleted_keys WHERE epoch = ? AND hash = ?",
                     DB_TEXT(key), DB_INT(epoch), DB_INT(hash_bytes(bytes_of(key), 0)));
}

void apply_tombstone(struct apply *apply, const char *key)
{
    /* With a sequence of 0, whoever is settling waits for it. */
    DB_RUN(apply->db, "INSERT OR IGNORE INTO tombstones (key, created, sequence) VALUES (?, ?, 0)",
           DB_TEXT(key), DB_INT(apply->now_ns));
}

void apply_touch_days(struct apply *apply, int64_t job)
{
    DB_RUN(apply->db,
           "INSERT OR REPLACE INTO days SELECT tenant, day, ? FROM objects INDEXED BY"
           " objects_by_job WHERE job = ? AND job <> 0 AND tenant > 0",
           DB_INT(apply->header->sequence), DB_INT(job));
}

void apply_retire(struct apply *apply, int64_t job)
{
    apply_touch_days(apply, job);
    DB_RUN(apply->db,
           "INSERT OR IGNORE INTO tombstones (key, created, sequence)"
           " SELECT key, ?, sequence FROM objects WHERE job = ? AND job <> 0",
           DB_INT(apply->now_ns), DB_INT(job));
    DB_RUN(apply->db,
           "DELETE FROM datasets WHERE object IN"
           " (SELECT id FROM objects WHERE job = ? AND job <> 0)",
           DB_INT(job));
    DB_RUN(apply->db,
           "DELETE FROM segment_entries WHERE object IN"
           " (SELECT id FROM objects WHERE job = ? AND job <> 0)",
           DB_INT(job));
    DB_RUN(apply->db, "DELETE FROM objects WHERE job = ? AND job <> 0", DB_INT(job));
}

bool apply_commit(struct apply *apply, const Stored__Object *object)
{
    if (object->level)
        return err_set(apply->refusal, ERR_INVALID, "only a segment can be committed");
    apply->value = META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED;
    if (apply_key_is_live(apply, object->key))
        return true;
    /* An epoch from the future is one from before a rebuild. */
    if (object->epoch <= apply->header->closed_epoch || object->epoch > apply->header->epoch) {
        apply->value = META__COMMIT_RESULT__COMMIT_RESULT_EPOCH_CLOSED;
        return true;
    }
    if (apply_key_is_dead(apply, object->key, object->epoch)) {
        apply->value = META__COMMIT_RESULT__COMMIT_RESULT_KEY_TOMBSTONED;
        return true;
    }
    struct provenance provenance = {apply->header->sequence, apply->now_ns};
    return apply_insert_object(apply, object, &provenance);
}

bool apply_confirm_deleted(struct apply *apply, const State__Keys *deleted)
{
    for (size_t i = 0; i < deleted->n_keys; i++) {
        const char *key = deleted->keys[i];
        uint64_t epoch;
        if (DB_RUN(apply->db, "DELETE FROM tombstones WHERE key = ?", DB_TEXT(key)) &&
            collectable_key_epoch(key, &epoch) && epoch > apply->header->closed_epoch)
            DB_RUN(apply->db, "INSERT OR IGNORE INTO deleted_keys VALUES (?, ?)", DB_INT(epoch),
                   DB_INT(hash_bytes(bytes_of(key), 0)));
    }
    return true;
}

/* The epoch that ends stays open for one more round, so that no writer has to notice the change,
 * and so does that of any running job. */
bool apply_advance_epoch(struct apply *apply, const State__AdvanceEpoch *advance)
{
    struct state_header *header = apply->header;
    if (advance->from != header->epoch)
        return true;
    uint64_t oldest_open =
        (uint64_t)DB_NUMBER(apply->db, (int64_t)header->epoch, "SELECT min(epoch) FROM jobs");
    header->closed_epoch = MAX(header->closed_epoch, oldest_open - 1);
    header->epoch++;
    header->epoch_started_ns = apply->now_ns;

    DB_RUN(apply->db, "DELETE FROM deleted_keys WHERE epoch <= ?", DB_INT(header->closed_epoch));
    DB_RUN(apply->db, "DELETE FROM type_sets WHERE id NOT IN (SELECT types FROM datasets)");
    DB_RUN(apply->db,
           "DELETE FROM days WHERE NOT EXISTS"
           " (SELECT 1 FROM objects o WHERE o.tenant = days.tenant AND o.day = days.day)");
    return true;
}

/* The leader's listing is only a hint. What makes an orphan is decided here. */
bool apply_collect_orphans(struct apply *apply, const State__Keys *found)
{
    for (size_t i = 0; i < found->n_keys; i++) {
        const char *key = found->keys[i];
        uint64_t epoch;
        if (!collectable_key_epoch(key, &epoch) || epoch > apply->header->closed_epoch ||
            apply_key_is_live(apply, key) ||
            DB_NUMBER(apply->db, 0, "SELECT 1 FROM records WHERE key = ?", DB_TEXT(key)))
            continue;
        apply_tombstone(apply, key);
    }
    return true;
}
