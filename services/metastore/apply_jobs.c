/* A job holds its sources from its start until it completes or fails, and nothing else can take
 * them meanwhile. How long its lease lasts is the leader's business; here it simply exists. */
#include "common/bucket/keys.h"
#include "services/metastore/apply.h"
#include "services/metastore/plan.h"

/* How many completions are remembered, for workers that did not hear the answer. */
#define COMPLETED_JOBS_KEPT 256

struct running_job {
    int64_t id;
    uint64_t epoch;
    int64_t day_before_ns;
    bool final;
    /* Of its sources. */
    int64_t count;
    int64_t tenant;
    int64_t sequence;
    int64_t arrived_ns;
};

static bool find_job(struct apply *apply, const State__EndJob *end, struct running_job *job)
{
    DB_EACH(row, apply->db,
            "SELECT j.epoch, j.day_before, j.final, count(*), max(o.tenant), min(o.sequence),"
            " max(o.arrived) FROM jobs j JOIN objects o ON o.job = j.id AND o.job <> 0"
            " WHERE j.id = ? AND j.token = ? GROUP BY j.id",
            DB_INT(end->id), DB_INT(end->token)) {
        *job = (struct running_job){(int64_t)end->id, db_uint(&row, 0), db_int(&row, 1),
                                    db_int(&row, 2),  db_int(&row, 3),  db_int(&row, 4),
                                    db_int(&row, 5),  db_int(&row, 6)};
        return true;
    }
    return false;
}

bool apply_start_job(struct apply *apply, const State__StartJob *start)
{
    int64_t id =
        DB_NUMBER(apply->db, 0, "SELECT id FROM jobs WHERE token = ?", DB_INT(start->token));
    apply->value = (uint64_t)(id ? id : apply->header->sequence);
    if (id)
        return true;
    id = apply->header->sequence;
    for (size_t i = 0; i < start->n_sources; i++)
        if (!DB_RUN(apply->db,
                    "UPDATE objects SET job = ? WHERE key = ? AND job = 0 AND tenant >= 0",
                    DB_INT(id), DB_TEXT(start->sources[i])))
            return err_set(apply->refusal, ERR_UNAVAILABLE, "%.200s is gone or in another job",
                           start->sources[i]);
    if (DB_NUMBER(apply->db, 0,
                  "SELECT count(DISTINCT tenant) FROM objects WHERE job = ? AND job <> 0",
                  DB_INT(id)) != 1)
        return err_set(apply->refusal, ERR_INVALID, "a job needs segments, or one tenant's blocks");
    DB_RUN(apply->db, "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)", DB_INT(id),
           DB_INT(start->token), DB_TEXT(start->worker), DB_INT(apply->header->epoch),
           DB_INT(start->day_before), DB_INT(start->final));
    apply_touch_days(apply, id);
    return true;
}

/* A rebuild believes what the outputs say about each other, so it must be true. */
static bool check_lineage(struct apply *apply, const struct running_job *job,
                          const State__EndJob *end, size_t ordinal)
{
    const Stored__Object *output = end->outputs[ordinal];
    const Stored__Lineage *lineage = output->lineage;
    struct key_parts key;
    if (!lineage || !key_parse(output->key, &key) || key.ordinal != ordinal ||
        strcmp(key.set, lineage->set) != 0 || strcmp(key.set, end->outputs[0]->lineage->set) != 0 ||
        (bool)lineage->last != (ordinal + 1 == end->n_outputs))
        return err_set(apply->refusal, ERR_INVALID,
                       "the outputs are not one complete set, in order");
    for (size_t i = 0; i < lineage->n_replaces; i++)
        if (!DB_NUMBER(apply->db, 0, "SELECT 1 FROM objects WHERE key = ? AND job = ?",
                       DB_TEXT(lineage->replaces[i]), DB_INT(job->id)))
            return err_set(apply->refusal, ERR_INVALID, "%.200s is not a source of the job",
                           lineage->replaces[i]);
    return true;
}

static bool insert_output(struct apply *apply, const struct running_job *job,
                          const Stored__Object *output)
{
    if (!output->level || !output->n_datasets || output->epoch != job->epoch ||
        apply_key_is_live(apply, output->key) ||
        apply_key_is_dead(apply, output->key, output->epoch))
        return err_set(apply->refusal, ERR_INVALID,
                       "output %.200s is not a new block of the job's epoch", output->key);
    struct provenance provenance = {job->sequence, job->arrived_ns,
                                    output->datasets[0]->min_time < job->day_before_ns, job->final};
    if (!apply_insert_object(apply, output, &provenance))
        return false;
    /* Rewriting a block alone shows that it is sound, not that merging it will now work. Keeping
     * the count makes a merge that always fails back off. */
    if (job->count == 1 && job->tenant != TENANT_OF_SEGMENTS)
        DB_RUN(apply->db,
               "UPDATE objects SET (failures, failed, problem) = (SELECT merge_failures, failed,"
               " problem FROM objects WHERE job = ?1 AND job <> 0), merge_failures ="
               " (SELECT merge_failures FROM objects WHERE job = ?1 AND job <> 0) WHERE key = ?2",
               DB_INT(job->id), DB_TEXT(output->key));
    /* The cut-off may have passed it while the job ran. */
    DB_RUN(apply->db,
           "UPDATE objects SET job = ? WHERE key = ?"
           " AND max_time < (SELECT cutoff FROM tenants WHERE id = objects.tenant)",
           DB_INT(job->id), DB_TEXT(output->key));
    return true;
}

bool apply_complete_job(struct apply *apply, const State__EndJob *end)
{
    struct running_job job;
    if (!find_job(apply, end, &job)) {
        if (DB_NUMBER(apply->db, 0, "SELECT 1 FROM completed_jobs WHERE id = ? AND token = ?",
                      DB_INT(end->id), DB_INT(end->token)))
            return true;
        return err_set(apply->refusal, ERR_PRECONDITION, "job %llu has lost its lease",
                       (unsigned long long)end->id);
    }
    for (size_t i = 0; i < end->n_outputs; i++)
        if (!check_lineage(apply, &job, end, i) || !insert_output(apply, &job, end->outputs[i]))
            return false;
    apply_retire(apply, job.id);
    DB_RUN(apply->db, "DELETE FROM jobs WHERE id = ?", DB_INT(job.id));
    DB_RUN(apply->db, "INSERT INTO completed_jobs (id, token) VALUES (?, ?)", DB_INT(job.id),
           DB_INT(end->token));
    DB_RUN(apply->db, "DELETE FROM completed_jobs WHERE position <= ?",
           DB_INT(db_inserted(apply->db) - COMPLETED_JOBS_KEPT));
    return true;
}

/* Without a culprit, the sources go into jobs of half the size, until a bad one stands alone. */
static void blame_sources(struct apply *apply, const struct running_job *job,
                          const State__EndJob *end)
{
    if (DB_RUN(apply->db,
               "UPDATE objects SET batch_limit = 1, failures = max(failures + 1, ?), failed = ?,"
               " problem = ? WHERE key = ? AND job = ?",
               DB_INT(PLAN_HOPELESS_FAILURES), DB_INT(apply->now_ns), DB_TEXT(end->reason),
               DB_TEXT(end->damaged_key), DB_INT(job->id)))
        return;
    DB_RUN(apply->db,
           "UPDATE objects SET failures = iif(?1 = 1, failures + 1, 1), failed = ?2, problem = ?3,"
           " merge_failures = merge_failures + (?1 > 1 AND batch_limit = 0),"
           " batch_limit = (iif(batch_limit = 0, ?1, min(batch_limit, ?1)) + 1) / 2"
           " WHERE job = ?4 AND job <> 0",
           DB_INT(job->count), DB_INT(apply->now_ns), DB_TEXT(end->reason), DB_INT(job->id));
}

bool apply_fail_job(struct apply *apply, const State__EndJob *end)
{
    struct running_job job;
    if (!find_job(apply, end, &job))
        return true;
    if (!end->released)
        blame_sources(apply, &job, end);
    apply_touch_days(apply, job.id);
    DB_RUN(apply->db, "UPDATE objects SET job = 0 WHERE job = ? AND job <> 0", DB_INT(job.id));
    DB_RUN(apply->db, "DELETE FROM jobs WHERE id = ?", DB_INT(job.id));
    apply_expire(apply, job.tenant);
    return true;
}
