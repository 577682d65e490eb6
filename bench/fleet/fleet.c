#include "bench/fleet/fleet.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/flags.h"
#include "common/base/hash.h"
#include "common/base/sort.h"
#include "common/base/vec.h"
#include "services/metastore/plan.h"

/* The pods of the Dense workload. */
#define CORES_PER_POD 2.0
#define PROFILES_PER_POD_SECOND (5.0 / 60)
#define PROFILES_PER_WRITER_SECOND 500
#define SEGMENT_BYTES_PER_ROW 60000
#define BLOCK_BYTES_PER_ROW 2000
#define BLOCK_BYTES_PER_DATASET 20000
#define MERGE_NS_PER_ROW 300000
#define MERGE_NS_PER_DATASET NS_PER_MS

/* As in the compaction-worker. */
#define MAX_DATASET_BYTES (32 * MIB)
#define OWN_BLOCK_BYTES MIB
#define SHARED_BLOCK_BYTES (8 * MIB)
#define SHARED_BLOCK_DATASETS 256

/* Some rows of one service in one window. */
struct share {
    int64_t window_ns;
    char *service;
    int64_t min_ns;
    int64_t max_ns;
    uint64_t rows;
};

struct packer {
    struct index_rig *rig;
    uint32_t level;
    struct outputs outputs;
    Stored__Object *shared;
    int64_t shared_window_ns;
};

void must(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    flags_print_error("fleet", what);
    exit(1);
}

struct fleet fleet_of(struct arena *arena, struct index_rig *rig, int64_t cores,
                      int64_t cores_per_service)
{
    struct fleet fleet = {rig, (double)cores / CORES_PER_POD * PROFILES_PER_POD_SECOND};
    fleet.writer_count = (size_t)ceil(fleet.profiles_per_second / PROFILES_PER_WRITER_SECOND);
    fleet.service_count = MAX((size_t)(cores / cores_per_service), 1);
    fleet.services = ARENA_ARRAY(arena, char *, fleet.service_count);
    must(fleet.services, "out of memory");
    for (size_t i = 0; i < fleet.service_count; i++) {
        fleet.services[i] = arena_printf(arena, "service-%05zu", i);
        must(fleet.services[i], "out of memory");
    }
    return fleet;
}

static void add_dataset(struct index_rig *rig, Stored__Object *object, struct share share,
                        uint64_t size)
{
    /* As long as those of a Go CPU profile, since the index keeps them for each new dataset. */
    static char *types[] = {"process_cpu:cpu:nanoseconds:cpu:nanoseconds",
                            "process_cpu:samples:count:cpu:nanoseconds"};
    index_add_dataset(rig, object, FLEET_TENANT, share.service, share.min_ns, share.max_ns, size);
    Stored__Dataset *dataset = object->datasets[object->n_datasets - 1];
    dataset->rows = share.rows;
    dataset->types = types;
    dataset->n_types = COUNT_OF(types);
}

Stored__Object *fleet_segment(struct fleet *fleet, size_t writer)
{
    struct index_rig *rig = fleet->rig;
    Stored__Object *segment = index_segment(rig);
    double count = fleet->profiles_per_second / (double)fleet->writer_count *
                   (double)FLEET_FLUSH_NS / NS_PER_SECOND;
    /* A service that is too much for one writer overflows to others. */
    writer %= fleet->service_count;
    size_t own_services = (fleet->service_count - writer - 1) / fleet->writer_count + 1;
    /* A profile has the time at which it began. */
    int64_t time_ns = rig->now_ns - 15 * NS_PER_SECOND;
    for (long i = 0; i < MAX(lround(count), 1); i++) {
        size_t drawn = hash_pair(++fleet->draws, 0) % own_services;
        char *service = fleet->services[drawn * fleet->writer_count + writer];
        add_dataset(rig, segment, (struct share){0, service, time_ns, time_ns, 1},
                    SEGMENT_BYTES_PER_ROW);
    }
    return segment;
}

static Stored__Object *new_block(struct packer *packer)
{
    Stored__Object *block = index_block(packer->rig, FLEET_TENANT, packer->level);
    must(VEC_PUSH(&packer->rig->arena, &packer->outputs, block), "out of memory");
    return block;
}

static uint64_t stored_bytes(uint64_t rows)
{
    return BLOCK_BYTES_PER_DATASET + rows * BLOCK_BYTES_PER_ROW;
}

static void pack(struct packer *packer, struct share share)
{
    int64_t parts = 1;
    while (stored_bytes(share.rows / (uint64_t)parts) > MAX_DATASET_BYTES)
        parts *= 2;
    if (stored_bytes(share.rows) >= OWN_BLOCK_BYTES) {
        int64_t width_ns = (share.max_ns - share.min_ns) / parts;
        share.rows /= (uint64_t)parts;
        for (int64_t part = 0; part < parts; part++, share.min_ns += width_ns) {
            share.max_ns = share.min_ns + width_ns;
            add_dataset(packer->rig, new_block(packer), share, stored_bytes(share.rows));
        }
        return;
    }
    Stored__Object *shared = packer->shared;
    if (!shared || shared->n_datasets == SHARED_BLOCK_DATASETS ||
        shared->size >= SHARED_BLOCK_BYTES || packer->shared_window_ns != share.window_ns)
        packer->shared = new_block(packer);
    packer->shared_window_ns = share.window_ns;
    add_dataset(packer->rig, packer->shared, share, stored_bytes(share.rows));
}

static int by_window_and_service(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;
    return a->window_ns != b->window_ns ? COMPARE(a->window_ns, b->window_ns)
                                        : strcmp(a->service, b->service);
}

struct outputs fleet_merge(struct fleet *fleet, const Meta__Job *job)
{
    struct packer packer = {fleet->rig};
    VEC(struct share) shares = {0};
    for (size_t i = 0; i < job->n_sources; i++) {
        packer.level = MAX(packer.level, job->sources[i]->level + 1);
        for (size_t j = 0; j < job->sources[i]->n_datasets; j++) {
            const Stored__Dataset *from = job->sources[i]->datasets[j];
            int64_t width_ns = from->min_time < job->day_before ? NS_PER_DAY : NS_PER_HOUR;
            struct share share = {window_of(from->min_time, width_ns) * width_ns, from->service,
                                  from->min_time, from->max_time, from->rows};
            must(VEC_PUSH(&fleet->rig->arena, &shares, share), "out of memory");
        }
    }
    SORT(shares.items, shares.count, by_window_and_service);
    for (size_t at = 0; at < shares.count;) {
        struct share sum = shares.items[at];
        while (++at < shares.count && by_window_and_service(&sum, &shares.items[at]) == 0) {
            sum.min_ns = MIN(sum.min_ns, shares.items[at].min_ns);
            sum.max_ns = MAX(sum.max_ns, shares.items[at].max_ns);
            sum.rows += shares.items[at].rows;
        }
        pack(&packer, sum);
    }
    index_make_siblings(fleet->rig, packer.outputs.items, packer.outputs.count);
    return packer.outputs;
}

void fleet_add_window(struct fleet *fleet, int64_t from_ns, int64_t width_ns)
{
    struct index_rig *rig = fleet->rig;
    rig->now_ns = from_ns + width_ns - 1;
    Stored__Object *segment = index_push(rig, FLEET_TENANT, from_ns);
    State__StartJob start = STATE__START_JOB__INIT;
    start.token = ++rig->next_token;
    start.sources = &segment->key;
    start.n_sources = 1;
    double rows = fleet->profiles_per_second / (double)fleet->service_count * (double)width_ns /
                  NS_PER_SECOND;
    start.final = width_ns == NS_PER_DAY || stored_bytes((uint64_t)rows) >= PLAN_LAST_MERGE_BYTES;
    start.day_before = width_ns == NS_PER_DAY ? from_ns + width_ns : 0;
    must(index_apply(rig, STATE_COMMAND(START_JOB, start_job, &start)) == ERR_NONE, "no job");
    State__EndJob end = STATE__END_JOB__INIT;
    end.id = rig->outcome.value;
    end.token = start.token;

    struct packer packer = {rig, 5};
    for (size_t i = 0; i < fleet->service_count; i++)
        pack(&packer,
             (struct share){from_ns, fleet->services[i], from_ns, rig->now_ns, (uint64_t)rows});
    index_make_siblings(rig, packer.outputs.items, packer.outputs.count);
    must(index_complete(rig, end, packer.outputs.items, packer.outputs.count) == ERR_NONE,
         rig->outcome.refusal.message);
}

int64_t fleet_job_ns(const Meta__Job *job)
{
    int64_t total_ns = 0;
    for (size_t i = 0; i < job->n_sources; i++)
        for (size_t j = 0; j < job->sources[i]->n_datasets; j++)
            total_ns += MERGE_NS_PER_DATASET +
                        (int64_t)job->sources[i]->datasets[j]->rows * MERGE_NS_PER_ROW;
    return total_ns;
}
