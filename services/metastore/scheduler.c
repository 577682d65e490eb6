#include "services/metastore/scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "services/metastore/agenda.h"
#include "services/metastore/leases.h"
#include "services/metastore/lookup.h"
#include "services/metastore/routine.h"
#include "services/metastore/standing.h"

#define TICK_NS (250 * NS_PER_MS)
#define MAX_WAIT_MS 5000
#define SETTLING_LASTS_NS (10 * NS_PER_SECOND)
#define DELETE_BATCH_KEYS 256
#define JOB_MEMORY_DIVISOR 8
#define REASON_MAX_BYTES 400

TAILQ_HEAD(polls, poll);

struct scheduler {
    struct core *core;
    struct routine *routine;
    struct leases *leases;

    pthread_mutex_t arrivals_lock;
    struct polls arrivals;

    /* These belong to the routine. */
    struct polls waiting;
    uint64_t term;

    /* Held from planning a job until it has started. */
    pthread_mutex_t lock;
    struct agenda *agenda;
    struct settling settling;
    int64_t settling_until_ns;
};

/* With the lock held. */
static struct plan_context plan_context(const struct scheduler *self, uint64_t max_input_bytes)
{
    struct plan_context context = {clock_now_ns(), self->core->config.segment_delay_ns,
                                   max_input_bytes ? max_input_bytes : UINT64_MAX,
                                   self->core->budget->limit_bytes / JOB_MEMORY_DIVISOR};
    if (clock_monotonic_ns() < self->settling_until_ns)
        context.settling = self->settling;
    return context;
}

static bool end_job(struct scheduler *self, uint64_t id, uint64_t token, const char *reason,
                    struct err *err)
{
    Meta__FailJobRequest request = META__FAIL_JOB_REQUEST__INIT;
    request.id = id;
    request.token = token;
    request.reason = (char *)reason;
    request.released = !reason;
    return scheduler_fail(self, &request, err);
}

struct held_job {
    uint64_t id;
    uint64_t token;
};

/* Finds a job of this worker, or with NULL one whose lease has run out, or with "" any. */
static bool find_job(struct scheduler *self, const char *worker, struct held_job *out)
{
    STATE_LOCK(self->core->state);
    DB_EACH(row, self->core->state->db, "SELECT id, token, worker FROM jobs") {
        *out = (struct held_job){db_uint(&row, 0), db_uint(&row, 1)};
        if (worker ? !worker[0] || strcmp(worker, db_text(&row, 2)) == 0
                   : leases_job_expired(self->leases, out->token))
            return true;
    }
    return false;
}

static bool end_jobs(struct scheduler *self, const char *worker, const char *reason,
                     struct err *err)
{
    for (struct held_job job; find_job(self, worker, &job);)
        if (!end_job(self, job.id, job.token, reason, err))
            return false;
    return true;
}

static bool pick_deletes(struct scheduler *self, struct arena *arena,
                         const struct plan_context *context, Meta__PollJobResponse *out,
                         int64_t *newest_ns, struct err *err)
{
    VEC(char *) keys = {0};
    STATE_LOCK(self->core->state);
    /* In order, so that an object's sources go before it does. */
    DB_EACH(row, self->core->state->db,
            "SELECT key, created FROM tombstones"
            " WHERE created <= ? OR created > ? OR sequence <= ? ORDER BY id",
            DB_INT(context->now_ns - self->core->config.delete_delay_ns),
            DB_INT(context->now_ns + PLAN_CLOCK_SLACK_NS),
            DB_INT(context->settling.sequence ? context->settling.sequence : -1)) {
        if (keys.count == DELETE_BATCH_KEYS)
            break;
        if (!leases_take_key(self->leases, db_text(&row, 0)))
            continue;
        char *key = lookup_text(arena, &row, 0);
        if (!key || !VEC_PUSH(arena, &keys, key))
            return arena_error(arena, err);
        *newest_ns = MAX(*newest_ns, db_int(&row, 1));
    }
    out->delete_keys = keys.items;
    out->n_delete_keys = keys.count;
    return db_check(self->core->state->db, err);
}

static bool offer_deletes(struct scheduler *self, struct arena *arena,
                          const struct plan_context *context, Meta__PollJobResponse *out,
                          struct err *err)
{
    int64_t newest_ns = INT64_MIN;
    if (!pick_deletes(self, arena, context, out, &newest_ns, err))
        return false;
    /* A deposed leader's tombstones may be live objects again, after a rebuild. */
    if (!out->n_delete_keys || (standing_note_progress(self->core, newest_ns, err) &&
                                core_catch_up(self->core, err) && core_serves(self->core, err)))
        return true;
    leases_release_keys(self->leases, out->delete_keys, out->n_delete_keys);
    return false;
}

static bool describe_job(struct scheduler *self, struct arena *arena, uint64_t id,
                         Meta__PollJobResponse *out, struct err *err)
{
    if (!(out->job = ARENA_NEW(arena, Meta__Job)))
        return arena_error(arena, err);
    STATE_LOCK(self->core->state);
    if (!lookup_job(self->core->state->db, arena, id, out->job, err))
        return false;
    out->job->lease_ms = (uint32_t)(self->core->config.lease_ns / NS_PER_MS);
    return true;
}

static bool start_job(struct scheduler *self, const struct poll *poll,
                      const struct plan_context *context, struct held_job *job, struct err *err)
{
    SCOPED_ARENA struct arena scratch = core_arena(self->core);
    struct plan plan;
    if (!agenda_next(self->agenda, &scratch, *context, &plan, err))
        return false;
    if (!plan.sources.count)
        return true;
    State__StartJob start = STATE__START_JOB__INIT;
    start.worker = poll->request->worker;
    start.token = job->token = random_u64();
    start.day_before = plan.day_before_ns;
    start.final = plan.final;
    if (!(start.sources = ARENA_ARRAY(&scratch, char *, plan.sources.count)))
        return arena_error(&scratch, err);
    VEC_EACH(source, &plan.sources)
        start.sources[start.n_sources++] = (char *)(*source)->key;
    return core_apply(self->core, STATE_COMMAND(START_JOB, start_job, &start), &job->id, err);
}

static bool offer_work(struct scheduler *self, const struct poll *poll, Meta__PollJobResponse *out,
                       struct err *err)
{
    if (!poll->request->worker[0])
        return err_set(err, ERR_INVALID, "a worker needs a name");
    if (!end_jobs(self, poll->request->worker, NULL, err))
        return false;
    HOLD(&self->lock);
    struct plan_context context = plan_context(self, poll->request->max_input_bytes);
    struct held_job job = {0};
    /* Deleting comes first, because it is what empties a full disk. If it cannot be done now,
     * compaction need not wait. */
    if (offer_deletes(self, poll->arena, &context, out, err) && out->n_delete_keys)
        return true;
    out->n_delete_keys = 0;
    if (!core_serves(self->core, err) || (!consensus_view(self->core->consensus).disk_full &&
                                          !start_job(self, poll, &context, &job, err)))
        return false;
    if (!job.id || describe_job(self, poll->arena, job.id, out, err))
        return true;
    /* As a failure it is split, if it was too large to describe. */
    struct err ignored;
    end_job(self, job.id, job.token, err->code == ERR_LIMIT ? err->message : NULL, &ignored);
    err->code = ERR_UNAVAILABLE;
    return false;
}

static bool check_leases(struct scheduler *self, struct err *err)
{
    uint64_t term = consensus_view(self->core->consensus).term;
    if (!core_serves(self->core, err)) {
        leases_forget_all(self->leases);
        return false;
    }
    if (!self->term && self->core->config.workers_in_process &&
        !end_jobs(self, "", "the process ended during the job", err))
        return false;
    if (term != self->term)
        leases_forget_all(self->leases);
    self->term = term;
    return end_jobs(self, NULL, "the worker stopped renewing its lease", err);
}

static void take_arrivals(struct scheduler *self)
{
    HOLD(&self->arrivals_lock);
    TAILQ_CONCAT(&self->waiting, &self->arrivals, link);
}

static int64_t scheduler_step(void *data)
{
    struct scheduler *self = data;
    take_arrivals(self);
    struct err refusal;
    bool serves = check_leases(self, &refusal) && core_leads(self->core, &refusal);
    bool idle = false; /* What one poll did not find, the next will not either. */
    for (struct poll *next, *poll = TAILQ_FIRST(&self->waiting); poll; poll = next) {
        next = TAILQ_NEXT(poll, link);
        Meta__PollJobResponse response = META__POLL_JOB_RESPONSE__INIT;
        struct err err = refusal;
        bool leaving = *poll->canceled;
        bool failed = !serves || (!leaving && !idle && !offer_work(self, poll, &response, &err));
        if (!failed && !leaving && !response.job && !response.n_delete_keys) {
            idle = true;
            if (clock_monotonic_ns() < poll->until_ns)
                continue;
        }
        TAILQ_REMOVE(&self->waiting, poll, link);
        poll->done(poll->data, &response, failed ? &err : NULL);
    }
    return TICK_NS;
}

void scheduler_poll(struct scheduler *self, struct poll *poll)
{
    poll->until_ns = clock_monotonic_ns() + MIN(poll->request->wait_ms, MAX_WAIT_MS) * NS_PER_MS;
    HOLD(&self->arrivals_lock);
    TAILQ_INSERT_TAIL(&self->arrivals, poll, link);
    scheduler_wake(self);
}

bool scheduler_renew(struct scheduler *self, const Meta__RenewJobRequest *request, struct err *err)
{
    STATE_LOCK(self->core->state);
    if (!DB_NUMBER(self->core->state->db, 0, "SELECT 1 FROM jobs WHERE id = ? AND token = ?",
                   DB_INT(request->id), DB_INT(request->token)))
        return err_set(err, ERR_PRECONDITION, "job %" PRIu64 " has lost its lease", request->id);
    leases_renew_job(self->leases, request->token);
    return true;
}

static bool apply_end(struct scheduler *self, State__Command command, uint64_t token,
                      struct err *err)
{
    if (!core_apply(self->core, command, NULL, err))
        return false;
    leases_end_job(self->leases, token);
    scheduler_wake(self);
    return true;
}

bool scheduler_complete(struct scheduler *self, const Meta__CompleteJobRequest *request,
                        struct err *err)
{
    State__EndJob end = STATE__END_JOB__INIT;
    end.id = request->id;
    end.token = request->token;
    end.outputs = request->outputs;
    end.n_outputs = request->n_outputs;
    return apply_end(self, STATE_COMMAND(COMPLETE_JOB, complete_job, &end), end.token, err);
}

bool scheduler_fail(struct scheduler *self, const Meta__FailJobRequest *request, struct err *err)
{
    struct bytes text = bytes_slice(bytes_of(request->reason), 0, REASON_MAX_BYTES);
    char reason[REASON_MAX_BYTES + 1];
    snprintf(reason, sizeof reason, "%.*s", (int)bytes_utf8_prefix(text),
             text.size ? request->reason : "");
    State__EndJob end = STATE__END_JOB__INIT;
    end.id = request->id;
    end.token = request->token;
    end.reason = reason;
    end.damaged_key = request->damaged_key;
    end.released = request->released;
    if (!end.released)
        log_warn("metastore", "job %" PRIu64 " failed: %s", end.id, reason);
    return apply_end(self, STATE_COMMAND(FAIL_JOB, fail_job, &end), end.token, err);
}

bool scheduler_confirm_deleted(struct scheduler *self, const Meta__ConfirmDeletedRequest *request,
                               struct err *err)
{
    State__Keys deleted = STATE__KEYS__INIT;
    deleted.keys = request->keys;
    deleted.n_keys = request->n_keys;
    if (!core_apply(self->core, STATE_COMMAND(CONFIRM_DELETED, confirm_deleted, &deleted), NULL,
                    err))
        return false;
    leases_release_keys(self->leases, request->keys, request->n_keys);
    return true;
}

static bool count_left(struct core *core, struct settling settling, Admin__SettleResponse *out,
                       struct err *err)
{
    STATE_LOCK(core->state);
    struct db *db = core->state->db;
    out->segments = (uint64_t)DB_NUMBER(
        db, 0,
        "SELECT count(*) FROM objects WHERE tenant = 0 AND sequence <= ?"
        " AND NOT (failures >= ? AND failed >= ?)",
        DB_INT(settling.sequence), DB_INT(PLAN_HOPELESS_FAILURES), DB_INT(settling.started_ns));
    out->running_jobs = (uint64_t)DB_NUMBER(
        db, 0, "SELECT count(DISTINCT job) FROM objects WHERE job <> 0 AND sequence <= ?",
        DB_INT(settling.sequence));
    out->objects_to_delete = (uint64_t)DB_NUMBER(
        db, 0, "SELECT count(*) FROM tombstones WHERE sequence <= ?", DB_INT(settling.sequence));
    return db_check(db, err) && state_check_usable(core->state, err);
}

bool scheduler_settle(struct scheduler *self, struct settling settling, Admin__SettleResponse *out,
                      struct err *err)
{
    HOLD(&self->lock);
    /* Of several at once, the latest covers the others. */
    if (clock_monotonic_ns() >= self->settling_until_ns ||
        settling.started_ns > self->settling.started_ns ||
        settling.sequence > self->settling.sequence) {
        self->settling = (struct settling){MAX(settling.sequence, 1), settling.started_ns};
        scheduler_wake(self);
    }
    self->settling_until_ns = clock_monotonic_ns() + SETTLING_LASTS_NS;

    SCOPED_ARENA struct arena arena = core_arena(self->core);
    if (!count_left(self->core, settling, out, err))
        return false;
    bool quiet = !out->segments && !out->running_jobs && !out->objects_to_delete;
    if (!agenda_unsettled_days(self->agenda, &arena, plan_context(self, 0), quiet, &out->days, err))
        return false;
    out->done = quiet && !out->days;
    return true;
}

void scheduler_settled(struct scheduler *self, struct settling settling)
{
    HOLD(&self->lock);
    if (settling.started_ns == self->settling.started_ns)
        self->settling_until_ns = 0;
}

bool scheduler_start(struct core *core, struct scheduler **out, struct err *err)
{
    struct scheduler *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->core = core;
    pthread_mutex_init(&self->arrivals_lock, NULL);
    pthread_mutex_init(&self->lock, NULL);
    TAILQ_INIT(&self->arrivals);
    TAILQ_INIT(&self->waiting);
    *out = self;
    return leases_new(core->config.lease_ns, &self->leases, err) &&
           agenda_new(core->state, &self->agenda, err) &&
           routine_start("scheduler", scheduler_step, self, &self->routine, err);
}

void scheduler_stop(struct scheduler *self)
{
    if (self)
        routine_stop(self->routine);
}

void scheduler_free(struct scheduler *self)
{
    if (!self)
        return;
    routine_free(self->routine);
    agenda_free(self->agenda);
    leases_free(self->leases);
    free(self);
}

void scheduler_wake(struct scheduler *self)
{
    if (self)
        routine_wake(self->routine);
}
