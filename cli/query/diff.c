/* `flarestack diff`: what grew and what shrank. */
#include <math.h>

#include "cli/query/findings.h"
#include "cli/query/json_out.h"
#include "cli/query/save.h"
#include "cli/query/show.h"
#include "common/profile/amount.h"

#define ROWS 20

struct config {
    const char *base_service;
    const char *base_selector;
    const char *base_from;
    const char *base_to;
    int64_t earlier_ns;
    const char *normalize;
    const char *sort;
    const char *search;
    const char *limit;
    const char *svg;
    struct requests_config requests;
    struct view_config view;
};

static const struct flag flags[] = {
    {"base-service", FLAG_STRING(struct config, base_service), NULL,
     "The base's --service. What no flag changes is the same on both sides.", "NAME"},
    {"base-selector", FLAG_STRING(struct config, base_selector), NULL, "The base's --selector.",
     "SELECTOR"},
    {"base-from", FLAG_STRING(struct config, base_from), NULL,
     "The base's --from. With only one end given, both ranges are equally long.", "TIME"},
    {"base-to", FLAG_STRING(struct config, base_to), NULL, "The base's --to.", "TIME"},
    {"earlier", FLAG_DURATION(struct config, earlier_ns), NULL,
     "Take the base from this much earlier, such as 1d or 1w."},
    {"normalize", FLAG_STRING(struct config, normalize), "absolute",
     "Compare values as they are, for each second, as shares of each side's total, or for each "
     "request.",
     .choices = "absolute|per-second|share|per-request"},
    REQUESTS_FLAGS(struct config),
    {"sort", FLAG_STRING(struct config, sort), "self", "Which cost to compare.",
     .choices = "self|total"},
    {"search", FLAG_STRING(struct config, search), NULL, "List only the names that match.",
     "REGEX"},
    LIMIT_FLAG(struct config, "How many rows, in place of 20."),
    {"svg", FLAG_STRING(struct config, svg), NULL,
     "Write a flame graph of both sides, coloured by the change, instead of the table.", "FILE"},
    VIEW_FLAGS(struct config),
};

static bool select_stored_base(struct query *query, const struct config *config,
                               Api__Selection *base, struct err *err)
{
    if (config->earlier_ns && (config->base_from || config->base_to))
        return err_set(err, ERR_INVALID, "give --earlier, or --base-from and --base-to, not both");
    base->service = config->base_service ? query_text(config->base_service) : base->service;
    base->selector = config->base_selector ? query_text(config->base_selector) : base->selector;
    int64_t length_ns = MAX(base->to_ns - base->from_ns, 0);
    base->from_ns -= config->earlier_ns;
    base->to_ns -= config->earlier_ns;
    if (!query_read_time(query, "base-from", config->base_from, &base->from_ns, err) ||
        !query_read_time(query, "base-to", config->base_to, &base->to_ns, err))
        return false;
    base->from_ns = MAX(base->from_ns, 0);
    if (config->base_from && !config->base_to)
        base->to_ns = base->from_ns + MIN(length_ns, INT64_MAX - base->from_ns);
    if (base->to_ns <= 0)
        return err_set(err, ERR_INVALID, "the base's range ends before 1970");
    if (config->base_to && !config->base_from)
        base->from_ns = MAX(base->to_ns - length_ns, 0);
    return true;
}

static bool select_sides(struct query *query, const struct config *config, Api__Selection *base,
                         struct err *err)
{
    struct flag_list files = query->invocation->arguments;
    bool describes_base = config->base_service || config->base_selector || config->base_from ||
                          config->base_to || config->earlier_ns;
    if (!files.count && !describes_base)
        return err_set(err, ERR_INVALID,
                       "say what to compare with: --earlier 1d, --base-selector, --base-service, "
                       "--base-from, or files");
    *base = query->selection;
    if (!files.count)
        return select_stored_base(query, config, base, err);
    query->local = files.count == 2;
    if (query->local && describes_base)
        return err_set(err, ERR_INVALID, "two files are compared with each other alone");
    /* One file is the side that no flag describes. The flags that pick a service are not its. */
    Api__Selection *file = describes_base ? &query->selection : base;
    if (describes_base && !select_stored_base(query, config, base, err))
        return false;
    if (!query->local)
        file->service = file->selector = "";
    return query_select_file(query, files.items[0], file, err) &&
           (!query->local || query_select_file(query, files.items[1], &query->selection, err));
}

static void put_json(struct buffer *out, const Api__DiffResponse *response)
{
    json_out_open(out, NULL, '{');
    show_type_json(out, response->head->type ? response->head->type : response->baseline->type);
    json_out_integer(out, "base_total", response->baseline->total);
    json_out_integer(out, "head_total", response->head->total);
    json_out_number(out, "base_scale", response->base_scale);
    json_out_number(out, "head_scale", response->head_scale);
    json_out_open(out, "functions", '[');
    for (size_t i = 0; i < response->n_functions; i++) {
        const Api__FunctionChange *row = response->functions[i];
        json_out_open(out, NULL, '{');
        json_out_text(out, "name", row->name);
        json_out_integer(out, "base_self", row->base_self);
        json_out_integer(out, "base_total", row->base_total);
        json_out_integer(out, "head_self", row->head_self);
        json_out_integer(out, "head_total", row->head_total);
        json_out_number(out, "self_change", row->self_change);
        json_out_number(out, "total_change", row->total_change);
        buffer_byte(out, '}');
    }
    buffer_text(out, "]}");
}

static void put_value(struct table *table, enum style style, const char *sign, double value,
                      Api__Normalization normalization, const Api__ProfileType *type)
{
    char text[AMOUNT_TEXT_BYTES];
    if (normalization == API__NORMALIZATION__NORMALIZATION_SHARE)
        snprintf(text, sizeof(text), "%.2f%%", 100 * value);
    else if (normalization == API__NORMALIZATION__NORMALIZATION_PER_SECOND && type &&
             type->kind == API__KIND__KIND_DELTA)
        amount_format_rate(value, type->unit, amount_is_cpu(type->id), text);
    else
        amount_format(value, show_unit(type), text);
    table_cell(table, style, "%s%s", sign, text);
}

static void put_text(struct query *query, const Api__DiffRequest *request,
                     const Api__DiffResponse *response)
{
    const Api__ProfileType *type =
        response->head->type ? response->head->type : response->baseline->type;
    bool by_total = request->sort == API__SORT__SORT_TOTAL;
    struct table table = table_begin(query->arena, ">BASE\t>HEAD\t>CHANGE\t>%\tFUNCTION");
    size_t listed = 0;
    for (; listed < response->n_functions; listed++) {
        const Api__FunctionChange *row = response->functions[listed];
        double change = by_total ? row->total_change : row->self_change;
        if (fpclassify(change) == FP_ZERO)
            break;
        double before =
            (double)(by_total ? row->base_total : row->base_self) * response->base_scale;
        double after = (double)(by_total ? row->head_total : row->head_self) * response->head_scale;
        put_value(&table, STYLE_PLAIN, "", before, request->normalization, type);
        put_value(&table, STYLE_PLAIN, "", after, request->normalization, type);
        put_value(&table, change > 0 ? STYLE_GREW : STYLE_SHRANK, change > 0 ? "+" : "", change,
                  request->normalization, type);
        show_change(&table, before, after);
        table_cell(&table, STYLE_PLAIN, "%s", row->name);
    }
    show_summary(query, "base  ", response->baseline);
    show_summary(query, "head  ", response->head);
    if (listed)
        show_table(query, &table, listed,
                   listed < response->n_functions ? listed : response->function_count);
    else
        buffer_text(&query->out, response->n_functions ? "\nNo function changed.\n"
                                                       : "\nNo function matches.\n");
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__Selection base;
    Api__DiffRequest request = API__DIFF_REQUEST__INIT;
    if (!query_begin(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err) ||
        !select_sides(&query, config, &base, err))
        return false;
    Api__View view = query_view(&config->view);
    request.normalization =
        !strcmp(config->normalize, "share")        ? API__NORMALIZATION__NORMALIZATION_SHARE
        : !strcmp(config->normalize, "per-second") ? API__NORMALIZATION__NORMALIZATION_PER_SECOND
                                                   : API__NORMALIZATION__NORMALIZATION_ABSOLUTE;
    Api__Requests requests = findings_requests(&config->requests);
    bool is_counted =
        *requests.counter || fabs(requests.base_count) + fabs(requests.head_count) > 0;
    if (is_counted && request.normalization)
        return err_set(err, ERR_INVALID, "requests are for --normalize per-request");
    if (is_counted || !strcmp(config->normalize, "per-request")) {
        request.normalization = API__NORMALIZATION__NORMALIZATION_PER_REQUEST;
        request.requests = &requests;
    }
    if (config->svg) {
        Api__ExportRequest export = API__EXPORT_REQUEST__INIT;
        export.baseline = &base;
        export.selection = &query.selection;
        export.view = &view;
        export.normalization = request.normalization;
        export.requests = request.requests;
        export.format = API__FORMAT__FORMAT_SVG;
        return save_export(&query, &export, config->svg, err);
    }
    request.baseline = &base;
    request.head = &query.selection;
    request.view = &view;
    request.max_nodes = 1; /* The graph is not shown. */
    request.sort = strcmp(config->sort, "total") ? API__SORT__SORT_SELF : API__SORT__SORT_TOTAL;
    request.search = query_text(config->search);
    const Api__DiffResponse *response =
        query_call(&query, &request.base, &api__diff_response__descriptor, err);
    if (!response)
        return false;
    if (query.json)
        put_json(&query.out, response);
    else if (!response->baseline->no_match || !response->head->no_match)
        put_text(&query, &request, response);
    if (!query_end(&query, NULL, response->stats, err))
        return false;
    query_explain(&query, "base: ", response->baseline);
    query_explain(&query, "head: ", response->head);
    return true;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Compare two ranges, label values or files, and show what grew and shrank.",
    .examples = "flarestack diff --service shop --earlier 1w\n"
                "flarestack diff --service shop --base-selector '{version=\"1\"}' \\\n"
                "    --selector '{version=\"2\"}' --normalize share\n"
                "flarestack diff before.pb.gz after.pb.gz",
    QUERY_COMMAND("[BASE_FILE [HEAD_FILE]]", 2),
};
