#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/grouping.h"

#include <cmocka.h>

static void assert_named(enum grouping grouping, const char *name, const char *path, uint32_t line,
                         const char *expected)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const struct bytes strings[] = {{0}, bytes_of(name), bytes_of(path)};
    struct frame frame = {.name = 1, .file = path ? 2 : 0, .binary = path ? 2 : 0, .line = line};
    struct bytes shown;
    assert_true(grouping_name(grouping, &frame, strings, &(struct buffer){&arena}, &shown));
    assert_string_equal(arena_string(&arena, shown), expected);
}

static void packages_are_read_from_names(void **state)
{
    static const char *const cases[][2] = {
        {"net/http.(*conn).serve", "net/http"},
        {"github.com/a/b.v2/c.Map[go.shape.int,x/y.Z].func1", "github.com/a/b.v2/c"},
        {"main.Server.run", "main"},
        {"runtime.mallocgc", "runtime"},
        {"java.util.HashMap.put", "java.util"},
        {"java/util/HashMap.put", "java/util"},
        {"std::sort<int>(int *)", "std"},
        {"void shop::run(int)", "shop"},
        {"<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc"},
        {"Shop::Cart#total", "Shop"},
        {"malloc", "[unknown]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_named(GROUP_BY_PACKAGE, cases[i][0], NULL, 0, cases[i][1]);
}

static void a_frame_shows_what_is_known_of_it(void **state)
{
    assert_named(GROUP_BY_FUNCTION, "main.parse", "/src/parse.go", 40, "main.parse");
    assert_named(GROUP_BY_LINE, "main.parse", "/src/parse.go", 40, "main.parse parse.go:40");
    assert_named(GROUP_BY_LINE, "main.parse", "/src/parse.go", 0, "main.parse parse.go");
    assert_named(GROUP_BY_LINE, "main.parse", NULL, 0, "main.parse");
    assert_named(GROUP_BY_FILE, "main.parse", "/src/parse.go", 40, "/src/parse.go");
    assert_named(GROUP_BY_FILE, "main.parse", NULL, 40, "[unknown]");
    assert_named(GROUP_BY_BINARY, "malloc", "/lib/libc.so.6", 0, "libc.so.6");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packages_are_read_from_names),
        cmocka_unit_test(a_frame_shows_what_is_known_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
