/* Attempts over the network: Connect on HTTP/1.1, one at a time on each kept-alive connection.
 * Closing the connection is what cancels the peer's work. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/net/http1_parse.h"
#include "common/net/rpc_state.h"
#include "common/net/socket.h"
#include "common/net/status.h"
#include "common/net/tenant.h"
#include "common/net/tls.h"

#define CONNECT_TIMEOUT_MS 2000 /* Long enough for one lost packet. */
#define HANDSHAKE_TIMEOUT_MS 5000
#define VANISHED_MS 15000 /* Without a TCP acknowledgement. Longer than a wait for admission. */
#define IDLE_MS 30000     /* Well within the server's. */
#define FAILURE_BYTES (4 * KIB)

struct channel {
    struct socket wire;
    struct socket *socket; /* `wire`, or NULL once closed. */
    bool secret;           /* It is to prove the cluster secret, and have it proved. */
    uv_connect_t connecting;
    struct timer connect_timer;
    struct peers *peers;
    struct peer peer;
    bool reused;
    int64_t idle_since_ns; /* 0 while in use. */
    TAILQ_ENTRY(channel) link;

    struct rpc_progress *progress;
    struct arena scratch; /* The request's head, and the body of a failure. */
    int status;           /* 0 until the answer's head has come. */
    enum err_code code;
    bool keep_alive;
    struct http1_body reading;
    struct buffer answer;
};

static void open_channel(struct rpc_progress *progress, bool secret);

static void on_closed(struct socket *socket)
{
    struct channel *channel = socket->data;
    channel->peers->channel_count--;
    arena_release(&channel->scratch);
    free(channel);
}

static void leave_idle(struct channel *channel)
{
    if (channel->idle_since_ns)
        TAILQ_REMOVE(&channel->peers->idle_channels, channel, link);
    channel->idle_since_ns = 0;
}

static void close_channel(struct channel *channel)
{
    leave_idle(channel);
    timer_cancel(channel->peers->loop, &channel->connect_timer);
    if (channel->answer.data)
        arena_discard(channel->answer.arena, channel->answer.data, channel->answer.capacity);
    socket_close(channel->socket);
    channel->socket = NULL;
}

void rpc_http_close_idle(struct peers *peers)
{
    while (!TAILQ_EMPTY(&peers->idle_channels))
        close_channel(TAILQ_FIRST(&peers->idle_channels));
}

static void expire_idle(void *data)
{
    struct peers *peers = data;
    int64_t before_ns = clock_monotonic_ns() - IDLE_MS * NS_PER_MS;
    for (struct channel *at = TAILQ_FIRST(&peers->idle_channels), *next; at; at = next) {
        next = TAILQ_NEXT(at, link);
        if (at->idle_since_ns < before_ns)
            close_channel(at);
    }
    if (peers->channel_count)
        timer_start(peers->loop, &peers->expiry, IDLE_MS / 2, expire_idle, peers);
}

static void fail(struct channel *channel, const struct err *err)
{
    struct rpc_progress *progress = channel->progress;
    close_channel(channel);
    rpc_attempt_done(progress, err);
}

static void fail_unreachable(struct channel *channel, const char *why)
{
    struct err err;
    err_format(&err, ERR_UNAVAILABLE, "cannot reach the %s at %s: %s", channel->peers->name,
               channel->peer.address, why);
    fail(channel, &err);
}

static void on_broken(struct channel *channel)
{
    struct rpc_progress *progress = channel->progress;
    if (progress && !(channel->reused && !channel->status)) {
        fail_unreachable(channel, "the connection was lost");
        return;
    }
    close_channel(channel);
    /* The peer may have closed an idle connection just as it was taken. */
    if (progress)
        open_channel(progress, progress->peers->tls != NULL);
}

static void complete(struct channel *channel)
{
    struct rpc_progress *progress = channel->progress;
    struct err err = {ERR_NONE};
    if (channel->code)
        status_read_failure(channel->code, channel->status, buffer_bytes(&channel->answer), &err);
    else
        progress->call->reply_bytes = buffer_bytes(&channel->answer);
    /* That is no fault of the client on whose behalf this call is made. */
    if (err.code == ERR_UNAUTHENTICATED)
        err_format(&err, ERR_UNAVAILABLE, "the %s at %s refuses this process: %s",
                   channel->peers->name, channel->peer.address, err.message);
    channel->answer = (struct buffer){0};
    channel->progress = NULL;

    struct socket *socket = channel->socket;
    if (channel->keep_alive && !socket_is_writing(socket) && !socket->input->size) {
        arena_release(&channel->scratch);
        channel->reused = true;
        channel->idle_since_ns = clock_monotonic_ns();
        TAILQ_INSERT_HEAD(&channel->peers->idle_channels, channel, link);
    } else {
        close_channel(channel);
    }
    rpc_attempt_done(progress, err.code ? &err : NULL);
}

static enum parse_result read_head(struct channel *channel, struct err *err)
{
    struct http1_head head;
    enum parse_result result = http1_parse_response(socket_input(channel->socket), &head, err);
    if (result != PARSE_DONE)
        return result;
    channel->status = head.status;
    channel->code = status_to_code(http1_header(&head, STATUS_HEADER), head.status);
    channel->keep_alive = head.keep_alive;
    channel->reading = (struct http1_body){head.body_bytes};
    socket_consume(channel->socket, head.size_bytes);

    struct buffer *answer = &channel->answer;
    *answer = (struct buffer){channel->code ? &channel->scratch : channel->progress->call->arena};
    if (!channel->code && head.body_bytes != EXCHANGE_UNKNOWN_SIZE) {
        answer->data = arena_alloc(answer->arena, head.body_bytes);
        answer->capacity = answer->data ? head.body_bytes : 0;
        answer->failed = !answer->data;
    }
    return PARSE_DONE;
}

static enum parse_result read_body(struct channel *channel, struct err *err)
{
    struct socket *socket = channel->socket;
    struct bytes content;
    size_t used;
    enum parse_result result = http1_read_body(&channel->reading, (uint8_t *)socket->input->bytes,
                                               socket->input->size, &content, &used, err);
    if (result == PARSE_FAILED)
        return result;
    if (channel->code)
        content = bytes_slice(content, 0, FAILURE_BYTES - channel->answer.size);
    buffer_append(&channel->answer, content);
    socket_consume(socket, used);
    if (result == PARSE_MORE && channel->answer.size)
        socket_expect_much(socket);
    return result;
}

static void on_read(struct socket *socket, const char *error)
{
    struct channel *channel = socket->data;
    if (error || (!channel->progress && socket->input->size)) {
        on_broken(channel);
        return;
    }
    if (!channel->progress)
        return;
    struct err err;
    enum parse_result result = channel->status ? PARSE_DONE : read_head(channel, &err);
    if (result == PARSE_DONE)
        result = read_body(channel, &err);
    if (result == PARSE_FAILED) {
        fail_unreachable(channel, err.message);
    } else if (channel->answer.failed) {
        arena_describe_failure(channel->answer.arena, &err);
        fail(channel, &err);
    } else if (result == PARSE_DONE) {
        complete(channel);
    }
}

/* A failed write shows as a failed read, after any refusal that came first. */
static void on_written(struct socket *socket, const char *error)
{
}

static void send_request(struct channel *channel)
{
    const struct rpc_progress *progress = channel->progress;
    const struct rpc_call *call = progress->call;
    struct buffer head = {&channel->scratch};
    buffer_printf(&head,
                  "POST %s HTTP/1.1\r\nhost: %s\r\ncontent-type: application/proto\r\n"
                  "content-length: %zu\r\nconnect-timeout-ms: %" PRId64 "\r\n",
                  call->path, channel->peer.address, progress->body.size,
                  rpc_attempt_left_ms(progress));
    if (call->tenant)
        buffer_printf(&head, TENANT_HEADER ": %s\r\n", call->tenant);
    buffer_text(&head, "\r\n");

    struct bytes text;
    struct err err;
    if (!buffer_finish(&head, &text, &err)) {
        fail(channel, &err);
        return;
    }
    struct bytes pieces[] = {text, progress->body};
    if (!socket_write(channel->socket, pieces, COUNT_OF(pieces), on_written))
        on_broken(channel);
}

static void on_connect_timeout(void *data)
{
    fail_unreachable(data, "it did not accept the connection in time");
}

static void begin_calls(struct channel *channel)
{
    timer_cancel(channel->peers->loop, &channel->connect_timer);
    socket_read(channel->socket, on_read);
    send_request(channel);
}

static void on_secured(struct socket *socket, const char *error)
{
    struct channel *channel = socket->data;
    struct rpc_progress *progress = channel->progress;
    if (!error && tls_is_member(socket->ssl)) {
        begin_calls(channel);
    } else if (tls_config_of(channel->peers->tls)->cluster_optional) {
        close_channel(channel);
        open_channel(progress, false);
    } else {
        char why[256];
        snprintf(why, sizeof why,
                 "it did not prove that it has the same --cluster-secret-file (%s)",
                 error ? error : "no key");
        fail_unreachable(channel, why);
    }
}

static void on_connected(uv_connect_t *connecting, int status)
{
    struct channel *channel = CONTAINER_OF(connecting, struct channel, connecting);
    if (!channel->socket)
        return;
    if (status != 0) {
        fail_unreachable(channel, uv_strerror(status));
        return;
    }
    struct peers *peers = channel->peers;
    socket_watch_peer(channel->socket, VANISHED_MS);
    if (!channel->secret)
        begin_calls(channel);
    else if (!socket_start_tls(channel->socket, tls_dial_member(peers->tls), on_secured))
        fail_unreachable(channel, "TLS could not begin");
    else
        timer_start(peers->loop, &channel->connect_timer, HANDSHAKE_TIMEOUT_MS, on_connect_timeout,
                    channel);
}

static void open_channel(struct rpc_progress *progress, bool secret)
{
    struct peers *peers = progress->peers;
    struct channel *channel = malloc(sizeof *channel);
    if (!channel) {
        rpc_attempt_done(progress, &(struct err){ERR_OVERLOADED, "out of memory; retry"});
        return;
    }
    *channel = (struct channel){.peers = peers,
                                .peer = progress->call->peer,
                                .progress = progress,
                                .secret = secret,
                                .scratch = arena_with_limit(EXCHANGE_MAX_HEAD_BYTES)};
    progress->attempt = channel;
    uv_tcp_init(loop_uv(peers->loop), &channel->wire.tcp);
    channel->socket = &channel->wire;
    socket_open(channel->socket, on_closed, channel);
    if (peers->channel_count++ == 0)
        timer_start(peers->loop, &peers->expiry, IDLE_MS, expire_idle, peers);

    struct host_port host_port;
    union address address;
    struct err ignored;
    int status = UV_EINVAL;
    if (address_split(channel->peer.address, &host_port, &ignored) &&
        address_from_numeric(&host_port, &address))
        status =
            uv_tcp_connect(&channel->connecting, &channel->wire.tcp, &address.any, on_connected);
    if (status != 0)
        fail_unreachable(channel, uv_strerror(status));
    else
        timer_start(peers->loop, &channel->connect_timer, CONNECT_TIMEOUT_MS, on_connect_timeout,
                    channel);
}

static void start(struct rpc_progress *progress)
{
    const struct rpc_call *call = progress->call;
    if (call->tenant && strpbrk(call->tenant, "\r\n")) {
        rpc_attempt_done(progress, &(struct err){ERR_INVALID, "a tenant ID holds a line break"});
        return;
    }
    struct channel *channel = TAILQ_FIRST(&progress->peers->idle_channels);
    while (channel && strcmp(channel->peer.address, call->peer.address) != 0)
        channel = TAILQ_NEXT(channel, link);
    if (!channel) {
        open_channel(progress, progress->peers->tls != NULL);
        return;
    }
    leave_idle(channel);
    channel->progress = progress;
    channel->status = 0;
    progress->attempt = channel;
    send_request(channel);
}

static void abandon(struct rpc_progress *progress)
{
    close_channel(progress->attempt);
}

const struct carrier rpc_http_carrier = {start, abandon};
