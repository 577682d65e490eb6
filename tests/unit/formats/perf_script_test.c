#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

static const struct bytes with_graphs =
    BYTES_INIT("# cmdline : perf record -g\n"
               "my app 2 12/13 [001]     5.25:       1000 cpu-clock:pppH: \n"
               "\t     4a0 tiny+0x1 (inlined)\n"
               "  app.c:12\n"
               "\t     4a0 std::map<int, int>::at(int) const+0x1f (/bin/app (deleted))\n"
               "\t     4c0 [unknown] (/lib/libc.so.6)\n"
               "\t7f001234 [unknown] ([unknown])\n"
               "\n"
               "cc 14     6.50:        500 cpu-clock:pppH: \n"
               "\tffffffff8100013e clear_page+0x76 ([kernel.kallsyms])\n"
               "cc 14     6.75:        250 cpu-clock:pppH: \n");

static void call_graphs_give_stacks(void **state)
{
    struct format_rig *rig = *state;
    assert_string_equal(format_rig_read(rig, FORMAT_DETECT, with_graphs),
                        "[unknown];libc.so.6+0x4c0;std::map<int, int>::at(int) const;tiny"
                        "{comm=my app 2} 1000 | clear_page{comm=cc} 500 | {comm=cc} 250");
    assert_string_equal(format_rig_types(rig), "process_cpu:cpu:nanoseconds:cpu:nanoseconds");
    assert_true(format_rig_leaf(rig, 0, 0)->inlined);
    assert_int_equal(rig->batch.profiles.items[0]->duration_ns, 1500000000);
    format_rig_starve(rig, FORMAT_DETECT, with_graphs);
}

static void any_choice_of_fields_is_read(void **state)
{
    struct format_rig *rig = *state;
    static const char *const cases[][2] = {
        {"   cc 7 1.5: 9 task-clock:u:  4a0 f+0x1 (/a)\n   cc 7 1.6: 9 task-clock:u:  4a0 g (/a)",
         "f{comm=cc} 9 | g{comm=cc} 9"},
        {"app 7 [000] 1.5: cpu-clock:\n\t4a0 f (/a)", "f{comm=app} 10000000"},
        {"app 7 9 cpu-clock:\n\t4a0 f(int)", "f(int){comm=app} 9"},
        {"app 7 cycles:\n\t4a0 f (/a)", "f{comm=app} 10000000"},
        {"app 1.5:\n\t4a0 f (/a)", "f{comm=app} 10000000"},
        {":-1 -1 [003] 1.5: 9 cpu-clock:\n\t4a0 f (/a)", "f{comm=:-1} 9"},
        {"app 7 1.5: 9 cpu-clock:\n\t4a0 LFoo;::bar (/tmp/perf-7.map)", "LFoo;::bar{comm=app} 9"},
        {"app 7 1.4: PERF_RECORD_COMM exec: app:7/7\napp 7 1.5: 9 cpu-clock:\n\t4a0 f (/a)",
         "f{comm=app} 9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(format_rig_read(rig, FORMAT_DETECT, bytes_of(cases[i][0])),
                            cases[i][1]);
}

static void each_event_has_its_own_type(void **state)
{
    struct format_rig *rig = *state;
    const struct bytes file = BYTES("a 7 1.1: 300 cpu_core/cycles/P:\n\t1 f (/a)\n\n"
                                    "a 7 1.2: 200 cpu_atom/cycles/P:\n\t1 f (/a)\n\n"
                                    "a 7 [0] 1.3: sched:sched_switch: prev_comm=a\n\t2 g (/a)\n");
    assert_string_equal(format_rig_read(rig, FORMAT_PERF_SCRIPT, file),
                        "f{comm=a} 300 | f{comm=a} 200 || g{comm=a} 1");
    assert_string_equal(format_rig_types(rig),
                        "perf:cycles:count:: perf:sched_sched_switch:count::");
    rig->options.rate_stated = true;
    rig->options.rate_hz = 1000;
    assert_string_equal(format_rig_read(rig, FORMAT_PERF_SCRIPT, file),
                        "f{comm=a} 1000000 | f{comm=a} 1000000 || g{comm=a} 1");
}

static void other_text_is_told_apart(void **state)
{
    struct format_rig *rig = *state;
    format_rig_refuses(rig, FORMAT_PERF_SCRIPT, BYTES("\nmain;work 3\n"),
                       "line 2: \"main;work 3\"");
    assert_string_equal(
        format_rig_read(rig, FORMAT_DETECT, BYTES("process 12 main: add 1\nadd 2\n")),
        "process 12 main: add 10000000 | add 20000000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(call_graphs_give_stacks),
        FORMAT_TEST(any_choice_of_fields_is_read),
        FORMAT_TEST(each_event_has_its_own_type),
        FORMAT_TEST(other_text_is_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
