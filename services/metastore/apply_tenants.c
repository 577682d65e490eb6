/* What belongs to a tenant beside its objects: its cut-off, its deletions and its records. */
#include "common/profile/selector.h"
#include "services/metastore/apply.h"
#include "services/metastore/record_file.h"

int64_t apply_tenant_id(struct apply *apply, const char *name)
{
    int64_t id = DB_NUMBER(apply->db, 0, "SELECT id FROM tenants WHERE name = ?", DB_TEXT(name));
    if (id)
        return id;
    DB_RUN(apply->db,
           "INSERT INTO tenants (name, cutoff, cutoff_moved, last_deletion) VALUES (?, ?, 0, 0)",
           DB_TEXT(name), DB_INT(NO_CUTOFF));
    return db_inserted(apply->db);
}

static void touch_days_between(struct apply *apply, int64_t tenant, int64_t first_ns,
                               int64_t last_ns)
{
    DB_RUN(apply->db, "UPDATE days SET changed = ? WHERE tenant = ? AND day BETWEEN ? AND ?",
           DB_INT(apply->header->sequence), DB_INT(tenant), DB_INT(window_of(first_ns, NS_PER_DAY)),
           DB_INT(window_of(last_ns, NS_PER_DAY)));
}

void apply_expire(struct apply *apply, int64_t tenant)
{
    if (tenant == TENANT_OF_SEGMENTS) {
        DB_RUN(apply->db,
               "UPDATE objects SET job = ? WHERE tenant = 0 AND job = 0 AND NOT EXISTS"
               " (SELECT 1 FROM segment_entries e JOIN tenants t ON t.id = e.tenant"
               "  WHERE e.object = objects.id AND e.max_time >= t.cutoff)",
               DB_INT(JOB_RETIRING));
    } else {
        int64_t cutoff_ns = DB_NUMBER(apply->db, NO_CUTOFF,
                                      "SELECT cutoff FROM tenants WHERE id = ?", DB_INT(tenant));
        DB_RUN(apply->db,
               "UPDATE objects SET job = ? WHERE tenant = ? AND day <= ? AND max_time < ?"
               " AND job = 0",
               DB_INT(JOB_RETIRING), DB_INT(tenant), DB_INT(window_of(cutoff_ns, NS_PER_DAY)),
               DB_INT(cutoff_ns));
    }
    apply_retire(apply, JOB_RETIRING);
}

bool apply_set_cutoff(struct apply *apply, const State__Cutoff *cutoff)
{
    int64_t tenant = apply_tenant_id(apply, cutoff->tenant);
    if (cutoff->forgets_deletions)
        DB_RUN(apply->db, "DELETE FROM deletions WHERE tenant = ?", DB_INT(tenant));
    if (!DB_RUN(apply->db,
                "UPDATE tenants SET cutoff = ?1, cutoff_moved = ?2 WHERE id = ?3 AND cutoff < ?1",
                DB_INT(cutoff->time), DB_INT(apply->now_ns), DB_INT(tenant)))
        return true;
    apply_expire(apply, tenant);
    apply_expire(apply, TENANT_OF_SEGMENTS);
    touch_days_between(apply, tenant, cutoff->time, cutoff->time);
    return true;
}

/* The one service that the selector can match, or "". Other services then need no rewriting. */
static const char *only_service(struct apply *apply, const char *text)
{
    struct selector selector;
    struct err ignored;
    if (!selector_parse(apply->arena, bytes_of(text), &selector, &ignored))
        return "";
    for (size_t i = 0; i < selector.count; i++) {
        const struct matcher *matcher = &selector.matchers[i];
        if (matcher->op == MATCH_EQUAL && bytes_equal(matcher->name, BYTES("service_name")))
            return arena_string(apply->arena, matcher->value);
    }
    return "";
}

bool apply_insert_deletion(struct apply *apply, const Stored__Deletion *deletion, bool active)
{
    if (deletion->from >= deletion->to || deletion->id == 0 || deletion->id >= INT64_MAX)
        return err_set(apply->refusal, ERR_INVALID, "a deletion needs an ID and a range of time");
    int64_t tenant = apply_tenant_id(apply, deletion->tenant);
    const char *service = only_service(apply, deletion->selector);
    DB_RUN(apply->db, "INSERT OR IGNORE INTO deletions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
           DB_INT(tenant), DB_INT(deletion->id), DB_INT(active), DB_TEXT(deletion->selector),
           DB_TEXT(service), DB_INT(deletion->from), DB_INT(deletion->to),
           DB_INT(deletion->created));
    return true;
}

bool apply_reserve_deletion(struct apply *apply, const Stored__Deletion *deletion)
{
    int64_t tenant = apply_tenant_id(apply, deletion->tenant);
    /* It hides later arrivals too, so the same deletion made again has nothing to add. */
    apply->value = (uint64_t)DB_NUMBER(apply->db, 0,
                                       "SELECT id FROM deletions WHERE tenant = ? AND selector = ?"
                                       " AND from_time = ? AND to_time = ?",
                                       DB_INT(tenant), DB_TEXT(deletion->selector),
                                       DB_INT(deletion->from), DB_INT(deletion->to));
    if (apply->value)
        return true;
    Stored__Deletion reserved = *deletion;
    reserved.created = apply->now_ns;
    reserved.id = 1 + (uint64_t)DB_NUMBER(apply->db, 0,
                                          "SELECT max(id) FROM (SELECT id FROM deletions"
                                          " WHERE tenant = ?1 UNION ALL"
                                          " SELECT last_deletion FROM tenants WHERE id = ?1)",
                                          DB_INT(tenant));
    apply->value = reserved.id;
    return apply_insert_deletion(apply, &reserved, false);
}

bool apply_activate_deletion(struct apply *apply, const Stored__Deletion *deletion)
{
    int64_t tenant = apply_tenant_id(apply, deletion->tenant);
    /* A block names only the newest deletion applied to it, so they take effect in order. */
    if (DB_NUMBER(apply->db, 0,
                  "SELECT 1 FROM deletions WHERE tenant = ? AND id < ? AND NOT active",
                  DB_INT(tenant), DB_INT(deletion->id)))
        return err_set(apply->refusal, ERR_UNAVAILABLE, "an earlier deletion is not yet stored");
    DB_EACH(row, apply->db,
            "SELECT from_time, to_time FROM deletions WHERE tenant = ? AND id = ? AND NOT active",
            DB_INT(tenant), DB_INT(deletion->id)) {
        touch_days_between(apply, tenant, db_int(&row, 0), db_int(&row, 1));
        DB_RUN(apply->db, "UPDATE tenants SET last_deletion = ? WHERE id = ?", DB_INT(deletion->id),
               DB_INT(tenant));
    }
    DB_RUN(apply->db, "UPDATE deletions SET active = 1 WHERE tenant = ? AND id = ?", DB_INT(tenant),
           DB_INT(deletion->id));
    return true;
}

uint64_t apply_record_generation(struct apply *apply, const Meta__Record *record)
{
    return (uint64_t)DB_NUMBER(
        apply->db, 0, "SELECT generation FROM records WHERE tenant = ? AND kind = ? AND name = ?",
        DB_TEXT(record->tenant), DB_TEXT(record->kind), DB_TEXT(record->name));
}

bool apply_delete_record(struct apply *apply, const Meta__Record *record)
{
    DB_EACH(row, apply->db,
            "DELETE FROM records WHERE tenant = ? AND kind = ? AND name = ? RETURNING key",
            DB_TEXT(record->tenant), DB_TEXT(record->kind), DB_TEXT(record->name))
        apply_tombstone(apply, db_text(&row, 0));
    return true;
}

void apply_insert_record(struct apply *apply, const State__RecordVersion *version)
{
    const Meta__Record *record = version->record;
    apply_delete_record(apply, record);
    DB_RUN(apply->db, "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           DB_TEXT(record->tenant), DB_TEXT(record->kind), DB_TEXT(record->name),
           DB_INT(record->generation), DB_INT(record->modified), DB_INT(record->expires),
           DB_INT(record->value_size), DB_INT(version->request_id), DB_TEXT(version->key),
           DB_BLOB(((struct bytes){record->description.data, record->description.len})),
           DB_BLOB(((struct bytes){record->value.data, record->value.len})));
}

bool apply_put_record(struct apply *apply, const State__RecordVersion *version)
{
    uint64_t epoch;
    if (!version->record || !collectable_key_epoch(version->key, &epoch))
        return err_set(apply->refusal, ERR_INVALID, "a record needs its content and its key");
    if (DB_NUMBER(apply->db, 0, "SELECT 1 FROM records WHERE key = ?", DB_TEXT(version->key)))
        return true;
    if (epoch <= apply->header->closed_epoch || apply_key_is_dead(apply, version->key, epoch))
        return err_set(apply->refusal, ERR_UNAVAILABLE, "the record took too long to store");
    if (apply_record_generation(apply, version->record) != version->previous)
        return err_set(apply->refusal, ERR_EXISTS, "the record was changed meanwhile");
    apply_insert_record(apply, version);
    return true;
}

bool apply_expire_records(struct apply *apply)
{
    DB_EACH(row, apply->db, "DELETE FROM records WHERE expires <> 0 AND expires <= ? RETURNING key",
            DB_INT(apply->now_ns))
        apply_tombstone(apply, db_text(&row, 0));
    return true;
}
