/* http_sd_configs. */
#include <stdio.h>
#include <stdlib.h>

#include "common/net/text.h"
#include "scraper/source.h"

#define TIMEOUT_NS (30 * NS_PER_SECOND)
/* After a failure, unless refresh_interval is shorter. */
#define RETRY_NS (10 * NS_PER_SECOND)

struct listing_settings {
    const char *url;
    struct label shown_url;
    char interval_header[64];
    int64_t refresh_ns;
    struct http_settings http;
};

struct listing {
    struct source *source;
    struct timer timer;
    struct http_call call;
    struct arena arena;
};

static void on_due(void *data);
static void on_answer(struct http_call *call, const struct err *failure);

static bool listing_load(struct arena *arena, const struct yaml *item, const char *folder,
                         const void **out, struct err *err)
{
    struct listing_settings *settings = ARENA_NEW(arena, struct listing_settings);
    if (!settings)
        return arena_error(arena, err);
    *out = settings;
    *settings = (struct listing_settings){
        .url = "", .refresh_ns = NS_PER_MINUTE, .http.follow_redirects = true};
    if (!yaml_expect_keys(item, YAML_KEYS("url", "refresh_interval", HTTP_SETTINGS_KEYS), err) ||
        !settings_text(item, "url", &settings->url, err) ||
        !source_load_interval(item, &settings->refresh_ns, err) ||
        !http_settings_load(arena, item, folder, &settings->http, err))
        return false;
    if (!http_url_check(settings->url, err))
        return yaml_fail(item, err, "url: %s", err->message);
    snprintf(settings->interval_header, sizeof settings->interval_header,
             "X-Prometheus-Refresh-Interval-Seconds: %.10g",
             (double)settings->refresh_ns / NS_PER_SECOND);
    settings->shown_url =
        (struct label){BYTES("__meta_url"), bytes_of(http_url_redact(arena, settings->url))};
    return settings->shown_url.value.data || arena_error(arena, err);
}

static void on_due(void *data)
{
    struct listing *listing = data;
    const struct listing_settings *settings = listing->source->settings;
    listing->call = (struct http_call){
        .settings = &settings->http,
        .url = settings->url,
        .headers = {"Accept: application/json", settings->interval_header},
        .timeout_ns = TIMEOUT_NS,
        .limit_bytes = SOURCE_DOCUMENT_BYTES,
        .done = on_answer,
        .response.arena = &listing->arena,
    };
    struct err err;
    if (!http_start(listing->source->http, &listing->call, &err))
        on_answer(&listing->call, &err);
}

static bool read_answer(struct listing *listing, members *out, struct err *err)
{
    const struct listing_settings *settings = listing->source->settings;
    const struct http_call *call = &listing->call;
    if (!http_expect_success(call, err))
        return false;
    if (!text_is(text_before_parameters(bytes_of(http_header(call, "content-type"))),
                 "application/json") ||
        !call->response.size)
        return err_set(err, ERR_INVALID, "the answer is not application/json");
    return source_read_groups(&listing->arena, buffer_bytes(&call->response),
                              (struct labels){&settings->shown_url, 1}, out, err);
}

static void on_answer(struct http_call *call, const struct err *failure)
{
    struct listing *listing = CONTAINER_OF(call, struct listing, call);
    struct source *source = listing->source;
    const struct listing_settings *settings = source->settings;
    struct err err = failure ? *failure : (struct err){0};
    members found = {0};
    bool ok = !failure && read_answer(listing, &found, &err);
    if (!ok)
        err_prefix(&err, "%.*s", BYTES_ARG(settings->shown_url.value));
    source_report(source, ok ? NULL : &err);
    if (ok)
        source_put(source, 0, &found);
    arena_release(&listing->arena);
    int64_t delay_ns = ok ? settings->refresh_ns : MIN(settings->refresh_ns, RETRY_NS);
    timer_start(source->loop, &listing->timer, delay_ns / NS_PER_MS, on_due, listing);
}

static bool listing_start(struct source *source, struct err *err)
{
    struct listing *listing = source->state = calloc(1, sizeof *listing);
    if (!listing)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    listing->source = source;
    listing->arena = arena_with_budget(source->budget, source->budget->limit_bytes / 2);
    on_due(listing);
    return true;
}

static void listing_stop(struct source *source)
{
    struct listing *listing = source->state;
    timer_cancel(source->loop, &listing->timer);
    http_cancel(&listing->call);
    arena_release(&listing->arena);
    free(listing);
}

const struct source_kind source_http = {"http_sd_configs", listing_load, listing_start,
                                        listing_stop};
