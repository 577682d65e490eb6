#include "common/collect/export.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/compress.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/base/wait.h"
#include "common/collect/export_backlog.h"
#include "common/collect/export_reply.h"
#include "common/formats/otlp_write.h"
#include "common/formats/wire.h"

#define GRPC_PATH "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
#define HTTP_PATH "/v1development/profiles"
#define MAX_REQUEST_BYTES (3 * MIB) /* gRPC servers take 4 MiB by default. */
#define MAX_REPLY_BYTES (64 * KIB)
#define TIMEOUT_NS (30 * NS_PER_SECOND)
#define MAX_IN_FLIGHT 4 /* For each tenant; one while it is failing. */
#define MAX_DOUBTFUL_ATTEMPTS 20
#define FIRST_BACKOFF_MS 250
#define LAST_BACKOFF_MS 10000
#define STOP_POLL_NS (10 * NS_PER_MS)

enum {
    SENT,
    SENT_BYTES,
    FAILURES
};

static const struct metric metrics[] = {
    [SENT] = {"flarestack_export_sent_profiles_total",
              METRIC_COUNTER,
              "Profiles that the receiver accepted.",
              {"tenant"}},
    [SENT_BYTES] = {"flarestack_export_sent_bytes_total", METRIC_COUNTER,
                    "The size of the requests that it accepted."},
    [FAILURES] = {"flarestack_export_failures_total",
                  METRIC_COUNTER,
                  "Attempts that failed.",
                  {"tenant"}},
};

struct attempt {
    struct http_call call;
    struct arena arena;
    struct queue *queue;
    struct parcel *parcel;
};

struct exporter {
    struct export_options options;
    char *url;
    struct loop *loop;
    struct http *http;
    struct backlog backlog;
};

/* A request on its way to the exporter's thread. */
struct arrival {
    struct exporter *exporter;
    const char *tenant;
    size_t profiles;
    struct bytes request;
};

static void pump(void *data);

static struct exporter *exporter_of(const struct queue *queue)
{
    return CONTAINER_OF(queue->backlog, struct exporter, backlog);
}

static void end_attempt(struct queue *queue, struct parcel *parcel)
{
    if (!parcel->attempt)
        return;
    http_cancel(&parcel->attempt->call);
    arena_release(&parcel->attempt->arena);
    free(parcel->attempt);
    parcel->attempt = NULL;
    queue->in_flight--;
}

static void back_off(struct queue *queue, const struct err *why, int64_t asked_ns)
{
    metric_add(&metrics[FAILURES], 1, METRIC_LABELS(queue->tenant));
    if (!queue->backoff_ms)
        log_warn("export", "cannot send%s%s, and will retry: %s",
                 *queue->tenant ? " for tenant " : "", queue->tenant, why->message);
    queue->last_error = *why;
    queue->backoff_ms = MIN(MAX(2 * queue->backoff_ms, FIRST_BACKOFF_MS), LAST_BACKOFF_MS);
    int64_t half_ms = queue->backoff_ms / 2;
    int64_t delay_ms = half_ms + (int64_t)(random_u64() % (uint64_t)half_ms);
    timer_start(exporter_of(queue)->loop, &queue->timer, MAX(delay_ms, asked_ns / NS_PER_MS), pump,
                queue);
    queue_spill_waiting(queue);
}

static void note_answered(struct queue *queue, const struct err *why)
{
    if (queue->backoff_ms)
        log_info("export", "the receiver answers again; %zu profiles wait",
                 queue->status.queued_profiles);
    queue->backoff_ms = 0;
    queue->last_error = *why;
    timer_cancel(exporter_of(queue)->loop, &queue->timer);
}

static void on_answer(struct http_call *call, const struct err *failure)
{
    struct attempt *attempt = CONTAINER_OF(call, struct attempt, call);
    struct queue *queue = attempt->queue;
    struct parcel *parcel = attempt->parcel;
    struct err why = failure ? *failure : (struct err){0};
    uint64_t rejected = 0;
    enum export_verdict verdict =
        failure ? EXPORT_RETRY : export_reply_judge(call, &rejected, &why);
    int64_t asked_ns = call->retry_after_ns;
    end_attempt(queue, parcel);

    if (verdict == EXPORT_RETRY ||
        (verdict == EXPORT_DOUBTFUL && ++parcel->doubts < MAX_DOUBTFUL_ATTEMPTS)) {
        back_off(queue, &why, asked_ns);
        backlog_enforce_limits(queue->backlog);
        return;
    }
    size_t profiles = parcel->file.profiles;
    rejected = verdict == EXPORT_ACCEPTED ? MIN(rejected, profiles) : profiles;
    if (rejected)
        queue_count_dropped(queue, rejected, "rejected", why.message);
    if (verdict == EXPORT_ACCEPTED)
        metric_add(&metrics[SENT_BYTES], (double)parcel->file.size_bytes, NULL);
    metric_add(&metrics[SENT], (double)(profiles - rejected), METRIC_LABELS(queue->tenant));
    queue->status.sent_profiles += profiles - rejected;
    queue_remove(queue, parcel);
    note_answered(queue, &why);
    pump(queue);
}

static void describe_request(const struct exporter *exporter, struct parcel *parcel,
                             struct http_call *call)
{
    struct bytes request = {parcel->data + GRPC_PREFIX_BYTES, parcel->file.size_bytes};
    bool gzipped = compress_is_gzip(request);
    if (!exporter->options.grpc) {
        call->body = request;
        call->headers[0] = "Content-Type: application/x-protobuf";
        call->headers[1] = gzipped ? "Content-Encoding: gzip" : NULL;
        return;
    }
    uint32_t size = htobe32((uint32_t)request.size);
    parcel->data[0] = gzipped;
    memcpy(parcel->data + 1, &size, sizeof size);
    call->body = (struct bytes){parcel->data, GRPC_PREFIX_BYTES + request.size};
    call->headers[0] = "Content-Type: application/grpc";
    call->headers[1] = gzipped ? "grpc-encoding: gzip" : NULL;
    call->headers[2] = "TE: trailers";
}

static bool start_attempt(struct queue *queue, struct parcel *parcel, struct err *err)
{
    struct exporter *exporter = exporter_of(queue);
    if (!queue_load(queue, parcel, err))
        return false;
    struct attempt *attempt = parcel->attempt = malloc(sizeof *attempt);
    if (!attempt)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    queue->in_flight++;
    *attempt = (struct attempt){
        .call = {.settings = exporter->options.settings,
                 .url = exporter->url,
                 .grpc = exporter->options.grpc,
                 .timeout_ns = TIMEOUT_NS,
                 .limit_bytes = MAX_REPLY_BYTES,
                 .done = on_answer,
                 .response.arena = &attempt->arena},
        .arena = arena_with_limit(8 * MAX_REPLY_BYTES),
        .queue = queue,
        .parcel = parcel,
    };
    describe_request(exporter, parcel, &attempt->call);
    if (*queue->tenant && !(attempt->call.headers[3] =
                                arena_printf(&attempt->arena, "X-Scope-OrgID: %s", queue->tenant)))
        return arena_error(&attempt->arena, err);
    return http_start(exporter->http, &attempt->call, err);
}

static void pump(void *data)
{
    struct queue *queue = data;
    KEYED_EACH(struct parcel, parcel, &queue->parcels) {
        if (queue->timer.pending || queue->in_flight >= (queue->backoff_ms ? 1 : MAX_IN_FLIGHT))
            return;
        struct err err;
        if (parcel->attempt || start_attempt(queue, parcel, &err))
            continue;
        end_attempt(queue, parcel);
        if (parcel->on_disk)
            queue_unload(queue, parcel);
        if (err.code == ERR_CORRUPT)
            queue_drop(queue, parcel, "damaged", err.message);
        else
            back_off(queue, &err, 0);
    }
}

static void on_arrival(void *data)
{
    struct arrival *arrival = data;
    struct backlog *backlog = &arrival->exporter->backlog;
    struct queue *queue =
        backlog_add(backlog, arrival->tenant, arrival->profiles, arrival->request);
    if (!queue)
        return;
    if (queue->backoff_ms)
        queue_spill_waiting(queue);
    pump(queue);
    backlog_enforce_limits(backlog);
}

/* Profiles lie in scopes, in resources. */
static size_t count_profiles(struct bytes request)
{
    size_t count = 0;
    struct wire resources = wire_of(request);
    for (struct wire_field resource; wire_next(&resources, &resource) && resource.number == 1;) {
        struct wire scopes = wire_of(resource.bytes);
        for (struct wire_field scope; wire_next(&scopes, &scope);) {
            struct wire profiles = wire_of(scope.bytes);
            for (struct wire_field profile; scope.number == 2 && wire_next(&profiles, &profile);)
                count += profile.number == 2;
        }
    }
    return count;
}

bool exporter_send(struct exporter *exporter, const char *tenant, const struct batch *batch,
                   struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_budget(exporter->options.budget, SIZE_MAX);
    struct otlp_write_options options = {.max_request_bytes = MAX_REQUEST_BYTES};
    struct otlp_requests requests;
    if (!otlp_write(&arena, batch, &options, &requests, err)) {
        size_t profiles = 0;
        VEC_EACH(profile, &batch->profiles)
            profiles += (*profile)->type_count;
        backlog_count_unqueued(tenant, profiles);
        return false;
    }
    VEC_EACH(body, &requests.bodies) {
        SCOPED_ARENA struct arena scratch = arena_child(&arena);
        struct arrival arrival = {exporter, tenant, count_profiles(*body)};
        if (!exporter->options.gzip ||
            !compress_gzip(&scratch, *body, GZIP_FAST, &arrival.request, err))
            arrival.request = *body;
        loop_call(exporter->loop, on_arrival, &arrival);
    }
    return true;
}

struct inquiry {
    struct exporter *exporter;
    struct arena *arena;
    VEC(struct export_status) rows;
    bool failed;
};

static void on_inquiry(void *data)
{
    struct inquiry *inquiry = data;
    KEYED_EACH(struct queue, queue, &inquiry->exporter->backlog.queues) {
        struct export_status row = queue->status;
        row.tenant = queue->tenant;
        row.last_error = arena_string(inquiry->arena, bytes_of(queue->last_error.message));
        inquiry->failed |= !row.last_error || !VEC_PUSH(inquiry->arena, &inquiry->rows, row);
    }
}

bool exporter_status(struct exporter *exporter, struct arena *arena, struct export_status **out,
                     size_t *count)
{
    struct inquiry inquiry = {exporter, arena};
    loop_call(exporter->loop, on_inquiry, &inquiry);
    *out = inquiry.rows.items;
    *count = inquiry.rows.count;
    return !inquiry.failed;
}

static void retry_now(void *data)
{
    struct exporter *exporter = data;
    KEYED_EACH(struct queue, queue, &exporter->backlog.queues) {
        timer_cancel(exporter->loop, &queue->timer);
        pump(queue);
    }
}

static void resume(void *data)
{
    struct exporter *exporter = data;
    backlog_adopt_spilled(&exporter->backlog);
    retry_now(exporter);
}

bool exporter_new(const struct export_options *options, struct exporter **out, struct err *err)
{
    struct exporter *exporter = calloc(1, sizeof *exporter);
    if (!exporter)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    exporter->options = *options;
    metrics_register(metrics, COUNT_OF(metrics));
    if (!backlog_open(&exporter->backlog, &exporter->options, err) ||
        !loop_new(&exporter->loop, err))
        goto fail;

    struct bytes base = bytes_of(options->url);
    base.size -= bytes_has_suffix(base, BYTES("/"));
    const char *path = options->grpc ? GRPC_PATH : HTTP_PATH;
    if (asprintf(&exporter->url, "%.*s%s", (int)base.size, options->url,
                 bytes_has_suffix(base, bytes_of(path)) ? "" : path) < 0)
        exporter->url = NULL;
    if (!exporter->url || !(exporter->http = http_new(exporter->loop))) {
        err_format(err, ERR_OVERLOADED, "out of memory");
        goto fail;
    }
    if (options->spill_dir)
        loop_call(exporter->loop, resume, exporter);
    *out = exporter;
    return true;

fail:
    exporter_free(exporter, 0);
    return false;
}

static void shut_down(void *data)
{
    struct exporter *exporter = data;
    KEYED_EACH(struct queue, queue, &exporter->backlog.queues) {
        timer_cancel(exporter->loop, &queue->timer);
        KEYED_EACH(struct parcel, parcel, &queue->parcels)
            end_attempt(queue, parcel);
    }
    http_free(exporter->http);
}

void exporter_free(struct exporter *exporter, int64_t patience_ns)
{
    if (!exporter)
        return;
    if (exporter->loop) {
        loop_call(exporter->loop, retry_now, exporter);
        for (int64_t end_ns = clock_monotonic_ns() + patience_ns;
             exporter->backlog.parcel_count && clock_monotonic_ns() < end_ns;)
            wait_sleep(STOP_POLL_NS);
        loop_call(exporter->loop, shut_down, exporter);
        loop_free(exporter->loop);
    }
    backlog_close(&exporter->backlog);
    free(exporter->url);
    free(exporter);
}
