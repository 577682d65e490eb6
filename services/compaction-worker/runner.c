#include "services/compaction-worker/runner.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/pool.h"
#include "common/base/random.h"
#include "common/base/wait.h"

#define COMPONENT "compaction-worker"
#define POLL_WAIT_MS 5000
#define CALL_TIMEOUT_NS (15 * NS_PER_SECOND)
#define RELEASE_TIMEOUT_NS NS_PER_SECOND
#define PAUSE_AFTER_FAILURE_NS (250 * NS_PER_MS)
#define SMALL_CALL_BYTES MIB

enum {
    JOBS,
    JOB_SECONDS,
    READ_BYTES,
    WRITTEN_BYTES,
    DELETED
};

static const struct metric metrics[] = {
    [JOBS] = {"flarestack_compaction_jobs_total",
              METRIC_COUNTER,
              "Jobs that ended: done, failed or abandoned.",
              {"result"}},
    [JOB_SECONDS] = {"flarestack_compaction_job_seconds", METRIC_HISTOGRAM, "Time of done jobs."},
    [READ_BYTES] = {"flarestack_compaction_source_bytes_total", METRIC_COUNTER,
                    "Size of the objects that were replaced."},
    [WRITTEN_BYTES] = {"flarestack_compaction_output_bytes_total", METRIC_COUNTER,
                       "Size of the blocks that replaced them."},
    [DELETED] = {"flarestack_compaction_deleted_objects_total", METRIC_COUNTER,
                 "Dead objects removed from the bucket."},
};

struct runner {
    struct runner_config config;
    char name[17];
    /* Draining cancels the first at once; the second can still give the job back. */
    struct metastore_client *polls;
    struct metastore_client *reports;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool draining;
    atomic_bool abandoned;
    const Meta__Job *job; /* While its lease is to be kept. */
    struct err poll_error;
};

static void pause_after_failure(struct runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    if (!runner->draining)
        wait_on(&runner->changed, &runner->lock, clock_monotonic_ns() + PAUSE_AFTER_FAILURE_NS);
    pthread_mutex_unlock(&runner->lock);
}

/* An unreachable metastore does not end the job: the token fences it, should the lease be lost. */
static void renew(struct runner *runner, const Meta__RenewJobRequest *request, int64_t deadline_ns)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SMALL_CALL_BYTES);
    Meta__RenewJobResponse *response;
    struct err err;
    if (!metastore_renew_job(runner->polls, &arena, request, deadline_ns, &response, &err) &&
        err.code == ERR_PRECONDITION)
        runner->abandoned = true;
}

static void *keep_lease(void *data)
{
    struct runner *runner = data;
    Meta__RenewJobRequest request = META__RENEW_JOB_REQUEST__INIT;
    int64_t due_ns = 0;
    pthread_mutex_lock(&runner->lock);
    while (runner->job) {
        int64_t period_ns = runner->job->lease_ms * NS_PER_MS / 3;
        int64_t now_ns = clock_monotonic_ns();
        if (!due_ns)
            due_ns = now_ns + period_ns;
        if (now_ns < due_ns) {
            wait_on(&runner->changed, &runner->lock, due_ns);
            continue;
        }
        request.id = runner->job->id;
        request.token = runner->job->token;
        due_ns = now_ns + period_ns;
        pthread_mutex_unlock(&runner->lock);
        renew(runner, &request, due_ns);
        pthread_mutex_lock(&runner->lock);
    }
    pthread_mutex_unlock(&runner->lock);
    return NULL;
}

static void set_job(struct runner *runner, const Meta__Job *job)
{
    pthread_mutex_lock(&runner->lock);
    runner->job = job;
    if (job)
        runner->abandoned = runner->draining;
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
}

static bool run_under_lease(struct runner *runner, struct arena *arena, const Meta__Job *job,
                            struct job_result *result, struct err *err)
{
    struct job_setup setup = {runner->config.bucket, runner->config.sums, &runner->abandoned,
                              runner->polls, runner->config.plain};
    pthread_t keeper;
    set_job(runner, job);
    bool kept = pthread_create(&keeper, NULL, keep_lease, runner) == 0;
    bool ok = kept ? job_run(arena, job, &setup, result, err)
                   : err_set(err, ERR_OVERLOADED, "cannot start a thread");
    set_job(runner, NULL);
    if (kept)
        pthread_join(keeper, NULL);
    return ok;
}

static bool complete(struct runner *runner, struct arena *arena, const Meta__Job *job,
                     const struct job_result *result, struct err *err)
{
    Meta__CompleteJobRequest request = META__COMPLETE_JOB_REQUEST__INIT;
    Meta__CompleteJobResponse *response;
    request.id = job->id;
    request.token = job->token;
    request.outputs = result->outputs;
    request.n_outputs = result->output_count;
    if (!metastore_complete_job(runner->polls, arena, &request,
                                clock_monotonic_ns() + CALL_TIMEOUT_NS, &response, err))
        return false;
    for (size_t i = 0; i < job->n_sources; i++)
        metric_add(&metrics[READ_BYTES], (double)job->sources[i]->size, NULL);
    for (size_t i = 0; i < result->output_count; i++)
        metric_add(&metrics[WRITTEN_BYTES], (double)result->outputs[i]->size, NULL);
    return true;
}

static void give_back(struct runner *runner, const Meta__Job *job, const char *damaged_key,
                      struct err *cause)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SMALL_CALL_BYTES);
    Meta__FailJobRequest request = META__FAIL_JOB_REQUEST__INIT;
    Meta__FailJobResponse *response;
    request.id = job->id;
    request.token = job->token;
    request.reason = cause->message;
    request.released = cause->code == ERR_CANCELED || cause->code == ERR_PRECONDITION;
    if (damaged_key)
        request.damaged_key = (char *)damaged_key;
    metric_add(&metrics[JOBS], 1, METRIC_LABELS(request.released ? "abandoned" : "failed"));
    log_write(request.released ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR, COMPONENT, "job %" PRIu64 ": %s",
              job->id, cause->message);
    struct err err;
    if (!metastore_fail_job(runner->reports, &arena, &request,
                            clock_monotonic_ns() + RELEASE_TIMEOUT_NS, &response, &err))
        log_debug(COMPONENT, "job %" PRIu64 " is left to expire: %s", job->id, err.message);
}

static void do_job(struct runner *runner, struct arena *arena, const Meta__Job *job)
{
    int64_t began_ns = clock_monotonic_ns();
    struct job_result result = {0};
    struct err err;
    if (!run_under_lease(runner, arena, job, &result, &err) ||
        !complete(runner, arena, job, &result, &err)) {
        give_back(runner, job, result.damaged_key, &err);
        return;
    }
    double seconds = (double)(clock_monotonic_ns() - began_ns) / NS_PER_SECOND;
    metric_add(&metrics[JOBS], 1, METRIC_LABELS("done"));
    metric_observe(&metrics[JOB_SECONDS], seconds, NULL);
    log_debug(COMPONENT, "job %" PRIu64 " made %zu blocks of %zu objects in %.3f s", job->id,
              result.output_count, job->n_sources, seconds);
}

static void delete_dead(struct runner *runner, struct arena *arena, char **keys, size_t count)
{
    Meta__ConfirmDeletedRequest request = META__CONFIRM_DELETED_REQUEST__INIT;
    Meta__ConfirmDeletedResponse *response;
    struct err err;
    bool ok = true;
    request.keys = keys;
    for (size_t i = 0; i < count && !runner->draining; i++) {
        if (bucket_delete(runner->config.bucket, keys[i], 0, &err))
            keys[request.n_keys++] = keys[i];
        else
            ok = false;
    }
    metric_add(&metrics[DELETED], (double)request.n_keys, NULL);
    ok &= request.n_keys == 0 ||
          metastore_confirm_deleted(runner->polls, arena, &request,
                                    clock_monotonic_ns() + CALL_TIMEOUT_NS, &response, &err);
    if (!ok && !runner->draining) {
        log_warn(COMPONENT, "deleting dead objects: %s", err.message);
        pause_after_failure(runner);
    }
}

static void note_poll(struct runner *runner, const struct err *err)
{
    pthread_mutex_lock(&runner->lock);
    if (err->code && err->code != runner->poll_error.code && !runner->draining)
        log_warn(COMPONENT, "asking for work: %s", err->message);
    runner->poll_error = *err;
    pthread_mutex_unlock(&runner->lock);
}

/* Returns whether there was work. */
static bool take_turn(struct runner *runner, bool wait)
{
    SCOPED_ARENA struct arena arena =
        arena_with_budget(runner->config.budget, runner->config.memory_bytes);
    Meta__PollJobRequest request = META__POLL_JOB_REQUEST__INIT;
    Meta__PollJobResponse *response;
    request.worker = runner->name;
    request.max_input_bytes = job_input_bytes(runner->config.memory_bytes);
    request.wait_ms = wait ? POLL_WAIT_MS : 0;
    struct err err;
    bool ok = metastore_poll_job(runner->polls, &arena, &request,
                                 clock_monotonic_ns() + CALL_TIMEOUT_NS, &response, &err);
    note_poll(runner, ok ? &(struct err){ERR_NONE} : &err);
    if (!ok) {
        pause_after_failure(runner);
        return false;
    }
    if (response->job)
        do_job(runner, &arena, response->job);
    delete_dead(runner, &arena, response->delete_keys, response->n_delete_keys);
    return response->job || response->n_delete_keys;
}

static void *work(void *data)
{
    struct runner *runner = data;
    pthread_setname_np(pthread_self(), "compaction");
    pool_mark_thread_heavy();
    /* A poll that follows work does not wait, so the end of the work shows at once. */
    for (bool busy = true; !runner->draining;) {
        bool was_busy = busy;
        busy = take_turn(runner, !was_busy);
        if (was_busy && !busy)
            malloc_trim(0);
    }
    return NULL;
}

bool runner_start(const struct runner_config *config, struct runner **out, struct err *err)
{
    struct runner *runner = *out = calloc(1, sizeof *runner);
    if (!runner)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    metrics_register(metrics, COUNT_OF(metrics));
    runner->config = *config;
    snprintf(runner->name, sizeof runner->name, "%016" PRIx64, random_u64());
    err_format(&runner->poll_error, ERR_UNAVAILABLE, "the metastore has not answered yet");
    pthread_mutex_init(&runner->lock, NULL);
    pthread_cond_init(&runner->changed, NULL);
    runner->polls = metastore_client_new(config->metastore);
    runner->reports = metastore_client_new(config->metastore);
    runner->started = runner->polls && runner->reports &&
                      pthread_create(&runner->thread, NULL, work, runner) == 0;
    return runner->started || err_set(err, ERR_OVERLOADED, "cannot start a compaction thread");
}

void runner_drain(struct runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    runner->draining = runner->abandoned = true;
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
    metastore_client_cancel(runner->polls);
}

bool runner_is_connected(struct runner *runner, struct err *why)
{
    pthread_mutex_lock(&runner->lock);
    *why = runner->poll_error;
    pthread_mutex_unlock(&runner->lock);
    return why->code == ERR_NONE;
}

void runner_free(struct runner *runner)
{
    if (!runner)
        return;
    if (runner->started) {
        runner_drain(runner);
        pthread_join(runner->thread, NULL);
    }
    metastore_client_free(runner->polls);
    metastore_client_free(runner->reports);
    pthread_cond_destroy(&runner->changed);
    pthread_mutex_destroy(&runner->lock);
    free(runner);
}
