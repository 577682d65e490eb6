#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/hash.h"
#include "services/query-frontend/engine/instants.h"

#include <cmocka.h>

#define ARENA SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB)
#define HOUR ((struct time_range){NS_PER_HOUR, 2 * NS_PER_HOUR})

/* A process that reports `value` every `gap` seconds, from the second `first` of the hour on. */
static void add_run(struct cell_table *all, uint64_t process, int64_t first, int64_t gap, int count,
                    int64_t value)
{
    for (int64_t i = 0; i < count; i++) {
        struct snapshot snapshot = {{NS_PER_HOUR + (first + i * gap) * NS_PER_SECOND, process},
                                    process,
                                    value,
                                    value,
                                    .weight_ms = (uint32_t)gap * 1000};
        assert_true(VEC_PUSH(all->arena, &all->snapshots, snapshot));
    }
}

/* The value of one step, when the hour is taken in slices of `slice_ns`. */
static int64_t value_of(const struct cell_table *all, bool peak, int64_t step_ns, uint32_t step,
                        int64_t slice_ns)
{
    ARENA;
    struct cell_table cells, found;
    struct instants instants;
    assert_true(cell_table_init(&cells, &arena) &&
                instants_init(&instants, grid_make(HOUR, 0, step_ns), peak, &cells));
    for (int64_t to_ns = HOUR.to_ns; to_ns > HOUR.from_ns; to_ns -= slice_ns) {
        struct time_range slice = {MAX(to_ns - slice_ns, HOUR.from_ns), to_ns};
        assert_true(cell_table_init(&found, &arena));
        VEC_EACH(snapshot, &all->snapshots)
            if (time_range_holds(instants_reach(slice), snapshot->profile.time_ns))
                assert_true(VEC_PUSH(&arena, &found.snapshots, *snapshot));
        assert_true(instants_add(&instants, slice, &found));
    }
    return (int64_t)cell_table_at(&cells, 0, step)->value;
}

static void a_process_that_has_ended_does_not_count_beside_its_replacement(void **state)
{
    ARENA;
    struct cell_table all;
    assert_true(cell_table_init(&all, &arena));
    add_run(&all, 1, 0, 15, 120, 100);
    add_run(&all, 2, 7, 15, 240, 100);
    add_run(&all, 3, 1790, 15, 120, 100);
    assert_int_equal(value_of(&all, true, 0, 0, NS_PER_HOUR), 200);
    assert_int_equal(value_of(&all, false, 0, 0, NS_PER_HOUR), 200);
    add_run(&all, 4, 600, 60, 3, 50);
    assert_int_equal(value_of(&all, true, 0, 0, NS_PER_HOUR), 250);
    assert_int_equal(value_of(&all, false, 0, 0, NS_PER_HOUR), 200);
}

static void slices_change_nothing(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        ARENA;
        struct cell_table all;
        assert_true(cell_table_init(&all, &arena));
        for (uint64_t process = 0; process < 8; process++) {
            uint64_t r = hash_u64(process, seed);
            add_run(&all, process, (int64_t)(r % 3600) - 300, 20 + (int64_t)(r / 3600 % 280),
                    1 + (int)(r >> 32 & 15), 1 + (int64_t)(r >> 40 & 1023));
        }
        int64_t step_ns = seed / 2 % 2 ? 20 * NS_PER_MINUTE : 0;
        for (uint32_t step = 0; step < (step_ns ? 3 : 1); step++)
            assert_int_equal(value_of(&all, seed % 2, step_ns, step, 7 * NS_PER_MINUTE),
                             value_of(&all, seed % 2, step_ns, step, NS_PER_HOUR));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_that_has_ended_does_not_count_beside_its_replacement),
        cmocka_unit_test(slices_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
