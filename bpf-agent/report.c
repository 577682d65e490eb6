#include "bpf-agent/report.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/collect/export.h"

struct report_config {
    const char *url;
};

const struct flag report_flags[] = {
    {"url", FLAG_STRING(struct report_config, url), "http://127.0.0.1:4040",
     "Where profiles are sent, as OTLP.", "URL"},
};
const size_t report_flag_count = COUNT_OF(report_flags);
const size_t report_config_size = sizeof(struct report_config);

struct report {
    struct http_settings settings;
    struct exporter *exporter;
};

bool report_new(const struct service_context *context, const void *config, struct budget *budget,
                struct report **out, struct err *err)
{
    struct report *report = *out = calloc(1, sizeof *report);
    if (!report)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    struct export_options options = {.url = ((const struct report_config *)config)->url,
                                     .settings = &report->settings,
                                     .budget = budget,
                                     .queue_bytes = budget->limit_bytes / 2};
    return exporter_new(&options, &report->exporter, err);
}

void report_interval(struct report *report, struct interval *interval)
{
    VEC_EACH(process, &interval->processes)
        for (size_t kind = 0; kind < SAMPLE_KIND_COUNT; kind++) {
            struct profile *profile = process->profiles[kind];
            if (profile && !labels_with(&interval->arena, profile->labels, LABEL_SERVICE,
                                        bytes_of(process->facts.name), &profile->labels))
                return;
        }
    struct err err;
    if (!exporter_send(report->exporter, "", &interval->batch, &err))
        log_warn("agent", "%s", err.message);
}

void report_reload(struct report *report)
{
}

void report_free(struct report *report)
{
    exporter_free(report->exporter, 3 * NS_PER_SECOND);
    free(report);
}
