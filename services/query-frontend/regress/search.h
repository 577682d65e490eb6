/* search.h: chooses what to compare in one service, and gathers what is found. The handler of
 * FindRegressions is here too. */
#pragma once

#include "services/query-frontend/regress/trial.h"

/* No side is longer than this. */
#define SEARCH_SIDE_NS NS_PER_DAY

struct search {
    struct api_call *call;
    const Api__Requests *requests;
    double min_increase;
    double false_rate;     /* Of each comparison. */
    int64_t least_head_ns; /* How long a change point must have lasted. 0 suits the range. */
    int64_t longest_base_ns;

    finding_list findings;
    VEC(Api__Comparison *) comparisons;
    VEC(char *) notes;
};

/* One type of one service. */
struct subject {
    Api__Selection selection;
    struct source source;
    struct releases releases;
};

#define SEARCH_MAX_SUBJECTS 2

/* Those that the selection means and that have profiles: its type, or else CPU and allocations. */
bool search_subjects(struct search *search, const Api__Selection *selection,
                     const char *version_label, struct subject out[SEARCH_MAX_SUBJECTS],
                     size_t *count, struct err *err) MUST_USE;

/* Compares one release, which is not the first, with the one that it took over from. */
bool search_release(struct search *search, const struct subject *subject, size_t index,
                    struct err *err) MUST_USE;

bool search_change_points(struct search *search, const struct subject *subject,
                          struct time_range range, struct err *err) MUST_USE;
