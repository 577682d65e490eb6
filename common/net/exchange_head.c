/* What a request's head means: its route, protocol, codec, deadline and tenants. */
#include "common/net/exchange.h"

#include <ctype.h>

#include "common/base/units.h"
#include "common/net/connection.h"
#include "common/net/tenant.h"
#include "common/net/text.h"

#define MAX_PARAMS 1000
#define MAX_TIMEOUT_NS (365 * NS_PER_DAY)

static const struct media_type {
    const char *name;
    enum protocol protocol;
    enum codec codec;
} media_types[] = {
    {"application/proto", PROTOCOL_CONNECT, CODEC_PROTO},
    {"application/json", PROTOCOL_CONNECT, CODEC_JSON},
    {"application/x-protobuf", PROTOCOL_CONNECT, CODEC_PROTO},
    {"application/protobuf", PROTOCOL_CONNECT, CODEC_PROTO},
    {"application/grpc", PROTOCOL_GRPC, CODEC_PROTO},
    {"application/grpc+proto", PROTOCOL_GRPC, CODEC_PROTO},
    {"application/grpc+json", PROTOCOL_GRPC, CODEC_JSON},
    {"application/grpc-web", PROTOCOL_GRPC_WEB, CODEC_PROTO},
    {"application/grpc-web+proto", PROTOCOL_GRPC_WEB, CODEC_PROTO},
    {"application/grpc-web+json", PROTOCOL_GRPC_WEB, CODEC_JSON},
};

static const struct media_type *find_media_type(const struct request *request)
{
    struct bytes name = text_before_parameters(request_header(request, "content-type"));
    for (size_t i = 0; i < COUNT_OF(media_types); i++)
        if (text_is(name, media_types[i].name))
            return &media_types[i];
    return NULL;
}

static bool no_memory(struct err *err)
{
    return err_set(err, ERR_OVERLOADED,
                   "too many requests are open; retry, or raise --memory-limit");
}

/* The result is followed by a NUL. */
static bool unescape(struct arena *arena, struct bytes text, bool plus_is_space, struct bytes *out)
{
    struct buffer buffer = {arena, arena_alloc(arena, text.size + 1), 0, text.size + 1};
    if (!buffer.data)
        return false;
    url_put_unescaped(&buffer, text, plus_is_space);
    buffer.data[buffer.size] = '\0';
    *out = buffer_bytes(&buffer);
    return true;
}

/* Parameters are decoded now, so that looking one up later cannot fail. */
static bool read_target(struct exchange *exchange, struct bytes target, struct err *err)
{
    struct request *request = &exchange->request;
    struct arena *arena = &exchange->head_arena;
    size_t scheme_end = bytes_find(target, BYTES("://"));
    if (!bytes_has_prefix(target, BYTES("/")) && scheme_end != SIZE_MAX) {
        target = bytes_slice(target, scheme_end + 3, target.size);
        target = bytes_slice(target, bytes_find(target, BYTES("/")), target.size);
    }
    if (!unescape(arena, bytes_split(&target, '?'), false, &request->path) ||
        !arena_copy(arena, target, &request->query))
        return no_memory(err);
    while (target.size) {
        struct bytes value = bytes_split(&target, '&');
        struct bytes name = bytes_split(&value, '=');
        struct header param;
        if (exchange->params.count == MAX_PARAMS)
            return err_set(err, ERR_LIMIT, "the URL has more than %d parameters", MAX_PARAMS);
        if (!unescape(arena, name, true, &param.name) ||
            !unescape(arena, value, true, &param.value) ||
            !VEC_PUSH(arena, &exchange->params, param))
            return no_memory(err);
    }
    return true;
}

static void attach(struct exchange *exchange, const struct match *match)
{
    const struct mount *mount = &match->mounted->mount;
    exchange->mounted = match->mounted;
    exchange->mounted->open_requests++;
    exchange->request.route = match->route;
    exchange->request.state = mount->state;
    exchange->body_arena = arena_with_budget(mount->budget, SIZE_MAX);
    exchange->body_arena.limit_bytes -= mount->reserved_bytes;

    size_t stated = match->route->body_limit_bytes ? match->route->body_limit_bytes
                    : mount->body_limit_bytes      ? mount->body_limit_bytes
                                                   : ROUTE_DEFAULT_BODY_BYTES;
    /* Decoding a body takes at least as much again. */
    exchange->limit_bytes =
        match->route->take_piece ? stated : MIN(stated, exchange->body_arena.limit_bytes / 2);
    exchange->limited_by_memory = exchange->limit_bytes < stated;
}

/* A path that has no route below the prefix is tried whole: the prefix /pyroscope, say, must not
 * hide /pyroscope/render. */
static bool match_path(struct exchange *exchange, struct match *match)
{
    struct request *request = &exchange->request;
    struct router *router = &exchange->server->router;
    enum reach reach = exchange->connection ? exchange->connection->reach : REACH_ALL;
    struct bytes prefix = bytes_of(exchange->server->config.path_prefix);
    struct bytes below = bytes_slice(request->path, prefix.size, request->path.size);
    if (prefix.size && bytes_has_prefix(request->path, prefix) &&
        router_find(router, request->method, below, reach, match)) {
        request->path = below;
        return true;
    }
    return router_find(router, request->method, request->path, reach, match);
}

static bool find_route(struct exchange *exchange, int *http_status, struct err *err)
{
    struct request *request = &exchange->request;
    struct match match;
    if (!match_path(exchange, &match))
        return err_set(err, exchange_is_framed(exchange) ? ERR_UNIMPLEMENTED : ERR_NOT_FOUND,
                       "nothing is served at %.*s", BYTES_ARG(request->path));
    if (match.mounted->closed)
        return err_set(err, ERR_UNAVAILABLE, "this process is shutting down");
    if (!match.method_allowed) {
        *http_status = 405;
        request_add_header(request, "allow", match.route->methods);
        return err_set(err, ERR_INVALID, "%.*s takes %s, not %s", BYTES_ARG(request->path),
                       match.route->methods, request->method);
    }
    attach(exchange, &match);
    if (request->route->kind == ROUTE_KIND_HTTP) {
        request->protocol = PROTOCOL_HTTP;
        exchange->content_type =
            request->codec == CODEC_JSON ? "application/json" : "application/x-protobuf";
    }
    return true;
}

static bool check_content_type(struct exchange *exchange, const struct media_type *media,
                               int *http_status, struct err *err)
{
    struct request *request = &exchange->request;
    if (!media && request->route->kind == ROUTE_KIND_RPC) {
        *http_status = 415;
        return err_set(err, ERR_INVALID,
                       "the Content-Type must be application/json, application/proto or "
                       "application/grpc, not \"%.*s\"",
                       BYTES_ARG(request_header(request, "content-type")));
    }
    return true;
}

static bool accepts_gzip(struct bytes list)
{
    while (list.size) {
        struct bytes weight = bytes_split(&list, ',');
        if (!text_is(bytes_trim(bytes_split(&weight, ';')), "gzip"))
            continue;
        bytes_split(&weight, '=');
        bool zero = weight.size > 0;
        for (size_t i = 0; i < weight.size; i++)
            zero &= weight.data[i] < '1' || weight.data[i] > '9';
        return !zero;
    }
    return false;
}

static bool read_encodings(struct exchange *exchange, int *http_status, struct err *err)
{
    struct request *request = &exchange->request;
    bool framed = exchange_is_framed(exchange);
    const char *accept = framed ? "grpc-accept-encoding" : "accept-encoding";
    exchange->may_gzip = accepts_gzip(request_header(request, accept));

    struct bytes name = request_header(request, framed ? "grpc-encoding" : "content-encoding");
    if (request->route->take_piece && name.size && !text_is(name, "identity")) {
        *http_status = 415;
        return err_set(err, ERR_UNIMPLEMENTED, "%s takes no Content-Encoding; send the plain bytes",
                       request->route->path);
    }
    if (text_is(name, "gzip") || text_is(name, "x-gzip")) {
        exchange->encoding = ENCODING_GZIP;
    } else if (text_is(name, "zstd")) {
        exchange->encoding = ENCODING_ZSTD;
    } else if (name.size && !text_is(name, "identity")) {
        *http_status = 415;
        request_add_header(request, accept, "gzip,zstd");
        return err_set(err, ERR_UNIMPLEMENTED,
                       "the encoding \"%.*s\" is not read; use gzip or zstd", BYTES_ARG(name));
    }
    return true;
}

/* 0 for what is not a unit. */
static int64_t grpc_unit_ns(uint8_t letter)
{
    static const char letters[] = "HMSmun";
    static const int64_t units[] = {NS_PER_HOUR, NS_PER_MINUTE, NS_PER_SECOND,
                                    NS_PER_MS,   NS_PER_US,     1};
    const char *found = letter ? strchr(letters, letter) : NULL;
    return found ? units[found - letters] : 0;
}

static bool read_deadline(struct exchange *exchange, struct err *err)
{
    struct request *request = &exchange->request;
    bool framed = exchange_is_framed(exchange);
    const char *name = framed ? "grpc-timeout" : "connect-timeout-ms";
    struct bytes text = request_header(request, name);
    if (!text.size)
        return true;
    int64_t unit_ns = framed ? grpc_unit_ns(text.data[text.size - 1]) : NS_PER_MS;
    int64_t count;
    if (!unit_ns || !isdigit(text.data[0]) ||
        !bytes_to_i64(bytes_slice(text, 0, text.size - framed), &count))
        return err_set(err, ERR_INVALID, "%s: \"%.*s\" is not a timeout", name, BYTES_ARG(text));
    if (count < MAX_TIMEOUT_NS / unit_ns)
        request->deadline_ns = request->started_ns + count * unit_ns;
    return true;
}

/* A proxy that appends its own header must not leave the choice to the client's. */
static bool find_tenant_header(const struct request *request, struct bytes *out, struct err *err)
{
    *out = request_header(request, TENANT_HEADER);
    for (size_t i = 0; i < request->header_count; i++)
        if (bytes_equal(request->headers[i].name, BYTES(TENANT_HEADER)) &&
            !bytes_equal(request->headers[i].value, *out))
            return err_set(err, ERR_INVALID, "X-Scope-OrgID is given twice, with different values");
    return true;
}

static bool read_tenants(struct exchange *exchange, struct err *err)
{
    static const char *const anonymous[] = {TENANT_ANONYMOUS};
    struct request *request = &exchange->request;
    const struct route *route = request->route;
    if (route->tenants == TENANT_NONE)
        return true;
    bool internal = route->access == ACCESS_INTERNAL;
    bool required = exchange->server->config.multitenancy;
    struct bytes text = {0};
    if ((required || internal) && !find_tenant_header(request, &text, err))
        return false;
    if (!text.size && required)
        text = bytes_of(guard_only_tenant(exchange));
    if (!text.size && required && !internal)
        return err_set(
            err, ERR_UNAUTHENTICATED,
            "no tenant: with --multitenancy every request needs the header X-Scope-OrgID");

    const char *const *ids = anonymous;
    size_t count = 1;
    if (text.size && !tenant_parse_list(&exchange->head_arena, text, &ids, &count, err))
        return err_wrap(err, "X-Scope-OrgID");
    if (!guard_check_tenants(exchange, ids, count, err))
        return false;
    if (count > 1 && route->tenants == TENANT_ONE)
        return err_set(err, ERR_INVALID, "X-Scope-OrgID names %zu tenants, and %s takes one", count,
                       route->path);
    request->tenant = ids[0];
    request->tenants = ids;
    request->tenant_count = count;
    return true;
}

bool exchange_read_head(struct exchange *exchange, struct bytes method, struct bytes target,
                        int *http_status, struct err *err)
{
    struct request *request = &exchange->request;
    request->headers = exchange->headers.items;
    request->header_count = exchange->headers.count;

    /* First, so that even an unknown route is refused in the caller's protocol. */
    const struct media_type *media = find_media_type(request);
    if (media) {
        request->protocol = media->protocol;
        request->codec = media->codec;
        exchange->content_type = media->name;
    }
    if (exchange->head_bytes + target.size > EXCHANGE_MAX_HEAD_BYTES ||
        request->header_count > EXCHANGE_MAX_HEADERS) {
        *http_status = 431;
        return err_set(err, ERR_TOO_LARGE, "a request's head has at most %s and %d headers",
                       SIZE_TEXT(EXCHANGE_MAX_HEAD_BYTES), EXCHANGE_MAX_HEADERS);
    }
    const char *method_name = arena_string(&exchange->head_arena, method);
    if (!method_name || exchange->head_dropped)
        return no_memory(err);
    request->method = method_name;

    return read_target(exchange, target, err) && find_route(exchange, http_status, err) &&
           guard_admit(exchange, http_status, err) &&
           check_content_type(exchange, media, http_status, err) && read_tenants(exchange, err) &&
           read_encodings(exchange, http_status, err) && read_deadline(exchange, err);
}
