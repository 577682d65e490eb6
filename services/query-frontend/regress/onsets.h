/* onsets.h: the moments at which some function's cost stepped up, in a panel of many windows.
 * They are only candidates, for compare.h to judge. It is a pure function. */
#pragma once

#include "services/query-frontend/regress/model.h"

#define ONSETS_MAX 4

struct onset {
    uint32_t window; /* The first after the step. */
    uint32_t name;   /* Of the outline: the function that shows it best, or 0 for everything. */
    double score;
};

struct onset_options {
    const char *unit;
    double min_increase;
    uint32_t least_windows; /* On each side of a step. */
    const double *requests; /* Optional, by window: the cost of a request may step up too. */
    const uint32_t *only;   /* Optional: gives the best step of this name, however slight. */
};

struct onset_list {
    struct onset items[ONSETS_MAX]; /* Best first. */
    size_t count;
};

/* The panel has one pod at most. */
bool onsets_find(struct arena *arena, const struct outline *outline, const struct panel *panel,
                 const struct onset_options *options, struct onset_list *out, struct err *err)
    MUST_USE;
