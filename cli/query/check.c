/* `flarestack check`: a gate for CI. Its exit status is the verdict, and its text is Markdown. */
#include <sys/stat.h>

#include "cli/query/findings.h"
#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/base/percent.h"
#include "common/profile/amount.h"
#include "common/profile/selector.h"

enum {
    EXIT_PASS,
    EXIT_REGRESSION,
    EXIT_ERROR,
    EXIT_TOO_LITTLE_DATA
};

#define PATH_FRAMES 4

struct config {
    const char *base;
    const char *head;
    const char *max_increase;
    const char *version_label;
    struct requests_config requests;
};

static const struct flag flags[] = {
    {"base", FLAG_STRING(struct config, base), NULL,
     "What to compare with: a file, a selector in braces, or a version of --service.", "WHAT",
     .required = true},
    {"head", FLAG_STRING(struct config, head), NULL, "What to check, in the same way.", "WHAT",
     .required = true},
    {"max-increase", FLAG_STRING(struct config, max_increase), "2%",
     "Fail if regressions add more than this share of the cost.", "PERCENT"},
    {"version-label", FLAG_STRING(struct config, version_label), NULL,
     "The label that holds the version, in place of the server's --version-labels.", "NAME"},
    REQUESTS_FLAGS(struct config),
};

static bool looks_like_file(const char *word)
{
    static const char *const endings[] = {".gz",   ".pb",  ".pprof", ".prof",     ".folded",
                                          ".json", ".jfr", ".txt",   ".collapsed"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (bytes_has_suffix(bytes_of(word), bytes_of(endings[i])))
            return true;
    struct stat status;
    return strcmp(word, "-") == 0 || word[0] == '/' || word[0] == '.' ||
           (stat(word, &status) == 0 && !S_ISDIR(status.st_mode));
}

static bool add_selector(struct query *query, const char *word, Api__Selection *selection,
                         struct err *err)
{
    struct selector shared = {0}, own, both;
    struct buffer text = {.arena = query->arena};
    struct bytes printed;
    if ((*selection->selector &&
         !selector_parse(query->arena, bytes_of(selection->selector), &shared, err)) ||
        !selector_parse(query->arena, bytes_of(word), &own, err) ||
        !selector_and(query->arena, shared, own, &both, err))
        return false;
    selector_print(&text, both);
    buffer_byte(&text, '\0');
    if (!buffer_finish(&text, &printed, err))
        return false;
    selection->selector = (char *)printed.data;
    return true;
}

static bool select_side(struct query *query, const char *word, Api__Selection *selection,
                        char **version, struct err *err)
{
    *selection = query->selection;
    if (!*word)
        return err_set(err, ERR_INVALID, "it is empty");
    if (word[strlen(word) - 1] == '}')
        return add_selector(query, word, selection, err);
    if ((*selection->service || *selection->selector) && !looks_like_file(word)) {
        *version = query_text(word);
        return true;
    }
    return query_select_file(query, word, selection, err);
}

/* Names are anybody's text, and the summary is shown as a page. */
static void put_escaped(struct query *query, const char *text)
{
    struct buffer safe = {.arena = query->arena};
    terminal_put_text(&safe, bytes_of(text));
    query->out.failed |= safe.failed;
    for (size_t i = 0; i < safe.size; i++) {
        bool begins_link =
            i + 1 < safe.size &&
            ((safe.data[i] == ':' && safe.data[i + 1] == '/') ||
             (safe.data[i] == '.' && i >= 3 && memcmp(safe.data + i - 3, "www", 3) == 0));
        if (begins_link || strchr("\\`*_[]<>|&~#@!$", safe.data[i]))
            buffer_byte(&query->out, '\\');
        buffer_byte(&query->out, safe.data[i]);
    }
}

/* Inside a code span only its own mark, and in a table the bar, mean anything. */
static void put_code(struct query *query, const char *text)
{
    struct buffer safe = {.arena = query->arena};
    terminal_put_text(&safe, bytes_of(text));
    query->out.failed |= safe.failed;
    buffer_byte(&query->out, '`');
    for (size_t i = 0; i < safe.size; i++) {
        bool escapes_bar = safe.data[i] == '\\' && i + 1 < safe.size && safe.data[i + 1] == '|';
        buffer_text(&query->out, safe.data[i] == '|' ? "\\" : "");
        buffer_byte(&query->out, safe.data[i] == '`' ? '\'' : escapes_bar ? '/' : safe.data[i]);
    }
    buffer_byte(&query->out, '`');
}

static void put_row(struct query *query, const Api__Finding *f)
{
    struct buffer *out = &query->out;
    buffer_text(out, "| ");
    put_code(query, f->function);
    buffer_printf(out, " | +%.2f%% | %+.2f%% to %+.2f%% | %.2f%% → %.2f%% | %s", 100 * f->increase,
                  100 * f->increase_low, 100 * f->increase_high, 100 * f->base_share,
                  100 * f->head_share, findings_rate(query, f));
    if (f->per_request > 0)
        buffer_printf(out, "%s%s a request", f->rate > 0 ? ", " : "",
                      AMOUNT_TEXT(f->per_request, show_unit(f->type)));
    buffer_text(out, " | ");
    for (size_t i = 1; i < f->n_path && i <= PATH_FRAMES; i++) {
        buffer_text(out, i > 1 ? " ← " : "");
        put_code(query, f->path[f->n_path - 1 - i]);
    }
    buffer_text(out, " |\n");
}

static void put_markdown(struct query *query, const struct config *config,
                         const Api__CheckResponse *response)
{
    struct buffer *out = &query->out;
    const char *title = response->verdict == API__VERDICT__VERDICT_PASS         ? "passed"
                        : response->verdict == API__VERDICT__VERDICT_REGRESSION ? "regression"
                                                                                : "too little data";
    buffer_printf(out, "## Flarestack check: %s\n\n", title);
    put_escaped(query, response->message);
    buffer_text(out, "\n\n");
    if (response->n_regressions)
        buffer_text(out, "| Function | Increase | 95% interval | Share | Added cost | Called by |\n"
                         "|---|--:|--:|--:|--:|---|\n");
    for (size_t i = 0; i < response->n_regressions; i++)
        put_row(query, response->regressions[i]);
    buffer_text(out, response->n_regressions ? "\n" : "");
    put_code(query, config->head);
    buffer_text(out, " after ");
    put_code(query, config->base);
    buffer_printf(out, ": %s\n", findings_describe(query, response->comparison));
    for (size_t i = 0; i < response->comparison->n_notes; i++) {
        buffer_text(out, i ? "- " : "\n- ");
        put_escaped(query, response->comparison->notes[i]);
        buffer_byte(out, '\n');
    }
}

static void put_json(struct buffer *out, const Api__CheckResponse *response)
{
    json_out_open(out, NULL, '{');
    json_out_text(out, "verdict", findings_verdict(response->verdict));
    json_out_text(out, "message", response->message);
    findings_json(out, response->regressions, response->n_regressions);
    findings_comparison_json(out, "comparison", response->comparison);
    buffer_byte(out, '}');
}

static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct query query;
    Api__Selection base, head;
    Api__Requests requests = findings_requests(&config->requests);
    Api__CheckRequest request = API__CHECK_REQUEST__INIT;
    invocation->exit_status = EXIT_ERROR;
    if (!query_begin(invocation, &query, err))
        return false;
    if (!percent_parse(config->max_increase, &request.max_increase, err))
        return err_wrap(err, "--max-increase");
    if (!query.from_given)
        query.selection.from_ns = MAX(query.selection.to_ns - NS_PER_DAY, 0);
    if (!select_side(&query, config->base, &base, &request.base_version, err))
        return err_wrap(err, "--base");
    if (!select_side(&query, config->head, &head, &request.head_version, err))
        return err_wrap(err, "--head");
    query.local = base.file.len && head.file.len;
    /* Beside stored profiles, the flags that pick a service are not the file's. */
    Api__Selection *file = base.file.len ? &base : &head;
    if (file->file.len && !query.local)
        file->service = file->selector = "";
    request.baseline = &base;
    request.head = &head;
    request.requests = &requests;
    request.version_label = query_text(config->version_label);
    const Api__CheckResponse *response =
        query_call(&query, &request.base, &api__check_response__descriptor, err);
    if (!response || !findings_check(&response->comparison, 1, err))
        return false;
    if (query.json)
        put_json(&query.out, response);
    else
        put_markdown(&query, config, response);
    if (!query_end(&query, NULL, NULL, err))
        return false;
    if (ferror(stdout))
        return err_set(err, ERR_IO, "cannot write the summary");
    invocation->exit_status = response->verdict == API__VERDICT__VERDICT_PASS ? EXIT_PASS
                              : response->verdict == API__VERDICT__VERDICT_REGRESSION
                                  ? EXIT_REGRESSION
                                  : EXIT_TOO_LITTLE_DATA;
    return true;
}

const struct command check_command = {
    .name = "check",
    .summary = "Gate a release or a file: exit 0 passes, 1 is a regression, 2 an error, 3 too "
               "little data.",
    .examples = "flarestack check --service shop --base 1.4.0 --head 1.5.0 --max-increase 2%\n"
                "flarestack check --base main.pb.gz --head branch.pb.gz >>summary.md",
    QUERY_COMMAND(NULL, 0),
};
