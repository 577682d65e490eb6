#include "services/metastore/metastore.h"

#include <stdlib.h>

#include "common/base/metrics.h"
#include "common/net/guard.h"
#include "common/service/overrides.h"
#include "services/metastore/freshness.h"
#include "services/metastore/raft_flags.h"
#include "services/metastore/routes.h"

#define COMMIT_THREADS 2
#define READ_THREADS 4
#define SLOW_THREADS 4
#define QUEUE_LIMIT 4096
/* A snapshot is one allocation of SQLite's, under 2 GiB, and compaction needs some room too. */
#define LARGEST_INDEX_BYTES (1792 * MIB)
#define SHORTEST_NS (100 * NS_PER_MS)
#define LONGEST_NS (7 * NS_PER_DAY)

struct config {
    struct core_config core;
    int64_t max_service_metrics;
    struct raft_flags raft;
};

static const struct flag flags[] = {
    {"retention-size", FLAG_SIZE(struct config, core.retention_bytes), "0",
     "Drop the oldest profiles, of any tenant, when compacted data passes this size. 0 is no "
     "limit."},
    {"compaction-delay", FLAG_DURATION(struct config, core.segment_delay_ns), "1m",
     "How long segments gather before they become blocks, unless many wait."},
    {"compaction-lease", FLAG_DURATION(struct config, core.lease_ns), "15s",
     "How long a silent worker keeps its job."},
    {"delete-delay", FLAG_DURATION(struct config, core.delete_delay_ns), "2m",
     "How long replaced objects stay for running queries."},
    {"orphan-interval", FLAG_DURATION(struct config, core.epoch_ns), "1h",
     "How often the bucket is searched for objects that never reached the index."},
    {"max-service-metrics", FLAG_INT(struct config, max_service_metrics), "2000",
     "For how many services /metrics gives the time of the latest profile. 0 gives none."},
    {"raft-id", FLAG_INT(struct config, raft.id), NULL, "This replica's ID in --raft-peers.", "N"},
    {"raft-listen", FLAG_STRING(struct config, raft.listen), NULL,
     "Where to listen for the other replicas, if not at this one's address in --raft-peers.",
     "HOST:PORT"},
    {"raft-peers", FLAG_LIST(struct config, raft.peers), NULL,
     "Every replica, this one included. Without it there is one.", "ID=HOST:PORT,..."},
    {"raft-auto-join", FLAG_BOOL(struct config, raft.auto_join), NULL,
     "Admit new replicas that have this flag too, before --raft-peers here lists them."},
};

enum {
    LEADER,
    TERM,
    VOTERS,
    STALLED,
    SNAPSHOTS,
    INDEX_BYTES,
    INDEX_LIMIT,
    DISK_FULL,
    DISK_FREE,
    WANTED,
    REACHABLE,
    OLDEST_SEGMENT,
    OBJECTS,
    OBJECT_BYTES,
    JOBS
};
static const struct metric metrics[] = {
    [LEADER] = {"flarestack_metastore_leader", METRIC_GAUGE, "1 if this replica leads."},
    [TERM] = {"flarestack_metastore_term", METRIC_GAUGE, "Rises with each election."},
    [VOTERS] = {"flarestack_metastore_voters", METRIC_GAUGE, "Replicas that vote."},
    [STALLED] = {"flarestack_metastore_log_stalled_seconds", METRIC_GAUGE,
                 "How long a write to the log has been outstanding."},
    [SNAPSHOTS] = {"flarestack_metastore_snapshots_total", METRIC_COUNTER, "Snapshots taken."},
    [INDEX_BYTES] = {"flarestack_metastore_index_bytes", METRIC_GAUGE, "The size of the index."},
    [INDEX_LIMIT] = {"flarestack_metastore_index_limit_bytes", METRIC_GAUGE,
                     "The size of the index at which pushes are refused."},
    [DISK_FULL] = {"flarestack_metastore_disk_full", METRIC_GAUGE,
                   "1 if the log has no room for pushes."},
    [DISK_FREE] = {"flarestack_metastore_disk_free_bytes", METRIC_GAUGE,
                   "Room on the disk of --data-dir."},
    [WANTED] = {"flarestack_metastore_wanted_voters", METRIC_GAUGE,
                "On the leader: the replicas that should vote."},
    [REACHABLE] = {"flarestack_metastore_reachable_voters", METRIC_GAUGE,
                   "On the leader: the voters that it is connected to, itself included."},
    [OLDEST_SEGMENT] = {"flarestack_metastore_oldest_segment_age_seconds", METRIC_GAUGE,
                        "How long the oldest segment has waited for compaction."},
    [OBJECTS] = {"flarestack_metastore_objects",
                 METRIC_GAUGE,
                 "Objects: segment, block, failing or tombstone.",
                 {"kind"}},
    [OBJECT_BYTES] = {"flarestack_metastore_stored_bytes", METRIC_GAUGE,
                      "The size of the live objects."},
    [JOBS] = {"flarestack_metastore_running_jobs", METRIC_GAUGE, "Compaction jobs under way."},
};

/* The loop counts objects for /metrics, and must not be held up by millions of them. */
#define OBJECTS_PER_SCRAPE 100000

/* A count of the objects, as far as the ID `last`. */
struct census {
    int64_t last;
    int64_t blocks;
    int64_t failing;
    int64_t size_bytes;
};

struct metastore {
    struct census census;
    struct replica replica;
    struct route_pools pools;
    struct freshness *freshness;
};

static bool check_duration(const char *name, int64_t duration_ns, int64_t least_ns, struct err *err)
{
    return (duration_ns >= least_ns && duration_ns <= LONGEST_NS) ||
           err_set(err, ERR_INVALID, "--%s is from %s to 7d", name, least_ns ? "100ms" : "0");
}

/* An index takes up to two and a half times its size, with a snapshot and the log since the last.
 * Alone, that is half of the memory. Under `serve` the share is too small to divide, and the index
 * counts on the process's margin. Returns how large the index may grow. */
static size_t set_index_memory_aside(const struct service_context *context)
{
    size_t share_bytes = context->budget->limit_bytes;
    if (context->in_process || !budget_take(context->budget, share_bytes / 2))
        return share_bytes;
    return share_bytes / 5;
}

static bool assemble(struct metastore *self, const struct service_context *context, struct err *err)
{
    const struct config *config = context->config;
    struct core *core = &self->replica.core;
    core->config = config->core;
    core->config.retention_ns = context->retention_ns;
    core->config.workers_in_process = context->in_process;
    core->budget = context->budget;
    core->config.index_bytes = set_index_memory_aside(context);
    core->config.index_bytes = MIN(core->config.index_bytes, LARGEST_INDEX_BYTES);
    core->bucket = context->bucket;
    self->pools = (struct route_pools){pool_new("meta-commit", COMMIT_THREADS, QUEUE_LIMIT),
                                       pool_new("meta-read", READ_THREADS, QUEUE_LIMIT),
                                       pool_new("meta-slow", SLOW_THREADS, QUEUE_LIMIT)};
    if (!self->pools.commits || !self->pools.reads || !self->pools.slow)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->replica.raft.tls = context->guard->tls;
    uint16_t slot;
    return check_duration("compaction-delay", core->config.segment_delay_ns, 0, err) &&
           check_duration("compaction-lease", core->config.lease_ns, SHORTEST_NS, err) &&
           check_duration("delete-delay", core->config.delete_delay_ns, 0, err) &&
           check_duration("orphan-interval", core->config.epoch_ns, SHORTEST_NS, err) &&
           raft_flags_read(&config->raft, &slot, &self->replica.raft, err) &&
           overrides_open(context->overrides_file, &core->overrides, err) &&
           replica_open(&self->replica, context->data_dir, slot, err) &&
           freshness_start(core, (size_t)config->max_service_metrics, &self->freshness, err) &&
           routes_mount(&self->replica, context, &self->pools, err);
}

static void stop(void *state)
{
    struct metastore *self = state;
    pool_free(self->pools.commits);
    pool_free(self->pools.reads);
    pool_free(self->pools.slow);
    freshness_free(self->freshness);
    replica_close(&self->replica);
    overrides_free(self->replica.core.overrides);
    free(self);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    struct metastore *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    if (!assemble(self, context, err)) {
        stop(self);
        return false;
    }
    metrics_register(metrics, COUNT_OF(metrics));
    *state = self;
    return true;
}

static bool ready(void *state, struct err *why)
{
    return replica_ready(&((struct metastore *)state)->replica, why);
}

static void continue_census(struct census *census, struct db *db)
{
    bool complete = false;
    DB_EACH(row, db,
            "SELECT count(*), max(id), sum(tenant > 0), sum(tenant < 0 OR failures >= ?), sum(size)"
            " FROM (SELECT id, tenant, failures, size FROM objects WHERE id > ? ORDER BY id"
            " LIMIT ?)",
            DB_INT(PLAN_HOPELESS_FAILURES), DB_INT(census->last), DB_INT(OBJECTS_PER_SCRAPE)) {
        complete = db_int(&row, 0) < OBJECTS_PER_SCRAPE;
        census->last = db_int(&row, 1);
        census->blocks += db_int(&row, 2);
        census->failing += db_int(&row, 3);
        census->size_bytes += db_int(&row, 4);
    }
    if (!complete)
        return;
    metric_set(&metrics[OBJECTS], (double)census->blocks, METRIC_LABELS("block"));
    metric_set(&metrics[OBJECTS], (double)census->failing, METRIC_LABELS("failing"));
    metric_set(&metrics[OBJECT_BYTES], (double)census->size_bytes, NULL);
    *census = (struct census){0};
}

static void count_objects(struct census *census, struct db *db)
{
    continue_census(census, db);
    DB_EACH(row, db,
            "SELECT (SELECT count(*) FROM objects WHERE tenant = 0),"
            " (SELECT count(*) FROM tombstones), (SELECT count(*) FROM jobs)") {
        metric_set(&metrics[OBJECTS], (double)db_int(&row, 0), METRIC_LABELS("segment"));
        metric_set(&metrics[OBJECTS], (double)db_int(&row, 1), METRIC_LABELS("tombstone"));
        metric_set(&metrics[JOBS], (double)db_int(&row, 2), NULL);
    }
    int64_t now_ns = clock_now_ns();
    int64_t oldest_ns =
        DB_NUMBER(db, now_ns, "SELECT min(arrived) FROM objects WHERE tenant = 0 AND failures < ?",
                  DB_INT(PLAN_HOPELESS_FAILURES));
    metric_set(&metrics[OLDEST_SEGMENT], (double)MAX(now_ns - oldest_ns, 0) / NS_PER_SECOND, NULL);
    metric_set(&metrics[INDEX_BYTES], (double)db_size_bytes(db), NULL);
}

static void collect(void *state)
{
    struct core *core = &((struct metastore *)state)->replica.core;
    struct consensus_view view = consensus_view(core->consensus);
    size_t voters = 0;
    size_t reachable = 0;
    for (size_t i = 0; i < view.member_count; i++) {
        const struct consensus_member *member = &view.members[i];
        voters += member->votes;
        reachable += member->votes && (member->reachable || view.member_count == 1);
    }
    freshness_collect(((struct metastore *)state)->freshness);
    metric_set(&metrics[REACHABLE], view.leads ? (double)reachable : 0, NULL);
    metric_set(&metrics[WANTED], view.leads ? (double)members_wanted(core->members) : 0, NULL);
    metric_set(&metrics[DISK_FREE], (double)disk_free_bytes(core->disk), NULL);
    metric_set(&metrics[INDEX_LIMIT], (double)core->config.index_bytes, NULL);
    metric_set(&metrics[DISK_FULL], view.disk_full, NULL);
    metric_set(&metrics[LEADER], view.leads, NULL);
    metric_set(&metrics[TERM], (double)view.term, NULL);
    metric_set(&metrics[VOTERS], (double)voters, NULL);
    metric_set(&metrics[STALLED], (double)view.stalled_ns / (double)NS_PER_SECOND, NULL);
    metric_set(&metrics[SNAPSHOTS], (double)view.snapshots, NULL);
    /* The loop must not wait for a long query. The last counts stand in. */
    if (pthread_mutex_trylock(&core->state->lock) != 0)
        return;
    count_objects(&((struct metastore *)state)->census, core->state->db);
    pthread_mutex_unlock(&core->state->lock);
}

static void drain(void *state)
{
    replica_drain(&((struct metastore *)state)->replica);
}

const struct service metastore_service = {
    .name = "metastore",
    .summary = "Keeps the index of the bucket, and plans compaction and retention.",
    .listen = "127.0.0.1:4043",
    .needs = NEEDS_BUCKET | NEEDS_DATA_DIR | NEEDS_RETENTION | NEEDS_OVERRIDES,
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .standalone_flag_count = 4,
    .start = start,
    .ready = ready,
    .collect = collect,
    .drain = drain,
    .stop = stop,
};
