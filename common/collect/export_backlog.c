#include "common/collect/export_backlog.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"

#define WARNING_PERIOD_NS NS_PER_MINUTE

enum {
    DROPPED,
    QUEUED,
    QUEUED_BYTES
};

static const struct metric metrics[] = {
    [DROPPED] = {"flarestack_export_dropped_profiles_total",
                 METRIC_COUNTER,
                 "Profiles that were given up: queue_full, rejected, damaged or memory.",
                 {"tenant", "reason"}},
    [QUEUED] = {"flarestack_export_queued_profiles", METRIC_GAUGE, "Profiles yet to be accepted."},
    [QUEUED_BYTES] = {"flarestack_export_queued_bytes", METRIC_GAUGE, "Their size.", {"place"}},
};

static void account(struct queue *queue, const struct parcel *parcel, enum place place, int sign)
{
    size_t change = (size_t)sign * parcel->file.size_bytes;
    queue->bytes[place] += change;
    queue->backlog->bytes[place] += change;
    metric_set(&metrics[QUEUED_BYTES], (double)queue->backlog->bytes[place],
               METRIC_LABELS(place == ON_DISK ? "disk" : "memory"));
}

static bool allocate(struct queue *queue, struct parcel *parcel)
{
    struct budget *budget = queue->backlog->options->budget;
    if (!budget_take(budget, parcel->file.size_bytes))
        return false;
    parcel->data = malloc(GRPC_PREFIX_BYTES + parcel->file.size_bytes);
    if (parcel->data)
        account(queue, parcel, IN_MEMORY, 1);
    else
        budget_give(budget, parcel->file.size_bytes);
    return parcel->data;
}

void queue_unload(struct queue *queue, struct parcel *parcel)
{
    if (!parcel->data)
        return;
    account(queue, parcel, IN_MEMORY, -1);
    budget_give(queue->backlog->options->budget, parcel->file.size_bytes);
    free(parcel->data);
    parcel->data = NULL;
}

bool queue_load(struct queue *queue, struct parcel *parcel, struct err *err)
{
    if (parcel->data)
        return true;
    if (!allocate(queue, parcel))
        return err_set(err, ERR_OVERLOADED, "no memory is free; raise --memory-limit");
    return spill_read(queue->backlog->folder, &parcel->file, parcel->data + GRPC_PREFIX_BYTES, err);
}

/* Leaves its file. */
static void forget(struct queue *queue, struct parcel *parcel)
{
    queue_unload(queue, parcel);
    queue->status.queued_profiles -= parcel->file.profiles;
    queue->status.queued_bytes -= parcel->file.size_bytes;
    metric_add(&metrics[QUEUED], -(double)parcel->file.profiles, NULL);
    keyed_remove(&queue->parcels, &parcel->entry);
    queue->backlog->parcel_count--;
    free(parcel);
}

void queue_remove(struct queue *queue, struct parcel *parcel)
{
    if (parcel->on_disk) {
        spill_remove(queue->backlog->folder, &parcel->file);
        account(queue, parcel, ON_DISK, -1);
    }
    forget(queue, parcel);
}

void queue_count_dropped(struct queue *queue, size_t profiles, const char *reason, const char *why)
{
    queue->status.dropped_profiles += profiles;
    metric_add(&metrics[DROPPED], (double)profiles, METRIC_LABELS(queue->tenant, reason));
    if (queue->warned_ns && clock_monotonic_ns() - queue->warned_ns < WARNING_PERIOD_NS)
        return;
    queue->warned_ns = clock_monotonic_ns();
    log_warn("export", "dropping profiles%s%s: %s", *queue->tenant ? " of tenant " : "",
             queue->tenant, why);
}

void queue_drop(struct queue *queue, struct parcel *parcel, const char *reason, const char *why)
{
    queue_count_dropped(queue, parcel->file.profiles, reason, why);
    queue_remove(queue, parcel);
}

/* The oldest request in that place, of the queue that holds the most there. */
static struct parcel *find_victim(struct backlog *backlog, enum place place, struct queue **out)
{
    struct parcel *victim = NULL;
    KEYED_EACH(struct queue, queue, &backlog->queues) {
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
    struct backlog *backlog = queue->backlog;
    if (!parcel->on_disk) {
        if (backlog->folder < 0)
            return err_set(err, ERR_OVERLOADED, "raise --queue-size, or set --spill-dir");
        if (!spill_write(backlog->folder, &parcel->file, parcel->data + GRPC_PREFIX_BYTES, err))
            return false;
        parcel->on_disk = true;
        account(queue, parcel, ON_DISK, 1);
    }
    queue_unload(queue, parcel);
    return true;
}

void backlog_enforce_limits(struct backlog *backlog)
{
    struct queue *queue;
    struct parcel *parcel;
    struct err err;
    while (backlog->bytes[IN_MEMORY] > backlog->options->queue_bytes &&
           (parcel = find_victim(backlog, IN_MEMORY, &queue))) {
        if (!spill(queue, parcel, &err)) {
            err_prefix(&err, "the queue is full");
            queue_drop(queue, parcel, "queue_full", err.message);
        }
    }
    while (backlog->bytes[ON_DISK] > backlog->options->spill_bytes &&
           (parcel = find_victim(backlog, ON_DISK, &queue)))
        queue_drop(queue, parcel, "queue_full", "the spill folder is full; raise --spill-size");
}

void queue_spill_waiting(struct queue *queue)
{
    struct err err;
    KEYED_EACH(struct parcel, parcel, &queue->parcels)
        if (parcel->data && !parcel->attempt && !spill(queue, parcel, &err))
            break;
}

static struct queue *queue_of(struct backlog *backlog, const char *tenant)
{
    uint64_t key = hash_bytes(bytes_of(tenant), hash_table_seed);
    struct queue *queue = keyed_find(&backlog->queues, key);
    if (queue)
        return queue;
    queue = calloc(1, sizeof *queue);
    if (!queue || !keyed_add(&backlog->queues, &queue->entry, key)) {
        free(queue);
        return NULL;
    }
    queue->backlog = backlog;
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
    queue->backlog->last_id = MAX(queue->backlog->last_id, file->id);
    queue->backlog->parcel_count++;
    return parcel;
}

void backlog_count_unqueued(const char *tenant, size_t profiles)
{
    metric_add(&metrics[DROPPED], (double)profiles, METRIC_LABELS(tenant, "memory"));
}

struct queue *backlog_add(struct backlog *backlog, const char *tenant, size_t profiles,
                          struct bytes request)
{
    uint64_t id = MAX(backlog->last_id + 1, (uint64_t)clock_now_ns());
    struct queue *queue = queue_of(backlog, tenant);
    struct parcel *parcel =
        enqueue(queue, &(struct spill_file){id, tenant, profiles, request.size});
    if (!parcel) {
        backlog_count_unqueued(tenant, profiles);
        return NULL;
    }
    if (!allocate(queue, parcel)) {
        queue_drop(queue, parcel, "memory", "no memory is free; raise --memory-limit");
        return NULL;
    }
    memcpy(parcel->data + GRPC_PREFIX_BYTES, request.data, request.size);
    return queue;
}

bool backlog_open(struct backlog *backlog, const struct export_options *options, struct err *err)
{
    *backlog = (struct backlog){options, .folder = -1};
    metrics_register(metrics, COUNT_OF(metrics));
    return !options->spill_dir || spill_open(options->spill_dir, &backlog->folder, err);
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

void backlog_adopt_spilled(struct backlog *backlog)
{
    spill_list(backlog->folder, adopt, backlog);
    backlog_enforce_limits(backlog);
}

void backlog_close(struct backlog *backlog)
{
    size_t lost = 0;
    KEYED_EACH(struct queue, queue, &backlog->queues) {
        KEYED_EACH(struct parcel, parcel, &queue->parcels) {
            struct err err;
            if (!spill(queue, parcel, &err))
                lost += parcel->file.profiles;
            forget(queue, parcel);
        }
        keyed_remove(&backlog->queues, &queue->entry);
        free(queue);
    }
    if (lost)
        log_warn("export", "%zu profiles were not sent, and are lost; see --spill-dir", lost);
    if (backlog->folder >= 0)
        close(backlog->folder);
}
