#include "services/query-backend/query_backend.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/metrics.h"
#include "common/base/units.h"
#include "common/bucket/bucket.h"
#include "common/net/message.h"
#include "services/query-backend/check.h"
#include "services/query-backend/debuginfod.h"
#include "services/query-backend/unit.h"

#define MAX_THREADS 256
#define QUEUE_UNITS 1024
#define MAX_UNIT_BYTES (64 * MIB)
#define MAX_AHEAD_BYTES (8 * MIB)

/* A thread mostly waits for a remote bucket. */
#define REMOTE_THREADS_PER_CORE 4
/* With less than this for each, units would keep getting in each other's way. */
#define MEMORY_PER_THREAD_BYTES (8 * MIB)

/* For knowing which build IDs have symbols: about 250 bytes each. */
#define PLACES_DIVISOR 64
#define MAX_PLACES_BYTES (4 * MIB)

struct config {
    const char *cache_size;
    int64_t threads;
    int64_t symbols_timeout_ns;
    struct flag_list debuginfod;
    size_t debuginfod_bytes;
};

static const struct flag flags[] = {
    {"query-cache-size", FLAG_STRING(struct config, cache_size), "auto",
     "Memory for pages read from the bucket, up to half of the backend's. auto is a quarter on "
     "S3, and none on files, which the kernel caches.",
     "SIZE"},
    {"query-threads", FLAG_INT(struct config, threads), "0",
     "How many pieces of queries a backend works on at once. 0 is one for each core on files "
     "and four on S3, as far as memory allows."},
    {"symbols-timeout", FLAG_DURATION(struct config, symbols_timeout_ns), "2m",
     "The longest that one uploaded binary is parsed."},
    {"debuginfod", FLAG_LIST(struct config, debuginfod), NULL,
     "Servers to fetch the symbols from that queries lack. Every tenant gets what they have.",
     "URL"},
    {"max-debuginfod-size", FLAG_SIZE(struct config, debuginfod_bytes), "1GiB",
     "The largest file to fetch from them."},
};

enum {
    UNITS,
    UNIT_SECONDS,
    UNITS_ALONE,
    READ_BYTES,
    BUCKET_BYTES,
    BUCKET_READS,
    CACHE_BYTES,
};

static const struct metric metrics[] = {
    [UNITS] = {"flarestack_backend_units_total",
               METRIC_COUNTER,
               "Pieces of queries that were run.",
               {"result"}},
    [UNIT_SECONDS] = {"flarestack_backend_unit_seconds", METRIC_HISTOGRAM, "Time to run one."},
    [UNITS_ALONE] = {"flarestack_backend_units_alone_total", METRIC_COUNTER,
                     "Those that ran short of memory, and were run again with no other."},
    [READ_BYTES] = {"flarestack_backend_read_bytes_total", METRIC_COUNTER,
                    "Stored bytes that queries used."},
    [BUCKET_BYTES] = {"flarestack_backend_bucket_bytes_total", METRIC_COUNTER,
                      "Bytes that queries fetched from the bucket."},
    [BUCKET_READS] = {"flarestack_backend_bucket_reads_total", METRIC_COUNTER,
                      "Requests that queries made to the bucket."},
    [CACHE_BYTES] = {"flarestack_backend_cache_bytes", METRIC_GAUGE, "Size of the page cache."},
};

struct query_backend {
    struct pool *pool;
    size_t threads;
    struct bucket *bucket;
    struct page_cache *cache; /* NULL for none. */
    size_t ahead_bytes;       /* What a unit may put there before it needs it. */
    struct budget *budget;
    size_t reserved_bytes; /* For the cache and the work. */

    /* Units share `work` in the hope that they fit together. One that does not takes `turn` for
     * itself and starts again, so memory makes a unit wait, and only its own size fails it. */
    struct budget work;
    pthread_rwlock_t turn;

    struct symbol_directory symbols;
    struct indexer indexer;
};

static Backend__RunResponse response_for(const struct query_backend *self, struct unit *unit)
{
    Backend__RunResponse response = BACKEND__RUN_RESPONSE__INIT;
    response.stats = &unit->stats;
    response.threads = (uint32_t)self->threads;
    return response;
}

/* Only the finished reply goes to the request's arena. */
static bool run_and_pack(struct request *request, struct unit *unit, struct arena *work,
                         struct bytes *reply, struct err *err)
{
    const struct query_backend *self = request->state;
    SCOPED_ARENA struct arena results = arena_child(work);
    struct bytes answer;
    if (!unit_run(unit, work, &results, &answer, err))
        return false;
    Backend__RunResponse response = response_for(self, unit);
    response.answer = (ProtobufCBinaryData){answer.size, (uint8_t *)answer.data};
    response.covered = unit->covered;
    response.n_covered = unit->covered_count;
    size_t most_bytes = (self->budget->limit_bytes - self->reserved_bytes) / 2;
    if (backend__run_response__get_packed_size(&response) <= most_bytes)
        return message_pack(request->arena, &response, reply, err);
    work->failure = ERR_LIMIT;
    return err_set(err, ERR_LIMIT, "its answer is larger than %s; raise --memory-limit",
                   SIZE_TEXT(most_bytes));
}

/* Sets *starved if it was the memory for units that did not suffice. */
static bool run_in_turn(struct request *request, struct unit *unit, bool alone, struct bytes *reply,
                        bool *starved, struct err *err)
{
    struct query_backend *self = request->state;
    (alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&self->turn);
    struct arena work = arena_with_budget(&self->work, SIZE_MAX);
    bool ok = request_alive(request, err) && run_and_pack(request, unit, &work, reply, err);
    *starved = !ok && work.failure == err->code;
    arena_release(&work);
    pthread_rwlock_unlock(&self->turn);
    return ok;
}

static void count_unit(const struct unit *unit, enum err_code result, int64_t elapsed_ns)
{
    metric_add(&metrics[UNITS], 1, METRIC_LABELS(result ? err_code_name(result) : "ok"));
    metric_observe(&metrics[UNIT_SECONDS], (double)elapsed_ns / NS_PER_SECOND, NULL);
    metric_add(&metrics[READ_BYTES], (double)unit->reads.bytes, NULL);
    metric_add(&metrics[BUCKET_BYTES], (double)unit->reads.bucket_bytes, NULL);
    metric_add(&metrics[BUCKET_READS], (double)unit->reads.bucket_reads, NULL);
}

static void run_handle(struct request *request)
{
    struct query_backend *self = request->state;
    int64_t started_ns = clock_monotonic_ns();
    struct unit unit = {
        .request = request->message,
        .tenant = request->tenant,
        .reads = {self->bucket, self->cache, &request->canceled, request->deadline_ns,
                  self->ahead_bytes},
    };
    unit.symbols = (struct symbol_lookup){&self->symbols, unit.tenant,
                                          unit.request->symbol_generation, &unit.reads};
    struct bytes reply;
    struct err err = {0};
    bool starved, ok = run_in_turn(request, &unit, false, &reply, &starved, &err);
    if (starved && err.code == ERR_OVERLOADED) {
        metric_add(&metrics[UNITS_ALONE], 1, NULL);
        ok = run_in_turn(request, &unit, true, &reply, &starved, &err);
    }
    count_unit(&unit, ok ? ERR_NONE : err.code, clock_monotonic_ns() - started_ns);

    Backend__RunResponse refusal = response_for(self, &unit);
    if (ok) {
        request_reply_encoded(request, &backend__run_response__descriptor, reply);
    } else if (unit.reads.missing_key) {
        refusal.missing_key = (char *)unit.reads.missing_key;
        request_reply(request, &refusal);
    } else if (starved) {
        refusal.too_large = err.message;
        request_reply(request, &refusal);
    } else {
        request_fail(request, &err);
    }
}

static bool check_in_turn(struct request *request, bool alone, Admin__StoredObject **out,
                          struct err *err)
{
    struct query_backend *self = request->state;
    (alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&self->turn);
    struct arena work = arena_with_budget(&self->work, SIZE_MAX);
    bool ok = check_object(self->bucket, request->message, &work, request->arena, out, err);
    arena_release(&work);
    pthread_rwlock_unlock(&self->turn);
    return ok;
}

static void check_handle(struct request *request)
{
    Admin__InspectObjectResponse response = ADMIN__INSPECT_OBJECT_RESPONSE__INIT;
    struct err err;
    if (check_in_turn(request, false, &response.object, &err) ||
        (err.code == ERR_OVERLOADED && check_in_turn(request, true, &response.object, &err)))
        request_reply(request, &response);
    else
        request_fail(request, &err);
}

static const struct route routes[] = {
    {ROUTE_RPC("/flarestack.backend.v1.BackendService/Run", backend__run_request__descriptor),
     run_handle, ACCESS_INTERNAL, TENANT_ONE, "Run one unit of a query.", MAX_UNIT_BYTES},
    {ROUTE_RPC("/flarestack.backend.v1.BackendService/Check", stored__object__descriptor),
     check_handle, ACCESS_INTERNAL, TENANT_NONE, "Read all of one object.", MAX_UNIT_BYTES},
};

static bool choose_cache_size(const struct service_context *context, size_t *out, struct err *err)
{
    const struct config *config = context->config;
    size_t share_bytes = context->budget->limit_bytes;
    if (strcmp(config->cache_size, "auto") == 0) {
        *out = bucket_is_local(context->bucket) ? 0 : share_bytes / 4;
        return true;
    }
    if (!units_parse_size(bytes_of(config->cache_size), out, err))
        return err_wrap(err, "--query-cache-size");
    return *out <= share_bytes / 2 ||
           err_set(err, ERR_INVALID,
                   "--query-cache-size is at most %s, half of the query-backend's memory; lower "
                   "it, or raise --memory-limit",
                   SIZE_TEXT(share_bytes / 2));
}

static size_t choose_threads(const struct service_context *context, size_t work_bytes)
{
    const struct config *config = context->config;
    if (config->threads)
        return (size_t)MIN(config->threads, MAX_THREADS);
    size_t wanted =
        pool_cpu_count() * (bucket_is_local(context->bucket) ? 1 : REMOTE_THREADS_PER_CORE);
    /* With two, one long unit never holds up everybody. */
    return MAX(MIN(MIN(wanted, MAX_THREADS), work_bytes / MEMORY_PER_THREAD_BYTES), 2);
}

static void stop(void *state)
{
    struct query_backend *self = state;
    pool_free(self->pool);
    indexer_stop(&self->indexer);
    if (self->symbols.metastore)
        metastore_client_cancel(self->symbols.metastore);
    debuginfod_free(self->symbols.debuginfod);
    metastore_client_free(self->symbols.metastore);
    page_cache_free(self->symbols.places);
    page_cache_free(self->cache);
    budget_give(self->budget, self->reserved_bytes);
    pthread_rwlock_destroy(&self->turn);
    free(self);
}

static bool start_symbols(struct query_backend *self, const struct service_context *context,
                          size_t places_bytes, struct err *err)
{
    const struct config *config = context->config;
    if (config->symbols_timeout_ns <= 0 || config->symbols_timeout_ns > 20 * NS_PER_MINUTE)
        return err_set(err, ERR_INVALID, "--symbols-timeout is more than 0 and at most 20m");
    self->symbols.metastore = metastore_client_new(context->metastore);
    self->symbols.places = page_cache_new(places_bytes);
    if (!self->symbols.metastore || !self->symbols.places)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->indexer = (struct indexer){self->bucket, self->symbols.metastore, &self->work,
                                     &self->turn, config->symbols_timeout_ns};
    return indexer_start(&self->indexer, context,
                         (self->budget->limit_bytes - self->reserved_bytes) / 8, err) &&
           (!config->debuginfod.count ||
            debuginfod_new(config->debuginfod, config->debuginfod_bytes, &self->indexer,
                           self->budget, &self->symbols.debuginfod, err));
}

static bool assemble(struct query_backend *self, const struct service_context *context,
                     struct err *err)
{
    size_t cache_bytes;
    if (!choose_cache_size(context, &cache_bytes, err))
        return false;
    /* The remaining quarter holds requests and replies. */
    self->work.limit_bytes = (self->budget->limit_bytes - cache_bytes) / 4 * 3;
    size_t places_bytes = MIN(self->work.limit_bytes / PLACES_DIVISOR, MAX_PLACES_BYTES);
    self->threads = choose_threads(context, self->work.limit_bytes);
    self->ahead_bytes =
        MIN(MIN(cache_bytes, self->work.limit_bytes / 2) / 2 / self->threads, MAX_AHEAD_BYTES);
    self->pool = pool_new_heavy("backend", self->threads, QUEUE_UNITS);
    if (!self->pool || (cache_bytes && !(self->cache = page_cache_new(cache_bytes))) ||
        !budget_take(self->budget, cache_bytes + self->work.limit_bytes))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->reserved_bytes = cache_bytes + self->work.limit_bytes;

    self->work.limit_bytes -= places_bytes;
    if (!start_symbols(self, context, places_bytes, err))
        return false;

    metrics_register(metrics, COUNT_OF(metrics));
    struct mount mount = {
        routes,       COUNT_OF(routes),
        self,         self->pool,
        self->budget, .bodies_bytes = (self->budget->limit_bytes - self->reserved_bytes) / 4};
    return router_mount(context->router, &mount, err);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    struct query_backend *self = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct query_backend){.bucket = context->bucket,
                                   .budget = context->budget,
                                   .turn = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    if (!assemble(self, context, err)) {
        stop(self);
        return false;
    }
    *state = self;
    return true;
}

/* An upload that is cut short is sent again. */
static void drain(void *state)
{
    ((struct query_backend *)state)->indexer.stopping = true;
}

static void collect(void *state)
{
    struct query_backend *self = state;
    metric_set(&metrics[CACHE_BYTES], self->cache ? (double)page_cache_bytes(self->cache) : 0,
               NULL);
}

const struct service query_backend_service = {
    .name = "query-backend",
    .summary = "Reads objects from the bucket, and adds up what queries select from them.",
    .listen = "127.0.0.1:4045",
    .needs = NEEDS_BUCKET | NEEDS_METASTORE,
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .start = start,
    .collect = collect,
    .drain = drain,
    .stop = stop,
};
