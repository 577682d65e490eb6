#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/net/subnet.h"
#include "common/net/tls.h"
#include "common/net/tokens.h"

static void a_subnet_holds_just_its_addresses(void **state)
{
    static const struct {
        const char *subnet, *address;
        bool holds;
    } cases[] = {
        {"10.0.0.1", "10.0.0.1", true},        {"10.0.0.1", "10.0.0.10", false},
        {"10.1.0.0/17", "10.1.127.255", true}, {"10.1.0.0/17", "10.1.128.0", false},
        {"10.1.2.3/8", "10.9.9.9", true},      {"10.0.0.0/8", "::ffff:10.0.0.1", true},
        {"10.0.0.0/8", "::10.0.0.1", false},   {"0.0.0.0/0", "192.0.2.1", true},
        {"0.0.0.0/0", "2001:db8::1", false},   {"0.0.0.0/0", "local", false},
        {"fd00::/8", "fdff::1", true},         {"fd00::/8", "fc00::1", false},
        {"::1", "127.0.0.1", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct subnet subnet;
        struct err err;
        assert_true(subnet_parse(cases[i].subnet, &subnet, &err));
        if (subnet_holds(&subnet, cases[i].address) != cases[i].holds)
            fail_msg("%s and %s", cases[i].subnet, cases[i].address);
    }
}

static void a_doubtful_subnet_is_refused(void **state)
{
    static const char *const texts[] = {
        "",       "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "10.0.0/8",
        "::/129", "localhost", "10.0.0.1:80", "10.0.0.0/+8", "10.0.0.0/8/8"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct subnet subnet;
        struct err err;
        if (subnet_parse(texts[i], &subnet, &err))
            fail_msg("%s was taken", texts[i]);
    }
}

static void only_a_lone_star_is_every_tenant(void **state)
{
    struct grant some = {ACCESS_READ, (const char *const[]){"team-*", "b"}, 2};
    struct grant all = {ACCESS_READ, (const char *const[]){"a", "*"}, 2};
    assert_true(grant_covers(&some, "b") && grant_covers(&some, "team-*"));
    assert_false(grant_covers(&some, "team-a") || grant_covers(&some, "B"));
    assert_false(grant_covers(&some, EVERY_TENANT));
    assert_true(grant_covers(&all, "z") && grant_covers(&all, EVERY_TENANT));
}

static void every_bit_of_a_digest_counts(void **state)
{
    struct token items[3] = {{.has_digest = true, .digest = {1}},
                             {.has_digest = true, .digest = {[31] = 0xff}},
                             {.file = "not read yet"}};
    struct tokens tokens = {items, COUNT_OF(items)};
    assert_ptr_equal(tokens_find(&tokens, items[0].digest), &items[0]);
    assert_ptr_equal(tokens_find(&tokens, items[1].digest), &items[1]);
    assert_null(tokens_find(&tokens, items[2].digest));
    for (size_t bit = 0; bit < 8 * sizeof items->digest; bit++) {
        struct token near = items[1];
        near.digest[bit / 8] ^= 1 << bit % 8;
        assert_null(tokens_find(&tokens, near.digest));
    }
}

static void the_most_tokens_fit_in_their_file_and_arena(void **state)
{
    SCOPED_ARENA struct arena writing = arena_with_limit(64 * MIB);
    SCOPED_ARENA struct arena reading = arena_with_limit(TOKENS_ARENA_BYTES);
    struct buffer text = {&writing};
    buffer_text(&text, "tokens:\n");
    for (unsigned i = 0; i < TOKENS_MAX; i++) {
        struct token token = {arena_printf(&writing, "write-%08x", i),
                              {ACCESS_WRITE, (const char *const[]){"a-team-of-some-name"}, 1},
                              .created = "2026-01-31T09:00:00.000Z"};
        memcpy(token.digest, &i, sizeof i);
        token_write(&token, &text);
    }
    struct tokens tokens;
    struct err err;
    assert_in_range(text.size, 1, TOKENS_MAX_FILE_BYTES);
    assert_true(tokens_parse(&reading, buffer_bytes(&text), &tokens, &err));
    assert_int_equal(tokens.count, TOKENS_MAX);
}

static void a_cluster_secret_does_not_depend_on_the_space_around_it(void **state)
{
    struct cluster_keys one, two;
    struct err err;
    assert_true(tls_parse_cluster_secrets(BYTES("0123456789abcdef0123456789abcdef"), &one, &err));
    assert_true(tls_parse_cluster_secrets(
        BYTES("0123456789abcdef0123456789abcdeF\r\n\n 0123456789abcdef0123456789abcdef\r\n"), &two,
        &err));
    assert_int_equal(two.count, 2);
    assert_memory_equal(&one.items[0], &two.items[1], sizeof *one.items);
    assert_memory_not_equal(one.items[0].key, two.items[0].key, sizeof one.items->key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_subnet_holds_just_its_addresses),
        cmocka_unit_test(a_doubtful_subnet_is_refused),
        cmocka_unit_test(only_a_lone_star_is_every_tenant),
        cmocka_unit_test(every_bit_of_a_digest_counts),
        cmocka_unit_test(the_most_tokens_fit_in_their_file_and_arena),
        cmocka_unit_test(a_cluster_secret_does_not_depend_on_the_space_around_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
