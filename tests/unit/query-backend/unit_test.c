/* What a unit does when things go wrong. tests/e2e/test_model.py checks its numbers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/bucket/bucket.h"
#include "common/profile/cell_table.h"
#include "common/profile/grouping.h"
#include "common/profile/stack_set.h"
#include "common/profile/tree_builder.h"
#include "tests/unit/support/shelf.h"

#include <cmocka.h>

#define TEXT(literal) ((ProtobufCBinaryData){sizeof(literal) - 1, (uint8_t *)(literal)})
#define ARENA SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB)

static struct arena lasting;
static struct world world;
static struct shelf shelf;

static int set_up(void **state)
{
    struct err err;
    lasting = arena_with_limit(GIB);
    world = (struct world){&lasting, 1, 2 * NS_PER_HOUR};
    world_push(&world, 300);
    assert_true(world_merge(&world, 0, world.refs.count, GIB, SIZE_MAX, &err));
    world_push(&world, 5);
    shelf_fill(&shelf, &world);
    return 0;
}

static int tear_down(void **state)
{
    shelf_remove(&shelf);
    arena_release(&lasting);
    return 0;
}

static Backend__Query query_of(Backend__Kind kind, int type)
{
    Backend__Query query = BACKEND__QUERY__INIT;
    query.kind = kind;
    query.type = (ProtobufCBinaryData){strlen(world_types[type]), (uint8_t *)world_types[type]};
    query.to = INT64_MAX;
    return query;
}

static struct bytes run(struct arena *arena, Backend__Query *query)
{
    struct bytes answer;
    struct err err;
    if (!shelf_run(&shelf, query, &(struct unit){0}, arena, &answer, &err))
        fail_msg("%s", err.message);
    return answer;
}

static struct tree run_tree(struct arena *arena, Backend__Query *query)
{
    struct tree_builder builder;
    struct tree tree = {0};
    struct err err;
    assert_true(tree_builder_init(&builder, arena) &&
                tree_builder_merge(&builder, run(arena, query), &err) &&
                tree_builder_finish(&builder, 0, arena, &tree, &err));
    return tree;
}

static int64_t expected_total(void)
{
    struct scan_query query = world_query(&world, world_types[1], "{}", TIME_RANGE_ALL, 0);
    return world_expect(&world, &query).total;
}

static void every_grouping_and_whole_stacks_have_the_same_total(void **state)
{
    ARENA;
    Backend__Query query = query_of(BACKEND__KIND__KIND_TREE, 1);
    query.hide = TEXT("^a$");
    struct tree by_function = run_tree(&arena, &query);
    for (query.grouping = 0; query.grouping <= GROUP_BY_BINARY; query.grouping++)
        assert_int_equal(run_tree(&arena, &query).nodes[0].total, expected_total());

    query.grouping = 0;
    query.kind = BACKEND__KIND__KIND_STACKS;
    struct stack_builder builder;
    struct stack_set set;
    struct tree tree = {0};
    struct err err;
    assert_true(stack_builder_init(&builder, &arena) &&
                stack_builder_merge(&builder, run(&arena, &query), &err) &&
                stack_builder_finish(&builder, 0, &arena, &set, &err) &&
                stack_set_tree(&arena, &set, &tree, &err));
    assert_int_equal(tree.node_count, by_function.node_count);
    assert_memory_equal(tree.nodes, by_function.nodes, tree.node_count * sizeof *tree.nodes);

    assert_true(stack_set_truncate(&set, 10, &err) && stack_set_tree(&arena, &set, &tree, &err));
    assert_in_range(tree.node_count, 2, by_function.node_count / 2);
    assert_int_equal(tree.nodes[0].total, expected_total());
}

static void a_call_site_keeps_the_stacks_that_begin_with_it(void **state)
{
    ARENA;
    Backend__Query query = query_of(BACKEND__KIND__KIND_TREE, 0);
    query.call_site = (ProtobufCBinaryData[]){TEXT("a"), TEXT("main")};
    query.n_call_site = 2;
    int64_t expected = 0;
    VEC_EACH(profile, &world.profiles)
        for (const struct plain_sample *s = profile->samples; s < profile->samples + profile->count;
             s++)
            if (!profile->heap && s->depth >= 2 && s->names[0] == 4 && s->names[1] == 0)
                expected += s->values[0];
    struct tree tree = run_tree(&arena, &query);
    assert_true(expected > 0 && tree.node_count > 3);
    assert_int_equal(tree.nodes[0].total, expected);
    assert_int_equal(tree.nodes[2].total, expected);
}

static void spans_as_events_and_as_a_filter_agree(void **state)
{
    ARENA;
    int64_t expected = 0, listed = 0;
    VEC_EACH(profile, &world.profiles)
        for (unsigned i = 0; !profile->heap && i < profile->count; i++)
            expected += profile->samples[i].span == 2 ? profile->samples[i].values[0] : 0;
    Backend__Query query = query_of(BACKEND__KIND__KIND_EVENTS, 0);
    query.events = BACKEND__EVENTS__EVENTS_SPANS;
    struct cell_table table;
    struct err err;
    assert_true(cell_table_init(&table, &arena) &&
                cell_table_merge(&table, run(&arena, &query), 1, &err));
    VEC_EACH(event, &table.events)
        listed += event->span.bytes[0] == 2 ? event->value : 0;
    assert_true(expected > 0);
    assert_int_equal(listed, expected);

    query = query_of(BACKEND__KIND__KIND_TREE, 0);
    query.span_ids = TEXT("\x09\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0");
    assert_int_equal(run_tree(&arena, &query).nodes[0].total, expected);
}

static void fail_each_allocation(Backend__Query query)
{
    ARENA;
    struct bytes expected = run(&arena, &query);
    for (long count = 0;; count++) {
        SCOPED_ARENA struct arena own = arena_with_limit(MIB);
        struct bytes answer;
        struct err err;
        arena_fail_after(count);
        bool ok = shelf_run(&shelf, &query, &(struct unit){0}, &own, &answer, &err);
        bool injected = arena_fail_after(-1) < 0;
        if (ok)
            assert_true(bytes_equal(answer, expected));
        else if (err.code != ERR_OVERLOADED)
            fail_msg("allocation %ld: %s", count, err.message);
        if (!injected)
            return;
    }
}

static void a_refused_allocation_never_gives_a_smaller_answer(void **state)
{
    ProtobufCBinaryData names[] = {TEXT("route"), TEXT("pod")};
    Backend__Query query = query_of(BACKEND__KIND__KIND_STACKS, 1);
    fail_each_allocation(query);
    query = query_of(BACKEND__KIND__KIND_TREE, 3);
    query.aggregation = BACKEND__AGGREGATION__AGGREGATION_MEAN;
    fail_each_allocation(query);
    for (Backend__Kind kind = BACKEND__KIND__KIND_TREE; kind <= BACKEND__KIND__KIND_LABEL_SETS;
         kind++) {
        query = query_of(kind, 1);
        query.group_by = names;
        query.n_group_by = COUNT_OF(names);
        query.ignore = TEXT("gc");
        query.events = BACKEND__EVENTS__EVENTS_SPANS;
        if (kind != BACKEND__KIND__KIND_STACKS)
            fail_each_allocation(query);
    }
}

static void a_canceled_unit_reads_nothing(void **state)
{
    ARENA;
    Backend__Query query = query_of(BACKEND__KIND__KIND_TREE, 1);
    atomic_bool canceled = true;
    struct unit unit = {.reads.canceled = &canceled};
    struct bytes answer;
    struct err err;
    assert_false(shelf_run(&shelf, &query, &unit, &arena, &answer, &err));
    assert_int_equal(err.code, ERR_CANCELED);
    assert_int_equal(unit.reads.bucket_reads, 0);
}

static void damage_is_named_and_does_not_stay_in_the_cache(void **state)
{
    ARENA;
    const char *key = shelf.part.sources[0]->key;
    Backend__Query query = query_of(BACKEND__KIND__KIND_TREE, 1);
    struct bytes good = run(&arena, &query), object = world_object(world.refs.items), bad, answer;
    struct unit unit = {.reads.cache = page_cache_new(MIB)};
    struct err err;

    assert_true(bucket_delete(shelf.bucket, key, 0, &err));
    assert_false(shelf_run(&shelf, &query, &unit, &arena, &answer, &err));
    assert_string_equal(unit.reads.missing_key, key);

    assert_true(arena_copy(&arena, object, &bad));
    ((uint8_t *)bad.data)[20] ^= 1;
    assert_true(bucket_put(shelf.bucket, key, bad, 0, &err));
    assert_false(shelf_run(&shelf, &query, &unit, &arena, &answer, &err));
    assert_int_equal(err.code, ERR_CORRUPT);
    assert_non_null(strstr(err.message, key));

    assert_true(bucket_put(shelf.bucket, key, object, 0, &err));
    page_cache_put(unit.reads.cache, key, 0, bytes_slice(bad, 0, READ_PIECE_BYTES));
    assert_true(shelf_run(&shelf, &query, &unit, &arena, &answer, &err));
    assert_true(bytes_equal(answer, good));

    for (int warm = 0; warm < 2; warm++) {
        unit.reads.bucket_reads = 0;
        assert_true(shelf_run(&shelf, &query, &unit, &arena, &answer, &err));
        assert_true(bytes_equal(answer, good));
        assert_int_equal(unit.reads.bucket_reads == 0, warm);
    }
    page_cache_free(unit.reads.cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_grouping_and_whole_stacks_have_the_same_total),
        cmocka_unit_test(a_call_site_keeps_the_stacks_that_begin_with_it),
        cmocka_unit_test(spans_as_events_and_as_a_filter_agree),
        cmocka_unit_test(a_refused_allocation_never_gives_a_smaller_answer),
        cmocka_unit_test(a_canceled_unit_reads_nothing),
        cmocka_unit_test(damage_is_named_and_does_not_stay_in_the_cache),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
