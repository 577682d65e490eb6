#include "services/query-frontend/regress/webhook.h"

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/net/message.h"
#include "services/query-frontend/regress/findings.h"
#include "services/query-frontend/regress/outbound.h"

#define COMPONENT "regressions"
#define TIMEOUT_NS (10 * NS_PER_SECOND)
/* How long a stopping frontend waits for the answer, so that the call need not be repeated. */
#define GRACE_NS (2 * NS_PER_SECOND)
/* The call, and then writing down its outcome through an election. */
#define CLAIM_NS (45 * NS_PER_SECOND)
#define WRITE_ATTEMPTS 3
#define LONGEST_PAUSE_NS (10 * NS_PER_MINUTE)
#define ANSWER_BYTES MIB
/* An alert that is posted once would otherwise resolve within minutes. */
#define FIRING_NS NS_PER_DAY

enum {
    CALLS,
    PENDING
};
static const struct metric metrics[] = {
    [CALLS] = {"flarestack_regression_webhook_calls_total",
               METRIC_COUNTER,
               "Calls of the webhook.",
               {"result"}},
    [PENDING] = {"flarestack_regression_webhook_pending", METRIC_GAUGE,
                 "Findings that the webhook has yet to take."},
};

/* Leaves out those that are empty. The entries of both of an alert's maps are laid out alike. */
static void *make_map(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                      const char *const (*pairs)[2], size_t pair_count, size_t *count)
{
    Regress__Alert__LabelsEntry **entries = api_messages(arena, descriptor, pair_count);
    for (size_t i = 0; entries && i < pair_count; i++) {
        if (!pairs[i][1])
            return NULL;
        entries[*count]->key = (char *)pairs[i][0];
        entries[*count]->value = (char *)pairs[i][1];
        *count += *pairs[i][1] != '\0';
    }
    return entries;
}

static bool put_alert(struct buffer *out, const char *tenant, const Api__Finding *f, bool as_sent,
                      struct err *err)
{
    struct arena *arena = out->arena;
    struct buffer path = {.arena = arena};
    for (size_t i = 0; i < f->n_path; i++)
        buffer_printf(&path, i ? ";%s" : "%s", f->path[i]);
    buffer_byte(&path, '\0');
    const char *const labels[][2] = {
        {"alertname", "FlarestackRegression"},
        {"severity", "warning"},
        {"id", f->id},
        {"tenant", tenant},
        {"service", f->service},
        {"function", f->function},
        {"type", f->type ? f->type->name : ""},
        {"version", f->version},
    };
    const char *const annotations[][2] = {
        {"summary", f->message},
        {"path", path.failed ? NULL : (const char *)path.data},
        {"base_version", f->base_version},
        {"increase", arena_printf(arena, "%.6g", f->increase)},
        {"rate", arena_printf(arena, "%.6g", f->rate)},
    };
    char starts[CLOCK_TEXT_BYTES], ends[CLOCK_TEXT_BYTES];
    Regress__Alert alert = REGRESS__ALERT__INIT;
    alert.labels = make_map(arena, &regress__alert__labels_entry__descriptor, labels,
                            COUNT_OF(labels), &alert.n_labels);
    alert.annotations = make_map(arena, &regress__alert__annotations_entry__descriptor, annotations,
                                 COUNT_OF(annotations), &alert.n_annotations);
    alert.starts_at = clock_format(f->time_ns, starts);
    alert.ends_at = clock_format(clock_now_ns() + FIRING_NS, ends);
    alert.status = as_sent ? "firing" : "";
    alert.fingerprint = as_sent ? f->id : "";
    struct bytes json;
    if (!alert.labels || !alert.annotations)
        return arena_error(arena, err);
    if (!message_to_json(arena, &alert, &json, err))
        return false;
    buffer_append(out, json);
    return true;
}

/* A tenant's ID and a finding's have nothing that JSON would need escaped. */
static bool make_body(struct arena *arena, const char *format, const char *tenant,
                      const Api__Finding *finding, struct bytes *body, struct err *err)
{
    struct buffer out = {.arena = arena};
    if (strcmp(format, "json") == 0) {
        if (!message_to_json(arena, finding, body, err))
            return false;
        buffer_printf(&out, "{\"tenant\":\"%s\",", tenant);
        buffer_append(&out, bytes_slice(*body, 1, body->size));
        return buffer_finish(&out, body, err);
    }
    bool as_sent = strcmp(format, "alertmanager-webhook") == 0;
    if (as_sent)
        buffer_printf(&out,
                      "{\"version\":\"4\",\"status\":\"firing\",\"receiver\":\"flarestack\","
                      "\"groupKey\":\"%s\",\"groupLabels\":{},\"commonLabels\":{\"alertname\":"
                      "\"FlarestackRegression\"},\"commonAnnotations\":{},\"alerts\":",
                      finding->id);
    buffer_byte(&out, '[');
    if (!put_alert(&out, tenant, finding, as_sent, err))
        return false;
    buffer_text(&out, as_sent ? "]}" : "]");
    return buffer_finish(&out, body, err);
}

struct round {
    struct regress *regress;
    const atomic_bool *canceled;
    int64_t next_ns; /* When a finding is next due. */
    size_t pending;
    bool is_down; /* It gave no answer, so the other findings wait too. */
};

static bool post(struct round *r, struct arena *arena, const char *tenant,
                 const Api__Finding *finding, struct err *err)
{
    const struct regress_config *config = r->regress->config;
    struct http_settings settings = {.credentials.path = config->webhook_token_file};
    struct http_call call = {
        &settings,
        config->webhook_url,
        {"Content-Type: application/json", arena_printf(arena, "Idempotency-Key: %s", finding->id)},
        .timeout_ns = TIMEOUT_NS,
        .limit_bytes = ANSWER_BYTES,
        .response.arena = arena,
    };
    if (!call.headers[1])
        return arena_error(arena, err);
    if (!make_body(arena, config->webhook_format, tenant, finding, &call.body, err))
        return false;
    bool taken = outbound_call(r->regress->outbound, &call, r->canceled, GRACE_NS, err);
    r->is_down = !taken && !call.status;
    metric_add(&metrics[CALLS], 1, METRIC_LABELS(taken ? "ok" : "failed"));
    return taken;
}

static bool deliver(struct round *r, struct shelf shelf, struct arena *arena,
                    struct stored_finding *stored, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    Regress__Docket *docket = stored->docket;
    const Api__Finding *finding = findings_load(shelf, &scratch, stored, err);
    docket->not_before = clock_now_ns() + CLAIM_NS;
    docket->attempts++;
    if (!finding || !findings_update(shelf, &scratch, stored, err))
        return err->code == ERR_EXISTS || err->code == ERR_NOT_FOUND;

    docket->pending = !post(r, &scratch, shelf.tenant, finding, err);
    int64_t pause_ns = MIN(NS_PER_SECOND << MIN(docket->attempts - 1, 20u), LONGEST_PAUSE_NS);
    docket->not_before = clock_now_ns() + pause_ns;
    docket->notified = docket->pending ? 0 : clock_now_ns();
    if (docket->pending)
        log_warn(COMPONENT, "the webhook did not take finding %s, which will be sent again: %s",
                 finding->id, err->message);
    for (int attempt = 1; !findings_update(shelf, &scratch, stored, err); attempt++)
        if (attempt == WRITE_ATTEMPTS || !err_retryable(err->code) || *r->canceled)
            return false;
    return true;
}

static bool is_pending(const Regress__Docket *docket, const void *data)
{
    return docket->pending;
}

static bool deliver_tenant(struct round *r, struct shelf shelf, struct arena *arena,
                           struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    stored_finding_list list;
    if (!findings_list(shelf, &scratch, is_pending, NULL, &list, err))
        return false;
    VEC_EACH(stored, &list) {
        const Regress__Docket *docket = stored->docket;
        bool waits = r->is_down || *r->canceled;
        if (!waits && docket->not_before <= clock_now_ns() &&
            !deliver(r, shelf, &scratch, stored, err))
            return false;
        r->pending += docket->pending;
        if (docket->pending && !waits)
            r->next_ns = MIN(r->next_ns, docket->not_before);
    }
    return true;
}

/* Without news it still looks once an interval, for what another frontend left undone. */
static int64_t run_round(void *data, const atomic_bool *canceled)
{
    struct regress *regress = data;
    struct frontend *frontend = regress->frontend;
    SCOPED_ARENA struct arena arena = arena_with_budget(frontend->context->budget, SIZE_MAX);
    struct round r = {regress, canceled, clock_now_ns() + regress->config->interval_ns};
    Meta__ListTenantsRequest request = META__LIST_TENANTS_REQUEST__INIT;
    Meta__ListTenantsResponse *listed;
    struct err err;
    if (!metastore_list_tenants(frontend->metastore, &arena, &request, shelf_deadline(), &listed,
                                &err)) {
        log_warn(COMPONENT, "listing tenants: %s", err.message);
        return regress->config->interval_ns;
    }
    for (size_t i = 0; i < listed->n_tenants && !*canceled; i++) {
        struct shelf shelf = {frontend->metastore, listed->tenants[i]->tenant};
        if (!deliver_tenant(&r, shelf, &arena, &err))
            log_warn(COMPONENT, "delivering tenant %s's findings: %s", shelf.tenant, err.message);
    }
    metric_set(&metrics[PENDING], (double)r.pending, NULL);
    return MAX(r.next_ns - clock_now_ns(), 10 * NS_PER_MS);
}

bool webhook_start(struct regress *regress, struct err *err)
{
    metrics_register(metrics, COUNT_OF(metrics));
    return chore_start("webhook", run_round, regress,
                       MIN(regress->config->interval_ns, 30 * NS_PER_SECOND), &regress->webhook,
                       err);
}
