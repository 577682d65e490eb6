/* trial.h: reads two sides, compares them, and words the outcome as the API does. */
#pragma once

#include "services/query-frontend/regress/requests.h"

typedef VEC(Api__Finding *) finding_list;

struct trial {
    struct api_call *call;
    const Api__Selection *sides[SIDES];
    const char *versions[SIDES]; /* "" for a side that is not a version. */
    int64_t time_ns;             /* Of the change. 0 for the head's start. */
    const Api__Requests *requests;
    bool needs_requests; /* Fail if they cannot be counted, where otherwise a note says so. */
    double min_increase;
    double false_rate;
    uint32_t least_cells; /* On each side, or there is too little data. */
    /* Optional: both sides' profiles, of any version, to look for the same rise a day earlier. */
    const Api__Selection *everything;
};

struct outcome {
    Api__Comparison *comparison;
    finding_list findings;
    double undecided; /* As in struct comparison. */
    double upper_bound;
};

/* The outcome lives in the call's arena, and borrows from the trial's sides and versions. What was
 * read is released. */
bool trial_run(const struct trial *trial, struct outcome *out, struct err *err) MUST_USE;

/* A call like `outer` whose memory is `scratch`, until the end of the scope. */
struct inner_call {
    struct api_call call;
    struct api_call *outer;
    struct arena scratch;
};

void inner_call_begin(struct inner_call *inner, struct api_call *outer);
void inner_call_end(struct inner_call *inner);
#define SCOPED_INNER_CALL __attribute__((cleanup(inner_call_end)))

/* An outline of two stored sources or files, small enough for the server's memory. */
bool trial_outline(struct source sources[SIDES], struct outline *out, struct err *err) MUST_USE;

bool trial_panel(struct source *source, const struct outline *outline, struct windows windows,
                 uint32_t max_pods, struct panel *out, struct err *err) MUST_USE;

/* The same selection, with a matcher added unless `version` is empty. NULL on failure. */
Api__Selection *trial_select_version(struct arena *arena, const Api__Selection *selection,
                                     struct bytes label, struct bytes version, struct err *err)
    MUST_USE;
