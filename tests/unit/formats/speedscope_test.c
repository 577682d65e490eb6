#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

static struct bytes file_of(struct format_rig *rig, const char *profiles)
{
    return format_rig_json(rig,
                           "{'profiles':[%s],'shared':{'frames':[{'name':'a'},"
                           "{'name':'b\\u00e9\\ud83d\\udd25','file':'b.py','line':7,'col':null}]}}",
                           profiles);
}

static struct bytes sampled(struct format_rig *rig, const char *unit, const char *samples,
                            const char *weights)
{
    return file_of(rig, arena_printf(&rig->arena,
                                     "{'weights':[%s],'samples':[%s],'type':'sampled','unit':'%s'}",
                                     weights, samples, unit));
}

static struct bytes evented(struct format_rig *rig, const char *events)
{
    return file_of(rig,
                   arena_printf(&rig->arena,
                                "{'type':'evented','unit':'microseconds','events':[%s]}", events));
}

static void weights_convert_by_their_unit_before_rounding(void **state)
{
    struct format_rig *rig = *state;
    static const char *const cases[][2] = {
        {"seconds", "a;bé🔥 10000000 | a 1500000000"},
        {"milliseconds", "a;bé🔥 10000 | a 1500000"},
        {"microseconds", "a;bé🔥 10 | a 1500"},
        {"none", "a;bé🔥 100000 | a 15000000"},
        {"nanoseconds", "a 2"},
        {"bytes", "a 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(
            format_rig_read(rig, FORMAT_DETECT, sampled(rig, cases[i][0], "[0,1],[0]", "1e-2,1.5")),
            cases[i][1]);
    assert_string_equal(format_rig_types(rig), "memory:samples:bytes::");
    rig->options.kind = BYTES("wall");
    format_rig_refuses(rig, FORMAT_SPEEDSCOPE, sampled(rig, "bytes", "[0]", "1"), "measures bytes");
}

static void time_between_events_goes_to_the_open_frames(void **state)
{
    struct format_rig *rig = *state;
    struct bytes file =
        evented(rig, "{'type':'O','frame':0,'at':5},{'type':'O','frame':1,'at':6},"
                     "{'type':'C','frame':1,'at':8.5},{'type':'C','frame':0,'at':9},"
                     "{'type':'O','frame':1,'at':20},{'type':'C','frame':1,'at':21}");
    assert_string_equal(format_rig_read(rig, FORMAT_SPEEDSCOPE, file),
                        "a 1000 | a;bé🔥 2500 | a 500 | bé🔥 1000");
    assert_int_equal(format_rig_leaf(rig, 0, 1)->line, 7);
    format_rig_starve(rig, FORMAT_DETECT, file);
}

static void equal_profiles_of_one_file_stay_apart(void **state)
{
    struct format_rig *rig = *state;
#define ONE "{'type':'sampled','name':'t','unit':'bytes','samples':[[0]],'weights':[1]}"
    assert_string_equal(format_rig_read(rig, FORMAT_SPEEDSCOPE, file_of(rig, ONE "," ONE)),
                        "a 1 || a 1");
    assert_string_equal(format_rig_labels(rig), "profile_name=t profile_name=t");
    assert_int_not_equal(rig->batch.profiles.items[0]->content_hash,
                         rig->batch.profiles.items[1]->content_hash);
}

static void faults_name_the_profile_and_the_place(void **state)
{
    struct format_rig *rig = *state;
    const struct {
        struct bytes file;
        const char *cause;
    } cases[] = {
        {sampled(rig, "none", "[2]", "1"), "frame 2 is not among the file's 2"},
        {sampled(rig, "none", "[[0]]", "1"),
         "profile 1 (\"\"): JSON line 1, column 41: expected a number"},
        {sampled(rig, "none", "[0],[0]", "1"), "fewer weights"},
        {sampled(rig, "none", "[0]", "1,1"), "more weights"},
        {sampled(rig, "none", "[0]", "-1"), "negative"},
        {sampled(rig, "hours", "[0]", "1"), "\"hours\""},
        {evented(rig, "{'type':'C','frame':0,'at':1}"), "not the innermost"},
        {evented(rig, "{'type':'O','frame':0,'at':2},{'type':'C','frame':0,'at':1}"), "earlier"},
        {evented(rig, "{'type':'O','frame':0}"), "an event needs"},
        {file_of(rig, "{'type':'sampled','unit':'none','samples':[]}"), "`samples` and `weights`"},
        {file_of(rig, "{'type':'evented','unit':'none'}"), "needs `events`"},
        {file_of(rig, "{'type':'traced','unit':'none'}"), "\"traced\" is neither sampled nor"},
        {BYTES("{}"), "no `profiles`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        format_rig_refuses(rig, FORMAT_SPEEDSCOPE, cases[i].file, cases[i].cause);
    struct bytes whole = sampled(rig, "none", "[0]", "1");
    for (size_t size = 0; size < whole.size; size++)
        format_rig_refuses(rig, FORMAT_SPEEDSCOPE, bytes_slice(whole, 0, size), "JSON line 1");
}

static void nesting_is_bounded(void **state)
{
    struct format_rig *rig = *state;
    struct buffer deep = {&rig->arena};
    for (size_t i = 0; i < 100000; i++)
        buffer_text(&deep, "{\"a\":");
    format_rig_refuses(rig, FORMAT_SPEEDSCOPE, buffer_bytes(&deep), "nested more than 100 deep");
}

static void unknown_members_are_passed_over(void **state)
{
    struct format_rig *rig = *state;
    struct bytes file = format_rig_json(
        rig, "{'shared':{'x':[{'name':'no'}],'frames':[{'x':{'name':'no'},'name':'a'}]},"
             "'profiles':[{'type':'evented','unit':'nanoseconds','events':["
             "{'type':'O','frame':0,'at':1,'x':{'at':2}},{'type':'C','frame':0,'at':4}]}]}");
    assert_string_equal(format_rig_read(rig, FORMAT_SPEEDSCOPE, file), "a 3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(weights_convert_by_their_unit_before_rounding),
        FORMAT_TEST(time_between_events_goes_to_the_open_frames),
        FORMAT_TEST(equal_profiles_of_one_file_stay_apart),
        FORMAT_TEST(faults_name_the_profile_and_the_place),
        FORMAT_TEST(nesting_is_bounded),
        FORMAT_TEST(unknown_members_are_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
