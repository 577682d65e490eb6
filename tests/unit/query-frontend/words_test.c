#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/amount.h"
#include "services/query-frontend/v1/near.h"
#include "services/query-frontend/v1/steps.h"
#include "services/query-frontend/v1/type_names.h"

#include <cmocka.h>

#define LIST(...)                                            \
    ((struct text_list){(const struct bytes[]){__VA_ARGS__}, \
                        COUNT_OF(((const struct bytes[]){__VA_ARGS__}))})
#define assert_text(got, wanted) assert_true(bytes_equal(got, wanted))

#define BLOCK_COUNT BYTES("block:contentions:count:contentions:count")
#define BLOCK_DELAY BYTES("block:delay:nanoseconds:contentions:count")
#define ALLOCATED BYTES("memory:alloc_space:bytes:space:bytes")
#define HEAP BYTES("memory:inuse_space:bytes:space:bytes")
#define JAVA_LIVE BYTES("memory:live:count:objects:count")
#define MUTEX_COUNT BYTES("mutex:contentions:count:contentions:count")
#define MUTEX_DELAY BYTES("mutex:delay:nanoseconds:contentions:count")
#define BARE_CPU BYTES("process_cpu:cpu:nanoseconds::")
#define CPU BYTES("process_cpu:cpu:nanoseconds:cpu:nanoseconds")
#define SAMPLES BYTES("process_cpu:samples:count:cpu:nanoseconds")
#define NODE_CPU BYTES("wall:cpu:nanoseconds:wall:nanoseconds")
#define WALL BYTES("wall:wall:nanoseconds:wall:nanoseconds")
#define EVERY_TYPE                                                                                 \
    LIST(BLOCK_COUNT, BLOCK_DELAY, ALLOCATED, HEAP, JAVA_LIVE, MUTEX_COUNT, MUTEX_DELAY, BARE_CPU, \
         CPU, SAMPLES, NODE_CPU, WALL)

static void a_short_name_means_the_best_type_at_hand(void **state)
{
    assert_text(type_name_choose(BYTES("cpu"), EVERY_TYPE), CPU);
    assert_text(type_name_choose(BYTES("cpu"), LIST(SAMPLES, NODE_CPU)), NODE_CPU);
    assert_text(type_name_choose(BYTES("cpu"), LIST(SAMPLES, WALL)), SAMPLES);
    assert_text(type_name_choose(BYTES("wall"), EVERY_TYPE), WALL);
    assert_text(type_name_choose(BYTES("mutex"), EVERY_TYPE), MUTEX_DELAY);
    assert_text(type_name_choose(BYTES("mutex:contentions"), EVERY_TYPE), MUTEX_COUNT);
    assert_text(type_name_choose(BYTES("heap"), EVERY_TYPE), HEAP);
    assert_text(type_name_choose(BYTES("heap"), LIST(ALLOCATED, JAVA_LIVE)), JAVA_LIVE);
    assert_int_equal(type_name_choose(BYTES("memory"), LIST(ALLOCATED)).size, 0);
    assert_int_equal(type_name_choose(BYTES("mutex:cont"), EVERY_TYPE).size, 0);
}

static void no_name_means_cpu_or_else_what_there_is(void **state)
{
    assert_text(type_name_choose(BYTES(""), EVERY_TYPE), CPU);
    assert_text(type_name_choose(BYTES(""), LIST(ALLOCATED, HEAP)), HEAP);
    assert_text(type_name_choose(BYTES(""), LIST(MUTEX_COUNT, MUTEX_DELAY)), MUTEX_DELAY);
    assert_int_equal(type_name_choose(BYTES(""), (struct text_list){0}).size, 0);
}

static void a_type_that_fits_as_well_is_pointed_out(void **state)
{
    assert_text(type_name_rival(BYTES("delay"), EVERY_TYPE, BLOCK_DELAY), MUTEX_DELAY);
    assert_int_equal(type_name_rival(BYTES("cpu"), LIST(CPU, SAMPLES), CPU).size, 0);
    assert_int_equal(type_name_rival(BYTES("mutex"), EVERY_TYPE, MUTEX_DELAY).size, 0);
}

static void every_shortest_name_leads_back_to_its_type(void **state)
{
    struct text_list ids = EVERY_TYPE;
    for (size_t i = 0; i < ids.count; i++)
        assert_text(type_name_choose(type_name_shortest(ids.items[i], ids), ids), ids.items[i]);
    assert_text(type_name_shortest(CPU, ids), BYTES("cpu"));
    assert_text(type_name_shortest(MUTEX_DELAY, ids), BYTES("mutex"));
    assert_text(type_name_shortest(BLOCK_COUNT, ids), BYTES("block:contentions"));
}

static void slips_and_parts_are_near_and_others_are_not(void **state)
{
    struct text_list names = LIST(BYTES("billing"), BYTES("shop-worker"), BYTES("Shop"));
    struct near near = near_find(BYTES("shpo"), names);
    assert_int_equal(near.count, 2);
    assert_text(near.items[0], BYTES("Shop"));
    assert_text(near_find(BYTES("billing-api"), names).items[0], BYTES("billing"));
    assert_int_equal(near_find(BYTES("xyz"), names).count, 0);
    assert_int_equal(near_or_first(BYTES("xyz"), names).count, 3);

    near = near_find(BYTES("a"), LIST(BYTES("a666666"), BYTES("a55555"), BYTES("a4444"),
                                      BYTES("a333"), BYTES("a22"), BYTES("a1"), BYTES("a7777777")));
    assert_int_equal(near.count, NEAR_MOST);
    assert_text(near.items[0], BYTES("a1"));
    assert_text(near.items[NEAR_MOST - 1], BYTES("a55555"));
}

static void steps_cover_the_range_and_no_more(void **state)
{
    struct steps steps = steps_over((struct time_range){25, 50}, 10, true);
    assert_int_equal(steps.start_ns, 20);
    assert_int_equal(steps.count, 3);
    assert_int_equal(steps_over((struct time_range){25, 46}, 10, false).count, 3);
    assert_int_equal(steps_over((struct time_range){25, 25}, 10, true).count, 0);
    assert_int_equal(steps_over((struct time_range){0, INT64_MAX}, INT64_MAX, true).count, 1);

    assert_int_equal(steps_round((struct time_range){0, NS_PER_HOUR}, 120, 0), 30 * NS_PER_SECOND);
    assert_int_equal(steps_round((struct time_range){0, 30 * NS_PER_DAY}, 120, 0), 6 * NS_PER_HOUR);
    assert_int_equal(steps_round((struct time_range){0, 5}, 120, NS_PER_MINUTE), NS_PER_MINUTE);
    struct time_range all = {0, INT64_MAX};
    assert_int_equal(steps_over(all, steps_round(all, 100, 0), false).count, 100);
}

static void amounts_are_rounded_for_people(void **state)
{
    assert_string_equal(AMOUNT_TEXT(0, "nanoseconds"), "0");
    assert_string_equal(AMOUNT_TEXT(999, "nanoseconds"), "999 ns");
    assert_string_equal(AMOUNT_TEXT(999999999, "nanoseconds"), "1.00 s");
    assert_string_equal(AMOUNT_TEXT(-90 * NS_PER_SECOND, "nanoseconds"), "-1.50 min");
    assert_string_equal(AMOUNT_TEXT(1000, "bytes"), "1000 B");
    assert_string_equal(AMOUNT_TEXT(INT64_MIN, "bytes"), "-8.00 EiB");
    assert_string_equal(AMOUNT_TEXT(12449, "count"), "12.4k");
    char text[AMOUNT_TEXT_BYTES];
    assert_string_equal(amount_format_rate(12.5, "nanoseconds", true, text), "12.5 cores");
    assert_string_equal(amount_format_rate(1e-7, "nanoseconds", true, text), "<0.001 cores");
    assert_string_equal(amount_format_rate(0.42, "nanoseconds", false, text), "420 ms/s");
    assert_string_equal(amount_format_rate(0.5, "count", false, text), "0.50/s");
    assert_true(amount_is_cpu("wall:cpu:nanoseconds:wall:nanoseconds"));
    assert_false(amount_is_cpu("wall:wall:nanoseconds:cpu:nanoseconds") || amount_is_cpu(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_name_means_the_best_type_at_hand),
        cmocka_unit_test(no_name_means_cpu_or_else_what_there_is),
        cmocka_unit_test(a_type_that_fits_as_well_is_pointed_out),
        cmocka_unit_test(every_shortest_name_leads_back_to_its_type),
        cmocka_unit_test(slips_and_parts_are_near_and_others_are_not),
        cmocka_unit_test(steps_cover_the_range_and_no_more),
        cmocka_unit_test(amounts_are_rounded_for_people),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
