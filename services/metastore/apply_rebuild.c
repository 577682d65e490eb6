/* How an index comes to be: initialised for an empty bucket, or rebuilt from a full one. */
#include <stdio.h>

#include "services/metastore/apply.h"

static bool take_identity(struct apply *apply, const State__Identity *identity)
{
    if (!identity->cluster_id[0] || strlen(identity->cluster_id) >= CLUSTER_ID_BYTES)
        return err_set(apply->refusal, ERR_INVALID, "the cluster ID is not valid");
    snprintf(apply->header->cluster_id, CLUSTER_ID_BYTES, "%s", identity->cluster_id);
    apply->header->index_id = identity->index_id;
    return true;
}

bool apply_initialize(struct apply *apply, const State__Identity *identity)
{
    if (apply->header->cluster_id[0])
        return true;
    apply->header->epoch = 1;
    apply->header->epoch_started_ns = apply->now_ns;
    return take_identity(apply, identity);
}

bool apply_begin_rebuild(struct apply *apply, const State__Identity *identity)
{
    if (apply->header->cluster_id[0] && apply->header->index_id == identity->index_id)
        return true;
    DB_RUN(apply->db, "DELETE FROM tenants");
    DB_RUN(apply->db, "DELETE FROM objects");
    DB_RUN(apply->db, "DELETE FROM segment_entries");
    DB_RUN(apply->db, "DELETE FROM datasets");
    DB_RUN(apply->db, "DELETE FROM type_sets");
    DB_RUN(apply->db, "DELETE FROM days");
    DB_RUN(apply->db, "DELETE FROM jobs");
    DB_RUN(apply->db, "DELETE FROM completed_jobs");
    DB_RUN(apply->db, "DELETE FROM tombstones");
    DB_RUN(apply->db, "DELETE FROM deleted_keys");
    DB_RUN(apply->db, "DELETE FROM deletions");
    DB_RUN(apply->db, "DELETE FROM records");
    apply->header->rebuilding = true;
    return take_identity(apply, identity);
}

static bool check_rebuilding(struct apply *apply, uint64_t index_id)
{
    if (apply->header->rebuilding && apply->header->index_id == index_id)
        return true;
    return err_set(apply->refusal, ERR_PRECONDITION, "another rebuild has taken over");
}

static bool spans_hours(const Stored__Object *object)
{
    for (size_t i = 0; i < object->n_datasets; i++) {
        int64_t hour = window_of(object->datasets[0]->min_time, NS_PER_HOUR);
        if (window_of(object->datasets[i]->min_time, NS_PER_HOUR) != hour ||
            window_of(object->datasets[i]->max_time, NS_PER_HOUR) != hour)
            return true;
    }
    return false;
}

static bool adopt_objects(struct apply *apply, const State__Adopt *adopt)
{
    for (size_t i = 0; i < adopt->n_objects; i++) {
        const Stored__Object *object = adopt->objects[i];
        if (apply_key_is_live(apply, object->key) ||
            apply_key_is_dead(apply, object->key, object->epoch))
            continue;
        /* Called final, so that a rebuild does not set off a rewrite of everything. */
        struct provenance provenance = {apply->header->sequence,
                                        MIN(object->created, apply->now_ns), spans_hours(object),
                                        true};
        if (!apply_insert_object(apply, object, &provenance))
            return false;
    }
    /* Holding their keys keeps them from being collected as orphans. */
    for (size_t i = 0; i < adopt->n_unreadable; i++)
        if (!apply_key_is_dead(apply, adopt->unreadable[i]->key, 0))
            DB_RUN(apply->db,
                   "INSERT OR IGNORE INTO objects (key, level, size, tenant, sequence, problem)"
                   " VALUES (?, 0, ?, ?, 0, ?)",
                   DB_TEXT(adopt->unreadable[i]->key),
                   DB_INT(adopt->unreadable[i]->size & UINT32_MAX), DB_INT(TENANT_OF_UNREADABLE),
                   DB_TEXT(adopt->unreadable[i]->problem));
    for (size_t i = 0; i < adopt->n_replaced; i++)
        if (!DB_RUN(apply->db, "UPDATE objects SET job = ? WHERE key = ?", DB_INT(JOB_RETIRING),
                    DB_TEXT(adopt->replaced[i])))
            apply_tombstone(apply, adopt->replaced[i]);
    apply_retire(apply, JOB_RETIRING);
    return true;
}

/* The bucket may hold several versions of a record. The newest wins. */
static void adopt_record(struct apply *apply, const State__RecordVersion *version)
{
    if (!version->record ||
        DB_NUMBER(apply->db, 0, "SELECT 1 FROM records WHERE key = ?", DB_TEXT(version->key)))
        return;
    if (version->record->generation > apply_record_generation(apply, version->record))
        apply_insert_record(apply, version);
    else
        apply_tombstone(apply, version->key);
}

bool apply_adopt(struct apply *apply, const State__Adopt *adopt)
{
    if (!check_rebuilding(apply, adopt->index_id) || !adopt_objects(apply, adopt))
        return false;
    for (size_t i = 0; i < adopt->n_deletions; i++)
        if (!apply_insert_deletion(apply, adopt->deletions[i], true))
            return false;
    for (size_t i = 0; i < adopt->n_cutoffs; i++) {
        int64_t tenant = apply_tenant_id(apply, adopt->cutoffs[i]->tenant);
        DB_RUN(apply->db,
               "UPDATE tenants SET cutoff = max(cutoff, ?), cutoff_moved = ? WHERE id = ?",
               DB_INT(adopt->cutoffs[i]->time), DB_INT(apply->now_ns), DB_INT(tenant));
    }
    for (size_t i = 0; i < adopt->n_records; i++)
        adopt_record(apply, adopt->records[i]);
    return true;
}

bool apply_finish_rebuild(struct apply *apply, const State__FinishRebuild *finish)
{
    struct state_header *header = apply->header;
    if (!header->rebuilding && header->index_id == finish->index_id)
        return true;
    if (!check_rebuilding(apply, finish->index_id))
        return false;
    if (finish->epoch > EPOCH_LIMIT)
        return err_set(apply->refusal, ERR_INVALID, "a key in the bucket has an impossible epoch");
    /* No ID that a block has seen may be given out again, even if its deletion was lost. */
    DB_RUN(apply->db,
           "UPDATE tenants SET last_deletion = max("
           " (SELECT coalesce(max(id), 0) FROM deletions WHERE tenant = tenants.id),"
           " (SELECT coalesce(max(last_deletion), 0) FROM objects WHERE tenant = tenants.id))");
    DB_EACH(row, apply->db, "SELECT id FROM tenants WHERE cutoff <> ?", DB_INT(NO_CUTOFF))
        apply_expire(apply, db_int(&row, 0));
    header->rebuilding = false;
    header->epoch = MAX(finish->epoch, header->epoch + 1);
    header->closed_epoch = header->epoch - 1;
    header->epoch_started_ns = apply->now_ns;
    return true;
}
