/* The handler of SearchFunctions. */
#include <stdlib.h>

#include "common/profile/regex.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/fleet.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/summary.h"

#define DEFAULT_FUNCTIONS 10

struct found {
    const struct service_cost *cost;
    const struct fleet_part *part;
    bool comparable; /* Its unit is that of the summary. */
};

static int compare_found(const void *a, const void *b)
{
    const struct found *left = a, *right = b;
    int order = COMPARE(right->comparable, left->comparable);
    order = order ? order : COMPARE(right->cost->matched, left->cost->matched);
    return order ? order : bytes_compare(left->cost->service, right->cost->service);
}

static bool put_match(struct arena *arena, struct found found, uint32_t limit,
                      Api__ServiceMatch *out)
{
    const struct service_cost *cost = found.cost;
    out->service = api_text(cost->service);
    out->type = api_text(found.part->source.selection.type_id);
    out->matched = cost->matched;
    out->matched_self = cost->matched_self;
    out->rate = (double)cost->matched * summary_rate_scale(&found.part->source);
    out->total = cost->total;
    out->function_count = (uint32_t)cost->function_count;
    out->n_functions = api_limit(limit, DEFAULT_FUNCTIONS, cost->function_count);
    out->functions = api_messages(arena, &api__function__descriptor, out->n_functions);
    for (size_t i = 0; out->functions && i < out->n_functions; i++)
        graph_set_function(out->functions[i], cost->functions[i].name,
                           (struct cost){cost->functions[i].self, cost->functions[i].total});
    return out->functions;
}

bool api_search_functions(struct api_call *call, const Api__SearchFunctionsRequest *in,
                          Api__SearchFunctionsResponse *out, struct err *err)
{
    struct arena *arena = call->arena;
    struct bytes expression = bytes_of(in->expression);
    const struct regex *regex;
    if (!expression.size)
        return err_set(err, ERR_INVALID, "give an expression to search for");
    if (!regex_compile(arena, expression, REGEX_SEARCH, &regex, err))
        return err_wrap(err, "expression");
    struct source source;
    struct catalog services;
    struct fleet fleet;
    if (!source_open(call, in->selection, &source, err) ||
        !source_check_stored(&source, "a search across services", err) ||
        !catalog_load(call, source.selection.range, source.selector, &services, err) ||
        !fleet_split(&source, services, bytes_of(source.asked->type), &fleet, err))
        return false;

    VEC(struct found) all = {0};
    __int128 total = 0, matched = 0;
    bool empty = true;
    for (struct fleet_part *part = fleet.parts; part < fleet.parts + fleet.count; part++) {
        struct search_result result;
        if (!source_search(&part->source, expression, &result, err))
            return false;
        fleet_learn_kind(&source, part);
        bool comparable = fleet_adds_up(part, &source);
        empty &= !result.total && !result.count;
        total += comparable ? result.total : 0;
        for (size_t i = 0; i < result.count; i++) {
            matched += comparable ? result.services[i].matched : 0;
            if (!VEC_PUSH(arena, &all, (struct found){&result.services[i], part, comparable}))
                return arena_error(arena, err);
        }
    }
    if (all.count)
        qsort(all.items, all.count, sizeof(*all.items), compare_found);

    out->service_count = (uint32_t)all.count;
    out->n_services = api_limit(in->limit, API_DEFAULT_ROWS, all.count);
    out->services = api_messages(arena, &api__service_match__descriptor, out->n_services);
    for (size_t i = 0; out->services && i < out->n_services; i++)
        if (!put_match(arena, all.items[i], in->functions_per_service, out->services[i]))
            return arena_error(arena, err);
    if (!out->services)
        return arena_error(arena, err);
    int64_t narrow_total;
    source.type_ids = (struct text_list){0}; /* No type that the name means is left out here. */
    /* Naming what is near would take every service's tree, and a search is typed key by key. */
    return tally_narrow(&(struct narrowing){0}, matched, &out->matched, err) &&
           tally_narrow(&(struct narrowing){0}, total, &narrow_total, err) &&
           summary_make(&source, narrow_total, empty, &out->summary, err) &&
           (all.count || empty ||
            explain_function(&source, &(struct tree){0}, "expression", in->expression,
                             &out->summary->no_match, err));
}
