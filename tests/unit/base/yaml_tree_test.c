#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/yaml_tree.h"

#include <cmocka.h>

static void merges_yield_to_own_keys(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct yaml root;
    struct err err;
    assert_true(yaml_tree_parse(
        &arena, BYTES("a: &base {x: 1, y: 1e+06}\r\nb:\r\n  <<: *base\r\n  x: 3\r\n"), &root,
        &err));
    const struct yaml *b = yaml_find(&root, "b");
    int64_t x = 0;
    int64_t y = 0;
    assert_true(yaml_int(yaml_find(b, "x"), &x, &err) && yaml_int(yaml_find(b, "y"), &y, &err));
    assert_int_equal(x, 3);
    assert_int_equal(y, 1000000);
    assert_int_equal(yaml_find(b, "x")->line, 4);
}

static void mistakes_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"a: 1\nb: 2\na: 3", "line 3: a: this is set on line 1 too"},
        {"a: 1\nb: *c", "line 2: there is no anchor &c"},
        {"a: &a [*a]", "line 1: there is no anchor &a"},
        {"a: 1\n---\nb: 2", "line 3: a second document"},
        {"a:\n\tb: 1", "line 2: "},
        {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[",
         "line 1: this is nested"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        struct yaml root;
        struct err err;
        assert_false(yaml_tree_parse(&arena, bytes_of(cases[i][0]), &root, &err));
        if (!bytes_has_prefix(bytes_of(err.message), bytes_of(cases[i][1])))
            fail_msg("%s", err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_yield_to_own_keys),
        cmocka_unit_test(mistakes_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
