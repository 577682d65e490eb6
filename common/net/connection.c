#include "common/net/connection.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"

#define IDLE_TIMEOUT_FACTOR 10
#define KEEPALIVE_SECONDS 60

/* Eviction starts before the budget is empty, since memory comes back a moment later, and it
 * spares connections that have hardly had time to speak. */
#define CROWDED_EIGHTHS 7
#define EVICTIONS_AT_ONCE 4
#define EVICTION_MIN_AGE_NS (250 * NS_PER_MS)

static struct connection_list *idle_list(const struct connection *connection)
{
    struct server *server = connection->server;
    return connection->turned_away ? &server->turned_away : &server->idle;
}

static void become_idle(struct connection *connection)
{
    connection->idle_since_ns = clock_monotonic_ns();
    TAILQ_INSERT_TAIL(idle_list(connection), connection, idle_link);
}

void connection_add_busy(struct connection *connection)
{
    if (connection->busy++ == 0 && connection->socket)
        TAILQ_REMOVE(idle_list(connection), connection, idle_link);
}

void connection_remove_busy(struct connection *connection, bool turned_away)
{
    connection->turned_away = turned_away;
    if (--connection->busy == 0 && connection->socket)
        become_idle(connection);
}

static void on_closed(struct socket *socket)
{
    struct connection *connection = socket->data;
    struct server *server = connection->server;
    if (connection->protocol)
        connection->protocol->dispose(connection);
    budget_give(server->config.budget, connection->charged_bytes);
    TAILQ_REMOVE(&server->connections, connection, link);
    metric_set(&server_metrics[SERVER_CONNECTIONS], (double)--server->connection_count, NULL);
    free(connection);
}

void connection_close(struct connection *connection)
{
    struct socket *socket = connection->socket;
    if (!socket)
        return;
    if (!connection->busy)
        TAILQ_REMOVE(idle_list(connection), connection, idle_link);
    connection->socket = NULL;
    socket_close(socket);
}

void connection_evict(struct connection *connection, const char *reason)
{
    if (connection->socket && reason)
        metric_add(&server_metrics[SERVER_EVICTIONS], 1, METRIC_LABELS(reason));
    connection_close(connection);
}

static bool is_crowded(const struct server *server)
{
    const struct server_config *config = &server->config;
    return budget_used(config->budget) > config->budget->limit_bytes / 8 * CROWDED_EIGHTHS ||
           server->connection_count > config->max_connections / 8 * CROWDED_EIGHTHS;
}

static bool evict_oldest(struct connection_list *list, const struct connection *spared)
{
    int64_t before_ns = clock_monotonic_ns() - EVICTION_MIN_AGE_NS;
    struct connection *next = TAILQ_FIRST(list);
    bool evicted = false;
    for (int i = 0; i < EVICTIONS_AT_ONCE && next && next->idle_since_ns < before_ns; i++) {
        struct connection *oldest = next;
        next = TAILQ_NEXT(next, idle_link);
        if (oldest != spared) {
            connection_evict(oldest, "crowded");
            evicted = true;
        }
    }
    return evicted;
}

/* A close can cross a request on its way, and lose it. So a flood's connections go first. */
static void make_room(struct server *server, const struct connection *spared)
{
    if (is_crowded(server) && !evict_oldest(&server->turned_away, spared))
        evict_oldest(&server->idle, spared);
}

/* Charges the budget with what the connection holds now, or closes it. */
static bool settle_account(struct connection *connection)
{
    struct budget *budget = connection->server->config.budget;
    size_t held_bytes = sizeof *connection + connection->protocol->overhead_bytes +
                        socket_held_bytes(connection->socket);
    if (held_bytes <= connection->charged_bytes) {
        budget_give(budget, connection->charged_bytes - held_bytes);
    } else if (!budget_take(budget, held_bytes - connection->charged_bytes)) {
        /* One that is busy has few bytes more to read, and its request has been admitted. */
        if (!connection->busy)
            connection_evict(connection, "full");
        return false;
    }
    connection->charged_bytes = held_bytes;
    return true;
}

static void on_read(struct socket *socket, const char *error)
{
    struct connection *connection = socket->data;
    if (error) {
        if (socket_tls_failed(socket))
            log_debug("tls", "with %s: %s", connection->peer, error);
        socket_read(socket, NULL);
        connection->protocol->on_end(connection);
        return;
    }
    make_room(connection->server, connection);
    connection->protocol->on_input(connection);
    if (connection->socket)
        settle_account(connection);
}

void connection_set_reading(struct connection *connection, bool reading)
{
    if (connection->socket)
        socket_read(connection->socket, reading ? on_read : NULL);
}

static bool greet(struct connection *connection)
{
    union address peer;
    int size = sizeof peer;
    if (uv_tcp_getpeername(&connection->wire.tcp, &peer.any, &size) != 0)
        return false;
    address_format_host(&peer, connection->peer);
    uv_tcp_keepalive(&connection->wire.tcp, 1, KEEPALIVE_SECONDS);
    return http1_start(connection);
}

void connection_accept(struct listener *listener)
{
    struct server *server = listener->server;
    make_room(server, NULL);
    struct connection *connection = malloc(sizeof *connection);
    /* libuv stops listening until this client is accepted, so the sweep tries again. */
    listener->backlogged = !connection;
    server_watch(server);
    if (!connection)
        return;
    *connection = (struct connection){.server = server, .reach = listener->reach};
    uv_tcp_init(loop_uv(server->loop), &connection->wire.tcp);
    bool accepted = uv_accept((uv_stream_t *)&listener->tcp, &connection->wire.stream) == 0;
    connection->socket = &connection->wire;
    socket_open(connection->socket, on_closed, connection);
    socket_offer_tls(connection->socket, server->guard.tls);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    become_idle(connection);
    metric_set(&server_metrics[SERVER_CONNECTIONS], (double)++server->connection_count, NULL);

    if (!accepted || !greet(connection))
        connection_close(connection);
    else if (server->connection_count > server->config.max_connections)
        connection_evict(connection, "full");
    else if (settle_account(connection))
        connection_set_reading(connection, true);
}

void connection_wind_down(struct connection *connection)
{
    if (!connection->socket || connection->winding_down)
        return;
    connection->winding_down = true;
    connection->protocol->wind_down(connection);
}

void connection_check_clock(struct connection *connection, int64_t now_ns)
{
    int64_t idle_ns = connection->busy ? 0 : now_ns - connection->idle_since_ns;
    int64_t timeouts = idle_ns / connection->server->config.client_timeout_ns;
    if (connection->close_at_ns && now_ns >= connection->close_at_ns)
        connection_evict(connection, connection->close_reason);
    else if (timeouts > IDLE_TIMEOUT_FACTOR)
        connection_close(connection);
    else if (timeouts == IDLE_TIMEOUT_FACTOR)
        connection_wind_down(connection);
}
