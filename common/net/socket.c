/* OpenSSL never sees the descriptor. Each read is decrypted whole, so no plain text waits inside
 * it while reading is paused, and a write is encrypted a slice at a time, so that a large answer
 * is not held twice.
 *
 * h2o's sockets are not used: their TLS encrypts a whole write at once, sends no alerts, and
 * cannot tell how the other side was authenticated. */
#include "common/net/socket.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "common/net/tls.h"

#define BACKLOG 4096
#define KEEPALIVE_SECONDS 15

#define TLS_HANDSHAKE_RECORD 0x16
#define RECORD_BYTES (16 * KIB)
#define SLICE_BYTES (2 * RECORD_BYTES)
#define MAX_SEALED_BYTES                                                    \
    (8 * SLICE_BYTES) /* Beyond it the peer provokes alerts and reads none. \
                       */
#define TLS_RESTING_BYTES (20 * KIB)
#define TLS_WORKING_BYTES (64 * KIB) /* With the buffers of a handshake, or of half a record. */
#define TLS_HELLO_BYTES (176 * KIB)  /* What OpenSSL reserves for the longest ClientHello. */

/* With no cache of buffers, which would have no way to be emptied. malloc is as quick. */
static h2o_buffer_prototype_t prototype = {{0}, {2 * SOCKET_READ_BYTES}, NULL};

static const char ended[] = "the connection was closed";

static void append(h2o_buffer_t **buffer, const char *data, size_t size)
{
    memcpy(h2o_buffer_reserve(buffer, size).base, data, size);
    (*buffer)->size += size;
}

static void clear(h2o_buffer_t **buffer)
{
    h2o_buffer_dispose(buffer);
    h2o_buffer_init(buffer, &prototype);
}

static int records_read(BIO *bio, char *out, int room)
{
    struct socket *self = BIO_get_data(bio);
    size_t size = MIN((size_t)room, self->received->size);
    BIO_clear_retry_flags(bio);
    if (!size) {
        BIO_set_retry_read(bio);
        return -1;
    }
    memcpy(out, self->received->bytes, size);
    h2o_buffer_consume(&self->received, size);
    return (int)size;
}

static int records_write(BIO *bio, const char *data, int size)
{
    struct socket *self = BIO_get_data(bio);
    if (self->sealed->size > MAX_SEALED_BYTES)
        return -1;
    append(&self->sealed, data, (size_t)size);
    return size;
}

static long records_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *records_method;

static void make_records_method(void)
{
    records_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket");
    if (!records_method)
        return;
    BIO_meth_set_read(records_method, records_read);
    BIO_meth_set_write(records_method, records_write);
    BIO_meth_set_ctrl(records_method, records_control);
}

/* Takes `ssl`, which may be NULL. */
static bool attach_tls(struct socket *self, SSL *ssl)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_records_method);
    BIO *bio = ssl && records_method ? BIO_new(records_method) : NULL;
    if (!bio) {
        SSL_free(ssl);
        return false;
    }
    BIO_set_data(bio, self);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    self->ssl = ssl;
    return true;
}

/* Why a call of OpenSSL's gave `result`, or NULL if it only lacks input. */
static const char *tls_failure(struct socket *self, int result)
{
    int kind = SSL_get_error(self->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return NULL;
    if (kind == SSL_ERROR_ZERO_RETURN)
        return ended;
    self->tls_failed = true;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "TLS failed";
}

void socket_open(struct socket *socket, void (*on_closed)(struct socket *socket), void *data)
{
    socket->data = data;
    socket->on_closed = on_closed;
    h2o_buffer_init(&socket->input, &prototype);
    socket->received = socket->sealed = socket->sending = socket->input;
    if (socket->stream.type == UV_TCP)
        uv_tcp_nodelay(&socket->tcp, 1);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct socket *self = CONTAINER_OF(handle, struct socket, stream);
    SSL_free(self->ssl);
    h2o_buffer_dispose(&self->input);
    h2o_buffer_dispose(&self->received);
    h2o_buffer_dispose(&self->sealed);
    h2o_buffer_dispose(&self->sending);
    self->on_closed(self);
}

/* Sends TLS's goodbye, or the alert that says what went wrong, if that takes no waiting. */
static void say_last_words(struct socket *self)
{
    if (!self->ssl || self->in_flight)
        return;
    if (!self->tls_failed && SSL_is_init_finished(self->ssl) &&
        !(SSL_get_shutdown(self->ssl) & SSL_SENT_SHUTDOWN))
        SSL_shutdown(self->ssl);
    ERR_clear_error();
    if (self->sealed->size)
        uv_try_write(&self->stream, &(uv_buf_t){self->sealed->bytes, self->sealed->size}, 1);
    clear(&self->sealed);
}

void socket_close(struct socket *socket)
{
    if (socket->closed)
        return;
    socket->closed = true;
    say_last_words(socket);
    uv_close((uv_handle_t *)&socket->stream, on_handle_closed);
}

static int descriptor_of(const struct socket *self)
{
    uv_os_fd_t fd = -1;
    uv_fileno((const uv_handle_t *)&self->stream, &fd);
    return fd;
}

void socket_end_output(struct socket *socket)
{
    say_last_words(socket);
    shutdown(descriptor_of(socket), SHUT_WR);
}

void socket_watch_peer(struct socket *socket, unsigned silence_ms)
{
    uv_tcp_keepalive(&socket->tcp, 1, KEEPALIVE_SECONDS);
    setsockopt(descriptor_of(socket), IPPROTO_TCP, TCP_USER_TIMEOUT, &silence_ms,
               sizeof silence_ms);
}

static bool seal_slice(struct socket *self)
{
    ERR_clear_error();
    while (self->piece_count && self->sealed->size < SLICE_BYTES) {
        struct bytes *piece = self->pieces;
        size_t size = MIN(piece->size, RECORD_BYTES);
        if (size && SSL_write(self->ssl, piece->data, (int)size) <= 0) {
            self->tls_failed = true;
            return false;
        }
        *piece = bytes_slice(*piece, size, SIZE_MAX);
        if (!piece->size)
            memmove(piece, piece + 1, --self->piece_count * sizeof *piece);
    }
    return true;
}

static void on_sent(uv_write_t *write, int status);

/* Sends the next records, unless some are on their way. */
static bool send_records(struct socket *self)
{
    if (self->in_flight)
        return true;
    if (!seal_slice(self))
        return false;
    if (!self->sealed->size)
        return true;
    self->sending = self->sealed;
    h2o_buffer_init(&self->sealed, &prototype);
    uv_buf_t records = {self->sending->bytes, self->sending->size};
    self->in_flight = uv_write(&self->write, &self->stream, &records, 1, on_sent) == 0;
    if (!self->in_flight)
        clear(&self->sending);
    return self->in_flight;
}

static void on_sent(uv_write_t *write, int status)
{
    struct socket *self = CONTAINER_OF(write, struct socket, write);
    if (self->closed)
        return;
    self->in_flight = false;
    clear(&self->sending);
    bool ok = status == 0 && (!self->ssl || send_records(self));
    socket_callback on_written = self->on_written;
    if (self->in_flight || !on_written)
        return;
    self->on_written = NULL;
    self->piece_count = 0;
    on_written(self, ok ? NULL : "the connection was lost");
}

bool socket_write(struct socket *socket, const struct bytes *pieces, size_t count,
                  socket_callback on_written)
{
    assert(!socket->on_written && count <= SOCKET_MAX_PIECES);
    bool ok;
    if (socket->ssl) {
        memcpy(socket->pieces, pieces, count * sizeof *pieces);
        socket->piece_count = count;
        ok = send_records(socket);
    } else {
        uv_buf_t buffers[SOCKET_MAX_PIECES];
        unsigned used = 0;
        for (size_t i = 0; i < count; i++)
            if (pieces[i].size)
                buffers[used++] = (uv_buf_t){(char *)pieces[i].data, pieces[i].size};
        ok = uv_write(&socket->write, &socket->stream, buffers, used, on_sent) == 0;
    }
    if (ok)
        socket->on_written = on_written;
    else
        socket->piece_count = 0;
    return ok;
}

/* Moves all that was received through OpenSSL, the handshake included. */
static const char *open_records(struct socket *self)
{
    int size;
    ERR_clear_error();
    for (char text[RECORD_BYTES]; (size = SSL_read(self->ssl, text, sizeof text)) > 0;)
        append(&self->input, text, (size_t)size);
    const char *error = tls_failure(self, size);
    clear(&self->received);
    /* A failed write shows as a failed read, so the result is of no use. */
    if (!error && self->sealed->size)
        send_records(self);
    return error;
}

static bool peer_has_left(const struct socket *self)
{
    return poll(&(struct pollfd){descriptor_of(self), POLLRDHUP}, 1, 0) > 0;
}

static const char *take_in(struct socket *self, size_t size)
{
    if (self->ssl) {
        self->received->size += size;
        return open_records(self);
    }
    self->input->size += size;
    struct tls *offered = self->offered;
    if (!offered || !size)
        return NULL;
    self->offered = NULL;
    if (self->input->bytes[0] != TLS_HANDSHAKE_RECORD)
        return NULL;
    self->received = self->input;
    h2o_buffer_init(&self->input, &prototype);
    /* A server that is short of CPU would otherwise spend it all on handshakes with clients that
     * have given up, and never reach those that still wait. */
    if (peer_has_left(self))
        return ended;
    return attach_tls(self, tls_accept(offered)) ? open_records(self) : "out of memory";
}

static void on_room_wanted(uv_handle_t *handle, size_t suggested, uv_buf_t *out)
{
    struct socket *self = CONTAINER_OF(handle, struct socket, stream);
    h2o_iovec_t room = self->ssl ? h2o_buffer_reserve(&self->received, SLICE_BYTES)
                                 : h2o_buffer_reserve(&self->input, SOCKET_READ_BYTES);
    *out = (uv_buf_t){room.base, room.len};
}

static void on_bytes(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    struct socket *self = CONTAINER_OF(stream, struct socket, stream);
    size_t had_bytes = self->input->size;
    const char *error = size >= 0        ? take_in(self, (size_t)size)
                        : size == UV_EOF ? ended
                                         : uv_strerror((int)size);
    socket_callback on_secured = self->on_secured;
    if (on_secured) {
        if (!error && !SSL_is_init_finished(self->ssl))
            return;
        self->on_secured = NULL;
        uv_read_stop(stream);
        on_secured(self, error);
        return;
    }
    /* One read may bring both the last bytes and TLS's goodbye. */
    if (!error || self->input->size > had_bytes)
        self->on_read(self, NULL);
    if (error && !self->closed && self->on_read)
        self->on_read(self, error);
}

void socket_read(struct socket *socket, socket_callback on_read)
{
    if (on_read && !socket->on_read)
        uv_read_start(&socket->stream, on_room_wanted, on_bytes);
    else if (!on_read && socket->on_read)
        uv_read_stop(&socket->stream);
    socket->on_read = on_read;
}

void socket_offer_tls(struct socket *socket, struct tls *tls)
{
    socket->offered = tls;
}

bool socket_start_tls(struct socket *socket, SSL *ssl, socket_callback on_secured)
{
    socket->on_secured = on_secured;
    return attach_tls(socket, ssl) && !open_records(socket) &&
           uv_read_start(&socket->stream, on_room_wanted, on_bytes) == 0;
}

size_t socket_held_bytes(const struct socket *socket)
{
    size_t held_bytes = socket->input->bytes ? socket->input->capacity : 0;
    if (!socket->ssl)
        return held_bytes;
    bool within_hello = SSL_get_state(socket->ssl) == TLS_ST_SR_CLNT_HELLO;
    /* "RB" is OpenSSL's word for having read a record's head and not yet its body. */
    bool resting = SSL_is_init_finished(socket->ssl) && !SSL_has_pending(socket->ssl) &&
                   strcmp(SSL_rstate_string(socket->ssl), "RB") != 0;
    return held_bytes + (resting ? TLS_RESTING_BYTES : TLS_WORKING_BYTES) + socket->sealed->size +
           (within_hello ? TLS_HELLO_BYTES : 0);
}

/* Returns the socket, or -1 with errno. */
static int listen_at(union address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    socklen_t size = address_size(address);
    if (bind(fd, &address->any, size) == 0 && listen(fd, BACKLOG) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

bool socket_listen(const char *address, int *fd, union address *bound, struct err *err)
{
    struct host_port wanted;
    if (!address_split(address, &wanted, err))
        return false;
    bool everywhere = !wanted.host[0];
    if (everywhere)
        strcpy(wanted.host, "::");
    size_t count;
    if (!address_from_numeric(&wanted, bound) && !address_resolve(&wanted, bound, 1, &count, err))
        return false;

    *fd = listen_at(bound);
    if (*fd < 0 && everywhere && errno == EAFNOSUPPORT) {
        bound->v4 = (struct sockaddr_in){AF_INET, htons(wanted.port)};
        *fd = listen_at(bound);
    }
    return *fd >= 0 || err_set(err, ERR_IO, "cannot listen on %s: %s", address, strerror(errno));
}
