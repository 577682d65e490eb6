/* `flarestack services`: who costs what. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/profile/amount.h"

#define ROWS 20
#define TREND_COLUMNS 20

struct config {
    bool brief;
    const char *limit;
};

static const struct flag flags[] = {
    {"brief", FLAG_BOOL(struct config, brief), NULL,
     "Leave out the trend, the live heap and the biggest function, which is quicker."},
    LIMIT_FLAG(struct config, "How many rows, in place of 20."),
};

static void put_usage_json(struct buffer *out, const char *key, const Api__Usage *usage, bool brief)
{
    if (!usage)
        return;
    json_out_open(out, key, '{');
    show_type_json(out, usage->type);
    json_out_integer(out, "total", usage->total);
    json_out_number(out, "rate", usage->rate);
    if (!brief)
        json_out_integer(out, "previous_total", usage->previous_total);
    if (usage->is_new)
        buffer_text(out, ",\"is_new\":true");
    if (usage->top_function)
        show_function_json(out, "top_function", usage->top_function);
    buffer_byte(out, '}');
}

static void put_json(struct buffer *out, const Api__ListServicesResponse *response, bool brief)
{
    json_out_open(out, NULL, '{');
    json_out_open(out, "services", '[');
    for (size_t i = 0; i < response->n_services; i++) {
        const Api__Service *service = response->services[i];
        json_out_open(out, NULL, '{');
        json_out_text(out, "name", service->name);
        json_out_texts(out, "types", service->types, service->n_types);
        put_usage_json(out, "cost", service->cost, brief);
        put_usage_json(out, "memory", service->memory, brief);
        buffer_byte(out, '}');
    }
    buffer_text(out, "]}");
}

static void put_row(struct table *table, const Api__Service *service, bool brief)
{
    static const Api__Usage none = API__USAGE__INIT;
    const Api__Usage *cost = service->cost ? service->cost : &none, *memory = service->memory;
    table_cell(table, STYLE_BOLD, "%s", service->name);
    table_cell(table, STYLE_PLAIN, "%s",
               service->cost ? AMOUNT_TEXT(cost->total, show_unit(cost->type)) : "-");
    show_rate(table, cost->rate, cost->type);
    show_change(table, cost->is_new ? 0 : (double)cost->previous_total,
                brief ? 0 : (double)cost->total);
    show_sparkline(table, cost->values, cost->n_values, TREND_COLUMNS);
    table_cell(table, STYLE_PLAIN, "%s",
               memory ? AMOUNT_TEXT(memory->total, show_unit(memory->type)) : "");
    table_cell(table, STYLE_PLAIN, "%s", cost->top_function ? cost->top_function->name : "");
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__ListServicesRequest request = API__LIST_SERVICES_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    request.selection = &query.selection;
    request.prefix =
        query_text(invocation->arguments.count ? invocation->arguments.items[0] : NULL);
    request.with_memory = request.with_trend = request.with_top_function = !config->brief;
    const Api__ListServicesResponse *response =
        query_call(&query, &request.base, &api__list_services_response__descriptor, err);
    if (!response)
        return false;
    if (query.json) {
        put_json(&query.out, response, config->brief);
    } else if (response->n_services) {
        struct table table = table_begin(
            query.arena, "SERVICE\t>TOTAL\t>RATE\t>CHANGE\tTREND\t>HEAP\tBIGGEST FUNCTION");
        for (size_t i = 0; i < response->n_services; i++)
            put_row(&table, response->services[i], config->brief);
        show_summary(&query, "", response->summary);
        show_table(&query, &table, response->n_services, response->service_count);
    }
    return query_end(&query, response->summary, response->stats, err);
}

const struct command services_command = {
    .name = "services",
    .summary = "Rank services by cost, each with its trend and its biggest function.",
    .examples = "flarestack services\n"
                "flarestack services shop --type alloc --from now-7d",
    QUERY_COMMAND("[PREFIX]", 1),
};
