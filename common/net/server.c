#include "common/net/server.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/net/connection.h"
#include "common/net/exchange.h"

#define SWEEP_MS 100
#define BACKLOG 4096

const struct metric server_metrics[] = {
    [SERVER_REQUESTS] = {"flarestack_requests_total",
                         METRIC_COUNTER,
                         "Requests answered. Under serve, calls between services count too.",
                         {"route", "code"},
                         2000},
    [SERVER_REQUEST_SECONDS] = {"flarestack_request_seconds",
                                METRIC_HISTOGRAM,
                                "Time from a request's head to its answer.",
                                {"route"}},
    [SERVER_WAITING] = {"flarestack_requests_waiting", METRIC_GAUGE,
                        "Requests that wait for memory for their bodies."},
    [SERVER_CONNECTIONS] = {"flarestack_connections", METRIC_GAUGE, "Open client connections."},
    [SERVER_EVICTIONS] = {"flarestack_evictions_total",
                          METRIC_COUNTER,
                          "Connections and requests ended for being slow or in the way.",
                          {"reason"}},
};

/* The arguments and results of a call that is carried to the loop's thread. */
struct errand {
    struct server *server;
    int fd;
    enum reach reach;
    size_t first;
    size_t count;
};

static void admit_waiting(void *data)
{
    struct server *server = data;
    server->admit_posted = false;
    for (size_t i = 0; i < server->router.count; i++)
        exchange_admit_waiting(&server->router.mounts[i]);
}

void server_admit_soon(struct server *server)
{
    if (!server->admit_posted)
        loop_post(server->loop, &server->admit_task);
    server->admit_posted = true;
}

static void accept_backlog(struct server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        if (server->listeners[i].backlogged && server->open && !server->draining)
            connection_accept(&server->listeners[i]);
}

static void sweep(void *data)
{
    struct server *server = data;
    int64_t now_ns = clock_monotonic_ns();
    server->sweeping = false;
    accept_backlog(server);
    /* Handlers free memory without telling anyone. */
    for (size_t i = 0; i < server->router.count; i++)
        if (gate_has_waiters(&server->router.mounts[i].gate))
            server_admit_soon(server);

    /* Neither check frees anything before it returns. */
    for (struct exchange *e = TAILQ_FIRST(&server->exchanges); e; e = TAILQ_NEXT(e, link))
        exchange_check_clock(e, now_ns);
    for (struct connection *c = TAILQ_FIRST(&server->connections); c; c = TAILQ_NEXT(c, link))
        connection_check_clock(c, now_ns);
    if (server->connection_count || !TAILQ_EMPTY(&server->exchanges))
        server_watch(server);
}

void server_watch(struct server *server)
{
    if (!server->sweeping)
        timer_start(server->loop, &server->sweep, SWEEP_MS, sweep, server);
    server->sweeping = true;
}

struct server *server_new(struct loop *loop, const struct server_config *config)
{
    struct server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->loop = loop;
    server->config = *config;
    server->admit_task = (struct pool_task){admit_waiting, server};
    TAILQ_INIT(&server->connections);
    TAILQ_INIT(&server->idle);
    TAILQ_INIT(&server->turned_away);
    TAILQ_INIT(&server->exchanges);
    metrics_register(server_metrics, COUNT_OF(server_metrics));
    return server;
}

static void count_unfinished(void *data)
{
    struct errand *errand = data;
    struct server *server = errand->server;
    errand->count = server->connection_count + server->closing_listeners + server->admit_posted;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    server_disconnect(server);
    struct errand errand = {server};
    do
        loop_call(server->loop, count_unfinished, &errand);
    while (errand.count);
    timer_cancel(server->loop, &server->sweep);
    free(server);
}

struct router *server_router(struct server *server)
{
    return &server->router;
}

void server_guard(struct server *server, const struct access_guard *guard)
{
    server->guard = *guard;
}

bool server_is_exposed(const struct server *server)
{
    return server->exposed;
}

static void listener_on_client(uv_stream_t *stream, int status)
{
    struct listener *listener = stream->data;
    if (status != 0)
        return;
    listener->backlogged = !listener->server->open;
    if (listener->server->open)
        connection_accept(listener);
}

static void add_listener(void *data)
{
    struct errand *errand = data;
    struct server *server = errand->server;
    struct listener *listener = &server->listeners[server->listener_count++];
    *listener = (struct listener){.server = server, .reach = errand->reach};
    uv_tcp_init(loop_uv(server->loop), &listener->tcp);
    listener->tcp.data = listener;
    /* The socket listens already, so these cannot fail. */
    uv_tcp_open(&listener->tcp, errand->fd);
    uv_listen((uv_stream_t *)&listener->tcp, BACKLOG, listener_on_client);
}

bool server_listen(struct server *server, const char *address, enum reach reach,
                   char bound[ADDRESS_TEXT_BYTES], struct err *err)
{
    if (server->listener_count == SERVER_MAX_LISTENERS)
        return err_set(err, ERR_LIMIT, "more than %d listeners", SERVER_MAX_LISTENERS);
    union address at;
    int fd;
    if (!socket_listen(address, &fd, &at, err))
        return false;
    server->exposed |= reach != REACH_METRICS && !address_is_loopback(&at);
    address_format(&at, bound);
    loop_call(server->loop, add_listener, &(struct errand){server, fd, reach});
    return true;
}

static void open_listeners(void *data)
{
    struct server *server = data;
    server->open = true;
    accept_backlog(server);
}

void server_open(struct server *server)
{
    loop_call(server->loop, open_listeners, server);
}

static void retire(void *data)
{
    struct server *server = data;
    server->retiring = true;
}

void server_retire(struct server *server)
{
    loop_call(server->loop, retire, server);
}

static void listener_on_closed(uv_handle_t *handle)
{
    struct listener *listener = handle->data;
    listener->server->closing_listeners--;
}

static void drain(void *data)
{
    struct server *server = data;
    if (server->draining)
        return;
    server->draining = true;
    server->closing_listeners = server->listener_count;
    for (size_t i = 0; i < server->listener_count; i++)
        uv_close((uv_handle_t *)&server->listeners[i].tcp, listener_on_closed);
    for (struct connection *c = TAILQ_FIRST(&server->connections); c; c = TAILQ_NEXT(c, link))
        connection_wind_down(c);
}

void server_drain(struct server *server)
{
    loop_call(server->loop, drain, server);
}

static void disconnect(void *data)
{
    struct server *server = data;
    drain(server);
    for (struct connection *c = TAILQ_FIRST(&server->connections); c; c = TAILQ_NEXT(c, link))
        connection_close(c);
}

void server_disconnect(struct server *server)
{
    loop_call(server->loop, disconnect, server);
}

static void count_connections(void *data)
{
    struct errand *errand = data;
    errand->count = errand->server->connection_count;
}

size_t server_connection_count(struct server *server)
{
    struct errand errand = {server};
    loop_call(server->loop, count_connections, &errand);
    return errand.count;
}

static void close_mounts(void *data)
{
    struct errand *errand = data;
    struct router *router = &errand->server->router;
    for (size_t i = errand->first; i < router->count; i++) {
        router->mounts[i].closed = true;
        errand->count += router->mounts[i].open_requests;
    }
}

size_t server_close_mounts(struct server *server, size_t first)
{
    struct errand errand = {server, .first = first};
    loop_call(server->loop, close_mounts, &errand);
    return errand.count;
}
