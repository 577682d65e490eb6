/* findings.h: what `regressions`, `check` and `diff` share. */
#pragma once

#include "cli/query/query.h"
#include "common/base/clock.h"
#include "proto/flarestack/v1/regressions.pb-c.h"

struct requests_config {
    const char *counter;
    double base_count;
    double head_count;
};

/* Rows for the flags of a config with a `struct requests_config requests`. */
/* clang-format off */
#define REQUESTS_FLAGS(config)                                                                     \
    {"request-counter", FLAG_STRING(config, requests.counter), NULL,                               \
     "Compare per request, by this counter on the server's Prometheus. $service and $version are " \
     "filled in.", "SELECTOR"},                                                                    \
    {"base-requests", FLAG_DOUBLE(config, requests.base_count), NULL,                              \
     "Compare per request: the base served this many.", "N"},                                      \
    {"head-requests", FLAG_DOUBLE(config, requests.head_count), NULL,                              \
     "And the head this many.", "N"}
/* clang-format on */

Api__Requests findings_requests(const struct requests_config *config);

/* Fails if an answer lacks a part that the output takes for granted. */
bool findings_check(Api__Comparison *const *comparisons, size_t count, struct err *err) MUST_USE;

/* "pass", "regression" or "too_little_data". */
const char *findings_verdict(Api__Verdict verdict);

/* The key "regressions", and one comparison. */
void findings_json(struct buffer *out, Api__Finding *const *findings, size_t count);
void findings_comparison_json(struct buffer *out, const char *key,
                              const Api__Comparison *comparison);

/* "0.052 cores", or "" if it has no rate. In the query's arena, as is the next. */
const char *findings_rate(struct query *query, const Api__Finding *finding);

/* A sentence on how much there was to compare, and what it could show. */
const char *findings_describe(struct query *query, const Api__Comparison *comparison);
