#include "scraper/scraper.h"

#include <stdlib.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/net/guard.h"
#include "scraper/page.h"
#include "scraper/settings.h"

#define PROGRAM "flarestack-scraper"
#define WATCH_MS 500
#define DISCOVERY_THREADS 4
#define CPUS_PER_LANE 2
/* Within the time that the process gives a service to stop. */
#define LAST_SEND_NS (4 * NS_PER_SECOND)

enum {
    TARGETS,
    RELOADS,
    RELOAD_OK
};

static const struct metric metrics[] = {
    [TARGETS] = {"flarestack_scraper_targets", METRIC_GAUGE, "URLs that are scraped.", {"health"}},
    [RELOADS] = {"flarestack_scraper_reloads_total", METRIC_COUNTER, "Attempts to reload."},
    [RELOAD_OK] = {"flarestack_scraper_config_ok", METRIC_GAUGE,
                   "0 while the file has a mistake, and an earlier version is in use."},
};

struct scraper {
    const struct service_context *context;
    const struct scraper_flags *flags;
    struct arena arena;
    struct scraper_settings settings;
    struct exporter *exporter;
    struct roster roster;
    struct page page;

    struct config *first_config;
    struct timer watch;
    uint64_t tried_hash; /* Of the file as it was last loaded, or found wanting. */
    uint64_t seen_hash;  /* At the last look. */
    struct err reload_error;
};

/* Gives a hash even on failure. */
static bool read_config(struct arena *arena, const struct scraper_flags *flags, struct bytes *text,
                        uint64_t *hash, struct err *err)
{
    *text = (struct bytes){0};
    bool ok = !flags->config_path ||
              file_read(arena, flags->config_path, CONFIG_MAX_BYTES, text, err) ||
              err_wrap(err, "%s", flags->config_path);
    *hash = hash_bytes(*text, ok);
    return ok;
}

static bool load_config(const struct scraper_flags *flags, struct config **out, uint64_t *hash,
                        struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(4 * CONFIG_MAX_BYTES);
    struct bytes text;
    return read_config(&scratch, flags, &text, hash, err) &&
           config_load(text, flags->config_path, flags->scrape, out, err);
}

static void reload_now(void *data)
{
    struct scraper *self = data;
    struct config *config;
    self->reload_error = (struct err){0};
    bool ok = load_config(self->flags, &config, &self->tried_hash, &self->reload_error);
    metric_add(&metrics[RELOADS], 1, NULL);
    metric_set(&metrics[RELOAD_OK], ok, NULL);
    if (!ok) {
        log_error("scraper", "keeping the old configuration: %s", self->reload_error.message);
        return;
    }
    roster_apply(&self->roster, config);
    config_release(config);
    log_info("scraper", "reloaded the configuration");
}

/* A change counts once the file has stood still, so that one which is half written does not. */
static void watch_file(void *data)
{
    struct scraper *self = data;
    SCOPED_ARENA struct arena scratch = arena_with_limit(4 * CONFIG_MAX_BYTES);
    struct bytes text;
    struct err err;
    uint64_t hash;
    read_config(&scratch, self->flags, &text, &hash, &err);
    if (hash != self->tried_hash && hash == self->seen_hash)
        reload_now(self);
    self->seen_hash = hash;
    timer_start(self->context->loop, &self->watch, WATCH_MS, watch_file, self);
}

static int check_config(const struct scraper_flags *flags)
{
    struct config *config;
    struct err err;
    uint64_t hash;
    if (!load_config(flags, &config, &hash, &err)) {
        flags_print_error(PROGRAM, err.message);
        return EXIT_FAILURE;
    }
    printf("The configuration is valid, with %zu job%s.\n", config->jobs.count,
           config->jobs.count == 1 ? "" : "s");
    config_release(config);
    return EXIT_SUCCESS;
}

static int scraper_prepare(void *config, const char **listen)
{
    struct scraper_flags *flags = config;
    bool has_work = flags->config_path || flags->scrape.count;
    if (!listen)
        return has_work ? -1 : EXIT_SUCCESS;
    if (!has_work)
        flags->config_path = "parca.yaml";
    if (flags->http_address)
        *listen = flags->http_address;
    else if (flags->mode && *listen == scraper_service.listen)
        *listen = ":7070";
    return flags->check_config ? check_config(flags) : -1;
}

static void begin(void *data)
{
    struct scraper *self = data;
    roster_apply(&self->roster, self->first_config);
    config_release(self->first_config);
    if (self->flags->config_path)
        timer_start(self->context->loop, &self->watch, WATCH_MS, watch_file, self);
}

static bool make_workers(struct scraper *self)
{
    const struct service_context *context = self->context;
    struct targets *targets = &self->roster.targets;
    *targets = (struct targets){
        .loop = context->loop,
        .http = http_new(context->loop),
        .budget = context->budget,
        .lane_count = MIN(MAX(pool_cpu_count() / CPUS_PER_LANE, 1), MAX_LANES),
        .limit_bytes = self->settings.max_profile_bytes,
    };
    for (size_t i = 0; i < targets->lane_count; i++)
        if (!(targets->lanes[i] = lane_new(context->loop, self->exporter, context->budget)))
            return false;
    targets->slow_lane = lane_new(context->loop, self->exporter, context->budget);
    self->roster.rules = self->settings.rules;
    self->roster.pool = pool_new("discovery", DISCOVERY_THREADS, 1);
    return targets->http && targets->slow_lane && self->roster.pool;
}

static bool scraper_start(const struct service_context *context, void **state, struct err *err)
{
    struct scraper *self = *state = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct scraper){context, context->config, arena_with_limit(16 * MIB)};
    metrics_register(metrics, COUNT_OF(metrics));
    metric_set(&metrics[RELOAD_OK], 1, NULL);
    roster_register_metrics();
    if (!load_config(self->flags, &self->first_config, &self->tried_hash, err) ||
        !settings_derive(&self->arena, context, &self->settings, err) ||
        !exporter_new(&self->settings.export, &self->exporter, err))
        return false;
    if (!make_workers(self))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->page = (struct page){&self->roster, self->exporter, &self->reload_error};
    if (!page_mount(&self->page, &self->arena, context, self->settings.path_prefix, err))
        return false;
    loop_call(context->loop, begin, self);
    log_info("scraper", "its targets are shown at %s://%s%s/targets", guard_scheme(context->guard),
             context->listen, self->settings.path_prefix);
    return true;
}

static void scraper_collect(void *state)
{
    static const char *const names[] = {
        [HEALTH_UNKNOWN] = "unknown", [HEALTH_UP] = "up", [HEALTH_DOWN] = "down"};
    struct scraper *self = state;
    double counts[COUNT_OF(names)] = {0};
    KEYED_EACH(struct target, target, &self->roster.targets.all)
        counts[target->health]++;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        metric_set(&metrics[TARGETS], counts[i], METRIC_LABELS(names[i]));
}

static void scraper_reload(void *state)
{
    struct scraper *self = state;
    loop_call(self->context->loop, reload_now, self);
}

static void end_scraping(void *data)
{
    struct scraper *self = data;
    timer_cancel(self->context->loop, &self->watch);
    roster_apply(&self->roster, NULL);
}

static void end_http(void *data)
{
    http_free(data);
}

static void scraper_stop(void *state)
{
    struct scraper *self = state;
    struct targets *targets = &self->roster.targets;
    loop_call(targets->loop, end_scraping, self);
    for (size_t i = 0; i < targets->lane_count; i++)
        lane_free(targets->lanes[i]);
    lane_free(targets->slow_lane);
    /* `serve` has stopped listening by now. */
    exporter_free(self->exporter, self->context->in_process ? 0 : LAST_SEND_NS);
    pool_free(self->roster.pool);
    loop_call(targets->loop, end_http, targets->http); /* After all that the threads posted. */
    arena_release(&self->arena);
    free(self);
}

const struct service scraper_service = {
    .name = "scraper",
    .summary = "Scrape pprof endpoints, and send OTLP to Flarestack or an OpenTelemetry Collector.",
    .listen = "127.0.0.1:7070",
    .flags = scraper_flag_table,
    .flag_count = SCRAPER_FLAG_COUNT,
    .config_size = sizeof(struct scraper_flags),
    .standalone_flag_count = SCRAPER_FLAG_COUNT - SCRAPER_SERVE_FLAG_COUNT,
    .prepare = scraper_prepare,
    .start = scraper_start,
    .collect = scraper_collect,
    .stop = scraper_stop,
    .reload = scraper_reload,
};
