/* compare.h: which functions got costlier between two panels. It is a pure function, and
 * docs/regressions.md explains it.
 *
 *     model.h, classes.h   what each cost is measured against
 *     contrast.h           one cost's growth, and its noise
 *     compare.c            tests every function, and controls false discoveries
 *     moves.c              takes out what only moved, as in a rename
 *     blame.c              picks, of the functions that grew, those where the cost arose
 */
#pragma once

#include "common/base/vec.h"
#include "services/query-frontend/regress/model.h"

/* The chance of any false finding in one comparison. CPU and allocations together make 1%. */
#define COMPARE_FALSE_RATE 0.005
#define COMPARE_MAX_FINDINGS 20

struct request_count {
    double total;          /* 0 if they were not counted. */
    const double *windows; /* Optional. One for each of the panel's, 0 where it is not known. */
};

struct compare_options {
    const char *unit;
    double min_increase; /* As a share of the whole. */
    double false_rate;
    bool consecutive;    /* The head begins where the base ends. */
    bool fixed_workload; /* Both sides did the same work, so no growth is put down to traffic. */
    struct request_count requests[SIDES];
    bool has_file; /* Its time is not known, and so neither is the load. */
};

/* An estimate and its 95% interval. */
struct interval {
    double value;
    double low;
    double high;
};

struct growth {
    uint32_t node; /* Of the outline: the function, on the path that grew most. 0 is everything. */
    double shares[SIDES];
    struct interval excess; /* In the head, in the panel's unit. */
    double q_value;
};

struct comparison {
    VEC(struct growth) growths; /* By descending excess. */
    VEC(char *) notes;
    double totals[SIDES];
    uint32_t filled_cells[SIDES];
    uint32_t function_count;

    /* These are shares of the whole. */
    double detectable;  /* Found 19 times in 20, in a function that had 1%. 0 if nothing is. */
    double undecided;   /* The largest increase that was seen but may be chance. */
    double upper_bound; /* No function grew by more, with 95% confidence for each. */
    struct interval per_request;
};

/* The result lives in `arena`. False when it refuses. */
bool compare_panels(struct arena *arena, const struct outline *outline,
                    const struct panel panels[SIDES], const struct compare_options *options,
                    struct comparison *out, struct err *err) MUST_USE;

/* An excess as a share of what the head would have cost without it. */
double comparison_increase(const struct comparison *comparison, const struct growth *growth,
                           double excess);
