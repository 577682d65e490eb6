#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "services/distributor/cardinality.h"
#include "services/distributor/ledger.h"

#include <cmocka.h>

/* 2026-02-01 00:00 UTC. */
#define FEBRUARY_NS (1769904000 * NS_PER_SECOND)

static void a_large_profile_passes_and_is_paid_off(void **state)
{
    struct ledger *ledger = ledger_new(2);
    struct tenant_limits limits = {.rate_bytes_per_second = 2000, .burst_bytes = 500};
    assert_int_equal(ledger_rate_wait_ns(ledger, 1, &limits, 0), 0);
    ledger_rate_pay(ledger, 1, &limits, 3500);
    assert_in_range(ledger_rate_wait_ns(ledger, 1, &limits, NS_PER_SECOND), 1999 * NS_PER_MS,
                    2001 * NS_PER_MS);
    assert_int_equal(ledger_rate_wait_ns(ledger, 2, &limits, NS_PER_SECOND), 0);

    /* An idle hour saves up no more than the burst. */
    assert_int_equal(ledger_rate_wait_ns(ledger, 1, &limits, NS_PER_HOUR), 0);
    ledger_rate_pay(ledger, 1, &limits, 501);
    assert_true(ledger_rate_wait_ns(ledger, 1, &limits, NS_PER_HOUR) > 0);
    ledger_free(ledger);
}

static void a_quota_opens_again_with_its_period(void **state)
{
    static const int64_t lengths_ns[] = {
        [QUOTA_DAY] = NS_PER_DAY, [QUOTA_HOUR] = NS_PER_HOUR, [QUOTA_MONTH] = 28 * NS_PER_DAY};
    for (size_t i = 0; i < COUNT_OF(lengths_ns); i++) {
        struct ledger *ledger = ledger_new(1);
        struct tenant_limits limits = {.quota_period = (enum quota_period)i};
        struct quota quota = {.limit_bytes = 100};
        int64_t end_ns = FEBRUARY_NS + lengths_ns[i];
        ledger_quota_pay(ledger, 1, &limits, 99, FEBRUARY_NS);
        assert_int_equal(ledger_quota_check(ledger, 1, &limits, quota, end_ns - 1), QUOTA_OPEN);
        ledger_quota_pay(ledger, 1, &limits, 1, end_ns - 1);
        assert_int_equal(ledger_quota_check(ledger, 1, &limits, quota, end_ns - 1), QUOTA_CLOSED);
        assert_int_equal(ledger_quota_check(ledger, 1, &limits, quota, end_ns), QUOTA_OPEN);
        ledger_free(ledger);
    }
}

static void a_few_requests_pass_a_spent_quota(void **state)
{
    struct ledger *ledger = ledger_new(1);
    struct tenant_limits limits = {.throttled_requests = 1, .throttled_period_ns = 10};
    struct quota quota = {.reached = true};
    assert_int_equal(ledger_quota_check(ledger, 1, &limits, quota, 10), QUOTA_TRICKLE);
    assert_int_equal(ledger_quota_check(ledger, 1, &limits, quota, 19), QUOTA_CLOSED);
    assert_int_equal(ledger_quota_check(ledger, 1, &limits, quota, 20), QUOTA_TRICKLE);
    ledger_free(ledger);
}

static void one_caller_refreshes_a_stale_retention(void **state)
{
    struct ledger *ledger = ledger_new(1);
    struct retention got;
    assert_int_equal(ledger_retention(ledger, 1, 0, &got), RETENTION_UNKNOWN);
    ledger_set_retention(ledger, 1, 0, (struct retention){5, 6});
    assert_int_equal(ledger_retention(ledger, 1, NS_PER_MINUTE, &got), RETENTION_STALE);
    assert_int_equal(ledger_retention(ledger, 1, NS_PER_MINUTE, &got), RETENTION_FRESH);
    assert_int_equal(got.period_ns, 6);
    ledger_free(ledger);
}

static void an_active_account_outlasts_a_flood_of_others(void **state)
{
    struct ledger *ledger = ledger_new(1);
    struct retention got;
    ledger_set_retention(ledger, 0, 0, (struct retention){0});
    for (uint64_t other = 1; other < 100000; other++) {
        assert_int_equal(ledger_retention(ledger, other, 0, &got), RETENTION_UNKNOWN);
        ledger_set_retention(ledger, other, 0, got);
        assert_int_equal(ledger_retention(ledger, 0, 0, &got), RETENTION_FRESH);
    }
    ledger_free(ledger);
}

static bool admits(struct cardinality *table, uint64_t service, int value, int64_t limit,
                   int64_t now_ns)
{
    struct label label = {BYTES("user"), INTERN_KEY(value)};
    return cardinality_admit(table, service, &label, limit, now_ns);
}

static void known_values_pass_and_new_ones_wait_for_the_next_hour(void **state)
{
    struct cardinality *table = cardinality_new(MIB);
    for (int value = 0; value < 6000; value++)
        assert_int_equal(admits(table, 1, value, 5000, FEBRUARY_NS), value < 5000);
    assert_true(admits(table, 1, 17, 5000, FEBRUARY_NS + NS_PER_HOUR - 1));
    assert_true(admits(table, 2, 5500, 5000, FEBRUARY_NS));
    assert_true(admits(table, 1, 5500, 5000, FEBRUARY_NS + NS_PER_HOUR));
    cardinality_free(table);
}

static void a_full_table_drops_nothing(void **state)
{
    struct cardinality *table = cardinality_new(32 * KIB);
    for (int value = 0; value < 20000; value++)
        assert_true(admits(table, 1, value % 2000, 2000, FEBRUARY_NS));
    cardinality_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_profile_passes_and_is_paid_off),
        cmocka_unit_test(a_quota_opens_again_with_its_period),
        cmocka_unit_test(a_few_requests_pass_a_spent_quota),
        cmocka_unit_test(one_caller_refreshes_a_stale_retention),
        cmocka_unit_test(an_active_account_outlasts_a_flood_of_others),
        cmocka_unit_test(known_values_pass_and_new_ones_wait_for_the_next_hour),
        cmocka_unit_test(a_full_table_drops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
