#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/grid.h"

#include <cmocka.h>

#define RANGE(from, to) ((struct time_range){(from)*NS_PER_MS, (to)*NS_PER_MS})

static void the_origin_may_be_anywhere(void **state)
{
    const int64_t origins[] = {5, -95, 105, INT64_MAX - 2, INT64_MIN + 3};
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        struct grid grid = grid_make((struct time_range){22, 46}, origins[i], 10);
        assert_int_equal(grid_step_count(&grid), 4);
        assert_int_equal(grid_step_time(&grid, 0), 15);
        assert_int_equal(grid_step_at(&grid, 25), 1);
        assert_int_equal(grid_step_range(&grid, 0).from_ns, 22);
        assert_int_equal(grid_step_range(&grid, 3).to_ns, 46);
        assert_true(grid_holds_in_one_step(&grid, (struct time_range){25, 35}));
        assert_false(grid_holds_in_one_step(&grid, (struct time_range){25, 36}));
        assert_false(grid_holds_in_one_step(&grid, (struct time_range){21, 23}));
    }
}

static void extremes_do_not_overflow(void **state)
{
    struct grid grid = grid_make(TIME_RANGE_ALL, 1, INT64_MAX);
    assert_int_equal(grid_step_count(&grid), 2);
    assert_true(grid_step_range(&grid, 1).to_ns == GRID_LAST_NS);
    grid = grid_make((struct time_range){9, 3}, 0, 0);
    assert_int_equal(grid_step_count(&grid), 0);
    assert_true(time_range_covers(time_range_widen(TIME_RANGE_ALL, NS_PER_DAY), TIME_RANGE_ALL));
}

static void time_that_is_covered_twice_counts_once(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(256 * KIB);
    struct coverage coverage = {.arena = &arena};
    for (int64_t i = 0; i < 100000; i++)
        assert_true(coverage_add(&coverage, RANGE(i * 7 % 100 * 10, i * 7 % 100 * 10 + 4)));
    assert_true(coverage_add(&coverage, RANGE(2, 12)));
    coverage_tidy(&coverage);
    assert_int_equal(coverage_ms(&coverage, RANGE(0, 1000)), 406);
    assert_int_equal(coverage_ms(&coverage, RANGE(13, 22)), 3);
    assert_int_equal(coverage_ms(&coverage, RANGE(994, 2000)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_origin_may_be_anywhere),
        cmocka_unit_test(extremes_do_not_overflow),
        cmocka_unit_test(time_that_is_covered_twice_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
