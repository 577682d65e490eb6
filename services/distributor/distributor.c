#include "services/distributor/distributor.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/formats/otlp.h"
#include "services/distributor/ingest.h"
#include "services/distributor/otlp_export.h"
#include "services/distributor/push.h"

#define DECODE_QUEUE 4096
#define CARDINALITY_SHARE 16 /* Of the budget, one part in this many. */
#define MAX_TIMEOUT_NS NS_PER_DAY
#define PARCA_SERVICE "/parca.profilestore.v1alpha1.ProfileStoreService/"

struct config {
    size_t max_write_bytes;
    int64_t write_timeout_ns;
    struct flag_list otlp_addresses;
    int64_t writer_timeout_ns;
    int64_t distributors;
};

static const struct flag flags[] = {
    {"max-write-size", FLAG_SIZE(struct config, max_write_bytes), "256MiB",
     "The largest body of a write request, for any tenant."},
    {"write-timeout", FLAG_DURATION(struct config, write_timeout_ns), "25s",
     "How long a write is held and retried while it cannot be stored, if its sender waits."},
    {"otlp-listen", FLAG_LIST(struct config, otlp_addresses), NULL,
     "More addresses to listen on, such as OTLP's :4317,:4318. Each takes both gRPC and HTTP.",
     "HOST:PORT,..."},
    {"segment-writer-timeout", FLAG_DURATION(struct config, writer_timeout_ns), "4s",
     "How long one of several segment-writers may stay silent before the next is tried."},
    {"distributors", FLAG_INT(struct config, distributors), "1",
     "How many distributors share the load. Each enforces its share of a tenant's rate and quota."},
};

static void push_handle(struct request *request)
{
    intake_start(request, &push_binding);
}

static void ingest_handle(struct request *request)
{
    intake_start(request, &ingest_binding);
}

static void otlp_handle(struct request *request)
{
    intake_start(request, &otlp_export_binding);
}

static void write_raw_handle(struct request *request)
{
    intake_start(request, &write_raw_binding);
}

static void arrow_handle(struct request *request)
{
    struct err err;
    err_format(&err, ERR_UNIMPLEMENTED,
               "Flarestack does not read Parca's Arrow records. Send OTLP to this same address: "
               "from Parca Agent's OTLP export, if your version has one, or from the "
               "OpenTelemetry eBPF profiler");
    intake_note_refusal(request, &err);
    request_fail(request, &err);
}

static void rejections_handle(struct request *request)
{
    const struct distributor *self = request->state;
    struct buffer out = {.arena = request->arena};
    struct bytes body;
    struct err err;
    rejections_write(self->rejections, request->tenant, &out);
    if (buffer_finish(&out, &body, &err))
        request_reply_http(request, 200, "application/json", body);
    else
        request_fail(request, &err);
}

#define WRITE ACCESS_WRITE, TENANT_ONE

static const struct route write_routes[] = {
    {ROUTE_RPC_RAW("/push.v1.PusherService/Push"), push_handle, WRITE, "Store pprof profiles."},
    {ROUTE_HTTP("POST", "/ingest"), ingest_handle, WRITE, "Store one file of any format."},
    {ROUTE_HTTP("POST", "/pyroscope/ingest"), ingest_handle, WRITE, "The same as /ingest."},
    {ROUTE_RPC_RAW(OTLP_GRPC_PATH), otlp_handle, WRITE, "Store OTLP profiles.",
     .word_error = otlp_export_word_error},
    {ROUTE_HTTP("POST", OTLP_HTTP_PATH), otlp_handle, WRITE, "Store OTLP profiles.",
     .word_error = otlp_export_word_error},
    {ROUTE_RPC_RAW(PARCA_SERVICE "WriteRaw"), write_raw_handle, WRITE,
     "Store pprof profiles from Parca's scraper."},
    {ROUTE_HTTP("POST", "/api/profiles/writeraw"), write_raw_handle, WRITE,
     "The same as WriteRaw."},
    {ROUTE_RPC_RAW(PARCA_SERVICE "Write"), arrow_handle, WRITE, "Not implemented: send OTLP.",
     .answers_first_message = true},
    {ROUTE_RPC_RAW(PARCA_SERVICE "WriteArrow"), arrow_handle, WRITE, "Not implemented: send OTLP."},
};

static const struct route read_routes[] = {
    {ROUTE_HTTP("GET", "/ingest/rejections"), rejections_handle, ACCESS_READ, TENANT_ONE,
     "List what was lately refused or dropped, and why."},
};

static size_t cardinality_bytes(const struct service_context *context)
{
    return context->budget->limit_bytes / CARDINALITY_SHARE;
}

static void stop(void *state)
{
    struct distributor *self = state;
    pool_free(self->pool);
    overrides_free(self->overrides);
    ledger_free(self->ledger);
    if (self->cardinality)
        budget_give(self->context->budget, cardinality_bytes(self->context));
    cardinality_free(self->cardinality);
    rejections_free(self->rejections);
    free(self);
}

static bool mount_routes(struct distributor *self, const struct config *config, struct err *err)
{
    const struct service_context *context = self->context;
    struct mount writes = {
        .routes = write_routes,
        .route_count = COUNT_OF(write_routes),
        .state = self,
        .pool = self->pool,
        .budget = context->budget,
        /* As much again is for the small requests that come meanwhile. */
        .reserved_bytes = 2 * cardinality_bytes(context),
        .body_limit_bytes = config->max_write_bytes,
        .body_limit_flag = "--max-write-size",
        .on_refusal = intake_note_refusal,
    };
    /* On the loop, so that it answers while the pool is swamped. */
    struct mount reads = {read_routes, COUNT_OF(read_routes), self, NULL, context->budget};
    if (!router_mount(context->router, &writes, err) || !router_mount(context->router, &reads, err))
        return false;
    for (size_t i = 0; i < config->otlp_addresses.count; i++)
        if (!service_listen(context, config->otlp_addresses.items[i], err))
            return err_wrap(err, "--otlp-listen");
    return true;
}

static bool assemble(struct distributor *self, struct err *err)
{
    const struct service_context *context = self->context;
    const struct config *config = context->config;
    if (!config->write_timeout_ns || !config->max_write_bytes)
        return err_set(err, ERR_INVALID, "--write-timeout and --max-write-size must be above 0");
    self->write_timeout_ns = MIN(config->write_timeout_ns, MAX_TIMEOUT_NS);
    self->writer_timeout_ns = MIN(config->writer_timeout_ns, MAX_TIMEOUT_NS);
    self->pool = pool_new_heavy("distributor", pool_cpu_count(), DECODE_QUEUE);
    self->ledger = ledger_new((size_t)config->distributors);
    self->rejections = rejections_new();
    if (budget_take(context->budget, cardinality_bytes(context)))
        self->cardinality = cardinality_new(cardinality_bytes(context));
    if (!self->pool || !self->ledger || !self->rejections || !self->cardinality)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    return overrides_open(context->overrides_file, &self->overrides, err) &&
           mount_routes(self, config, err);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    struct distributor *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->context = context;
    if (!assemble(self, err)) {
        stop(self);
        return false;
    }
    *state = self;
    return true;
}

static bool ready(void *state, struct err *why)
{
    const struct distributor *self = state;
    struct peer writer;
    return peers_rank(self->context->segment_writers, 0, &writer, 1) ||
           err_set(why, ERR_UNAVAILABLE, "no name in --segment-writers resolves");
}

static void reload(void *state)
{
    const struct distributor *self = state;
    struct err err;
    if (!overrides_reload(self->overrides, &err))
        log_error("distributor", "%s; the previous limits stay in force", err.message);
}

const struct service distributor_service = {
    .name = "distributor",
    .summary = "Takes profiles in every format, applies the tenant's limits, and has them stored.",
    .listen = "127.0.0.1:4041",
    .needs = NEEDS_METASTORE | NEEDS_SEGMENT_WRITERS | NEEDS_TENANTS | NEEDS_OVERRIDES,
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .standalone_flag_count = 2,
    .start = start,
    .ready = ready,
    .stop = stop,
    .reload = reload,
};
