/* releases.h: when a selection has profiles, and of which versions. It reads only rows' totals.
 * The handler of ListReleases is here too. */
#pragma once

#include "services/query-frontend/v1/source.h"

/* When there are profiles, to within a step. */
struct activity {
    struct time_range range; /* From the first to just past the last. Empty if there are none. */
    int64_t gap_ns;          /* The usual time from one step with profiles to the next. */
    uint32_t moments;        /* How many such steps there are. */
};

/* Windows that each hold equally many of the moments, and are cut midway between two. */
struct windows {
    int64_t origin_ns;
    int64_t length_ns;
    uint32_t count;
};

struct windows activity_windows(struct activity activity, uint32_t most);

bool activity_load(struct source *source, struct activity *out, struct err *err) MUST_USE;

struct release {
    struct bytes version; /* A NUL follows it. */
    struct time_range range;
    bool is_new;
    VEC(const struct time_series *) parts;
};

struct releases {
    struct bytes label;    /* Empty if there are no versions. */
    struct release *items; /* In the order in which they appeared. */
    size_t count;
    int64_t step_ns;
    struct time_range range; /* Of all profiles, with a version or not. */
};

/* `label` may be empty, for the first of --version-labels that varies. */
bool releases_load(struct source *source, const char *label, struct releases *out, struct err *err)
    MUST_USE;

/* Those that were already running when the range began are put in the order of the day before. */
bool releases_look_back(const struct source *source, struct releases *all, struct err *err)
    MUST_USE;

/* Its cost in the steps that begin in `range`, and how many of them have profiles. */
double release_cost(const struct release *release, struct time_range range);
size_t release_moments(const struct release *release, struct time_range range);

/* After activity_load(): the profilers that have profiles of the source, of enum profiler. */
static inline unsigned source_profilers(const struct source *source)
{
    return source->overlap.service_count ? PROFILER_BOTH : source->profilers;
}

/* Narrows a source that has both to one, since their stacks differ. */
bool source_keep_profiler(struct source *source, unsigned profiler, struct err *err) MUST_USE;

/* The value that the source's selector asks of the service's name, or of a version's label. */
struct bytes source_service(const struct source *source);
struct bytes source_version(const struct source *source);
