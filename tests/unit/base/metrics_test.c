#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/metrics.h"

#include <cmocka.h>

static void assert_written(const char *lines)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct buffer text = {&arena};
    metrics_write(&text);
    if (bytes_find(buffer_bytes(&text), bytes_of(lines)) == SIZE_MAX)
        fail_msg("missing %s from %s", lines, arena_string(&arena, buffer_bytes(&text)));
}

static void a_registered_row_shows_before_its_first_use(void **state)
{
    static const struct metric metric = {"idle_total", METRIC_COUNTER, "Help."};
    metrics_register(&metric, 1);
    assert_written("# HELP idle_total Help.\n# TYPE idle_total counter\nidle_total 0\n");
}

static void users_text_stays_a_label_and_cannot_grow_without_bound(void **state)
{
    static const struct metric metric = {"seen_total", METRIC_COUNTER, "Help.", {"who"}, 2};
    metric_add(&metric, 1, METRIC_LABELS("a\"} 1\n\\\xff"));
    metric_add(&metric, 2, METRIC_LABELS("b"));
    metric_add(&metric, 3, METRIC_LABELS("c"));
    metric_add(&metric, 4, METRIC_LABELS("d"));
    metric_add(&metric, 5, METRIC_LABELS("b"));
    assert_written("seen_total{who=\"a\\\"} 1\\n\\\\\xef\xbf\xbd\"} 1\n"
                   "seen_total{who=\"b\"} 7\nseen_total{who=\"other\"} 7\n");
}

static void histogram_buckets_are_cumulative_and_include_their_bound(void **state)
{
    static const double bounds[] = {1, 2.5};
    static const struct metric metric = {"h", METRIC_HISTOGRAM, "Help.", {"k"}, 0, bounds, 2};
    for (int value = 1; value <= 3; value++)
        metric_observe(&metric, value, METRIC_LABELS("v"));
    assert_written("h_bucket{k=\"v\",le=\"1\"} 1\nh_bucket{k=\"v\",le=\"2.5\"} 2\n"
                   "h_bucket{k=\"v\",le=\"+Inf\"} 3\nh_sum{k=\"v\"} 6\nh_count{k=\"v\"} 3\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_registered_row_shows_before_its_first_use),
        cmocka_unit_test(users_text_stays_a_label_and_cannot_grow_without_bound),
        cmocka_unit_test(histogram_buckets_are_cumulative_and_include_their_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
