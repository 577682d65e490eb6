/* The server's side of HTTP/1.1: one request at a time, with h2o's parser.
 *
 * h2o's own request loop is not used. It reads a whole body before anybody may look at the head,
 * which rules out admission, and it does not notice a client that leaves. */
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/net/connection.h"
#include "common/net/http1_parse.h"
#include "common/net/status.h"

/* Closing a socket with unread bytes resets it, which can destroy a refusal on its way. So the
 * rest of a refused body is read and dropped, while it keeps coming. */
#define LINGER_SILENCE_NS (2 * NS_PER_SECOND)

/* A connection that has not spoken yet is probably about to. */
#define LAST_CHANCE_NS NS_PER_SECOND

/* After an invitation to retry, this much of a body is passed over to keep the connection.
 * Otherwise an overloaded server would also pay for a new connection, and a handshake, for each
 * refusal. */
#define MAX_SKIPPED_BYTES MIB

#define READ_AHEAD_BYTES (4 * KIB)

enum phase {
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_ANSWER,
    PHASE_LINGER,
};

struct http1 {
    struct connection *connection;
    enum phase phase;
    struct exchange *exchange;
    struct http1_body body;
    size_t seen_bytes; /* Of an incomplete head. */
    size_t skip_bytes; /* What is still to come of a refused body. */
    int64_t linger_until_ns;
    bool has_served;
    bool keep_alive;
    bool is_head;
    bool expects_continue;
    bool input_ended;
    bool answer_queued; /* Behind "100 Continue". */
};

static void advance(struct http1 *self);
static void send_answer(struct exchange *exchange);

static void close_in(struct connection *connection, int64_t delay_ns, const char *reason)
{
    connection->close_at_ns = clock_monotonic_ns() + delay_ns;
    connection->close_reason = reason;
}

static void linger(struct http1 *self)
{
    struct connection *connection = self->connection;
    if (self->input_ended) {
        connection_close(connection);
        return;
    }
    self->phase = PHASE_LINGER;
    self->linger_until_ns = clock_monotonic_ns() + connection->server->config.client_timeout_ns;
    socket_end_output(connection->socket);
    advance(self);
}

static void on_answer_sent(struct socket *socket, const char *error)
{
    struct connection *connection = socket->data;
    struct http1 *self = connection->state;
    if (self->exchange)
        exchange_release(self->exchange);
    self->exchange = NULL;
    if (!error && !self->keep_alive) {
        linger(self);
    } else if (error || connection->winding_down || self->input_ended) {
        connection_close(connection);
    } else {
        self->phase = PHASE_HEAD;
        advance(self);
    }
}

static void on_continue_sent(struct socket *socket, const char *error)
{
    struct connection *connection = socket->data;
    struct http1 *self = connection->state;
    if (error)
        connection_close(connection);
    else if (self->answer_queued)
        send_answer(self->exchange);
}

static void put_fields(struct buffer *out, const header_list *fields)
{
    VEC_EACH(field, fields)
        buffer_printf(out, "%s: %s\r\n", field->name.data, field->value.data);
}

/* Writes what stands before and after the body. gRPC's trailers need a chunked body, or without a
 * body they join the head. The protocol asks for HTTP/2, but Go's clients do not insist. */
static void frame_answer(const struct answer *answer, bool keep_alive, struct buffer *before,
                         struct buffer *after)
{
    size_t size = answer_size(answer);
    bool chunked = answer->trailers.count && size;
    buffer_printf(before, "HTTP/1.1 %d %s\r\ndate: %s\r\n", answer->status,
                  status_reason(answer->status), http_date((char[HTTP_DATE_BYTES]){0}));
    if (!chunked && (answer_has_length(answer) || answer->trailers.count))
        buffer_printf(before, "content-length: %zu\r\n", size);
    put_fields(before, &answer->headers);
    if (!keep_alive)
        buffer_text(before, "connection: close\r\n");
    if (chunked) {
        buffer_printf(before, "transfer-encoding: chunked\r\n\r\n%zx\r\n", size);
        buffer_text(after, "\r\n0\r\n");
    }
    put_fields(chunked ? after : before, &answer->trailers);
    buffer_text(chunked ? after : before, "\r\n");
}

static void send_answer(struct exchange *exchange)
{
    struct http1 *self = exchange->owner;
    struct connection *connection = self->connection;
    if (!connection->socket)
        return;
    self->answer_queued = socket_is_writing(connection->socket);
    if (self->answer_queued)
        return;
    /* A client that was to wait for "100 Continue" may or may not send its body. */
    bool skips = self->phase == PHASE_BODY && exchange->answer.failure.code == ERR_OVERLOADED &&
                 !self->expects_continue && self->body.left_bytes <= MAX_SKIPPED_BYTES;
    self->skip_bytes = skips ? self->body.left_bytes : 0;
    self->keep_alive &= (self->phase == PHASE_ANSWER || skips) && !connection->winding_down &&
                        !connection->server->retiring;
    self->phase = PHASE_ANSWER;

    struct buffer before = {&exchange->answer_arena}, after = {&exchange->answer_arena};
    const struct bytes *body = exchange->answer.pieces;
    frame_answer(&exchange->answer, self->keep_alive, &before, &after);
    struct bytes parts[] = {buffer_bytes(&before), body[0], body[1], body[2], buffer_bytes(&after)};
    if (before.failed || after.failed ||
        !socket_write(connection->socket, parts, self->is_head ? 1 : COUNT_OF(parts),
                      on_answer_sent))
        connection_close(connection);
}

static void resume(struct exchange *exchange)
{
    advance(exchange->owner);
}

static const struct transport transport = {resume, send_answer};

/* Answers without an exchange, since there is no memory for one. */
static void send_overloaded(struct http1 *self)
{
    struct bytes text = BYTES("HTTP/1.1 503 Service Unavailable\r\n"
                              "content-length: 48\r\nretry-after: 1\r\n"
                              "connection: close\r\n\r\n"
                              "too many requests are open; see --memory-limit.\n");
    metric_add(&server_metrics[SERVER_EVICTIONS], 1, METRIC_LABELS("full"));
    self->phase = PHASE_ANSWER;
    self->keep_alive = false;
    /* Holding what has come would cost the connection its place, and the client this answer. */
    socket_consume(self->connection->socket, self->connection->socket->input->size);
    close_in(self->connection, LINGER_SILENCE_NS, NULL);
    if (!socket_write(self->connection->socket, &text, 1, on_answer_sent))
        connection_close(self->connection);
}

static void refuse_malformed(struct http1 *self, const struct err *err)
{
    self->phase = PHASE_ANSWER;
    self->keep_alive = false;
    exchange_refuse(self->exchange, err->code == ERR_TOO_LARGE ? 431 : 0, err);
}

static void begin_request(struct http1 *self, const struct http1_head *head)
{
    struct socket *socket = self->connection->socket;
    self->phase = PHASE_BODY;
    self->body = (struct http1_body){head->body_bytes};
    self->keep_alive = head->keep_alive;
    self->expects_continue = head->expects_continue;
    self->is_head = bytes_equal(head->method, BYTES("HEAD"));
    for (size_t i = 0; i < head->header_count; i++)
        exchange_add_header(self->exchange, head->headers[i].name, head->headers[i].value);
    exchange_begin(self->exchange, head->method, head->target, head->body_bytes);
    socket_consume(socket, head->size_bytes);

    if (head->expects_continue && head->body_bytes && self->exchange->stage == STAGE_EARLY) {
        struct bytes text = BYTES("HTTP/1.1 100 Continue\r\n\r\n");
        if (!socket_write(socket, &text, 1, on_continue_sent))
            connection_close(self->connection);
    }
}

static void skip_body(struct http1 *self)
{
    struct connection *connection = self->connection;
    size_t size = MIN(self->skip_bytes, socket_input(connection->socket).size);
    socket_consume(connection->socket, size);
    self->skip_bytes -= size;
    if (!self->skip_bytes) {
        connection->close_at_ns = 0;
        return;
    }
    if (size)
        socket_expect_much(connection->socket);
    if (!connection->close_at_ns)
        close_in(connection, connection->server->config.client_timeout_ns, "stalled_body");
}

static void read_head(struct http1 *self)
{
    struct connection *connection = self->connection;
    struct bytes input = socket_input(connection->socket);
    struct http1_head head;
    struct err err;
    enum parse_result result = http1_parse_request(input, self->seen_bytes, &head, &err);
    if (result == PARSE_MORE) {
        if (input.size && !connection->close_at_ns)
            close_in(connection, connection->server->config.client_timeout_ns, "slow_head");
        self->seen_bytes = input.size;
        return;
    }
    connection->close_at_ns = 0;
    self->seen_bytes = 0;
    self->has_served = true;
    self->is_head = false;
    self->exchange = exchange_new(connection->server, connection, &transport, self);
    if (!self->exchange)
        send_overloaded(self);
    else if (result == PARSE_FAILED)
        refuse_malformed(self, &err);
    else
        begin_request(self, &head);
}

static void read_body(struct http1 *self)
{
    struct socket *socket = self->connection->socket;
    struct bytes content;
    size_t used;
    struct err err;
    enum parse_result result = http1_read_body(&self->body, (uint8_t *)socket->input->bytes,
                                               socket->input->size, &content, &used, &err);
    if (result == PARSE_FAILED) {
        refuse_malformed(self, &err);
        return;
    }
    exchange_feed(self->exchange, content);
    socket_consume(socket, used);
    if (result == PARSE_DONE) {
        self->phase = PHASE_ANSWER;
        exchange_end(self->exchange);
    } else if (self->exchange->stage == STAGE_READING) {
        socket_expect_much(socket);
    }
}

static void drop_input(struct http1 *self)
{
    struct connection *connection = self->connection;
    socket_consume(connection->socket, connection->socket->input->size);
    close_in(connection, LINGER_SILENCE_NS, NULL);
    connection->close_at_ns = MIN(connection->close_at_ns, self->linger_until_ns);
}

static void advance(struct http1 *self)
{
    struct connection *connection = self->connection;
    if (!connection->socket)
        return;
    if (self->phase == PHASE_HEAD && self->skip_bytes)
        skip_body(self);
    if (self->phase == PHASE_HEAD && !self->skip_bytes)
        read_head(self);
    if (!connection->socket)
        return;
    if (self->phase == PHASE_BODY && self->exchange->stage != STAGE_WAITING)
        read_body(self);
    if (self->phase == PHASE_LINGER)
        drop_input(self);

    /* Reading goes on while nothing can be consumed, up to a point, to see the client leave. */
    bool consuming = self->phase == PHASE_BODY ? self->exchange->stage != STAGE_WAITING
                                               : self->phase != PHASE_ANSWER;
    connection_set_reading(connection,
                           !self->input_ended &&
                               (consuming || connection->socket->input->size < READ_AHEAD_BYTES));
    if (self->input_ended && consuming)
        connection_close(connection);
}

static void on_input(struct connection *connection)
{
    static const struct bytes preface = BYTES_INIT("PRI * HTTP/2.0\r\n");
    struct http1 *self = connection->state;
    struct bytes start = bytes_slice(socket_input(connection->socket), 0, preface.size);
    if (self->has_served || !bytes_has_prefix(preface, start)) {
        advance(self);
    } else if (start.size == preface.size) {
        if (!http2_start(connection)) {
            connection_close(connection);
            return;
        }
        free(self);
        connection->protocol->on_input(connection);
    }
}

/* A client that only closed its sending half still gets an answer, if it is that of a handler
 * which took no notice of the cancellation. */
static void on_end(struct connection *connection)
{
    struct http1 *self = connection->state;
    self->input_ended = true;
    if (self->phase != PHASE_ANSWER)
        connection_close(connection);
    else if (self->exchange)
        self->exchange->request.canceled = true;
}

static void wind_down(struct connection *connection)
{
    struct http1 *self = connection->state;
    if (self->phase != PHASE_HEAD)
        return;
    if (self->has_served && !self->seen_bytes)
        connection_close(connection);
    else
        close_in(connection, LAST_CHANCE_NS, NULL);
}

static void dispose(struct connection *connection)
{
    struct http1 *self = connection->state;
    if (self->exchange)
        exchange_release(self->exchange);
    free(self);
}

bool http1_start(struct connection *connection)
{
    static const struct wire_protocol protocol = {KIB, on_input, on_end, wind_down, dispose};
    struct http1 *self = calloc(1, sizeof *self);
    if (!self)
        return false;
    self->connection = connection;
    connection->protocol = &protocol;
    connection->state = self;
    close_in(connection, connection->server->config.client_timeout_ns, "slow_head");
    return true;
}
