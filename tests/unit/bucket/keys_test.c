#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/bucket/keys.h"

#include <cmocka.h>

#define SET "000000000000002a-0123456789abcdef0123456789abcdef"

static void the_layout_is_as_released(void **state)
{
    struct key key;
    struct err err;
    assert_true(key_block("Team.a", SET, 7, &key, &err));
    assert_string_equal(key.text, "tenants/_54eam_2ea/blocks/" SET "-7");
    assert_true(key_record("a", "x/y_z", &key, &err));
    assert_string_equal(key.text, "tenants/a/records/x_2fy_5fz");

    struct key_parts parts;
    assert_true(key_parse("tenants/_54eam_2ea/blocks/" SET "-7", &parts));
    assert_int_equal(parts.kind, KEY_KIND_BLOCK);
    assert_string_equal(parts.tenant, "Team.a");
    assert_int_equal(parts.epoch, 42);
    assert_int_equal(parts.ordinal, 7);
}

static void segments_are_unique_and_sort_by_epoch(void **state)
{
    struct key first, second, later;
    key_new_segment(15, &first);
    key_new_segment(15, &second);
    key_new_segment(16, &later);
    assert_string_not_equal(first.text, second.text);
    assert_true(strcmp(first.text, later.text) < 0);
    struct key_parts parts;
    assert_true(key_parse(later.text, &parts));
    assert_int_equal(parts.kind, KEY_KIND_SEGMENT);
    assert_int_equal(parts.epoch, 16);
}

static void no_tenant_reaches_into_anothers_prefix(void **state)
{
    char long_ids[3][KEY_TENANT_MAX_BYTES + 1] = {0};
    memset(long_ids[0], '*', 80);
    memset(long_ids[1], '*', 81);
    memset(long_ids[2], '*', KEY_TENANT_MAX_BYTES);
    const char *tenants[] = {"a",   "A",    "_41",       "a/records", "..",       "../a",
                             "a/b", "\xff", long_ids[0], long_ids[1], long_ids[2]};
    for (size_t i = 0; i < COUNT_OF(tenants); i++) {
        struct key key, prefix;
        struct key_parts parts;
        struct err err;
        assert_true(key_record(tenants[i], "../name", &key, &err));
        assert_true(bucket_key_is_valid(key.text) && key_parse(key.text, &parts));
        assert_string_equal(parts.tenant, tenants[i]);
        assert_string_equal(parts.name, "../name");
        for (size_t j = 0; j < COUNT_OF(tenants); j++) {
            assert_true(key_tenant_prefix(tenants[j], &prefix, &err));
            assert_int_equal(bytes_has_prefix(bytes_of(key.text), bytes_of(prefix.text)), i == j);
        }
    }
}

static void only_our_own_spelling_parses(void **state)
{
    static const char *const strangers[] = {
        "",
        "clusters",
        "segments/x",
        "segments/" SET "-0",
        "tenants/a/blocks/" SET,
        "tenants/a/blocks/" SET "-07",
        "tenants/a/blocks/" SET "-4294967296",
        "tenants/A/records/x",
        "tenants/_61/records/x",
        "tenants/_00/records/x",
        "tenants/a/records/",
        "tenants/a/other/x",
    };
    struct key_parts parts;
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        if (key_parse(strangers[i], &parts))
            fail_msg("%s parses", strangers[i]);
}

static void empty_and_overlong_text_is_refused(void **state)
{
    char text[KEY_NAME_MAX_BYTES + 1] = {0};
    memset(text, '*', KEY_NAME_MAX_BYTES);
    struct key key;
    struct err err;
    assert_false(key_record("", "x", &key, &err));
    assert_false(key_record("a", "", &key, &err));
    assert_false(key_record(text, "x", &key, &err));
    assert_false(key_record("a", text, &key, &err));
    assert_false(key_block("a", "../x", 0, &key, &err));
    assert_int_equal(err.code, ERR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_is_as_released),
        cmocka_unit_test(segments_are_unique_and_sort_by_epoch),
        cmocka_unit_test(no_tenant_reaches_into_anothers_prefix),
        cmocka_unit_test(only_our_own_spelling_parses),
        cmocka_unit_test(empty_and_overlong_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
