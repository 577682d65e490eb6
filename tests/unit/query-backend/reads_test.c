/* Ranged reads, and the cache behind them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/bucket/bucket.h"
#include "tests/unit/support/shelf.h"

#include <cmocka.h>

#define OBJECT_BYTES (MIB / 2)

static void any_range_reads_right_through_any_cache(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(8 * MIB);
    struct world world = {&arena};
    struct shelf shelf;
    struct err err;
    shelf_fill(&shelf, &world);
    uint8_t *object = arena_alloc(&arena, OBJECT_BYTES);
    for (size_t i = 0; i < OBJECT_BYTES; i++)
        object[i] = (uint8_t)world_random(&world, 256);
    assert_true(bucket_put(shelf.bucket, "key", (struct bytes){object, OBJECT_BYTES}, 0, &err));
    Stored__Dataset where = {.offset = 1000, .size = OBJECT_BYTES - 3000};

    const size_t limits[] = {0, 10, 3 * READ_PIECE_BYTES, 2 * OBJECT_BYTES};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct reads reads = {shelf.bucket, i ? page_cache_new(limits[i]) : NULL, NULL, INT64_MAX};
        struct object_source source;
        struct bytes got;
        assert_true(reads_source(&reads, &arena, "key", &where, &source));
        for (int round = 0; round < 400; round++) {
            SCOPED_ARENA struct arena own = arena_child(&arena);
            uint64_t from = world_random(&world, where.size), left = where.size - from;
            uint64_t size =
                round % 9 ? world_random(&world, round % 2 ? left : MIN(left, 99)) : left;
            assert_true(source.read(source.context, &own, 1000 + from, size, &got, &err));
            assert_true(bytes_equal(got, (struct bytes){object + 1000 + from, size}));
            assert_true(!reads.cache || page_cache_bytes(reads.cache) <= limits[i]);
        }
        assert_true(reads.bucket_reads <= (limits[i] > OBJECT_BYTES ? 8 : 400));
        assert_false(source.read(source.context, &arena, 999, 1, &got, &err));
        assert_false(source.read(source.context, &arena, 1001, where.size, &got, &err));
        assert_int_equal(err.code, ERR_CORRUPT);
        page_cache_free(reads.cache);
    }
    shelf_remove(&shelf);
}

static void opening_one_dataset_fetches_the_next_ones(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(8 * MIB);
    struct shelf shelf;
    struct err err;
    shelf_fill(&shelf, &(struct world){&arena});
    static const char *const keys[] = {"a", "b", "c", "missing", "e"};
    struct object_source sources[COUNT_OF(keys)];
    struct reads reads = {shelf.bucket, page_cache_new(MIB), NULL, INT64_MAX, 2 * 100};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        uint8_t object[100] = {[99] = (uint8_t)i};
        assert_true(i == 3 ||
                    bucket_put(shelf.bucket, keys[i], (struct bytes){object, 100}, 0, &err));
        Stored__Dataset where = {.size = 100, .head_size = 10};
        assert_true(reads_source(&reads, &arena, keys[i], &where, &sources[i]));
        reads_expect(&reads, &sources[i]);
    }

    /* Two fit at a time. Only the read that needs the missing one fails. */
    const uint64_t requests[] = {2, 2, 3, 4, 5};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct bytes got;
        assert_null(i <= 3 ? reads.missing_key : NULL);
        bool ok = sources[i].read(sources[i].context, &arena, 99, 1, &got, &err);
        assert_true(i == 3 ? !ok && err.code == ERR_NOT_FOUND : ok && got.data[0] == i);
        assert_int_equal(reads.bucket_reads, requests[i]);
    }
    page_cache_free(reads.cache);
    shelf_remove(&shelf);
}

static void the_least_recently_used_piece_goes_first(void **state)
{
    static uint8_t piece[10000];
    uint8_t byte;
    struct page_cache *cache = page_cache_new(25000);
    page_cache_put(cache, "a", 0, (struct bytes){piece, sizeof piece});
    page_cache_put(cache, "b", 0, (struct bytes){piece, sizeof piece});
    assert_true(page_cache_get(cache, "a", 0, 9999, 1, &byte));
    assert_false(page_cache_get(cache, "a", 0, 10000, 1, &byte));
    page_cache_put(cache, "a", 10000, (struct bytes){piece, sizeof piece});
    assert_false(page_cache_get(cache, "b", 0, 0, 1, &byte));
    assert_true(page_cache_get(cache, "a", 0, 0, 1, &byte));
    page_cache_forget(cache, "a");
    assert_int_equal(page_cache_bytes(cache), 0);
    page_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_range_reads_right_through_any_cache),
        cmocka_unit_test(opening_one_dataset_fetches_the_next_ones),
        cmocka_unit_test(the_least_recently_used_piece_goes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
