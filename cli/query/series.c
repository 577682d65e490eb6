/* `flarestack series`: cost over time. */
#include <math.h>

#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/base/units.h"
#include "common/profile/amount.h"

#define ROWS 20
#define TEXT_STEPS 30
#define BAR_COLUMNS 40
#define TREND_COLUMNS 60

struct config {
    int64_t step_ns;
    bool align;
    struct flag_list by;
    const char *function;
    bool sample_times;
    const char *limit;
};

static const struct flag flags[] = {
    {"step", FLAG_DURATION(struct config, step_ns), NULL,
     "The length of a step, counted from --from. Without it, a round one is picked and aligned."},
    {"align", FLAG_BOOL(struct config, align), NULL,
     "Count steps from midnight UTC, which is quicker over long ranges."},
    {"by", FLAG_LIST(struct config, by), NULL, "Split by this label.", "NAME"},
    {"function", FLAG_STRING(struct config, function), NULL,
     "Only the cost of the function with this name.", "NAME"},
    {"sample-times", FLAG_BOOL(struct config, sample_times), NULL,
     "Count each sample at its own time, for profiles that give one."},
    LIMIT_FLAG(struct config, "How many series, in place of 20."),
};

static void put_series_json(struct buffer *out, const char *key, const Api__Series *series)
{
    json_out_open(out, key, '{');
    json_out_open(out, "labels", '{');
    for (size_t i = 0; i < series->n_labels; i++)
        json_out_text(out, series->labels[i]->name, series->labels[i]->value);
    buffer_byte(out, '}');
    json_out_integer(out, "total", series->total);
    json_out_integers(out, "values", series->values, series->n_values);
    if (series->n_self_values)
        json_out_integers(out, "self_values", series->self_values, series->n_self_values);
    buffer_byte(out, '}');
}

static void put_json(struct buffer *out, const Api__GetSeriesResponse *response)
{
    json_out_open(out, NULL, '{');
    show_type_json(out, response->summary->type);
    json_out_integer(out, "total", response->summary->total);
    json_out_integer(out, "start_ns", response->start_ns);
    json_out_integer(out, "step_ns", response->step_ns);
    json_out_open(out, "series", '[');
    for (size_t i = 0; i < response->n_series; i++)
        put_series_json(out, NULL, response->series[i]);
    buffer_byte(out, ']');
    if (response->other)
        put_series_json(out, "other", response->other);
    buffer_byte(out, '}');
}

/* The first and the last step may be cut short by the range. */
static double step_rate(const Api__GetSeriesResponse *response, size_t step, int64_t value)
{
    const Api__Summary *summary = response->summary;
    __int128 from_ns = response->start_ns + (__int128)step * response->step_ns;
    __int128 length_ns =
        MIN(from_ns + response->step_ns, summary->to_ns) - MAX(from_ns, summary->from_ns);
    double per_ns = length_ns > 0 ? (double)value / (double)length_ns : 0;
    return strcmp(show_unit(summary->type), "nanoseconds") ? per_ns * NS_PER_SECOND : per_ns;
}

/* One row for each step of the only series. */
static void put_steps(struct query *query, const Api__GetSeriesResponse *response)
{
    const Api__Series *series = response->series[0];
    const Api__ProfileType *type = response->summary->type;
    char bar[BAR_COLUMNS * sizeof("█")] = "";
    for (size_t i = 0; i < BAR_COLUMNS; i++)
        memcpy(bar + i * strlen("█"), "█", sizeof("█"));
    int64_t highest = 1;
    for (size_t i = 0; i < series->n_values; i++)
        highest = MAX(highest, series->values[i]);
    struct table table = table_begin(query->arena, "TIME (UTC)\t>TOTAL\t>SELF\t>RATE\tSIZE");
    for (size_t i = 0; i < series->n_values; i++) {
        int64_t value = series->values[i];
        int64_t time_ns = (int64_t)(response->start_ns + (__int128)i * response->step_ns);
        table_cell(&table, STYLE_PLAIN, "%s",
                   show_time(query, time_ns, response->step_ns % NS_PER_SECOND));
        table_cell(&table, value ? STYLE_PLAIN : STYLE_DIM, "%s",
                   AMOUNT_TEXT(value, show_unit(type)));
        table_cell(&table, STYLE_PLAIN, "%s",
                   i < series->n_self_values ? AMOUNT_TEXT(series->self_values[i], show_unit(type))
                                             : "");
        show_rate(&table, step_rate(response, i, value), type);
        double columns = ceil((double)MAX(value, 0) / (double)highest * BAR_COLUMNS);
        table_cell(&table, STYLE_WARM, "%.*s", (int)(columns * (double)strlen("█")), bar);
    }
    show_table(query, &table, 0, 0);
}

static void put_group(struct table *table, const Api__Series *series, const Api__Summary *summary,
                      const char *nameless)
{
    show_share(table, series->total, summary->total, show_unit(summary->type));
    show_rate(table, series->rate, summary->type);
    show_sparkline(table, series->values, series->n_values, TREND_COLUMNS);
    struct buffer name = {.arena = table->text.arena};
    for (size_t i = 0; i < series->n_labels; i++)
        buffer_printf(&name, "%s%s=%s", i ? ", " : "", series->labels[i]->name,
                      series->labels[i]->value);
    table->text.failed |= name.failed;
    if (name.size)
        table_cell(table, STYLE_PLAIN, "%.*s", (int)name.size, (char *)name.data);
    else
        table_cell(table, STYLE_DIM, "%s", nameless);
}

/* One row for each series. */
static void put_groups(struct query *query, const Api__GetSeriesResponse *response)
{
    struct table table = table_begin(query->arena, ">TOTAL\t>%\t>RATE\tOVER TIME\tSERIES");
    for (size_t i = 0; i < response->n_series; i++)
        put_group(&table, response->series[i], response->summary, "(none)");
    if (response->other)
        put_group(&table, response->other, response->summary, "(other)");
    show_table(query, &table, response->n_series, response->series_count);
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__GetSeriesRequest request = API__GET_SERIES_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    request.selection = &query.selection;
    request.step_ns = config->step_ns;
    request.align = config->align;
    request.max_steps = query.json || config->by.count ? 0 : TEXT_STEPS;
    request.group_by = (char **)config->by.items;
    request.n_group_by = config->by.count;
    request.function = query_text(config->function);
    request.sample_times = config->sample_times;
    const Api__GetSeriesResponse *response =
        query_call(&query, &request.base, &api__get_series_response__descriptor, err);
    if (!response)
        return false;
    if (query.json) {
        put_json(&query.out, response);
    } else if (response->n_series) {
        show_summary(&query, "", response->summary);
        (config->by.count ? put_groups : put_steps)(&query, response);
    }
    return query_end(&query, response->summary, response->stats, err);
}

const struct command series_command = {
    .name = "series",
    .summary = "Show cost over time, of everything or of one function.",
    .examples = "flarestack series --service shop --by pod\n"
                "flarestack series --service shop --function main.parse --from now-30d --step 1d",
    QUERY_COMMAND(NULL, 0),
};
