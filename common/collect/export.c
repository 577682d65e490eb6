#include "common/collect/export.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/compress.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/collect/export_reply.h"
#include "common/collect/keyed.h"
#include "common/collect/spill.h"
#include "common/formats/otlp_write.h"
#include "common/formats/wire.h"
#include "common/net/tenant.h"

#define GRPC_PATH "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
#define HTTP_PATH "/v1development/profiles"
#define GRPC_PREFIX_BYTES 5
#define MAX_REQUEST_BYTES (3 * MIB) /* gRPC servers take 4 MiB by default. */
#define MAX_REPLY_BYTES (64 * KIB)
#define TIMEOUT_NS (30 * NS_PER_SECOND)
#define MAX_IN_FLIGHT 4 /* For each tenant; one while it is failing. */
#define MAX_DOUBTFUL_ATTEMPTS 20
#define FIRST_BACKOFF_MS 250
#define LAST_BACKOFF_MS 10000
#define WARNING_PERIOD_NS NS_PER_MINUTE
#define STOP_POLL_NS (10 * NS_PER_MS)

enum {
    SENT,
    SENT_BYTES,
    FAILURES,
    DROPPED,
    QUEUED,
    QUEUED_BYTES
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
    [DROPPED] = {"flarestack_export_dropped_profiles_total",
                 METRIC_COUNTER,
                 "Profiles that were given up: queue_full, rejected, damaged or memory.",
                 {"tenant", "reason"}},
    [QUEUED] = {"flarestack_export_queued_profiles", METRIC_GAUGE, "Profiles yet to be accepted."},
    [QUEUED_BYTES] = {"flarestack_export_queued_bytes", METRIC_GAUGE, "Their size.", {"place"}},
};

enum place {
    IN_MEMORY,
    ON_DISK,
    PLACES
};

/* One request. */
struct parcel {
    struct keyed_entry entry; /* By file.id. */
    struct spill_file file;
    uint8_t *data; /* Room for gRPC's prefix, then the request. NULL if it is only on disk. */
    bool on_disk;
    unsigned doubts;
    struct attempt *attempt;
};

struct attempt {
    struct http_call call;
    struct arena arena;
    struct queue *queue;
    struct parcel *parcel;
};

struct queue {
    struct keyed_entry entry;
    struct exporter *exporter;
    char tenant[TENANT_MAX_BYTES + 1];
    struct keyed parcels;
    size_t bytes[PLACES];
    size_t in_flight;
    int64_t backoff_ms; /* 0 unless the last attempt failed. */
    struct timer timer;
    int64_t warned_ns;
    struct export_status status;
    struct err last_error;
};

struct exporter {
    struct export_options options;
    char *url;
    struct loop *loop;
    struct http *http;
    int folder; /* -1 without spilling. */
    struct keyed queues;
    size_t bytes[PLACES];
    uint64_t last_id;
    atomic_size_t parcel_count;
};

/* A request on its way to the exporter's thread. */
struct arrival {
    struct exporter *exporter;
    struct spill_file file;
    struct bytes request;
};

static void pump(void *data);

static void account(struct queue *queue, const struct parcel *parcel, enum place place, int sign)
{
    size_t change = (size_t)sign * parcel->file.size_bytes;
    queue->bytes[place] += change;
    queue->exporter->bytes[place] += change;
    metric_set(&metrics[QUEUED_BYTES], (double)queue->exporter->bytes[place],
               METRIC_LABELS(place == ON_DISK ? "disk" : "memory"));
}

static bool allocate(struct queue *queue, struct parcel *parcel)
{
    struct budget *budget = queue->exporter->options.budget;
    if (!budget_take(budget, parcel->file.size_bytes))
        return false;
    parcel->data = malloc(GRPC_PREFIX_BYTES + parcel->file.size_bytes);
    if (parcel->data)
        account(queue, parcel, IN_MEMORY, 1);
    else
        budget_give(budget, parcel->file.size_bytes);
    return parcel->data;
}

static void unload(struct queue *queue, struct parcel *parcel)
{
    if (!parcel->data)
        return;
    account(queue, parcel, IN_MEMORY, -1);
    budget_give(queue->exporter->options.budget, parcel->file.size_bytes);
    free(parcel->data);
    parcel->data = NULL;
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

/* Leaves its file. */
static void forget(struct queue *queue, struct parcel *parcel)
{
    end_attempt(queue, parcel);
    unload(queue, parcel);
    queue->status.queued_profiles -= parcel->file.profiles;
    queue->status.queued_bytes -= parcel->file.size_bytes;
    metric_add(&metrics[QUEUED], -(double)parcel->file.profiles, NULL);
    keyed_remove(&queue->parcels, &parcel->entry);
    queue->exporter->parcel_count--;
    free(parcel);
}

static void discard(struct queue *queue, struct parcel *parcel)
{
    if (parcel->on_disk) {
        spill_remove(queue->exporter->folder, &parcel->file);
        account(queue, parcel, ON_DISK, -1);
    }
    forget(queue, parcel);
}

static void count_dropped(struct queue *queue, size_t profiles, const char *reason, const char *why)
{
    queue->status.dropped_profiles += profiles;
    metric_add(&metrics[DROPPED], (double)profiles, METRIC_LABELS(queue->tenant, reason));
    if (queue->warned_ns && clock_monotonic_ns() - queue->warned_ns < WARNING_PERIOD_NS)
        return;
    queue->warned_ns = clock_monotonic_ns();
    log_warn("export", "dropping profiles%s%s: %s", *queue->tenant ? " of tenant " : "",
             queue->tenant, why);
}

static void drop(struct queue *queue, struct parcel *parcel, const char *reason, const char *why)
{
    count_dropped(queue, parcel->file.profiles, reason, why);
    discard(queue, parcel);
}

/* The oldest request in that place, of the queue that holds the most there. */
static struct parcel *find_victim(struct exporter *exporter, enum place place, struct queue **out)
{
    struct parcel *victim = NULL;
    KEYED_EACH(struct queue, queue, &exporter->queues) {
        if (victim && queue->bytes[place] <= (*out)->bytes[place])
            continue;
        KEYED_EACH(struct parcel, parcel, &queue->parcels) {
            if (!parcel->attempt && (place == ON_DISK ? parcel->on_disk : parcel->data != NULL)) {
                victim = parcel;
                *out = queue;
                break;
            }
        }
    }
    return victim;
}

/* Moves a request that is not being sent from memory to disk. */
static bool spill(struct queue *queue, struct parcel *parcel, struct err *err)
{
    struct exporter *exporter = queue->exporter;
    if (!parcel->on_disk) {
        if (exporter->folder < 0)
            return err_set(err, ERR_OVERLOADED, "raise --queue-size, or set --spill-dir");
        if (!spill_write(exporter->folder, &parcel->file, parcel->data + GRPC_PREFIX_BYTES, err))
            return false;
        parcel->on_disk = true;
        account(queue, parcel, ON_DISK, 1);
    }
    unload(queue, parcel);
    return true;
}

static void enforce_limits(struct exporter *exporter)
{
    struct queue *queue;
    struct parcel *parcel;
    struct err err;
    while (exporter->bytes[IN_MEMORY] > exporter->options.queue_bytes &&
           (parcel = find_victim(exporter, IN_MEMORY, &queue))) {
        if (!spill(queue, parcel, &err)) {
            err_prefix(&err, "the queue is full");
            drop(queue, parcel, "queue_full", err.message);
        }
    }
    while (exporter->bytes[ON_DISK] > exporter->options.spill_bytes &&
           (parcel = find_victim(exporter, ON_DISK, &queue)))
        drop(queue, parcel, "queue_full", "the spill folder is full; raise --spill-size");
}

/* While the receiver is away, what waits should also survive a crash. */
static void spill_waiting(struct queue *queue)
{
    struct err err;
    KEYED_EACH(struct parcel, parcel, &queue->parcels)
        if (parcel->data && !parcel->attempt && !spill(queue, parcel, &err))
            break;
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
    timer_start(queue->exporter->loop, &queue->timer, MAX(delay_ms, asked_ns / NS_PER_MS), pump,
                queue);
    spill_waiting(queue);
}

static void note_answered(struct queue *queue, const struct err *why)
{
    if (queue->backoff_ms)
        log_info("export", "the receiver answers again; %zu profiles wait",
                 queue->status.queued_profiles);
    queue->backoff_ms = 0;
    queue->last_error = *why;
    timer_cancel(queue->exporter->loop, &queue->timer);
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
        enforce_limits(queue->exporter);
        return;
    }
    size_t profiles = parcel->file.profiles;
    rejected = verdict == EXPORT_ACCEPTED ? MIN(rejected, profiles) : profiles;
    if (rejected)
        count_dropped(queue, rejected, "rejected", why.message);
    if (verdict == EXPORT_ACCEPTED)
        metric_add(&metrics[SENT_BYTES], (double)parcel->file.size_bytes, NULL);
    metric_add(&metrics[SENT], (double)(profiles - rejected), METRIC_LABELS(queue->tenant));
    queue->status.sent_profiles += profiles - rejected;
    discard(queue, parcel);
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
    struct exporter *exporter = queue->exporter;
    if (!parcel->data) {
        if (!allocate(queue, parcel))
            return err_set(err, ERR_OVERLOADED, "no memory is free; raise --memory-limit");
        if (!spill_read(exporter->folder, &parcel->file, parcel->data + GRPC_PREFIX_BYTES, err))
            return false;
    }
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
            unload(queue, parcel);
        if (err.code == ERR_CORRUPT)
            drop(queue, parcel, "damaged", err.message);
        else
            back_off(queue, &err, 0);
    }
}

static struct queue *queue_of(struct exporter *exporter, const char *tenant)
{
    uint64_t key = hash_bytes(bytes_of(tenant), hash_table_seed);
    struct queue *queue = keyed_find(&exporter->queues, key);
    if (queue)
        return queue;
    queue = calloc(1, sizeof *queue);
    if (!queue || !keyed_add(&exporter->queues, &queue->entry, key)) {
        free(queue);
        return NULL;
    }
    queue->exporter = exporter;
    snprintf(queue->tenant, sizeof queue->tenant, "%s", tenant);
    return queue;
}

static struct parcel *enqueue(struct queue *queue, const struct spill_file *file)
{
    struct parcel *parcel = queue ? calloc(1, sizeof *parcel) : NULL;
    if (!parcel || !keyed_add(&queue->parcels, &parcel->entry, file->id)) {
        free(parcel);
        return NULL;
    }
    parcel->file = *file;
    parcel->file.tenant = queue->tenant;
    queue->status.queued_profiles += file->profiles;
    queue->status.queued_bytes += file->size_bytes;
    metric_add(&metrics[QUEUED], (double)file->profiles, NULL);
    queue->exporter->last_id = MAX(queue->exporter->last_id, file->id);
    queue->exporter->parcel_count++;
    return parcel;
}

static void on_arrival(void *data)
{
    struct arrival *arrival = data;
    struct exporter *exporter = arrival->exporter;
    arrival->file.id = MAX(exporter->last_id + 1, (uint64_t)clock_now_ns());
    struct queue *queue = queue_of(exporter, arrival->file.tenant);
    struct parcel *parcel = enqueue(queue, &arrival->file);
    if (!parcel) {
        metric_add(&metrics[DROPPED], (double)arrival->file.profiles,
                   METRIC_LABELS(arrival->file.tenant, "memory"));
    } else if (!allocate(queue, parcel)) {
        drop(queue, parcel, "memory", "no memory is free; raise --memory-limit");
    } else {
        memcpy(parcel->data + GRPC_PREFIX_BYTES, arrival->request.data, arrival->request.size);
        if (queue->backoff_ms)
            spill_waiting(queue);
        pump(queue);
        enforce_limits(exporter);
    }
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
        metric_add(&metrics[DROPPED], (double)profiles, METRIC_LABELS(tenant, "memory"));
        return false;
    }
    VEC_EACH(body, &requests.bodies) {
        SCOPED_ARENA struct arena scratch = arena_child(&arena);
        struct arrival arrival = {exporter, {.tenant = tenant, .profiles = count_profiles(*body)}};
        if (!exporter->options.gzip ||
            !compress_gzip(&scratch, *body, GZIP_FAST, &arrival.request, err))
            arrival.request = *body;
        arrival.file.size_bytes = arrival.request.size;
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
    KEYED_EACH(struct queue, queue, &inquiry->exporter->queues) {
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

static void adopt(void *data, const struct spill_file *file)
{
    struct queue *queue = queue_of(data, file->tenant);
    struct parcel *parcel = enqueue(queue, file);
    if (parcel) {
        parcel->on_disk = true;
        account(queue, parcel, ON_DISK, 1);
    }
}

static void retry_now(void *data)
{
    struct exporter *exporter = data;
    KEYED_EACH(struct queue, queue, &exporter->queues) {
        timer_cancel(exporter->loop, &queue->timer);
        pump(queue);
    }
}

static void resume(void *data)
{
    struct exporter *exporter = data;
    spill_list(exporter->folder, adopt, exporter);
    enforce_limits(exporter);
    retry_now(exporter);
}

bool exporter_new(const struct export_options *options, struct exporter **out, struct err *err)
{
    struct exporter *exporter = calloc(1, sizeof *exporter);
    if (!exporter)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    exporter->options = *options;
    exporter->folder = -1;
    metrics_register(metrics, COUNT_OF(metrics));
    if (!loop_new(&exporter->loop, err) ||
        (options->spill_dir && !spill_open(options->spill_dir, &exporter->folder, err)))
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
    if (exporter->folder >= 0)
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
    size_t lost = 0;
    KEYED_EACH(struct queue, queue, &exporter->queues) {
        timer_cancel(exporter->loop, &queue->timer);
        KEYED_EACH(struct parcel, parcel, &queue->parcels) {
            struct err err;
            end_attempt(queue, parcel);
            if (!spill(queue, parcel, &err))
                lost += parcel->file.profiles;
            forget(queue, parcel);
        }
        keyed_remove(&exporter->queues, &queue->entry);
        free(queue);
    }
    if (lost)
        log_warn("export", "%zu profiles were not sent, and are lost; see --spill-dir", lost);
    http_free(exporter->http);
}

void exporter_free(struct exporter *exporter, int64_t patience_ns)
{
    if (!exporter)
        return;
    if (exporter->loop) {
        loop_call(exporter->loop, retry_now, exporter);
        for (int64_t end_ns = clock_monotonic_ns() + patience_ns;
             exporter->parcel_count && clock_monotonic_ns() < end_ns;)
            nanosleep(&(struct timespec){0, STOP_POLL_NS}, NULL);
        loop_call(exporter->loop, shut_down, exporter);
        loop_free(exporter->loop);
    }
    if (exporter->folder >= 0)
        close(exporter->folder);
    free(exporter->url);
    free(exporter);
}
