/* metrics.h: the process's Prometheus metrics. Any thread may call.
 *
 *     enum { REJECTED, FLUSH_SECONDS };
 *     static const struct metric metrics[] = {
 *         [REJECTED] = {"flarestack_rejected_total", METRIC_COUNTER, "Refusals.", {"reason"}},
 *         [FLUSH_SECONDS] = {"flarestack_flush_seconds", METRIC_HISTOGRAM, "Time to flush."},
 *     };
 *     metrics_register(metrics, COUNT_OF(metrics));
 *     metric_add(&metrics[REJECTED], 1, METRIC_LABELS("too_old"));
 *     metric_observe(&metrics[FLUSH_SECONDS], seconds, NULL);
 */
#pragma once

#include "common/base/buffer.h"

#define METRIC_MAX_LABELS 4
#define METRIC_DEFAULT_SERIES 500

enum metric_kind {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
};

/* A row must be static: its address is its identity. */
struct metric {
    const char *name;
    enum metric_kind kind;
    const char *help;
    const char *labels[METRIC_MAX_LABELS];
    /* Label combinations beyond this many (0: METRIC_DEFAULT_SERIES) share one series whose
     * values are all "other". */
    size_t max_series;
    /* A histogram's ascending upper bounds. NULL suits seconds, from 1 ms to a minute. */
    const double *bounds;
    size_t bound_count;
};

/* One C string for each of the row's labels, in order. They are copied, and may be users' text.
 * Pass NULL for a row with no labels. */
#define METRIC_LABELS(...) ((const char *const[METRIC_MAX_LABELS]){__VA_ARGS__})

/* Shows the rows before their first use, at zero if they have no labels. May be repeated. */
void metrics_register(const struct metric *rows, size_t count);

void metric_add(const struct metric *metric, double amount, const char *const *labels);
void metric_set(const struct metric *metric, double value, const char *const *labels);
void metric_observe(const struct metric *metric, double value, const char *const *labels);

/* Drops all of a row's series, for a gauge whose labels come and go. */
void metric_forget(const struct metric *metric);

/* A counter's or gauge's value, or the number of a histogram's observations. */
double metric_value(const struct metric *metric, const char *const *labels);

/* Appends every metric in Prometheus's text format. */
void metrics_write(struct buffer *out);
