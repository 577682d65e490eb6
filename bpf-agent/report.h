/* report.h: labels an interval's profiles, and sends them to --url. */
#pragma once

#include "bpf-agent/interval.h"
#include "common/service/service.h"

struct report;

/* Its flags join the agent's own, and fill a zeroed struct of that size. */
extern const struct flag report_flags[];
extern const size_t report_flag_count;
extern const size_t report_config_size;

/* On the main thread, after privileges were dropped. `budget` is its share of the memory. */
bool report_new(const struct service_context *context, const void *config, struct budget *budget,
                struct report **out, struct err *err) MUST_USE;

/* On the reporting thread, with an interval that has been named. It may change the interval and
 * use its arena. The interval is freed afterwards. */
void report_interval(struct report *report, struct interval *interval);

/* After the last interval. Sends what it can within a few seconds. */
void report_free(struct report *report);
