#include "services/metastore/keeper.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "services/metastore/lookup.h"
#include "services/metastore/orphans.h"
#include "services/metastore/rebuild.h"
#include "services/metastore/restore.h"
#include "services/metastore/retention.h"
#include "services/metastore/routine.h"
#include "services/metastore/standing.h"
#include "services/metastore/tenant_erasure.h"
#include "services/metastore/tenant_records.h"

#define ROUND_NS (5 * NS_PER_SECOND)
#define RETRY_NS NS_PER_SECOND
#define STEP_NS NS_PER_SECOND
#define POLL_NS (5 * NS_PER_MS)
#define REPEAT_COMPLAINT_NS NS_PER_MINUTE

enum {
    FAILURES
};
static const struct metric metrics[] = {
    [FAILURES] =
        {"flarestack_metastore_chore_failures_total",
         METRIC_COUNTER,
         "Failed rounds of the leader's work: standing, retention, orphans, records or tenants.",
         {"chore"}},
};

struct keeper {
    struct core *core;
    struct routine *routine;
    struct rebuild_progress progress;
    atomic_bool rebuild_wanted; /* Until it has been tried. */
    int64_t complained_ns;

    pthread_mutex_t lock;
    struct err rebuild_failure; /* Until somebody has been told. */
};

static void complain(struct keeper *self, const char *chore, const struct err *err)
{
    struct err ignored;
    int64_t now_ns = clock_monotonic_ns();
    if (!core_leads(self->core, &ignored))
        return;
    metric_add(&metrics[FAILURES], 1, METRIC_LABELS(chore));
    if (self->complained_ns && now_ns - self->complained_ns < REPEAT_COMPLAINT_NS)
        return;
    self->complained_ns = now_ns;
    log_error("metastore", "%s", err->message);
}

static bool rebuild(struct keeper *self, uint64_t term, struct err *err)
{
    struct rebuild_progress *progress = &self->progress;
    err_format(err, ERR_UNAVAILABLE, "the metastore is rebuilding its index from the bucket");
    core_set_standing(self->core, term, err);
    log_info("metastore", "rebuilding the index from the bucket");
    bool succeeded = rebuild_run(self->core, progress, err);
    if (succeeded) {
        log_write(progress->damaged ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO, "metastore",
                  "rebuilt the index: %" PRIu64 " found, %" PRIu64 " replaced, %" PRIu64 " damaged",
                  (uint64_t)progress->listed, (uint64_t)progress->replaced,
                  (uint64_t)progress->damaged);
        core_set_standing(self->core, term, NULL);
    } else {
        err_prefix(err, "rebuilding the index");
    }
    HOLD(&self->lock);
    /* These two only mean another round. Any other must reach the operator, not be retried. */
    self->rebuild_failure = *err;
    bool passing = succeeded || err->code == ERR_EXISTS || err->code == ERR_UNAVAILABLE;
    self->rebuild_failure.code = passing ? ERR_NONE : ERR_PRECONDITION;
    self->rebuild_wanted = false;
    return succeeded;
}

static bool gain_standing(struct keeper *self, uint64_t term, struct err *err)
{
    bool stale = self->rebuild_wanted;
    if (!stale && !standing_check(self->core, &stale, err)) {
        if (err->code != ERR_PRECONDITION) {
            err->code = ERR_UNAVAILABLE;
            err_prefix(err, "the metastore is checking its bucket");
        }
        core_set_standing(self->core, term, err);
        return false;
    }
    if (stale)
        return rebuild(self, term, err);
    core_set_standing(self->core, term, NULL);
    if (consensus_view(self->core->consensus).member_count > 1)
        log_info("metastore", "leading in term %" PRIu64, term);
    return true;
}

static void do_chores(struct keeper *self)
{
    struct core *core = self->core;
    struct err err;
    bool moved;
    if (!deletions_finish(core, &err) || !tenant_records_expire(core, &err))
        complain(self, "records", &err);
    if (!tenant_erasure_resume(core, &err))
        complain(self, "tenants", &err);
    if (!retention_by_age(core, false, &err) || !retention_by_size(core, &moved, &err))
        complain(self, "retention", &err);
    if (!orphans_collect_when_due(core, &err))
        complain(self, "orphans", &err);
}

static size_t index_bytes(struct core *core)
{
    STATE_LOCK(core->state);
    return (size_t)db_size_bytes(core->state->db);
}

static int64_t keeper_step(void *data)
{
    struct keeper *self = data;
    struct core *core = self->core;
    struct consensus_view view = consensus_view(core->consensus);
    struct err err;
    restore_expire(core);
    if (!view.leads) {
        self->rebuild_wanted = false;
    } else if ((self->rebuild_wanted || !core_serves(core, &err)) &&
               !gain_standing(self, view.term, &err)) {
        complain(self, "standing", &err);
        return RETRY_NS;
    } else {
        do_chores(self);
    }
    core->index_full = index_bytes(core) > core->config.index_bytes;
    disk_refill_reserve(core->disk);
    return MIN(core->index_full ? RETRY_NS : ROUND_NS, core->config.epoch_ns);
}

bool keeper_start(struct core *core, struct keeper **out, struct err *err)
{
    struct keeper *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->core = core;
    pthread_mutex_init(&self->lock, NULL);
    static const char *const chores[] = {"standing", "records", "tenants", "retention", "orphans"};
    for (size_t i = 0; i < COUNT_OF(chores); i++)
        metric_add(&metrics[FAILURES], 0, METRIC_LABELS(chores[i]));
    *out = self;
    return routine_start("keeper", keeper_step, self, &self->routine, err);
}

void keeper_stop(struct keeper *self)
{
    if (self)
        routine_stop(self->routine);
}

void keeper_free(struct keeper *self)
{
    if (self)
        routine_free(self->routine);
    free(self);
}

void keeper_wake(struct keeper *self)
{
    if (self)
        routine_wake(self->routine);
}

void keeper_note_deleted(struct keeper *self, char *const *keys, size_t count)
{
    STATE_LOCK(self->core->state);
    for (size_t i = 0; i < count && !self->rebuild_wanted; i++) {
        if (!DB_NUMBER(self->core->state->db, 0, "SELECT 1 FROM objects WHERE key = ?",
                       DB_TEXT(keys[i])))
            continue;
        log_warn("metastore", "%s was deleted after a rebuild had found it", keys[i]);
        self->rebuild_wanted = true;
        keeper_wake(self);
    }
}

/* The token is the ID of the index that is to go, so any leader can tell how things stand. */
static bool check_rebuilt(struct keeper *self, uint64_t old_index, bool *done, struct err *err)
{
    HOLD(&self->lock);
    struct state_header header = state_header(self->core->state);
    if (!core_leads(self->core, err))
        return false;
    if (self->rebuild_failure.code != ERR_NONE) {
        *err = self->rebuild_failure;
        self->rebuild_failure.code = ERR_NONE;
        return false;
    }
    if (!self->rebuild_wanted && !header.rebuilding && header.index_id == old_index) {
        self->rebuild_wanted = true;
        keeper_wake(self);
    }
    if (self->rebuild_wanted || header.rebuilding)
        return true;
    *done = core_serves(self->core, err);
    return *done || err->code != ERR_PRECONDITION;
}

bool keeper_rebuild(struct keeper *self, struct arena *arena, const Admin__RebuildRequest *request,
                    Admin__RebuildResponse *out, struct err *err)
{
    struct state_header header = state_header(self->core->state);
    uint64_t old_index = header.rebuilding ? 0 : header.index_id;
    if (request->token[0] &&
        !bytes_from_hex(bytes_of(request->token), (uint8_t *)&old_index, sizeof old_index))
        return err_set(err, ERR_INVALID, "the token is not from an earlier answer");
    if (!(out->token = arena_alloc(arena, 2 * sizeof old_index + 1)))
        return arena_error(arena, err);
    bytes_to_hex((struct bytes){(const uint8_t *)&old_index, sizeof old_index}, out->token);

    bool done = false;
    for (int64_t until_ns = clock_monotonic_ns() + STEP_NS;
         !done && clock_monotonic_ns() < until_ns; routine_sleep(POLL_NS))
        if (!check_rebuilt(self, old_index, &done, err))
            return false;
    out->done = done;
    out->listed = self->progress.listed;
    out->read = self->progress.read;
    out->replaced = self->progress.replaced;
    out->damaged = self->progress.damaged;
    STATE_LOCK(self->core->state);
    struct db *db = self->core->state->db;
    return !done || lookup_check(db, arena,
                                 lookup_problems(db, arena, &out->problems, &out->n_problems), err);
}
