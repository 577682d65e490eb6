/* `flarestack cost`: cores, memory and money, by who or what spends them. */
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/profile/amount.h"
#include "proto/flarestack/v1/insights.pb-c.h"

#define ROWS 20
#define TREND_COLUMNS 31
#define LABEL_PREFIX "label:"
#define MONEY_BYTES 32

struct config {
    const char *by;
    bool brief;
    const char *limit;
    double core_hour;
    double gib_hour;
    const char *currency;
    const char *own_code;
};

static const struct flag flags[] = {
    {"by", FLAG_STRING(struct config, by), "service",
     "A row for each service, library, function or category, or for each value of any other name, "
     "which is a label.",
     "WHAT"},
    {"brief", FLAG_BOOL(struct config, brief), NULL,
     "Leave out the trend and the split into categories, which is quicker."},
    LIMIT_FLAG(struct config, "How many rows, in place of 20."),
    {"price-core-hour", FLAG_DOUBLE(struct config, core_hour), NULL,
     "What one busy core costs for an hour, in place of the server's price.", "PRICE"},
    {"price-gib-hour", FLAG_DOUBLE(struct config, gib_hour), NULL,
     "The same for one GiB of live heap.", "PRICE"},
    {"currency", FLAG_STRING(struct config, currency), NULL,
     "What those prices are in. It is only shown.", "NAME"},
    {"own-code", FLAG_STRING(struct config, own_code), NULL,
     "The functions or files that are your own code, where the guess is wrong.", "REGEX"},
};

static const char *const titles[] = {
    [API__COST_BY__COST_BY_SERVICE] = "SERVICE",   [API__COST_BY__COST_BY_LABEL] = "VALUE",
    [API__COST_BY__COST_BY_LIBRARY] = "LIBRARY",   [API__COST_BY__COST_BY_FUNCTION] = "FUNCTION",
    [API__COST_BY__COST_BY_CATEGORY] = "CATEGORY",
};

static const char *category_word(Api__Category category)
{
    static const char *const words[] = {"", "own", "library", "runtime", "kernel", "unknown"};
    return (size_t)category < COUNT_OF(words) ? words[category] : "";
}

static void put_part_json(struct buffer *out, const char *key, const Api__CostPart *part)
{
    json_out_open(out, key, '{');
    json_out_integer(out, "total", part->total);
    if (part->with_callees)
        json_out_integer(out, "with_callees", part->with_callees);
    if (part->n_values) {
        json_out_integer(out, "previous_total", part->previous_total);
        json_out_integers(out, "values", part->values, part->n_values);
    }
    buffer_byte(out, '}');
}

static void put_row_json(struct buffer *out, const char *key, const Api__CostRow *row)
{
    json_out_open(out, key, '{');
    if (!key)
        json_out_text(out, "name", row->name);
    if (row->category)
        json_out_text(out, "category", category_word(row->category));
    json_out_number(out, "cores", row->cores);
    json_out_number(out, "money", row->money);
    json_out_number(out, "monthly_money", row->monthly_money);
    put_part_json(out, "cpu", row->cpu);
    put_part_json(out, "memory", row->memory);
    buffer_byte(out, '}');
}

static void put_rows_json(struct buffer *out, const char *key, Api__CostRow *const *rows,
                          size_t count)
{
    json_out_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        put_row_json(out, NULL, rows[i]);
    buffer_byte(out, ']');
}

static void put_json(struct buffer *out, const Api__GetCostResponse *response)
{
    json_out_open(out, NULL, '{');
    put_row_json(out, "total", response->total);
    put_rows_json(out, "rows", response->rows, response->n_rows);
    if (response->other)
        put_row_json(out, "other", response->other);
    put_rows_json(out, "categories", response->categories, response->n_categories);
    json_out_text(out, "currency", response->prices->currency);
    json_out_number(out, "price_core_hour", response->prices->core_hour);
    json_out_number(out, "price_gib_hour", response->prices->gib_hour);
    json_out_integer(out, "start_ns", response->start_ns);
    json_out_integer(out, "step_ns", response->step_ns);
    buffer_byte(out, '}');
}

static bool has_prices(const Api__GetCostResponse *response)
{
    return response->prices->core_hour > 0 || response->prices->gib_hour > 0;
}

static const char *money_text(double money, char out[MONEY_BYTES])
{
    snprintf(out, MONEY_BYTES, "%.2f", money);
    return money > 0 && money < 0.005 ? "<0.01" : out;
}

#define MONEY_TEXT(money) money_text(money, (char[MONEY_BYTES]){0})

static void put_row(struct table *table, const Api__GetCostResponse *response,
                    const Api__CostRow *row)
{
    const Api__CostPart *cpu = row->cpu, *whole = response->total->cpu;
    const Api__CostPart *shown = cpu->total ? cpu : row->memory;
    table_cell(table, STYLE_PLAIN, "%s",
               has_prices(response) ? MONEY_TEXT(row->monthly_money) : "");
    table_cell(table, STYLE_PLAIN, "%.3f", row->cores);
    table_cell(table, STYLE_PLAIN, "%.1f%%",
               whole->total ? 100 * (double)cpu->total / (double)whole->total : 0);
    show_change(table, (double)cpu->previous_total, cpu->n_values ? (double)cpu->total : 0);
    /* The range cuts the first and the last step, which would draw false dips. */
    size_t cut = shown->n_values > 2;
    show_sparkline(table, shown->values + cut, shown->n_values - 2 * cut, TREND_COLUMNS);
    table_cell(table, STYLE_PLAIN, "%s",
               row->memory->total ? AMOUNT_TEXT(row->memory->total, "bytes") : "");
    table_cell(table, STYLE_BOLD, "%s", row->name[0] ? row->name : "(none)");
}

static void put_heading(struct query *query, const Api__GetCostResponse *response)
{
    struct buffer *out = &query->out;
    const Api__CostRow *total = response->total;
    if (total->cpu->total)
        show_summary(query, "", response->summary);
    const char *separator = "  ";
    for (size_t i = 0; total->cpu->total && i < response->n_categories; i++) {
        const Api__CostRow *row = response->categories[i];
        if (!row->cpu->total)
            continue;
        buffer_printf(out, "%s%.1f%% ", separator,
                      100 * (double)row->cpu->total / (double)total->cpu->total);
        terminal_put_text(out, bytes_of(row->name));
        separator = ", ";
    }
    buffer_text(out, separator[0] == ',' ? "\n" : "");
    if (total->memory->total)
        buffer_printf(out, "live heap: %s on average\n",
                      AMOUNT_TEXT(total->memory->total, "bytes"));
    if (!has_prices(response)) {
        buffer_text(out, "For money, give --price-core-hour and --price-gib-hour.\n");
        return;
    }
    buffer_printf(out, "cost: %s ", MONEY_TEXT(total->money));
    terminal_put_text(out, bytes_of(response->prices->currency));
    buffer_printf(out, ", which is %s a month\n", MONEY_TEXT(total->monthly_money));
}

static bool put_text(struct query *query, Api__CostBy by, const Api__GetCostResponse *response)
{
    char *heads = arena_printf(query->arena, ">A MONTH\t>CORES\t>SHARE\t>CHANGE\tTREND\t>HEAP\t%s",
                               titles[by]);
    if (!heads)
        return false;
    struct table table = table_begin(query->arena, heads);
    for (size_t i = 0; i < response->n_rows; i++)
        put_row(&table, response, response->rows[i]);
    put_heading(query, response);
    show_table(query, &table, response->n_rows, response->row_count);
    return true;
}

static bool is_whole(const Api__CostRow *row)
{
    return row && row->cpu && row->memory;
}

static bool check(const Api__GetCostResponse *response, struct err *err)
{
    bool whole = response->prices && is_whole(response->total) &&
                 (!response->other || is_whole(response->other));
    for (size_t i = 0; i < response->n_rows; i++)
        whole &= is_whole(response->rows[i]);
    for (size_t i = 0; i < response->n_categories; i++)
        whole &= is_whole(response->categories[i]);
    return whole ||
           err_set(err, ERR_INVALID, "the answer lacks parts; is --url a Flarestack server?");
}

static void choose_rows(const char *by, Api__GetCostRequest *request)
{
    int value;
    bool is_marked = bytes_has_prefix(bytes_of(by), BYTES(LABEL_PREFIX));
    bool is_word = api_enum_value(&api__cost_by__descriptor, by, &value, &(struct err){0});
    request->by = is_word ? (Api__CostBy)value : API__COST_BY__COST_BY_LABEL;
    request->label = is_word ? "" : (char *)by + (is_marked ? strlen(LABEL_PREFIX) : 0);
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__GetCostRequest request = API__GET_COST_REQUEST__INIT;
    Api__Prices prices = API__PRICES__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    prices.core_hour = config->core_hour;
    prices.gib_hour = config->gib_hour;
    prices.currency = query_text(config->currency);
    choose_rows(config->by, &request);
    request.selection = &query.selection;
    request.prices = &prices;
    request.own_code = query_text(config->own_code);
    request.with_trend = request.with_categories = !config->brief;
    const Api__GetCostResponse *response =
        query_call(&query, &request.base, &api__get_cost_response__descriptor, err);
    if (!response || !check(response, err))
        return false;
    if (query.json)
        put_json(&query.out, response);
    else if (response->n_rows && !put_text(&query, request.by, response))
        return arena_error(query.arena, err);
    return query_end(&query, response->summary, response->stats, err);
}

const struct command cost_command = {
    .name = "cost",
    .summary = "Give cores, memory and money by service, label, library, function or category.",
    .examples = "flarestack cost --from now-30d --price-core-hour 0.04 --price-gib-hour 0.005\n"
                "flarestack cost --by team\n"
                "flarestack cost --service shop --by library",
    QUERY_COMMAND(NULL, 0),
};
