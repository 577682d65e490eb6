#include "services/metastore/restore.h"

#include "common/net/message.h"
#include "services/metastore/apply.h"
#include "services/metastore/standing.h"

#define KEPT_NS (10 * NS_PER_MINUTE)

static const char schema[] = "CREATE TABLE entries (key TEXT PRIMARY KEY, size INT, entry BLOB);";

static void forget(struct held_backup *backup)
{
    db_free(backup->entries);
    backup->entries = NULL;
    backup->used = 0;
}

static bool check_cluster(struct core *core, const char *cluster_id, struct err *err)
{
    char id[CLUSTER_ID_BYTES];
    return standing_read_cluster_id(core, id, err) &&
           (strcmp(id, cluster_id) == 0 ||
            err_set(err, ERR_PRECONDITION,
                    "the backup is of cluster %.40s, but the bucket is of %s%s. Check --bucket, or "
                    "run `flarestack admin rebuild`, which needs no backup",
                    cluster_id, id[0] ? "cluster " : "none", id));
}

static bool hold(struct db *entries, struct arena *arena, Stored__Object *object, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes packed;
    object->lineage = NULL;
    if (!apply_check_object(object, err) || !message_pack(&scratch, object, &packed, err))
        return err_wrap(err, "the backup's entry for %.200s", object->key);
    DB_RUN(entries, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", DB_TEXT(object->key),
           DB_INT(object->size), DB_BLOB(packed));
    return db_check(entries, err);
}

bool restore_take(struct core *core, struct arena *arena, const Ops__RestoreRequest *request,
                  Ops__RestoreResponse *out, struct err *err)
{
    struct held_backup *backup = &core->backup;
    const Meta__ListObjectsResponse *part =
        message_unpack(arena, &meta__list_objects_response__descriptor,
                       (struct bytes){request->part.data, request->part.len}, err);
    if (!part || !check_cluster(core, request->cluster_id, err))
        return false;
    HOLD(&backup->lock);
    if (!request->part.len) {
        out->objects_used = backup->used;
        forget(backup);
        return true;
    }
    backup->touched_ns = clock_monotonic_ns();
    if (!backup->entries && !db_new(schema, &backup->entries, err))
        return false;
    /* What does not fit is read from the bucket instead. */
    for (size_t i = 0; i < part->n_objects; i++)
        if ((size_t)db_size_bytes(backup->entries) < core->config.index_bytes / 2 &&
            !hold(backup->entries, arena, part->objects[i], err))
            return false;
    return true;
}

bool restore_holds(struct core *core, const char *key)
{
    struct held_backup *backup = &core->backup;
    HOLD(&backup->lock);
    backup->touched_ns = clock_monotonic_ns();
    return backup->entries &&
           DB_NUMBER(backup->entries, 0, "SELECT 1 FROM entries WHERE key = ?", DB_TEXT(key));
}

Stored__Object *restore_find(struct core *core, struct arena *arena, const char *key,
                             uint64_t size_bytes, int64_t oldest_ns)
{
    struct held_backup *backup = &core->backup;
    Stored__Object *object = NULL;
    struct err ignored;
    HOLD(&backup->lock);
    if (!backup->entries)
        return NULL;
    backup->touched_ns = clock_monotonic_ns();
    DB_EACH(row, backup->entries, "SELECT entry FROM entries WHERE key = ? AND size = ?",
            DB_TEXT(key), DB_INT(size_bytes))
        object = message_unpack(arena, &stored__object__descriptor, db_blob(&row, 0), &ignored);
    if (object && object->level && object->created >= oldest_ns)
        return NULL;
    backup->used += object != NULL;
    return object;
}

void restore_expire(struct core *core)
{
    HOLD(&core->backup.lock);
    if (clock_monotonic_ns() - core->backup.touched_ns > KEPT_NS)
        forget(&core->backup);
}
