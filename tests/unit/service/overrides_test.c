#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/service/overrides.h"

#include <cmocka.h>

static char path[] = "/tmp/flarestack-overrides-XXXXXX";

static void remove_file(void)
{
    unlink(path);
}

/* By renaming, so that the watching thread never sees half of it. */
static void write_file(const char *text)
{
    if (strstr(path, "XXXXXX")) {
        close(mkstemp(path));
        atexit(remove_file);
    }
    char draft[sizeof path + 1];
    snprintf(draft, sizeof draft, "%s~", path);
    FILE *file = fopen(draft, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    assert_int_equal(rename(draft, path), 0);
}

static int64_t rate_of(struct overrides *overrides, const char *tenant)
{
    SCOPED_LIMITS const struct tenant_limits *limits = overrides_get(overrides, tenant);
    return limits->rate_bytes_per_second;
}

static void tenants_inherit_the_defaults(void **state)
{
    struct overrides *overrides;
    struct err err;
    write_file("overrides:\n"
               "  shop:\n"
               "    retention_period: 30d\n"
               "    max_profile_size_bytes: 0\n"
               "    compactor_blocks_retention_period: 1h\n"
               "    max_global_series_per_tenant: 5000\n"
               "  slow: {ingestion_rate_mb: 0.5}\n"
               "defaults: {ingestion_rate_mb: 2}\n");
    assert_true(overrides_open(path, &overrides, &err));
    assert_int_equal(rate_of(overrides, "shop"), 2 * MIB);
    assert_int_equal(rate_of(overrides, "slow"), MIB / 2);
    assert_int_equal(rate_of(overrides, "other"), 2 * MIB);
    SCOPED_LIMITS const struct tenant_limits *shop = overrides_get(overrides, "shop");
    overrides_free(overrides);
    assert_int_equal(shop->retention_ns, 30 * NS_PER_DAY);
    assert_int_equal(shop->decode.inflated_bytes, SIZE_MAX);
}

static void a_bad_file_leaves_the_last_good_one_in_force(void **state)
{
    struct overrides *overrides;
    struct err err;
    write_file("defaults: {ingestion_rate_mb: 1}");
    assert_true(overrides_open(path, &overrides, &err));
    write_file("defaults: {ingestion_rate_mb: lots}");
    assert_false(overrides_reload(overrides, &err));
    assert_int_equal(rate_of(overrides, "a"), MIB);
    write_file("defaults: {ingestion_rate_mb: 3}");
    assert_true(overrides_reload(overrides, &err));
    assert_int_equal(rate_of(overrides, "a"), 3 * MIB);
    overrides_free(overrides);
}

static void mistakes_stop_the_start_and_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"overrides:\n  a:\n    ingestion_rate: 1", "line 3: ingestion_rate: unknown key"},
        {"overides: {}", "is it overrides?"},
        {"overrides:\n  ../a: {}", "line 2: ../a: "},
        {"defaults:\n  reject_older_than: 5 parsecs", "line 2: reject_older_than: expected a dur"},
        {"defaults:\n  max_label_name_length: -1", "expected a whole number"},
        {"defaults:\n  distributor_usage_groups: {a: '{x='}", "line 2: a: "},
        {"defaults:\n  distributor_sampling: {usage_groups: {a: {probability: 2}}}", "0 and 1"},
        {"defaults:\n  ingestion_limit: {period_type: week}", "expected day, hour or month"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct overrides *overrides;
        struct err err;
        write_file(cases[i][0]);
        assert_false(overrides_open(path, &overrides, &err));
        if (!strstr(err.message, cases[i][1]) || !strstr(err.message, path))
            fail_msg("%s", err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tenants_inherit_the_defaults),
        cmocka_unit_test(a_bad_file_leaves_the_last_good_one_in_force),
        cmocka_unit_test(mistakes_stop_the_start_and_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
