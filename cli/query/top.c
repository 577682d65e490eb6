/* `flarestack top`: the function table. */
#include <ctype.h>

#include "cli/query/json_out.h"
#include "cli/query/show.h"

#define ROWS 20

struct config {
    const char *sort;
    const char *search;
    const char *limit;
    struct view_config view;
};

static const struct flag flags[] = {
    {"sort", FLAG_STRING(struct config, sort), "self",
     "Rank by a function's own cost, or by that with all it calls.", .choices = "self|total"},
    {"search", FLAG_STRING(struct config, search), NULL,
     "List only the names that match. No number changes.", "REGEX"},
    LIMIT_FLAG(struct config, "How many rows, in place of 20."),
    VIEW_FLAGS(struct config),
};

static void put_text(struct query *query, const char *group,
                     const Api__ListFunctionsResponse *response)
{
    char titles[64];
    snprintf(titles, sizeof(titles), ">SELF\t>%%\t>TOTAL\t>%%\t%s", group);
    for (char *letter = titles; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    const Api__Summary *summary = response->summary;
    struct table table = table_begin(query->arena, titles);
    for (size_t i = 0; i < response->n_functions; i++) {
        const Api__Function *function = response->functions[i];
        show_share(&table, function->self, summary->total, show_unit(summary->type));
        show_share(&table, function->total, summary->total, show_unit(summary->type));
        table_cell(&table, STYLE_PLAIN, "%s", function->name);
    }
    show_summary(query, "", summary);
    if (response->n_functions)
        show_table(query, &table, response->n_functions, response->function_count);
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__ListFunctionsRequest request = API__LIST_FUNCTIONS_REQUEST__INIT;
    if (!query_begin_with_file(invocation, &query, err) ||
        !query_limit(&query, config->limit, ROWS, &request.limit, err))
        return false;
    Api__View view = query_view(&config->view);
    request.selection = &query.selection;
    request.view = &view;
    request.sort = strcmp(config->sort, "total") ? API__SORT__SORT_SELF : API__SORT__SORT_TOTAL;
    request.search = query_text(config->search);
    const Api__ListFunctionsResponse *response =
        query_call(&query, &request.base, &api__list_functions_response__descriptor, err);
    if (!response)
        return false;
    if (query.json) {
        json_out_open(&query.out, NULL, '{');
        json_out_integer(&query.out, "total", response->summary->total);
        show_functions_json(&query.out, response->functions, response->n_functions);
        buffer_byte(&query.out, '}');
    } else if (!response->summary->no_match) {
        put_text(&query, config->view.group, response);
    }
    return query_end(&query, response->summary, response->stats, err);
}

const struct command top_command = {
    .name = "top",
    .summary = "Show the functions that cost the most.",
    .examples = "flarestack top --service shop\n"
                "flarestack top --service shop --type heap --from now-1d --group package\n"
                "flarestack top cpu.pb.gz --sort total",
    QUERY_COMMAND("[FILE]", 1),
};
