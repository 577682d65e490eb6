#include "services/query-frontend/pyroscope/async.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/net/message.h"
#include "services/query-frontend/pyroscope/records.h"

#define KIND "async-query"
#define LIFETIME_NS (30 * NS_PER_MINUTE)
#define STORE_TIMEOUT_NS (10 * NS_PER_SECOND)
/* For storing the result, and for clocks that disagree. */
#define GRACE_NS NS_PER_MINUTE

enum {
    STAMP_SUCCEEDED = -1,
    STAMP_FAILED = -2
};
enum {
    RESPONSE_ASYNC = 4
};
enum {
    ASYNC_ID = 1,
    ASYNC_STATUS,
    ASYNC_MESSAGE
};
#define STATUS(name) QUERIER__V1__ASYNC_QUERY_STATUS__ASYNC_QUERY_STATUS_##name

struct job {
    struct arena arena; /* What it was asked. */
    struct call call;
    struct records records;
    const merge_request *request;
    const char *name;
};

static void put_status(struct buffer *out, const char *id, int status, struct bytes message)
{
    size_t mark = wire_begin(out, RESPONSE_ASYNC);
    wire_put_bytes(out, ASYNC_ID, bytes_of(id));
    wire_put_varint(out, ASYNC_STATUS, status);
    wire_put_bytes(out, ASYNC_MESSAGE, bytes_slice(message, 0, bytes_utf8_prefix(message)));
    wire_end(out, mark);
}

/* The record is the first tenant's. Its name holds the others, so that only they together see it.
 */
static char *record_name(struct arena *arena, const struct engine_context *context, const char *id)
{
    uint64_t tenants = 0;
    for (size_t i = 0; i < context->tenant_count; i++)
        tenants = hash_bytes(bytes_of(context->tenants[i]), tenants);
    return arena_printf(arena, "%s-%016" PRIx64, id, tenants);
}

static bool job_store(struct job *job, struct arena *arena, int64_t stamp, struct bytes value,
                      struct err *err)
{
    struct record record = {job->name, value, stamp, clock_now_ns() + LIFETIME_NS};
    job->records.arena = arena;
    job->records.deadline_ns = clock_monotonic_ns() + STORE_TIMEOUT_NS;
    return records_put(&job->records, &record, false, err);
}

static bool job_answer(struct job *job, struct err *err)
{
    struct budget *budget = job->arena.budget;
    SCOPED_ARENA struct arena arena = arena_with_budget(budget, budget->limit_bytes);
    struct buffer out = {.arena = &arena};
    struct bytes response;
    job->call.arena = job->call.context.arena = &arena;
    if (!merge_stacktraces(&job->call, job->request, &out, err) ||
        !buffer_finish(&out, &response, err))
        return false;
    return job_store(job, &arena, STAMP_SUCCEEDED, response, err) ||
           err_wrap(err, "storing the result");
}

static void job_free(struct job *job)
{
    arena_release(&job->arena);
    free(job);
}

static void job_run(void *data)
{
    struct job *job = data;
    struct err failure, err;
    if (!job_answer(job, &failure)) {
        /* Outside the budget, which may be the very thing that ran out. */
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        if (failure.code == ERR_CANCELED)
            err_format(&failure, ERR_CANCELED, "the query-frontend stopped; run the query again");
        if (!job_store(job, &arena, STAMP_FAILED, bytes_of(failure.message), &err))
            log_warn("query-frontend", "could not record that an async query failed: %s",
                     err.message);
    }
    job_free(job);
}

static bool job_copy(struct job *job, const struct call *call, const merge_request *request,
                     const char *id, struct err *err)
{
    struct arena *arena = &job->arena;
    const char **tenants = ARENA_ARRAY(arena, const char *, call->context.tenant_count);
    if (!tenants || !(job->name = record_name(arena, &call->context, id)))
        return arena_error(arena, err);
    for (size_t i = 0; i < call->context.tenant_count; i++)
        if (!(tenants[i] = arena_string(arena, bytes_of(call->context.tenants[i]))))
            return arena_error(arena, err);
    job->call = *call;
    job->call.request = NULL;
    job->call.context = (struct engine_context){
        .tenants = tenants,
        .tenant_count = call->context.tenant_count,
        .deadline_ns = clock_monotonic_ns() + call->frontend->engine_config.timeout_ns,
        .canceled = &call->frontend->draining,
    };
    job->records = (struct records){call->frontend->metastore, .tenant = tenants[0], .kind = KIND};
    struct bytes packed;
    return message_pack(call->arena, request, &packed, err) &&
           (job->request = message_unpack(arena, request->base.descriptor, packed, err));
}

/* Takes the job if it succeeds. The record comes first, so that it cannot replace the result. */
static bool job_submit(struct job *job, const struct call *call, struct err *err)
{
    struct records records = records_of(call, KIND);
    int64_t overdue_ns = clock_now_ns() + call->frontend->engine_config.timeout_ns + GRACE_NS;
    struct record running = {job->name, {0}, overdue_ns, overdue_ns + LIFETIME_NS};
    bool full;
    if (!records_full(&records, RECORDS_PER_PAGE, &full, err))
        return false;
    if (full)
        return err_set(err, ERR_RATE, "a tenant may start %d async queries in 30 minutes",
                       RECORDS_PER_PAGE);
    if (!records_put(&records, &running, false, err))
        return false;
    uint64_t key = hash_bytes(bytes_of(records.tenant), 0);
    if (pool_submit(call->frontend->async_pool, key, job_run, job, err))
        return true;
    struct err left_to_expire;
    if (!records_delete(&records, job->name, &left_to_expire))
        log_warn("query-frontend", "could not withdraw an async query: %s", left_to_expire.message);
    return err_set(err, ERR_RATE, "too many async queries are waiting; try again later");
}

static bool start_query(struct call *call, const merge_request *request, struct buffer *out,
                        struct err *err)
{
    struct profile_id random;
    char id[PROFILE_ID_TEXT_BYTES];
    random_fill(&random, sizeof random);
    put_status(out, profile_id_format(random, id), STATUS(IN_PROGRESS), BYTES(""));

    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    struct budget *budget = call->frontend->context->budget;
    job->arena = arena_with_budget(budget, budget->limit_bytes);
    if (job_copy(job, call, request, id, err) && job_submit(job, call, err))
        return true;
    job_free(job);
    return false;
}

static bool poll_query(struct call *call, const char *id, struct buffer *out, struct err *err)
{
    struct records records = records_of(call, KIND);
    struct record record;
    struct profile_id parsed;
    const char *name = record_name(call->arena, &call->context, id);
    if (!name)
        return arena_error(call->arena, err);
    if (!records_get(&records, profile_id_parse(bytes_of(id), &parsed) ? name : "", &record, err))
        return err->code == ERR_NOT_FOUND &&
               err_set(err, ERR_NOT_FOUND, "no such async query; results are kept for 30 minutes");
    if (record.stamp == STAMP_SUCCEEDED) {
        buffer_append(out, record.value);
        put_status(out, id, STATUS(SUCCESS), BYTES(""));
    } else if (record.stamp == STAMP_FAILED) {
        put_status(out, id, STATUS(FAILURE), record.value);
    } else if (record.stamp < call->now_ns) {
        put_status(out, id, STATUS(FAILURE),
                   BYTES("the query-frontend that ran the query is gone; run it again"));
    } else {
        put_status(out, id, STATUS(IN_PROGRESS), BYTES(""));
    }
    return true;
}

bool async_merge(struct call *call, const merge_request *request, struct buffer *out,
                 struct err *err)
{
    const Querier__V1__AsyncQueryRequest *async = request->async;
    if (!async || async->type != QUERIER__V1__ASYNC_QUERY_TYPE__ASYNC_QUERY_TYPE_FORCE)
        return merge_stacktraces(call, request, out, err);
    return *async->request_id ? poll_query(call, async->request_id, out, err)
                              : start_query(call, request, out, err);
}
