/* trace.h: turns one sample into a stack, by the native unwinder and the process's runtimes, and
 * adds it to an interval. A stack that cannot be finished gets TRACE_CUT_NAME as its root. */
#pragma once

#include "bpf-agent/interval.h"
#include "bpf-agent/unwind/walk.h"

#define TRACE_MAX_FRAMES 1024
#define TRACE_CUT_NAME "[cut]"

/* False when the interval has no room. *result is WALK_COMPLETE, or why the stack is cut. */
bool trace_add(struct interval *interval, struct native_cache *cache, struct process *process,
               const struct raw_sample *sample, enum walk_result *result) MUST_USE;
