#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/selector.h"

#include <cmocka.h>

static void assert_prints(const char *text, const char *wanted)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct selector selector;
    struct err err;
    if (!selector_parse(&arena, bytes_of(text), &selector, &err))
        fail_msg("%s: %s", text, err.message);
    struct buffer out = {.arena = &arena};
    selector_print(&out, selector);
    assert_string_equal(arena_string(&arena, buffer_bytes(&out)), wanted);
}

static void the_whole_grammar_parses(void **state)
{
    assert_prints("{}", "{}");
    assert_prints(" { a = 'x' ,b!=\"y\",\n c=~`\\d+`, d !~ \"z\" , } # why",
                  "{a=\"x\", b!=\"y\", c=~\"\\\\d+\", d!~\"z\"}");
    assert_prints("a:b", "{__name__=\"a:b\"}");
    assert_prints("cpu{on=\"x\"}", "{__name__=\"cpu\", on=\"x\"}");
    assert_prints("{\"a.b\", \"span id\"=\"#\"}", "{__name__=\"a.b\", \"span id\"=\"#\"}");
    assert_prints("{a=\"\\u00e9\\U0001F525\\x41\\101\\t\\\"\"}", "{a=\"é🔥AA\\x09\\\"\"}");
    assert_prints("{a='\\'\\xff'}", "{a=\"'\\xff\"}");
    assert_prints("{a=\"x\",a=\"x\"}", "{a=\"x\"}");
}

static void errors_point_at_the_column(void **state)
{
    static const struct {
        const char *text;
        const char *wanted;
    } cases[] = {
        {"", "column 1: expected `{`"},
        {"{a=\"x\"", "column 7: expected `,` or `}`"},
        {"{a=x}", "column 4: expected a quoted value"},
        {"{job-kind=\"x\"}", "column 5: expected =, !=, =~ or !~ (quote"},
        {"{a=\"é\" b=\"y\"}", "column 8: expected `,`"},
        {"{a=\"x}", "column 4: this string has no closing quote"},
        {"{a=~\"\\d\"}", "column 6: unknown escape"},
        {"{a=\"\\ud800\"}", "column 5: unknown escape"},
        {"{a=\"\\400\"}", "column 5: unknown escape"},
        {"{a=~\"(\"}", "column 5: invalid regular expression"},
        {"{,}", "column 2: expected a label name"},
        {"{} x", "column 4: expected nothing more"},
        {"{a=\"\xff\"}", "column 5: this is not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        struct selector selector;
        struct err err;
        assert_false(selector_parse(&arena, bytes_of(cases[i].text), &selector, &err));
        assert_int_equal(err.code, ERR_INVALID);
        if (!strstr(err.message, cases[i].wanted))
            fail_msg("%s: %s", cases[i].text, err.message);
    }
}

static bool accepts(const char *text)
{
    static const struct label items[] = {{BYTES_INIT("pod"), BYTES_INIT("web-1")}};
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct selector selector;
    struct err err;
    bool accepted;
    assert_true(selector_parse(&arena, bytes_of(text), &selector, &err));
    assert_true(selector_test(selector, (struct labels){items, 1}, &accepted, &err));
    return accepted;
}

static void an_absent_label_is_empty_and_expressions_are_anchored(void **state)
{
    assert_true(accepts("{pod=~\"web-.\", zone=\"\", zone!~\".+\", pod!=\"web\"}"));
    assert_false(accepts("{pod=~\"web\"}"));
    assert_false(accepts("{pod=\"web-1\", zone!=\"\"}"));
    assert_false(accepts("{pod!~\"w.*\"}"));
}

static void matchers_are_limited(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct selector selector = {0};
    struct err err;
    for (int i = 0; i <= SELECTOR_MAX_MATCHERS; i++) {
        struct bytes name = bytes_of(arena_printf(&arena, "l%d", i));
        assert_int_equal(selector_add(&arena, &selector, name, MATCH_EQUAL, name, &err),
                         i < SELECTOR_MAX_MATCHERS);
    }
    assert_int_equal(selector.count, SELECTOR_MAX_MATCHERS);
}

static void a_refused_allocation_is_not_blamed_on_the_text(void **state)
{
    bool parsed = false;
    for (long allowed = 0; !parsed; allowed++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        struct selector selector;
        struct err err;
        arena_fail_after(allowed);
        parsed = selector_parse(&arena, BYTES("m{a=~\"x[0-9]\", b=~\"p|q\"}"), &selector, &err);
        arena_fail_after(-1);
        assert_true(parsed ? selector.count == 3 : err.code != ERR_INVALID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_grammar_parses),
        cmocka_unit_test(errors_point_at_the_column),
        cmocka_unit_test(an_absent_label_is_empty_and_expressions_are_anchored),
        cmocka_unit_test(matchers_are_limited),
        cmocka_unit_test(a_refused_allocation_is_not_blamed_on_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
