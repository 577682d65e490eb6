#include "services/compaction-worker/job.h"

#include "common/base/sort.h"
#include "common/block/merge.h"
#include "common/bucket/gather.h"
#include "common/service/stored_object.h"
#include "services/compaction-worker/job_symbols.h"
#include "services/compaction-worker/outputs.h"

#define MAX_INPUT_BYTES (24 * MIB)
/* A query holds one dataset's tree at a time, and a merge the dataset itself up to three times. */
#define MAX_DATASET_BYTES (32 * MIB)
/* Up to this size, one request for a block beats several for each of its datasets. */
#define WHOLE_BLOCK_BYTES MIB
/* Between these, an abandoned job is noticed. */
#define READS_AT_ONCE ((size_t)16)

struct source {
    struct stored_object stored;
    struct bytes whole; /* Empty unless it was read in one go. */
};

struct run {
    struct arena *arena;
    const Meta__Job *job;
    const struct job_setup *setup;
    VEC(struct dataset_ref) refs; /* By tenant, then service. */
    bool of_blocks;
    struct outputs outputs;
    struct destination destination;
};

size_t job_input_bytes(size_t memory_bytes)
{
    return MIN(memory_bytes / 4, MAX_INPUT_BYTES);
}

/* Appends to `wholes` the read that must be done first, if the object is to be held in memory. */
static bool open_source(struct run *run, const Stored__Object *object, size_t *room_bytes,
                        struct gathered *wholes, size_t *whole_count, struct err *err)
{
    struct source *source = ARENA_NEW(run->arena, struct source);
    if (!source)
        return arena_error(run->arena, err);
    *source = (struct source){{run->setup->bucket, object->key}};
    struct object_source reads = stored_object_source(&source->stored);
    if (object->size <= *room_bytes && (object->level == 0 || object->size <= WHOLE_BLOCK_BYTES)) {
        *room_bytes -= object->size;
        uint8_t *data = arena_alloc(run->arena, object->size);
        if (!data)
            return arena_error(run->arena, err);
        wholes[(*whole_count)++] = (struct gathered){object->key, 0, object->size, data};
        source->whole = (struct bytes){data, object->size};
        reads = object_in_memory(object->key, &source->whole);
    }
    for (size_t i = 0; i < object->n_datasets; i++)
        if (!VEC_PUSH(run->arena, &run->refs,
                      (struct dataset_ref){reads, object->datasets[i], object->last_deletion}))
            return arena_error(run->arena, err);
    return true;
}

static int compare_refs(const void *left, const void *right)
{
    const Stored__Dataset *a = ((const struct dataset_ref *)left)->where;
    const Stored__Dataset *b = ((const struct dataset_ref *)right)->where;
    int order = strcmp(a->tenant, b->tenant);
    if (order == 0)
        order = strcmp(a->service, b->service);
    return order ? order : COMPARE(a->min_time, b->min_time);
}

static bool emit(void *context, struct arena arena, const struct encoded_dataset *dataset,
                 struct err *err)
{
    struct run *run = context;
    return outputs_add(&run->outputs, run->destination, arena, dataset, err);
}

static bool proceed(void *context, struct err *err)
{
    const struct run *run = context;
    return !atomic_load_explicit(run->setup->abandoned, memory_order_relaxed) ||
           err_set(err, ERR_CANCELED, "the job was abandoned");
}

/* The first window from `from_ns` on that a dataset reaches into. False if there is none. */
static bool next_window(const struct run *run, const struct dataset_ref *refs, size_t count,
                        int64_t from_ns, struct time_range *window)
{
    int64_t first_ns = MAX_TIME_NS;
    for (size_t i = 0; i < count; i++)
        if (refs[i].where->max_time >= from_ns)
            first_ns = MIN(first_ns, MAX(refs[i].where->min_time, from_ns));
    int64_t width_ns = first_ns < run->job->day_before ? NS_PER_DAY : NS_PER_HOUR;
    *window = (struct time_range){first_ns, first_ns - first_ns % width_ns + width_ns};
    return first_ns < MAX_TIME_NS;
}

static bool merge_window(struct run *run, struct dataset_ref *refs, size_t count,
                         struct merge_options *options, struct err *err)
{
    run->destination.window_ns = options->range.to_ns;
    for (size_t start = 0, end = 0; start < count; start = end) {
        const char *service = refs[start].where->service;
        while (end < count && strcmp(refs[end].where->service, service) == 0)
            end++;
        options->writer.service = bytes_of(service);
        if (!merge_run(run->arena, refs + start, end - start, options, err))
            return false;
    }
    return true;
}

static bool merge_tenant(struct run *run, struct dataset_ref *refs, size_t count, struct err *err)
{
    const Meta__Job *job = run->job;
    const char *tenant = refs[0].where->tenant;
    const Meta__Visibility *visibility = NULL;
    for (size_t i = 0; i < job->n_tenants; i++)
        if (strcmp(job->tenants[i]->tenant, tenant) == 0)
            visibility = job->tenants[i];
    if (!visibility)
        return err_set(err, ERR_INTERNAL, "the job says nothing of tenant %s", tenant);

    SCOPED_ARENA struct arena scratch = arena_child(run->arena);
    struct deletion *deletions;
    if (!deletions_parse(&scratch, visibility->deletions, visibility->n_deletions, &deletions, err))
        return false;
    run->destination = (struct destination){tenant, 0, visibility->last_deletion};
    struct merge_options options = {
        .writer = {.tenant = tenant,
                   .effort = job->final ? EFFORT_FINAL : EFFORT_INTERIM,
                   /* A minute's rows are too few for sums to pay. */
                   .sums = job->final || run->of_blocks ? &run->setup->sums : NULL,
                   .plain = run->setup->plain},
        .range.to_ns = MAX(visibility->cutoff, 0),
        .deletions = deletions,
        .deletion_count = visibility->n_deletions,
        .max_dataset_bytes = MIN(run->arena->limit_bytes / 8, MAX_DATASET_BYTES),
        .may_copy = run->of_blocks && !job->final,
        .context = run,
        .emit = emit,
        .proceed = proceed,
    };
    __attribute__((cleanup(job_symbols_release))) struct job_symbols symbols = {
        run->setup->bucket, run->setup->metastore, tenant};
    job_symbols_init(&symbols, run->arena);
    if (visibility->symbol_generation)
        job_symbols_apply(&symbols, &options);
    while (next_window(run, refs, count, options.range.to_ns, &options.range))
        if (!merge_window(run, refs, count, &options, err))
            return false;
    return true;
}

static bool open_sources(struct run *run, struct err *err)
{
    const Meta__Job *job = run->job;
    size_t room_bytes = job_input_bytes(run->arena->limit_bytes), count = 0;
    struct gathered *wholes = ARENA_ARRAY(run->arena, struct gathered, job->n_sources);
    if (!wholes)
        return arena_error(run->arena, err);
    for (size_t i = 0; i < job->n_sources; i++)
        if (!open_source(run, job->sources[i], &room_bytes, wholes, &count, err))
            return false;
    for (size_t i = 0; i < count; i += READS_AT_ONCE)
        if (!proceed(run, err) ||
            !bucket_gather(run->setup->bucket, wholes + i, MIN(count - i, READS_AT_ONCE), 0, err))
            return false;
    return true;
}

static bool compact(struct run *run, struct err *err)
{
    const Meta__Job *job = run->job;
    char **keys = ARENA_ARRAY(run->arena, char *, job->n_sources);
    if (!keys)
        return arena_error(run->arena, err);
    for (size_t i = 0; i < job->n_sources; i++)
        keys[i] = job->sources[i]->key;
    if (!open_sources(run, err))
        return false;
    struct dataset_ref *refs = run->refs.items;
    SORT(refs, run->refs.count, compare_refs);
    for (size_t start = 0, end = 0; start < run->refs.count; start = end) {
        while (end < run->refs.count &&
               strcmp(refs[end].where->tenant, refs[start].where->tenant) == 0)
            end++;
        if (!merge_tenant(run, refs + start, end - start, err))
            return false;
    }
    return proceed(run, err) && outputs_finish(&run->outputs, keys, job->n_sources, err);
}

/* Errors name their object. One key can be the start of another, so the longest wins. */
static const char *source_to_blame(const Meta__Job *job, const struct err *err)
{
    const char *found = NULL;
    for (size_t i = 0; i < job->n_sources; i++) {
        const char *key = job->sources[i]->key;
        if (strstr(err->message, key) && (!found || strlen(key) > strlen(found)))
            found = key;
    }
    return err->code == ERR_CORRUPT || err->code == ERR_NOT_FOUND ? found : NULL;
}

bool job_run(struct arena *arena, const Meta__Job *job, const struct job_setup *setup,
             struct job_result *result, struct err *err)
{
    uint32_t level = 0;
    for (size_t i = 0; i < job->n_sources; i++)
        level = MAX(level, job->sources[i]->level);
    struct run *run = ARENA_NEW(arena, struct run);
    *result = (struct job_result){0};
    if (!run)
        return arena_error(arena, err);
    *run = (struct run){.arena = arena, .job = job, .setup = setup, .of_blocks = level > 0};
    outputs_init(&run->outputs, arena, setup->bucket, job->epoch, level + 1);
    bool ok = compact(run, err);
    outputs_release(&run->outputs);
    *result = (struct job_result){run->outputs.stored.items, run->outputs.stored.count,
                                  ok ? NULL : source_to_blame(job, err)};
    return ok;
}
