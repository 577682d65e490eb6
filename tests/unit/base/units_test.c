#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/units.h"

#include <cmocka.h>

#define REFUSED (-1)

static int64_t size_of(const char *text)
{
    size_t size;
    struct err err;
    return units_parse_size(bytes_of(text), &size, &err) ? (int64_t)size : REFUSED;
}

static int64_t duration_of(const char *text)
{
    int64_t duration_ns;
    struct err err;
    return units_parse_duration(bytes_of(text), &duration_ns, &err) ? duration_ns : REFUSED;
}

static int64_t time_of(const char *text)
{
    int64_t time_ns;
    struct err err;
    return units_parse_time(bytes_of(text), NS_PER_DAY, &time_ns, &err) ? time_ns : REFUSED;
}

static void sizes(void **state)
{
    assert_int_equal(size_of("4096"), 4096);
    assert_int_equal(size_of("1.5GB"), 1500000000);
    assert_int_equal(size_of("64Mi"), 64 * MIB);
    assert_int_equal(size_of(".5 kib"), 512);
    static const char *const bad[] = {"", "MiB", "-1", "1.2.3", "1XB", "1e3", "9000000TiB"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(size_of(bad[i]), REFUSED);
    assert_string_equal(SIZE_TEXT(1023), "1023 B");
    assert_string_equal(SIZE_TEXT(MIB - 1), "1 MiB");
    assert_string_equal(SIZE_TEXT(3 * GIB / 2), "1.5 GiB");
}

static void durations(void **state)
{
    assert_int_equal(duration_of("0"), 0);
    assert_int_equal(duration_of("1h30m"), 90 * NS_PER_MINUTE);
    assert_int_equal(duration_of("0.1s"), 100 * NS_PER_MS);
    assert_int_equal(duration_of("1y2w"), 379 * NS_PER_DAY);
    /* A bare number could be seconds or days, and 1M is a month to some. */
    static const char *const bad[] = {"", "30", "1M", "-1s", "1h30", "s", "300y", "200y200y"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(duration_of(bad[i]), REFUSED);
    assert_string_equal(DURATION_TEXT(1500 * NS_PER_MS), "1.5s");
    assert_string_equal(DURATION_TEXT(-90 * NS_PER_MINUTE), "-1h30m");
    assert_string_equal(DURATION_TEXT(0), "0s");
}

static void times(void **state)
{
    assert_int_equal(time_of("now-1h"), 23 * NS_PER_HOUR);
    assert_int_equal(time_of("1700000000.000000001"), 1700000000 * NS_PER_SECOND + 1);
    assert_int_equal(time_of("2023-11-14T22:13:20Z"), 1700000000 * NS_PER_SECOND);
    assert_int_equal(time_of("2023-11-14T20:43:20.5-01:30"), 1700000000500 * NS_PER_MS);
    assert_int_equal(time_of("1970-01-03"), 2 * NS_PER_DAY);
    static const char *const bad[] = {"",
                                      "now-",
                                      "1700000000000",
                                      "2023-02-29",
                                      "9999-01-01",
                                      "2023-11-14T22:13:20",
                                      "2023-11-14T24:00:00Z"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(time_of(bad[i]), REFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),
        cmocka_unit_test(durations),
        cmocka_unit_test(times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
