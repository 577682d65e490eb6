#include "services/metastore/symbol_files.h"

#include <inttypes.h>

#include "common/base/hash.h"
#include "common/base/intern.h"
#include "common/base/log.h"
#include "common/net/message.h"
#include "services/metastore/lookup.h"
#include "services/metastore/retention.h"
#include "services/metastore/standing.h"
#include "services/metastore/tenant_records.h"

#define MAX_FILES_PER_TENANT 20000
#define DROPS_PER_ROUND 100
/* More than any two clocks of a working cluster differ. */
#define SWEEP_MARGIN_NS NS_PER_HOUR

#define OF_TENANT " FROM records WHERE tenant = ?1 AND kind = '" SYMBOLS_KIND "'"

/* Orders the changes of records, so that no table is lost between reading one and replacing it. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

/* A put takes the highest row number, and a deletion alone lowers the count. */
uint64_t symbol_files_generation(struct db *db, const char *tenant)
{
    int64_t facts[2] = {0};
    DB_EACH(row, db,
            "SELECT n, modified FROM"
            " (SELECT count(*) n, max(rowid) newest" OF_TENANT ")"
            " JOIN records ON records.rowid = newest",
            DB_TEXT(tenant))
        for (int i = 0; i < (int)COUNT_OF(facts); i++)
            facts[i] = db_int(&row, i);
    return facts[0] ? hash_bytes(INTERN_KEY(facts), 0) | 1 : 0;
}

static bool read_file(struct db *db, struct arena *arena, const char *tenant, const char *id,
                      Meta__SymbolFile **out, struct err *err)
{
    *out = NULL;
    DB_EACH(row, db, "SELECT value" OF_TENANT " AND name = ?2", DB_TEXT(tenant), DB_TEXT(id))
        return (*out =
                    message_unpack(arena, &meta__symbol_file__descriptor, db_blob(&row, 0), err));
    return db_check(db, err);
}

/* One pass over the tenant's records, for the IDs that are no record's name. */
static bool find_by_other_ids(struct db *db, struct arena *arena, const char *tenant,
                              const struct intern *ids, Meta__SymbolFile **files, struct err *err)
{
    DB_EACH(row, db, "SELECT description, value" OF_TENANT, DB_TEXT(tenant)) {
        struct bytes lines = db_blob(&row, 0);
        bytes_split(&lines, '\n');
        for (uint32_t at; lines.size;)
            if (intern_find(ids, bytes_split(&lines, '\n'), &at) && !files[at] &&
                !(files[at] =
                      message_unpack(arena, &meta__symbol_file__descriptor, db_blob(&row, 1), err)))
                return false;
    }
    return db_check(db, err);
}

bool symbol_files_find(struct db *db, struct arena *arena, const Meta__FindSymbolsRequest *request,
                       Meta__FindSymbolsResponse *out, struct err *err)
{
    struct intern ids = {.arena = arena};
    uint32_t *numbers = ARENA_ARRAY(arena, uint32_t, request->n_ids);
    Meta__SymbolFile **files = ARENA_ARRAY(arena, Meta__SymbolFile *, request->n_ids);
    Meta__SymbolFile *none = lookup_message(arena, &meta__symbol_file__descriptor);
    out->files = ARENA_ARRAY(arena, Meta__SymbolFile *, request->n_ids);
    if (!numbers || !files || !none || !out->files)
        return arena_error(arena, err);
    bool all_found = true;
    for (size_t i = 0; i < request->n_ids; i++) {
        if (!intern_borrow(&ids, bytes_of(request->ids[i]), &numbers[i]))
            return arena_error(arena, err);
        if (!read_file(db, arena, request->tenant, request->ids[i], &files[numbers[i]], err))
            return false;
        all_found &= files[numbers[i]] != NULL;
    }
    if (!all_found && !find_by_other_ids(db, arena, request->tenant, &ids, files, err))
        return false;
    for (; out->n_files < request->n_ids; out->n_files++)
        out->files[out->n_files] = files[numbers[out->n_files]] ?: none;
    return true;
}

static bool find_stored(struct core *core, struct arena *arena, const char *tenant, const char *id,
                        Meta__SymbolFile **out, struct err *err)
{
    STATE_LOCK(core->state);
    return state_check_usable(core->state, err) &&
           read_file(core->state->db, arena, tenant, id, out, err);
}

static bool check_new(struct core *core, const char *tenant, const Meta__SymbolFile *file,
                      bool adds, struct err *err)
{
    int64_t begun_ns;
    if (!symbol_blob_time(file->blob, &begun_ns, err))
        return false;
    if (clock_now_ns() - begun_ns > SYMBOL_BLOB_PATIENCE_NS)
        return err_set(err, ERR_TIMEOUT, "the symbols took too long to store");
    STATE_LOCK(core->state);
    return !adds ||
           DB_NUMBER(core->state->db, 0, "SELECT count(*)" OF_TENANT, DB_TEXT(tenant)) <
               MAX_FILES_PER_TENANT ||
           err_set(err, ERR_LIMIT,
                   "a tenant has symbols for at most %d binaries; see flarestack symbols delete",
                   MAX_FILES_PER_TENANT);
}

static bool store(struct core *core, struct arena *arena, char *tenant,
                  const Meta__SymbolFile *file, struct err *err)
{
    struct buffer lines = {.arena = arena};
    buffer_printf(&lines, "%" PRIu64, file->table_bytes);
    const char *others[] = {file->go_build_id, file->otel_file_id};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (*others[i])
            buffer_printf(&lines, "\n%s", others[i]);
    struct bytes value, description;
    if (!buffer_finish(&lines, &description, err) || !message_pack(arena, file, &value, err))
        return false;
    if (value.size > RECORD_INLINE_BYTES)
        return err_set(err, ERR_INVALID, "the description of the symbols is too long");
    Meta__Record record = META__RECORD__INIT;
    record.tenant = tenant;
    record.kind = SYMBOLS_KIND;
    record.name = file->id;
    record.value = (ProtobufCBinaryData){value.size, (uint8_t *)value.data};
    record.description = (ProtobufCBinaryData){description.size, (uint8_t *)description.data};
    Meta__PutRecordRequest request = META__PUT_RECORD_REQUEST__INIT;
    request.record = &record;
    return tenant_records_put(core, &request, &(Meta__PutRecordResponse){0}, err);
}

/* If this fails, the sweep gets it. */
static void discard_table(struct core *core, struct arena *arena, const char *tenant,
                          const Meta__SymbolFile *file)
{
    struct err err;
    if (!symbol_blob_delete(core->bucket, arena, tenant, file->blob, &err))
        log_warn("metastore", "deleting unused symbols: %s", err.message);
}

/* A binary and its debug file share a GNU ID, but only the binary has the ID that frames may have
 * in its place. */
static void inherit_ids(Meta__SymbolFile *file, const Meta__SymbolFile *other)
{
    if (!*file->go_build_id)
        file->go_build_id = other->go_build_id;
    if (!*file->otel_file_id)
        file->otel_file_id = other->otel_file_id;
}

bool symbol_files_put(struct core *core, struct arena *arena,
                      const Meta__PutSymbolsRequest *request, Meta__PutSymbolsResponse *out,
                      struct err *err)
{
    Meta__SymbolFile *given = request->file, *stored;
    if (!given)
        return err_set(err, ERR_INVALID, "there are no symbols to put");
    HOLD(&changing);
    if (!find_stored(core, arena, request->tenant, given->id, &stored, err))
        return false;
    bool is_new = *given->blob && (!stored || strcmp(given->blob, stored->blob) != 0);
    if (is_new && !check_new(core, request->tenant, given, !stored, err))
        return false;
    bool wins = is_new &&
                (!stored || symbol_detail_of(given->sources) >= symbol_detail_of(stored->sources));
    const Meta__SymbolFile *loser = wins ? stored : given;
    if (!(out->file = wins ? given : stored))
        return true;
    if (loser)
        inherit_ids(out->file, loser);
    if (!store(core, arena, request->tenant, out->file, err))
        return false;
    if (is_new && loser)
        discard_table(core, arena, request->tenant, loser);
    return true;
}

static bool drop(struct core *core, struct arena *arena, char *tenant, char *id, bool *found,
                 struct err *err)
{
    Meta__SymbolFile *stored;
    Meta__DeleteRecordRequest request = META__DELETE_RECORD_REQUEST__INIT;
    request.tenant = tenant;
    request.kind = SYMBOLS_KIND;
    request.name = id;
    if (!find_stored(core, arena, tenant, id, &stored, err) ||
        (stored && !tenant_records_delete(core, &request, err)))
        return false;
    if (stored)
        discard_table(core, arena, tenant, stored);
    *found = stored;
    return true;
}

bool symbol_files_delete(struct core *core, struct arena *arena,
                         const Meta__DeleteSymbolsRequest *request,
                         Meta__DeleteSymbolsResponse *out, struct err *err)
{
    HOLD(&changing);
    bool found = false;
    bool ok = drop(core, arena, request->tenant, request->id, &found, err);
    out->found = found;
    return ok;
}

struct texts {
    char **items;
    size_t count;
    size_t capacity;
};

static bool keep_text(struct arena *arena, const struct db_rows *row, struct texts *out)
{
    char *text = lookup_text(arena, row, 0);
    return text && VEC_PUSH(arena, out, text);
}

static bool list_tenants(struct core *core, struct arena *arena, struct texts *out, struct err *err)
{
    STATE_LOCK(core->state);
    DB_EACH(row, core->state->db,
            "SELECT DISTINCT tenant FROM records WHERE kind = '" SYMBOLS_KIND "'")
        if (!keep_text(arena, &row, out))
            return arena_error(arena, err);
    return db_check(core->state->db, err);
}

static bool list_older(struct core *core, struct arena *arena, const char *tenant, int64_t time_ns,
                       struct texts *out, struct err *err)
{
    STATE_LOCK(core->state);
    DB_EACH(row, core->state->db, "SELECT name" OF_TENANT " AND modified < ?2 LIMIT ?3",
            DB_TEXT(tenant), DB_INT(time_ns), DB_INT(DROPS_PER_ROUND))
        if (!keep_text(arena, &row, out))
            return arena_error(arena, err);
    return db_check(core->state->db, err);
}

static bool drop_older(struct core *core, char *tenant, int64_t time_ns, struct err *err)
{
    for (;;) {
        SCOPED_ARENA struct arena arena = core_arena(core);
        struct texts ids = {0};
        HOLD(&changing);
        if (!list_older(core, &arena, tenant, time_ns, &ids, err))
            return false;
        if (!ids.count)
            return true;
        if (!members_check_clocks(core->members, err) ||
            !standing_note_progress(core, clock_now_ns(), err))
            return err_wrap(err, "retention is paused");
        VEC_EACH(id, &ids)
            if (!core_leads(core, err) || !drop(core, &arena, tenant, *id, &(bool){0}, err))
                return err_wrap(err, "applying retention to the symbols of %s", tenant);
    }
}

/* With `by_age`, each tenant's retention is taken off the time. */
static bool drop_everywhere(struct core *core, int64_t time_ns, bool by_age, struct err *err)
{
    SCOPED_ARENA struct arena arena = core_arena(core);
    struct texts tenants = {0};
    if (!list_tenants(core, &arena, &tenants, err))
        return false;
    VEC_EACH(tenant, &tenants) {
        int64_t period_ns = by_age ? retention_period_ns(core, *tenant) : 0;
        if ((period_ns || !by_age) && !drop_older(core, *tenant, time_ns - period_ns, err))
            return false;
    }
    return true;
}

bool symbol_files_expire(struct core *core, struct err *err)
{
    return drop_everywhere(core, clock_now_ns(), true, err);
}

bool symbol_files_drop_before(struct core *core, int64_t time_ns, struct err *err)
{
    return drop_everywhere(core, time_ns, false, err);
}

/* The tables that records point at. Their names are unique across tenants. */
static bool list_recorded(struct core *core, struct arena *arena, const struct intern *wanted,
                          bool *recorded, struct err *err)
{
    STATE_LOCK(core->state);
    if (!state_check_usable(core->state, err))
        return false;
    DB_EACH(row, core->state->db, "SELECT value FROM records WHERE kind = '" SYMBOLS_KIND "'") {
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        const Meta__SymbolFile *file =
            message_unpack(&scratch, &meta__symbol_file__descriptor, db_blob(&row, 0), err);
        uint32_t at;
        if (!file)
            return false;
        if (intern_find(wanted, bytes_of(file->blob), &at))
            recorded[at] = true;
    }
    return db_check(core->state->db, err);
}

bool symbol_files_sweep(struct core *core, struct arena *arena, const struct bucket_page *page,
                        struct err *err)
{
    struct intern names = {.arena = arena};
    uint32_t *numbers = ARENA_ARRAY(arena, uint32_t, page->count); /* In `names`, plus one. */
    bool *recorded = ARENA_ARRAY(arena, bool, page->count);
    if (!numbers || !recorded)
        return arena_error(arena, err);
    int64_t before_ns = clock_now_ns() - SYMBOL_BLOB_PATIENCE_NS - SWEEP_MARGIN_NS;
    for (size_t i = 0; i < page->count; i++) {
        struct blob_name name;
        int64_t begun_ns;
        if (!symbol_blob_parse_key(page->entries[i].key, &name) ||
            !symbol_blob_time(name.text, &begun_ns, err) || begun_ns >= before_ns)
            continue;
        if (!intern_add(&names, bytes_of(name.text), &numbers[i]))
            return arena_error(arena, err);
        numbers[i]++;
    }
    if (names.keys.count &&
        (!core_catch_up(core, err) || !list_recorded(core, arena, &names, recorded, err)))
        return false;
    for (size_t i = 0; i < page->count; i++)
        if (numbers[i] && !recorded[numbers[i] - 1] &&
            !bucket_delete(core->bucket, page->entries[i].key, 0, err))
            return false;
    return true;
}
