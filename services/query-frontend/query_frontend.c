#include "services/query-frontend/query_frontend.h"

#include <stdlib.h>

#include "services/query-frontend/admin/admin.h"
#include "services/query-frontend/frontend.h"
#include "services/query-frontend/insight/cost.h"
#include "services/query-frontend/pyroscope/routes.h"
#include "services/query-frontend/regress/chore.h"
#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/symbols/symbols.h"
#include "services/query-frontend/ui/ui.h"
#include "services/query-frontend/v1/api.h"

#define MAX_CONCURRENCY 1024
#define WAITING_REQUESTS 1024
#define QUICK_THREADS 4
#define SYMBOLS_THREADS 8
#define ASYNC_THREADS 2
#define WAITING_ASYNC_QUERIES 16
/* How long work that is stopping may wait for the metastore, which may be stopping too. */
#define LAST_CALLS_NS (4 * NS_PER_SECOND)

struct config {
    int64_t concurrency;
    int64_t timeout_ns;
    int64_t max_points;
    size_t upload_bytes;
    size_t symbols_bytes;
    const char *trace_url;
    struct regress_config regress;
    struct cost_config cost;
};

static const struct flag flags[] = {
    {"query-concurrency", FLAG_INT(struct config, concurrency), "8",
     "How many queries run at once. The rest wait, and tenants take turns."},
    {"query-timeout", FLAG_DURATION(struct config, timeout_ns), "2m",
     "The longest a query runs. One that has waited as long for its turn is refused."},
    {"max-query-points", FLAG_INT(struct config, max_points), "50000",
     "The most steps that a time series may have."},
    {"max-upload-size", FLAG_SIZE(struct config, upload_bytes), "32MiB",
     "The largest request that brings profiles to view or compare."},
    {"max-symbols-size", FLAG_SIZE(struct config, symbols_bytes), "1GiB",
     "The largest binary or debug file that may be uploaded."},
    {"trace-url", FLAG_STRING(struct config, trace_url), NULL,
     "Where the UI links a span to, with {trace_id} or {span_id} in it.", "URL"},
    REGRESS_FLAGS(struct config),
    COST_FLAGS(struct config),
};

/* Each mounts one API's routes. */
static bool (*const apis[])(struct frontend *frontend, struct err *err) = {
    pyroscope_mount, api_mount, admin_mount, symbols_mount, ui_mount,
};

static bool check_config(const struct config *config, struct err *err)
{
    if (config->concurrency < 1 || config->concurrency > MAX_CONCURRENCY)
        return err_set(err, ERR_INVALID, "--query-concurrency is from 1 to %d", MAX_CONCURRENCY);
    if (config->timeout_ns <= 0 || config->timeout_ns > NS_PER_DAY)
        return err_set(err, ERR_INVALID, "--query-timeout is more than 0 and at most 24h");
    if (config->max_points < 1)
        return err_set(err, ERR_INVALID, "--max-query-points is at least 1");
    if (!config->symbols_bytes)
        return err_set(err, ERR_INVALID, "--max-symbols-size is at least 1");
    return config->upload_bytes || err_set(err, ERR_INVALID, "--max-upload-size is at least 1");
}

static bool assemble(struct frontend *self, const struct service_context *context, struct err *err)
{
    const struct config *config = context->config;
    if (!check_config(config, err) || !cost_check_config(&config->cost, err) ||
        !overrides_open(context->overrides_file, &self->overrides, err))
        return false;
    self->context = context;
    self->upload_bytes = config->upload_bytes;
    self->symbols_bytes = config->symbols_bytes;
    self->trace_url = config->trace_url;
    self->cost = &config->cost;
    self->engine_config =
        (struct engine_config){.max_points = config->max_points, .timeout_ns = config->timeout_ns};
    self->engine = engine_new(context, self->engine_config);
    self->metastore = metastore_client_new(context->metastore);
    self->query_pool = pool_new_heavy("query", (size_t)config->concurrency, WAITING_REQUESTS);
    self->quick_pool = pool_new("frontend", QUICK_THREADS, WAITING_REQUESTS);
    self->symbols_pool = pool_new("symbols", SYMBOLS_THREADS, WAITING_REQUESTS);
    self->async_pool = pool_new_heavy("async-query", ASYNC_THREADS, WAITING_ASYNC_QUERIES);
    if (!self->engine || !self->metastore || !self->query_pool || !self->quick_pool ||
        !self->symbols_pool || !self->async_pool)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        if (!apis[i](self, err))
            return false;
    return regress_start(self, &config->regress, err);
}

static void drain(void *state)
{
    struct frontend *self = state;
    self->draining = true;
    regress_drain(self->regress);
}

static int64_t hang_up(void *metastore, const atomic_bool *canceled)
{
    metastore_client_cancel(metastore);
    return NS_PER_HOUR;
}

static void stop(void *state)
{
    struct frontend *self = state;
    struct chore *last_calls = NULL;
    struct err ignored;
    drain(self);
    if (self->metastore &&
        !chore_start("last-calls", hang_up, self->metastore, LAST_CALLS_NS, &last_calls, &ignored))
        metastore_client_cancel(self->metastore);
    pool_free(self->query_pool);
    pool_free(self->quick_pool);
    pool_free(self->symbols_pool);
    pool_free(self->async_pool);
    regress_free(self->regress);
    engine_free(self->engine);
    chore_free(last_calls);
    metastore_client_free(self->metastore);
    overrides_free(self->overrides);
    pthread_mutex_destroy(&self->retry_turn);
    free(self);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    struct frontend *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    pthread_mutex_init(&self->retry_turn, NULL);
    if (!assemble(self, context, err)) {
        stop(self);
        return false;
    }
    *state = self;
    return true;
}

const struct service query_frontend_service = {
    .name = "query-frontend",
    .summary = "Answers queries: plans them, runs them on the backends and merges the results.",
    .listen = "127.0.0.1:4040",
    .needs = NEEDS_METASTORE | NEEDS_QUERY_BACKENDS | NEEDS_TENANTS | NEEDS_OVERRIDES,
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .start = start,
    .drain = drain,
    .stop = stop,
};
