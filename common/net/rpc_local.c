/* Attempts in memory. They pass the same checks and admission as those from a socket, and the
 * bytes are copied both ways, so that either side may give up without regard for the other. */
#include <inttypes.h>
#include <stdio.h>

#include "common/net/exchange.h"
#include "common/net/rpc_state.h"
#include "common/net/tenant.h"

static void send_body(struct exchange *exchange)
{
    const struct rpc_progress *progress = exchange->owner;
    exchange_feed(exchange, progress->body);
    exchange_end(exchange);
}

static bool take_answer(const struct answer *answer, struct rpc_call *call, struct err *err)
{
    if (answer->failure.code) {
        *err = answer->failure;
        return false;
    }
    struct bytes message = answer->pieces[1];
    uint8_t *copy = arena_alloc(call->arena, message.size);
    if (!copy)
        return arena_error(call->arena, err);
    if (message.size)
        memcpy(copy, message.data, message.size);
    call->reply_bytes = (struct bytes){copy, message.size};
    return true;
}

static void on_answer(struct exchange *exchange)
{
    struct rpc_progress *progress = exchange->owner;
    struct err err;
    bool ok = take_answer(&exchange->answer, progress->call, &err);
    exchange_release(exchange);
    rpc_attempt_done(progress, ok ? NULL : &err);
}

static const struct transport transport = {send_body, on_answer};

static void start(struct rpc_progress *progress)
{
    const struct rpc_call *call = progress->call;
    struct exchange *exchange = exchange_new(progress->peers->server, NULL, &transport, progress);
    if (!exchange) {
        rpc_attempt_done(progress, &(struct err){ERR_OVERLOADED, "out of memory; retry"});
        return;
    }
    progress->attempt = exchange;
    char timeout_ms[32];
    snprintf(timeout_ms, sizeof timeout_ms, "%" PRId64, rpc_attempt_left_ms(progress));
    exchange_add_header(exchange, BYTES("content-type"), BYTES("application/proto"));
    exchange_add_header(exchange, BYTES("connect-timeout-ms"), bytes_of(timeout_ms));
    if (call->tenant)
        exchange_add_header(exchange, BYTES(TENANT_HEADER), bytes_of(call->tenant));
    exchange_begin(exchange, BYTES("POST"), bytes_of(call->path), progress->body.size);
    exchange_demand(exchange);
    if (exchange->stage != STAGE_WAITING)
        send_body(exchange);
}

static void abandon(struct rpc_progress *progress)
{
    exchange_release(progress->attempt);
}

const struct carrier rpc_local_carrier = {start, abandon};
