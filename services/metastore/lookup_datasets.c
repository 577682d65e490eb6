/* The answers that are made of datasets. */
#include <stdlib.h>

#include "common/bucket/keys.h"
#include "services/metastore/datasets.h"
#include "services/metastore/lookup.h"

/* A page of objects ends once it has this many, since each takes some hundreds of bytes. */
#define PAGE_DATASETS 2000

/* Gathers datasets under their objects. */
struct gathering {
    struct dataset_walk walk;
    const char *type; /* Empty for all. */
    struct intern ids;
    VEC(Stored__Object *) objects;
    size_t dataset_count;
};

static Stored__Object *gather_object(struct gathering *self, int64_t id)
{
    struct arena *arena = self->walk.arena;
    uint32_t at;
    if (!intern_add(&self->ids, INTERN_KEY(id), &at))
        return NULL;
    if (at < self->objects.count)
        return self->objects.items[at];
    Stored__Object *object = lookup_message(arena, &stored__object__descriptor);
    if (!object || !VEC_PUSH(arena, &self->objects, object))
        return NULL;
    DB_EACH(row, self->walk.db,
            "SELECT key, level, size, created, last_deletion FROM objects WHERE id = ?",
            DB_INT(id)) {
        object->key = lookup_text(arena, &row, 0);
        object->level = (uint32_t)db_int(&row, 1);
        object->size = db_uint(&row, 2);
        object->created = db_int(&row, 3);
        object->last_deletion = db_uint(&row, 4);
    }
    return object->key ? object : NULL;
}

static bool keep_only_type(Stored__Dataset *dataset, const char *type)
{
    for (size_t i = 0; i < dataset->n_types; i++) {
        if (strcmp(dataset->types[i], type) == 0) {
            dataset->types += i;
            dataset->n_types = 1;
            return true;
        }
    }
    return false;
}

static bool gather(void *data, int64_t id, const Stored__Dataset *found)
{
    struct gathering *self = data;
    struct arena *arena = self->walk.arena;
    Stored__Dataset dataset = *found;
    if (self->type[0] && !keep_only_type(&dataset, self->type))
        return true;
    if (++self->dataset_count > LOOKUP_MAX_DATASETS)
        return false;
    Stored__Object *object = gather_object(self, id);
    Stored__Dataset *copy = arena_alloc(arena, sizeof *copy);
    if (!object || !copy)
        return false;
    *copy = dataset;
    /* The array's capacity is its count rounded up to a power of two. */
    size_t count = object->n_datasets;
    if ((count & (count - 1)) == 0) {
        Stored__Dataset **grown = ARENA_ARRAY(arena, Stored__Dataset *, MAX(2 * count, 1));
        if (!grown)
            return false;
        for (size_t i = 0; i < count; i++)
            grown[i] = object->datasets[i];
        object->datasets = grown;
    }
    object->datasets[object->n_datasets++] = copy;
    return true;
}

static void gathering_init(struct gathering *self, struct db *db, struct arena *arena,
                           const char *type)
{
    *self = (struct gathering){{db, arena, gather, self}, type, {.arena = arena}};
}

bool lookup_query(struct db *db, struct arena *arena, const Meta__QueryRequest *request,
                  Meta__QueryResponse *out, struct err *err)
{
    if (!lookup_check_whole(db, request->tenant, err))
        return false;
    struct time_range times = {MAX(request->from, lookup_cutoff(db, request->tenant)), request->to};
    struct gathering found;
    gathering_init(&found, db, arena, request->type);
    bool allocated = datasets_of_tenant(&found.walk, request->tenant, times, request->services,
                                        request->n_services) &&
                     (out->visibility = lookup_visibility(db, arena, request->tenant, times));
    if (found.dataset_count > LOOKUP_MAX_DATASETS)
        return err_set(err, ERR_LIMIT,
                       "more than %d datasets match; name a service or shorten the time range",
                       LOOKUP_MAX_DATASETS);
    out->objects = found.objects.items;
    out->n_objects = found.objects.count;
    return lookup_check(db, arena, allocated, err);
}

static bool gather_whole_object(struct gathering *self, int64_t id)
{
    Stored__Object *object = gather_object(self, id);
    struct key_parts key;
    if (!object || !datasets_of_object(&self->walk, id))
        return false;
    if (!key_parse(object->key, &key) || key.kind == KEY_KIND_RECORD)
        return true;
    object->epoch = key.epoch;
    return key.kind != KEY_KIND_BLOCK ||
           ((object->lineage = lookup_message(self->walk.arena, &stored__lineage__descriptor)) &&
            (object->lineage->set = arena_string(self->walk.arena, bytes_of(key.set))));
}

bool lookup_objects(struct db *db, struct arena *arena, const Meta__ListObjectsRequest *request,
                    Meta__ListObjectsResponse *out, struct err *err)
{
    size_t limit = request->limit ? MIN(request->limit, LOOKUP_PAGE_ITEMS) : LOOKUP_PAGE_ITEMS;
    struct gathering found;
    gathering_init(&found, db, arena, "");
    DB_EACH(row, db, "SELECT id FROM objects WHERE key > ? AND tenant >= 0 ORDER BY key",
            DB_TEXT(request->after)) {
        out->more = found.objects.count == limit || found.dataset_count >= PAGE_DATASETS;
        if (out->more)
            break;
        if (!gather_whole_object(&found, db_int(&row, 0)))
            return arena_error(arena, err);
    }
    out->objects = found.objects.items;
    out->n_objects = found.objects.count;
    return db_check(db, err);
}

static bool describe_job_tenants(struct db *db, struct arena *arena, Meta__Job *job)
{
    VEC(Meta__Visibility *) tenants = {0};
    DB_EACH(row, db,
            "SELECT t.name, min(coalesce(e.min_time, o.min_time)),"
            " max(coalesce(e.max_time, o.max_time)) FROM objects o"
            " LEFT JOIN segment_entries e ON e.object = o.id"
            " JOIN tenants t ON t.id = coalesce(e.tenant, o.tenant)"
            " WHERE o.job = ? AND o.job <> 0 GROUP BY t.name",
            DB_INT(job->id)) {
        struct time_range times = {db_int(&row, 1), MIN(db_int(&row, 2), INT64_MAX - 1) + 1};
        Meta__Visibility *visibility = lookup_visibility(db, arena, db_text(&row, 0), times);
        if (!visibility || !VEC_PUSH(arena, &tenants, visibility))
            return false;
    }
    job->tenants = tenants.items;
    job->n_tenants = tenants.count;
    return true;
}

bool lookup_job(struct db *db, struct arena *arena, uint64_t id, Meta__Job *out, struct err *err)
{
    meta__job__init(out);
    DB_EACH(row, db, "SELECT token, epoch, day_before, final FROM jobs WHERE id = ?", DB_INT(id)) {
        out->id = id;
        out->token = db_uint(&row, 0);
        out->epoch = db_uint(&row, 1);
        out->day_before = db_int(&row, 2);
        out->final = db_int(&row, 3);
    }
    if (!out->id)
        return err_set(err, ERR_UNAVAILABLE, "the job ended before it was handed out");
    struct gathering found;
    gathering_init(&found, db, arena, "");
    DB_EACH(row, db, "SELECT id FROM objects WHERE job = ? AND job <> 0", DB_INT(id))
        if (!gather_whole_object(&found, db_int(&row, 0)))
            return arena_error(arena, err);
    out->sources = found.objects.items;
    out->n_sources = found.objects.count;
    return lookup_check(db, arena, describe_job_tenants(db, arena, out), err);
}

struct service_sum {
    Meta__ServiceSummary *summary;
    VEC(char *) types;
    char **last_types; /* Most datasets repeat the set of the one before. */
};

struct services {
    struct dataset_walk walk;
    int64_t cutoff_ns;
    struct intern names;
    VEC(struct service_sum) sums;
    struct intern pairs; /* Of a service and a type. */
};

static struct service_sum *sum_of_service(struct services *self, const Stored__Dataset *dataset)
{
    uint32_t at;
    if (!intern_borrow(&self->names, bytes_of(dataset->service), &at))
        return NULL;
    if (at == self->sums.count) {
        Meta__ServiceSummary *summary =
            lookup_message(self->walk.arena, &meta__service_summary__descriptor);
        if (!summary || !VEC_PUSH(self->walk.arena, &self->sums, (struct service_sum){summary}))
            return NULL;
        summary->service = dataset->service;
        summary->min_time = INT64_MAX;
        summary->max_time = INT64_MIN;
    }
    return &self->sums.items[at];
}

static bool add_to_service(void *data, int64_t object, const Stored__Dataset *dataset)
{
    struct services *self = data;
    struct service_sum *sum = sum_of_service(self, dataset);
    if (!sum)
        return false;
    Meta__ServiceSummary *summary = sum->summary;
    summary->min_time = MAX(MIN(summary->min_time, dataset->min_time), self->cutoff_ns);
    summary->max_time = MAX(summary->max_time, dataset->max_time);
    summary->bytes += dataset->size;
    summary->rows += dataset->rows;
    for (size_t i = 0; i < dataset->n_types && dataset->types != sum->last_types; i++) {
        uint32_t pair[] = {(uint32_t)(sum - self->sums.items), 0};
        size_t known = self->pairs.keys.count;
        uint32_t id;
        if (!intern_borrow(&self->walk.texts, bytes_of(dataset->types[i]), &pair[1]) ||
            !intern_add(&self->pairs, INTERN_KEY(pair), &id) ||
            (id == known && !VEC_PUSH(self->walk.arena, &sum->types, dataset->types[i])))
            return false;
    }
    sum->last_types = dataset->types;
    return true;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int by_service_name(const void *left, const void *right)
{
    return strcmp((*(Meta__ServiceSummary *const *)left)->service,
                  (*(Meta__ServiceSummary *const *)right)->service);
}

bool lookup_services(struct db *db, struct arena *arena, const Meta__ListServicesRequest *request,
                     Meta__ListServicesResponse *out, struct err *err)
{
    if (!lookup_check_whole(db, request->tenant, err))
        return false;
    struct services found = {{db, arena, add_to_service, &found},
                             lookup_cutoff(db, request->tenant),
                             .names.arena = arena,
                             .pairs.arena = arena};
    struct time_range times = {request->from, request->to};
    if (!times.from_ns && !times.to_ns)
        times = TIME_RANGE_ALL;
    times.from_ns = MAX(times.from_ns, found.cutoff_ns);
    if (!datasets_of_tenant(&found.walk, request->tenant, times, NULL, 0) ||
        !(out->visibility = lookup_visibility(db, arena, request->tenant, times)) ||
        !(out->services = ARENA_ARRAY(arena, Meta__ServiceSummary *, found.sums.count)))
        return arena_error(arena, err);
    VEC_EACH(sum, &found.sums) {
        if (sum->types.count)
            qsort((void *)sum->types.items, sum->types.count, sizeof(char *), by_text);
        sum->summary->types = sum->types.items;
        sum->summary->n_types = sum->types.count;
        out->services[out->n_services++] = sum->summary;
    }
    qsort((void *)out->services, out->n_services, sizeof(Meta__ServiceSummary *), by_service_name);
    return db_check(db, err);
}
