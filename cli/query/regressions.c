/* `flarestack regressions`: what got costlier in a service, and when. */
#include "cli/query/findings.h"
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/base/percent.h"

#define EXIT_USAGE 2

struct config {
    const char *version_label;
    const char *min_increase;
    bool stored;
    struct requests_config requests;
};

static const struct flag flags[] = {
    {"version-label", FLAG_STRING(struct config, version_label), NULL,
     "The label that holds the version, in place of the server's --version-labels.", "NAME"},
    {"min-increase", FLAG_STRING(struct config, min_increase), NULL,
     "Report nothing smaller, in place of the server's --regression-min-increase.", "PERCENT"},
    {"stored", FLAG_BOOL(struct config, stored), NULL,
     "List what the background pass has found, in any service unless one is named."},
    REQUESTS_FLAGS(struct config),
};

static void put_line(struct query *query, const char *indent, const char *text)
{
    buffer_text(&query->out, indent);
    terminal_put_text(&query->out, bytes_of(text));
    buffer_byte(&query->out, '\n');
}

static void put_findings(struct query *query, Api__Finding *const *findings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Api__Finding *f = findings[i];
        put_line(query, "", f->message);
        if (f->n_path)
            buffer_printf(&query->out, "  from %.2f%% to %.2f%% of the total, at ",
                          100 * f->base_share, 100 * f->head_share);
        for (size_t k = 0; k < f->n_path; k++) {
            buffer_text(&query->out, k ? " > " : "");
            terminal_put_text(&query->out, bytes_of(f->path[k]));
        }
        buffer_text(&query->out, f->n_path ? "\n\n" : "\n");
    }
}

static void put_comparison(struct query *query, const Api__Comparison *c)
{
    struct buffer title = {.arena = query->arena};
    buffer_text(&title, c->type ? c->type->name : "");
    if (*c->head->version && strcmp(c->head->version, c->baseline->version) != 0)
        buffer_printf(&title, ", %s after %s: ", c->head->version, c->baseline->version);
    else
        buffer_printf(&title,
                      ", from %s UTC: ", show_time(query, c->head->selection->from_ns, false));
    if (c->verdict == API__VERDICT__VERDICT_TOO_LITTLE_DATA)
        buffer_text(&title, "too little data: ");
    query->out.failed |= title.failed;
    terminal_put_text(&query->out, buffer_bytes(&title));
    put_line(query, "", findings_describe(query, c));
    for (size_t i = 0; i < c->n_notes; i++)
        put_line(query, "  ", c->notes[i]);
}

static void put_text(struct query *query, const Api__FindRegressionsResponse *response)
{
    bool could_tell = false;
    for (size_t i = 0; i < response->n_comparisons; i++)
        could_tell |= response->comparisons[i]->verdict != API__VERDICT__VERDICT_TOO_LITTLE_DATA;
    put_findings(query, response->regressions, response->n_regressions);
    if (!response->n_regressions)
        buffer_text(&query->out,
                    could_tell ? "No regressions.\n\n" : "There is too little data to tell.\n\n");
    for (size_t i = 0; i < response->n_comparisons; i++)
        put_comparison(query, response->comparisons[i]);
    for (size_t i = 0; i < response->n_notes; i++)
        put_line(query, "", response->notes[i]);
}

static void put_json(struct buffer *out, const Api__FindRegressionsResponse *response)
{
    json_out_open(out, NULL, '{');
    findings_json(out, response->regressions, response->n_regressions);
    json_out_open(out, "comparisons", '[');
    for (size_t i = 0; i < response->n_comparisons; i++)
        findings_comparison_json(out, NULL, response->comparisons[i]);
    buffer_byte(out, ']');
    json_out_texts(out, "notes", response->notes, response->n_notes);
    buffer_byte(out, '}');
}

static bool list_stored(struct query *query, struct err *err)
{
    Api__ListFindingsRequest request = API__LIST_FINDINGS_REQUEST__INIT;
    request.service = query->selection.service;
    request.from_ns = query->from_given ? query->selection.from_ns : 0;
    request.to_ns = query->selection.to_ns;
    request.limit = UINT32_MAX;
    const Api__ListFindingsResponse *response =
        query_call(query, &request.base, &api__list_findings_response__descriptor, err);
    if (!response)
        return false;
    if (query->json) {
        json_out_open(&query->out, NULL, '{');
        findings_json(&query->out, response->findings, response->n_findings);
        buffer_byte(&query->out, '}');
    } else if (response->n_findings) {
        put_findings(query, response->findings, response->n_findings);
    } else {
        buffer_text(&query->out, response->enabled ? "The background pass has found nothing.\n"
                                                   : "The server's --regression-interval is 0.\n");
    }
    return query_end(query, NULL, NULL, err);
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__FindRegressionsRequest request = API__FIND_REGRESSIONS_REQUEST__INIT;
    Api__Requests requests = findings_requests(&config->requests);
    if (!query_begin(invocation, &query, err))
        return false;
    if (config->stored)
        return list_stored(&query, err);
    if (config->min_increase && !percent_parse(config->min_increase, &request.min_increase, err)) {
        invocation->exit_status = EXIT_USAGE;
        return err_wrap(err, "--min-increase");
    }
    if (!query.from_given)
        query.selection.from_ns = MAX(query.selection.to_ns - NS_PER_DAY, 0);
    request.selection = &query.selection;
    request.version_label = query_text(config->version_label);
    request.requests = &requests;
    const Api__FindRegressionsResponse *response =
        query_call(&query, &request.base, &api__find_regressions_response__descriptor, err);
    if (!response || !findings_check(response->comparisons, response->n_comparisons, err))
        return false;
    if (query.json)
        put_json(&query.out, response);
    else
        put_text(&query, response);
    return query_end(&query, NULL, NULL, err);
}

const struct command regressions_command = {
    .name = "regressions",
    .summary = "Find what got costlier in a service, over the last day unless --from is given.",
    .examples = "flarestack regressions --service shop\n"
                "flarestack regressions --service shop --from now-7d --output json\n"
                "flarestack regressions --stored",
    QUERY_COMMAND(NULL, 0),
};
