#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/relabel.h"
#include "tests/unit/support/batch_text.h"

#include <cmocka.h>

static bool load(struct arena *arena, const char *text, struct relabel_rules *rules,
                 struct err *err)
{
    struct yaml list;
    return yaml_tree_parse(arena, bytes_of(text), &list, err) &&
           relabel_load(arena, &list, rules, err);
}

static void every_action_does_what_prometheus_does(void **state)
{
    static const char *const cases[][3] = {
        {"[{source_labels: [a, x, b], target_label: c}]", "a=1,b=2", "a=1,b=2,c=1;;2"},
        {"[{target_label: k8s.pod, replacement: web}]", "", "k8s.pod=web"},
        {"[{source_labels: [a], regex: o, target_label: a, replacement: x}]", "a=foo", "a=foo"},
        {"[{source_labels: [x], target_label: a}]", "a=1,b=2", "b=2"},
        {"[{source_labels: [a], regex: '(.)-(?P<n>.)', target_label: 'l_$1', "
         "replacement: '${n}$1x'}]",
         "a=p-q", "a=p-q,l_p=q"},
        {"[{action: keep, source_labels: [a], regex: '1|2'}]", "a=12", "dropped"},
        {"[{action: Keep, source_labels: [a], regex: '1|2'}]", "a=2", "a=2"},
        {"[{action: drop, source_labels: [x], regex: ''}, {action: keep}]", "a=2", "dropped"},
        {"[{action: keepequal, source_labels: [a], target_label: b}]", "a=1,b=2", "dropped"},
        {"[{action: dropequal, source_labels: [a], target_label: b}]", "a=1,b=2", "a=1,b=2"},
        /* The MD5 of "abc" ends in d6963f7d28e17f72. */
        {"[{action: hashmod, source_labels: [a], target_label: s, modulus: 256}]", "a=abc",
         "a=abc,s=114"},
        {"[{action: lowercase, source_labels: [a], target_label: a}]", "a=ÄB", "a=äb"},
        {"[{action: uppercase, source_labels: [a], target_label: b}]", "a=яb", "a=яb,b=ЯB"},
        {"[{action: labelmap, regex: 'm_(.*)'}]", "a=1,m_a=2,m_b=3", "a=2,b=3,m_a=2,m_b=3"},
        {"[{action: labeldrop, regex: 'a|b'}]", "a=1,ab=2,b=3", "ab=2"},
        {"[{action: labelkeep, regex: 'a|b'}]", "a=1,ab=2,b=3", "a=1,b=3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        struct labels labels = labels_from_text(&arena, cases[i][1]);
        struct relabel_rules rules = {0};
        struct err err;
        bool kept = false;
        if (!load(&arena, cases[i][0], &rules, &err) ||
            !relabel_apply(rules, &arena, &labels, &kept, &err))
            fail_msg("%s: %s", cases[i][0], err.message);
        assert_string_equal(kept ? labels_to_text(&arena, labels) : "dropped", cases[i][2]);
    }
}

static void mistakes_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"- action: keep\n- action: frob", "line 2: action: \"frob\" is none of"},
        {"- source_labels: [a]", "needs a target_label"},
        {"- action: hashmod\n  target_label: a", "needs a modulus"},
        {"- action: keep\n  regex: '('", "line 2: regex: "},
        {"- action: keep\n  sorce_labels: [a]", "is it source_labels?"},
        {"- action: labeldrop\n  source_labels: [a]", "takes only a regex"},
        {"action: keep", "expected a list"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        struct relabel_rules rules;
        struct err err;
        assert_false(load(&arena, cases[i][0], &rules, &err));
        if (!strstr(err.message, cases[i][1]))
            fail_msg("%s", err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_action_does_what_prometheus_does),
        cmocka_unit_test(mistakes_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
