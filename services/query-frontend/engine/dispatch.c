#include "services/query-frontend/engine/dispatch.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/units.h"
#include "common/base/wait.h"
#include "common/net/message.h"
#include "common/profile/paths.h"

#define RUN_PATH "/flarestack.backend.v1.BackendService/Run"
#define RUN_VERSION 1

#define MAX_FLIGHTS 32
#define MAX_BACKENDS 32 /* More are used too, but allow no more units at once. */
#define POLL_NS (20 * NS_PER_MS)

/* How often each backend is tried: with the pauses between rounds, for about two seconds. */
#define ROUNDS 12

struct dispatch;

/* One unit on its way. */
struct flight {
    struct dispatch *dispatch;
    struct plan_unit unit;
    struct arena arena;
    struct rpc_call call;
    bool landed;    /* Under the mutex, as is */
    struct err err; /* this, whose code is ERR_NONE after a success. */
};

struct dispatch {
    struct ask *ask;
    struct plan *plan;
    struct answer *answer;
    struct plan_units waiting;
    size_t backend_count;
    bool flight_starved; /* The frontend had no memory for a call. */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct flight *flights[MAX_FLIGHTS];
    size_t flight_count;
};

bool answer_reset(struct answer *answer, const struct ask *ask)
{
    arena_release(&answer->arena);
    answer->covered = (struct coverage){.arena = &answer->arena};
    answer->panel.pod_count = answer->panel.dropped_bits = 0;
    if (ask->query.kind == BACKEND__KIND__KIND_TREE)
        return tree_builder_init(&answer->tree, &answer->arena);
    if (ask->query.kind == BACKEND__KIND__KIND_STACKS)
        return stack_builder_init(&answer->stacks, &answer->arena);
    return cell_table_init(&answer->cells, &answer->arena);
}

static bool merge_answer(struct answer *answer, const struct ask *ask,
                         const Backend__RunResponse *response, struct err *err)
{
    if (response->n_covered % 2)
        return answer_malformed(err);
    for (size_t i = 0; i < response->n_covered; i += 2)
        if (!coverage_add(&answer->covered,
                          (struct time_range){response->covered[i], response->covered[i + 1]}))
            return arena_error(&answer->arena, err);

    struct bytes encoded = {response->answer.data, response->answer.len};
    if (ask->query.kind == BACKEND__KIND__KIND_TREE)
        return tree_builder_merge(&answer->tree, encoded, err);
    if (ask->query.kind == BACKEND__KIND__KIND_STACKS)
        return stack_builder_merge(&answer->stacks, encoded, err);
    if (ask->query.kind == BACKEND__KIND__KIND_PANEL)
        return panel_merge(&answer->panel, encoded, err);
    struct grid grid = ask_grid(ask);
    return cell_table_merge(&answer->cells, encoded, (uint32_t)grid_step_count(&grid), err);
}

static void add_stats(struct query_stats *to, const Backend__Stats *from)
{
    to->units++;
    if (!from)
        return;
    to->datasets += from->datasets;
    to->rows += from->rows;
    to->sums += from->sums;
    to->summed_rows += from->summed_rows;
    to->samples += from->samples;
    to->duplicates += from->duplicates;
    to->bytes += from->bytes;
    to->bucket_bytes += from->bucket_bytes;
    to->bucket_reads += from->bucket_reads;
    to->sampled |= from->sampled;
    to->profilers |= from->profilers;
    if (from->kind <= TYPE_SNAPSHOT)
        to->kind = MAX(to->kind, (enum type_kind)from->kind);
}

static void flight_on_done(struct rpc_call *call, const struct err *err)
{
    struct flight *flight = call->data;
    struct dispatch *d = flight->dispatch;
    pthread_mutex_lock(&d->mutex);
    if (err)
        flight->err = *err;
    flight->landed = true;
    pthread_cond_signal(&d->changed);
    pthread_mutex_unlock(&d->mutex);
}

static void flight_free(struct flight *flight)
{
    arena_release(&flight->arena);
    free(flight);
}

static bool launch(struct dispatch *d, struct plan_unit unit, struct err *err)
{
    struct ask *ask = d->ask;
    SCOPED_ARENA struct arena scratch = arena_child(d->plan->arena);
    Backend__RunRequest request = BACKEND__RUN_REQUEST__INIT;
    request.version = RUN_VERSION;
    request.query = &ask->query;
    if (!plan_describe(d->plan, &unit, &scratch, &request))
        return arena_error(&scratch, err);
    struct flight *flight = calloc(1, sizeof *flight);
    if (!flight)
        return err_set(err, ERR_OVERLOADED, "out of memory");

    int64_t left_ms = (ask->deadline_ns - clock_monotonic_ns()) / NS_PER_MS;
    flight->dispatch = d;
    flight->unit = unit;
    flight->arena = arena_with_budget(ask->engine->budget, SIZE_MAX);
    flight->call = (struct rpc_call){
        .path = RUN_PATH,
        .message = &request,
        .tenant = d->plan->tenants.items[d->plan->pieces.items[unit.pieces[0]].tenant].name,
        .arena = &flight->arena,
        .deadline_ns = ask->deadline_ns,
        .key = unit.key,
        .attempts = ROUNDS * (uint32_t)d->backend_count,
        /* A backend that hangs must leave time for another. */
        .attempt_timeout_ms = d->backend_count > 1 ? MAX(left_ms / 2, 1) : 0,
        .checks_pulse = d->backend_count > 1,
        .done = flight_on_done,
        .data = flight,
    };
    d->flights[d->flight_count++] = flight;
    rpc_start(ask->engine->backends, &flight->call);
    return true;
}

/* Takes a flight that has landed off the list. NULL if none does within POLL_NS. */
static struct flight *await_flight(struct dispatch *d)
{
    int64_t until_ns = clock_monotonic_ns() + POLL_NS;
    struct flight *flight = NULL;
    pthread_mutex_lock(&d->mutex);
    do {
        for (size_t i = 0; !flight && i < d->flight_count; i++) {
            if (d->flights[i]->landed) {
                flight = d->flights[i];
                d->flights[i] = d->flights[--d->flight_count];
            }
        }
    } while (!flight && wait_on(&d->changed, &d->mutex, until_ns));
    pthread_mutex_unlock(&d->mutex);
    return flight;
}

static bool halve(struct dispatch *d, const struct plan_unit *unit, const char *why,
                  struct err *err)
{
    struct plan_unit halves[2];
    if (!plan_halve(d->plan, unit, halves))
        return err_set(err, ERR_LIMIT, "the query is too large for a query-backend: %s", why);
    d->ask->context->stats.retries++;
    return (VEC_PUSH(d->plan->arena, &d->waiting, halves[1]) &&
            VEC_PUSH(d->plan->arena, &d->waiting, halves[0])) ||
           arena_error(d->plan->arena, err);
}

static bool receive(struct dispatch *d, struct flight *flight, struct err *err)
{
    if (flight->err.code == ERR_TOO_LARGE)
        return halve(d, &flight->unit, flight->err.message, err);
    if (flight->err.code != ERR_NONE) {
        if (!ask_is_wanted(d->ask, err))
            return false;
        *err = flight->err;
        /* The route, not an object. */
        if (err->code == ERR_NOT_FOUND)
            err->code = ERR_UNAVAILABLE;
        return err_retryable(err->code) && err_wrap(err, "no query-backend could answer");
    }
    struct bytes reply = flight->call.reply_bytes;
    const Backend__RunResponse *response =
        message_unpack(&flight->arena, &backend__run_response__descriptor, reply, err);
    arena_discard(&flight->arena, (void *)reply.data, reply.size);
    if (!response)
        return false;
    if (response->threads)
        atomic_store(&d->ask->engine->backend_threads, response->threads);
    if (*response->missing_key)
        return err_set(err, ERR_NOT_FOUND, "%s", response->missing_key);
    if (*response->too_large)
        return halve(d, &flight->unit, response->too_large, err);
    add_stats(&d->ask->context->stats, response->stats);
    return merge_answer(d->answer, d->ask, response, err);
}

static bool launch_up_to(struct dispatch *d, size_t limit, struct err *err)
{
    while (d->waiting.count && d->flight_count < limit)
        if (!launch(d, d->waiting.items[--d->waiting.count], err))
            return false;
    return true;
}

static bool run_units(struct dispatch *d, size_t limit, struct err *err)
{
    while (d->waiting.count || d->flight_count) {
        if (!ask_is_wanted(d->ask, err) || !launch_up_to(d, limit, err))
            return false;
        struct flight *flight = await_flight(d);
        if (!flight)
            continue;
        /* The backend gets its next unit before this one is merged. */
        bool ok = launch_up_to(d, limit, err) && receive(d, flight, err);
        d->flight_starved = flight->arena.failure == ERR_OVERLOADED;
        flight_free(flight);
        if (!ok)
            return false;
    }
    return true;
}

static uint64_t best_backend(void *context, uint64_t key)
{
    struct peer best;
    return peers_rank(context, key, &best, 1) ? hash_bytes(bytes_of(best.address), 0) : 0;
}

static size_t count_backends(struct peers *backends)
{
    struct peer all[MAX_BACKENDS];
    size_t count = peers_rank(backends, 0, all, COUNT_OF(all));
    return MAX(count, 1);
}

/* Calls have arenas of their own, so a query can be crowded out by itself. A retry would not help
 * then. Call this once they are all gone. */
static void blame_own_size(const struct dispatch *d, struct err *err)
{
    const struct budget *budget = d->ask->engine->budget;
    const struct arena *own = d->ask->context->arena;
    while (own->parent)
        own = own->parent;
    if (err->code != ERR_OVERLOADED || !(d->flight_starved || own->failure == ERR_OVERLOADED) ||
        budget_used(budget) > own->held_bytes + budget->limit_bytes / 8)
        return;
    d->answer->arena.failure = ERR_LIMIT;
    err_format(err, ERR_LIMIT,
               "the answer needs more than the query-frontend's %s of memory; narrow the query, or "
               "raise --memory-limit",
               SIZE_TEXT(budget->limit_bytes));
}

bool dispatch_plan(struct ask *ask, struct plan *plan, struct answer *answer, struct err *err)
{
    struct peers *backends = ask->engine->backends;
    size_t threads = atomic_load(&ask->engine->backend_threads);
    struct dispatch d = {ask,
                         plan,
                         answer,
                         .backend_count = count_backends(backends),
                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER};
    if (!plan_cut(plan, best_backend, backends, threads, &d.waiting))
        return arena_error(plan->arena, err);
    bool ok = run_units(&d, MIN(d.backend_count * threads, MAX_FLIGHTS), err);

    for (size_t i = 0; i < d.flight_count; i++)
        rpc_cancel(backends, &d.flights[i]->call);
    while (d.flight_count) {
        struct flight *flight = await_flight(&d);
        if (flight)
            flight_free(flight);
    }
    pthread_cond_destroy(&d.changed);
    pthread_mutex_destroy(&d.mutex);
    if (!ok)
        blame_own_size(&d, err);
    coverage_tidy(&answer->covered);
    return ok;
}
