#include "services/metastore/tenant_erasure.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/net/tenant.h"
#include "services/metastore/apply.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/retention.h"
#include "services/metastore/standing.h"
#include "services/metastore/tenant_records.h"

/* Other tenants' records wait meanwhile. */
#define STEP_NS NS_PER_SECOND

/* The mark's name is the cut-off, in decimal. */
struct erasure {
    struct core *core;
    char *tenant;
    int64_t cutoff_ns;
    int64_t until_ns;
};

static bool describe(struct db *db, struct arena *arena, char *name, Ops__Tenant **out,
                     struct err *err)
{
    Meta__ListTenantsRequest request = META__LIST_TENANTS_REQUEST__INIT;
    Meta__ListTenantsResponse found = META__LIST_TENANTS_RESPONSE__INIT;
    request.tenant = name;
    Ops__Tenant *tenant = *out = lookup_message(arena, &ops__tenant__descriptor);
    if (!tenant)
        return arena_error(arena, err);
    if (!lookup_tenants(db, arena, &request, &found, err))
        return false;
    tenant->tenant = name;
    if (found.n_tenants) {
        tenant->objects = found.tenants[0]->objects;
        tenant->bytes = found.tenants[0]->bytes;
        tenant->min_time_ns = found.tenants[0]->min_time;
        tenant->max_time_ns = found.tenants[0]->max_time;
    }
    DB_EACH(row, db, "SELECT sum(kind <> ?1), sum(kind = ?1) FROM records WHERE tenant = ?2",
            DB_TEXT(TENANT_ERASURE_KIND), DB_TEXT(name)) {
        tenant->records = db_uint(&row, 0);
        tenant->being_deleted = db_int(&row, 1) != 0;
    }
    return db_check(db, err);
}

static bool holds_anything(const Ops__Tenant *tenant)
{
    return tenant->objects || tenant->records || tenant->being_deleted;
}

bool tenant_erasure_list(struct core *core, struct arena *arena,
                         const Ops__ListTenantsRequest *request, Ops__ListTenantsResponse *out,
                         struct err *err)
{
    VEC(Ops__Tenant *) tenants = {0};
    size_t seen = 0;
    STATE_LOCK(core->state);
    struct db *db = core->state->db;
    DB_EACH(row, db,
            "SELECT name FROM tenants WHERE name > ?1 UNION"
            " SELECT tenant FROM records WHERE tenant > ?1 ORDER BY 1 LIMIT ?2",
            DB_TEXT(request->token), DB_INT(LOOKUP_PAGE_ITEMS)) {
        Ops__Tenant *tenant;
        if (!(out->token = lookup_text(arena, &row, 0)))
            return arena_error(arena, err);
        if (!describe(db, arena, out->token, &tenant, err))
            return false;
        if (holds_anything(tenant) && !VEC_PUSH(arena, &tenants, tenant))
            return arena_error(arena, err);
        seen++;
    }
    out->done = seen < LOOKUP_PAGE_ITEMS;
    out->tenants = tenants.items;
    out->n_tenants = tenants.count;
    return db_check(db, err) && state_check_usable(core->state, err);
}

/* Of that tenant, or with "" of any. Leaves out->tenant NULL if there is none. */
static bool find_mark(struct core *core, struct arena *arena, const char *tenant,
                      struct erasure *out, struct err *err)
{
    *out = (struct erasure){core, .until_ns = clock_monotonic_ns() + STEP_NS};
    STATE_LOCK(core->state);
    /* In any order, so that one which cannot be finished does not hold up the others. */
    DB_EACH(row, core->state->db,
            "SELECT tenant, CAST(name AS INT) FROM records WHERE kind = ? AND ? IN ('', tenant)"
            " ORDER BY random() LIMIT 1",
            DB_TEXT(TENANT_ERASURE_KIND), DB_TEXT(tenant)) {
        out->cutoff_ns = db_int(&row, 1);
        if (!(out->tenant = lookup_text(arena, &row, 0)))
            return arena_error(arena, err);
    }
    return db_check(core->state->db, err) && state_check_usable(core->state, err);
}

bool tenant_erasure_check_absent(struct core *core, const char *tenant, struct err *err)
{
    STATE_LOCK(core->state);
    return !DB_NUMBER(core->state->db, 0, "SELECT 1 FROM records WHERE tenant = ? AND kind = ?",
                      DB_TEXT(tenant), DB_TEXT(TENANT_ERASURE_KIND)) ||
           err_set(err, ERR_PRECONDITION, "this tenant is being deleted");
}

static bool has_deletions(struct core *core, const char *tenant)
{
    STATE_LOCK(core->state);
    return DB_NUMBER(core->state->db, 0,
                     "SELECT 1 FROM deletions d JOIN tenants t ON t.id = d.tenant WHERE t.name = ?",
                     DB_TEXT(tenant));
}

/* A deletion's selector may itself be what has to be forgotten. */
static bool forget_deletions(const struct erasure *self, struct err *err)
{
    State__Cutoff cutoff = STATE__CUTOFF__INIT;
    cutoff.tenant = self->tenant;
    cutoff.time = self->cutoff_ns;
    cutoff.forgets_deletions = true;
    return !has_deletions(self->core, self->tenant) ||
           (members_check_upgraded(self->core->members, err) &&
            core_apply(self->core, STATE_COMMAND(SET_CUTOFF, set_cutoff, &cutoff), NULL, err));
}

/* Leaves the name empty when only the mark is left and `mark` is false, or nothing is. */
static bool find_record(const struct erasure *self, struct arena *arena, bool mark,
                        Meta__Record *out, struct err *err)
{
    meta__record__init(out);
    out->tenant = self->tenant;
    STATE_LOCK(self->core->state);
    DB_EACH(row, self->core->state->db,
            "SELECT kind, name FROM records WHERE tenant = ? AND (kind = ?) = ? LIMIT 1",
            DB_TEXT(self->tenant), DB_TEXT(TENANT_ERASURE_KIND), DB_INT(mark)) {
        out->kind = lookup_text(arena, &row, 0);
        out->name = lookup_text(arena, &row, 1);
    }
    return lookup_check(self->core->state->db, arena, out->kind && out->name, err);
}

/* Out of the index only, which is quick. Their files go with the rest. */
static bool drop_records(const struct erasure *self, bool *finished, struct err *err)
{
    do {
        SCOPED_ARENA struct arena arena = core_arena(self->core);
        Meta__Record record;
        if (!find_record(self, &arena, false, &record, err))
            return false;
        *finished = !record.name[0];
        if (!*finished &&
            !core_apply(self->core, STATE_COMMAND(DELETE_RECORD, delete_record, &record), NULL,
                        err))
            return false;
    } while (!*finished && clock_monotonic_ns() < self->until_ns);
    return true;
}

/* Blocks are left to their tombstones and to the orphan sweep: a query or a job may be using them,
 * and some may already be a new tenant's of the same name. */
static bool stays(const struct erasure *self, const char *key)
{
    struct key_parts parts;
    if (!key_parse(key, &parts))
        return false;
    STATE_LOCK(self->core->state);
    struct db *db = self->core->state->db;
    if (DB_NUMBER(db, 0, "SELECT 1 FROM objects WHERE key = ? AND tenant = ?", DB_TEXT(key),
                  DB_INT(TENANT_OF_UNREADABLE)))
        return false;
    return parts.kind == KEY_KIND_BLOCK ||
           bytes_has_prefix(bytes_of(parts.name), BYTES("cutoff-")) ||
           DB_NUMBER(db, 0, "SELECT 1 FROM records WHERE key = ?", DB_TEXT(key));
}

static bool delete_page(void *data, struct arena *arena, const struct bucket_page *page,
                        struct err *err)
{
    const struct erasure *self = data;
    for (size_t i = 0; i < page->count; i++) {
        if (stays(self, page->entries[i].key))
            continue;
        if (!bucket_delete(self->core->bucket, page->entries[i].key, 0, err))
            return false;
        if (clock_monotonic_ns() >= self->until_ns)
            return err_set(err, ERR_CANCELED, "there is more to delete");
    }
    return true;
}

static bool delete_files(struct erasure *self, bool *finished, struct err *err)
{
    struct key prefix;
    /* A deposed leader must not take the files of a later tenant of that name. */
    *finished = standing_note_progress(self->core, clock_now_ns(), err) &&
                core_catch_up(self->core, err) && key_tenant_prefix(self->tenant, &prefix, err) &&
                core_list_bucket(self->core, prefix.text, delete_page, self, err);
    return *finished || err->code == ERR_CANCELED;
}

/* With the records' lock held. */
static bool work(struct erasure *self, struct arena *arena, bool *done, struct err *err)
{
    if (!retention_cut_off(self->core, self->tenant, self->cutoff_ns, err) ||
        !forget_deletions(self, err) || !drop_records(self, done, err) ||
        (*done && !delete_files(self, done, err)))
        return err_wrap(err, "deleting tenant %s", self->tenant);
    if (!*done)
        return true;
    Meta__Record mark;
    if (!find_record(self, arena, true, &mark, err) ||
        !tenant_records_delete_locked(self->core, &mark, err))
        return false;
    log_info("metastore", "deleted tenant %s", self->tenant);
    return true;
}

static bool summarize(struct core *core, struct arena *arena, char *name, Ops__Tenant **out,
                      struct err *err)
{
    STATE_LOCK(core->state);
    return state_check_usable(core->state, err) && describe(core->state->db, arena, name, out, err);
}

/* One with nothing in the index may still have files, or have been deleted a moment ago. */
static bool check_known(struct core *core, struct arena *arena, const Ops__Tenant *tenant,
                        struct err *err)
{
    struct key prefix;
    struct bucket_page page;
    if (holds_anything(tenant))
        return true;
    return key_tenant_prefix(tenant->tenant, &prefix, err) &&
           bucket_list(core->bucket, prefix.text, NULL, arena, &page, 0, err) &&
           (page.count || err_set(err, ERR_NOT_FOUND, "there is no tenant %s", tenant->tenant));
}

static bool begin(struct core *core, struct arena *arena, const Ops__Tenant *tenant,
                  struct err *err)
{
    Meta__Record mark = META__RECORD__INIT;
    mark.tenant = tenant->tenant;
    mark.kind = TENANT_ERASURE_KIND;
    mark.name = arena_printf(arena, "%" PRId64,
                             MAX(clock_now_ns(), MIN(tenant->max_time_ns, INT64_MAX - 1) + 1));
    if (!mark.name)
        return arena_error(arena, err);
    /* A cut-off never moves back, so a wrong clock would bar the name for good. */
    return (!has_deletions(core, mark.tenant) || members_check_upgraded(core->members, err)) &&
           members_check_clocks(core->members, err) && tenant_records_put_locked(core, &mark, err);
}

bool tenant_erasure_step(struct core *core, struct arena *arena,
                         const Ops__DeleteTenantRequest *request, Ops__DeleteTenantResponse *out,
                         struct err *err)
{
    if (!tenant_check(bytes_of(request->tenant), err))
        return false;
    HOLD(&core->records_lock);
    bool first = !request->token[0] || request->dry_run;
    if (first && !(summarize(core, arena, request->tenant, &out->tenant, err) &&
                   check_known(core, arena, out->tenant, err)))
        return false;
    bool done = true;
    struct erasure erasure;
    if (!request->dry_run &&
        ((first && !out->tenant->being_deleted && !begin(core, arena, out->tenant, err)) ||
         !find_mark(core, arena, request->tenant, &erasure, err) ||
         (erasure.tenant && !work(&erasure, arena, &done, err))))
        return false;
    out->done = done;
    out->token = "begun";
    STATE_LOCK(core->state);
    out->cutoff_ns = MAX(lookup_cutoff(core->state->db, request->tenant), 0);
    return true;
}

bool tenant_erasure_resume(struct core *core, struct err *err)
{
    SCOPED_ARENA struct arena arena = core_arena(core);
    struct erasure erasure;
    bool done;
    HOLD(&core->records_lock);
    return find_mark(core, &arena, "", &erasure, err) &&
           (!erasure.tenant || work(&erasure, &arena, &done, err));
}
