/* socket.h: h2o's buffered sockets, which also do TLS. Only for the loop's thread. */
#pragma once

#include <h2o/socket.h>

#include "common/base/bytes.h"

/* Wraps a TCP handle and takes its `data`. After h2o_socket_close(), `on_closed` may free it. */
static inline h2o_socket_t *socket_wrap(uv_tcp_t *tcp, uv_close_cb on_closed, void *owner)
{
    /* h2o's cache of buffers has no way to be emptied, and malloc is as quick. */
    h2o_socket_buffer_prototype.allocator.max = 0;
    uv_tcp_nodelay(tcp, 1);
    h2o_socket_t *socket = h2o_uv_socket_create((uv_stream_t *)tcp, on_closed);
    socket->data = owner;
    return socket;
}

/* What was read and not yet consumed. */
static inline struct bytes socket_input(const h2o_socket_t *socket)
{
    return (struct bytes){(const uint8_t *)socket->input->bytes, socket->input->size};
}

static inline void socket_consume(h2o_socket_t *socket, size_t size)
{
    h2o_buffer_consume(&socket->input, size);
}

/* h2o reads 8 KiB at a time, which is many system calls for a body. */
static inline void socket_expect_much(h2o_socket_t *socket)
{
    if (socket->input->bytes == NULL)
        h2o_buffer_reserve(&socket->input, 48 * KIB);
}

static inline h2o_iovec_t socket_piece(struct bytes b)
{
    return h2o_iovec_init(b.data, b.size);
}
