#include "services/query-frontend/ui/ui.h"

#include "common/net/guard.h"
#include "common/net/server.h"
#include "common/net/text.h"
#include "services/query-frontend/frontend.h"
#include "services/query-frontend/ui/assets.h"

/* Function names and labels come from anyone who can send a profile. Should one ever be taken for
 * markup, it could neither run nor load anything. */
#define POLICY                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static void send_asset(struct request *request, const struct ui_asset *asset)
{
    request_add_header(request, "content-security-policy", POLICY);
    request_add_header(request, "referrer-policy", "no-referrer");
    request_add_header(request, "cache-control",
                       asset->immutable ? "max-age=31536000, immutable" : "no-cache");
    request_add_header(request, "vary", "accept-encoding");
    bool gzip = request_accepts_gzip(request);
    if (gzip)
        request_add_header(request, "content-encoding", "gzip");
    request_reply_http(request, 200, asset->content_type, gzip ? asset->gzipped : asset->plain);
}

static void asset_handle(struct request *request)
{
    for (size_t i = 0; i < ui_asset_count; i++) {
        if (bytes_equal(request->path, bytes_of(ui_assets[i].path))) {
            send_asset(request, &ui_assets[i]);
            return;
        }
    }
    request_fail(request, &(struct err){ERR_NOT_FOUND, "the UI has no such file: load it again"});
}

static void put_caller(struct buffer *json, const struct caller *caller)
{
    buffer_text(json, ",\"caller\":{\"name\":");
    json_put_string(json, bytes_of(caller->name));
    buffer_printf(json, ",\"byToken\":%s,\"role\":\"%s\",\"tenants\":[",
                  caller->kind == CALLER_TOKEN ? "true" : "false", role_name(caller->grant.role));
    for (size_t i = 0; i < caller->grant.tenant_count; i++) {
        buffer_text(json, i ? "," : "");
        json_put_string(json, bytes_of(caller->grant.tenants[i]));
    }
    buffer_text(json, "]}");
}

static bool write_config(const struct request *request, const void *data, struct arena *arena,
                         struct bytes *reply, struct err *err)
{
    const struct frontend *frontend = request->state;
    struct buffer json = {.arena = arena};
    buffer_printf(&json, "{\"multitenancy\":%s,\"uploadBytes\":%zu,\"traceUrl\":",
                  frontend->context->multitenancy ? "true" : "false", frontend->upload_bytes);
    json_put_string(&json, bytes_of(frontend->trace_url));
    if (guard_caller(request)->grant.tenant_count)
        put_caller(&json, guard_caller(request));
    buffer_byte(&json, '}');
    return buffer_finish(&json, reply, err);
}

static void config_handle(struct request *request)
{
    request_add_header(request, "cache-control", "no-store");
    frontend_answer(request, write_config, NULL, "application/json");
}

/* Relative addresses need the page's own to end in a slash. */
static void prefix_handle(struct request *request)
{
    char location[SERVER_MAX_PREFIX_BYTES + 2];
    snprintf(location, sizeof location, "%s/", request->route->path);
    request_add_header(request, "location", location);
    request_reply_http(request, 302, NULL, (struct bytes){0});
}

#define OPEN ACCESS_OPEN, TENANT_NONE

static const struct route routes[] = {
    {ROUTE_HTTP("GET", "/"), asset_handle, OPEN, "The web UI."},
    {ROUTE_HTTP("GET", "/ui/*"), asset_handle, OPEN, "The web UI's files."},
    {ROUTE_HTTP("GET", "/ui/config.json"), config_handle, ACCESS_READ, TENANT_NONE,
     "What the web UI needs to know."},
};

bool ui_mount(struct frontend *frontend, struct err *err)
{
    struct bytes url = bytes_of(frontend->trace_url);
    if (url.size && !bytes_has_prefix(url, BYTES("https://")) &&
        !bytes_has_prefix(url, BYTES("http://")))
        return err_set(err, ERR_INVALID, "--trace-url must begin with https:// or http://");
    const char *prefix = frontend->context->path_prefix;
    frontend->prefix_route =
        (struct route){ROUTE_HTTP("GET", prefix), prefix_handle, OPEN, "Leads to the web UI."};
    return frontend_mount(frontend, LANE_QUICK, routes, COUNT_OF(routes), err) &&
           (!prefix || frontend_mount(frontend, LANE_QUICK, &frontend->prefix_route, 1, err));
}
