/* connection.h: an accepted socket, whichever HTTP it speaks. Only for the loop's thread. */
#pragma once

#include "common/net/server_state.h"
#include "common/net/socket.h"

struct connection;

struct wire_protocol {
    size_t overhead_bytes; /* Roughly what its state costs. */

    /* Consumes what it can of the socket's input. */
    void (*on_input)(struct connection *connection);

    /* The client will send no more. */
    void (*on_end)(struct connection *connection);

    /* Takes no further request, and closes once those under way are answered. */
    void (*wind_down)(struct connection *connection);

    /* The socket is gone: releases the exchanges and frees the state. */
    void (*dispose)(struct connection *connection);
};

struct connection {
    struct socket wire;
    struct socket *socket; /* `wire`, or NULL once closed. */
    struct server *server;
    const struct wire_protocol *protocol;
    void *state; /* The protocol's. */
    enum reach reach;
    char peer[ADDRESS_TEXT_BYTES];

    int64_t close_at_ns;      /* A protocol may set it, or clear it with 0. */
    const char *close_reason; /* Counts that as an eviction, unless it is NULL. */
    bool winding_down;

    size_t charged_bytes;
    size_t busy;      /* Requests past their first bytes. With none, it may be evicted. */
    bool turned_away; /* Its last request was refused for overload. */
    int64_t idle_since_ns;
    TAILQ_ENTRY(connection) link;
    TAILQ_ENTRY(connection) idle_link;
};

void connection_accept(struct listener *listener);

/* The protocol's `dispose` follows, never inside this call. May be repeated. */
void connection_close(struct connection *connection);

/* The same, counted under `reason`. */
void connection_evict(struct connection *connection, const char *reason);

void connection_wind_down(struct connection *connection);
void connection_set_reading(struct connection *connection, bool reading);
void connection_add_busy(struct connection *connection);
void connection_remove_busy(struct connection *connection, bool turned_away);
void connection_check_clock(struct connection *connection, int64_t now_ns);

/* Each sets the connection's protocol and state, or is false when out of memory. A connection
 * starts in HTTP/1.1, which hands over if it sees HTTP/2's preface. */
bool http1_start(struct connection *connection);
bool http2_start(struct connection *connection);
