#include "common/net/exchange.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/units.h"
#include "common/net/connection.h"

#define EARLY_BYTES (8 * KIB)
#define FIRST_GUESS_BYTES (128 * KIB) /* For a body of unknown size. */
#define HEAD_ARENA_BYTES (512 * KIB)
#define ANSWER_ARENA_BYTES (128 * KIB)
#define OVERHEAD_BYTES (sizeof(struct exchange) + 8 * KIB) /* With the answer's first block. */

/* Most SDKs never retry, so waiting beats refusing for about as long as they wait. */
#define MAX_WAIT_NS (8 * NS_PER_SECOND)

/* The pace that a body must keep while others wait for its memory, and an answer always. */
#define PACE_GRACE_NS (2 * NS_PER_SECOND)
#define LEAST_GRACE_NS (250 * NS_PER_MS) /* A long round trip. */
#define BODY_NS_PER_BYTE (NS_PER_SECOND / (int64_t)(64 * KIB))
#define ANSWER_NS_PER_BYTE (NS_PER_SECOND / (int64_t)(32 * KIB))

static void set_stage(struct exchange *exchange, enum stage stage)
{
    if (exchange->stage == STAGE_WAITING || stage == STAGE_WAITING)
        metric_add(&server_metrics[SERVER_WAITING], stage == STAGE_WAITING ? 1 : -1, NULL);
    exchange->stage = stage;
    exchange->entered_ns = exchange->progress_ns = clock_monotonic_ns();
    if (stage > STAGE_EARLY && exchange->connection && !exchange->busy) {
        exchange->busy = true;
        connection_add_busy(exchange->connection);
    }
}

struct exchange *exchange_new(struct server *server, struct connection *connection,
                              const struct transport *transport, void *owner)
{
    /* Calls in memory are not charged: a crowd of clients must not stop the work that would
     * answer them, and their callers are bounded already. */
    struct budget *budget = connection ? server->config.budget : NULL;
    if (!budget_take(budget, OVERHEAD_BYTES))
        return NULL;
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        budget_give(budget, OVERHEAD_BYTES);
        return NULL;
    }
    *exchange = (struct exchange){
        .request = {.arena = &exchange->body_arena, .method = "", .deadline_ns = INT64_MAX},
        .server = server,
        .transport = transport,
        .owner = owner,
        .connection = connection,
        .head_arena = arena_with_budget(budget, HEAD_ARENA_BYTES),
        .answer_arena = arena_with_limit(ANSWER_ARENA_BYTES),
        .early = {&exchange->head_arena},
        .body = {&exchange->body_arena},
    };
    set_stage(exchange, STAGE_HEAD);
    exchange->request.started_ns = exchange->entered_ns;
    exchange->request.peer =
        connection ? arena_string(&exchange->head_arena, bytes_of(connection->peer)) : "local";
    exchange->head_dropped = !exchange->request.peer;
    TAILQ_INSERT_TAIL(&server->exchanges, exchange, link);
    server_watch(server);
    return exchange;
}

static void exchange_free(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct mounted *mounted = exchange->mounted;
    set_stage(exchange, STAGE_ANSWERED);
    if (mounted) {
        gate_leave(&mounted->gate, &exchange->ticket);
        mounted->open_requests--;
        if (gate_has_waiters(&mounted->gate))
            server_admit_soon(server);
    }
    if (exchange->in_crowd)
        crowd_leave(&server->crowd, exchange->ticket.key);
    arena_release(&exchange->body_arena);
    arena_release(&exchange->answer_arena);
    arena_release(&exchange->head_arena);
    budget_give(exchange->head_arena.budget, OVERHEAD_BYTES);
    TAILQ_REMOVE(&server->exchanges, exchange, link);
    free(exchange);
}

void exchange_release(struct exchange *exchange)
{
    if (exchange->busy)
        connection_remove_busy(exchange->connection,
                               exchange->stage == STAGE_ANSWERED &&
                                   exchange->answer.failure.code == ERR_OVERLOADED);
    exchange->connection = NULL;
    exchange->owner = NULL;
    if (exchange->stream.handing)
        err_format(&exchange->stream.refusal, ERR_CANCELED, "the client went away");
    if (exchange->stage == STAGE_HANDLING || exchange->stream.handing)
        exchange->request.canceled = true;
    else
        exchange_free(exchange);
}

void exchange_add_header(struct exchange *exchange, struct bytes name, struct bytes value)
{
    exchange->head_bytes += name.size + value.size;
    if (exchange->head_bytes > EXCHANGE_MAX_HEAD_BYTES ||
        exchange->headers.count > EXCHANGE_MAX_HEADERS)
        return;
    struct arena *arena = &exchange->head_arena;
    char *lower = arena_string(arena, name);
    for (size_t i = 0; lower && i < name.size; i++)
        lower[i] = (char)tolower(name.data[i]);
    struct header header = {{(const uint8_t *)lower, name.size}};
    if (!lower || !arena_copy(arena, bytes_trim(value), &header.value) ||
        !VEC_PUSH(arena, &exchange->headers, header))
        exchange->head_dropped = true;
}

static void fail_before_handler(struct exchange *exchange, int http_status, const struct err *err)
{
    if (exchange->mounted && exchange->mounted->mount.on_refusal)
        exchange->mounted->mount.on_refusal(&exchange->request, err);
    request_fail_with_status(&exchange->request, http_status, err);
}

void exchange_refuse(struct exchange *exchange, int http_status, const struct err *err)
{
    if (exchange->stage >= STAGE_HANDLING)
        return;
    if (exchange->stream.handing) {
        exchange->stream.refusal = *err;
        return;
    }
    set_stage(exchange, STAGE_HANDLING);
    if (exchange->mounted)
        gate_leave(&exchange->mounted->gate, &exchange->ticket);
    arena_release(&exchange->body_arena);
    fail_before_handler(exchange, http_status, err);
}

static void refuse_too_large(struct exchange *exchange)
{
    struct err err;
    exchange_too_large(exchange, "the request's body", &err);
    exchange_refuse(exchange, 0, &err);
}

static void refuse_overloaded(struct exchange *exchange, const char *why)
{
    struct err err;
    err_format(&err, ERR_OVERLOADED, "%s; retry, or raise --memory-limit", why);
    exchange_refuse(exchange, 0, &err);
}

static size_t wire_limit(const struct exchange *exchange)
{
    return exchange->limit_bytes + (exchange_is_framed(exchange) ? GRPC_PREFIX_BYTES : 0);
}

/* Calls in memory hold none of the server's memory, and /ready answers whoever crowds it. */
static bool has_share(const struct exchange *exchange)
{
    return exchange->connection && exchange->request.tenant;
}

/* Refuses the request if its tenant has too many open. */
static bool check_share(struct exchange *exchange)
{
    const struct server *server = exchange->server;
    if (!has_share(exchange) ||
        crowd_has_room(&server->crowd, server->config.budget, exchange->ticket.key))
        return true;
    metric_add(&server_metrics[SERVER_EVICTIONS], 1, METRIC_LABELS("tenant_share"));
    refuse_overloaded(exchange, "this tenant has too many requests open");
    return false;
}

void exchange_begin(struct exchange *exchange, struct bytes method, struct bytes target,
                    size_t body_bytes)
{
    if (exchange->stage != STAGE_HEAD)
        return;
    struct err err;
    int http_status = 0;
    exchange->announced_bytes = body_bytes;
    if (!exchange_read_head(exchange, method, target, &http_status, &err)) {
        exchange_refuse(exchange, http_status, &err);
    } else if (body_bytes != EXCHANGE_UNKNOWN_SIZE && body_bytes > wire_limit(exchange)) {
        refuse_too_large(exchange);
    } else {
        exchange->ticket.key = hash_bytes(bytes_of(exchange->request.tenant), hash_table_seed);
        if (check_share(exchange))
            set_stage(exchange, STAGE_EARLY);
    }
}

static void run_handler(void *data)
{
    struct exchange *exchange = data;
    struct request *request = &exchange->request;
    struct err err;
    if (request_alive(request, &err) && exchange_decode_body(exchange, &err)) {
        audit_start(exchange);
        request->route->handle(request);
    } else {
        fail_before_handler(exchange, 0, &err);
    }
}

static void dispatch(struct exchange *exchange)
{
    struct pool *pool = exchange->mounted->mount.pool;
    struct err err;
    set_stage(exchange, STAGE_HANDLING);
    exchange->request.queued_ns = exchange->entered_ns;
    exchange->task = (struct pool_task){run_handler, exchange, exchange->ticket.key};
    if (!pool)
        run_handler(exchange);
    else if (!pool_offer(pool, &exchange->task, &err))
        fail_before_handler(exchange, 0, &err);
}

/* Exactly, because doubling would hold memory that the gate did not grant. */
static bool reserve_body(struct exchange *exchange, size_t capacity)
{
    struct buffer *body = &exchange->body;
    uint8_t *data = arena_grow(body->arena, body->data, body->capacity, capacity);
    if (data) {
        body->data = data;
        body->capacity = capacity;
    }
    return data != NULL;
}

static bool admit_inflation(struct exchange *exchange)
{
    const struct budget *budget = exchange->body_arena.budget;
    if (budget && budget->limit_bytes - budget_used(budget) < exchange->ticket.size_bytes)
        return false;
    gate_pass(&exchange->mounted->gate, &exchange->ticket);
    dispatch(exchange);
    return true;
}

static bool hand_over_pieces(struct exchange *exchange)
{
    if (exchange->stage != STAGE_READING || !exchange->request.route->take_piece ||
        exchange->body.size < ROUTE_PIECE_BYTES)
        return false;
    set_stage(exchange, STAGE_WAITING);
    exchange_hand_pieces(exchange);
    return true;
}

/* A compressed body queues a second time, for the size that it will have. */
static void on_body_whole(struct exchange *exchange)
{
    if (hand_over_pieces(exchange))
        return;
    struct gate *gate = &exchange->mounted->gate;
    size_t inflated_bytes = exchange_guess_inflated_size(exchange);
    if (inflated_bytes <= exchange->ticket.size_bytes) {
        dispatch(exchange);
        return;
    }
    gate_rejoin(gate, &exchange->ticket, inflated_bytes);
    if (gate_next(gate) != &exchange->ticket || !admit_inflation(exchange))
        set_stage(exchange, STAGE_WAITING);
}

/* For the waiter whose turn it is. False if the budget has no room yet. */
static bool admit(struct exchange *exchange)
{
    if (exchange->ticket.returning)
        return admit_inflation(exchange);
    if (!reserve_body(exchange, exchange->ticket.size_bytes))
        return false;
    gate_pass(&exchange->mounted->gate, &exchange->ticket);
    set_stage(exchange, STAGE_READING);
    buffer_append(&exchange->body, buffer_bytes(&exchange->early));
    arena_discard(&exchange->head_arena, exchange->early.data, exchange->early.capacity);
    exchange->early = (struct buffer){&exchange->head_arena};
    if (exchange->ended)
        on_body_whole(exchange);
    return true;
}

/* The size to reserve. `more` is what has come after exchange->early. */
static size_t expected_bytes(const struct exchange *exchange, struct bytes more)
{
    if (exchange->ended)
        return exchange->received_bytes;
    if (exchange->request.route->take_piece)
        return MIN(MIN(exchange->announced_bytes, wire_limit(exchange)), 2 * ROUTE_PIECE_BYTES);
    if (exchange->announced_bytes != EXCHANGE_UNKNOWN_SIZE)
        return exchange->announced_bytes;
    struct bytes start = exchange->early.size ? buffer_bytes(&exchange->early) : more;
    size_t guess = exchange_is_framed(exchange) && start.size >= GRPC_PREFIX_BYTES
                       ? GRPC_PREFIX_BYTES + grpc_stated_size(start.data)
                       : MIN(FIRST_GUESS_BYTES, wire_limit(exchange));
    return MAX(guess, exchange->received_bytes);
}

static void ask_for_memory(struct exchange *exchange, struct bytes more)
{
    struct gate *gate = &exchange->mounted->gate;
    exchange->ticket.size_bytes = expected_bytes(exchange, more);
    if (exchange->ticket.size_bytes > wire_limit(exchange)) {
        refuse_too_large(exchange);
        return;
    }
    if (!check_share(exchange))
        return;
    exchange->in_crowd = has_share(exchange);
    if (exchange->in_crowd)
        crowd_join(&exchange->server->crowd, exchange->ticket.key);
    if (exchange->ticket.size_bytes == 0 && exchange->ended) {
        dispatch(exchange);
    } else {
        gate_join(gate, &exchange->ticket);
        if (gate_next(gate) != &exchange->ticket || !admit(exchange))
            set_stage(exchange, STAGE_WAITING);
    }
}

void exchange_demand(struct exchange *exchange)
{
    if (exchange->stage == STAGE_EARLY && exchange->announced_bytes)
        ask_for_memory(exchange, (struct bytes){0});
}

void exchange_admit_waiting(struct mounted *mounted)
{
    for (struct ticket *ticket; (ticket = gate_next(&mounted->gate));) {
        struct exchange *exchange = CONTAINER_OF(ticket, struct exchange, ticket);
        if (!admit(exchange))
            return;
        exchange->transport->resume(exchange);
    }
}

static void keep_early(struct exchange *exchange, struct bytes data)
{
    buffer_append(&exchange->early, data);
    if (exchange->early.failed)
        refuse_overloaded(exchange, "too many requests are open");
    else if (exchange->stage == STAGE_WAITING && !exchange->stream.handing)
        exchange->ticket.size_bytes = MAX(exchange->ticket.size_bytes, exchange->early.size);
}

static void keep(struct exchange *exchange, struct bytes data)
{
    struct buffer *body = &exchange->body;
    if (body->size + data.size > body->capacity) {
        size_t capacity = MIN((body->size + data.size) / 2 * 3 + 1, wire_limit(exchange));
        if (!reserve_body(exchange, capacity)) {
            refuse_overloaded(exchange, "memory is in use by other requests");
            return;
        }
        gate_enlarge(&exchange->mounted->gate, &exchange->ticket, capacity);
    }
    buffer_append(body, data);
}

void exchange_read_on(struct exchange *exchange)
{
    set_stage(exchange, STAGE_READING);
    keep(exchange, buffer_bytes(&exchange->early));
    exchange->early.size = 0;
    if (exchange->stage == STAGE_READING && exchange->ended)
        on_body_whole(exchange);
    else if (!hand_over_pieces(exchange))
        exchange->transport->resume(exchange);
}

static bool has_whole_message(const struct exchange *exchange)
{
    const struct buffer *held =
        exchange->stage == STAGE_READING ? &exchange->body : &exchange->early;
    return exchange->stage < STAGE_HANDLING && exchange_is_framed(exchange) &&
           held->size >= GRPC_PREFIX_BYTES &&
           held->size - GRPC_PREFIX_BYTES >= grpc_stated_size(held->data);
}

void exchange_feed(struct exchange *exchange, struct bytes data)
{
    if (exchange->stage >= STAGE_HANDLING || exchange->ended || !data.size)
        return;
    exchange->progress_ns = clock_monotonic_ns();
    exchange->received_bytes += data.size;
    if (exchange->received_bytes > wire_limit(exchange))
        refuse_too_large(exchange);
    if (exchange->stage == STAGE_EARLY && exchange->received_bytes >= EARLY_BYTES)
        ask_for_memory(exchange, data);
    if (exchange->stage == STAGE_READING)
        keep(exchange, data);
    else if (exchange->stage < STAGE_READING)
        keep_early(exchange, data);
    hand_over_pieces(exchange);
    if (has_whole_message(exchange) && exchange->request.route->answers_first_message)
        exchange_end(exchange);
}

void exchange_end(struct exchange *exchange)
{
    exchange->ended = true;
    if (exchange->stage == STAGE_EARLY)
        ask_for_memory(exchange, (struct bytes){0});
    else if (exchange->stage == STAGE_READING)
        on_body_whole(exchange);
}

static void deliver_answer(void *data)
{
    struct exchange *exchange = data;
    const struct request *request = &exchange->request;
    const char *route = request->route ? request->route->path : "other";
    set_stage(exchange, STAGE_ANSWERED);
    audit_end(exchange);
    metric_add(&server_metrics[SERVER_REQUESTS], 1,
               METRIC_LABELS(route, err_code_name(exchange->answer.failure.code)));
    metric_observe(&server_metrics[SERVER_REQUEST_SECONDS],
                   (double)(exchange->entered_ns - request->started_ns) / (double)NS_PER_SECOND,
                   METRIC_LABELS(route));
    /* A client that is slow to read its answer does not keep others at the gate. */
    if (exchange->mounted)
        gate_leave(&exchange->mounted->gate, &exchange->ticket);
    if (exchange->owner)
        exchange->transport->send(exchange);
    else
        exchange_free(exchange);
}

void exchange_post_answer(struct exchange *exchange)
{
    exchange->task = (struct pool_task){deliver_answer, exchange};
    loop_post(exchange->server->loop, &exchange->task);
}

static void check_body_pace(struct exchange *exchange, int64_t now_ns)
{
    int64_t timeout_ns = exchange->server->config.client_timeout_ns;
    /* Time in the queue uses up the grace, or each stalled sender in it would cost the others the
     * whole of it. A live one has filled the socket's buffers meanwhile, and starts at speed. */
    int64_t waited_ns = exchange->entered_ns - exchange->request.started_ns;
    int64_t allowed_ns = MAX(PACE_GRACE_NS - waited_ns, LEAST_GRACE_NS) +
                         (int64_t)exchange->received_bytes * BODY_NS_PER_BYTE;
    if (exchange->stream.handed_bytes) /* Each piece starts the clock afresh. */
        allowed_ns = PACE_GRACE_NS + (int64_t)exchange->body.size * BODY_NS_PER_BYTE;
    /* The first bytes get one period in all, since a trickle of them cannot be evicted otherwise.
     */
    int64_t since_ns =
        exchange->stage == STAGE_READING ? exchange->progress_ns : exchange->entered_ns;
    if (now_ns - since_ns > timeout_ns) {
        struct err err;
        err_format(&err, ERR_TIMEOUT, "the request stalled for %s; see --client-timeout",
                   DURATION_TEXT(timeout_ns));
        metric_add(&server_metrics[SERVER_EVICTIONS], 1, METRIC_LABELS("stalled_body"));
        exchange_refuse(exchange, 408, &err);
    } else if (exchange->stage == STAGE_READING && now_ns - exchange->entered_ns > allowed_ns &&
               gate_has_waiters(&exchange->mounted->gate)) {
        metric_add(&server_metrics[SERVER_EVICTIONS], 1, METRIC_LABELS("slow_body"));
        refuse_overloaded(exchange, "the body came too slowly while others waited for its memory");
    }
}

void exchange_check_clock(struct exchange *exchange, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - exchange->entered_ns;
    struct err err;
    if (exchange->stage == STAGE_ANSWERED) {
        int64_t allowed_ns = exchange->server->config.client_timeout_ns +
                             (int64_t)answer_size(&exchange->answer) * ANSWER_NS_PER_BYTE;
        if (exchange->connection && elapsed_ns > allowed_ns)
            connection_evict(exchange->connection, "slow_reader");
    } else if (exchange->stage == STAGE_HANDLING || exchange->stream.handing) {
        if (now_ns >= exchange->request.deadline_ns)
            exchange->request.canceled = true;
    } else if (!request_alive(&exchange->request, &err)) {
        exchange_refuse(exchange, 0, &err);
    } else if (exchange->stage != STAGE_WAITING) {
        check_body_pace(exchange, now_ns);
    } else if (elapsed_ns > MAX_WAIT_NS) {
        refuse_overloaded(exchange, "memory stayed in use by other requests");
    }
}
