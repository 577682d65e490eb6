/* profiler.h: tells the agent's profiles from those that a service makes of itself, by an SDK or
 * for the scraper. The two may describe the same CPU time. */
#pragma once

#include "common/profile/labels.h"

#define PROFILER_LABEL "profile_source"
#define PROFILER_AGENT_VALUE "flarestack-agent"

/* Bits, which travel between services. */
enum profiler {
    PROFILER_OWN = 1,
    PROFILER_AGENT = 2,
    PROFILER_BOTH = PROFILER_OWN | PROFILER_AGENT,
};

/* For selectors alone: the service's name on the series of that profiler, and absent on the rest.
 * With them one selector can take some services from the agent and others not. */
#define PROFILER_OWN_SERVICE "__own_service__"
#define PROFILER_AGENT_SERVICE "__agent_service__"

static inline enum profiler profiler_of(struct labels series)
{
    return bytes_equal(labels_get(series, BYTES(PROFILER_LABEL)), BYTES(PROFILER_AGENT_VALUE))
               ? PROFILER_AGENT
               : PROFILER_OWN;
}
