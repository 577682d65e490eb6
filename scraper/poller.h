/* poller.h: a source that looks again and again, by calls that block. */
#pragma once

#include "scraper/source.h"

struct finding {
    uint64_t key;
    bool failed; /* The group stays as it was. */
    members found;
};

/* One look. */
struct survey {
    struct arena arena;
    VEC(struct finding) findings;
    struct err err;   /* The last failure, or zeros. */
    bool unchanged;   /* Nothing was looked at, as all is known to be as before. */
    uint64_t memo[2]; /* The kind's. It lasts from look to look. */
};

/* Runs on a thread of the pool. False if the findings are incomplete, so that none may count. */
typedef bool (*poller_look)(const void *settings, struct survey *survey);

bool poller_start(struct source *source, poller_look look, int64_t period_ns, struct err *err)
    MUST_USE;
void poller_stop(struct source *source);

/* Adds a finding. NULL when the arena refuses, which it records. */
struct finding *survey_add(struct survey *survey, const char *name);
