#include "common/net/guard.h"

#include <openssl/crypto.h>

#include "common/net/connection.h"
#include "common/net/exchange.h"
#include "common/net/tenant.h"
#include "common/net/text.h"
#include "common/net/tls.h"

#define MAX_USER_BYTES 256

const struct caller *guard_caller(const struct request *request)
{
    return &exchange_of(request)->caller;
}

const char *guard_scheme(const struct access_guard *guard)
{
    return tls_config_of(guard->tls)->cert_file ? "https" : "http";
}

/* Of two that differ, one may be the client's and the other a proxy's. */
static bool sole_header(const struct request *request, const char *name, struct bytes *out,
                        struct err *err)
{
    *out = name ? request_header(request, name) : (struct bytes){0};
    for (size_t i = 0; out->data && i < request->header_count; i++)
        if (bytes_equal(request->headers[i].name, bytes_of(name)) &&
            !bytes_equal(request->headers[i].value, *out))
            return err_set(err, ERR_UNAUTHENTICATED, "%s is given twice, with different values",
                           name);
    return true;
}

static bool admit_member(const struct access_guard *guard, const SSL *ssl, struct err *err)
{
    const struct tls_config *config = tls_config_of(guard->tls);
    if (!config->cluster_secret_file || config->cluster_optional || tls_is_member(ssl))
        return true;
    return err_set(err, ERR_UNAUTHENTICATED,
                   "this route is for the cluster's own processes, which need the same "
                   "--cluster-secret-file");
}

/* An address or `localhost` cannot be a name that somebody else has pointed here. */
static bool check_host(const struct access_guard *guard, const struct request *request,
                       struct err *err)
{
    struct bytes rest = request_header(request, "host");
    if (!guard->host_count || bytes_has_prefix(rest, BYTES("[")))
        return true;
    struct bytes host = bytes_split(&rest, ':');
    bool numeric = true;
    for (size_t i = 0; i < host.size; i++)
        numeric &= host.data[i] == '.' || (host.data[i] >= '0' && host.data[i] <= '9');
    bool allowed = numeric || text_is(host, "localhost");
    for (size_t i = 0; i < guard->host_count; i++)
        allowed |= text_is(host, guard->hosts[i]);
    return allowed ||
           err_set(err, ERR_DENIED, "the host \"%.*s\" is not in --allowed-hosts", BYTES_ARG(host));
}

static bool identify_certificate(struct exchange *exchange, const SSL *ssl, struct err *err)
{
    char name[TLS_NAME_BYTES];
    if (!tls_client_name(ssl, name))
        return err_set(err, ERR_UNAUTHENTICATED, "this server asks for a client certificate");
    exchange->caller =
        (struct caller){CALLER_CERTIFICATE, arena_string(&exchange->head_arena, bytes_of(name))};
    return exchange->caller.name || arena_error(&exchange->head_arena, err);
}

static bool is_trusted_proxy(const struct access_guard *guard, const char *address)
{
    for (size_t i = 0; i < guard->proxy_count; i++)
        if (subnet_holds(&guard->proxies[i], address))
            return true;
    return false;
}

/* "a|b" or "a, b". */
static bool read_proxy_tenants(struct arena *arena, struct bytes text, struct grant *grant,
                               struct err *err)
{
    struct buffer list = {arena};
    while (text.size) {
        buffer_append(&list, bytes_trim(bytes_split(&text, ',')));
        buffer_text(&list, text.size ? "|" : "");
    }
    return buffer_finish(&list, &text, err) &&
           tenant_parse_list(arena, text, &grant->tenants, &grant->tenant_count, err);
}

static bool identify_proxy_user(struct exchange *exchange, struct bytes user, struct err *err)
{
    const struct access_guard *guard = &exchange->server->guard;
    struct arena *arena = &exchange->head_arena;
    struct grant grant = guard->proxy_grant;
    struct bytes role, tenants;
    if (!sole_header(&exchange->request, guard->role_header, &role, err) ||
        !sole_header(&exchange->request, guard->tenants_header, &tenants, err))
        return false;
    if (role.size && !role_parse(role, &grant.role))
        return err_set(err, ERR_DENIED, "the proxy's %s is not read, write or admin",
                       guard->role_header);
    if (tenants.size && !read_proxy_tenants(arena, tenants, &grant, err))
        return err_set(err, err->code == ERR_INVALID ? ERR_DENIED : err->code, "the proxy's %s: %s",
                       guard->tenants_header, err->message);
    const char *name = arena_string(arena, bytes_slice(user, 0, MAX_USER_BYTES));
    if (!name)
        return arena_error(arena, err);
    exchange->caller = (struct caller){CALLER_PROXY_USER, name, grant};
    return true;
}

/* Under Basic the user's name is ignored: SDKs want one, but it proves nothing. */
static bool read_secret(struct exchange *exchange, struct bytes *secret, bool *is_bearer,
                        struct err *err)
{
    struct bytes value;
    if (!sole_header(&exchange->request, "authorization", &value, err))
        return false;
    struct bytes scheme = bytes_split(&value, ' ');
    *secret = bytes_trim(value);
    *is_bearer = text_is(scheme, "bearer");
    if (text_is(scheme, "basic")) {
        struct buffer login = {&exchange->head_arena};
        if (!base64_decode(&login, *secret))
            login.size = 0;
        if (!buffer_finish(&login, secret, err))
            return false;
        bytes_split(secret, ':');
    } else if (!*is_bearer) {
        secret->size = 0;
    }
    return secret->size ||
           err_set(err, ERR_UNAUTHENTICATED,
                   "no token: send one as \"Authorization: Bearer\", or as the Basic password");
}

static bool identify_own_client(struct exchange *exchange, struct err *err)
{
    static const char *const every[] = {EVERY_TENANT};
    struct bytes secret;
    bool is_bearer;
    uint8_t digest[TOKEN_DIGEST_BYTES];
    if (!read_secret(exchange, &secret, &is_bearer, err) || !token_digest(secret, digest, err))
        return false;
    if (CRYPTO_memcmp(digest, exchange->server->guard.own_digest, sizeof digest) != 0)
        return err_set(err, ERR_UNAUTHENTICATED, "this port is for the process's own use");
    exchange->caller = (struct caller){CALLER_TOKEN, "own", {ACCESS_WRITE, every, 1}};
    return true;
}

static bool identify(struct exchange *exchange, bool *is_bearer, struct err *err)
{
    const struct access_guard *guard = &exchange->server->guard;
    struct bytes user = {0}, secret;
    if (is_trusted_proxy(guard, exchange->request.peer) &&
        !sole_header(&exchange->request, guard->user_header, &user, err))
        return false;
    if (user.size)
        return identify_proxy_user(exchange, user, err);
    if (!guard->tokens)
        return err_set(err, ERR_UNAUTHENTICATED,
                       "this server takes only requests whose user a trusted proxy has named");
    struct caller caller = {CALLER_TOKEN};
    if (!read_secret(exchange, &secret, is_bearer, err) ||
        !token_store_find(guard->tokens, secret, &exchange->head_arena, &caller.name, &caller.grant,
                          err))
        return false;
    exchange->caller = caller;
    return true;
}

/* A browser adds a certificate, a Basic password or a proxy's cookie to a request whichever site
 * made it. Such a site cannot read the answer, but it could write. */
static bool check_site(const struct request *request, struct err *err)
{
    struct bytes site = request_header(request, "sec-fetch-site");
    if (strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0 ||
        (!text_is(site, "cross-site") && !text_is(site, "same-site")))
        return true;
    return err_set(err, ERR_DENIED, "a request from another site's page needs a Bearer token");
}

static const char *noun_of(const struct caller *caller)
{
    return caller->kind == CALLER_TOKEN ? "token" : "user";
}

static bool check_role(const struct caller *caller, const struct route *route, struct err *err)
{
    const struct grant *grant = &caller->grant;
    if (!grant->tenant_count)
        return true;
    if (grant->role != ACCESS_ADMIN && grant->role != route->access)
        return err_set(err, ERR_DENIED, "%s needs the role %s, and the %s \"%s\" has the role %s",
                       route->path, role_name(route->access), noun_of(caller), caller->name,
                       role_name(grant->role));
    if (route->access == ACCESS_ADMIN && route->tenants == TENANT_NONE &&
        !grant_covers(grant, EVERY_TENANT))
        return err_set(err, ERR_DENIED,
                       "%s concerns every tenant, and the %s \"%s\" is not for the tenant \"*\"",
                       route->path, noun_of(caller), caller->name);
    return true;
}

static bool admit_client(struct exchange *exchange, const SSL *ssl, struct err *err)
{
    const struct access_guard *guard = &exchange->server->guard;
    bool is_bearer = false;
    if (!check_host(guard, &exchange->request, err) ||
        (tls_config_of(guard->tls)->client_ca_file && !identify_certificate(exchange, ssl, err)) ||
        (guard_asks_for_roles(guard) && !identify(exchange, &is_bearer, err)))
        return false;
    return exchange->caller.kind == CALLER_ANYBODY || is_bearer ||
           check_site(&exchange->request, err);
}

/* Basic makes a browser ask for a password, which suits a page but not the UI's own calls. */
static void challenge(struct request *request)
{
    bool is_page = bytes_find(request_header(request, "accept"), BYTES("text/html")) != SIZE_MAX;
    request_add_header(request, "www-authenticate",
                       is_page ? "Basic realm=\"Flarestack\"" : "Bearer realm=\"Flarestack\"");
}

bool guard_admit(struct exchange *exchange, int *http_status, struct err *err)
{
    const struct connection *connection = exchange->connection;
    const struct access_guard *guard = &exchange->server->guard;
    struct request *request = &exchange->request;
    const struct route *route = request->route;
    if (!connection)
        return true;
    const SSL *ssl = connection->wire.ssl;
    if (route->access == ACCESS_INTERNAL)
        return check_host(guard, request, err) && admit_member(guard, ssl, err);
    if (connection->reach == REACH_OWN)
        return identify_own_client(exchange, err) && check_role(&exchange->caller, route, err);
    if (!ssl && tls_config_of(guard->tls)->cert_file && !guard->allow_plain) {
        *http_status = 400;
        return err_set(err, ERR_UNAUTHENTICATED, "this port speaks TLS: use https://");
    }
    if (route->access == ACCESS_OPEN || connection->reach == REACH_METRICS)
        return true;
    if (admit_client(exchange, ssl, err))
        return check_role(&exchange->caller, route, err);
    if (err->code == ERR_UNAUTHENTICATED && guard->tokens)
        challenge(request);
    return false;
}

bool guard_check_tenants(const struct exchange *exchange, const char *const *tenants, size_t count,
                         struct err *err)
{
    const struct caller *caller = &exchange->caller;
    for (size_t i = 0; caller->grant.tenant_count && i < count; i++)
        if (!grant_covers(&caller->grant, tenants[i]))
            return err_set(err, ERR_DENIED, "the %s \"%s\" is not for the tenant \"%s\"%s",
                           noun_of(caller), caller->name, tenants[i],
                           exchange->server->config.multitenancy
                               ? ""
                               : ", which is the only one without --multitenancy");
    return true;
}

const char *guard_only_tenant(const struct exchange *exchange)
{
    const struct grant *grant = &exchange->caller.grant;
    return grant->tenant_count == 1 && !grant_covers(grant, EVERY_TENANT) ? grant->tenants[0]
                                                                          : NULL;
}
