/* server.h: HTTP/1.1 and HTTP/2 on the same ports, in front of one router.
 *
 *     server.c       listeners, and the sweep that enforces every timeout
 *     connection.c   a socket, its memory, and eviction
 *     http1.c        a transport; http2.c and rpc_local.c are the others
 *     exchange.c     one request, from its head through admission to its handler
 *     guard.c        who sent it, and whether they may
 *
 * All of these run on the loop's thread. The calls below are for any other thread. */
#pragma once

#include "common/net/address.h"
#include "common/net/loop.h"
#include "common/net/router.h"

#define SERVER_MAX_PREFIX_BYTES 200

struct access_guard;
struct server;

struct server_config {
    struct budget *budget; /* Pays for connections and the heads of requests. */
    size_t max_connections;
    int64_t client_timeout_ns; /* How long a client may stall. Idle ones get ten times that. */
    bool multitenancy;
    const char *path_prefix; /* Such as "/profiles": every route is also below it. May be NULL. */
};

/* NULL when out of memory. */
struct server *server_new(struct loop *loop, const struct server_config *config);

/* After server_drain(), and when no request is open. */
void server_free(struct server *server);

struct router *server_router(struct server *server);

/* Before server_open(). Copies `guard`, which says who may call. */
void server_guard(struct server *server, const struct access_guard *guard);

/* Whether it listens beyond loopback for more than metrics. */
bool server_is_exposed(const struct server *server);

/* Binds "host:port" and writes what was bound. Clients wait in the backlog for server_open(). */
bool server_listen(struct server *server, const char *address, enum reach reach,
                   char bound[ADDRESS_TEXT_BYTES], struct err *err) MUST_USE;

void server_open(struct server *server);

/* Goes on serving, but asks each client to reconnect, so that a load balancer can move it. */
void server_retire(struct server *server);

/* Stops listening, and ends each connection once its requests are answered. */
void server_drain(struct server *server);

/* Ends every connection now, which cancels its requests. */
void server_disconnect(struct server *server);

size_t server_connection_count(struct server *server);

/* Refuses new requests for the mounts numbered `first` and later, in order of mounting. Returns
 * how many of their requests are still open. May be repeated. */
size_t server_close_mounts(struct server *server, size_t first);
