#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/compress.h"
#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

#define CPU "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

static void use_rate(struct format_rig *rig, uint32_t rate_hz)
{
    rig->options.rate_stated = true;
    rig->options.rate_hz = rate_hz;
}

/* `text` has no character beyond U+00FF, and is given in Latin-1. */
static struct bytes widen(struct format_rig *rig, struct bytes text, size_t unit_bytes,
                          bool big_endian, bool marked)
{
    struct buffer out = {&rig->arena};
    for (size_t i = !marked; i <= text.size; i++) {
        uint32_t unit = i ? text.data[i - 1] : 0xfeff;
        for (size_t j = 0; j < unit_bytes; j++)
            buffer_byte(&out, (uint8_t)(unit >> 8 * (big_endian ? unit_bytes - 1 - j : j)));
    }
    return buffer_bytes(&out);
}

static void a_file_reads_the_same_however_it_was_saved(void **state)
{
    struct format_rig *rig = *state;
    use_rate(rig, 0);
    const struct bytes latin1 = BYTES("main;w\xf6rk (a.py) 12\nmain 3\n");
    struct bytes saved[] = {
        BYTES("main;wörk (a.py) 12\nmain 3\n"),
        BYTES("main;wörk (a.py) 12\nmain 3"),
        BYTES("main;wörk (a.py) 12\r\nmain 3\r\n"),
        BYTES("main;wörk (a.py) 12\rmain 3\r"),
        BYTES("main;wörk (a.py) 12\r\r\nmain 3\r\r\n\x1a"),
        BYTES("\ufeffmain;wörk (a.py) 12\n\ufeffmain 3\n"),
        BYTES("\ufeff\ufeffmain;wörk (a.py) 12\nmain 3\n"),
        BYTES("# 5 samples; x 1\n\n  main;wörk (a.py)\t12 \t\n \n// note 7\nmain   3\u00a0\n\n"),
        BYTES("main;;wörk (a.py); 12.0\nmain\u00a0+3e0\n"),
        latin1,
        widen(rig, latin1, 2, false, true),
        widen(rig, latin1, 2, true, true),
        widen(rig, latin1, 2, false, false),
        widen(rig, latin1, 2, true, false),
        widen(rig, latin1, 4, false, true),
        widen(rig, latin1, 4, true, false),
    };
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        struct bytes zipped;
        assert_true(compress_gzip(&rig->arena, saved[i], GZIP_FAST, &zipped, &rig->err));
        const char *wanted = "main;wörk (a.py) 12 | main 3";
        assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, saved[i]), wanted);
        assert_string_equal(format_rig_read(rig, FORMAT_DETECT, zipped), wanted);
        assert_string_equal(rig->report.note, "");
    }
}

static void counts_become_time_without_truncation(void **state)
{
    struct format_rig *rig = *state;
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("a 101\nb 0.125\nc 0")),
                        "a 1010000000 | b 1250000");
    assert_string_equal(format_rig_types(rig), CPU);
    use_rate(rig, 19);
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("a 19")), "a 1000000000");
    use_rate(rig, 3);
    assert_string_equal(format_rig_read(rig, FORMAT_LINES, BYTES("a;b\na 2\na;b\n")),
                        "a;b 333333333 | a 2 333333334 | a;b 333333333");
}

static void the_kind_chooses_the_type(void **state)
{
    struct format_rig *rig = *state;
    static const char *const cases[][4] = {
        {"shop.alloc_space", "shop", "memory:alloc_space:bytes::", "a 7"},
        {"my.shop.wall", "my.shop", "wall:wall:nanoseconds:cpu:nanoseconds", "a 70000000"},
        {"shop.milliseconds", "shop", "wall:wall:nanoseconds:cpu:nanoseconds", "a 7000000"},
        {"my.app", "my.app", CPU, "a 70000000"},
        {".cpu", ".cpu", CPU, "a 70000000"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes name = bytes_of(cases[i][0]);
        rig->options.kind = format_split_kind(&name);
        assert_true(bytes_equal(name, bytes_of(cases[i][1])));
        assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("a 7")), cases[i][3]);
        assert_string_equal(format_rig_types(rig), cases[i][2]);
    }
    rig->options.kind = BYTES("inuse_space");
    use_rate(rig, 0);
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("a 7")), "a 7");
    assert_int_equal(rig->batch.profiles.items[0]->types[0].kind, TYPE_SNAPSHOT);
    rig->options.kind = BYTES("heap");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a 7"), "\"heap\" is no kind");
}

static void what_is_passed_over_is_noted(void **state)
{
    struct format_rig *rig = *state;
    use_rate(rig, 0);
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("My title\n//anon;a 1\n 4\n")),
                        "//anon;a 1");
    assert_string_equal(
        rig->report.note,
        "Passed over 2 lines without a stack or a count, first line 1: \"My title\".");
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("a 1 2\nb 3 4\n")),
                        "a 1 2 | b 3 4");
    assert_non_null(strstr(rig->report.note, "differential"));
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("# idle\n")), "");
    assert_string_equal(rig->report.note, "The file holds no samples.");
}

static void what_is_ambiguous_names_its_line(void **state)
{
    struct format_rig *rig = *state;
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a 1\r\n\r\na;b 1,234"),
                       "line 3: the count \"1,234\"");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a 1\na;b"), "line 2: the stack ends in \"a;b\"");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a -1"), "line 1: the count -1 is negative");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a 99999999999999999999"), "too large");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a 999999999999999"), "does not fit in 64 bits");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("dear sir\n"), "most lines are not");
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\npage 1"),
                       "most lines are not");
}

static void other_content_is_not_taken_for_stacks(void **state)
{
    struct format_rig *rig = *state;
    format_rig_refuses(rig, FORMAT_FOLDED, BYTES("{\n\"nodes\": [\n{\"id\": 1\n}]}"),
                       "the content is cpuprofile");
    format_rig_refuses(rig, FORMAT_LINES, BYTES("\x0a\x02\x08\x01\x32\x00"),
                       "the content is pprof");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("{\"a\": 1\n}"), "this JSON is not");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("```json\n{\n\"line\": 5\n}"),
                       "JSON follows line 1");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("PERFILE2\x68\0\0"), "perf script");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("goroutine profile: total 4\n"), "debug=1");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("threadcreate profile: total 5\n"), "debug=1");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("<html>Bad Gateway\n<hr> nginx 1.25"), "web page");
    format_rig_refuses(rig, FORMAT_DETECT, BYTES("\1\2\3"), "not text, JFR, pprof or OTLP");
    use_rate(rig, 0);
    assert_string_equal(format_rig_read(rig, FORMAT_DETECT, BYTES("{main};[unknown] 2")),
                        "{main};[unknown] 2");
}

static void limits_cut_or_refuse(void **state)
{
    struct format_rig *rig = *state;
    use_rate(rig, 0);
    rig->limits =
        (struct decode_limits){.inflated_bytes = 30, .samples = 2, .depth = 2, .string_bytes = 3};
    assert_string_equal(format_rig_read(rig, FORMAT_FOLDED, BYTES("a;longer;c 1")), "a;ger 1");
    format_rig_refuses(rig, FORMAT_LINES, BYTES("a\nb\nc"), "max_profile_stacktrace_samples");
    format_rig_refuses(rig, FORMAT_LINES, BYTES("a stack of more than thirty bytes"),
                       "max_profile_size_bytes");
}

static void binary_trees_and_tries_give_their_stacks(void **state)
{
    struct format_rig *rig = *state;
    use_rate(rig, 0);
    const struct bytes tree = BYTES("\0\0\2"
                                    "\4main\1\1"
                                    "\4work\5\0"
                                    "\4idle\2\0");
    const struct bytes trie = BYTES("\0\0\1"
                                    "\7main;wo\0\2"
                                    "\2rk\5\1"
                                    "\3;go\1\0"
                                    "\3rld\2\0");
    assert_string_equal(format_rig_read(rig, FORMAT_TREE, tree), "main 1 | main;work 5 | idle 2");
    assert_string_equal(format_rig_read(rig, FORMAT_TRIE, trie),
                        "main;work 5 | main;work;go 1 | main;world 2");
    for (size_t size = 1; size < tree.size; size++)
        format_rig_refuses(rig, FORMAT_TREE, bytes_slice(tree, 0, size), "cut short");
    format_rig_refuses(rig, FORMAT_TRIE, BYTES("\0\0\0junk"), "4 bytes follow");
    format_rig_starve(rig, FORMAT_TRIE, trie);
}

static void a_trie_cannot_expand_without_bound(void **state)
{
    struct format_rig *rig = *state;
    enum {
        NAME_BYTES = 60000,
        CHILDREN = 20000
    };
    struct buffer trie = {&rig->arena};
    buffer_varint(&trie, NAME_BYTES);
    buffer_printf(&trie, "%*s", NAME_BYTES, "name");
    buffer_varint(&trie, 0);
    buffer_varint(&trie, CHILDREN);
    for (size_t i = 0; i < CHILDREN; i++)
        buffer_append(&trie, BYTES("\0\1\0"));
    format_rig_refuses(rig, FORMAT_TRIE, buffer_bytes(&trie), "expand to more than 64 times");
}

static void running_out_of_memory_is_reported(void **state)
{
    struct format_rig *rig = *state;
    format_rig_starve(rig, FORMAT_DETECT, widen(rig, BYTES("a;b 1\na;c 2\n"), 2, false, true));
}

static void a_surrogate_pair_is_one_character(void **state)
{
    struct format_rig *rig = *state;
    use_rate(rig, 0);
    assert_string_equal(
        format_rig_read(rig, FORMAT_FOLDED, BYTES("\xfe\xff\0f\xd8\x3d\xdd\x25\0 \0\x37")), "f🔥 7");
}

static void what_is_not_whole_text_is_refused(void **state)
{
    struct format_rig *rig = *state;
    /* Far past the start, from which the encoding is guessed. */
    struct buffer late_nul = {&rig->arena};
    for (int i = 0; i < 5000; i++)
        buffer_text(&late_nul, "main 1\n");
    buffer_append(&late_nul, BYTES("ma\0in 1\n"));
    const struct invalid_file cases[] = {
        {buffer_bytes(&late_nul), "line 5001 holds a NUL byte"},
        {BYTES("main\1 1\n"), "this is not text"},
        {bytes_slice(widen(rig, BYTES("main 1\n"), 2, false, true), 0, 15), "UTF-16 text is cut"},
        {bytes_slice(widen(rig, BYTES("main 1\n"), 4, true, true), 0, 30), "UTF-32 text is cut"},
    };
    format_rig_refuses_each(rig, FORMAT_FOLDED, cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(a_file_reads_the_same_however_it_was_saved),
        FORMAT_TEST(counts_become_time_without_truncation),
        FORMAT_TEST(the_kind_chooses_the_type),
        FORMAT_TEST(what_is_passed_over_is_noted),
        FORMAT_TEST(what_is_ambiguous_names_its_line),
        FORMAT_TEST(other_content_is_not_taken_for_stacks),
        FORMAT_TEST(limits_cut_or_refuse),
        FORMAT_TEST(binary_trees_and_tries_give_their_stacks),
        FORMAT_TEST(a_trie_cannot_expand_without_bound),
        FORMAT_TEST(running_out_of_memory_is_reported),
        FORMAT_TEST(a_surrogate_pair_is_one_character),
        FORMAT_TEST(what_is_not_whole_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
