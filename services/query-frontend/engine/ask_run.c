#include "common/block/dataset.h"
#include "common/service/metastore_client.h"
#include "services/query-frontend/engine/dispatch.h"
#include "services/query-frontend/engine/from_index.h"

/* Objects outlive their index entries by minutes, so even a second plan is rare. */
#define MAX_PLANS 5

/* Long enough for an election or a restart. A canceled query is not noticed meanwhile. */
#define METASTORE_PATIENCE_NS (20 * NS_PER_SECOND)

/* A list of profiles says when they are. */
static struct time_range rows_to_read(const struct ask *ask)
{
    const Backend__Query *query = &ask->query;
    struct time_range rows = grid_make(ask->rows, 0, 0).range;
    struct time_range listed = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < query->n_profile_ids; i += 2) {
        int64_t time_ns = MIN((int64_t)query->profile_ids[i], GRID_LAST_NS);
        listed = (struct time_range){MIN(listed.from_ns, time_ns), MAX(listed.to_ns, time_ns + 1)};
    }
    return query->n_profile_ids ? time_range_intersect(rows, listed) : rows;
}

static bool needs_neighbours(const Backend__Query *query)
{
    return query->aggregation == BACKEND__AGGREGATION__AGGREGATION_MEAN ||
           query->aggregation == BACKEND__AGGREGATION__AGGREGATION_SNAPSHOTS;
}

static bool make_plan(const struct ask *ask, struct arena *arena, struct plan *plan,
                      struct err *err)
{
    *plan = (struct plan){arena, rows_to_read(ask),
                          needs_neighbours(&ask->query) ? SNAPSHOT_MAX_WEIGHT_NS + NS_PER_MS : 0};
    struct bytes only = plan_only_service(ask->selector);
    /* No stored name is like that, and the metastore would refuse it. */
    bool is_impossible = only.size && (!bytes_is_utf8(only) || memchr(only.data, '\0', only.size));
    if (plan->range.from_ns >= plan->range.to_ns || is_impossible)
        return true;

    char *service = arena_string(arena, only);
    struct time_range near = time_range_widen(plan->range, plan->margin_ns);
    Meta__QueryRequest request = META__QUERY_REQUEST__INIT;
    request.from = near.from_ns;
    request.to = near.to_ns;
    request.services = &service;
    request.n_services = only.size != 0;
    request.type = arena_string(arena, (struct bytes){ask->query.type.data, ask->query.type.len});
    if (!service || !request.type)
        return arena_error(arena, err);

    for (size_t i = 0; i < ask->context->tenant_count; i++) {
        request.tenant = (char *)ask->context->tenants[i];
        Meta__QueryResponse *found;
        if (!ask_is_wanted(ask, err))
            return false;
        int64_t deadline_ns = MIN(ask->deadline_ns, clock_monotonic_ns() + METASTORE_PATIENCE_NS);
        if (!metastore_query(ask->engine->metastore, arena, &request, deadline_ns, &found, err))
            return err_wrap(err, "asking the metastore");
        if (!plan_add(plan, request.tenant, found, ask->selector, err))
            return false;
    }
    return true;
}

bool ask_run(struct ask *ask, struct answer *out, struct err *err)
{
    struct err missing = {0}; /* Its message is a key. */
    for (int plans = 0; plans < MAX_PLANS; plans++) {
        SCOPED_ARENA struct arena scratch = arena_child(ask->context->arena);
        struct plan plan;
        if (!make_plan(ask, &scratch, &plan, err))
            return false;
        if (plans && plan_has_object(&plan, missing.message))
            return err_set(err, ERR_CORRUPT,
                           "object %s is in the index but not in the bucket; check it with "
                           "flarestack admin verify",
                           missing.message);
        if (!answer_reset(out, ask))
            return arena_error(&out->arena, err);
        if (!answer_from_index(ask, &plan, out, err))
            return false;
        if (dispatch_plan(ask, &plan, out, err))
            return true;
        if (err->code != ERR_NOT_FOUND)
            return false;
        missing = *err;
        ask->context->stats.retries++;
    }
    return err_set(err, ERR_UNAVAILABLE, "compaction kept replacing the query's objects; retry");
}
