/* `flarestack search`: what a function or a library costs in every service. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/profile/type.h"

#define ROWS 20

struct config {
    int64_t functions;
    const char *limit;
};

static const struct flag flags[] = {
    {"functions", FLAG_INT(struct config, functions), "3",
     "How many matching functions to list for each service. 0 is all."},
    LIMIT_FLAG(struct config, "How many services, in place of 20."),
};

static void put_json(struct buffer *out, const Api__SearchFunctionsResponse *response)
{
    json_out_open(out, NULL, '{');
    json_out_integer(out, "total", response->summary->total);
    json_out_integer(out, "matched", response->matched);
    json_out_open(out, "services", '[');
    for (size_t i = 0; i < response->n_services; i++) {
        const Api__ServiceMatch *match = response->services[i];
        json_out_open(out, NULL, '{');
        json_out_text(out, "name", match->service);
        json_out_text(out, "type", match->type);
        json_out_integer(out, "total", match->total);
        json_out_integer(out, "matched", match->matched);
        show_functions_json(out, match->functions, match->n_functions);
        buffer_byte(out, '}');
    }
    buffer_text(out, "]}");
}

static bool put_match(struct table *table, const Api__ServiceMatch *match,
                      const Api__Summary *summary)
{
    Api__ProfileType type = API__PROFILE_TYPE__INIT;
    type.id = match->type;
    type.kind = summary->type ? summary->type->kind : type.kind;
    type.unit =
        arena_string(table->text.arena,
                     profile_type_label(bytes_of(type.id), (struct labels){0}, BYTES("__unit__")));
    if (!type.unit)
        return false;
    show_share(table, match->matched, match->total, type.unit);
    show_rate(table, match->rate, &type);
    table_cell(table, STYLE_BOLD, "%s", match->service);
    for (size_t i = 0; i < match->n_functions; i++) {
        show_share(table, match->functions[i]->total, match->total, type.unit);
        show_rate(table, 0, NULL);
        table_cell(table, STYLE_PLAIN, "  %s", match->functions[i]->name);
    }
    return true;
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__SearchFunctionsRequest request = API__SEARCH_FUNCTIONS_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    request.selection = &query.selection;
    request.expression = query_text(invocation->arguments.items[0]);
    request.functions_per_service =
        config->functions ? (uint32_t)MIN(config->functions, UINT32_MAX) : UINT32_MAX;
    const Api__SearchFunctionsResponse *response =
        query_call(&query, &request.base, &api__search_functions_response__descriptor, err);
    if (!response)
        return false;
    if (query.json) {
        put_json(&query.out, response);
    } else if (response->n_services) {
        struct table table =
            table_begin(query.arena, ">TOTAL\t>OF SERVICE\t>RATE\tSERVICE AND FUNCTIONS");
        for (size_t i = 0; i < response->n_services; i++)
            if (!put_match(&table, response->services[i], response->summary))
                return arena_error(query.arena, err);
        show_summary(&query, "", response->summary);
        show_table(&query, &table, response->n_services, response->service_count);
    }
    return query_end(&query, response->summary, response->stats, err);
}

const struct command search_command = {
    .name = "search",
    .summary = "Find what a function or a library costs in each service.",
    .examples = "flarestack search '^encoding/json\\.'\n"
                "flarestack search mallocgc --from now-7d --functions 0",
    .min_arguments = 1,
    QUERY_COMMAND("REGEX", 1),
};
