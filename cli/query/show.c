#include "cli/query/show.h"

#include <math.h>

#include "cli/query/json_out.h"
#include "common/base/clock.h"
#include "common/profile/amount.h"

#define DATE_BYTES (sizeof("2026-01-31 ") - 1)
#define HOT_SHARE 0.2
#define WARM_SHARE 0.05

const char *show_unit(const Api__ProfileType *type)
{
    return type ? type->unit : "";
}

const char *show_time(struct query *query, int64_t time_ns, bool fine)
{
    char text[CLOCK_TEXT_BYTES];
    clock_format(time_ns, text);
    text[DATE_BYTES - 1] = ' ';
    const char *copy =
        arena_printf(query->arena, "%.*s", (int)strcspn(text, fine ? "Z" : "."), text);
    query->out.failed |= !copy;
    return copy ? copy : "";
}

static const char *rate_text(double rate, const Api__ProfileType *type, char out[AMOUNT_TEXT_BYTES])
{
    return type && type->kind == API__KIND__KIND_DELTA
               ? amount_format_rate(rate, type->unit, amount_is_cpu(type->id), out)
               : "";
}

void show_summary(struct query *query, const char *prefix, const Api__Summary *summary)
{
    static const char *const aggregations[] = {
        [API__AGGREGATION__AGGREGATION_MEAN] = " on average",
        [API__AGGREGATION__AGGREGATION_PEAK] = " at the peak",
        [API__AGGREGATION__AGGREGATION_LAST] = " at the last",
    };
    struct buffer *out = &query->out;
    buffer_text(out, prefix);
    terminal_put_text(out, bytes_of(summary->type ? summary->type->name : "nothing"));
    buffer_text(out, ": ");
    terminal_put_styled(out, query->color, STYLE_BOLD,
                        bytes_of(AMOUNT_TEXT(summary->total, show_unit(summary->type))));
    if ((size_t)summary->aggregation < COUNT_OF(aggregations) && aggregations[summary->aggregation])
        buffer_text(out, aggregations[summary->aggregation]);
    char rate[AMOUNT_TEXT_BYTES];
    if (fpclassify(summary->rate) != FP_ZERO)
        buffer_printf(out, ", %s", rate_text(summary->rate, summary->type, rate));
    if (summary->from_ns) {
        const char *from = show_time(query, summary->from_ns, false);
        const char *to = show_time(query, summary->to_ns, false);
        buffer_printf(out, ", %s", from);
        if (summary->to_ns != summary->from_ns)
            buffer_printf(out, " to %s",
                          *to && !strncmp(from, to, DATE_BYTES) ? to + DATE_BYTES : to);
        buffer_text(out, " UTC");
    }
    buffer_byte(out, '\n');
}

void show_share(struct table *table, int64_t value, int64_t whole, const char *unit)
{
    double share = whole ? (double)value / (double)whole : 0;
    enum style style = !value                ? STYLE_DIM
                       : share >= HOT_SHARE  ? STYLE_HOT
                       : share >= WARM_SHARE ? STYLE_WARM
                                             : STYLE_PLAIN;
    table_cell(table, value ? STYLE_PLAIN : STYLE_DIM, "%s", AMOUNT_TEXT(value, unit));
    table_cell(table, style, "%.1f%%", 100 * share);
}

void show_rate(struct table *table, double rate, const Api__ProfileType *type)
{
    char text[AMOUNT_TEXT_BYTES];
    table_cell(table, STYLE_PLAIN, "%s", rate_text(rate, type, text));
}

void show_sparkline(struct table *table, const int64_t *values, size_t count, size_t width)
{
    static const char *const bars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    /* Each column shows the highest of its steps, so that a spike is never averaged away. */
    size_t steps_per_column = MAX((count + width - 1) / width, 1);
    int64_t highest = 1;
    for (size_t i = 0; i < count; i++)
        highest = MAX(highest, values[i]);
    struct buffer line = {.arena = table->text.arena};
    for (size_t first = 0; first < count; first += steps_per_column) {
        int64_t value = 0;
        for (size_t i = first; i < MIN(first + steps_per_column, count); i++)
            value = MAX(value, values[i]);
        buffer_text(&line, bars[(size_t)ceil((double)value / (double)highest * 8)]);
    }
    buffer_byte(&line, '\0');
    table->text.failed |= line.failed;
    table_cell(table, STYLE_WARM, "%s", line.failed ? "" : (char *)line.data);
}

void show_change(struct table *table, double before, double after)
{
    enum style style = after > before ? STYLE_GREW : after < before ? STYLE_SHRANK : STYLE_DIM;
    if (fpclassify(before) == FP_ZERO)
        table_cell(table, style, "%s", style == STYLE_DIM ? "" : "new");
    else if (fpclassify(after) == FP_ZERO)
        table_cell(table, style, "gone");
    else
        table_cell(table, style, "%+.1f%%", 100 * (after - before) / fabs(before));
}

void show_table(struct query *query, const struct table *table, size_t listed, size_t all)
{
    buffer_text(&query->out, query->out.size ? "\n" : "");
    table_put(table, query->color, &query->out);
    if (listed >= all)
        return;
    char line[80];
    snprintf(line, sizeof(line), "... and %zu more; --limit 0 shows all.", all - listed);
    terminal_put_styled(&query->out, query->color, STYLE_DIM, bytes_of(line));
    buffer_byte(&query->out, '\n');
}

void show_function_json(struct buffer *out, const char *key, const Api__Function *function)
{
    json_out_open(out, key, '{');
    json_out_text(out, "name", function->name);
    json_out_integer(out, "self", function->self);
    json_out_integer(out, "total", function->total);
    buffer_byte(out, '}');
}

void show_functions_json(struct buffer *out, Api__Function *const *functions, size_t count)
{
    json_out_open(out, "functions", '[');
    for (size_t i = 0; i < count; i++)
        show_function_json(out, NULL, functions[i]);
    buffer_byte(out, ']');
}

void show_type_json(struct buffer *out, const Api__ProfileType *type)
{
    json_out_text(out, "type", type ? type->id : "");
    json_out_text(out, "unit", show_unit(type));
}
