#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include "common/profile/regex.h"

#include <cmocka.h>

static bool matches(const char *pattern, enum regex_mode mode, const char *text)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    const struct regex *regex;
    struct err err;
    bool matched = false;
    if (!regex_compile(&arena, bytes_of(pattern), mode, &regex, &err) ||
        !regex_test(regex, bytes_of(text), &matched, &err))
        fail_msg("%s", err.message);
    return matched;
}

static void matching_follows_re2(void **state)
{
    assert_true(matches("a.c", REGEX_WHOLE, "a\nc"));
    assert_true(matches("a.c", REGEX_WHOLE, "aéc"));
    assert_true(matches("a|a[b]", REGEX_WHOLE, "ab"));
    assert_true(matches("(?i)WEB-\\d+", REGEX_WHOLE, "web-12"));
    assert_false(matches("a$", REGEX_SEARCH, "a\n"));
    assert_false(matches("[b]", REGEX_WHOLE, "abc"));
    assert_false(matches("[a]", REGEX_WHOLE, "a\xff"));
    assert_true(matches("[b]", REGEX_SEARCH, "\xff b"));
}

/* A leading "(?s)" changes nothing, but keeps a pattern from taking a shortcut. */
static void shortcuts_agree_with_the_engine(void **state)
{
    static const char *const patterns[] = {
        "",      ".*",    ".+",     "a",     "a|b|ab",  "(a|)",   "(?:b|a\\.)", "a.*",     ".*a",
        ".*a.*", "a|b.*", ".*a|bb", "a\\.*", "(a)|(b)", "(a)(b)", ".*.*",       "a\\\\.*", "(.*)",
    };
    static const char *const texts[] = {"", "a", "b", "ab", "ba", "bab", "a.", "a..", "a\\x", "c"};
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    for (size_t p = 0; p < COUNT_OF(patterns); p++) {
        const char *slow = arena_printf(&arena, "(?s)%s", patterns[p]);
        for (size_t t = 0; t < COUNT_OF(texts); t++)
            for (enum regex_mode mode = REGEX_WHOLE; mode <= REGEX_SEARCH; mode++)
                if (matches(patterns[p], mode, texts[t]) != matches(slow, mode, texts[t]))
                    fail_msg("%s on %s in mode %d", patterns[p], texts[t], mode);
    }
}

static void a_very_long_list_of_words_works(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct buffer list = {.arena = &arena};
    for (int i = 0; i < 10000; i++)
        buffer_printf(&list, "%spod\\-%d", i ? "|" : "", i);
    const char *pattern = arena_string(&arena, buffer_bytes(&list));
    assert_true(matches(pattern, REGEX_WHOLE, "pod-9999"));
    assert_false(matches(pattern, REGEX_WHOLE, "pod-10000"));
}

static void a_runaway_is_refused_with_its_setting(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const struct regex *regex;
    struct err err;
    bool matched;
    assert_true(regex_compile(&arena, BYTES("(a+)+"), REGEX_WHOLE, &regex, &err));
    assert_false(regex_test(regex, BYTES("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!"), &matched, &err));
    assert_int_equal(err.code, ERR_LIMIT);
    assert_non_null(strstr(err.message, "--max-regex-steps"));
    assert_false(regex_compile(&arena, BYTES("(a)\\1"), REGEX_WHOLE, &regex, &err));
    assert_int_equal(err.code, ERR_INVALID);
}

static void templates_expand_groups(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const struct regex *regex;
    struct err err;
    bool matched;
    struct buffer out = {.arena = &arena};
    struct bytes template = BYTES("$1/${2}x/$port/$2x/$9/$$1/${/$");
    assert_true(regex_compile(&arena, BYTES("(.*):(?P<port>\\d+)"), REGEX_WHOLE, &regex, &err));
    assert_true(regex_expand(regex, BYTES("none"), template, &out, &matched, &err));
    assert_false(matched);
    assert_true(regex_expand(regex, BYTES("db:80"), template, &out, &matched, &err));
    assert_true(matched);
    assert_string_equal(arena_string(&arena, buffer_bytes(&out)), "db/80x/80///$1/${/$");
}

static void every_match_is_replaced(void **state)
{
    static const char *const cases[][3] = {
        {"(\\d)\\d*", "f12g345", "f<1>g<3>"},
        {"(x*)", "éxa", "<>é<x>a<>"},
        {"^(a)", "aa", "<a>a"},
        {"z", "aa", "aa"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        const struct regex *regex;
        struct err err;
        bool matched;
        struct buffer out = {.arena = &arena};
        assert_true(regex_compile(&arena, bytes_of(cases[i][0]), REGEX_SEARCH, &regex, &err));
        assert_true(
            regex_replace_all(regex, bytes_of(cases[i][1]), BYTES("<$1>"), &out, &matched, &err));
        assert_string_equal(arena_string(&arena, buffer_bytes(&out)), cases[i][2]);
    }
}

/* With one step allowed, nearly every text goes to the second engine. */
static void the_engine_for_runaways_agrees_with_the_first(void **state)
{
    static const char *const parts[] = {
        "", "a", "b+", "a*?", ".*", ".", "|", "(a|ab)", "(a+b?)+", "[^a]{1,2}", "(b|)*", "\\b", "$",
    };
    static const char *const texts[] = {"", "a", "ab", "aab", "abb", "ba", "aé", "b a", "a\n"};
    const size_t count = COUNT_OF(parts);
    for (size_t i = 0; i < count * count * count; i++) {
        char pattern[64];
        snprintf(pattern, sizeof pattern, "%s%s%s", parts[i % count], parts[i / count % count],
                 parts[i / count / count]);
        for (size_t t = 0; t < COUNT_OF(texts); t++) {
            bool expected = matches(pattern, REGEX_WHOLE, texts[t]);
            regex_set_step_limit(1);
            bool found = matches(pattern, REGEX_WHOLE_SURELY, texts[t]);
            regex_set_step_limit(0);
            if (found != expected)
                fail_msg("%s on \"%s\"", pattern, texts[t]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matching_follows_re2),
        cmocka_unit_test(shortcuts_agree_with_the_engine),
        cmocka_unit_test(a_very_long_list_of_words_works),
        cmocka_unit_test(a_runaway_is_refused_with_its_setting),
        cmocka_unit_test(the_engine_for_runaways_agrees_with_the_first),
        cmocka_unit_test(templates_expand_groups),
        cmocka_unit_test(every_match_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
