#include "services/metastore/lookup.h"

#include "common/base/vec.h"
#include "common/bucket/keys.h"
#include "services/metastore/apply.h"
#include "services/metastore/plan.h"
#include "services/metastore/symbol_files.h"

#define MAX_PROBLEMS 100

char *lookup_text(struct arena *arena, const struct db_rows *row, int column)
{
    return arena_string(arena, bytes_of(db_text(row, column)));
}

void *lookup_message(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_alloc(arena, descriptor->sizeof_message);
    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

bool lookup_check(struct db *db, struct arena *arena, bool allocated, struct err *err)
{
    return db_check(db, err) && (allocated || arena_error(arena, err));
}

bool lookup_knows_key(struct db *db, const char *key)
{
    return DB_NUMBER(db, 0,
                     "SELECT 1 FROM objects WHERE key = ?1 UNION ALL"
                     " SELECT 1 FROM tombstones WHERE key = ?1 UNION ALL"
                     " SELECT 1 FROM records WHERE key = ?1",
                     DB_TEXT(key));
}

int64_t lookup_cutoff(struct db *db, const char *tenant)
{
    return DB_NUMBER(db, NO_CUTOFF, "SELECT cutoff FROM tenants WHERE name = ?", DB_TEXT(tenant));
}

Meta__Visibility *lookup_visibility(struct db *db, struct arena *arena, const char *tenant,
                                    struct time_range times)
{
    Meta__Visibility *visibility = lookup_message(arena, &meta__visibility__descriptor);
    if (!visibility || !(visibility->tenant = arena_string(arena, bytes_of(tenant))))
        return NULL;
    visibility->cutoff = lookup_cutoff(db, tenant);
    visibility->last_deletion = (uint64_t)DB_NUMBER(
        db, 0, "SELECT last_deletion FROM tenants WHERE name = ?", DB_TEXT(tenant));
    visibility->symbol_generation = symbol_files_generation(db, tenant);
    VEC(Stored__Deletion *) deletions = {0};
    DB_EACH(row, db,
            "SELECT d.id, selector, from_time, to_time, created FROM tenants t JOIN deletions d"
            " ON d.tenant = t.id WHERE t.name = ? AND active AND from_time < ? AND to_time > ?"
            " ORDER BY d.id",
            DB_TEXT(tenant), DB_INT(times.to_ns), DB_INT(times.from_ns)) {
        Stored__Deletion *deletion = lookup_message(arena, &stored__deletion__descriptor);
        if (!deletion || !(deletion->selector = lookup_text(arena, &row, 1)) ||
            !VEC_PUSH(arena, &deletions, deletion))
            return NULL;
        deletion->id = db_uint(&row, 0);
        deletion->tenant = visibility->tenant;
        deletion->from = db_int(&row, 2);
        deletion->to = db_int(&row, 3);
        deletion->created = db_int(&row, 4);
    }
    visibility->deletions = deletions.items;
    visibility->n_deletions = deletions.count;
    return visibility;
}

bool lookup_check_whole(struct db *db, const char *tenant, struct err *err)
{
    DB_EACH(row, db, "SELECT key FROM objects WHERE tenant = ?", DB_INT(TENANT_OF_UNREADABLE)) {
        struct key_parts key;
        if (key_parse(db_text(&row, 0), &key) &&
            (key.kind == KEY_KIND_SEGMENT || strcmp(key.tenant, tenant) == 0) &&
            !bytes_has_prefix(bytes_of(key.name), BYTES("value-")))
            return err_set(err, ERR_CORRUPT,
                           "%s is damaged, so any answer could be wrong. Restore it or remove it "
                           "from the bucket, then run `flarestack admin rebuild`",
                           db_text(&row, 0));
    }
    return true;
}

static void sum_up_tenant(struct db *db, int64_t id, int64_t cutoff_ns, Meta__TenantSummary *out)
{
    DB_EACH(row, db,
            "SELECT count(*), sum(size), min(min_time), max(max_time) FROM"
            " (SELECT size, min_time, max_time FROM objects WHERE tenant = ?1 UNION ALL"
            "  SELECT size, min_time, max_time FROM segment_entries WHERE tenant = ?1)"
            " WHERE max_time >= ?2",
            DB_INT(id), DB_INT(cutoff_ns)) {
        out->objects = db_uint(&row, 0);
        out->bytes = db_uint(&row, 1);
        out->min_time = out->objects ? MAX(db_int(&row, 2), cutoff_ns) : 0;
        out->max_time = db_int(&row, 3);
    }
}

bool lookup_tenants(struct db *db, struct arena *arena, const Meta__ListTenantsRequest *request,
                    Meta__ListTenantsResponse *out, struct err *err)
{
    VEC(Meta__TenantSummary *) tenants = {0};
    DB_EACH(row, db,
            "SELECT id, name, cutoff FROM tenants WHERE name >= ?1"
            " AND name <= iif(?1 = '', x'', ?1) ORDER BY name", /* A blob sorts after any text. */
            DB_TEXT(request->tenant)) {
        Meta__TenantSummary *tenant = lookup_message(arena, &meta__tenant_summary__descriptor);
        if (!tenant || !(tenant->tenant = lookup_text(arena, &row, 1)))
            return arena_error(arena, err);
        sum_up_tenant(db, db_int(&row, 0), db_int(&row, 2), tenant);
        if (tenant->objects && !VEC_PUSH(arena, &tenants, tenant))
            return arena_error(arena, err);
    }
    out->tenants = tenants.items;
    out->n_tenants = tenants.count;
    return db_check(db, err);
}

bool lookup_problems(struct db *db, struct arena *arena, Admin__ObjectProblem ***problems,
                     size_t *count)
{
    *count = 0;
    *problems = ARENA_ARRAY(arena, Admin__ObjectProblem *, MAX_PROBLEMS);
    if (!*problems)
        return false;
    DB_EACH(
        row, db,
        "SELECT key, problem FROM objects WHERE tenant = ? OR failures >= ? ORDER BY key LIMIT ?",
        DB_INT(TENANT_OF_UNREADABLE), DB_INT(PLAN_HOPELESS_FAILURES), DB_INT(MAX_PROBLEMS)) {
        Admin__ObjectProblem *problem = lookup_message(arena, &admin__object_problem__descriptor);
        if (!problem || !(problem->key = lookup_text(arena, &row, 0)) ||
            !(problem->message = lookup_text(arena, &row, 1)))
            return false;
        (*problems)[(*count)++] = problem;
    }
    return true;
}

static bool describe_deletions(struct db *db, struct arena *arena, Admin__StoredTenant *tenant)
{
    const Meta__Visibility *found = lookup_visibility(db, arena, tenant->tenant, TIME_RANGE_ALL);
    if (!found ||
        !(tenant->deletions = ARENA_ARRAY(arena, Admin__StoredDeletion *, found->n_deletions)))
        return false;
    for (size_t i = 0; i < found->n_deletions; i++) {
        Admin__StoredDeletion *deletion =
            lookup_message(arena, &admin__stored_deletion__descriptor);
        if (!deletion)
            return false;
        deletion->id = found->deletions[i]->id;
        deletion->selector = found->deletions[i]->selector;
        deletion->from_ns = found->deletions[i]->from;
        deletion->to_ns = found->deletions[i]->to;
        deletion->created_ns = found->deletions[i]->created;
        tenant->deletions[tenant->n_deletions++] = deletion;
    }
    return true;
}

static bool describe_tenants(struct db *db, struct arena *arena, Admin__InspectIndexResponse *out)
{
    VEC(Admin__StoredTenant *) tenants = {0};
    DB_EACH(row, db, "SELECT id, name, cutoff FROM tenants ORDER BY name") {
        Admin__StoredTenant *tenant = lookup_message(arena, &admin__stored_tenant__descriptor);
        if (!tenant || !(tenant->tenant = lookup_text(arena, &row, 1)) ||
            !describe_deletions(db, arena, tenant) || !VEC_PUSH(arena, &tenants, tenant))
            return false;
        Meta__TenantSummary summary = META__TENANT_SUMMARY__INIT;
        int64_t cutoff_ns = db_int(&row, 2);
        sum_up_tenant(db, db_int(&row, 0), cutoff_ns, &summary);
        tenant->objects = summary.objects;
        tenant->bytes = summary.bytes;
        tenant->min_time_ns = summary.min_time;
        tenant->max_time_ns = summary.max_time;
        tenant->cutoff_ns = cutoff_ns == NO_CUTOFF ? 0 : cutoff_ns;
    }
    out->tenants = tenants.items;
    out->n_tenants = tenants.count;
    return true;
}

bool lookup_summary(struct db *db, struct arena *arena, Admin__InspectIndexResponse *out,
                    struct err *err)
{
    DB_EACH(row, db,
            "SELECT sum(tenant = 0), sum(size * (tenant = 0)), sum(tenant > 0),"
            " sum(size * (tenant > 0)) FROM objects") {
        out->segments = db_uint(&row, 0);
        out->segment_bytes = db_uint(&row, 1);
        out->blocks = db_uint(&row, 2);
        out->block_bytes = db_uint(&row, 3);
    }
    out->index_bytes = (uint64_t)db_size_bytes(db);
    out->running_jobs = (uint64_t)DB_NUMBER(db, 0, "SELECT count(*) FROM jobs");
    out->objects_to_delete = (uint64_t)DB_NUMBER(db, 0, "SELECT count(*) FROM tombstones");
    return lookup_check(db, arena,
                        describe_tenants(db, arena, out) &&
                            lookup_problems(db, arena, &out->problems, &out->n_problems),
                        err);
}
