#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/go_stacks.h"
#include "tests/unit/support/batch_text.h"

#include <cmocka.h>

#define CUT 32

/* "<first>;f<from>;...;f<to - 1>" */
static const char *chain(struct arena *arena, const char *first, int from, int to)
{
    struct buffer out = {.arena = arena};
    buffer_text(&out, first);
    for (int i = from; i < to; i++)
        buffer_printf(&out, "%sf%d", out.size ? ";" : "", i);
    return arena_string(arena, buffer_bytes(&out));
}

/* Gives what becomes of the first of the stacks. */
static const char *repaired(struct arena *arena, const char *const *stacks)
{
    struct batch batch;
    uint32_t depths[4] = {0};
    assert_true(batch_init(&batch, arena));
    struct profile *profile = batch_add_profile(&batch, 0);
    for (size_t i = 0; stacks[i]; i++) {
        profile_add_text(&batch, profile, stacks[i], "", 1);
        depths[i] = 1;
        for (const char *at = stacks[i]; *at; at++)
            depths[i] += *at == ';';
    }
    assert_true(go_stacks_repair(&batch, profile, &(struct go_stacks){depths, CUT, 1000}));
    profile->samples.count = 1;
    return profile_to_text(&batch, profile);
}

#define REPAIRED(...) repaired(&arena, (const char *const[]){__VA_ARGS__, NULL})

static void a_cut_stack_gets_its_callers_back(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    assert_string_equal(REPAIRED(chain(&arena, "", 10, 10 + CUT), chain(&arena, "main", 0, 28)),
                        chain(&arena, "main", 0, 10 + CUT));
    /* By way of another that was cut. */
    assert_string_equal(REPAIRED(chain(&arena, "", 20, 20 + CUT), chain(&arena, "", 8, 8 + CUT),
                                 chain(&arena, "main", 0, 28)),
                        chain(&arena, "main", 0, 20 + CUT));
}

static void nothing_is_guessed(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const char *cut = chain(&arena, "", 10, 10 + CUT);
    assert_string_equal(REPAIRED(cut, chain(&arena, "a", 10, 30), chain(&arena, "b", 10, 30)), cut);
    assert_string_equal(REPAIRED(cut, chain(&arena, "main", 0, 25)), cut);
    const char *whole = chain(&arena, "", 10, 9 + CUT);
    assert_string_equal(REPAIRED(whole, chain(&arena, "main", 0, 28), chain(&arena, "", 50, 90)),
                        whole);
}

static void endless_recursion_is_left_alone(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const char *stack = "f";
    for (int i = 1; i < CUT; i++)
        stack = arena_printf(&arena, "%s;f", stack);
    assert_string_equal(REPAIRED(stack), stack);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_stack_gets_its_callers_back),
        cmocka_unit_test(nothing_is_guessed),
        cmocka_unit_test(endless_recursion_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
