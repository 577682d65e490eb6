/* agent_metrics.h: what the agent reports of itself. */
#pragma once

#include "common/base/metrics.h"

enum agent_metric {
    AGENT_SAMPLES,
    AGENT_CUT_STACKS,
    AGENT_LOST_SAMPLES,
    AGENT_LOST_CHANGES,
    AGENT_PROCESSES,
    AGENT_BINARIES,
    AGENT_BPF_SECONDS,
    AGENT_RUNTIME_PROCESSES,
    AGENT_RUNTIME_UNSUPPORTED,
    AGENT_METRIC_COUNT,
};

extern const struct metric agent_metrics[AGENT_METRIC_COUNT];
