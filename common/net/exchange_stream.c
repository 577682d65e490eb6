/* A body that goes to its route piece by piece.
 *
 * While a piece is on the pool the exchange is WAITING, so its transport holds the client back,
 * and what still comes gathers in `early`. That thread then owns the body and its arena. A refusal
 * or a release in that time takes effect when the piece returns. */
#include "common/net/connection.h"
#include "common/net/exchange.h"

static void piece_returned(void *data)
{
    struct exchange *exchange = data;
    struct buffer *body = &exchange->body;
    struct err *failure = &exchange->stream.failure;
    exchange->stream.handing = false;
    if (!exchange->owner || failure->code || exchange->stream.refusal.code) {
        exchange_refuse(exchange, 0, failure->code ? failure : &exchange->stream.refusal);
        return;
    }
    size_t taken_bytes = exchange->stream.handed_bytes;
    memmove(body->data, body->data + taken_bytes, body->size - taken_bytes);
    body->size -= taken_bytes;
    exchange_read_on(exchange);
}

static void take_pieces(void *data)
{
    struct exchange *exchange = data;
    struct request *request = &exchange->request;
    struct err *failure = &exchange->stream.failure;
    struct err err;
    for (size_t at = 0; !failure->code && at < exchange->stream.handed_bytes;
         at += ROUTE_PIECE_BYTES) {
        struct bytes piece = {exchange->body.data + at, ROUTE_PIECE_BYTES};
        if (!request_alive(request, &err) || !request->route->take_piece(request, piece, &err))
            *failure = err;
    }
    exchange->stream.back = (struct pool_task){piece_returned, exchange};
    loop_post(exchange->server->loop, &exchange->stream.back);
}

void exchange_hand_pieces(struct exchange *exchange)
{
    exchange->stream.handing = true;
    exchange->stream.handed_bytes = exchange->body.size / ROUTE_PIECE_BYTES * ROUTE_PIECE_BYTES;
    exchange->task = (struct pool_task){take_pieces, exchange, exchange->ticket.key};
    pool_post(exchange->mounted->mount.pool, &exchange->task);
}
