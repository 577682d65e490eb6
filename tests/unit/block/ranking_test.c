/* The bit code of ranked rows. storage_test.c holds whole datasets to the model. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/block/ranking.h"

#include <cmocka.h>

/* A huge band, an empty one, and two small ones. */
static const struct ranking ranking = {4, {0, 2000000000, 2000000000, 2000000200, 2000000203}};

struct coded {
    struct buffer counts;
    struct buffer gaps;
};

static bool read_back(const struct coded *coded, size_t gap_bytes, size_t count, uint32_t *ranks)
{
    struct reader counts = reader_of(buffer_bytes(&coded->counts));
    struct reader gaps = reader_of(bytes_slice(buffer_bytes(&coded->gaps), 0, gap_bytes));
    return ranks_read(&ranking, (struct rank_streams){&counts, &gaps}, count, ranks) &&
           !reader_left(&counts) && !reader_left(&gaps);
}

/* Gives the size of the gaps. */
static size_t assert_survives(const uint32_t *ranks, size_t count)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct coded coded = {{&arena}, {&arena}};
    uint32_t *read = ARENA_ARRAY(&arena, uint32_t, count + 1);
    ranks_write(&ranking, ranks, count, &coded.counts, &coded.gaps);
    assert_true(read_back(&coded, SIZE_MAX, count, read));
    assert_memory_equal(read, ranks, count * sizeof *ranks);
    assert_true(read_back(&coded, SIZE_MAX, count, NULL));
    assert_false(read_back(&coded, coded.gaps.size - 1, count, read));
    assert_false(read_back(&coded, SIZE_MAX, count + 1, read));
    return coded.gaps.size;
}

static void the_edges_of_bands_survive(void **state)
{
    assert_survives((uint32_t[]){0}, 1);
    assert_survives((uint32_t[]){1999999999}, 1);
    assert_survives((uint32_t[]){0, 1999999999, 2000000000, 2000000199, 2000000200, 2000000202}, 6);
    assert_survives((uint32_t[]){7, 7, 2000000202, 2000000202, 2000000202, 2000000202}, 6);
}

static void a_gap_far_above_the_mean_survives(void **state)
{
    uint32_t ranks[1000];
    for (uint32_t i = 0; i < COUNT_OF(ranks); i++)
        ranks[i] = i + 1 < COUNT_OF(ranks) ? i : 1999999999;
    assert_survives(ranks, COUNT_OF(ranks));
}

static void a_full_band_takes_a_bit_for_each_stack(void **state)
{
    uint32_t ranks[200];
    for (uint32_t i = 0; i < COUNT_OF(ranks); i++)
        ranks[i] = 2000000000 + i;
    assert_int_equal(assert_survives(ranks, COUNT_OF(ranks)), 25);
}

static void a_gap_cannot_leave_its_band(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct coded coded = {{&arena}, {&arena}};
    uint32_t rank = 2000000202;
    ranks_write(&ranking, &rank, 1, &coded.counts, &coded.gaps);
    assert_int_equal(coded.gaps.data[0], 4);
    coded.gaps.data[0] = 8;
    assert_false(read_back(&coded, SIZE_MAX, 1, &rank));
}

static void the_greatest_count_is_refused_like_any_other(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct coded coded = {{&arena}, {&arena}};
    uint32_t ranks[32] = {0};
    ranks_write(&ranking, ranks, 1, &coded.counts, &coded.gaps);
    assert_false(read_back(&coded, SIZE_MAX, UINT32_MAX, ranks));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_edges_of_bands_survive),
        cmocka_unit_test(a_gap_far_above_the_mean_survives),
        cmocka_unit_test(a_full_band_takes_a_bit_for_each_stack),
        cmocka_unit_test(a_gap_cannot_leave_its_band),
        cmocka_unit_test(the_greatest_count_is_refused_like_any_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
