/* server_state.h: what the parts of the server share. Only for the loop's thread. */
#pragma once

#include <uv.h>

#include "common/base/metrics.h"
#include "common/net/crowd.h"
#include "common/net/guard.h"
#include "common/net/server.h"

#define SERVER_MAX_LISTENERS 8

struct listener {
    uv_tcp_t tcp;
    struct server *server;
    enum reach reach;
    bool backlogged; /* A client waits, for server_open() or for memory. */
};

TAILQ_HEAD(connection_list, connection);

struct server {
    struct loop *loop;
    struct server_config config;
    struct access_guard guard;
    struct router router;

    struct listener listeners[SERVER_MAX_LISTENERS];
    size_t listener_count;
    size_t closing_listeners;
    bool exposed;
    bool open;
    bool retiring;
    bool draining;

    struct connection_list connections;
    /* Each that has no request under way is in one of these two, oldest first. */
    struct connection_list idle;
    struct connection_list turned_away;
    size_t connection_count;
    TAILQ_HEAD(, exchange) exchanges;
    struct crowd crowd;

    struct timer sweep;
    bool sweeping;
    struct pool_task admit_task;
    bool admit_posted;
};

enum {
    SERVER_REQUESTS,
    SERVER_REQUEST_SECONDS,
    SERVER_WAITING,
    SERVER_CONNECTIONS,
    SERVER_EVICTIONS,
};

extern const struct metric server_metrics[];

/* Makes sure that the sweep runs. It stops by itself when there is nothing to watch. */
void server_watch(struct server *server);

/* Memory was freed: soon, lets in the requests that wait for it. */
void server_admit_soon(struct server *server);
