#include "services/segment-writer/segment_writer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/units.h"
#include "services/segment-writer/flusher.h"
#include "services/segment-writer/probe.h"

/* A flush costs two syncs on a disk, but a round trip and a fee on S3. */
#define LOCAL_INTERVAL_NS (20 * NS_PER_MS)
#define REMOTE_INTERVAL_NS (250 * NS_PER_MS)
#define MAX_INTERVAL_NS NS_PER_HOUR

#define MAX_FLUSH_MEMORY_BYTES (16 * MIB)
#define MAX_WRITE_BYTES (512 * MIB)
#define STALLED_NS (5 * NS_PER_SECOND) /* Longer than an election. */
#define UNPACK_THREADS 2
#define UNPACK_QUEUE 4096

struct config {
    const char *flush_interval;
    size_t flush_bytes;
};

static const struct flag flags[] = {
    {"flush-interval", FLAG_STRING(struct config, flush_interval), "auto",
     "How long a push waits for others to share its object. auto is 20ms on files and 250ms on S3.",
     "DURATION"},
    {"flush-size", FLAG_SIZE(struct config, flush_bytes), "8MiB",
     "Flush before the interval ends when this much is waiting."},
};

struct segment_writer {
    struct store store;
    struct flusher *flusher;
    struct probe *probe;
    struct pool *pool;
    struct budget *budget;
    size_t reserved_bytes;
};

static void write_on_done(struct write *write, const struct err *err)
{
    struct request *request = write->data;
    struct segment_writer *self = request->state;
    struct err expired;
    if (!err) {
        request_reply(request, &(Writer__WriteResponse)WRITER__WRITE_RESPONSE__INIT);
    } else if (err->code == ERR_CANCELED) {
        request_fail(request, request_alive(request, &expired) ? err : &expired);
    } else {
        probe_again(self->probe);
        request_fail(request, err);
    }
}

static bool write_start(struct request *request, struct err *err)
{
    struct segment_writer *self = request->state;
    struct write *write = ARENA_NEW(request->arena, struct write);
    if (!write)
        return arena_error(request->arena, err);
    *write = (struct write){request->message, request->deadline_ns, &request->canceled,
                            write_on_done, request};
    return flusher_add(self->flusher, write, err);
}

static void write_handle(struct request *request)
{
    struct err err;
    if (!write_start(request, &err))
        request_fail(request, &err);
}

static const struct route routes[] = {
    {ROUTE_RPC("/flarestack.writer.v1.WriterService/Write", writer__write_request__descriptor),
     write_handle, ACCESS_INTERNAL, TENANT_NONE, "Store encoded datasets.", MAX_WRITE_BYTES},
};

static bool choose_interval(const struct service_context *context, int64_t *out, struct err *err)
{
    const struct config *config = context->config;
    if (strcmp(config->flush_interval, "auto") == 0) {
        *out = bucket_is_local(context->bucket) ? LOCAL_INTERVAL_NS : REMOTE_INTERVAL_NS;
        return true;
    }
    if (!units_parse_duration(bytes_of(config->flush_interval), out, err))
        return err_wrap(err, "--flush-interval");
    return *out <= MAX_INTERVAL_NS || err_set(err, ERR_INVALID, "--flush-interval is at most %s",
                                              DURATION_TEXT(MAX_INTERVAL_NS));
}

static void stop(void *state)
{
    struct segment_writer *self = state;
    pool_free(self->pool);
    flusher_free(self->flusher);
    if (self->store.catalog.client)
        metastore_client_cancel(self->store.catalog.client);
    probe_free(self->probe);
    metastore_client_free(self->store.catalog.client);
    budget_give(self->budget, self->reserved_bytes);
    free(self);
}

static bool assemble(struct segment_writer *self, const struct service_context *context,
                     struct err *err)
{
    const struct config *config = context->config;
    size_t share_bytes = context->budget->limit_bytes;
    struct flusher_config flushing = {
        .store = &self->store,
        /* Small enough for every flush to run while the next one gathers. */
        .full_bytes = MIN(config->flush_bytes, share_bytes / 4 / (FLUSHER_THREADS + 1)),
        .memory_bytes = MIN(share_bytes / 4, MAX_FLUSH_MEMORY_BYTES),
    };
    self->store.bucket = context->bucket;
    self->store.catalog = (struct catalog){metastore_get_cluster, metastore_commit,
                                           metastore_client_new(context->metastore)};
    self->pool = pool_new("writer", UNPACK_THREADS, UNPACK_QUEUE);
    /* Flushes have memory of their own, so that a budget full of requests always drains. */
    self->budget = context->budget;
    if (!self->store.catalog.client || !self->pool ||
        !budget_take(self->budget, flushing.memory_bytes))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->reserved_bytes = flushing.memory_bytes;

    struct mount mount = {routes,     COUNT_OF(routes), self,
                          self->pool, context->budget,  .reserved_bytes = self->reserved_bytes};
    return choose_interval(context, &flushing.interval_ns, err) &&
           flusher_new(&flushing, &self->flusher, err) &&
           probe_new(&self->store, &self->probe, err) && router_mount(context->router, &mount, err);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    struct segment_writer *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    if (!assemble(self, context, err)) {
        stop(self);
        return false;
    }
    *state = self;
    return true;
}

static bool ready(void *state, struct err *why)
{
    struct segment_writer *self = state;
    int64_t busy_ns = flusher_busy_ns(self->flusher);
    if (busy_ns > STALLED_NS)
        return err_set(why, ERR_UNAVAILABLE,
                       "a flush has waited %" PRId64 " s for the bucket or the metastore",
                       busy_ns / NS_PER_SECOND);
    return probe_passed(self->probe, why);
}

static void drain(void *state)
{
    struct segment_writer *self = state;
    flusher_hurry(self->flusher);
}

const struct service segment_writer_service = {
    .name = "segment-writer",
    .summary = "Gathers pushed profiles into objects, and commits them to the metastore.",
    .listen = "127.0.0.1:4042",
    .needs = NEEDS_BUCKET | NEEDS_METASTORE,
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .start = start,
    .ready = ready,
    .drain = drain,
    .stop = stop,
};
