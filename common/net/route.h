/* route.h: const tables that say which handler serves which path, and the router that holds them.
 *
 *     static const struct route routes[] = {
 *         {ROUTE_HTTP("POST", "/ingest"), ingest_handle, ACCESS_WRITE, TENANT_ONE,
 *          "Store one profile."},
 *         {ROUTE_RPC("/querier.v1.QuerierService/Series", querier__v1__series_request__descriptor),
 *          series_handle, ACCESS_READ, TENANT_SEVERAL, "List series."},
 *     };
 *     struct mount mount = {routes, COUNT_OF(routes), self, self->pool, context->budget};
 *     return router_mount(context->router, &mount, err);
 *
 * An RPC row serves Connect, gRPC and gRPC-Web, as protobuf and as JSON, and calls in memory. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/budget.h"
#include "common/base/bytes.h"
#include "common/base/pool.h"

struct reply;
struct request;
struct router;

enum route_kind {
    ROUTE_KIND_HTTP,
    ROUTE_KIND_RPC,
};

enum route_access {
    ACCESS_INTERNAL, /* Other services only. Never reachable on the port of `serve`. */
    ACCESS_OPEN,     /* Anybody, always. */
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_ADMIN,
};

/* What X-Scope-OrgID must hold. Without --multitenancy the tenant is `anonymous`, except on
 * internal routes, which take the caller's word. */
enum route_tenants {
    TENANT_NONE, /* Not looked at. */
    TENANT_ONE,
    TENANT_SEVERAL, /* One, or "a|b". */
};

/* `methods` is "GET" or "GET, POST"; GET brings HEAD with it. A path that ends in `*` is a
 * prefix; an exact path wins over a prefix, and a longer prefix over a shorter one. */
#define ROUTE_HTTP(methods, path) ROUTE_KIND_HTTP, methods, path, NULL
/* The handler gets request->message. */
#define ROUTE_RPC(path, descriptor) ROUTE_KIND_RPC, "POST", path, &(descriptor)
/* The handler reads request->body itself, by request->codec. */
#define ROUTE_RPC_RAW(path) ROUTE_KIND_RPC, "POST", path, NULL

#define ROUTE_DEFAULT_BODY_BYTES (4 * MIB)
#define ROUTE_PIECE_BYTES (512 * KIB)

struct route {
    enum route_kind kind;
    const char *methods;
    const char *path;
    const ProtobufCMessageDescriptor *input;

    /* Sees that the request is answered exactly once, now or later: see request.h. */
    void (*handle)(struct request *request);
    enum route_access access;
    enum route_tenants tenants;
    const char *help; /* One line. */

    /* As sent and also once inflated. 0: the mount's. Memory may set a lower one. */
    size_t body_limit_bytes;

    /* Optional. Rewords every failure of this route, those before the handler included, for a
     * protocol with conventions of its own. `reply` comes filled with the usual answer. */
    void (*word_error)(struct request *request, const struct err *err, struct reply *reply);

    /* For a gRPC method that is declared as a stream, and whose clients wait for an answer before
     * they end theirs: the handler runs on the first message, and its answer ends the call. */
    bool answers_first_message;

    /* For a plain route, on a pool, whose body may be larger than memory. It gets each
     * ROUTE_PIECE_BYTES as they come, one piece at a time, and may keep its state in
     * request->stream. `handle` then runs with the shorter rest as the body. Failing refuses the
     * request. If that happens, or the client leaves, `handle` never runs. */
    bool (*take_piece)(struct request *request, struct bytes piece, struct err *err);
};

/* A table and what it runs with. A service may mount several. */
struct mount {
    const struct route *routes;
    size_t route_count;
    void *state; /* Becomes request->state. */

    /* Inflates, decodes and runs the handlers; tenants take turns. With NULL that happens on the
     * loop's thread, which suits only small messages and handlers that never block. */
    struct pool *pool;

    /* Pays for the requests' arenas, bodies included. */
    struct budget *budget;

    /* How much of the budget the bodies of unanswered requests may hold before further ones
     * wait. 0: a third, which leaves the rest for working on them. */
    size_t bodies_bytes;

    /* For rows that state none. 0: ROUTE_DEFAULT_BODY_BYTES. */
    size_t body_limit_bytes;
    const char *body_limit_flag; /* The setting to name when it is passed, with its dashes. */

    /* Optional. Hears of each request that is refused before its handler runs: no tenant, too
     * large, damaged gzip, overload. request->tenant may be NULL. Any thread; must be quick. */
    void (*on_refusal)(const struct request *request, const struct err *err);

    /* How much of the budget the service keeps for itself. A request that needs any of that can
     * never fit, so it is refused for good instead of being told to retry. */
    size_t reserved_bytes;
};

/* Copies `mount`. Fails with ERR_EXISTS if a method and path are taken. Any thread. */
bool router_mount(struct router *router, const struct mount *mount, struct err *err) MUST_USE;
