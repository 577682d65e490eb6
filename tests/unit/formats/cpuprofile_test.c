#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

static struct bytes file_of(struct format_rig *rig, const char *more_nodes, const char *rest)
{
    return format_rig_json(
        rig,
        "{'nodes':[{'id':1,'callFrame':{'functionName':'(root)','lineNumber':-1},'children':[2,3]},"
        "{'id':2,'callFrame':{'functionName':'(idle)'},'hitCount':1},"
        "{'id':3,'callFrame':{'functionName':'','url':'a.js','lineNumber':0},'hitCount':2}%s],%s}",
        more_nodes, rest);
}

static void a_sample_lasts_until_the_next(void **state)
{
    struct format_rig *rig = *state;
    struct bytes file = file_of(rig, ",{'id':9,'parent':3,'callFrame':{'functionName':'f'}}",
                                "'startTime':100,'endTime':200,'samples':[3,2,9,3,9],"
                                "'timeDeltas':[40,10,20,-5,15]");
    assert_string_equal(format_rig_read(rig, FORMAT_DETECT, file),
                        "(idle) 0 20000 | (anonymous) 20000 20000 | (anonymous);f 20000 20000");
    assert_string_equal(format_rig_types(rig), "process_cpu:cpu:nanoseconds:cpu:nanoseconds "
                                               "wall:wall:nanoseconds:wall:nanoseconds");
    assert_int_equal(format_rig_leaf(rig, 0, 1)->line, 1);
    assert_int_equal(rig->batch.profiles.items[0]->time_ns, 0);
    assert_int_equal(rig->batch.profiles.items[0]->duration_ns, 100000);
    format_rig_starve(rig, FORMAT_CPUPROFILE, file);
}

static void hits_share_the_duration(void **state)
{
    struct format_rig *rig = *state;
    struct bytes file = file_of(rig, "", "'startTime':1700000000000000,'endTime':1700000000000001");
    assert_string_equal(format_rig_read(rig, FORMAT_CPUPROFILE, file),
                        "(idle) 0 333 | (anonymous) 667 667");
    assert_int_equal(rig->batch.profiles.items[0]->time_ns, 1700000000000000000);
}

static void a_broken_tree_is_refused(void **state)
{
    struct format_rig *rig = *state;
    static const char *const cases[][2] = {
        {"", "node 8 is referred to but missing"},
        {",{'id':8,'parent':8,'callFrame':{}}", "node 8 is its own ancestor"},
        {",{'id':8,'children':[2],'callFrame':{}}", "node 2 has two parents"},
        {",{'id':3,'callFrame':{}}", "two nodes have the ID 3"},
        {",{'id':8}", "a node needs"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        format_rig_refuses(rig, FORMAT_CPUPROFILE,
                           file_of(rig, cases[i][0], "'endTime':9,'samples':[8],'timeDeltas':[1]"),
                           cases[i][1]);
    format_rig_refuses(rig, FORMAT_CPUPROFILE, file_of(rig, "", "'samples':[2],'timeDeltas':[]"),
                       "fewer timeDeltas");
    format_rig_refuses(rig, FORMAT_CPUPROFILE, file_of(rig, "", "'samples':[2]"), "neither");
}

static void the_inspectors_reply_is_read_among_unknown_members(void **state)
{
    struct format_rig *rig = *state;
    struct bytes file = format_rig_json(
        rig, "{'profile':{'title':'t','nodes':[{'id':1.0,'positionTicks':[{'line':1}],'hitCount':1,"
             "'callFrame':{'functionName':'f','scriptId':'7','lineNumber':4,'columnNumber':1e1}}],"
             "'startTime':0,'endTime':3}}");
    assert_string_equal(format_rig_read(rig, FORMAT_CPUPROFILE, file), "f 3000 3000");
    /* V8 counts both from 0. */
    assert_int_equal(format_rig_leaf(rig, 0, 0)->line, 5);
    assert_int_equal(format_rig_leaf(rig, 0, 0)->column, 11);
}

static void numbers_out_of_range_and_other_json_are_refused(void **state)
{
    struct format_rig *rig = *state;
    const struct invalid_file cases[] = {
        {file_of(rig, "", "'endTime':1e16"), "a time is out of range"},
        {file_of(rig, "", "'startTime':-1e16"), "a time is out of range"},
        {file_of(rig, "", "'samples':[2,2,2],'timeDeltas':[4e15,4e15,4e15]"),
         "a time is out of range"},
        {file_of(rig, "", "'endTime':1e19"), "1e19 is not a number below 10^19"},
        {file_of(rig, ",{'id':4.5}", "'endTime':1"), "4.5 is not a whole number"},
        {file_of(rig, ",{'id':9.3e18}", "'endTime':1"), "9.3e18 is not a whole number that fits"},
        {BYTES("{\"traceEvents\":[]}"), "no `nodes`"},
    };
    format_rig_refuses_each(rig, FORMAT_CPUPROFILE, cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(a_sample_lasts_until_the_next),
        FORMAT_TEST(hits_share_the_duration),
        FORMAT_TEST(a_broken_tree_is_refused),
        FORMAT_TEST(the_inspectors_reply_is_read_among_unknown_members),
        FORMAT_TEST(numbers_out_of_range_and_other_json_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
