/* export.h: delivers batches as OTLP, over gRPC or HTTP, through a bounded queue for each tenant.
 * It has a thread of its own, and any thread may call.
 *
 * A request is encoded once, so that every attempt carries the same profile IDs and a receiver
 * that has already taken it can tell. It is retried until it is accepted, is refused for good, or
 * has to make room. With a spill folder, what cannot be sent waits on disk, also across restarts.
 * Whatever is given up is counted in flarestack_export_dropped_profiles_total. */
#pragma once

#include "common/collect/http_settings.h"
#include "common/profile/batch.h"

struct exporter;

/* All that it points at outlives the exporter. */
struct export_options {
    const char *url; /* "http://host:port" or "https://...", perhaps with a path prefix. */
    bool grpc;
    bool gzip;
    const struct http_settings *settings;
    struct budget *budget;
    size_t queue_bytes;    /* In memory, for all tenants. The longest queue gives way. */
    const char *spill_dir; /* Optional. */
    size_t spill_bytes;
};

bool exporter_new(const struct export_options *options, struct exporter **out, struct err *err)
    MUST_USE;

/* Goes on sending for at most `patience_ns`, then spills or drops the rest. */
void exporter_free(struct exporter *exporter, int64_t patience_ns);

/* Encodes the batch on the caller's thread, and queues it. `tenant` is a valid ID, or empty for
 * no header. On failure the profiles are counted as dropped. */
bool exporter_send(struct exporter *exporter, const char *tenant, const struct batch *batch,
                   struct err *err) MUST_USE;

struct export_status {
    const char *tenant;
    size_t queued_profiles;
    size_t queued_bytes;
    uint64_t sent_profiles;
    uint64_t dropped_profiles;
    const char *last_error; /* Empty after a success. */
};

/* One for each queue, in `arena`. False when that refuses. */
bool exporter_status(struct exporter *exporter, struct arena *arena, struct export_status **out,
                     size_t *count) MUST_USE;
