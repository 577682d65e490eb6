#include "services/distributor/intake.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/block/encode.h"
#include "common/service/metastore_client.h"
#include "services/distributor/delivery.h"
#include "services/distributor/pipeline.h"

/* With an older answer at hand, a slow metastore is not worth waiting for. */
#define REFRESH_TIMEOUT_NS (500 * NS_PER_MS)
#define METASTORE_ATTEMPT_MS 2000
#define FIRST_PAUSE_MS 10
#define LAST_PAUSE_MS 640
#define MAX_RETRY_AFTER_SECONDS 60

struct intake {
    struct request *request;
    struct distributor *distributor;
    const struct protocol_binding *binding;
    uint64_t account;
    int64_t deadline_ns;

    struct retention retention;
    bool has_retention;
    struct rpc_call lookup;
    struct arena lookup_arena;

    struct timer pause;
    struct pool_task resumption;
    int64_t pause_ms;

    struct delivery delivery;
    struct receipt receipt;
    struct bytes service;
};

static void intake_on_retention(struct rpc_call *call, const struct err *err);
static void intake_process(void *data);
static void intake_on_delivered(struct delivery *delivery, const struct err *err);

static void note(const struct request *request, enum reason reason, struct finding finding)
{
    const struct distributor *distributor = request->state;
    struct rejection rejection = {
        .tenant = request->tenant,
        .sender = request->peer,
        .agent = request_header(request, "user-agent"),
        .route = request->route->path,
        .service = finding.service,
        .reason = reason,
        .cause = finding.cause,
        .count = finding.count,
        .time_ns = clock_now_ns(),
    };
    rejections_add(distributor->rejections, &rejection);
}

void intake_note_refusal(const struct request *request, const struct err *err)
{
    note(request, reason_of(err), (struct finding){.count = 1, .cause = err->message});
}

static void intake_fail(const struct intake *self, enum reason reason, const struct err *err)
{
    if (reason != REASON_NONE)
        note(self->request, reason, (struct finding){1, self->service, err->message});
    if (reason == REASON_MALFORMED && self->binding->malformed_status)
        request_fail_with_status(self->request, self->binding->malformed_status, err);
    else
        request_fail(self->request, err);
}

static void ask_for_retention(struct intake *self, int64_t now_ns)
{
    Meta__GetRetentionRequest question = META__GET_RETENTION_REQUEST__INIT;
    question.tenant = (char *)self->request->tenant;
    self->lookup_arena = arena_with_limit(MIB);
    self->lookup = (struct rpc_call){
        .path = METASTORE_SERVICE "GetRetention",
        .message = &question,
        .output = &meta__get_retention_response__descriptor,
        .arena = &self->lookup_arena,
        .parent = self->request,
        .deadline_ns = self->has_retention ? now_ns + REFRESH_TIMEOUT_NS : self->deadline_ns,
        .attempts = RPC_UNTIL_DEADLINE,
        .attempt_timeout_ms = METASTORE_ATTEMPT_MS,
        .done = intake_on_retention,
        .data = self,
        .pool = self->distributor->pool,
    };
    rpc_start(self->distributor->context->metastore, &self->lookup);
}

void intake_start(struct request *request, const struct protocol_binding *binding)
{
    struct distributor *distributor = request->state;
    struct intake *self = ARENA_NEW(request->arena, struct intake);
    if (!self) {
        struct err err;
        arena_describe_failure(request->arena, &err);
        intake_note_refusal(request, &err);
        request_fail(request, &err);
        return;
    }
    int64_t now_ns = clock_monotonic_ns();
    self->request = request;
    self->distributor = distributor;
    self->binding = binding;
    self->account = ledger_key(request->tenant, BYTES(""));
    self->deadline_ns = MIN(request->deadline_ns, now_ns + distributor->write_timeout_ns);
    self->delivery = (struct delivery){
        .writers = distributor->context->segment_writers,
        .request = request,
        .deadline_ns = self->deadline_ns,
        .writer_timeout_ns = distributor->writer_timeout_ns,
        .done = intake_on_delivered,
    };

    enum retention_state state =
        ledger_retention(distributor->ledger, self->account, now_ns, &self->retention);
    self->has_retention = state != RETENTION_UNKNOWN;
    if (state == RETENTION_FRESH)
        intake_process(self);
    else
        ask_for_retention(self, now_ns);
}

static void intake_on_retention(struct rpc_call *call, const struct err *err)
{
    struct intake *self = call->data;
    struct err failure = {0};
    if (!err) {
        const Meta__GetRetentionResponse *answer = call->reply;
        self->retention = (struct retention){answer->cutoff, answer->period};
        ledger_set_retention(self->distributor->ledger, self->account, clock_monotonic_ns(),
                             self->retention);
    } else if (!self->has_retention) {
        err_format(&failure, ERR_UNAVAILABLE, "asking the metastore for the retention: %s",
                   err->message);
    }
    arena_release(&self->lookup_arena);
    if (failure.code)
        intake_fail(self, REASON_NOT_STORED, &failure);
    else
        intake_process(self);
}

static void advise_retry(struct request *request, int64_t wait_ns)
{
    char seconds[24];
    snprintf(seconds, sizeof seconds, "%" PRId64,
             MIN(wait_ns / NS_PER_SECOND + 1, MAX_RETRY_AFTER_SECONDS));
    request_add_header(request, "retry-after", seconds);
}

static bool admit(const struct intake *self, struct pipeline *pipeline, struct err *err)
{
    int64_t wait_ns;
    if (pipeline_admit(pipeline, clock_monotonic_ns(), &wait_ns, err))
        return true;
    if (wait_ns)
        advise_retry(self->request, wait_ns);
    return false;
}

static bool write_receipt(struct intake *self, const struct upload *upload, struct err *err)
{
    const char *message = upload->refused_count ? upload->first_refusal.message
                                                : upload->findings[REASON_CARDINALITY].cause;
    self->receipt = (struct receipt){upload->refused_count};
    if (!message)
        return true;
    self->receipt.message = arena_string(self->request->arena, bytes_of(message));
    return self->receipt.message || arena_error(self->request->arena, err);
}

static bool convert(struct intake *self, struct pipeline *pipeline, struct err *err)
{
    struct upload *upload = pipeline->upload;
    struct encoded_datasets datasets = {0};
    return request_alive(self->request, err) && admit(self, pipeline, err) &&
           self->binding->read(self->request, upload, err) && pipeline_run(pipeline, err) &&
           write_receipt(self, upload, err) &&
           encode_batch(upload->batch.arena, &upload->batch, self->request->tenant, &datasets,
                        err) &&
           delivery_prepare(&self->delivery, &datasets, err);
}

/* All the work on the CPU. Only the parcels outlive it, and after ERR_OVERLOADED it can be done
 * again. A failure whose *reason is REASON_NONE has been noted already. */
static bool prepare(struct intake *self, enum reason *reason, struct err *err)
{
    struct request *request = self->request;
    struct distributor *distributor = self->distributor;
    SCOPED_LIMITS const struct tenant_limits *limits =
        overrides_get(distributor->overrides, request->tenant);
    SCOPED_ARENA struct arena arena = arena_child(request->arena);
    struct upload upload;
    struct pipeline pipeline = {
        .upload = &upload,
        .tenant = request->tenant,
        .retention = self->retention,
        .ledger = distributor->ledger,
        .cardinality = distributor->cardinality,
        .nonce = random_u64(),
    };
    bool ok =
        upload_init(&upload, &arena, limits, clock_now_ns(), err) && convert(self, &pipeline, err);
    if (!arena_copy(request->arena, bytes_slice(upload.service, 0, KIB), &self->service))
        self->service = BYTES("");
    /* What was decoded has cost its time, stored or not. */
    if (ok || (err->code != ERR_OVERLOADED && upload.reason != REASON_RATE))
        ledger_rate_pay(distributor->ledger, self->account, limits,
                        MAX(upload.size_bytes, request->body.size));
    if (!ok) {
        *reason = upload_reason(&upload, err);
        return false;
    }

    pipeline_pay(&pipeline);
    for (enum reason found = REASON_NONE; found < REASON_COUNT; found++)
        if (upload.findings[found].count)
            note(request, found, upload.findings[found]);
    *reason = REASON_NONE;
    *err = upload.first_refusal;
    return pipeline.accepted_count || !upload.refused_count;
}

static void intake_on_pause_over(void *data)
{
    struct intake *self = data;
    self->resumption = (struct pool_task){intake_process, self, self->account};
    pool_post(self->distributor->pool, &self->resumption);
}

/* The pause is drawn, so that two large requests do not keep running into each other. */
static bool wait_for_memory(struct intake *self)
{
    self->pause_ms = MIN(MAX(2 * self->pause_ms, FIRST_PAUSE_MS), LAST_PAUSE_MS);
    int64_t pause_ms = self->pause_ms + (int64_t)(random_u64() % (uint64_t)self->pause_ms);
    if (clock_monotonic_ns() + pause_ms * NS_PER_MS >= self->deadline_ns)
        return false;
    timer_start(self->distributor->context->loop, &self->pause, pause_ms, intake_on_pause_over,
                self);
    return true;
}

static void intake_process(void *data)
{
    struct intake *self = data;
    enum reason reason;
    struct err err;
    if (!prepare(self, &reason, &err)) {
        if (err.code != ERR_OVERLOADED || !wait_for_memory(self))
            intake_fail(self, reason, &err);
    } else if (self->delivery.parcels.count) {
        delivery_start(&self->delivery);
    } else {
        self->binding->acknowledge(self->request, self->receipt);
    }
}

static void intake_on_delivered(struct delivery *delivery, const struct err *err)
{
    struct intake *self = CONTAINER_OF(delivery, struct intake, delivery);
    if (err)
        intake_fail(self, reason_of(err) == REASON_MEMORY ? REASON_MEMORY : REASON_NOT_STORED, err);
    else
        self->binding->acknowledge(self->request, self->receipt);
}
