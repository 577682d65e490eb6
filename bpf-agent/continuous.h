/* continuous.h: the agent as a server. One thread samples, and hands each interval to another,
 * which names and reports it. So a large binary or a slow receiver never holds up sampling. */
#pragma once

#include "bpf-agent/profiler.h"
#include "common/service/service.h"

struct continuous;

struct continuous_options {
    struct profiler *profiler;
    struct target *target;
    const void *report_config;
    int64_t interval_ns;
    int64_t duration_ns; /* After it, unless it is 0, or when the target ends, the process stops. */
};

bool continuous_start(const struct service_context *context,
                      const struct continuous_options *options, struct continuous **out,
                      struct err *err) MUST_USE;

/* False while sampling is held up. Any thread. */
bool continuous_ready(struct continuous *self, struct err *why);

/* Reports the last interval, and frees it. */
void continuous_stop(struct continuous *self);
