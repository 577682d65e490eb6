/* prometheus.h: the question for a counter's increase, and the answer, in Prometheus's HTTP API.
 * A counter is a selector, parsed and printed again, so no text of a user's can be anything else.
 */
#pragma once

#include "common/base/clock.h"
#include "common/profile/selector.h"

/* Parses it, and fills in $service and $version in the values of = and != matchers. A matcher with
 * $version is left out if `version` is empty. Fails with ERR_INVALID. */
bool prometheus_counter(struct arena *arena, const char *text, struct bytes service,
                        struct bytes version, struct selector *out, struct err *err) MUST_USE;

/* Consecutive and equally long, to the millisecond. */
struct counter_windows {
    int64_t from_ns;
    int64_t length_ns;
    uint32_t count;
};

#define PROMETHEUS_PATH "/api/v1/query_range"

/* The form to post. Prometheus's increase() allows for resets, series by series. */
void prometheus_form(struct selector counter, struct counter_windows windows, struct buffer *out);

/* Sets an increase for each window: 0 where the answer has none. Fails with ERR_INVALID. */
bool prometheus_read(struct arena *arena, struct bytes answer, struct counter_windows windows,
                     double *increases, struct err *err) MUST_USE;
