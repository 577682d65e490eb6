#include "cli/symbols/report.h"

#include <inttypes.h>

#include "cli/query/json_out.h"
#include "common/base/clock.h"
#include "common/base/units.h"

#define TITLES "BUILD ID\tNAME\tDETAIL\t>FUNCTIONS\t>FILE\t>STORED\tUPLOADED\tNOTE"

struct report report_begin(struct arena *arena, const char *output)
{
    struct report report = {strcmp(output, "json") == 0, 0, table_begin(arena, TITLES), {arena}};
    if (report.json) {
        json_out_open(&report.text, NULL, '{');
        json_out_open(&report.text, "symbols", '[');
    }
    return report;
}

static void add_json(struct buffer *out, const Api__Symbols *symbols, const char *note)
{
    json_out_open(out, NULL, '{');
    json_out_text(out, "build_id", symbols->build_id);
    json_out_text(out, "go_build_id", symbols->go_build_id);
    json_out_text(out, "otel_file_id", symbols->otel_file_id);
    json_out_text(out, "name", symbols->name);
    json_out_text(out, "detail", symbols->detail);
    json_out_integer(out, "functions", (int64_t)symbols->functions);
    json_out_integer(out, "file_bytes", (int64_t)symbols->file_bytes);
    json_out_integer(out, "stored_bytes", (int64_t)symbols->stored_bytes);
    json_out_integer(out, "uploaded_ns", symbols->uploaded_ns);
    json_out_text(out, "origin", symbols->origin);
    json_out_text(out, "note", note);
    buffer_byte(out, '}');
}

void report_add(struct report *report, const Api__Symbols *symbols, const char *note)
{
    report->count++;
    note = note ? note : symbols->note;
    if (report->json) {
        add_json(&report->text, symbols, note);
        return;
    }
    struct table *table = &report->table;
    table_cell(table, STYLE_PLAIN, "%s", symbols->build_id);
    table_cell(table, STYLE_PLAIN, "%s", symbols->name);
    table_cell(table, STYLE_PLAIN, "%s", symbols->detail);
    table_cell(table, STYLE_PLAIN, "%" PRIu64, symbols->functions);
    table_cell(table, STYLE_PLAIN, "%s", SIZE_TEXT(symbols->file_bytes));
    table_cell(table, STYLE_PLAIN, "%s", SIZE_TEXT(symbols->stored_bytes));
    table_cell(table, STYLE_PLAIN, "%.19sZ",
               clock_format(symbols->uploaded_ns, (char[CLOCK_TEXT_BYTES]){0}));
    table_cell(table, STYLE_PLAIN, "%s",
               *note || strcmp(symbols->origin, "debuginfod") != 0 ? note : "from debuginfod");
}

bool report_end(struct report *report, struct err *err)
{
    struct buffer out = {report->text.arena};
    if (report->json) {
        buffer_text(&report->text, "]}");
        terminal_put_text(&out, buffer_bytes(&report->text));
        buffer_byte(&out, '\n');
        out.failed |= report->text.failed;
    } else if (report->count) {
        table_put(&report->table, terminal_wants_color("auto"), &out);
    }
    struct bytes text;
    if (!buffer_finish(&out, &text, err))
        return false;
    if (text.size)
        fwrite(text.data, 1, text.size, stdout);
    return true;
}
