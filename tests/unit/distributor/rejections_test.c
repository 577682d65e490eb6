#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <jansson.h>
#include <stdio.h>

#include "services/distributor/rejections.h"

#include <cmocka.h>

static void add(struct rejections *rejections, const char *tenant, int service, const char *cause)
{
    char name[16];
    snprintf(name, sizeof name, "s%d", service);
    rejections_add(rejections, &(struct rejection){tenant, "10.0.0.1", BYTES("sdk"), "/ingest",
                                                   bytes_of(name), REASON_RATE, cause, 2});
}

static json_t *listed(struct rejections *rejections, const char *tenant)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct buffer out = {.arena = &arena};
    rejections_write(rejections, tenant, &out);
    json_t *answer = json_loadb((const char *)out.data, out.size, 0, NULL);
    json_t *list = json_incref(json_object_get(answer, "rejections"));
    json_decref(answer);
    assert_true(json_is_array(list));
    return list;
}

static const char *text_at(const json_t *list, size_t index, const char *key)
{
    return json_string_value(json_object_get(json_array_get(list, index), key));
}

static void repeats_share_an_entry_and_the_latest_comes_first(void **state)
{
    struct rejections *rejections = rejections_new();
    add(rejections, "a", 1, "first");
    add(rejections, "a", 2, "other");
    add(rejections, "a", 1, "\"\n\xff");
    add(rejections, NULL, 1, "nobody's");
    json_t *list = listed(rejections, "a");
    assert_int_equal(json_array_size(list), 2);
    assert_string_equal(text_at(list, 0, "cause"), "\"\n\uFFFD");
    assert_string_equal(text_at(list, 0, "setting"), "ingestion_rate_mb");
    assert_int_equal(json_integer_value(json_object_get(json_array_get(list, 0), "count")), 4);
    json_decref(list);
    rejections_free(rejections);
}

static void a_noisy_tenant_displaces_only_itself(void **state)
{
    struct rejections *rejections = rejections_new();
    add(rejections, "quiet", 0, "once");
    for (int i = 0; i < 2 * REJECTIONS_KEPT; i++)
        add(rejections, "noisy", i, "again");
    json_t *quiet = listed(rejections, "quiet");
    json_t *noisy = listed(rejections, "noisy");
    assert_int_equal(json_array_size(quiet), 1);
    assert_int_equal(json_array_size(noisy), REJECTIONS_PER_TENANT);
    assert_string_equal(text_at(noisy, 0, "service"), "s1999");
    json_decref(quiet);
    json_decref(noisy);
    rejections_free(rejections);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_share_an_entry_and_the_latest_comes_first),
        cmocka_unit_test(a_noisy_tenant_displaces_only_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
