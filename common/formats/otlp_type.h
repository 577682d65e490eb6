/* otlp_type.h: the type ID of an OTLP profile, which states a sample type and a period but no
 * name. A known kind gets the ID that Pyroscope's SDKs give it. */
#pragma once

#include "common/base/clock.h"
#include "common/profile/type.h"

/* A snapshot that lasts longer gives the process's start and age, and was taken at its end. */
#define OTLP_LONGEST_SNAPSHOT_NS (5 * NS_PER_MINUTE)

struct otlp_type {
    struct profile_type type;
    int64_t period;
    int64_t scale; /* What each value is multiplied by. */
};

/* `sent` has no name. `keep_counts` says that the time these samples stand for is sent beside
 * them, as a pprof file has it: to scale the counts too would count it twice. */
struct otlp_type otlp_type_resolve(const struct profile_type *sent, int64_t period,
                                   bool keep_counts);

/* Whether the values are CPU or wall-clock time. */
bool otlp_type_is_time(const struct profile_type *sent);
