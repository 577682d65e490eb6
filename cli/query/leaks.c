/* `flarestack leaks`: where live heap or goroutines grow steadily. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/base/clock.h"
#include "common/profile/amount.h"
#include "proto/flarestack/v1/insights.pb-c.h"

#define ROWS 20
#define TREND_COLUMNS 24

struct config {
    size_t min_growth;
    const char *limit;
};

static const struct flag flags[] = {
    {"min-growth", FLAG_SIZE(struct config, min_growth), NULL,
     "The least growth in one life to report. Without it, 1MiB of heap or 10 goroutines.",
     "AMOUNT"},
    LIMIT_FLAG(struct config, "How many of each type, in place of 20."),
};

static void put_leak_json(struct buffer *out, const Api__Leak *leak)
{
    json_out_open(out, NULL, '{');
    json_out_text(out, "function", leak->function);
    json_out_texts(out, "path", leak->path, leak->n_path);
    json_out_text(out, "service", leak->service);
    show_type_json(out, leak->type);
    json_out_number(out, "per_hour", leak->per_hour);
    json_out_integers(out, "times_ns", leak->times_ns, leak->n_times_ns);
    json_out_integers(out, "values", leak->values, leak->n_values);
    json_out_open(out, "labels", '{');
    for (size_t i = 0; i < leak->n_labels; i++)
        json_out_text(out, leak->labels[i]->name, leak->labels[i]->value);
    buffer_byte(out, '}');
    json_out_text(out, "process", leak->process);
    json_out_integer(out, "growing_lives", leak->growing_lives);
    json_out_integer(out, "lives", leak->lives);
    json_out_text(out, "message", leak->message);
    buffer_byte(out, '}');
}

static void put_json(struct buffer *out, const Api__FindLeaksResponse *response)
{
    json_out_open(out, NULL, '{');
    json_out_open(out, "leaks", '[');
    for (size_t i = 0; i < response->n_leaks; i++)
        put_leak_json(out, response->leaks[i]);
    buffer_byte(out, ']');
    json_out_integer(out, "lives", response->lives);
    json_out_texts(out, "notes", response->notes, response->n_notes);
    buffer_byte(out, '}');
}

static void put_row(struct table *table, const Api__Leak *leak)
{
    const char *unit = show_unit(leak->type);
    table_cell(table, STYLE_GREW, "+%s", AMOUNT_TEXT(leak->per_hour, unit));
    table_cell(table, STYLE_PLAIN, "%s",
               leak->n_values ? AMOUNT_TEXT(leak->values[leak->n_values - 1], unit) : "");
    table_cell(table, STYLE_PLAIN, "%s", leak->type ? leak->type->name : "");
    show_sparkline(table, leak->values, leak->n_values, TREND_COLUMNS);
    table_cell(table, STYLE_PLAIN, "%u of %u", leak->growing_lives, leak->lives);
    table_cell(table, STYLE_PLAIN, "%s", leak->service);
    table_cell(table, STYLE_BOLD, "%s", leak->function);
}

static void put_path(struct query *query, const Api__Leak *leak)
{
    buffer_text(&query->out, "\nThe first grows at ");
    for (size_t i = 0; i < leak->n_path; i++) {
        buffer_text(&query->out, i ? " > " : "");
        terminal_put_text(&query->out, bytes_of(leak->path[i]));
    }
    buffer_byte(&query->out, '\n');
}

static void put_text(struct query *query, const Api__FindLeaksResponse *response)
{
    struct table table =
        table_begin(query->arena, ">AN HOUR\t>REACHED\tTYPE\tLIFE\t>LIVES\tSERVICE\tFUNCTION");
    for (size_t i = 0; i < response->n_leaks; i++)
        put_row(&table, response->leaks[i]);
    if (response->n_leaks) {
        show_table(query, &table, response->n_leaks, response->leak_count);
        put_path(query, response->leaks[0]);
    } else {
        buffer_text(&query->out,
                    response->lives ? "No leaks.\n" : "There is too little data to tell.\n");
    }
    for (size_t i = 0; i < response->n_notes; i++) {
        terminal_put_text(&query->out, bytes_of(response->notes[i]));
        buffer_byte(&query->out, '\n');
    }
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__FindLeaksRequest request = API__FIND_LEAKS_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    if (!query.from_given)
        query.selection.from_ns = MAX(query.selection.to_ns - NS_PER_DAY, 0);
    request.selection = &query.selection;
    request.min_growth = (int64_t)MIN(config->min_growth, (size_t)INT64_MAX);
    const Api__FindLeaksResponse *response =
        query_call(&query, &request.base, &api__find_leaks_response__descriptor, err);
    if (!response)
        return false;
    if (query.json)
        put_json(&query.out, response);
    else
        put_text(&query, response);
    return query_end(&query, NULL, response->stats, err);
}

const struct command leaks_command = {
    .name = "leaks",
    .summary = "Rank where live heap or goroutines grow steadily, over the last day unless --from "
               "is given.",
    .examples = "flarestack leaks\n"
                "flarestack leaks --service shop --type heap --from now-7d --min-growth 50MiB",
    QUERY_COMMAND(NULL, 0),
};
