#include "common/formats/loose_time.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "common/base/clock.h"

#define NOW_NS (1800000000 * NS_PER_SECOND)

static void every_spelling_gives_its_time(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t time_ns;
    } cases[] = {
        {"", NOW_NS},
        {"now", NOW_NS},
        {"now-1h30m", NOW_NS - 90 * NS_PER_MINUTE},
        {"now + 2 days", NOW_NS + 2 * NS_PER_DAY},
        {"-1mon1min", NOW_NS - 30 * NS_PER_DAY - NS_PER_MINUTE},
        {"now-1y1M1w1s", NOW_NS - 402 * NS_PER_DAY - NS_PER_SECOND},
        {"19700102", NS_PER_DAY},
        {"19701302", 19701302 * NS_PER_SECOND},
        {"1_700_000_000", 1700000000 * NS_PER_SECOND},
        {"1700000000001", 1700000000001 * NS_PER_MS},
        {"1700000000000001", 1700000000000001 * NS_PER_US},
        {"1700000000000000001", 1700000000000000001},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t time_ns;
        assert_true(loose_time_parse(bytes_of(cases[i].text), NOW_NS, &time_ns));
        assert_int_equal(time_ns, cases[i].time_ns);
    }
}

static void other_text_is_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "yesterday", "now-",        "now-1",
        "now-h",     "now-1x",      "now1h",
        "now+300y",  "99999999999", "9999999999999999999",
    };
    int64_t time_ns;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(loose_time_parse(bytes_of(texts[i]), NOW_NS, &time_ns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_its_time),
        cmocka_unit_test(other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
