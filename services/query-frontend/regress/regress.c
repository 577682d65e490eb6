#include "services/query-frontend/regress/regress.h"

#include <stdlib.h>

#include "common/base/percent.h"
#include "services/query-frontend/regress/outbound.h"
#include "services/query-frontend/regress/pass.h"
#include "services/query-frontend/regress/prometheus.h"
#include "services/query-frontend/regress/webhook.h"
#include "services/query-frontend/v1/call.h"

#define MAX_LABELS 128

static bool check_prometheus(struct regress *self, struct err *err)
{
    const struct regress_config *config = self->config;
    struct selector counter;
    if (!config->prometheus_url)
        return !config->request_counter ||
               err_set(err, ERR_INVALID, "--request-counter needs --prometheus-url");
    if (!http_url_check(config->prometheus_url, err))
        return err_wrap(err, "--prometheus-url");
    if (strpbrk(config->prometheus_url, "?#"))
        return err_set(err, ERR_INVALID, "--prometheus-url has a query or a fragment");
    if (self->frontend->context->multitenancy && !config->prometheus_tenants)
        return err_set(err, ERR_INVALID,
                       "with --multitenancy, --prometheus-url needs --prometheus-tenants, or each "
                       "tenant could read the others' counters");
    return !config->request_counter ||
           prometheus_counter(&self->arena, config->request_counter, BYTES("a"), BYTES("a"),
                              &counter, err) ||
           err_wrap(err, "--request-counter");
}

static bool check_config(struct regress *self, struct err *err)
{
    const struct regress_config *config = self->config;
    if (!percent_parse(config->min_increase, &self->min_increase, err))
        return err_wrap(err, "--regression-min-increase");
    if (config->interval_ns &&
        (config->interval_ns < 100 * NS_PER_MS || config->interval_ns > NS_PER_DAY / 2))
        return err_set(err, ERR_INVALID, "--regression-interval is 0, or from 100ms to 12h");
    if (config->version_labels.count > MAX_LABELS || config->instance_labels.count > MAX_LABELS)
        return err_set(err, ERR_INVALID,
                       "--version-labels and --instance-labels take at most %d names", MAX_LABELS);
    if (config->webhook_url && !http_url_check(config->webhook_url, err))
        return err_wrap(err, "--regression-webhook");
    if (config->webhook_url && !config->interval_ns)
        return err_set(err, ERR_INVALID, "--regression-webhook needs a --regression-interval");
    if (!api_text_list(&self->arena, (char *const *)config->version_labels.items,
                       config->version_labels.count, &self->version_labels) ||
        !api_text_list(&self->arena, (char *const *)config->instance_labels.items,
                       config->instance_labels.count, &self->instance_labels))
        return arena_error(&self->arena, err);
    return check_prometheus(self, err);
}

bool regress_start(struct frontend *frontend, const struct regress_config *config, struct err *err)
{
    struct regress *self = frontend->regress = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct regress){frontend, config, arena_with_limit(MIB)};
    if (!check_config(self, err))
        return false;
    if ((config->prometheus_url || config->webhook_url) &&
        !(self->outbound = outbound_new(frontend->context->loop)))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    return (!config->webhook_url || webhook_start(self, err)) &&
           (!config->interval_ns || pass_start(self, err));
}

void regress_drain(struct regress *self)
{
    if (!self)
        return;
    chore_cancel(self->pass);
    chore_cancel(self->webhook);
}

void regress_free(struct regress *self)
{
    if (!self)
        return;
    chore_free(self->pass);
    chore_free(self->webhook);
    outbound_free(self->outbound);
    arena_release(&self->arena);
    free(self);
}
