/* `flarestack labels`: the names of labels, or one label's values by cost. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"

#define ROWS 20

struct config {
    const char *prefix;
    const char *limit;
};

static const struct flag flags[] = {
    {"prefix", FLAG_STRING(struct config, prefix), NULL, "List only the values that begin so.",
     "TEXT"},
    LIMIT_FLAG(struct config, "How many values, in place of 20."),
};

static bool list_names(struct query *query, struct err *err)
{
    Api__ListLabelsRequest request = API__LIST_LABELS_REQUEST__INIT;
    request.selection = &query->selection;
    const Api__ListLabelsResponse *response =
        query_call(query, &request.base, &api__list_labels_response__descriptor, err);
    if (!response)
        return false;
    if (query->json) {
        json_out_open(&query->out, NULL, '{');
        json_out_texts(&query->out, "labels", response->names, response->n_names);
        buffer_byte(&query->out, '}');
    }
    for (size_t i = 0; i < response->n_names && !query->json; i++) {
        terminal_put_text(&query->out, bytes_of(response->names[i]));
        buffer_byte(&query->out, '\n');
    }
    Api__Summary summary = API__SUMMARY__INIT;
    summary.no_match = response->no_match;
    return query_end(query, &summary, NULL, err);
}

static void put_json(struct buffer *out, const Api__ListLabelValuesResponse *response)
{
    json_out_open(out, NULL, '{');
    show_type_json(out, response->summary->type);
    json_out_integer(out, "total", response->summary->total);
    json_out_open(out, "values", '[');
    for (size_t i = 0; i < response->n_values; i++) {
        json_out_open(out, NULL, '{');
        json_out_text(out, "value", response->values[i]->value);
        json_out_integer(out, "total", response->values[i]->total);
        buffer_byte(out, '}');
    }
    buffer_text(out, "]}");
}

static void put_text(struct query *query, const Api__ListLabelValuesResponse *response)
{
    const Api__Summary *summary = response->summary;
    struct table table = table_begin(query->arena, ">TOTAL\t>%\t>RATE\tVALUE");
    for (size_t i = 0; i < response->n_values; i++) {
        const Api__LabelValue *value = response->values[i];
        show_share(&table, value->total, summary->total, show_unit(summary->type));
        show_rate(&table, value->rate, summary->type);
        table_cell(&table, value->value[0] ? STYLE_PLAIN : STYLE_DIM, "%s",
                   value->value[0] ? value->value : "(none)");
    }
    show_summary(query, "", summary);
    show_table(query, &table, response->n_values, response->value_count);
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__ListLabelValuesRequest request = API__LIST_LABEL_VALUES_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    if (!invocation->arguments.count)
        return config->prefix || config->limit
                   ? err_set(err, ERR_INVALID, "--prefix and --limit need a label's name")
                   : list_names(&query, err);
    request.selection = &query.selection;
    request.name = query_text(invocation->arguments.items[0]);
    request.prefix = query_text(config->prefix);
    const Api__ListLabelValuesResponse *response =
        query_call(&query, &request.base, &api__list_label_values_response__descriptor, err);
    if (!response)
        return false;
    if (query.json)
        put_json(&query.out, response);
    else if (response->n_values)
        put_text(&query, response);
    return query_end(&query, response->summary, response->stats, err);
}

const struct command labels_command = {
    .name = "labels",
    .summary = "List the names of labels, or rank one label's values by cost.",
    .examples = "flarestack labels --service shop\n"
                "flarestack labels pod --service shop --type heap",
    QUERY_COMMAND("[NAME]", 1),
};
