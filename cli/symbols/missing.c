/* `flarestack symbols missing`: the binaries whose frames have no names, by cost. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"

#define ROWS 20
#define SHOWN_SERVICES 3

struct config {
    const char *limit;
};

static const struct flag flags[] = {
    LIMIT_FLAG(struct config, "How many binaries, in place of 20."),
};

static void put_json(struct buffer *out, const Api__ListMissingSymbolsResponse *response)
{
    json_out_open(out, NULL, '{');
    show_type_json(out, response->summary->type);
    json_out_integer(out, "total", response->summary->total);
    json_out_integer(out, "unnamed", response->unnamed);
    json_out_open(out, "binaries", '[');
    for (size_t i = 0; i < response->n_binaries; i++) {
        const Api__UnnamedBinary *binary = response->binaries[i];
        json_out_open(out, NULL, '{');
        json_out_text(out, "binary", binary->binary);
        json_out_text(out, "build_id", binary->build_id);
        json_out_integer(out, "self", binary->self);
        json_out_integer(out, "total", binary->total);
        json_out_texts(out, "services", binary->services, binary->n_services);
        buffer_printf(out, ",\"has_symbols\":%s}", binary->has_symbols ? "true" : "false");
    }
    buffer_text(out, "]}");
}

static void put_row(struct query *query, struct table *table, const Api__UnnamedBinary *binary,
                    const Api__Summary *summary)
{
    struct buffer services = {.arena = query->arena};
    for (size_t i = 0; i < MIN(binary->n_services, SHOWN_SERVICES); i++)
        buffer_printf(&services, "%s%s", i ? ", " : "", binary->services[i]);
    buffer_text(&services, binary->n_services > SHOWN_SERVICES ? ", ..." : "");
    show_share(table, binary->self, summary->total, show_unit(summary->type));
    show_share(table, binary->total, summary->total, show_unit(summary->type));
    table_cell(table, STYLE_PLAIN, "%s", *binary->binary ? binary->binary : "[unknown]");
    table_cell(table, STYLE_PLAIN, "%s", binary->build_id);
    table_cell(table, STYLE_PLAIN, "%.*s", (int)services.size,
               services.size ? (const char *)services.data : "");
    table_cell(table, STYLE_DIM, "%s",
               !*binary->build_id    ? "no build ID: link with --build-id"
               : binary->has_symbols ? "its symbols lack these frames"
                                     : "");
}

static void put_text(struct query *query, const Api__ListMissingSymbolsResponse *response)
{
    show_summary(query, "", response->summary);
    if (!response->n_binaries) {
        buffer_text(&query->out, "No binary lacks symbols.\n");
        return;
    }
    struct table table =
        table_begin(query->arena, ">SELF\t>%\t>TOTAL\t>%\tBINARY\tBUILD ID\tSERVICES\tNOTE");
    for (size_t i = 0; i < response->n_binaries; i++)
        put_row(query, &table, response->binaries[i], response->summary);
    show_table(query, &table, response->n_binaries, response->binary_count);
    buffer_printf(&query->out,
                  "\nTo name these frames, past ones too, send the unstripped binary or its debug "
                  "file:\n  flarestack symbols upload%s FILE\n",
                  command_client_arguments(query->invocation));
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__ListMissingSymbolsRequest request = API__LIST_MISSING_SYMBOLS_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    request.selection = &query.selection;
    const Api__ListMissingSymbolsResponse *response =
        query_call(&query, &request.base, &api__list_missing_symbols_response__descriptor, err);
    if (!response)
        return false;
    if (query.json)
        put_json(&query.out, response);
    else if (!response->summary->no_match)
        put_text(&query, response);
    return query_end(&query, response->summary, response->stats, err);
}

const struct command symbols_missing_command = {
    .name = "symbols missing",
    .summary = "Rank the binaries whose frames have no names by their cost.",
    .examples = "flarestack symbols missing\n"
                "flarestack symbols missing --service shop --from now-1d",
    QUERY_COMMAND(NULL, 0),
};
