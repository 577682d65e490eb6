#include "common/service/process_access.h"

#include <ctype.h>

#include "common/base/log.h"
#include "common/net/tenant.h"
#include "common/net/text.h"
#include "common/net/tls.h"
#include "common/service/process.h"

#define F struct access_flags
#define CLUSTER_FLAG_COUNT 2 /* At the table's end. */

static const struct flag flags[] = {
    {"tokens-file", FLAG_STRING(F, tokens_file), NULL,
     "Require one of this file's tokens, which `flarestack token create` makes.", "FILE"},
    {"metrics-listen", FLAG_STRING(F, metrics_listen), NULL,
     "Also serve /metrics here, alone and with no token.", "HOST:PORT"},
    {"tls-cert-file", FLAG_STRING(F, cert_file), NULL,
     "Speak TLS on every listener, with this certificate and chain in PEM.", "FILE"},
    {"tls-key-file", FLAG_STRING(F, key_file), NULL, "Its key.", "FILE"},
    {"tls-client-ca-file", FLAG_STRING(F, client_ca_file), NULL,
     "Require a client certificate from one of these authorities.", "FILE"},
    {"tls-allow-plain", FLAG_BOOL(F, allow_plain), "false",
     "Go on serving plain HTTP on the same ports, while clients move to TLS."},
    {"allowed-hosts", FLAG_LIST(F, allowed_hosts), NULL,
     "Refuse requests for any other host name, against DNS rebinding. Addresses and localhost "
     "always pass.",
     "NAME,..."},
    {"trusted-proxies", FLAG_LIST(F, trusted_proxies), NULL,
     "Believe the identity headers of requests from these addresses or ranges.", "CIDR,..."},
    {"proxy-user-header", FLAG_STRING(F, user_header), "X-Forwarded-User",
     "Where a trusted proxy names the user.", "NAME"},
    {"proxy-role-header", FLAG_STRING(F, role_header), NULL, "Where it gives the user's role.",
     "NAME"},
    {"proxy-tenants-header", FLAG_STRING(F, tenants_header), NULL,
     "Where it lists the user's tenants.", "NAME"},
    {"proxy-role", FLAG_STRING(F, proxy_role), "read", "The role of a user for whom it gives none.",
     .choices = "read|write|admin"},
    {"proxy-tenants", FLAG_LIST(F, proxy_tenants), TENANT_ANONYMOUS,
     "The tenants of a user for whom it lists none. * is all.", "ID,..."},
    {"cluster-secret-file", FLAG_STRING(F, cluster_secret_file), NULL,
     "A secret that all the cluster's processes share. They then authenticate each other and "
     "encrypt their traffic, Raft's included.",
     "FILE"},
    {"cluster-auth", FLAG_STRING(F, cluster_auth), "required",
     "optional also talks to processes without the secret, while it is rolled out.",
     .choices = "required|optional"},
};

static bool is_in_cluster(const struct process *process)
{
    return !process->together && process->needs & (NEEDS_BUCKET | NEEDS_METASTORE);
}

struct flag_set process_access_flags(struct process *process)
{
    size_t left_out = is_in_cluster(process) ? 0 : CLUSTER_FLAG_COUNT;
    return (struct flag_set){"Access", flags, COUNT_OF(flags) - left_out, &process->access.flags};
}

/* An empty value, as from a template's unset variable, must not pass for "no protection". */
static bool check_paths(const struct access_flags *given, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (!bytes_has_suffix(bytes_of(flags[i].name), BYTES("-file")))
            continue;
        const char *path = *(const char *const *)((const char *)given + flags[i].offset);
        if (path && !*path)
            return err_set(err, ERR_INVALID, "--%s is empty; name a file, or leave the flag out",
                           flags[i].name);
    }
    return true;
}

static bool read_header_name(struct arena *arena, const char *flag, const char *given,
                             const char **out, struct err *err)
{
    if (!given)
        return true;
    char *name = arena_string(arena, bytes_of(given));
    if (!name)
        return arena_error(arena, err);
    bool ok = *name;
    for (char *c = name; *c; c++) {
        *c = (char)tolower((uint8_t)*c);
        ok &= isalnum((uint8_t)*c) || *c == '-' || *c == '_';
    }
    *out = name;
    /* A user's name is logged, and a credential must not be. */
    return (ok && strcmp(name, "authorization") != 0 && strcmp(name, "cookie") != 0) ||
           err_set(err, ERR_INVALID, "%s must name a header like X-Forwarded-User", flag);
}

static bool read_proxy_flags(struct arena *arena, const struct access_flags *given,
                             struct access_guard *guard, struct err *err)
{
    struct subnet *proxies = ARENA_ARRAY(arena, struct subnet, given->trusted_proxies.count);
    if (!proxies)
        return arena_error(arena, err);
    for (size_t i = 0; i < given->trusted_proxies.count; i++)
        if (!subnet_parse(given->trusted_proxies.items[i], &proxies[i], err))
            return err_wrap(err, "--trusted-proxies");
    guard->proxies = proxies;
    guard->proxy_count = given->trusted_proxies.count;
    if (!guard->proxy_count && (given->role_header || given->tenants_header))
        return err_set(err, ERR_INVALID, "a proxy's headers are read only with --trusted-proxies");

    struct grant *grant = &guard->proxy_grant;
    grant->tenants = given->proxy_tenants.items;
    grant->tenant_count = given->proxy_tenants.count;
    if (!grant->tenant_count || !role_parse(bytes_of(given->proxy_role), &grant->role))
        return err_set(err, ERR_INVALID, "--proxy-role and --proxy-tenants cannot be empty");
    for (size_t i = 0; i < grant->tenant_count; i++)
        if (!tenant_check(bytes_of(grant->tenants[i]), err))
            return err_wrap(err, "--proxy-tenants");
    return read_header_name(arena, "--proxy-user-header", given->user_header, &guard->user_header,
                            err) &&
           read_header_name(arena, "--proxy-role-header", given->role_header, &guard->role_header,
                            err) &&
           read_header_name(arena, "--proxy-tenants-header", given->tenants_header,
                            &guard->tenants_header, err);
}

bool process_access_setup(struct process *process, struct err *err)
{
    const struct access_flags *given = &process->access.flags;
    struct access_guard *guard = &process->access.guard;
    process->shared.guard = guard;
    guard->allow_plain = given->allow_plain;
    guard->hosts = given->allowed_hosts.items;
    guard->host_count = given->allowed_hosts.count;
    for (size_t i = 0; i < guard->host_count; i++)
        if (strpbrk(guard->hosts[i], ":/*"))
            return err_set(err, ERR_INVALID, "--allowed-hosts takes whole names, with no port");
    if (!check_paths(given, err) || !read_proxy_flags(&process->arena, given, guard, err))
        return false;
    if (given->tokens_file && !token_store_new(given->tokens_file, &guard->tokens, err))
        return err_wrap(err, "--tokens-file");

    struct tls_config tls = {given->cert_file, given->key_file, given->client_ca_file,
                             given->cluster_secret_file,
                             given->cluster_auth && strcmp(given->cluster_auth, "optional") == 0};
    bool wanted = tls.cert_file || tls.key_file || tls.client_ca_file || tls.cluster_secret_file;
    return !wanted || tls_new(&tls, &guard->tls, err);
}

bool service_own_address(const struct service_context *context, const char **address,
                         const char **token, struct err *err)
{
    struct process_access *access = CONTAINER_OF(context->guard, struct process_access, guard);
    struct access_guard *guard = &access->guard;
    *address = context->listen;
    *token = NULL;
    if (!guard_asks_for_roles(guard) && !guard->tls)
        return true;
    *address = access->own_address;
    *token = access->own_token;
    if (access->own_address[0])
        return true;
    token_generate(access->own_token);
    return token_digest(bytes_of(access->own_token), guard->own_digest, err) &&
           server_listen(context->server, "127.0.0.1:0", REACH_OWN, access->own_address, err);
}

static void put_route(struct buffer *out, const struct route *route)
{
    static const char *const tenants[] = {
        [TENANT_NONE] = "none", [TENANT_ONE] = "one", [TENANT_SEVERAL] = "several"};
    buffer_text(out, "{\"path\":");
    json_put_string(out, bytes_of(route->path));
    buffer_printf(out,
                  ",\"methods\":\"%s\",\"rpc\":%s,\"role\":\"%s\",\"tenants\":\"%s\",\"help\":",
                  route->methods, route->kind == ROUTE_KIND_RPC ? "true" : "false",
                  role_name(route->access), tenants[route->tenants]);
    json_put_string(out, bytes_of(route->help));
    buffer_byte(out, '}');
}

static void routes_handle(struct request *request)
{
    const struct router *router = request->state;
    struct buffer json = {request->arena};
    const char *before = "{\"routes\":[\n";
    for (size_t m = 0; m < router->count; m++) {
        for (size_t i = 0; i < router->mounts[m].mount.route_count; i++, before = ",\n") {
            buffer_text(&json, before);
            put_route(&json, &router->mounts[m].mount.routes[i]);
        }
    }
    buffer_text(&json, "\n]}\n");
    struct bytes body;
    struct err err;
    if (buffer_finish(&json, &body, &err))
        request_reply_http(request, 200, "application/json", body);
    else
        request_fail(request, &err);
}

static bool has_internal_routes(const struct process *process)
{
    const struct router *router = process->shared.router;
    for (size_t m = 0; m < router->count && !process->together; m++)
        for (size_t i = 0; i < router->mounts[m].mount.route_count; i++)
            if (router->mounts[m].mount.routes[i].access == ACCESS_INTERNAL)
                return true;
    return false;
}

bool process_access_finish(struct process *process, struct err *err)
{
    static const struct route routes[] = {
        {ROUTE_HTTP("GET", "/routes"), routes_handle, ACCESS_ADMIN, TENANT_NONE,
         "List this process's routes, and the role that each needs.", KIB},
    };
    struct process_access *access = &process->access;
    const struct access_flags *given = &access->flags;
    struct service_context *shared = &process->shared;
    if (given->cert_file && !given->cluster_secret_file && has_internal_routes(process))
        return err_set(err, ERR_INVALID,
                       "--tls-cert-file needs --cluster-secret-file here, since that is what puts "
                       "the other services' calls under TLS");
    if (given->metrics_listen && *given->metrics_listen &&
        !server_listen(shared->server, given->metrics_listen, REACH_METRICS,
                       access->metrics_address, err))
        return err_wrap(err, "--metrics-listen");
    server_guard(shared->server, &access->guard);
    struct mount mount = {routes, COUNT_OF(routes), shared->router, NULL,
                          &process->connections_budget};
    return router_mount(shared->router, &mount, err);
}

static void warn_of_exposure(const struct process *process)
{
    const struct access_flags *given = &process->access.flags;
    bool asks = guard_asks_for_roles(&process->access.guard);
    bool has_clients = !is_in_cluster(process) || process->needs & NEEDS_TENANTS;
    if (has_internal_routes(process) && !given->cluster_secret_file)
        log_warn("access",
                 "NO AUTHENTICATION: this process listens beyond loopback without a cluster "
                 "secret, so anybody who can reach it can read, write and delete every tenant's "
                 "profiles, whatever tokens say. Set --cluster-secret-file; see docs/security.md");
    if (!asks && !given->client_ca_file && (has_clients || !given->cluster_secret_file))
        log_warn("access",
                 "NO AUTHENTICATION: this process listens beyond loopback without tokens, so "
                 "anybody who can reach it can use all its routes, as any tenant and as an "
                 "administrator. Set --tokens-file; see docs/security.md");
    if (given->tokens_file && has_clients && (!given->cert_file || given->allow_plain))
        log_warn("access", "tokens may cross the network in plain text; set --tls-cert-file, "
                           "unless a proxy or a mesh encrypts the way here");
}

void process_access_report(const struct process *process)
{
    const struct process_access *access = &process->access;
    const struct tls_config *tls = tls_config_of(access->guard.tls);
    if (access->metrics_address[0])
        log_info("process", "its metrics are at %s://%s/metrics", guard_scheme(&access->guard),
                 access->metrics_address);
    if (server_is_exposed(process->shared.server))
        warn_of_exposure(process);
    if (tls->cluster_secret_file && tls->cluster_optional)
        log_warn("access", "with --cluster-auth=optional the cluster secret keeps nobody out; "
                           "drop the flag once every process has the secret");
}

void process_access_refresh(struct process *process)
{
    token_store_refresh(process->access.guard.tokens);
    tls_refresh(process->access.guard.tls);
}

void process_access_free(struct process *process)
{
    token_store_free(process->access.guard.tokens);
    tls_free(process->access.guard.tls);
}
