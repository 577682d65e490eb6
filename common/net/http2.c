/* The server's side of HTTP/2, by nghttp2.
 *
 * Flow control carries admission: a stream whose request waits for memory gets no new window.
 * The connection's window is always renewed, so that one waiting stream blocks no other. */
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/net/connection.h"
#include "common/net/http1_parse.h"

#define MAX_STREAMS 128
#define ADMITTED_WINDOW_BYTES (1 << 20)
#define STREAMED_WINDOW_BYTES (1 << 17) /* It must fit beside the head while a piece is taken. */
#define CONNECTION_WINDOW_BYTES (16 << 20)
#define FRAME_BYTES (16 * KIB + 9)
#define WRITE_BYTES (2 * FRAME_BYTES + KIB)
#define MAX_QUEUED_FRAMES 2000 /* Beyond it the client sends without reading. */
#define SESSION_BYTES (32 * KIB + WRITE_BYTES)

struct stream {
    struct http2 *http2;
    int32_t id;
    struct exchange *exchange; /* NULL once its answer has been handed over. */
    struct bytes method;
    struct bytes target;
    size_t body_bytes;
    size_t withheld_bytes; /* Received, but not yet given back as window. */
    bool widened;
    size_t sent_bytes;
    LIST_ENTRY(stream) link;
};

struct http2 {
    struct connection *connection;
    nghttp2_session *session;
    struct arena output_arena; /* Holds what is being written. */
    LIST_HEAD(, stream) streams;
};

static void flush(struct http2 *self);

static void on_written(struct socket *socket, const char *error)
{
    struct connection *connection = socket->data;
    struct http2 *self = connection->state;
    arena_release(&self->output_arena);
    if (error)
        connection_close(connection);
    else
        flush(self);
}

/* Not from one of nghttp2's callbacks. */
static void flush(struct http2 *self)
{
    struct connection *connection = self->connection;
    if (!connection->socket || socket_is_writing(connection->socket))
        return;
    struct buffer output = {&self->output_arena};
    ssize_t size = 0;
    for (const uint8_t *data; output.size + FRAME_BYTES <= WRITE_BYTES &&
                              (size = nghttp2_session_mem_send(self->session, &data)) > 0;) {
        if (output.size || buffer_reserve(&output, WRITE_BYTES))
            buffer_append(&output, (struct bytes){data, (size_t)size});
    }
    struct bytes frames = buffer_bytes(&output);
    if (size < 0 || output.failed ||
        (frames.size ? !socket_write(connection->socket, &frames, 1, on_written)
                     : !nghttp2_session_want_read(self->session)))
        connection_close(connection);
}

static void grant_window(struct stream *stream)
{
    nghttp2_session *session = stream->http2->session;
    const struct exchange *exchange = stream->exchange;
    if (exchange && exchange->stage == STAGE_WAITING)
        return;
    if (exchange && exchange->stage == STAGE_READING && !stream->widened &&
        exchange->ticket.size_bytes > NGHTTP2_INITIAL_WINDOW_SIZE) {
        nghttp2_session_set_local_window_size(
            session, 0, stream->id,
            exchange->request.route->take_piece ? STREAMED_WINDOW_BYTES : ADMITTED_WINDOW_BYTES);
        stream->widened = true;
    }
    nghttp2_session_consume_stream(session, stream->id, stream->withheld_bytes);
    stream->withheld_bytes = 0;
}

static void resume(struct exchange *exchange)
{
    struct stream *stream = exchange->owner;
    grant_window(stream);
    flush(stream->http2);
}

static nghttp2_nv field(struct bytes name, struct bytes value)
{
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.size, value.size};
}

/* Appends to `fields`, which holds EXCHANGE_MAX_HEADERS, and returns the new count. */
static size_t add_fields(nghttp2_nv *fields, size_t count, const header_list *list)
{
    for (size_t i = 0; i < list->count && count < EXCHANGE_MAX_HEADERS; i++)
        fields[count++] = field(list->items[i].name, list->items[i].value);
    return count;
}

static void release_exchange(struct stream *stream)
{
    if (stream->exchange)
        exchange_release(stream->exchange);
    stream->exchange = NULL;
}

static ssize_t read_answer(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                           uint32_t *flags, nghttp2_data_source *source, void *data)
{
    struct stream *stream = source->ptr;
    const struct answer *answer = &stream->exchange->answer;
    size_t skip = stream->sent_bytes, size = 0;
    for (size_t i = 0; i < COUNT_OF(answer->pieces); i++) {
        struct bytes part = bytes_slice(answer->pieces[i], skip, skip + room - size);
        if (part.size)
            memcpy(out + size, part.data, part.size);
        size += part.size;
        skip -= MIN(skip, answer->pieces[i].size);
    }
    stream->sent_bytes += size;
    if (stream->sent_bytes < answer_size(answer))
        return (ssize_t)size;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (answer->trailers.count) {
        nghttp2_nv fields[EXCHANGE_MAX_HEADERS];
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, id, fields, add_fields(fields, 0, &answer->trailers)))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    release_exchange(stream);
    return (ssize_t)size;
}

static void send_answer(struct exchange *exchange)
{
    struct stream *stream = exchange->owner;
    struct http2 *self = stream->http2;
    const struct answer *answer = &exchange->answer;
    char status[16], length[32], date[HTTP_DATE_BYTES];
    snprintf(status, sizeof status, "%d", answer->status);
    snprintf(length, sizeof length, "%zu", answer_size(answer));

    nghttp2_nv fields[EXCHANGE_MAX_HEADERS];
    size_t count = 0;
    fields[count++] = field(BYTES(":status"), bytes_of(status));
    fields[count++] = field(BYTES("date"), bytes_of(http_date(date)));
    if (answer_has_length(answer))
        fields[count++] = field(BYTES("content-length"), bytes_of(length));
    count = add_fields(fields, count, &answer->headers);
    bool has_body = answer_size(answer) && !bytes_equal(stream->method, BYTES("HEAD"));
    if (!has_body) /* What gRPC calls Trailers-Only. */
        count = add_fields(fields, count, &answer->trailers);

    nghttp2_data_provider body = {{.ptr = stream}, read_answer};
    if (nghttp2_submit_response(self->session, stream->id, fields, count, has_body ? &body : NULL))
        connection_close(self->connection);
    if (!has_body)
        release_exchange(stream);
    /* What is left of a refused body is dropped as it comes: some clients read no answer until
     * they have sent it all, and others take a reset for a failure. */
    grant_window(stream);
    if (self->connection->server->retiring)
        connection_wind_down(self->connection);
    flush(self);
}

static const struct transport transport = {resume, send_answer};

static bool opens_request(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
    struct http2 *self = data;
    if (!opens_request(frame))
        return 0;
    struct stream *stream = malloc(sizeof *stream);
    struct exchange *exchange =
        stream ? exchange_new(self->connection->server, self->connection, &transport, stream)
               : NULL;
    if (!exchange) {
        free(stream);
        metric_add(&server_metrics[SERVER_EVICTIONS], 1, METRIC_LABELS("full"));
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    }
    *stream =
        (struct stream){self, frame->hd.stream_id, exchange, .body_bytes = EXCHANGE_UNKNOWN_SIZE};
    LIST_INSERT_HEAD(&self->streams, stream, link);
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

/* NULL if the stream was refused or has its answer. */
static struct exchange *exchange_at(const struct stream *stream)
{
    return stream ? stream->exchange : NULL;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_data,
                     size_t name_size, const uint8_t *value_data, size_t value_size, uint8_t flags,
                     void *data)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    struct exchange *exchange = exchange_at(stream);
    if (!exchange || exchange->stage != STAGE_HEAD)
        return 0;
    struct bytes name = {name_data, name_size}, value = {value_data, value_size};
    int64_t length;
    if (bytes_equal(name, BYTES("content-length")) && bytes_to_i64(value, &length))
        stream->body_bytes = (size_t)length;

    if (bytes_equal(name, BYTES(":method")))
        exchange->head_dropped |= !arena_copy(&exchange->head_arena, value, &stream->method);
    else if (bytes_equal(name, BYTES(":path")))
        exchange->head_dropped |= !arena_copy(&exchange->head_arena, value, &stream->target);
    else if (bytes_equal(name, BYTES(":authority")))
        exchange_add_header(exchange, BYTES("host"), value);
    else if (!bytes_has_prefix(name, BYTES(":")))
        exchange_add_header(exchange, name, value);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    struct exchange *exchange = exchange_at(stream);
    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (opens_request(frame))
        exchange_begin(exchange, stream->method, stream->target, stream->body_bytes);
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        exchange_end(exchange);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *data)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (exchange_at(stream))
        exchange_feed(stream->exchange, (struct bytes){bytes, size});
    if (stream) {
        stream->withheld_bytes += size;
        grant_window(stream);
    }
    return nghttp2_session_consume_connection(session, size);
}

static void stream_free(struct stream *stream)
{
    release_exchange(stream);
    LIST_REMOVE(stream, link);
    free(stream);
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t error, void *data)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        stream_free(stream);
    return 0;
}

static void on_input(struct connection *connection)
{
    struct http2 *self = connection->state;
    struct bytes input = socket_input(connection->socket);
    if (nghttp2_session_mem_recv(self->session, input.data, input.size) < 0 ||
        nghttp2_session_get_outbound_queue_size(self->session) > MAX_QUEUED_FRAMES) {
        connection_close(connection);
        return;
    }
    socket_consume(connection->socket, input.size);
    if (input.size >= 2 * SOCKET_READ_BYTES)
        socket_expect_much(connection->socket);
    flush(self);
}

static void wind_down(struct connection *connection)
{
    struct http2 *self = connection->state;
    nghttp2_submit_goaway(self->session, 0, nghttp2_session_get_last_proc_stream_id(self->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    flush(self);
}

static void dispose(struct connection *connection)
{
    struct http2 *self = connection->state;
    nghttp2_session_del(self->session);
    for (struct stream *stream = LIST_FIRST(&self->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_free(stream);
    }
    arena_release(&self->output_arena);
    free(self);
}

static bool open_session(struct http2 *self)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, EXCHANGE_MAX_HEAD_BYTES},
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    bool ok = !nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&option);
    if (ok) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        ok = !nghttp2_session_server_new2(&self->session, callbacks, self, option);
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return ok && !nghttp2_submit_settings(self->session, 0, settings, COUNT_OF(settings)) &&
           !nghttp2_session_set_local_window_size(self->session, 0, 0, CONNECTION_WINDOW_BYTES);
}

bool http2_start(struct connection *connection)
{
    static const struct wire_protocol protocol = {SESSION_BYTES, on_input, connection_close,
                                                  wind_down, dispose};
    struct http2 *self = malloc(sizeof *self);
    if (!self)
        return false;
    *self = (struct http2){connection, .output_arena = arena_with_limit(4 * WRITE_BYTES)};
    if (!open_session(self)) {
        nghttp2_session_del(self->session);
        free(self);
        return false;
    }
    connection->protocol = &protocol;
    connection->state = self;
    if (!connection->winding_down)
        connection->close_at_ns = 0;
    return true;
}
