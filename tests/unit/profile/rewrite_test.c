#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/profile/rewrite.h"

#include <cmocka.h>

static void assert_rewrites(const struct rewriter *rewriter, const char *name, const char *wanted)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct symbols symbols;
    uint32_t id = 0;
    assert_true(symbols_init(&symbols, &arena));
    rewriter_attach(rewriter, &symbols);
    assert_true(symbols_name(&symbols, bytes_of(name), &id));
    assert_string_equal(symbols_text(&symbols, id).data, wanted ? wanted : name);
}

static void generated_names_lose_what_varies(void **state)
{
    static const char *const cases[][2] = {
        {"Shop$$Lambda$53/0x0000000800c0d440.run", "Shop$$Lambda_.run"},
        {"a/Shop$$Lambda$7.1831932724.apply", "a/Shop$$Lambda_.apply"},
        {"a/Shop$$Lambda.0x00007f3c9c0a1b28.accept", "a/Shop$$Lambda_.accept"},
        {"a/Shop$$Lambda+0x00007f3c9c0a1b28/1234.add", "a/Shop$$Lambda_.add"},
        {"Shop$$EnhancerBySpringCGLIB$$1f2e3d4c.buy", "Shop$$EnhancerBySpringCGLIB$$_.buy"},
        {"jdk/internal/reflect/GeneratedMethodAccessor31.invoke",
         "jdk/internal/reflect/GeneratedMethodAccessor_.invoke"},
        {"com/sun/proxy/$Proxy12.get", "com/sun/proxy/$Proxy_.get"},
        {"/tmp/libzstd-jni-1.5.1-16931311898282279136.so", "libzstd-jni-_.so"},
        {"slices.Sort[go.shape.[]int,go.shape.int]", "slices.Sort"},
        {"a.(*T[go.shape.int]).F[go.shape.string].func1", "a.(*T).F.func1"},
        /* These stay. */
        {"Shop.lambda$buy$0"},
        {"Shop$ProxyFactory.make"},
        {"Shop$1.run"},
        {"a.F[...]"},
        {"[go.shape.int]"},
        {"std::vector::operator[]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_rewrites(&(struct rewriter){.builtin = true}, cases[i][0], cases[i][1]);
        assert_rewrites(&(struct rewriter){.builtin = false}, cases[i][0], NULL);
    }
}

static void rules_apply_in_order_and_never_empty_a_name(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct rewriter rewriter = {.builtin = true};
    struct yaml list;
    struct err err;
    assert_true(yaml_tree_parse(&arena,
                                BYTES("- {regex: '\\d+', replacement: N}\n"
                                      "- {regex: '^(\\w+)::N', replacement: '${1}!'}\n"
                                      "- {regex: '^gone$'}"),
                                &list, &err));
    assert_true(rewrite_load(&arena, &list, &rewriter.rules, &err));
    assert_rewrites(&rewriter, "job::12_3[go.shape.int]", "job!_N");
    assert_rewrites(&rewriter, "gone", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_names_lose_what_varies),
        cmocka_unit_test(rules_apply_in_order_and_never_empty_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
