/* Checks that a rebuild would find every cut-off, deletion and record that the index has. */
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/tenant_records.h"

#define MAX_PROBLEMS 100

struct keys {
    char **items;
    size_t count;
    size_t capacity;
};

static bool add_key(struct arena *arena, struct keys *keys, const char *key, struct err *err)
{
    char *copy = arena_string(arena, bytes_of(key));
    return (copy && VEC_PUSH(arena, keys, copy)) || arena_error(arena, err);
}

static bool list_expected(struct core *core, struct arena *arena, struct keys *keys,
                          struct err *err)
{
    STATE_LOCK(core->state);
    struct db *db = core->state->db;
    struct key key;
    DB_EACH(row, db, "SELECT name, cutoff FROM tenants WHERE cutoff <> ?", DB_INT(NO_CUTOFF)) {
        State__Cutoff cutoff = {.tenant = (char *)db_text(&row, 0), .time = db_int(&row, 1)};
        if (!key_of_cutoff(&cutoff, &key, err) || !add_key(arena, keys, key.text, err))
            return false;
    }
    DB_EACH(row, db,
            "SELECT t.name, d.id FROM deletions d JOIN tenants t ON t.id = d.tenant WHERE active") {
        Stored__Deletion deletion = {.tenant = (char *)db_text(&row, 0), .id = db_uint(&row, 1)};
        if (!key_of_deletion(&deletion, &key, err) || !add_key(arena, keys, key.text, err))
            return false;
    }
    DB_EACH(row, db, "SELECT key FROM records UNION ALL SELECT key FROM objects WHERE tenant < 0")
        if (!add_key(arena, keys, db_text(&row, 0), err))
            return false;
    return db_check(db, err);
}

static bool check_file(struct core *core, const char *key, struct err *err)
{
    SCOPED_ARENA struct arena arena = core_arena(core);
    struct key_parts parts;
    if (key_parse(key, &parts) && parts.kind != KEY_KIND_RECORD)
        return err_set(err, ERR_CORRUPT, "the last rebuild could not read %s", key);
    return record_file_get(core->bucket, &arena, key, &state__record_file__descriptor, err);
}

bool tenant_records_audit(struct core *core, struct arena *arena, Admin__VerifyResponse *out,
                          struct err *err)
{
    /* Nothing replaces a file meanwhile. */
    HOLD(&core->records_lock);
    struct keys keys = {0};
    if (!(out->problems = ARENA_ARRAY(arena, Admin__ObjectProblem *, MAX_PROBLEMS)))
        return arena_error(arena, err);
    pthread_mutex_lock(&core->retention_lock);
    bool succeeded = list_expected(core, arena, &keys, err);
    for (size_t i = 0; succeeded && i < keys.count && out->n_problems < MAX_PROBLEMS; i++) {
        if (check_file(core, keys.items[i], err))
            continue;
        Admin__ObjectProblem *problem = lookup_message(arena, &admin__object_problem__descriptor);
        succeeded =
            !err_retryable(err->code) &&
            ((problem && (problem->message = arena_string(arena, bytes_of(err->message)))) ||
             arena_error(arena, err));
        if (succeeded) {
            problem->key = keys.items[i];
            out->problems[out->n_problems++] = problem;
        }
    }
    pthread_mutex_unlock(&core->retention_lock);
    return succeeded;
}
