/* The pool of connections to the bucket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/macros.h"
#include "common/bucket/idle.h"

#include <cmocka.h>

static void count_closing(void *handle)
{
    ++*(int *)handle;
}

static void what_a_burst_opened_is_closed_later(void **state)
{
    struct idle idle = {.lock = PTHREAD_MUTEX_INITIALIZER};
    int closings[COUNT_OF(idle.waiting) + 1] = {0}, *last = &closings[COUNT_OF(idle.waiting)];
    for (int *handle = closings; handle <= last; handle++)
        idle_keep(&idle, handle, 0, count_closing);
    assert_int_equal(closings[0], 1);

    assert_ptr_equal(idle_take(&idle), last);
    idle_keep(&idle, last, IDLE_LIFE_NS, count_closing);
    assert_int_equal(closings[1], 0);
    idle_keep(&idle, idle_take(&idle), IDLE_LIFE_NS + 1, count_closing);
    for (int *handle = closings; handle <= last; handle++)
        assert_int_equal(*handle, handle != last);
    assert_ptr_equal(idle_take(&idle), last);
    assert_null(idle_take(&idle));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_a_burst_opened_is_closed_later)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
