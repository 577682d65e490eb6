/* socket.h: a buffered stream, plain or under TLS. Only for its loop's thread.
 *
 * The owner embeds a `struct socket`, initialises `tcp` or `pipe`, and calls socket_open(). No
 * callback runs inside a call, and none but `on_closed` after socket_close(). */
#pragma once

#include <openssl/types.h>
#include <uv.h>

#include <h2o/memory.h>

#include "common/base/bytes.h"
#include "common/net/address.h"

#define SOCKET_MAX_PIECES 5
#define SOCKET_READ_BYTES (4 * KIB) /* The least that one read has room for. */

struct socket;
struct tls;

/* `error` is NULL on success. The end of the input counts as an error. */
typedef void (*socket_callback)(struct socket *socket, const char *error);

struct socket {
    union {
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    };
    void *data;          /* The owner's. */
    h2o_buffer_t *input; /* Decrypted. */
    SSL *ssl;            /* NULL while it is plain. */

    /* The rest is private. */
    void (*on_closed)(struct socket *socket);
    socket_callback on_read;
    socket_callback on_written;
    socket_callback on_secured;
    struct tls *offered; /* Until the first byte has come. */
    bool closed;
    bool tls_failed;

    uv_write_t write;
    bool in_flight;
    struct bytes pieces[SOCKET_MAX_PIECES]; /* What is still to be encrypted. */
    size_t piece_count;
    h2o_buffer_t *received; /* These three hold TLS records. */
    h2o_buffer_t *sealed;
    h2o_buffer_t *sending;
};

/* After socket_close(), `on_closed` may free the socket. */
void socket_open(struct socket *socket, void (*on_closed)(struct socket *socket), void *data);

/* Drops what is not yet written. May be repeated. */
void socket_close(struct socket *socket);

/* For a socket that was accepted: speaks TLS if the client begins with that. */
void socket_offer_tls(struct socket *socket, struct tls *tls);

/* For one that has connected: takes `ssl` and shakes hands. It is not reading when `on_secured`
 * runs, though input may have come. False if that cannot begin. */
bool socket_start_tls(struct socket *socket, SSL *ssl, socket_callback on_secured) MUST_USE;

/* `on_read` runs whenever bytes arrive, even if they add nothing to the input. NULL pauses. */
void socket_read(struct socket *socket, socket_callback on_read);

/* One write at a time, of at least one byte. The bytes stay valid until `on_written` or the
 * close. False if the socket is broken already; `on_written` then does not run. */
bool socket_write(struct socket *socket, const struct bytes *pieces, size_t count,
                  socket_callback on_written) MUST_USE;

/* Tells the other side that no more will be written. Not during a write. */
void socket_end_output(struct socket *socket);

/* Has the kernel give up on a peer that acknowledges nothing for that long. For a connected TCP
 * socket. */
void socket_watch_peer(struct socket *socket, unsigned silence_ms);

/* Roughly the memory that it holds, beside the struct. */
size_t socket_held_bytes(const struct socket *socket);

/* Binds "host:port", or every interface for ":port", and gives the listening descriptor. */
bool socket_listen(const char *address, int *fd, union address *bound, struct err *err) MUST_USE;

static inline bool socket_is_writing(const struct socket *socket)
{
    return socket->on_written != NULL;
}

/* Whether TLS itself has failed, as opposed to the connection. */
static inline bool socket_tls_failed(const struct socket *socket)
{
    return socket->tls_failed;
}

/* What was read and not yet consumed. */
static inline struct bytes socket_input(const struct socket *socket)
{
    return (struct bytes){(const uint8_t *)socket->input->bytes, socket->input->size};
}

static inline void socket_consume(struct socket *socket, size_t size)
{
    h2o_buffer_consume(&socket->input, size);
}

/* The usual reads of 8 KiB are many system calls for a body. */
static inline void socket_expect_much(struct socket *socket)
{
    if (socket->input->bytes == NULL)
        h2o_buffer_reserve(&socket->input, 48 * KIB);
}
