/* Jobs on a real filesystem bucket. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/block/verify.h"
#include "common/bucket/driver.h"
#include "common/bucket/keys.h"
#include "services/compaction-worker/job.h"
#include "tests/unit/support/world.h"

#include <cmocka.h>

#define MAX_SOURCES 64

struct rig {
    struct arena arena;
    char folder[64];
    struct world world;
    atomic_bool abandoned;
    struct job_setup setup;
    Meta__Visibility visibility[2];
    Meta__Visibility *tenants[2];
    Stored__Object *sources[MAX_SOURCES];
    Meta__Job job;
    struct job_result result;
    struct err err;
};

/* Puts a segment that holds the same dataset for two tenants. */
static void put_segment(struct rig *rig, const struct dataset_ref *ref)
{
    Stored__Object *object = ARENA_NEW(&rig->arena, Stored__Object);
    Stored__Dataset *datasets = ARENA_ARRAY(&rig->arena, Stored__Dataset, 2);
    struct key *key = ARENA_NEW(&rig->arena, struct key);
    stored__object__init(object);
    key_new_segment(1, key);
    object->key = key->text;
    object->datasets = ARENA_ARRAY(&rig->arena, Stored__Dataset *, 2);
    object->n_datasets = 2;
    struct bytes pieces[3];
    for (size_t i = 0; i < 2; i++) {
        datasets[i] = *ref->where;
        datasets[i].tenant = rig->visibility[i].tenant;
        object->datasets[i] = &datasets[i];
        pieces[i] = bytes_slice(world_object(ref), 0, ref->where->size);
    }
    assert_true(object_make_footer(&rig->arena, object, &pieces[2], &rig->err));
    assert_true(bucket_put_pieces(rig->setup.bucket, key->text, pieces, 3, 0, &rig->err));
    rig->sources[rig->job.n_sources++] = object;
}

/* Two days of profiles, of which the first goes into a day window. */
static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    rig->arena = arena_with_limit(256 * MIB);
    strcpy(rig->folder, "/tmp/flarestack-job-XXXXXX");
    assert_non_null(mkdtemp(rig->folder));
    assert_true(bucket_open(arena_printf(&rig->arena, "file://%s", rig->folder), &rig->setup.bucket,
                            &rig->err));
    rig->setup.abandoned = &rig->abandoned;
    meta__job__init(&rig->job);
    for (size_t i = 0; i < 2; i++) {
        meta__visibility__init(rig->tenants[i] = &rig->visibility[i]);
        rig->visibility[i].tenant = i ? "other" : "first";
        rig->visibility[i].cutoff = INT64_MIN;
    }
    rig->job.tenants = rig->tenants;
    rig->job.n_tenants = 2;
    rig->job.sources = rig->sources;
    rig->job.epoch = 7;
    rig->job.day_before = WORLD_START_NS + NS_PER_DAY;

    rig->world = (struct world){&rig->arena, 1, 27 * NS_PER_HOUR};
    for (int i = 0; i < 3; i++)
        world_push(&rig->world, 100);
    world_retry(&rig->world, 20);
    VEC_EACH(ref, &rig->world.refs)
        put_segment(rig, ref);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    bucket_free(rig->setup.bucket);
    nftw(rig->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    arena_release(&rig->arena);
    free(rig);
    return 0;
}

static bool run(struct rig *rig)
{
    return job_run(&rig->arena, &rig->job, &rig->setup, &rig->result, &rig->err);
}

/* Reads the outputs back from the bucket, and adds up one tenant's CPU time. */
static struct answer stored_answer(struct rig *rig, const char *tenant)
{
    VEC(struct dataset_ref) refs = {0};
    for (size_t i = 0; i < rig->result.output_count; i++) {
        const char *key = rig->result.outputs[i]->key;
        struct bytes *bytes = ARENA_NEW(&rig->arena, struct bytes);
        struct object_source source = object_in_memory(key, bytes);
        struct object_report report;
        assert_true(bucket_get(rig->setup.bucket, key, &rig->arena, bytes, 0, &rig->err));
        assert_true(verify_object(&rig->arena, &source, bytes->size, &report, &rig->err));
        assert_int_equal(bytes->size, rig->result.outputs[i]->size);
        for (size_t d = 0; d < report.footer->n_datasets; d++)
            if (strcmp(report.footer->datasets[d]->tenant, tenant) == 0)
                assert_true(VEC_PUSH(&rig->arena, &refs,
                                     (struct dataset_ref){source, report.footer->datasets[d]}));
    }
    struct scan_query query = {bytes_of(world_types[1]), TIME_RANGE_ALL, .needs = SCAN_VARIANTS};
    struct answer answer;
    struct scan_stats stats = {0};
    assert_true(
        world_scan(&rig->arena, refs.items, refs.count, &query, &answer, &stats, &rig->err));
    assert_int_equal(stats.duplicates, 0);
    return answer;
}

static uint64_t expected(struct rig *rig, int64_t from_ns)
{
    struct scan_query query = world_query(&rig->world, world_types[1], "{}",
                                          (struct time_range){from_ns, INT64_MAX}, SCAN_VARIANTS);
    return world_expect(&rig->world, &query).fingerprint;
}

static void each_tenant_and_window_gets_a_block(void **state)
{
    struct rig *rig = *state;
    assert_true(run(rig));
    assert_int_equal(rig->result.output_count, 2 * (1 + 3));
    for (size_t i = 0; i < rig->result.output_count; i++) {
        const Stored__Object *object = rig->result.outputs[i];
        struct key_parts parts;
        assert_true(key_parse(object->key, &parts));
        assert_int_equal(parts.epoch, 7);
        assert_int_equal(object->level, 1);
        assert_int_equal(object->lineage->ordinal, i);
        bool last = i + 1 == rig->result.output_count;
        assert_int_equal(object->lineage->last, last);
        assert_int_equal(object->lineage->n_replaces, last ? rig->job.n_sources : 0);
        int64_t width_ns = i % 4 ? NS_PER_HOUR : NS_PER_DAY;
        for (size_t d = 0; d < object->n_datasets; d++) {
            assert_string_equal(object->datasets[d]->tenant, parts.tenant);
            assert_int_equal(object->datasets[d]->min_time / width_ns,
                             object->datasets[0]->max_time / width_ns);
        }
    }
    assert_int_equal(stored_answer(rig, "first").fingerprint, expected(rig, 0));
    assert_int_equal(stored_answer(rig, "other").fingerprint, expected(rig, 0));
}

static void deletions_and_the_cutoff_reach_their_tenant_only(void **state)
{
    struct rig *rig = *state;
    Stored__Deletion deletion = STORED__DELETION__INIT;
    deletion.id = 4;
    deletion.selector = "{route=\"2\"}";
    deletion.to = INT64_MAX;
    rig->visibility[0].deletions = (Stored__Deletion *[]){&deletion};
    rig->visibility[0].n_deletions = 1;
    rig->visibility[0].last_deletion = 5;
    rig->visibility[0].cutoff = WORLD_START_NS + 5 * NS_PER_HOUR + 1;
    assert_true(run(rig));
    assert_int_equal(rig->result.outputs[0]->last_deletion, 5);
    assert_int_equal(stored_answer(rig, "other").fingerprint, expected(rig, 0));
    world_delete(&rig->world, deletion.selector, TIME_RANGE_ALL);
    assert_int_equal(stored_answer(rig, "first").fingerprint,
                     expected(rig, rig->visibility[0].cutoff));
}

static void a_damaged_or_missing_source_is_named(void **state)
{
    struct rig *rig = *state;
    const char *key = rig->sources[2]->key;
    struct bytes bytes;
    assert_true(bucket_get(rig->setup.bucket, key, &rig->arena, &bytes, 0, &rig->err));
    ((uint8_t *)bytes.data)[rig->sources[2]->datasets[0]->head_size + 9] ^= 1;
    assert_true(bucket_put(rig->setup.bucket, key, bytes, 0, &rig->err));
    assert_false(run(rig));
    assert_string_equal(rig->result.damaged_key, key);

    assert_true(bucket_delete(rig->setup.bucket, rig->sources[1]->key, 0, &rig->err));
    assert_false(run(rig));
    assert_string_equal(rig->result.damaged_key, rig->sources[1]->key);
}

static void an_abandoned_job_stops(void **state)
{
    struct rig *rig = *state;
    rig->abandoned = true;
    assert_false(run(rig));
    assert_int_equal(rig->err.code, ERR_CANCELED);
    assert_null(rig->result.damaged_key);
    assert_int_equal(rig->result.output_count, 0);
}

/* A small job for one hour, whose output is kept for good and so is ranked. */
static void start_small(struct rig *rig)
{
    rig->world = (struct world){&rig->arena, 2, NS_PER_HOUR};
    world_push(&rig->world, 8);
    world_repeat_largest(&rig->world, 8);
    rig->job.n_sources = 0;
    rig->job.final = true;
    VEC_EACH(ref, &rig->world.refs)
        put_segment(rig, ref);
}

static size_t stored_rankings(struct rig *rig)
{
    struct world stored = {&rig->arena};
    for (size_t i = 0; i < rig->result.output_count; i++) {
        const Stored__Object *object = rig->result.outputs[i];
        struct bytes *bytes = ARENA_NEW(&rig->arena, struct bytes);
        assert_true(bucket_get(rig->setup.bucket, object->key, &rig->arena, bytes, 0, &rig->err));
        for (size_t d = 0; d < object->n_datasets; d++)
            assert_true(VEC_PUSH(
                &rig->arena, &stored.refs,
                (struct dataset_ref){object_in_memory(object->key, bytes), object->datasets[d]}));
    }
    return world_rankings(&stored);
}

static void ranked_blocks_can_be_merged_into_plain_ones(void **state)
{
    struct rig *rig = *state;
    start_small(rig);
    assert_true(run(rig));
    assert_true(stored_rankings(rig) > 0);

    rig->job.sources = rig->result.outputs;
    rig->job.n_sources = rig->result.output_count;
    rig->setup.plain = true;
    assert_true(run(rig));
    assert_int_equal(stored_rankings(rig), 0);
    assert_int_equal(stored_answer(rig, "first").fingerprint, expected(rig, 0));
}

/* A rebuild takes a set for complete once it sees the last output. */
static void assert_failed_harmlessly(const struct rig *rig, enum err_code code)
{
    assert_int_equal(rig->err.code, code);
    assert_null(rig->result.damaged_key);
    for (size_t i = 0; i < rig->result.output_count; i++) {
        const Stored__Object *object = rig->result.outputs[i];
        struct bucket_entry entry;
        struct err err;
        assert_false(object->lineage->last &&
                     bucket_head(rig->setup.bucket, object->key, &entry, 0, &err));
    }
}

static void a_refused_allocation_blames_no_source_and_leaks_nothing(void **state)
{
    struct rig *rig = *state;
    start_small(rig);
    rig->visibility[1].cutoff = INT64_MAX / 2; /* One tenant's work is enough. */
    for (long count = 0, left = -1; left < 0; count++) {
        struct budget budget = {.limit_bytes = 64 * MIB};
        struct arena arena = arena_with_budget(&budget, SIZE_MAX);
        arena_fail_after(count);
        bool ok = job_run(&arena, &rig->job, &rig->setup, &rig->result, &rig->err);
        left = arena_fail_after(-1);
        if (ok)
            assert_int_equal(stored_answer(rig, "first").fingerprint, expected(rig, 0));
        else
            assert_failed_harmlessly(rig, ERR_OVERLOADED);
        assert_true(ok || left < 0);
        arena_release(&arena);
        assert_int_equal(budget_used(&budget), 0);
    }
}

/* Passes requests on, except one. */
struct flaky {
    struct bucket bucket;
    struct bucket *real;
    int countdown;
};

static bool flaky_passes(struct flaky *flaky, struct err *err)
{
    return flaky->countdown-- != 0 || err_set(err, ERR_IO, "the disk has failed");
}

static bool flaky_put(struct bucket *bucket, const char *key, const struct upload *upload,
                      int64_t deadline_ns, struct err *err)
{
    struct flaky *flaky = CONTAINER_OF(bucket, struct flaky, bucket);
    return flaky_passes(flaky, err) &&
           flaky->real->driver->put(flaky->real, key, upload, deadline_ns, err);
}

static bool flaky_get(struct bucket *bucket, const char *key, struct download *download,
                      int64_t deadline_ns, struct err *err)
{
    struct flaky *flaky = CONTAINER_OF(bucket, struct flaky, bucket);
    return flaky_passes(flaky, err) &&
           flaky->real->driver->get(flaky->real, key, download, deadline_ns, err);
}

static void a_failed_request_blames_no_source_and_completes_no_set(void **state)
{
    static const struct bucket_driver driver = {.local = true, .put = flaky_put, .get = flaky_get};
    struct rig *rig = *state;
    start_small(rig);
    int requests = 0;
    for (;; requests++) {
        struct flaky flaky = {{&driver}, rig->setup.bucket, requests};
        struct job_setup setup = rig->setup;
        setup.bucket = &flaky.bucket;
        if (job_run(&rig->arena, &rig->job, &setup, &rig->result, &rig->err))
            break;
        assert_failed_harmlessly(rig, ERR_IO);
    }
    assert_int_equal(requests, rig->job.n_sources + rig->result.output_count);
    assert_int_equal(stored_answer(rig, "other").fingerprint, expected(rig, 0));
}

static void a_tenant_whose_deletions_are_unknown_is_not_merged(void **state)
{
    struct rig *rig = *state;
    start_small(rig);
    rig->job.n_tenants = 1;
    assert_false(run(rig));
    assert_failed_harmlessly(rig, ERR_INTERNAL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_tenant_and_window_gets_a_block),
        TEST(deletions_and_the_cutoff_reach_their_tenant_only),
        TEST(a_damaged_or_missing_source_is_named),
        TEST(an_abandoned_job_stops),
        TEST(ranked_blocks_can_be_merged_into_plain_ones),
        TEST(a_refused_allocation_blames_no_source_and_leaks_nothing),
        TEST(a_failed_request_blames_no_source_and_completes_no_set),
        TEST(a_tenant_whose_deletions_are_unknown_is_not_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
