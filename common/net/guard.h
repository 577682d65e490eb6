/* guard.h: who is calling, and whether they may. It judges a request by its head alone, after the
 * route is found and before any of the body is taken.
 *
 *     route                        needs
 *     ACCESS_OPEN                  nothing
 *     ACCESS_INTERNAL              the cluster secret, if this process has one
 *     ACCESS_READ, ACCESS_WRITE    that role or admin, for every tenant of the request
 *     ACCESS_ADMIN with a tenant   admin, for every tenant of the request
 *     ACCESS_ADMIN, TENANT_NONE    admin, for "*"
 *
 * Roles are asked for only if there are tokens or trusted proxies. A call in memory needs nothing.
 */
#pragma once

#include "common/net/request.h"
#include "common/net/subnet.h"
#include "common/net/token_store.h"

struct exchange;

/* Zero lets everybody do everything. It does not change while the server runs. */
struct access_guard {
    struct token_store *tokens;
    struct tls *tls;
    bool allow_plain; /* Although `tls` has a certificate. */

    const char *const *hosts; /* The names that Host may hold. None: any. */
    size_t host_count;

    const struct subnet *proxies;
    size_t proxy_count;
    const char *user_header;    /* In lower case, as are the next two. */
    const char *role_header;    /* If NULL or not sent, `proxy_grant` has the role. */
    const char *tenants_header; /* Likewise. */
    struct grant proxy_grant;

    /* What a client inside this process writes with, on a listener of REACH_OWN. */
    uint8_t own_digest[TOKEN_DIGEST_BYTES];
};

enum caller_kind {
    CALLER_ANYBODY,
    CALLER_CERTIFICATE,
    CALLER_TOKEN,
    CALLER_PROXY_USER,
};

struct caller {
    enum caller_kind kind;
    const char *name;   /* NULL for CALLER_ANYBODY. */
    struct grant grant; /* Without tenants if no role is asked for. */
};

/* Never NULL. For a handler that shows or records who called; the checks are done. */
const struct caller *guard_caller(const struct request *request);

static inline bool guard_asks_for_roles(const struct access_guard *guard)
{
    return guard->tokens || guard->proxy_count;
}

/* "https" or "http": what clients should speak. */
const char *guard_scheme(const struct access_guard *guard);

/* For the server, in this order. The first finds the caller and checks the role, and may set
 * *http_status. Each fails with ERR_UNAUTHENTICATED or ERR_DENIED. */
bool guard_admit(struct exchange *exchange, int *http_status, struct err *err) MUST_USE;
bool guard_check_tenants(const struct exchange *exchange, const char *const *tenants, size_t count,
                         struct err *err) MUST_USE;

/* The caller's tenant if it has just one, for a request that names none. Otherwise NULL. */
const char *guard_only_tenant(const struct exchange *exchange);

/* Log an administrative call as its handler starts and as it is answered. Others are ignored. */
void audit_start(struct exchange *exchange);
void audit_end(const struct exchange *exchange);
