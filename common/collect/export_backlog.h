/* export_backlog.h: the requests that an exporter has yet to deliver, in a queue for each tenant,
 * and within its limits on memory and on disk. One thread at a time may call. */
#pragma once

#include <stdatomic.h>

#include "common/collect/export.h"
#include "common/collect/export_reply.h"
#include "common/collect/keyed.h"
#include "common/collect/spill.h"
#include "common/net/tenant.h"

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

    /* The sender's. With an attempt, a parcel must stay where it is. */
    unsigned doubts;
    struct attempt *attempt;
};

struct queue {
    struct keyed_entry entry;
    struct backlog *backlog;
    char tenant[TENANT_MAX_BYTES + 1];
    struct keyed parcels;
    size_t bytes[PLACES];
    int64_t warned_ns;
    struct export_status status;

    /* The sender's. */
    size_t in_flight;
    int64_t backoff_ms; /* 0 unless the last attempt failed. */
    struct timer timer;
    struct err last_error;
};

struct backlog {
    const struct export_options *options;
    int folder; /* -1 without spilling. */
    struct keyed queues;
    size_t bytes[PLACES];
    uint64_t last_id;
    atomic_size_t parcel_count; /* Any thread may read it. */
};

/* Even after a failure, it can be closed. */
bool backlog_open(struct backlog *backlog, const struct export_options *options, struct err *err)
    MUST_USE;

/* Queues what an earlier process left on disk. */
void backlog_adopt_spilled(struct backlog *backlog);

/* Spills what it can and frees the rest. No attempt or timer may be left. */
void backlog_close(struct backlog *backlog);

/* Copies the request, and gives its queue; or counts it as dropped, and gives NULL. */
struct queue *backlog_add(struct backlog *backlog, const char *tenant, size_t profiles,
                          struct bytes request);

/* Spills and drops, from the longest queue, until both limits hold. */
void backlog_enforce_limits(struct backlog *backlog);

/* For profiles that found no memory before they had a queue. Any thread may call. */
void backlog_count_unqueued(const char *tenant, size_t profiles);

/* Brings a parcel into memory, unless it is there. Fails with ERR_CORRUPT if it never will be. */
bool queue_load(struct queue *queue, struct parcel *parcel, struct err *err) MUST_USE;
void queue_unload(struct queue *queue, struct parcel *parcel);

/* While the receiver is away, what waits should also survive a crash. */
void queue_spill_waiting(struct queue *queue);

/* Frees a parcel, and deletes its file. */
void queue_remove(struct queue *queue, struct parcel *parcel);

/* `reason` is the metric's label, and `why` is logged now and then. */
void queue_count_dropped(struct queue *queue, size_t profiles, const char *reason, const char *why);

/* Does both. */
void queue_drop(struct queue *queue, struct parcel *parcel, const char *reason, const char *why);
