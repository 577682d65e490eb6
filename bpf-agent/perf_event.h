/* perf_event.h: the system call that libc does not wrap. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/err.h"

/* A descriptor that is closed on exec, or -1 and errno. ENODEV means that the CPU is offline. */
int perf_event_open(const struct perf_event_attr *attributes, int who, int cpu,
                    unsigned long flags);

/* Words errno after that call, with its remedy. Returns false. */
bool perf_event_error(struct err *err);

/* One more than the highest number that a CPU can have. */
size_t perf_event_cpu_count(void);
