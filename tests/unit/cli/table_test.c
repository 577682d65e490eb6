#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "cli/table.h"

#include <cmocka.h>

static void assert_holds(struct buffer *out, const char *wanted)
{
    assert_false(out->failed);
    assert_string_equal(arena_string(out->arena, buffer_bytes(out)), wanted);
    out->size = 0;
}

static void what_a_terminal_would_obey_is_escaped(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct buffer out = {.arena = &arena};
    terminal_put_text(&out, BYTES("é\0\t\x1b\x7f\xc2\x9b\xe2\x81\xa6\xff🔥\xe2\x80"));
    assert_holds(&out, "é\\x00\\x09\\x1b\\u007f\\u009b\\u2066\\xff🔥\\xe2\\x80");
}

static void columns_align_by_width_and_empty_ones_go(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct table table = table_begin(&arena, "NAME\tUNUSED\t>N\tNOTE");
    const char *const cells[] = {"日本語", "", "1", "", "e\xcc\x81", "", "100", "\n"};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        table_cell(&table, i == 2 ? STYLE_DIM : STYLE_PLAIN, "%s", cells[i]);
    struct buffer out = {.arena = &arena};
    table_put(&table, false, &out);
    assert_holds(&out, "NAME      N  NOTE\n"
                       "日本語    1\n"
                       "e\xcc\x81       100  \\x0a\n");
    table_put(&table, true, &out);
    assert_true(bytes_find(buffer_bytes(&out), BYTES("語    \033[2m1\033[0m\n")) != SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_terminal_would_obey_is_escaped),
        cmocka_unit_test(columns_align_by_width_and_empty_ones_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
