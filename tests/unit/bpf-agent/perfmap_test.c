#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "bpf-agent/runtimes/perfmap/history.h"

#include <cmocka.h>

#define NONE 0

static struct budget budget;
static struct history history;

static int start(void **state)
{
    budget.limit_bytes = MIB;
    history = (struct history){&budget};
    return 0;
}

static int stop(void **state)
{
    history_clear(&history, 0);
    return budget_used(&budget) != 0;
}

/* Its name is one letter, which stands in for its place in the file too. */
static void add(uint8_t name, uint64_t start, uint64_t size, int64_t earliest_ns, int64_t latest_ns)
{
    struct listed_code code = {start, size, .name = {&name, 1}, .name_offset = name};
    history_add(&history, &code, earliest_ns, latest_ns);
}

static uint64_t name_at(uint64_t address, int64_t time_ns)
{
    const struct history_function *found = history_find(&history, address, time_ns);
    return found ? found->name_offset : NONE;
}

static void a_sample_from_the_time_of_a_replacement_has_no_name(void **state)
{
    add('a', 100, 50, 10, 20);
    add('b', 100, 50, 30, 40);
    assert_int_equal(name_at(120, 5), NONE);
    assert_int_equal(name_at(120, 15), 'a');
    assert_int_equal(name_at(120, 35), NONE);
    assert_int_equal(name_at(120, 45), 'b');
    assert_int_equal(name_at(150, 45), NONE);
}

static void code_dies_whole_when_a_part_is_overwritten(void **state)
{
    add('a', 100, 50, 10, 20);
    add('b', 90, 20, 30, 40);
    add('c', 140, 10, 30, 40);
    assert_int_equal(name_at(120, 25), 'a');
    assert_int_equal(name_at(120, 45), NONE);
    assert_int_equal(name_at(145, 35), NONE);
    assert_int_equal(name_at(145, 45), 'c');
}

static void a_line_that_is_repeated_replaces_nothing(void **state)
{
    add('a', 100, 50, 10, 20);
    add('a', 100, 50, 30, 40);
    assert_int_equal(name_at(120, 35), 'a');
}

static void moved_code_takes_its_name_along(void **state)
{
    add('a', 100, 50, 10, 10);
    history_add(&history, &(struct listed_code){300, 50, .moved_from = 100}, 30, 30);
    assert_int_equal(name_at(120, 29), 'a');
    assert_int_equal(name_at(120, 30), NONE);
    assert_int_equal(name_at(320, 29), NONE);
    assert_int_equal(name_at(320, 30), 'a');
    assert_int_equal(history_find(&history, 320, 30)->lines_start, 100);
}

static void a_full_history_still_forgets_what_is_replaced(void **state)
{
    for (uint64_t i = 1; i < 100000; i++)
        add('a', 10 * i, 10, 10, 20);
    assert_in_range(budget_used(&budget), MIB / 4, MIB / 2 + KIB);
    assert_true(budget_take(&budget, 4 * KIB));
    add('b', 100, 10, 30, 40);
    budget_give(&budget, 4 * KIB);
    assert_int_equal(name_at(105, 45), NONE);
    assert_int_equal(name_at(115, 45), 'a');
}

static void a_line_is_read_only_once_it_has_ended(void **state)
{
    struct listing listing = {0};
    struct listed_code code;
    assert_false(listing_next(&listing, BYTES("0x7F10 1a  a na"), &code));
    assert_true(listing_next(&listing, BYTES("0x7F10 1a  a name\r\nnext"), &code));
    assert_int_equal(code.start, 0x7f10);
    assert_int_equal(code.size_bytes, 0x1a);
    assert_true(bytes_equal(code.name, BYTES("a name")));
    assert_int_equal(listing.offset, 19);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_sample_from_the_time_of_a_replacement_has_no_name),
        TEST(code_dies_whole_when_a_part_is_overwritten),
        TEST(a_line_that_is_repeated_replaces_nothing),
        TEST(moved_code_takes_its_name_along),
        TEST(a_full_history_still_forgets_what_is_replaced),
        TEST(a_line_is_read_only_once_it_has_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
