/* The handlers of ListServices and GetStatus. */
#include <stdlib.h>

#include "common/base/version.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/fleet.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/steps.h"
#include "services/query-frontend/v1/summary.h"

#define TREND_STEPS 60
/* Between two profiles of a service that runs all the time. */
#define LONGEST_PAUSE_NS (NS_PER_HOUR / 12)

enum column {
    COST,
    MEMORY
};

static const struct bytes service_label = BYTES_INIT("service_name");
static const struct series_options by_service = {.group_by = {&service_label, 1}, .apart = true};

static Api__Usage **usage_slot(Api__Service *service, enum column column)
{
    return column == COST ? &service->cost : &service->memory;
}

/* NULL for a service that is not a member. */
static Api__Usage *usage_of(const struct fleet_part *part, enum column column, struct bytes name)
{
    Api__Service *service = catalog_find(part->members, name);
    return service ? *usage_slot(service, column) : NULL;
}

static Api__Usage *usage_of_series(const struct fleet_part *part, enum column column,
                                   const struct time_series *series)
{
    return usage_of(part, column, labels_get(series->labels, LABEL_SERVICE));
}

static bool add_totals(struct fleet_part *part, enum column column, struct err *err)
{
    struct arena *arena = part->source.call->arena;
    struct series_result result;
    if (!source_series(&part->source, by_service, &result, err))
        return false;
    Api__Usage **usages = api_messages(arena, &api__usage__descriptor, part->members.count);
    Api__ProfileType *type = summary_type(&part->source);
    if (!usages || !type)
        return arena_error(arena, err);
    for (size_t i = 0; i < part->members.count; i++) {
        usages[i]->type = type;
        *usage_slot(part->members.services[i], column) = usages[i];
    }
    for (size_t i = 0; i < result.count; i++) {
        Api__Usage *usage = usage_of_series(part, column, &result.series[i]);
        if (!usage)
            continue;
        usage->total = (int64_t)result.series[i].sum;
        usage->rate = (double)usage->total * summary_rate_scale(&part->source);
    }
    return true;
}

/* Whatever has a profile from `from_ns` to `to_ns` is not new. */
static bool rule_out_new(const struct fleet_part *part, enum column column, int64_t from_ns,
                         int64_t to_ns, struct err *err)
{
    bool any = false;
    for (size_t i = 0; i < part->members.count; i++)
        any |= (*usage_slot(part->members.services[i], column))->is_new;
    if (!any)
        return true;
    struct source early = part->source;
    struct time_range *range = &early.selection.range;
    *range = (struct time_range){MAX(from_ns, 0), to_ns};
    struct series_result result;
    if (!read_limits_bound(&early.call->limits, early.call->now_ns, range, err) ||
        !source_series(&early, by_service, &result, err))
        return false;
    for (size_t i = 0; i < result.count; i++) {
        Api__Usage *usage = usage_of_series(part, column, &result.series[i]);
        if (usage)
            usage->is_new = false;
    }
    return true;
}

static bool add_previous(const struct fleet_part *part, enum column column, struct err *err)
{
    struct source before = part->source;
    struct time_range now = before.selection.range, *range = &before.selection.range;
    *range = (struct time_range){MAX(now.from_ns - (now.to_ns - now.from_ns), 0), now.from_ns};
    struct series_result result;
    if (!read_limits_bound(&before.call->limits, before.call->now_ns, range, err) ||
        !source_series(&before, by_service, &result, err))
        return false;
    for (size_t i = 0; i < result.count; i++) {
        Api__Usage *usage = usage_of_series(part, column, &result.series[i]);
        if (!usage)
            continue;
        usage->previous_total = (int64_t)result.series[i].sum;
        usage->is_new = before.aggregation == AGGREGATE_SUM && usage->total;
    }
    /* The second look is for those that send seldom. */
    int64_t start = range->from_ns, length = range->to_ns - start;
    return rule_out_new(part, column, start, start + length / 10 + 1, err) &&
           rule_out_new(part, column, start - MAX(length, LONGEST_PAUSE_NS), start, err);
}

static bool add_trend(struct fleet_part *part, enum column column, struct steps steps,
                      struct err *err)
{
    struct arena *arena = part->source.call->arena;
    struct series_options options = by_service;
    options.origin_ns = steps.start_ns;
    options.step_ns = steps.step_ns;
    struct series_result result;
    if (!source_series(&part->source, options, &result, err))
        return false;
    for (size_t i = 0; i < part->members.count; i++) {
        Api__Usage *usage = *usage_slot(part->members.services[i], column);
        usage->n_values = steps.count;
        usage->values = ARENA_ARRAY(arena, int64_t, steps.count);
        if (!usage->values)
            return arena_error(arena, err);
    }
    for (const struct time_series *one = result.series; one < result.series + result.count; one++) {
        Api__Usage *usage = usage_of_series(part, column, one);
        for (size_t i = 0; usage && i < one->point_count; i++)
            if (steps_index(steps, &one->points[i]) < steps.count)
                usage->values[steps_index(steps, &one->points[i])] = one->points[i].value;
    }
    return add_previous(part, column, err);
}

static bool add_top_functions(struct fleet_part *part, struct err *err)
{
    struct arena *arena = part->source.call->arena;
    struct search_result result;
    if (!source_search(&part->source, BYTES("^"), &result, err))
        return false;
    for (const struct service_cost *service = result.services;
         service < result.services + result.count; service++) {
        Api__Usage *usage = usage_of(part, COST, service->service);
        const struct function_cost *top = service->functions;
        if (!usage || !service->function_count)
            continue;
        for (const struct function_cost *other = top + 1;
             other < service->functions + service->function_count; other++)
            if (other->self > top->self ||
                (other->self == top->self && bytes_compare(other->name, top->name) < 0))
                top = other;
        usage->top_function = api_message(arena, &api__function__descriptor);
        if (!usage->top_function)
            return arena_error(arena, err);
        graph_set_function(usage->top_function, top->name, (struct cost){top->self, top->total});
    }
    return true;
}

/* The index knows nothing of other labels, so with a matcher on one, the series are asked. */
static bool find_services(const struct source *source, struct catalog *out, struct err *err)
{
    if (!catalog_load(source->call, source->selection.range, source->selector, out, err))
        return false;
    bool indexed = true;
    for (size_t i = 0; i < source->selector.count; i++)
        indexed &= catalog_knows(&source->selector.matchers[i]);
    struct source any_type = *source;
    struct text_list names = {0};
    any_type.selection.type_id = (struct bytes){0};
    if (!indexed && !source_label_values(&any_type, LABEL_SERVICE, &names, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++)
        if (indexed || text_list_find(names, bytes_of(out->services[i]->name)) < names.count)
            out->services[kept++] = out->services[i];
    out->count = kept;
    return true;
}

/* Values in another unit than most cannot be compared with those, and follow them. */
static int compare_costs(const void *a, const void *b, void *unit)
{
    const Api__Service *left = *(Api__Service *const *)a, *right = *(Api__Service *const *)b;
    int order = COMPARE(!left->cost, !right->cost);
    if (!order && left->cost) {
        order = COMPARE(!bytes_equal(bytes_of(left->cost->type->unit), *(struct bytes *)unit),
                        !bytes_equal(bytes_of(right->cost->type->unit), *(struct bytes *)unit));
        order = order ? order : COMPARE(right->cost->total, left->cost->total);
    }
    return order ? order : strcmp(left->name, right->name);
}

static bool rank(struct source *source, struct catalog all, const Api__ListServicesRequest *in,
                 Api__ListServicesResponse *out, struct err *err)
{
    struct text_list names;
    if (!catalog_names(source->call->arena, all, &names))
        return arena_error(source->call->arena, err);
    all.count = 0;
    for (size_t i = 0; i < names.count; i++)
        if (api_has_prefix(names.items[i], in->prefix))
            all.services[all.count++] = all.services[i];
    struct fleet fleet;
    if (!fleet_split(source, all, bytes_of(source->asked->type), &fleet, err))
        return false;
    __int128 sum = 0;
    for (struct fleet_part *part = fleet.parts; part < fleet.parts + fleet.count; part++) {
        if ((in->prefix[0] && !fleet_narrow(&part->source, part->members, err)) ||
            !add_totals(part, COST, err))
            return false;
        for (size_t i = 0; i < part->members.count && fleet_adds_up(part, source); i++)
            sum += part->members.services[i]->cost->total;
        fleet_learn_kind(source, part);
    }
    if (all.count)
        qsort_r(all.services, all.count, sizeof(Api__Service *), compare_costs,
                &source->type.sample_unit);
    out->services = all.services;
    out->service_count = (uint32_t)all.count;
    out->n_services = api_limit(in->limit, API_DEFAULT_ROWS, all.count);
    int64_t total;
    source->type_ids = (struct text_list){0}; /* No type that the name means is left out here. */
    bool empty = !names.count || (!fleet.count && !in->prefix[0]);
    return tally_narrow(&(struct narrowing){0}, sum, &total, err) &&
           summary_make(source, total, empty, &out->summary, err) &&
           (empty || all.count ||
            explain_prefix(source->call->arena, in->prefix, names, &out->summary->no_match, err));
}

static bool add_details(const struct source *source, struct catalog listed, enum column column,
                        const Api__ListServicesRequest *in, struct steps steps, struct err *err)
{
    struct fleet fleet;
    struct bytes type = column == COST ? bytes_of(source->asked->type) : BYTES("heap");
    if (!fleet_split(source, listed, type, &fleet, err))
        return false;
    for (struct fleet_part *part = fleet.parts; part < fleet.parts + fleet.count; part++)
        if (!fleet_narrow(&part->source, part->members, err) ||
            (column == MEMORY && !add_totals(part, MEMORY, err)) ||
            (in->with_trend && !add_trend(part, column, steps, err)) ||
            (column == COST && in->with_top_function && !add_top_functions(part, err)))
            return false;
    return true;
}

bool api_list_services(struct api_call *call, const Api__ListServicesRequest *in,
                       Api__ListServicesResponse *out, struct err *err)
{
    struct source source;
    struct catalog all;
    if (!source_open(call, in->selection, &source, err) ||
        !source_check_stored(&source, "a list of services", err) ||
        !find_services(&source, &all, err))
        return false;
    struct source ranked = source;
    if (!rank(&ranked, all, in, out, err))
        return false;

    struct catalog listed = {ARENA_ARRAY(call->arena, Api__Service *, out->n_services),
                             out->n_services};
    if (!listed.services)
        return arena_error(call->arena, err);
    for (size_t i = 0; i < listed.count; i++)
        listed.services[i] = out->services[i];
    catalog_sort(listed);
    struct time_range range = source.selection.range;
    struct steps steps =
        steps_over(range, steps_round(range, TREND_STEPS, STEPS_LEAST_FOR_PROFILES_NS), true);
    out->start_ns = in->with_trend ? steps.start_ns : 0;
    out->step_ns = in->with_trend ? steps.step_ns : 0;
    if (!add_details(&source, listed, COST, in, steps, err))
        return false;
    /* An aggregation that was asked for is the cost's. */
    Api__Selection usual = *source.asked;
    usual.aggregation = API__AGGREGATION__AGGREGATION_AUTO;
    source.asked = &usual;
    return !in->with_memory || add_details(&source, listed, MEMORY, in, steps, err);
}

bool api_get_status(struct api_call *call, const Api__GetStatusRequest *in,
                    Api__GetStatusResponse *out, struct err *err)
{
    (void)in;
    struct catalog all;
    Meta__GetRetentionRequest request = META__GET_RETENTION_REQUEST__INIT;
    request.tenant = (char *)call->request->tenant;
    Meta__GetRetentionResponse *retention;
    if (!catalog_load(call, TIME_RANGE_ALL, (struct selector){0}, &all, err) ||
        !metastore_get_retention(call->frontend->metastore, call->arena, &request,
                                 frontend_deadline(call->request), &retention, err))
        return false;
    out->services = all.services;
    out->n_services = all.count;
    for (size_t i = 0; i < all.count; i++) {
        out->profiles += all.services[i]->profiles;
        out->bytes += all.services[i]->bytes;
    }
    out->retention_ns = retention->period;
    out->tenant = request.tenant;
    out->now_ns = call->now_ns;
    out->version = (char *)version_number();
    return true;
}
