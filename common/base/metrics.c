#include "common/base/metrics.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/base/hash.h"

#define FAMILY_LIMIT 1024
#define SLOT_COUNT 2048
#define LABEL_VALUE_BYTES 200
/* Escaping may triple a value. */
#define LABELS_BYTES (METRIC_MAX_LABELS * (3 * LABEL_VALUE_BYTES + 80))

struct series {
    const struct metric *metric;
    struct series *next_in_slot;
    struct series *next_in_family;
    const char *labels; /* As written: a="1",b="2". */
    double value;       /* A histogram's sum. */
    uint64_t count;
    uint64_t buckets[];
};

struct family {
    const struct metric *metric;
    struct series *first;
    struct series *last;
    size_t count;
};

static const double default_bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                        0.5,   1,      2.5,   5,    10,    30,   60};
static const char *const overflow_labels[METRIC_MAX_LABELS] = {"other", "other", "other", "other"};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct family families[FAMILY_LIMIT];
static size_t family_count;
static struct series *slots[SLOT_COUNT];

static const double *bounds_of(const struct metric *metric)
{
    return metric->bounds ? metric->bounds : default_bounds;
}

static size_t bound_count_of(const struct metric *metric)
{
    if (metric->kind != METRIC_HISTOGRAM)
        return 0;
    return metric->bounds ? metric->bound_count : COUNT_OF(default_bounds);
}

static char *put_value(char *at, const char *value)
{
    struct bytes rest = bytes_slice(bytes_of(value), 0, LABEL_VALUE_BYTES);
    while (rest.size) {
        size_t valid = bytes_utf8_prefix(rest);
        for (size_t i = 0; i < valid; i++) {
            char c = (char)rest.data[i];
            if (c == '"' || c == '\\' || c == '\n')
                *at++ = '\\';
            *at++ = (char)(c == '\n' ? 'n' : c);
        }
        if (valid < rest.size)
            at = stpcpy(at, "\xef\xbf\xbd");
        rest = bytes_slice(rest, valid + 1, rest.size);
    }
    return at;
}

static void format_labels(const struct metric *metric, const char *const *values, char *out)
{
    *out = '\0';
    for (size_t i = 0; i < METRIC_MAX_LABELS && metric->labels[i]; i++) {
        out = stpcpy(stpcpy(stpcpy(out, i ? "," : ""), metric->labels[i]), "=\"");
        out = stpcpy(put_value(out, values ? values[i] : ""), "\"");
    }
}

static struct family *family_of(const struct metric *metric)
{
    for (size_t i = 0; i < family_count; i++)
        if (families[i].metric == metric)
            return &families[i];
    if (family_count == FAMILY_LIMIT)
        return NULL;
    families[family_count].metric = metric;
    return &families[family_count++];
}

static struct series **slot_of(const struct metric *metric, const char *labels)
{
    return &slots[hash_bytes(bytes_of(labels), (uintptr_t)metric) % SLOT_COUNT];
}

static struct series *series_find(const struct metric *metric, const char *labels)
{
    struct series *series = *slot_of(metric, labels);
    while (series && (series->metric != metric || strcmp(series->labels, labels) != 0))
        series = series->next_in_slot;
    return series;
}

static struct series *series_add(struct family *family, const char *labels)
{
    size_t size = sizeof(struct series) + bound_count_of(family->metric) * sizeof(uint64_t);
    struct series *series = calloc(1, size + strlen(labels) + 1);
    if (!series)
        return NULL;
    struct series **slot = slot_of(family->metric, labels);
    series->metric = family->metric;
    series->labels = memcpy((char *)series + size, labels, strlen(labels) + 1);
    series->next_in_slot = *slot;
    *slot = series;
    *(family->count++ ? &family->last->next_in_family : &family->first) = series;
    family->last = series;
    return series;
}

/* With the mutex held. NULL when out of memory, which loses a measurement and nothing else. */
static struct series *series_of(const struct metric *metric, const char *const *values)
{
    char labels[LABELS_BYTES];
    format_labels(metric, values, labels);
    struct series *series = series_find(metric, labels);
    struct family *family = series ? NULL : family_of(metric);
    if (!family)
        return series;
    if (family->count >= (metric->max_series ? metric->max_series : METRIC_DEFAULT_SERIES)) {
        format_labels(metric, overflow_labels, labels);
        series = series_find(metric, labels);
    }
    return series ? series : series_add(family, labels);
}

void metrics_register(const struct metric *rows, size_t count)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < count; i++)
        if (family_of(&rows[i]) && !rows[i].labels[0])
            series_of(&rows[i], NULL);
    pthread_mutex_unlock(&mutex);
}

void metric_add(const struct metric *metric, double amount, const char *const *labels)
{
    pthread_mutex_lock(&mutex);
    struct series *series = series_of(metric, labels);
    if (series)
        series->value += amount;
    pthread_mutex_unlock(&mutex);
}

void metric_set(const struct metric *metric, double value, const char *const *labels)
{
    pthread_mutex_lock(&mutex);
    struct series *series = series_of(metric, labels);
    if (series)
        series->value = value;
    pthread_mutex_unlock(&mutex);
}

void metric_observe(const struct metric *metric, double value, const char *const *labels)
{
    size_t bucket = 0;
    while (bucket < bound_count_of(metric) && value > bounds_of(metric)[bucket])
        bucket++;
    pthread_mutex_lock(&mutex);
    struct series *series = series_of(metric, labels);
    if (series) {
        series->value += value;
        series->count++;
        if (bucket < bound_count_of(metric))
            series->buckets[bucket]++;
    }
    pthread_mutex_unlock(&mutex);
}

void metric_forget(const struct metric *metric)
{
    pthread_mutex_lock(&mutex);
    struct family *family = family_of(metric);
    for (struct series *series = family ? family->first : NULL, *next; series; series = next) {
        struct series **link = slot_of(metric, series->labels);
        while (*link != series)
            link = &(*link)->next_in_slot;
        *link = series->next_in_slot;
        next = series->next_in_family;
        free(series);
    }
    if (family)
        *family = (struct family){metric};
    pthread_mutex_unlock(&mutex);
}

double metric_value(const struct metric *metric, const char *const *labels)
{
    char text[LABELS_BYTES];
    format_labels(metric, labels, text);
    double value = 0;
    pthread_mutex_lock(&mutex);
    const struct series *series = series_find(metric, text);
    if (series)
        value = metric->kind == METRIC_HISTOGRAM ? (double)series->count : series->value;
    pthread_mutex_unlock(&mutex);
    return value;
}

static void write_sample(struct buffer *out, const struct series *series, const char *suffix,
                         double value)
{
    buffer_printf(out, "%s%s", series->metric->name, suffix);
    if (series->labels[0])
        buffer_printf(out, "{%s}", series->labels);
    if (isfinite(value))
        buffer_printf(out, " %.16g\n", value);
    else
        buffer_text(out, isnan(value) ? " NaN\n" : value > 0 ? " +Inf\n" : " -Inf\n");
}

static void write_histogram(struct buffer *out, const struct series *series)
{
    const struct metric *metric = series->metric;
    const char *comma = series->labels[0] ? "," : "";
    unsigned long long below = 0;
    for (size_t i = 0; i < bound_count_of(metric); i++) {
        below += series->buckets[i];
        buffer_printf(out, "%s_bucket{%s%sle=\"%.15g\"} %llu\n", metric->name, series->labels,
                      comma, bounds_of(metric)[i], below);
    }
    buffer_printf(out, "%s_bucket{%s%sle=\"+Inf\"} %llu\n", metric->name, series->labels, comma,
                  (unsigned long long)series->count);
    write_sample(out, series, "_sum", series->value);
    write_sample(out, series, "_count", (double)series->count);
}

void metrics_write(struct buffer *out)
{
    static const char *const kinds[] = {"counter", "gauge", "histogram"};
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < family_count; i++) {
        const struct metric *metric = families[i].metric;
        buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      kinds[metric->kind]);
        for (const struct series *s = families[i].first; s; s = s->next_in_family) {
            if (metric->kind == METRIC_HISTOGRAM)
                write_histogram(out, s);
            else
                write_sample(out, s, "", s->value);
        }
    }
    pthread_mutex_unlock(&mutex);
}
