#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "services/distributor/ingest_params.h"
#include "tests/unit/support/batch_text.h"

#include <cmocka.h>

static void names_give_an_application_and_labels(void **state)
{
    static const char *const cases[][3] = {
        {"my.shop", "my.shop", ""},
        {" shop { b = 2 , a=x=y, b=3, } ", "shop", "a=x=y,b=3"},
        {"shop{}", "shop", ""},
        {"shop{job-kind=\"a\",span id=é,route=/{id},none=}", "shop",
         "job-kind=\"a\",route=/{id},span id=é"},
        {"{__name__=cart,__x=1,__session_id__=7}", "cart", "__session_id__=7"},
        {""},
        {"{a=1}"},
        {"shop{a=1"},
        {"shop}"},
        {"shop{a}"},
        {"shop{=1}"},
        {"shop{a=1}x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        struct ingest_name name;
        struct err err;
        bool ok = ingest_parse_name(&arena, bytes_of(cases[i][0]), &name, &err);
        assert_int_equal(ok, cases[i][1] != NULL);
        if (!ok)
            continue;
        assert_string_equal(arena_string(&arena, name.application), cases[i][1]);
        assert_string_equal(labels_to_text(&arena, name.labels), cases[i][2]);
    }
}

static void times_are_read_by_their_form(void **state)
{
    const int64_t now_ns = 1800000000 * NS_PER_SECOND;
    const int64_t then_ns = 1700000000 * NS_PER_SECOND;
    const struct {
        const char *text;
        int64_t time_ns; /* -1: refused. */
    } cases[] = {
        {"", 0},
        {"-6795364578871345152", 0},
        {"1700000000", then_ns},
        {"1700000000001", then_ns + NS_PER_MS},
        {"1700000000000001", then_ns + NS_PER_US},
        {"1700000000000000001", then_ns + 1},
        {"1700000000.5", then_ns + 500 * NS_PER_MS},
        {"20231114", then_ns - 80000 * NS_PER_SECOND},
        {"2023-11-14T22:13:20Z", then_ns},
        {"now", now_ns},
        {"now-1h30min", now_ns - 90 * NS_PER_MINUTE},
        {"now+2s", now_ns + 2 * NS_PER_SECOND},
        {"-1mon", now_ns - 30 * NS_PER_DAY},
        {"yesterday", -1},
        {"now-1parsec", -1},
        {"now-99999999999y", -1},
        {"999999999999", -1},
        {"9999999999999999999", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t time_ns;
        struct err err;
        if (!ingest_parse_time(bytes_of(cases[i].text), now_ns, &time_ns, &err))
            time_ns = -1;
        assert_int_equal(time_ns, cases[i].time_ns);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_give_an_application_and_labels),
        cmocka_unit_test(times_are_read_by_their_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
