/* target.h: one URL that is scraped again and again. On the loop's thread. */
#pragma once

#include "common/collect/http.h"
#include "common/collect/keyed.h"
#include "scraper/endpoint.h"
#include "scraper/lane.h"

#define MAX_LANES 4

/* What all targets work with. */
struct targets {
    struct loop *loop;
    struct http *http;
    struct budget *budget;
    struct lane *lanes[MAX_LANES];
    size_t lane_count;
    struct lane *slow_lane; /* For large answers, so that they hold up no ordinary one. */
    size_t limit_bytes;     /* --max-profile-size */
    size_t backlog_bytes;   /* Of the answers that wait for the other lanes. */
    struct keyed all;
};

enum health {
    HEALTH_UNKNOWN,
    HEALTH_UP,
    HEALTH_DOWN,
};

/* Others may read, but not write. */
struct target {
    struct keyed_entry entry;
    const struct job *job;
    const struct profile_config *profile;
    const char *url;
    const char *tenant;
    const char *type_name;
    struct bytes packed_labels;
    int64_t seconds;

    enum health health;
    char *error;      /* NULL unless it is down. */
    const char *hint; /* NULL, or what to do about it. */
    int64_t scraped_ns;
    int64_t took_ns;
    uint64_t listed; /* For a listing to mark those that it has shown. */

    struct targets *targets;
    size_t claims;
    size_t converting;
    struct lane *lane; /* Of the last answer. */
    unsigned strikes;  /* Costly failures in a row. */
    struct timer timer;
    int64_t due_ns; /* Monotonic. */
    struct scrape *fetching;
    struct history history;
    char text[];
};

void targets_register_metrics(void);

/* Gives the endpoint's target, which keeps its history and its schedule if it is there already, and
 * follows this job from now on. NULL when out of memory. */
struct target *target_claim(struct targets *targets, const struct job *job,
                            const struct profile_config *profile, const struct endpoint *endpoint);

/* The last one ends it. */
void target_unclaim(struct target *target);
