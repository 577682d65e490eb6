#include "services/metastore/tenant_records.h"

#include "common/net/tenant.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/standing.h"
#include "services/metastore/tenant_erasure.h"

#define KIND_MAX_BYTES 32
#define NAME_MAX_BYTES 512
#define VALUE_MAX_BYTES (32 * MIB)
#define PAGE_BYTES (512 * KIB)

#define RECORD_COLUMNS                                                                             \
    "SELECT name, generation, modified, expires, value_size, description, value, key FROM records" \
    " WHERE (expires = 0 OR expires > ?) AND tenant = ? AND kind = ?"

bool tenant_records_check(const Meta__Record *record, struct err *err)
{
    size_t kind_size = strlen(record->kind);
    if (!tenant_check(bytes_of(record->tenant), err))
        return false;
    if (!kind_size || kind_size > KIND_MAX_BYTES ||
        strspn(record->kind, "abcdefghijklmnopqrstuvwxyz0123456789-") != kind_size)
        return err_set(err, ERR_INVALID, "a record's kind is 1 to %d of a-z, 0-9 and -",
                       KIND_MAX_BYTES);
    if (!record->name[0] || strlen(record->name) > NAME_MAX_BYTES)
        return err_set(err, ERR_INVALID, "a record's name has 1 to %d bytes", NAME_MAX_BYTES);
    if (record->value.len > VALUE_MAX_BYTES || record->description.len > RECORD_INLINE_BYTES)
        return err_set(err, ERR_INVALID,
                       "a record's value has at most 32 MiB, and its description 4 KiB");
    return true;
}

Meta__Record tenant_records_for_index(const Meta__Record *record)
{
    Meta__Record brief = *record;
    brief.value_size = record->value.len;
    if (record->value.len > RECORD_INLINE_BYTES)
        brief.value = (ProtobufCBinaryData){0};
    return brief;
}

static bool copy_blob(struct arena *arena, struct bytes from, ProtobufCBinaryData *out)
{
    struct bytes copy;
    if (!arena_copy(arena, from, &copy))
        return false;
    *out = (ProtobufCBinaryData){copy.size, (uint8_t *)copy.data};
    return true;
}

static Meta__Record *read_row(struct arena *arena, const struct db_rows *row, char *tenant,
                              char *kind)
{
    Meta__Record *record = lookup_message(arena, &meta__record__descriptor);
    if (!record || !(record->name = lookup_text(arena, row, 0)) ||
        !copy_blob(arena, db_blob(row, 5), &record->description) ||
        !copy_blob(arena, db_blob(row, 6), &record->value))
        return NULL;
    record->tenant = tenant;
    record->kind = kind;
    record->generation = db_uint(row, 1);
    record->modified = db_int(row, 2);
    record->expires = db_int(row, 3);
    record->value_size = db_uint(row, 4);
    return record;
}

static bool find(struct core *core, struct arena *arena, const Meta__GetRecordRequest *request,
                 Meta__Record **record, const char **key, struct err *err)
{
    STATE_LOCK(core->state);
    struct db *db = core->state->db;
    if (!state_check_usable(core->state, err))
        return false;
    DB_EACH(row, db, RECORD_COLUMNS " AND name = ?", DB_INT(clock_now_ns()),
            DB_TEXT(request->tenant), DB_TEXT(request->kind), DB_TEXT(request->name))
        return ((*record = read_row(arena, &row, request->tenant, request->kind)) &&
                (*key = lookup_text(arena, &row, 7))) ||
               arena_error(arena, err);
    return db_check(db, err) && err_set(err, ERR_NOT_FOUND, "there is no such record");
}

bool tenant_records_get(struct core *core, struct arena *arena,
                        const Meta__GetRecordRequest *request, Meta__GetRecordResponse *out,
                        struct err *err)
{
    const char *key;
    if (!find(core, arena, request, &out->record, &key, err))
        return false;
    if (out->record->value_size <= RECORD_INLINE_BYTES)
        return true;
    const State__RecordFile *file =
        record_file_get(core->bucket, arena, key, &state__record_file__descriptor, err);
    if (!file && err->code == ERR_NOT_FOUND) /* It is being replaced or deleted. */
        err->code = ERR_UNAVAILABLE;
    if (!file)
        return false;
    if (file->kind_case != STATE__RECORD_FILE__KIND_RECORD)
        return err_set(err, ERR_CORRUPT, "%s is not a record", key);
    out->record->value = file->record->value;
    return true;
}

bool tenant_records_list(struct core *core, struct arena *arena,
                         const Meta__ListRecordsRequest *request, Meta__ListRecordsResponse *out,
                         struct err *err)
{
    size_t limit = request->limit ? MIN(request->limit, LOOKUP_PAGE_ITEMS) : LOOKUP_PAGE_ITEMS;
    size_t size_bytes = 0;
    VEC(Meta__Record *) records = {0};
    STATE_LOCK(core->state);
    if (!state_check_usable(core->state, err))
        return false;
    DB_EACH(row, core->state->db, RECORD_COLUMNS " AND name > ? ORDER BY name",
            DB_INT(clock_now_ns()), DB_TEXT(request->tenant), DB_TEXT(request->kind),
            DB_TEXT(request->after)) {
        out->more = records.count == limit || size_bytes >= PAGE_BYTES;
        if (out->more)
            break;
        Meta__Record *record = read_row(arena, &row, request->tenant, request->kind);
        if (!record || !VEC_PUSH(arena, &records, record))
            return arena_error(arena, err);
        size_bytes += meta__record__get_packed_size(record);
    }
    out->records = records.items;
    out->n_records = records.count;
    return db_check(core->state->db, err);
}

struct stored_version {
    uint64_t generation;
    uint64_t request_id;
    bool expired;
    uint64_t epoch; /* The current one. */
};

static struct stored_version stored_version(struct core *core, const Meta__Record *record)
{
    STATE_LOCK(core->state);
    struct stored_version stored = {.epoch = core->state->header.epoch};
    DB_EACH(row, core->state->db,
            "SELECT generation, request_id, expires <> 0 AND expires <= ? FROM records"
            " WHERE tenant = ? AND kind = ? AND name = ?",
            DB_INT(clock_now_ns()), DB_TEXT(record->tenant), DB_TEXT(record->kind),
            DB_TEXT(record->name))
        stored = (struct stored_version){db_uint(&row, 0), db_uint(&row, 1), db_int(&row, 2),
                                         stored.epoch};
    return stored;
}

static bool put_version(struct core *core, Meta__Record *record, struct stored_version stored,
                        uint64_t request_id, struct err *err)
{
    record->generation = stored.generation + 1;
    record->modified = clock_now_ns();
    State__RecordFile file = STATE__RECORD_FILE__INIT;
    file.kind_case = STATE__RECORD_FILE__KIND_RECORD;
    file.record = record;
    struct key key;
    Meta__Record brief = tenant_records_for_index(record);
    State__RecordVersion version = STATE__RECORD_VERSION__INIT;
    version.record = &brief;
    version.key = key.text;
    version.previous = stored.generation;
    version.request_id = request_id;
    if (!key_of_new_version(record, stored.epoch, &key, err) ||
        !core_put_file(core, key.text, &file, err))
        return false;
    if (core_apply(core, STATE_COMMAND(PUT_RECORD, put_record, &version), NULL, err))
        return true;
    /* Only a put that had timed out can have come between. A retry sees what it did. */
    if (err->code == ERR_EXISTS && bucket_delete(core->bucket, key.text, 0, err))
        err->code = ERR_UNAVAILABLE;
    return false;
}

bool tenant_records_put_locked(struct core *core, Meta__Record *record, struct err *err)
{
    return put_version(core, record, stored_version(core, record), 0, err) &&
           standing_note_progress(core, clock_now_ns(), err);
}

bool tenant_records_put(struct core *core, const Meta__PutRecordRequest *request,
                        Meta__PutRecordResponse *out, struct err *err)
{
    if (!request->record)
        return err_set(err, ERR_INVALID, "there is no record to put");
    if (!tenant_records_check(request->record, err))
        return false;
    if (strcmp(request->record->kind, TENANT_ERASURE_KIND) == 0)
        return err_set(err, ERR_INVALID, "that kind of record is the metastore's own");
    HOLD(&core->records_lock);
    Meta__Record record = *request->record;
    if (!tenant_erasure_check_absent(core, record.tenant, err))
        return false;
    struct stored_version stored = stored_version(core, &record);
    out->generation = stored.generation;
    if (!request->request_id || request->request_id != stored.request_id) {
        if (request->conditional &&
            request->if_generation != (stored.expired ? 0 : stored.generation))
            return err_set(err, ERR_EXISTS, "the record was changed meanwhile");
        if (!put_version(core, &record, stored, request->request_id, err))
            return false;
        out->generation = record.generation;
    }
    return standing_note_progress(core, clock_now_ns(), err);
}

bool tenant_records_delete(struct core *core, const Meta__DeleteRecordRequest *request,
                           struct err *err)
{
    Meta__Record record = META__RECORD__INIT;
    record.tenant = request->tenant;
    record.kind = request->kind;
    record.name = request->name;
    HOLD(&core->records_lock);
    return tenant_records_check(&record, err) && tenant_records_delete_locked(core, &record, err);
}

bool tenant_records_delete_locked(struct core *core, Meta__Record *record, struct err *err)
{
    SCOPED_ARENA struct arena arena = core_arena(core);
    struct key prefix;
    /* Older versions go too, or a rebuild would bring one back. */
    return key_prefix_of_versions(record, &prefix, err) &&
           record_file_delete_all(core->bucket, &arena, prefix.text, NULL, err) &&
           core_apply(core, STATE_COMMAND(DELETE_RECORD, delete_record, record), NULL, err) &&
           standing_note_progress(core, clock_now_ns(), err);
}

static bool any_expired(struct core *core)
{
    STATE_LOCK(core->state);
    return DB_NUMBER(core->state->db, 0,
                     "SELECT 1 FROM records WHERE expires <> 0 AND expires <= ?",
                     DB_INT(clock_now_ns()));
}

bool tenant_records_expire(struct core *core, struct err *err)
{
    State__ExpireRecords expire = STATE__EXPIRE_RECORDS__INIT;
    if (!any_expired(core))
        return true;
    if (!members_check_clocks(core->members, err))
        return err_wrap(err, "expiring records is paused");
    HOLD(&core->records_lock);
    return core_apply(core, STATE_COMMAND(EXPIRE_RECORDS, expire_records, &expire), NULL, err);
}
