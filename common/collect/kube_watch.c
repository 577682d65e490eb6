#include "common/collect/kube_watch.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/net/text.h"

#define PAGE_OBJECTS 500
#define PAGE_BYTES (64 * MIB)
#define EVENT_BYTES (8 * MIB)
#define LIST_TIMEOUT_NS (2 * NS_PER_MINUTE)
#define WATCH_SECONDS 300 /* And up to as many again. */
#define WATCH_SLACK_SECONDS 30
/* A quiet watch says nothing, so the first after a failure is short: its end shows that it works.
 */
#define TRIAL_SECONDS 2
#define FIRST_BACKOFF_MS 800
#define LAST_BACKOFF_MS 30000
#define STATUS_GONE 410

static void resume(void *data);
static void list_page(struct kube_watch *watch, struct bytes token);
static void on_page(struct http_call *call, const struct err *failure);
static void begin_watching(struct kube_watch *watch);
static bool on_events(struct http_call *call, struct err *err);
static void on_watch_ended(struct http_call *call, const struct err *failure);

static void put_param(struct buffer *url, const char *name, struct bytes value)
{
    if (value.size) {
        buffer_printf(url, "%s=", name);
        url_put_escaped(url, value);
        buffer_byte(url, '&');
    }
}

/* Ends in `?` or `&`. */
static struct buffer begin_url(const struct kube_watch *watch, struct arena *arena)
{
    struct buffer url = {arena};
    struct bytes server = bytes_of(watch->access->server);
    server.size -= bytes_has_suffix(server, BYTES("/"));
    buffer_append(&url, server);
    buffer_printf(&url, "/%s/", watch->group);
    if (watch->namespace_name) {
        buffer_text(&url, "namespaces/");
        url_put_escaped(&url, bytes_of(watch->namespace_name));
        buffer_byte(&url, '/');
    }
    buffer_printf(&url, "%s?", watch->resource);
    put_param(&url, "labelSelector", bytes_of(watch->label_selector));
    put_param(&url, "fieldSelector", bytes_of(watch->field_selector));
    return url;
}

static void retry_later(struct kube_watch *watch)
{
    arena_release(&watch->arena);
    watch->backoff_ms = MIN(MAX(2 * watch->backoff_ms, FIRST_BACKOFF_MS), LAST_BACKOFF_MS);
    int64_t half_ms = watch->backoff_ms / 2;
    timer_start(watch->loop, &watch->timer, half_ms + (int64_t)(random_u64() % (uint64_t)half_ms),
                resume, watch);
}

static void fail(struct kube_watch *watch, const struct err *err)
{
    watch->error = *err;
    err_prefix(&watch->error, "%s %s%s%s", *watch->store.version ? "watching" : "listing",
               watch->resource, watch->namespace_name ? " in " : "",
               watch->namespace_name ? watch->namespace_name : "");
    retry_later(watch);
    watch->on_health(watch->store.data);
}

static void note_working(struct kube_watch *watch)
{
    watch->error = (struct err){0};
    watch->on_health(watch->store.data);
}

/* The server explains a refusal, such as the permission that is missing, in a Status object. */
static bool expect_success(const struct http_call *call, struct err *err)
{
    if (call->status == 200)
        return true;
    json_t *status = json_loadb((const char *)call->response.data, call->response.size, 0, NULL);
    char said[HTTP_QUOTE_BYTES];
    http_quote(call, bytes_of(kube_text(status, "message")), said);
    json_decref(status);
    return err_set(err, ERR_UNAVAILABLE, "HTTP status %d%s%s", call->status, *said ? ": " : "",
                   said);
}

/* Takes the place of the last call, whose memory `url` is not in. */
static void send_request(struct kube_watch *watch, const struct buffer *url, struct http_call call)
{
    arena_release(&watch->arena);
    watch->call = call;
    watch->call.settings = &watch->access->http;
    watch->call.headers[0] = "Accept: application/json";
    watch->call.response.arena = &watch->arena;
    watch->call.url = url->failed ? NULL : arena_string(&watch->arena, buffer_bytes(url));
    watch->asked_ns = clock_monotonic_ns();
    struct err err = {ERR_OVERLOADED, "out of memory"};
    if (!watch->call.url || !http_start(watch->http, &watch->call, &err))
        fail(watch, &err);
}

static void resume(void *data)
{
    struct kube_watch *watch = data;
    if (*watch->store.version) {
        begin_watching(watch);
    } else {
        kube_store_begin(&watch->store);
        list_page(watch, (struct bytes){0});
    }
}

static void list_page(struct kube_watch *watch, struct bytes token)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(MIB);
    struct buffer url = begin_url(watch, &scratch);
    put_param(&url, "continue", token);
    /* The server's cache is cheap to ask, but may be stale, and may not page. */
    put_param(&url, "resourceVersion", watch->tried_cache ? BYTES("") : BYTES("0"));
    buffer_printf(&url, "limit=%d", watch->unpaged ? 0 : PAGE_OBJECTS);
    send_request(watch, &url,
                 (struct http_call){
                     .timeout_ns = LIST_TIMEOUT_NS, .limit_bytes = PAGE_BYTES, .done = on_page});
}

static void on_page(struct http_call *call, const struct err *failure)
{
    struct kube_watch *watch = CONTAINER_OF(call, struct kube_watch, call);
    struct err err;
    struct bytes next;
    watch->tried_cache |= call->status == 200;
    watch->unpaged = call->status == STATUS_GONE; /* The pages expired before we had them all. */
    if (failure || !expect_success(call, &err) ||
        !kube_store_take_page(&watch->store, &watch->arena, buffer_bytes(&call->response), &next,
                              &err)) {
        fail(watch, failure ? failure : &err);
    } else if (next.size) {
        list_page(watch, next);
    } else {
        watch->listed = true;
        note_working(watch);
        begin_watching(watch);
    }
}

static void begin_watching(struct kube_watch *watch)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(MIB);
    int64_t seconds =
        watch->error.code ? TRIAL_SECONDS : WATCH_SECONDS + (int64_t)(random_u64() % WATCH_SECONDS);
    struct buffer url = begin_url(watch, &scratch);
    put_param(&url, "resourceVersion", bytes_of(watch->store.version));
    buffer_printf(&url, "watch=true&allowWatchBookmarks=true&timeoutSeconds=%" PRId64, seconds);
    send_request(watch, &url,
                 (struct http_call){.timeout_ns = (seconds + WATCH_SLACK_SECONDS) * NS_PER_SECOND,
                                    .limit_bytes = EVENT_BYTES,
                                    .on_data = on_events,
                                    .done = on_watch_ended});
}

static bool on_events(struct http_call *call, struct err *err)
{
    struct kube_watch *watch = CONTAINER_OF(call, struct kube_watch, call);
    struct bytes rest = buffer_bytes(&call->response);
    while (rest.size && memchr(rest.data, '\n', rest.size)) {
        struct bytes line = bytes_trim(bytes_split(&rest, '\n'));
        if (line.size && !kube_store_take_event(&watch->store, line, err))
            return false;
    }
    if (rest.size)
        memmove(call->response.data, rest.data, rest.size);
    call->response.size = rest.size;
    return true;
}

static void on_watch_ended(struct http_call *call, const struct err *failure)
{
    struct kube_watch *watch = CONTAINER_OF(call, struct kube_watch, call);
    bool lasted = clock_monotonic_ns() - watch->asked_ns >= NS_PER_SECOND;
    struct err err;
    if (lasted && call->status == 200)
        watch->backoff_ms = 0;
    if (call->status == STATUS_GONE ||
        (failure && (failure->code == ERR_PRECONDITION || failure->code == ERR_TOO_LARGE))) {
        watch->store.version[0] = '\0';
        retry_later(watch);
    } else if (failure || !expect_success(call, &err)) {
        fail(watch, failure ? failure : &err);
    } else {
        note_working(watch);
        if (lasted)
            begin_watching(watch);
        else
            retry_later(watch);
    }
}

void kube_watch_start(struct kube_watch *watch)
{
    watch->arena = arena_with_budget(watch->store.budget, 4 * PAGE_BYTES);
    timer_start(watch->loop, &watch->timer, 0, resume, watch);
}

void kube_watch_stop(struct kube_watch *watch)
{
    timer_cancel(watch->loop, &watch->timer);
    http_cancel(&watch->call);
    arena_release(&watch->arena);
    kube_store_clear(&watch->store);
}
