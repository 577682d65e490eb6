/* A service for test_transport.py and its neighbours, whose handlers do only what a test asks.
 * Its RPCs take and give a types.v1.LabelPair. */
#include <stdlib.h>
#include <unistd.h>

#include "common/base/metrics.h"
#include "common/service/service.h"
#include "proto/types/v1/types.pb-c.h"

#define PAIR types__v1__label_pair__descriptor

struct config {
    size_t max_body_bytes;
    const char *also_listen;
};

static const struct flag flags[] = {
    {"max-body", FLAG_SIZE(struct config, max_body_bytes), "8MiB", "The largest body."},
    {"also-listen", FLAG_STRING(struct config, also_listen), NULL, "A second, public port."},
};

enum {
    HELD,
    CANCELED,
    REFUSED,
    RELOADS
};

static const struct metric metrics[] = {
    [HELD] = {"test_held", METRIC_GAUGE, "Requests that wait for /release."},
    [CANCELED] = {"test_canceled_total", METRIC_COUNTER, "Held requests that were cancelled."},
    [REFUSED] = {"test_refused_total", METRIC_COUNTER, "Requests that reached no handler."},
    [RELOADS] = {"test_reloads_total", METRIC_COUNTER, "SIGHUPs."},
};

static struct pool *pool;
static atomic_bool released;

/* Answers with the value, and with the tenants as the name. */
static void echo_handle(struct request *request)
{
    Types__V1__LabelPair pair = *(Types__V1__LabelPair *)request->message;
    pair.name = "";
    for (size_t i = 0; i < request->tenant_count; i++)
        pair.name =
            arena_printf(request->arena, "%s%s%s", pair.name, i ? "+" : "", request->tenants[i]);
    request_add_header(request, "x-echo", "a\r\nb");
    request_add_trailer(request, "x-last", "word");
    request_reply(request, &pair);
}

/* Fails with the code in the name and the message in the value. */
static void fail_handle(struct request *request)
{
    const Types__V1__LabelPair *pair = request->message;
    enum err_code code = ERR_INVALID;
    while (code < ERR_INTERNAL && strcmp(err_code_name(code), pair->name) != 0)
        code++;
    struct err err;
    err_format(&err, code, "%s", pair->value);
    request_fail(request, &err);
}

static void body_handle(struct request *request)
{
    request_reply_http(request, 200, "application/octet-stream", request->body);
}

static void hold_handle(struct request *request)
{
    metric_add(&metrics[HELD], 1, NULL);
    while (!released && !request->canceled)
        usleep(2000);
    metric_add(&metrics[HELD], -1, NULL);
    struct err err;
    if (!request_alive(request, &err)) {
        metric_add(&metrics[CANCELED], 1, NULL);
        request_fail(request, &err);
    } else if (request->message) {
        echo_handle(request);
    } else {
        body_handle(request);
    }
}

static void release_handle(struct request *request)
{
    released = true;
    request_reply_http(request, 204, NULL, (struct bytes){0});
}

/* The path, then each value of the parameter `a`, a line each. */
static void params_handle(struct request *request)
{
    struct buffer text = {request->arena};
    buffer_append(&text, request->path);
    for (size_t i = 0; request_param_at(request, "a", i).data; i++) {
        buffer_byte(&text, '\n');
        buffer_append(&text, request_param_at(request, "a", i));
    }
    request_reply_http(request, 200, "text/plain", buffer_bytes(&text));
}

static void text_handle(struct request *request)
{
    int64_t size = 0;
    bytes_to_i64(request_param(request, "size"), &size);
    uint8_t *text = arena_alloc(request->arena, (size_t)size);
    if (!text)
        abort();
    request_reply_http(request, 200, "text/plain", (struct bytes){memset(text, 'x', size), size});
}

static void reword(struct request *request, const struct err *err, struct reply *reply)
{
    *reply = (struct reply){422, "text/plain", bytes_of(err_code_name(err->code))};
}

static const struct route routes[] = {
    {ROUTE_RPC("/test.Test/Echo", PAIR), echo_handle, ACCESS_READ, TENANT_SEVERAL, "Echo."},
    {ROUTE_RPC("/test.Test/First", PAIR), echo_handle, ACCESS_READ, TENANT_NONE, "Echo at once.",
     .answers_first_message = true},
    {ROUTE_RPC("/test.Test/Internal", PAIR), echo_handle, ACCESS_INTERNAL, TENANT_ONE, "Echo."},
    {ROUTE_RPC("/test.Test/Fail", PAIR), fail_handle, ACCESS_READ, TENANT_NONE, "Fail."},
    {ROUTE_RPC("/test.Test/Hold", PAIR), hold_handle, ACCESS_READ, TENANT_NONE, "Wait."},
    {ROUTE_HTTP("POST", "/body"), body_handle, ACCESS_WRITE, TENANT_ONE, "Echo the body."},
    {ROUTE_HTTP("POST", "/reworded"), body_handle, ACCESS_WRITE, TENANT_ONE, "Echo.", 10, reword},
    {ROUTE_HTTP("POST", "/hold"), hold_handle, ACCESS_WRITE, TENANT_ONE, "Wait, then echo."},
    {ROUTE_HTTP("POST", "/release"), release_handle, ACCESS_OPEN, TENANT_NONE, "End the waits."},
    {ROUTE_HTTP("GET", "/params/*"), params_handle, ACCESS_OPEN, TENANT_NONE, "Echo the URL."},
    {ROUTE_HTTP("GET", "/text"), text_handle, ACCESS_OPEN, TENANT_NONE, "Give ?size= bytes."},
};

static void on_refusal(const struct request *request, const struct err *err)
{
    metric_add(&metrics[REFUSED], 1, NULL);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    const struct config *config = context->config;
    metrics_register(metrics, COUNT_OF(metrics));
    pool = pool_new("test", 128, 256);
    struct mount mount = {routes,
                          COUNT_OF(routes),
                          NULL,
                          pool,
                          context->budget,
                          .body_limit_bytes = config->max_body_bytes,
                          .body_limit_flag = "--max-body",
                          .on_refusal = on_refusal};
    return router_mount(context->router, &mount, err) &&
           (!config->also_listen || service_listen(context, config->also_listen, err));
}

static void stop(void *state)
{
    pool_free(pool);
}

static void reload(void *state)
{
    metric_add(&metrics[RELOADS], 1, NULL);
}

int main(int argc, char **argv)
{
    static const struct service service = {
        .name = "transport",
        .summary = "Answers tests.",
        .listen = "127.0.0.1:0",
        .needs = NEEDS_TENANTS,
        .flags = flags,
        .flag_count = COUNT_OF(flags),
        .config_size = sizeof(struct config),
        .start = start,
        .stop = stop,
        .reload = reload,
    };
    return service_main(&service, argc, argv);
}
