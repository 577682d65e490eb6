#include "services/metastore/raft_transport.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/socket.h"
#include "common/net/subnet.h"
#include "common/net/tls.h"
#include "services/metastore/consensus.h"

#define GREETING_VERSION 1
#define WORD_BYTES sizeof(uint64_t)
#define BACKLOG 128
#define CONNECT_TIMEOUT_MS 2000
#define SETUP_TIMEOUT_MS 5000
#define VANISHED_MS 5000 /* So that a healed partition does not wait out TCP's backoff. */
#define MAX_STRANGERS 32 /* Accepted and not yet greeted. The oldest makes way. */
#define COMPLAINT_PAUSE_NS (30 * NS_PER_SECOND)

struct tunnel {
    struct transport *transport;
    struct socket outer;
    struct socket inner;
    bool has_inner;
    unsigned holds; /* Sockets and a look-up, each until its last callback. */
    bool closing;
    bool is_stranger;
    struct timer timeout;
    TAILQ_ENTRY(tunnel) link;

    /* A dialler's. `request` is NULL once libraft has its answer. */
    struct raft_uv_connect *request;
    raft_id target;
    bool secret;
    bool redial_plain;
    uv_getaddrinfo_t lookup;
    uv_connect_t connecting;
    char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
    uint8_t greeting[4 * WORD_BYTES + RAFT_GREETING_MAX_NAME_BYTES];
};

struct transport {
    struct raft_uv_transport *raft;
    struct loop *loop;
    struct tls *tls;
    const char *listen;
    raft_id id;
    char name[RAFT_GREETING_MAX_NAME_BYTES];

    uv_tcp_t listener; /* Also what defers the answer to a close. */
    bool has_listener;
    raft_uv_accept_cb on_accepted;
    TAILQ_HEAD(, tunnel) tunnels; /* Oldest first. */
    size_t stranger_count;
    int64_t quiet_until_ns;
    bool closing;
    raft_uv_transport_close_cb on_closed;
};

static int dial(struct transport *self, struct raft_uv_connect *request, raft_id id,
                const char *address, bool secret);

static uint64_t word_at(struct bytes in, size_t offset)
{
    uint64_t word;
    memcpy(&word, in.data + offset, sizeof word);
    return le64toh(word);
}

bool raft_greeting_parse(struct bytes in, bool under_tls, struct raft_greeting *out)
{
    *out = (struct raft_greeting){0};
    if (in.size < 3 * WORD_BYTES)
        return true;
    uint64_t name_bytes = word_at(in, 2 * WORD_BYTES);
    if (word_at(in, 0) != GREETING_VERSION || !name_bytes || name_bytes > sizeof out->name)
        return false;
    size_t name_end = 3 * WORD_BYTES + name_bytes;
    size_t size_bytes = name_end + (under_tls ? WORD_BYTES : 0);
    if (in.size < size_bytes)
        return true;
    out->from = word_at(in, WORD_BYTES);
    out->to = under_tls ? word_at(in, name_end) : 0;
    memcpy(out->name, in.data + 3 * WORD_BYTES, name_bytes);
    out->size_bytes = size_bytes;
    return out->name[name_bytes - 1] == '\0';
}

static struct bytes write_greeting(struct tunnel *tunnel)
{
    const struct transport *self = tunnel->transport;
    size_t name_bytes = (strlen(self->name) / WORD_BYTES + 1) * WORD_BYTES;
    uint64_t head[] = {htole64(GREETING_VERSION), htole64(self->id), htole64(name_bytes)};
    uint64_t target = htole64(tunnel->target);
    memcpy(tunnel->greeting, head, sizeof head);
    memcpy(tunnel->greeting + sizeof head, self->name, name_bytes);
    memcpy(tunnel->greeting + sizeof head + name_bytes, &target, sizeof target);
    return (struct bytes){tunnel->greeting,
                          sizeof head + name_bytes + (tunnel->secret ? sizeof target : 0)};
}

static void finish_closing(struct transport *self)
{
    if (self->closing && !self->has_listener && TAILQ_EMPTY(&self->tunnels) && self->on_closed)
        self->on_closed(self->raft);
}

static void release(struct tunnel *tunnel)
{
    if (--tunnel->holds)
        return;
    struct transport *self = tunnel->transport;
    struct raft_uv_connect *request = tunnel->request;
    if (request && (self->closing || !tunnel->redial_plain ||
                    dial(self, request, tunnel->target, tunnel->address, false) != 0))
        request->cb(request, NULL, self->closing ? RAFT_CANCELED : RAFT_NOCONNECTION);
    TAILQ_REMOVE(&self->tunnels, tunnel, link);
    free(tunnel);
    finish_closing(self);
}

static void on_socket_closed(struct socket *socket)
{
    release(socket->data);
}

static void end_setup(struct tunnel *tunnel)
{
    timer_cancel(tunnel->transport->loop, &tunnel->timeout);
    tunnel->transport->stranger_count -= tunnel->is_stranger;
    tunnel->is_stranger = false;
}

static void close_tunnel(void *data)
{
    struct tunnel *tunnel = data;
    tunnel->closing = true;
    end_setup(tunnel);
    socket_close(&tunnel->outer);
    if (tunnel->has_inner)
        socket_close(&tunnel->inner);
}

static struct tunnel *tunnel_new(struct transport *self)
{
    /* libuv stops listening until a client is accepted, so this allocation must not fail. */
    struct tunnel *tunnel = h2o_mem_alloc(sizeof *tunnel);
    *tunnel = (struct tunnel){.transport = self, .holds = 1};
    uv_tcp_init(loop_uv(self->loop), &tunnel->outer.tcp);
    socket_open(&tunnel->outer, on_socket_closed, tunnel);
    TAILQ_INSERT_TAIL(&self->tunnels, tunnel, link);
    timer_start(self->loop, &tunnel->timeout, SETUP_TIMEOUT_MS, close_tunnel, tunnel);
    return tunnel;
}

static struct socket *other_end(struct socket *socket)
{
    struct tunnel *tunnel = socket->data;
    return socket == &tunnel->outer ? &tunnel->inner : &tunnel->outer;
}

static void on_passed(struct socket *to, const char *error);

/* Reading pauses until what was read has been written, so a slow side holds the other back. */
static void pass_on(struct socket *from, const char *error)
{
    struct bytes input = socket_input(from);
    if (error || (input.size && !socket_write(other_end(from), &input, 1, on_passed)))
        close_tunnel(from->data);
    else
        socket_read(from, input.size ? NULL : pass_on);
}

static void on_passed(struct socket *to, const char *error)
{
    struct socket *from = other_end(to);
    size_t size = socket_input(from).size;
    socket_consume(from, size);
    if (size >= 2 * SOCKET_READ_BYTES)
        socket_expect_much(from);
    pass_on(from, error);
}

/* Starts the traffic and gives libraft's end, which libraft closes and frees. NULL on failure. */
static uv_stream_t *open_inner(struct tunnel *tunnel)
{
    uv_loop_t *loop = loop_uv(tunnel->transport->loop);
    uv_pipe_t *theirs = raft_malloc(sizeof *theirs);
    int fds[2];
    if (!theirs || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) != 0) {
        raft_free(theirs);
        close_tunnel(tunnel);
        return NULL;
    }
    /* With new descriptors, these cannot fail. */
    uv_pipe_init(loop, theirs, 0);
    uv_pipe_open(theirs, fds[0]);
    uv_pipe_init(loop, &tunnel->inner.pipe, 0);
    uv_pipe_open(&tunnel->inner.pipe, fds[1]);
    socket_open(&tunnel->inner, on_socket_closed, tunnel);
    tunnel->has_inner = true;
    tunnel->holds++;
    end_setup(tunnel);
    socket_watch_peer(&tunnel->outer, VANISHED_MS);
    socket_read(&tunnel->inner, pass_on);
    pass_on(&tunnel->outer, NULL);
    return (uv_stream_t *)theirs;
}

static void on_greeting(struct socket *socket, const char *error)
{
    struct tunnel *tunnel = socket->data;
    struct transport *self = tunnel->transport;
    if (!error && !socket_input(socket).size)
        return;
    bool member = tls_is_member(socket->ssl);
    struct raft_greeting greeting;
    if (error || (!member && (socket->ssl || !tls_config_of(self->tls)->cluster_optional)) ||
        !raft_greeting_parse(socket_input(socket), member, &greeting) ||
        (member && greeting.size_bytes && MEMBER_SLOT(greeting.to) != MEMBER_SLOT(self->id))) {
        close_tunnel(tunnel);
        return;
    }
    if (!greeting.size_bytes)
        return;
    socket_consume(socket, greeting.size_bytes);
    uv_stream_t *stream = open_inner(tunnel);
    if (stream)
        self->on_accepted(self->raft, greeting.from, greeting.name, stream);
}

static void on_client(uv_stream_t *listener, int status)
{
    struct transport *self = listener->data;
    if (status != 0)
        return;
    for (struct tunnel *old = TAILQ_FIRST(&self->tunnels); self->stranger_count == MAX_STRANGERS;
         old = TAILQ_NEXT(old, link))
        if (old->is_stranger)
            close_tunnel(old);
    struct tunnel *tunnel = tunnel_new(self);
    tunnel->is_stranger = true;
    self->stranger_count++;
    if (uv_accept(listener, &tunnel->outer.stream) != 0) {
        close_tunnel(tunnel);
        return;
    }
    socket_offer_tls(&tunnel->outer, self->tls);
    socket_read(&tunnel->outer, on_greeting);
}

static void on_greeted(struct socket *socket, const char *error)
{
    struct tunnel *tunnel = socket->data;
    struct raft_uv_connect *request = tunnel->request;
    uv_stream_t *stream = error ? NULL : open_inner(tunnel);
    if (!stream) {
        close_tunnel(tunnel);
        return;
    }
    tunnel->request = NULL;
    request->cb(request, stream, 0);
}

static void greet(struct tunnel *tunnel)
{
    struct bytes greeting = write_greeting(tunnel);
    if (!socket_write(&tunnel->outer, &greeting, 1, on_greeted))
        close_tunnel(tunnel);
}

static void on_secured(struct socket *socket, const char *error)
{
    struct tunnel *tunnel = socket->data;
    struct transport *self = tunnel->transport;
    if (!error && tls_is_member(socket->ssl)) {
        greet(tunnel);
        return;
    }
    tunnel->redial_plain = tls_config_of(self->tls)->cluster_optional;
    if (!tunnel->redial_plain && clock_monotonic_ns() >= self->quiet_until_ns) {
        self->quiet_until_ns = clock_monotonic_ns() + COMPLAINT_PAUSE_NS;
        log_warn("raft",
                 "the replica at %s did not prove that it has the same "
                 "--cluster-secret-file (%s)",
                 tunnel->address, error ? error : "no key");
    }
    close_tunnel(tunnel);
}

static void on_connected(uv_connect_t *connecting, int status)
{
    struct tunnel *tunnel = CONTAINER_OF(connecting, struct tunnel, connecting);
    if (tunnel->closing)
        return;
    timer_start(tunnel->transport->loop, &tunnel->timeout, SETUP_TIMEOUT_MS, close_tunnel, tunnel);
    if (status == 0 && !tunnel->secret)
        greet(tunnel);
    else if (status != 0 ||
             !socket_start_tls(&tunnel->outer, tls_dial_member(tunnel->transport->tls), on_secured))
        close_tunnel(tunnel);
}

static void connect_to(struct tunnel *tunnel, const struct sockaddr *address)
{
    timer_start(tunnel->transport->loop, &tunnel->timeout, CONNECT_TIMEOUT_MS, close_tunnel,
                tunnel);
    if (!address ||
        uv_tcp_connect(&tunnel->connecting, &tunnel->outer.tcp, address, on_connected) != 0)
        close_tunnel(tunnel);
}

/* IPv4 comes first, as in address_resolve(), by which the other side chose where to listen. */
static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found)
{
    struct tunnel *tunnel = CONTAINER_OF(lookup, struct tunnel, lookup);
    const struct addrinfo *best = found;
    for (const struct addrinfo *at = found; at; at = at->ai_next)
        if (at->ai_family == AF_INET && best->ai_family != AF_INET)
            best = at;
    if (!tunnel->closing)
        connect_to(tunnel, best ? best->ai_addr : NULL);
    uv_freeaddrinfo(found);
    release(tunnel);
}

static int dial(struct transport *self, struct raft_uv_connect *request, raft_id id,
                const char *address, bool secret)
{
    struct host_port where;
    struct err ignored;
    if (!address_split(address, &where, &ignored))
        return RAFT_NOCONNECTION;
    struct tunnel *tunnel = tunnel_new(self);
    tunnel->request = request;
    tunnel->target = id;
    tunnel->secret = secret;
    snprintf(tunnel->address, sizeof tunnel->address, "%s", address);

    union address numeric;
    char port[8];
    snprintf(port, sizeof port, "%u", where.port);
    if (address_from_numeric(&where, &numeric))
        connect_to(tunnel, &numeric.any);
    else if (uv_getaddrinfo(loop_uv(self->loop), &tunnel->lookup, on_resolved, where.host, port,
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}) == 0)
        tunnel->holds++;
    else
        close_tunnel(tunnel);
    return 0;
}

static int transport_connect(struct raft_uv_transport *raft, struct raft_uv_connect *request,
                             raft_id id, const char *address, raft_uv_connect_cb done)
{
    struct transport *self = raft->impl;
    request->cb = done;
    return self->closing ? RAFT_CANCELED : dial(self, request, id, address, true);
}

static int transport_init(struct raft_uv_transport *raft, raft_id id, const char *name)
{
    struct transport *self = raft->impl;
    self->id = id;
    snprintf(self->name, sizeof self->name, "%s", name);
    return 0;
}

static void open_listener(struct transport *self)
{
    if (!self->has_listener)
        uv_tcp_init(loop_uv(self->loop), &self->listener);
    self->listener.data = self;
    self->has_listener = true;
}

static int transport_listen(struct raft_uv_transport *raft, raft_uv_accept_cb on_accepted)
{
    struct transport *self = raft->impl;
    union address bound;
    struct err err;
    int fd;
    if (!socket_listen(self->listen, &fd, &bound, &err)) {
        snprintf(raft->errmsg, sizeof raft->errmsg, "%.200s", err.message);
        return RAFT_IOERR;
    }
    self->on_accepted = on_accepted;
    open_listener(self);
    /* The socket listens already, so these cannot fail. */
    uv_tcp_open(&self->listener, fd);
    uv_listen((uv_stream_t *)&self->listener, BACKLOG, on_client);
    return 0;
}

static void on_listener_closed(uv_handle_t *handle)
{
    struct transport *self = handle->data;
    self->has_listener = false;
    finish_closing(self);
}

static void transport_close(struct raft_uv_transport *raft, raft_uv_transport_close_cb on_closed)
{
    struct transport *self = raft->impl;
    self->closing = true;
    self->on_closed = on_closed;
    open_listener(self);
    uv_close((uv_handle_t *)&self->listener, on_listener_closed);
    for (struct tunnel *at = TAILQ_FIRST(&self->tunnels); at; at = TAILQ_NEXT(at, link))
        close_tunnel(at);
}

bool raft_transport_init(struct raft_uv_transport *transport, struct loop *loop, struct tls *tls,
                         const char *listen)
{
    struct transport *self = malloc(sizeof *self);
    if (!self)
        return false;
    *self = (struct transport){transport, loop, tls, listen};
    TAILQ_INIT(&self->tunnels);
    transport->impl = self;
    transport->init = transport_init;
    transport->listen = transport_listen;
    transport->connect = transport_connect;
    transport->close = transport_close;
    return true;
}

void raft_transport_warn_if_exposed(const char *listen)
{
    struct host_port where;
    union address address;
    struct err ignored;
    /* Looking a name up would hold Raft's thread. */
    if (address_split(listen, &where, &ignored) && strcmp(where.host, "localhost") != 0 &&
        !(address_from_numeric(&where, &address) && address_is_loopback(&address)))
        log_warn("access",
                 "NO AUTHENTICATION: Raft listens on %s without a cluster secret, so anybody who "
                 "can reach it can rewrite the index. Set --cluster-secret-file; see "
                 "docs/security.md",
                 listen);
}

void raft_transport_free(struct raft_uv_transport *transport)
{
    free(transport->impl);
}
