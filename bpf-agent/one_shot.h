/* one_shot.h: profiles a target into a pprof file, with no server. */
#pragma once

#include "bpf-agent/profiler.h"

/* Runs until the target ends, `duration_ns` has passed (unless it is 0), or SIGINT or SIGTERM
 * comes. The process must have no other threads. */
bool one_shot_run(const struct profiler_options *options, const char *path, int64_t duration_ns,
                  struct err *err) MUST_USE;
