/* Encoding, merging and scanning, held to a naive model. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/block/verify.h"
#include "tests/unit/support/world.h"

#include <cmocka.h>

#define WORLD(name, seed, span)                                     \
    SCOPED_ARENA struct arena name##_arena = arena_with_limit(GIB); \
    struct world name = {&name##_arena, (uint64_t)(seed) << 32, span}

static const char *const selectors[] = {
    "{}",
    "{service_name=\"shop\"}",
    "{version=\"2\"}",
    "{pod=\"1\"}",
    "{pod=~\"1|3\", version=\"1\"}",
    "{route=\"1\"}",
    "{route!=\"2\", version=\"2\"}",
    "{route=\"\", pod!=\"2\"}",
    "{__type__=~\"cpu|inuse_space\", pod=\"2\"}",
    "{__type__=\"samples\", route=\"2\"}",
};

static struct time_range random_range(struct world *w)
{
    int64_t step_ns = world_random(w, 2) ? NS_PER_HOUR : NS_PER_MINUTE;
    int64_t from = (int64_t)world_random(w, w->span_ns / step_ns);
    int64_t to = from + 1 + (int64_t)world_random(w, w->span_ns / step_ns - from);
    return (struct time_range){WORLD_START_NS + from * step_ns, WORLD_START_NS + to * step_ns};
}

static struct scan_stats assert_answers(struct world *w, struct scan_query query)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct answer expected = world_expect(w, &query);
    struct answer got;
    struct scan_stats stats = {0};
    struct err err;
    if (!world_scan(&arena, w->refs.items, w->refs.count, &query, &got, &stats, &err))
        fail_msg("%s", err.message);
    assert_int_equal(got.total, expected.total);
    assert_int_equal(got.fingerprint, expected.fingerprint);
    assert_int_equal(arena.held_bytes, 0);
    return stats;
}

static struct scan_stats ask(struct world *w, size_t type, const char *selector, unsigned needs)
{
    return assert_answers(w, world_query(w, world_types[type], selector, TIME_RANGE_ALL, needs));
}

static struct scan_stats ask_at_random(struct world *w)
{
    static const unsigned needs[] = {0, SCAN_SAMPLES, SCAN_SAMPLES, SCAN_LABEL_SETS,
                                     SCAN_VARIANTS | SCAN_EXTRAS | SCAN_LABEL_SETS};
    size_t type = world_random(w, 4);
    return assert_answers(w, world_query(w, world_types[type],
                                         selectors[world_random(w, COUNT_OF(selectors))],
                                         world_random(w, 2) ? TIME_RANGE_ALL : random_range(w),
                                         needs[world_random(w, COUNT_OF(needs))] |
                                             (type == 3 && world_random(w, 4) ? SCAN_WEIGHTS : 0)));
}

static bool verify(struct bytes object, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct object_source source = object_in_memory("the/key", &object);
    struct object_report report;
    return verify_object(&arena, &source, object.size, &report, err);
}

static void merge(struct world *w, size_t first, size_t count, size_t memory_bytes,
                  size_t cap_bytes)
{
    struct err err;
    if (!world_merge(w, first, count, memory_bytes, cap_bytes, &err))
        fail_msg("%s", err.message);
    VEC_EACH(ref, &w->refs)
        if (!verify(world_object(ref), &err))
            fail_msg("%s", err.message);
}

static void merge_all(struct world *w)
{
    merge(w, 0, w->refs.count, 64 * MIB, SIZE_MAX);
}

static void random_histories_answer_as_the_model_does(void **state)
{
    uint64_t sums = 0;
    uint64_t duplicates = 0;
    size_t rankings = 0;
    for (int seed = 0; seed < 12; seed++) {
        WORLD(w, seed, (1 + seed % 3) * NS_PER_HOUR);
        world_push(&w, 150);
        for (int step = 0; step < 16; step++) {
            size_t first = world_random(&w, 2) ? 0 : world_random(&w, w.refs.count);
            uint64_t action = world_random(&w, 10);
            if (action < 3)
                world_push(&w, 1 + world_random(&w, 40));
            else if (action < 5)
                world_retry(&w, 1 + world_random(&w, 3));
            else if (action < 6)
                world_delete(&w, selectors[3 + world_random(&w, COUNT_OF(selectors) - 3)],
                             random_range(&w));
            else
                merge(&w, first, 1 + world_random(&w, w.refs.count - first), 64 * MIB,
                      action == 9 ? 8 * KIB : SIZE_MAX);
            rankings += world_rankings(&w);
            for (int i = 0; i < 12; i++) {
                struct scan_stats stats = ask_at_random(&w);
                sums += stats.sums;
                duplicates += stats.duplicates;
            }
        }
    }
    assert_true(sums > 200 && duplicates > 200 && rankings > 50);
}

static void a_long_query_reads_sums_and_no_rows(void **state)
{
    WORLD(w, 1, 4 * NS_PER_HOUR);
    world_push(&w, 2000);
    merge_all(&w);
    static const char *const served[] = {"{}", "{version=\"1\"}", "{pod=\"2\"}", "{route=\"1\"}"};
    for (size_t i = 0; i < COUNT_OF(served); i++) {
        struct scan_query query = world_query(&w, world_types[1], served[i], TIME_RANGE_ALL, 1);
        struct err err;
        assert_true(selector_add(w.arena, &query.selector, LABEL_SERVICE, MATCH_EQUAL,
                                 BYTES("shop"), &err));
        struct scan_stats stats = assert_answers(&w, query);
        assert_int_equal(stats.rows, 0);
        assert_in_range(stats.sums, 1, 2);
    }
    struct time_range hours = {WORLD_START_NS + NS_PER_HOUR, WORLD_START_NS + 3 * NS_PER_HOUR};
    struct scan_stats stats =
        assert_answers(&w, world_query(&w, world_types[1], selectors[1], hours, SCAN_SAMPLES));
    assert_int_equal(stats.rows, 0);
}

static void a_retry_of_summed_rows_counts_once(void **state)
{
    WORLD(w, 2, 2 * NS_PER_HOUR);
    world_push(&w, 600);
    merge_all(&w);
    world_retry(&w, 30);
    struct scan_stats stats = ask(&w, 1, selectors[1], SCAN_SAMPLES);
    assert_true(stats.duplicates > 0);
    assert_int_equal(stats.rows, 0);

    /* Now both sides have sums. */
    world_retry(&w, 600);
    merge(&w, 2, w.refs.count - 2, 64 * MIB, SIZE_MAX);
    ask(&w, 1, "{}", SCAN_SAMPLES);
    merge_all(&w);
    assert_int_equal(ask(&w, 1, "{}", SCAN_SAMPLES).duplicates, 0);
}

/* Returns whether it was split. */
static bool merge_few_within(size_t memory_bytes)
{
    WORLD(w, 3, 6 * NS_PER_HOUR);
    world_push(&w, 1500);
    world_retry(&w, 100);
    merge(&w, 0, w.refs.count, memory_bytes, SIZE_MAX);
    VEC_EACH(a, &w.refs)
        VEC_EACH(b, &w.refs)
            assert_true(a == b || strcmp(a->where->service, b->where->service) != 0 ||
                        !time_range_overlaps(dataset_ref_range(a), dataset_ref_range(b)));
    for (int i = 0; i < 20; i++)
        assert_int_equal(ask_at_random(&w).duplicates, 0);
    return w.refs.count > 2;
}

static void a_merge_without_room_splits_by_time(void **state)
{
    for (size_t memory_bytes = 2 * MIB; !merge_few_within(memory_bytes);)
        memory_bytes -= memory_bytes / 4;
}

static void many_sources_that_span_the_same_time_split_by_sources(void **state)
{
    WORLD(w, 3, 3 * NS_PER_HOUR);
    for (int i = 0; i < 100; i++)
        world_push(&w, 6);
    world_retry(&w, 100);
    merge(&w, 0, w.refs.count, 700 * KIB, SIZE_MAX);
    assert_in_range(w.refs.count, 3, 40);
    uint64_t duplicates = 0;
    for (int i = 0; i < 20; i++)
        duplicates += ask_at_random(&w).duplicates;
    assert_true(duplicates > 0);
}

static void one_crowded_instant_splits_by_sources(void **state)
{
    WORLD(w, 4, NS_PER_MINUTE);
    for (int i = 0; i < 60; i++)
        world_push(&w, 1);
    world_retry(&w, 1);
    merge(&w, 0, w.refs.count, 64 * MIB, KIB);
    assert_in_range(w.refs.count, 5, 60);
    for (size_t type = 0; type < 4; type++)
        ask(&w, type, "{}", SCAN_VARIANTS);
}

static bool count_listing(void *context, const struct scan_listing *listing, struct err *err)
{
    ++*(size_t *)context;
    return true;
}

static size_t listings(struct world *w, const char *selector, struct time_range range)
{
    struct scan_query query = world_query(w, "", selector, range, 0);
    size_t count = 0;
    struct err err;
    assert_true(
        scan_labels(w->arena, w->refs.items, w->refs.count, &query, count_listing, &count, &err));
    return count;
}

static void a_series_is_listed_only_where_it_has_rows(void **state)
{
    WORLD(w, 5, 2 * NS_PER_HOUR);
    world_push(&w, 100);
    merge_all(&w);
    for (int64_t minute = 0; minute < 120; minute++) {
        struct time_range range = {WORLD_START_NS + minute * NS_PER_MINUTE,
                                   WORLD_START_NS + (minute + 1) * NS_PER_MINUTE};
        bool present = false;
        VEC_EACH(profile, &w.profiles)
            present |= profile->pod == 0 && time_range_holds(range, profile->time_ns);
        assert_int_equal(listings(&w, "{pod=\"1\"}", range) > 0, present);
    }
}

static void what_is_deleted_is_hidden_and_then_leaves_no_trace(void **state)
{
    WORLD(w, 6, NS_PER_HOUR);
    struct plain_profile profile = {.time_ns = WORLD_START_NS, .count = 2};
    profile.samples[0] = (struct plain_sample){1, {0}, .values = {1, 1}};
    profile.samples[1] = (struct plain_sample){1, {2}, .route = 1, .values = {1, 1}};
    assert_true(VEC_PUSH(w.arena, &w.profiles, profile));
    world_store(&w, (size_t[]){0}, 1);
    assert_true(bytes_find(world_object(w.refs.items), BYTES("gcDrain")) != SIZE_MAX);
    assert_int_equal(listings(&w, "{route=\"1\"}", TIME_RANGE_ALL), 2);

    world_delete(&w, "{route=\"1\"}", (struct time_range){0, WORLD_START_NS + 1});
    assert_int_equal(listings(&w, "{route=\"1\"}", TIME_RANGE_ALL), 0);
    merge_all(&w);
    ask(&w, 0, "{}", SCAN_LABEL_SETS);
    struct dataset dataset;
    struct stack_table table;
    struct err err;
    assert_true(dataset_open(w.arena, &w.refs.items->source, w.refs.items->where, &dataset, &err));
    assert_true(dataset_load_stacks(w.arena, &dataset, true, &table, &err));
    assert_int_equal(dataset.label_sets.count, 1);
    assert_int_equal(table.string_count, 2);
    assert_true(bytes_equal(table.strings[1], BYTES("main")));

    world_delete(&w, "{pod=\"1\"}", (struct time_range){0, WORLD_START_NS + 1});
    merge_all(&w);
    assert_int_equal(w.refs.count, 0);
}

static void no_flipped_bit_changes_an_answer(void **state)
{
    WORLD(w, 7, 2 * NS_PER_HOUR);
    world_push(&w, 24);
    world_repeat_largest(&w, 30);
    merge_all(&w);
    assert_true(world_rankings(&w) > 0);
    struct scan_query query = world_query(&w, world_types[1], "{}", TIME_RANGE_ALL, SCAN_SAMPLES);
    struct answer expected = world_expect(&w, &query);
    struct bytes object = world_object(w.refs.items);
    for (size_t at = 0; at < object.size; at++) {
        ((uint8_t *)object.data)[at] ^= 1 << at % 8;
        struct answer got;
        struct scan_stats stats = {0};
        struct err err;
        if (world_scan(w.arena, w.refs.items, w.refs.count, &query, &got, &stats, &err)) {
            assert_int_equal(got.fingerprint, expected.fingerprint);
        } else {
            assert_int_equal(err.code, ERR_CORRUPT);
            assert_non_null(strstr(err.message, "the/key"));
        }
        assert_false(verify(object, &err));
        assert_int_equal(err.code, ERR_CORRUPT);
        ((uint8_t *)object.data)[at] ^= 1 << at % 8;
    }
}

static void a_refused_allocation_fails_and_never_answers_wrongly(void **state)
{
    WORLD(w, 8, 2 * NS_PER_HOUR);
    world_push(&w, 60);
    world_retry(&w, 5);
    world_delete(&w, "{route=\"1\"}", random_range(&w));
    struct err err;
    for (long count = 0;; count++) {
        arena_fail_after(count);
        bool ok = world_merge(&w, 0, w.refs.count, 64 * MIB, SIZE_MAX, &err);
        arena_fail_after(-1);
        if (ok)
            break;
        assert_int_equal(err.code, ERR_OVERLOADED);
    }
    world_retry(&w, 5);
    struct scan_query query =
        world_query(&w, world_types[3], "{}", TIME_RANGE_ALL, SCAN_SAMPLES | SCAN_WEIGHTS);
    struct answer expected = world_expect(&w, &query);
    for (long count = 0, left = -1; left < 0; count++) {
        struct answer got;
        struct scan_stats stats = {0};
        arena_fail_after(count);
        bool ok = world_scan(w.arena, w.refs.items, w.refs.count, &query, &got, &stats, &err);
        left = arena_fail_after(-1);
        assert_true(ok ? got.fingerprint == expected.fingerprint : err.code == ERR_OVERLOADED);
    }
}

static void rows_too_large_to_add_up_get_no_sum(void **state)
{
    WORLD(w, 9, NS_PER_HOUR);
    size_t indexes[20];
    for (size_t i = 0; i < COUNT_OF(indexes); i++) {
        struct plain_profile profile = {.time_ns = WORLD_START_NS, .identity = i, .count = 1};
        profile.samples[0] = (struct plain_sample){.depth = 1, .values = {1, INT64_MAX / 2}};
        assert_true(VEC_PUSH(w.arena, &w.profiles, profile));
        indexes[i] = i;
    }
    world_store(&w, indexes, COUNT_OF(indexes));
    merge_all(&w);
    struct scan_stats stats = ask(&w, 0, "{}", SCAN_SAMPLES);
    assert_int_equal(stats.sums, 0);
    assert_int_equal(stats.rows, COUNT_OF(indexes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_histories_answer_as_the_model_does),
        cmocka_unit_test(a_long_query_reads_sums_and_no_rows),
        cmocka_unit_test(a_retry_of_summed_rows_counts_once),
        cmocka_unit_test(a_merge_without_room_splits_by_time),
        cmocka_unit_test(many_sources_that_span_the_same_time_split_by_sources),
        cmocka_unit_test(one_crowded_instant_splits_by_sources),
        cmocka_unit_test(a_series_is_listed_only_where_it_has_rows),
        cmocka_unit_test(what_is_deleted_is_hidden_and_then_leaves_no_trace),
        cmocka_unit_test(no_flipped_bit_changes_an_answer),
        cmocka_unit_test(a_refused_allocation_fails_and_never_answers_wrongly),
        cmocka_unit_test(rows_too_large_to_add_up_get_no_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
