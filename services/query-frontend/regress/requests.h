/* requests.h: how many requests two sides served, as the caller says or as Prometheus does. */
#pragma once

#include "services/query-frontend/regress/compare.h"
#include "services/query-frontend/regress/releases.h"

struct counted_side {
    struct source *source;
    struct bytes version;
    struct activity activity;
    struct windows windows;
};

/* Fails with ERR_INVALID if it contradicts itself. It may be NULL, here and below. */
bool requests_check(const Api__Requests *asked, struct err *err) MUST_USE;

static inline bool requests_are_given(const Api__Requests *asked)
{
    return asked && asked->base_count > 0;
}

/* Whether there is anything to count by, for this selection. */
bool requests_are_wanted(const struct source *source, const Api__Requests *asked);

/* Fails with a message that says why they cannot be counted. */
bool requests_count(const struct counted_side sides[SIDES], const Api__Requests *asked,
                    struct request_count out[SIDES], struct err *err) MUST_USE;

/* The same for one side, by the counter alone. `out` has an entry for each window. */
bool requests_by_window(const struct counted_side *side, const Api__Requests *asked, double *out,
                        struct err *err) MUST_USE;

/* Both counts are above 0. */
bool requests_of_diff(struct source *base, struct source *head, const Api__Requests *asked,
                      double out[SIDES], struct err *err) MUST_USE;
