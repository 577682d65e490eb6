#include "services/metastore/rebuild.h"

#include "common/base/random.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/restore.h"
#include "services/metastore/standing.h"
#include "services/metastore/tenant_records.h"

/* Limits of one Adopt command. */
#define BATCH_ITEMS 128
#define BATCH_BYTES (512 * KIB)

static const char notes_schema[] =
    "CREATE TABLE found (key TEXT PRIMARY KEY, size INT, still_there INT) WITHOUT ROWID;"
    "CREATE TABLE backed_up (key TEXT, size INT);"
    /* Of the blocks that could be read. */
    "CREATE TABLE outputs (lineage TEXT, ordinal INT, PRIMARY KEY (lineage, ordinal))"
    "  WITHOUT ROWID;"
    "CREATE TABLE claims (key TEXT, lineage TEXT, last_ordinal INT);";

struct rebuild {
    struct core *core;
    struct rebuild_progress *progress;
    struct db *notes;
    uint64_t index_id;
    uint64_t highest_epoch;
    int64_t oldest_read_ns; /* When the oldest object was made whose footer had to be read. */

    struct arena arena; /* The batch's. */
    State__Adopt batch;
    size_t batch_count;
    Stored__Object *objects[BATCH_ITEMS];
    State__Unreadable *unreadable[BATCH_ITEMS];
    char *replaced[BATCH_ITEMS];
    Stored__Deletion *deletions[BATCH_ITEMS];
    State__Cutoff *cutoffs[BATCH_ITEMS];
    State__RecordVersion *records[BATCH_ITEMS];
};

static void batch_reset(struct rebuild *self)
{
    arena_release(&self->arena);
    state__adopt__init(&self->batch);
    self->batch_count = 0;
    self->batch.index_id = self->index_id;
    self->batch.objects = self->objects;
    self->batch.unreadable = self->unreadable;
    self->batch.replaced = self->replaced;
    self->batch.deletions = self->deletions;
    self->batch.cutoffs = self->cutoffs;
    self->batch.records = self->records;
}

static bool batch_flush(struct rebuild *self, struct err *err)
{
    bool applied = core_leads(self->core, err) &&
                   core_apply(self->core, STATE_COMMAND(ADOPT, adopt, &self->batch), NULL, err);
    batch_reset(self);
    return applied;
}

static bool batch_grew(struct rebuild *self, struct err *err)
{
    return (++self->batch_count < BATCH_ITEMS && self->arena.held_bytes < BATCH_BYTES) ||
           batch_flush(self, err);
}

static bool begin(struct rebuild *self, struct err *err)
{
    char id[CLUSTER_ID_BYTES];
    if (!members_check_generation(self->core->members, err) ||
        !standing_read_cluster_id(self->core, id, err))
        return false;
    if (!id[0])
        standing_new_cluster_id(id);
    State__Identity identity = STATE__IDENTITY__INIT;
    identity.cluster_id = id;
    identity.index_id = self->index_id;
    /* So that no record or cut-off is between the bucket and the index. */
    HOLD(&self->core->records_lock);
    pthread_mutex_lock(&self->core->retention_lock);
    bool begun =
        core_apply(self->core, STATE_COMMAND(BEGIN_REBUILD, begin_rebuild, &identity), NULL, err);
    pthread_mutex_unlock(&self->core->retention_lock);
    return begun && standing_claim_bucket(self->core, err);
}

static bool note_found(void *data, struct arena *arena, const struct bucket_page *page,
                       struct err *err)
{
    struct rebuild *self = data;
    for (size_t i = 0; i < page->count; i++) {
        const struct bucket_entry *entry = &page->entries[i];
        struct key_parts key;
        uint64_t epoch;
        if (!key_parse(entry->key, &key))
            continue;
        if (collectable_key_epoch(entry->key, &epoch) && epoch < EPOCH_LIMIT)
            self->highest_epoch = MAX(self->highest_epoch, epoch);
        if (DB_RUN(self->notes, "INSERT OR IGNORE INTO found VALUES (?, ?, 0)", DB_TEXT(entry->key),
                   DB_INT(entry->size_bytes)))
            self->progress->listed++;
    }
    return db_check(self->notes, err);
}

static bool take_object(struct rebuild *self, const char *key, const struct key_parts *parts,
                        uint64_t size, struct err *err)
{
    Stored__Object *object =
        restore_find(self->core, &self->arena, key, size, self->oldest_read_ns);
    if (!object) {
        bool readable = core_read_footer(self->core, &self->arena, key, size, &object, err);
        self->oldest_read_ns = MIN(self->oldest_read_ns, readable ? object->created : INT64_MIN);
        if (!readable)
            return false;
    }
    const Stored__Lineage *lineage = object->lineage;
    if (parts->kind == KEY_KIND_BLOCK)
        DB_RUN(self->notes, "INSERT OR IGNORE INTO outputs VALUES (?, ?)", DB_TEXT(parts->set),
               DB_INT(parts->ordinal));
    if (parts->kind == KEY_KIND_BLOCK && lineage && lineage->last)
        for (size_t i = 0; i < lineage->n_replaces; i++)
            DB_RUN(self->notes, "INSERT INTO claims SELECT key, ?, ? FROM found WHERE key = ?",
                   DB_TEXT(parts->set), DB_INT(parts->ordinal), DB_TEXT(lineage->replaces[i]));
    object->lineage = NULL;
    self->objects[self->batch.n_objects++] = object;
    return true;
}

static bool take_version(struct rebuild *self, const char *key, Meta__Record *record,
                         struct err *err)
{
    State__RecordVersion *version =
        lookup_message(&self->arena, &state__record_version__descriptor);
    if (!version || !(version->key = arena_string(&self->arena, bytes_of(key))))
        return arena_error(&self->arena, err);
    *record = tenant_records_for_index(record);
    version->record = record;
    self->records[self->batch.n_records++] = version;
    return true;
}

/* What a file says must be what its key says, or it could speak for another tenant. */
static bool belongs_at(struct arena *arena, const State__RecordFile *file, const char *key,
                       struct err *err)
{
    struct key own;
    switch (file->kind_case) {
    case STATE__RECORD_FILE__KIND_RECORD:
        return tenant_records_check(file->record, err) &&
               key_prefix_of_versions(file->record, &own, err) &&
               bytes_has_prefix(bytes_of(key), bytes_of(own.text));
    case STATE__RECORD_FILE__KIND_DELETION:
        return deletions_check(arena, file->deletion, err) && file->deletion->id > 0 &&
               file->deletion->id < INT64_MAX / 2 && key_of_deletion(file->deletion, &own, err) &&
               strcmp(key, own.text) == 0;
    case STATE__RECORD_FILE__KIND_CUTOFF:
        return key_of_cutoff(file->cutoff, &own, err) && strcmp(key, own.text) == 0;
    default:
        return false;
    }
}

static bool take_record_file(struct rebuild *self, const char *key, struct err *err)
{
    State__RecordFile *file = record_file_get(self->core->bucket, &self->arena, key,
                                              &state__record_file__descriptor, err);
    if (!file)
        return false;
    if (!belongs_at(&self->arena, file, key, err))
        return self->arena.failure != ERR_NONE
                   ? arena_error(&self->arena, err)
                   : err_set(err, ERR_CORRUPT, "%s does not hold what its key says", key);
    if (file->kind_case == STATE__RECORD_FILE__KIND_RECORD)
        return take_version(self, key, file->record, err);
    if (file->kind_case == STATE__RECORD_FILE__KIND_DELETION)
        self->deletions[self->batch.n_deletions++] = file->deletion;
    else
        self->cutoffs[self->batch.n_cutoffs++] = file->cutoff;
    return true;
}

static bool take_unreadable(struct rebuild *self, const char *key, uint64_t size, struct err *err)
{
    State__Unreadable *entry = lookup_message(&self->arena, &state__unreadable__descriptor);
    if (!entry || !(entry->key = arena_string(&self->arena, bytes_of(key))) ||
        !(entry->problem = arena_string(&self->arena, bytes_of(err->message))))
        return arena_error(&self->arena, err);
    entry->size = size;
    self->unreadable[self->batch.n_unreadable++] = entry;
    return true;
}

static bool take(struct rebuild *self, const char *key, uint64_t size, struct err *err)
{
    struct key_parts parts;
    self->progress->read++;
    if (!key_parse(key, &parts) ||
        (parts.kind == KEY_KIND_RECORD ? take_record_file(self, key, err)
                                       : take_object(self, key, &parts, size, err)))
        return true;
    /* Deleted since the listing. Nothing has relied on it yet. */
    if (err->code == ERR_NOT_FOUND)
        return DB_RUN(self->notes, "UPDATE found SET still_there = 1 WHERE key = ?", DB_TEXT(key));
    return (err->code == ERR_CORRUPT || err->code == ERR_UNIMPLEMENTED) &&
           take_unreadable(self, key, size, err);
}

/* What a backup holds comes last, when it is known which of its blocks have to be read anyway. */
static bool take_all(struct rebuild *self, struct err *err)
{
    DB_EACH(row, self->notes, "SELECT key, size FROM found") {
        const char *key = db_text(&row, 0);
        if (restore_holds(self->core, key))
            DB_RUN(self->notes, "INSERT INTO backed_up VALUES (?, ?)", DB_TEXT(key),
                   DB_INT(db_int(&row, 1)));
        else if (!take(self, key, db_uint(&row, 1), err) || !batch_grew(self, err))
            return false;
    }
    DB_EACH(row, self->notes, "SELECT key, size FROM backed_up")
        if (!take(self, db_text(&row, 0), db_uint(&row, 1), err) || !batch_grew(self, err))
            return false;
    return db_check(self->notes, err);
}

static bool drop_replaced(struct rebuild *self, struct err *err)
{
    DB_EACH(row, self->notes,
            "SELECT DISTINCT key FROM claims c WHERE last_ordinal + 1 = (SELECT count(*)"
            " FROM outputs o WHERE o.lineage = c.lineage AND o.ordinal <= c.last_ordinal)") {
        char *key = lookup_text(&self->arena, &row, 0);
        if (!key)
            return arena_error(&self->arena, err);
        self->replaced[self->batch.n_replaced++] = key;
        self->progress->replaced++;
        if (!batch_grew(self, err))
            return false;
    }
    return db_check(self->notes, err) && batch_flush(self, err);
}

static bool note_still_there(void *data, struct arena *arena, const struct bucket_page *page,
                             struct err *err)
{
    struct rebuild *self = data;
    for (size_t i = 0; i < page->count; i++)
        DB_RUN(self->notes, "UPDATE found SET still_there = 1 WHERE key = ?",
               DB_TEXT(page->entries[i].key));
    return db_check(self->notes, err);
}

/* A worker may still be deleting what the previous index told it to. */
static bool check_nothing_vanished(struct rebuild *self, struct err *err)
{
    if (!core_list_bucket(self->core, NULL, note_still_there, self, err))
        return false;
    DB_EACH(row, self->notes, "SELECT key FROM found WHERE NOT still_there")
        return err_set(err, ERR_EXISTS, "%s was deleted during the rebuild", db_text(&row, 0));
    return db_check(self->notes, err);
}

static bool finish(struct rebuild *self, struct err *err)
{
    State__FinishRebuild last = STATE__FINISH_REBUILD__INIT;
    last.index_id = self->index_id;
    last.epoch = self->highest_epoch + 1;
    if (!core_apply(self->core, STATE_COMMAND(FINISH_REBUILD, finish_rebuild, &last), NULL, err) ||
        !standing_note_progress(self->core, clock_now_ns(), err))
        return false;
    STATE_LOCK(self->core->state);
    self->progress->damaged = (uint64_t)DB_NUMBER(self->core->state->db, 0,
                                                  "SELECT count(*) FROM objects WHERE tenant < 0");
    return true;
}

bool rebuild_run(struct core *core, struct rebuild_progress *progress, struct err *err)
{
    progress->listed = progress->read = progress->replaced = progress->damaged = 0;
    struct rebuild self = {core, progress, .index_id = random_u64() | 1,
                           .oldest_read_ns = INT64_MAX, .arena = core_arena(core)};
    batch_reset(&self);
    bool succeeded = db_new(notes_schema, &self.notes, err) && begin(&self, err) &&
                     core_list_bucket_twice(core, NULL, note_found, &self, err) &&
                     take_all(&self, err) && drop_replaced(&self, err) &&
                     check_nothing_vanished(&self, err) && finish(&self, err);
    arena_release(&self.arena);
    db_free(self.notes);
    return succeeded;
}
