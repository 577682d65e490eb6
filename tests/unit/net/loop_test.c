#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/net/loop.h"

#include <cmocka.h>

static char order[16];
static sem_t done;

static void note(void *letter)
{
    strncat(order, letter, 1);
    sem_post(&done);
}

static int set_up(void **state)
{
    struct err err;
    order[0] = '\0';
    sem_init(&done, 0, 0);
    return !loop_new((struct loop **)state, &err);
}

static int tear_down(void **state)
{
    loop_free(*state);
    return 0;
}

static void tasks_run_in_order_before_the_loop_stops(void **state)
{
    struct pool_task tasks[] = {{note, "a"}, {note, "b"}, {note, "c"}};
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        loop_post(*state, &tasks[i]);
    loop_stop(*state);
    assert_string_equal(order, "abc");
}

static void timers_fire_by_due_time_and_never_early(void **state)
{
    struct timer moved = {0}, late = {0}, dropped = {0};
    int64_t start_ns = clock_monotonic_ns();
    timer_start(*state, &dropped, 3600000, note, "x");
    timer_start(*state, &moved, 7200000, note, "y");
    timer_start(*state, &moved, 10, note, "a");
    timer_start(*state, &late, 30, note, "b");
    assert_true(timer_cancel(*state, &dropped));
    sem_wait(&done);
    sem_wait(&done);
    assert_true(clock_monotonic_ns() - start_ns >= 30 * NS_PER_MS);
    assert_false(timer_cancel(*state, &late));
    assert_string_equal(order, "ab");
}

static void dawdle(void *data)
{
    note("<");
    usleep(50000);
    note(">");
}

static void cancelling_waits_for_a_running_callback(void **state)
{
    struct timer timer = {0};
    timer_start(*state, &timer, 0, dawdle, NULL);
    sem_wait(&done);
    assert_false(timer_cancel(*state, &timer));
    assert_string_equal(order, "<>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(tasks_run_in_order_before_the_loop_stops, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(timers_fire_by_due_time_and_never_early, set_up, tear_down),
        cmocka_unit_test_setup_teardown(cancelling_waits_for_a_running_callback, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
