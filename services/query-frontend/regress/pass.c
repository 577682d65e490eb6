#include "services/query-frontend/regress/pass.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/net/message.h"
#include "services/query-frontend/regress/findings.h"
#include "services/query-frontend/regress/search.h"

#define COMPONENT "regressions"
#define KIND "regression-pass"
#define NAME "progress"

#define LOOKBACK_NS (12 * NS_PER_HOUR)
#define SCAN_SPAN_NS (4 * NS_PER_HOUR)
#define INTERVALS_PER_SCAN 6
#define INTERVALS_PER_LEASE 3
/* A lease that ends during a visit has frontends take turns at redoing each other's work. */
#define SHORTEST_LEASE_NS (20 * NS_PER_SECOND)
/* What has not lasted this long may be a process warming up, or a passing spike. */
#define YOUNGEST_RELEASE_NS (5 * NS_PER_MINUTE)
#define YOUNGEST_CHANGE_NS (30 * NS_PER_MINUTE)
#define MAX_RELEASES 10
/* How often a release's profiles double from YOUNGEST_RELEASE_NS to LOOKBACK_NS. Each look is a
 * chance of a false alarm, so they share the rate. */
#define LOOKS 8

enum {
    ROUNDS,
    VISITS,
    FINDINGS,
    SECONDS
};
static const struct metric metrics[] = {
    [ROUNDS] = {"flarestack_regression_rounds_total", METRIC_COUNTER,
                "Rounds of the background pass that ended, with work or without."},
    [VISITS] = {"flarestack_regression_visits_total",
                METRIC_COUNTER,
                "Services that the background pass read.",
                {"result"}},
    [FINDINGS] = {"flarestack_regression_findings_total", METRIC_COUNTER,
                  "Findings that the background pass stored."},
    [SECONDS] = {"flarestack_regression_pass_seconds", METRIC_HISTOGRAM,
                 "Time of the background passes that had work, for each tenant."},
};

struct pass {
    struct regress *regress;
    const atomic_bool *canceled;
    struct arena *arena;
    struct shelf shelf;
    int64_t interval_ns;
    Meta__Record *record;
    Regress__Progress *progress;
};

struct visit {
    struct pass *pass;
    struct search search;
    Regress__ServiceProgress *progress;
    bool is_quiet; /* Nothing has come since the last visit. */
    VEC(Regress__ReleaseProgress *) releases;
    bool releases_behind;
};

static double compared_cost(const Regress__ServiceProgress *progress, uint64_t key)
{
    for (size_t i = 0; i < progress->n_releases; i++)
        if (progress->releases[i]->key == key)
            return progress->releases[i]->cost;
    return 0;
}

static bool visit_release(struct visit *v, const struct subject *subject, size_t index,
                          struct err *err)
{
    struct arena *arena = v->pass->arena;
    const struct release *release = &subject->releases.items[index];
    /* It has had its looks, and which version came first can no longer be seen. */
    if (release->range.from_ns - subject->source.selection.range.from_ns < YOUNGEST_RELEASE_NS)
        return true;
    Regress__ReleaseProgress *seen = api_message(arena, &regress__release_progress__descriptor);
    if (!seen || !VEC_PUSH(arena, &v->releases, seen))
        return arena_error(arena, err);
    seen->key = hash_bytes(release->version, hash_bytes(subject->source.selection.type_id, 0));
    seen->cost = compared_cost(v->progress, seen->key);
    double cost = release_cost(release, release->range);
    int64_t age_ns = release->range.to_ns - release->range.from_ns;
    bool is_due = age_ns >= MIN(v->pass->interval_ns / 2, YOUNGEST_RELEASE_NS) &&
                  cost > seen->cost * (v->is_quiet ? 1.1 : 2);
    v->releases_behind |= !is_due && !v->is_quiet;
    if (!is_due)
        return true;
    seen->cost = cost;
    v->search.longest_base_ns = MAX(age_ns, NS_PER_HOUR);
    return search_release(&v->search, subject, index, err);
}

/* Change points are looked for in the time that the newest version has had to itself. */
static bool visit_time(struct visit *v, const struct subject *subject, struct err *err)
{
    const struct releases *all = &subject->releases;
    struct time_range range = {all->range.to_ns - SCAN_SPAN_NS, all->range.to_ns};
    size_t last = 0;
    for (size_t i = 1; i < all->count; i++)
        last = all->items[i].range.to_ns >= all->items[last].range.to_ns ? i : last;
    for (size_t i = 0; i < all->count; i++)
        if (i != last)
            range.from_ns = MAX(range.from_ns, all->items[i].range.to_ns);
    v->search.longest_base_ns = SCAN_SPAN_NS;
    v->search.least_head_ns = MIN(3 * v->pass->interval_ns, YOUNGEST_CHANGE_NS);
    return range.to_ns - range.from_ns < 2 * v->search.least_head_ns ||
           search_change_points(&v->search, subject, range, err);
}

static bool is_scan_due(const struct pass *pass, const Regress__ServiceProgress *progress)
{
    return progress->scan_behind && llabs(clock_now_ns() - progress->scanned) >=
                                        (INTERVALS_PER_SCAN * 2 - 1) * pass->interval_ns / 2;
}

static bool store_findings(struct visit *v, struct err *err)
{
    const struct pass *pass = v->pass;
    finding_list *findings = &v->search.findings;
    if (!findings_add(pass->shelf, v->search.call->arena, findings,
                      pass->regress->config->webhook_url, err))
        return false;
    VEC_EACH(finding, findings)
        log_info(COMPONENT, "tenant %s, finding %s: %s", pass->shelf.tenant, (*finding)->id,
                 (*finding)->message);
    metric_add(&metrics[FINDINGS], (double)findings->count, NULL);
    if (findings->count)
        chore_wake(pass->regress->webhook);
    return true;
}

static bool search_service(struct visit *v, struct api_call *call, bool scans, struct err *err)
{
    Api__Selection selection = API__SELECTION__INIT;
    selection.service = v->progress->service;
    selection.to_ns = call->now_ns;
    selection.from_ns =
        call->now_ns -
        MIN(LOOKBACK_NS, call->limits.length_ns ? call->limits.length_ns : INT64_MAX);
    v->search =
        (struct search){call, NULL, v->pass->regress->min_increase, COMPARE_FALSE_RATE / LOOKS};
    struct subject subjects[SEARCH_MAX_SUBJECTS];
    size_t count;
    if (!search_subjects(&v->search, &selection, "", subjects, &count, err))
        return false;
    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        size_t releases = subject->releases.count;
        for (size_t i = releases > MAX_RELEASES ? releases - MAX_RELEASES : 1; i < releases; i++)
            if (!visit_release(v, subject, i, err))
                return false;
        if (scans && !visit_time(v, subject, err))
            return false;
    }
    return true;
}

/* The queries see the pass as a request of the tenant's, with the tenant's limits. */
static void visit_service(struct pass *pass, Regress__ServiceProgress *progress,
                          const Meta__ServiceSummary *summary, bool is_quiet)
{
    SCOPED_ARENA struct arena scratch = arena_child(pass->arena);
    struct request request = {
        .state = pass->regress->frontend,
        .arena = &scratch,
        .tenant = pass->shelf.tenant,
        .tenants = &pass->shelf.tenant,
        .tenant_count = 1,
        .deadline_ns = INT64_MAX,
    };
    struct api_call call = api_call_of(&request, &scratch);
    call.context.canceled = pass->canceled;
    struct visit visit = {pass, .progress = progress, is_quiet};
    struct err err;
    bool scans = is_scan_due(pass, progress);
    bool succeeded = search_service(&visit, &call, scans, &err);
    if (*pass->canceled)
        return;
    /* What was found in CPU must not be lost to a failure in allocations. */
    struct err storing;
    if (!store_findings(&visit, &storing)) {
        succeeded = false;
        err = storing;
    }
    metric_add(&metrics[VISITS], 1, METRIC_LABELS(succeeded ? "ok" : "failed"));
    if (!succeeded)
        log_warn(COMPONENT, "tenant %s, service %s: %s", pass->shelf.tenant, progress->service,
                 err.message);
    if (!succeeded && err_retryable(err.code))
        return;
    /* What failed for good waits for twice the profiles, as if it had found nothing. */
    progress->max_time = summary->max_time;
    progress->rows = summary->rows;
    progress->releases = visit.releases.items;
    progress->n_releases = visit.releases.count;
    progress->releases_behind = visit.releases_behind;
    progress->scan_behind &= !scans;
    progress->scanned = scans ? call.now_ns : progress->scanned;
}

static bool load_progress(struct pass *pass, struct err *err)
{
    if (!shelf_get(pass->shelf, pass->arena, KIND, NAME, &pass->record, err))
        return false;
    if (!pass->record && !(pass->record = api_message(pass->arena, &meta__record__descriptor)))
        return arena_error(pass->arena, err);
    pass->progress =
        message_unpack(pass->arena, &regress__progress__descriptor,
                       (struct bytes){pass->record->value.data, pass->record->value.len}, err);
    return pass->progress;
}

/* Fails with ERR_EXISTS if another frontend has taken the turn. */
static bool save_progress(struct pass *pass, int64_t not_before_ns, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(pass->arena);
    struct bytes packed;
    pass->progress->not_before = not_before_ns;
    if (!message_pack(&scratch, pass->progress, &packed, err))
        return false;
    pass->record->kind = KIND;
    pass->record->name = NAME;
    pass->record->value = (ProtobufCBinaryData){packed.size, (uint8_t *)packed.data};
    pass->record->expires = clock_now_ns() + 2 * NS_PER_DAY;
    return shelf_replace(pass->shelf, &scratch, pass->record, err);
}

/* Leaves an entry for each listed service, in their order. */
static bool align_progress(struct pass *pass, const Meta__ListServicesResponse *listed)
{
    Regress__Progress *progress = pass->progress;
    Regress__ServiceProgress **entries =
        api_messages(pass->arena, &regress__service_progress__descriptor, listed->n_services);
    for (size_t i = 0, old = 0; entries && i < listed->n_services; i++) {
        char *name = entries[i]->service = listed->services[i]->service;
        while (old < progress->n_services && strcmp(progress->services[old]->service, name) < 0)
            old++;
        if (old < progress->n_services && strcmp(progress->services[old]->service, name) == 0)
            entries[i] = progress->services[old];
    }
    progress->services = entries;
    progress->n_services = listed->n_services;
    return entries;
}

static bool pass_tenant(struct pass *pass, struct err *err)
{
    int64_t began_ns = clock_now_ns();
    int64_t lease_ns = MAX(INTERVALS_PER_LEASE * pass->interval_ns, SHORTEST_LEASE_NS);
    if (!load_progress(pass, err))
        return false;
    /* A turn that reaches further was taken under a longer interval. */
    int64_t wait_ns = pass->progress->not_before - began_ns;
    if (wait_ns > 0 && wait_ns <= 2 * lease_ns)
        return true;
    Meta__ListServicesRequest request = META__LIST_SERVICES_REQUEST__INIT;
    Meta__ListServicesResponse *listed;
    request.tenant = (char *)pass->shelf.tenant;
    request.from = began_ns - LOOKBACK_NS;
    request.to = began_ns;
    if (!metastore_list_services(pass->shelf.metastore, pass->arena, &request, shelf_deadline(),
                                 &listed, err))
        return false;
    if (!align_progress(pass, listed))
        return arena_error(pass->arena, err);

    int64_t leased_ns = 0;
    for (size_t i = 0; i < listed->n_services && !*pass->canceled; i++) {
        Regress__ServiceProgress *progress = pass->progress->services[i];
        const Meta__ServiceSummary *summary = listed->services[i];
        bool is_quiet = summary->max_time <= progress->max_time && summary->rows <= progress->rows;
        progress->scan_behind |= !is_quiet;
        if (is_quiet && !progress->releases_behind && !is_scan_due(pass, progress))
            continue;
        int64_t now_ns = clock_now_ns();
        if (now_ns - leased_ns > lease_ns / 2) {
            if (!save_progress(pass, now_ns + lease_ns, err))
                return err->code == ERR_EXISTS;
            leased_ns = now_ns;
        }
        visit_service(pass, progress, summary, is_quiet);
    }
    if (!leased_ns)
        return true;
    metric_observe(&metrics[SECONDS], (double)(clock_now_ns() - began_ns) / NS_PER_SECOND, NULL);
    return save_progress(pass, began_ns + pass->interval_ns * 9 / 10, err) ||
           err->code == ERR_EXISTS;
}

static int64_t run_round(void *data, const atomic_bool *canceled)
{
    struct regress *regress = data;
    struct frontend *frontend = regress->frontend;
    struct budget *budget = frontend->context->budget;
    /* The other half stays free for users' queries. */
    SCOPED_ARENA struct arena arena = arena_with_budget(budget, budget->limit_bytes / 2);
    Meta__ListTenantsRequest request = META__LIST_TENANTS_REQUEST__INIT;
    Meta__ListTenantsResponse *listed;
    struct err err;
    if (!metastore_list_tenants(frontend->metastore, &arena, &request, shelf_deadline(), &listed,
                                &err)) {
        log_warn(COMPONENT, "listing tenants: %s", err.message);
        return regress->config->interval_ns;
    }
    for (size_t i = 0; i < listed->n_tenants && !*canceled; i++) {
        SCOPED_ARENA struct arena scratch = arena_child(&arena);
        struct pass pass = {regress,
                            canceled,
                            &scratch,
                            {frontend->metastore, listed->tenants[i]->tenant},
                            regress->config->interval_ns};
        if (listed->tenants[i]->max_time >= clock_now_ns() - LOOKBACK_NS &&
            !pass_tenant(&pass, &err))
            log_warn(COMPONENT, "tenant %s: %s", pass.shelf.tenant, err.message);
    }
    metric_add(&metrics[ROUNDS], 1, NULL);
    return regress->config->interval_ns;
}

bool pass_start(struct regress *regress, struct err *err)
{
    metrics_register(metrics, COUNT_OF(metrics));
    return chore_start("regressions", run_round, regress, regress->config->interval_ns,
                       &regress->pass, err);
}
