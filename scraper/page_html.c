/* The targets page. It has no scripts, and all that comes from outside goes through put_text(). */
#include <inttypes.h>

#include "common/base/units.h"
#include "common/net/text.h"
#include "scraper/page.h"

#define ROWS_PER_JOB 100 /* Ten times that when one job is chosen. */

static const char *const state_names[] = {
    [ROW_DOWN] = "down", [ROW_UNKNOWN] = "waiting", [ROW_UP] = "up", [ROW_DROPPED] = "dropped"};

static const char head[] =
    "<!doctype html><html lang=en><meta charset=utf-8><title>Targets - Flarestack</title>"
    "<meta name=viewport content='width=device-width,initial-scale=1'><style>"
    ":root{color-scheme:light dark;--bad:#b3261e;--good:#146c2e;--link:#0b57d0}"
    "@media(prefers-color-scheme:dark){:root{--bad:#ff8a80;--good:#6dd58c;--link:#a8c7fa}}"
    "body{font:14px/1.45 system-ui,sans-serif;max-width:90rem;margin:0 auto;padding:1rem 1.5rem}"
    "h1{font-size:1.4rem}h2{font-size:1.1rem;margin:2rem 0 .3rem}a{color:var(--link)}"
    "nav a{margin-right:1rem}a[aria-current]{color:inherit;font-weight:600;text-decoration:none}"
    "table{border-collapse:collapse;width:100%}p{margin:.3rem 0}"
    "th,td{text-align:left;vertical-align:top;padding:.4rem .8rem .4rem 0;"
    "border-bottom:1px solid #8884}td:first-child,.time{white-space:nowrap}"
    "code{font:12px ui-monospace,monospace;overflow-wrap:anywhere}"
    ".label{background:#8882;border-radius:3px;padding:1px 4px;margin:1px 3px 1px 0;"
    "display:inline-block}.down{color:var(--bad)}.up{color:var(--good)}"
    "summary{cursor:pointer}</style><main><h1>Targets</h1>";

struct view {
    struct buffer out;
    struct page *page;
    struct bytes job;   /* Empty for all. */
    struct bytes state; /* Empty for all but the dropped. */
};

static void put_bytes(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\'' || c < ' ')
            buffer_printf(out, "&#%d;", c);
        else
            buffer_byte(out, c);
    }
}

static void put_text(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_text(out, before);
    put_bytes(out, bytes_of(text));
    buffer_text(out, after);
}

static void put_labels(struct buffer *out, struct labels labels)
{
    for (size_t i = 0; i < labels.count; i++) {
        buffer_text(out, "<code class=label>");
        put_bytes(out, labels.items[i].name);
        buffer_byte(out, '=');
        put_bytes(out, labels.items[i].value);
        buffer_text(out, "</code>");
    }
}

static void put_row(struct view *view, const struct row *row)
{
    struct buffer *out = &view->out;
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct row_text text;
    if (!page_describe(view->page, &scratch, row, &text)) {
        out->failed = true;
        return;
    }
    const struct target *target = row->claim.target;
    const char *state = state_names[row->state];
    buffer_printf(out, "<tr><td class=%s><b>%s</b><td><code>", state, state);
    put_bytes(out, target ? bytes_of(text.url) : labels_get(text.before, LABEL_ADDRESS));
    put_text(out, "</code> ", target ? "" : row->profile->name, "");
    if (*text.error)
        put_text(out, "<p class=down>", text.error, "</p>");
    if (*text.hint)
        put_text(out, "<p>", text.hint, "</p>");
    buffer_text(out, "<td>");
    put_labels(out, text.after);
    buffer_text(out, "<details><summary>Before relabeling</summary>");
    put_labels(out, text.before);
    buffer_text(out, "</details><td class=time>");
    if (target && target->scraped_ns)
        buffer_printf(out, "%s ago<br>took %s",
                      DURATION_TEXT(MAX(clock_now_ns() - target->scraped_ns, 0)),
                      DURATION_TEXT(target->took_ns));
}

static void put_job(struct view *view, const struct row *rows, size_t count)
{
    struct buffer *out = &view->out;
    struct bytes name = bytes_of(rows->job->name);
    size_t counts[ROW_STATES] = {0};
    for (size_t i = 0; i < count; i++)
        counts[rows[i].state]++;
    put_text(out, "<h2>", rows->job->name, "</h2><nav>");
    for (size_t state = 0; state < ROW_STATES; state++) {
        if (!counts[state])
            continue;
        buffer_text(out, "<a href='?job=");
        url_put_escaped(out, name);
        buffer_printf(out, "&amp;state=%s'%s>%zu %s</a>", state_names[state],
                      text_is(view->state, state_names[state]) ? " aria-current=page" : "",
                      counts[state], state_names[state]);
    }
    buffer_text(out, "</nav>");

    size_t room = view->job.size ? 10 * ROWS_PER_JOB : ROWS_PER_JOB;
    size_t matching = 0;
    for (const struct row *row = rows; row < rows + count; row++) {
        if (view->state.size ? !text_is(view->state, state_names[row->state])
                             : row->state == ROW_DROPPED)
            continue;
        if (matching++ == 0)
            buffer_text(out, "<table><tr><th>State<th>Endpoint<th>Labels<th>Last scrape");
        if (matching <= room)
            put_row(view, row);
    }
    buffer_text(out, matching ? "</table>" : "");
    if (matching > room)
        buffer_printf(out, "<p>%zu more are in <a href=api/targets>the API</a>.</p>",
                      matching - room);
}

static void put_troubles(struct view *view)
{
    struct buffer *out = &view->out;
    if (view->page->reload_error->code)
        put_text(out, "<p class=down>The old configuration is still in use: ",
                 view->page->reload_error->message, "</p>");
    KEYED_EACH(struct source, source, &view->page->roster->sources) {
        if (source->error) {
            put_text(out, "<p class=down>Discovery for job ", source->job->name, " fails: ");
            put_text(out, "", source->error, "</p>");
        }
    }
    struct export_status *queues;
    size_t count;
    out->failed |= !exporter_status(view->page->exporter, out->arena, &queues, &count);
    for (size_t i = 0; i < count; i++) {
        const struct export_status *queue = &queues[i];
        put_text(out, *queue->tenant ? "<p>Profiles of tenant " : "<p>Profiles", queue->tenant, "");
        buffer_printf(out, ": %" PRIu64 " sent, %zu waiting, %" PRIu64 " dropped. ",
                      queue->sent_profiles, queue->queued_profiles, queue->dropped_profiles);
        put_text(out, "<span class=down>", queue->last_error, "</span></p>");
    }
}

void page_html_handle(struct request *request)
{
    struct view view = {{request->arena},
                        request->state,
                        request_param(request, "job"),
                        request_param(request, "state")};
    struct buffer *out = &view.out;
    buffer_text(out, head);
    if (view.job.size || view.state.size)
        buffer_text(out, "<p><a href=targets>All jobs</a></p>");
    put_troubles(&view);
    page_rows rows = {0};
    out->failed |= !page_list(view.page, request->arena, &rows);
    if (!rows.count)
        buffer_text(out, "<p>No job has found a target yet.</p>");
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        const struct job *job = rows.items[first].job;
        while (end < rows.count && rows.items[end].job == job)
            end++;
        if (!view.job.size || bytes_equal(view.job, bytes_of(job->name)))
            put_job(&view, rows.items + first, end - first);
    }
    buffer_text(out, "</main>\n");
    page_reply(request, "text/html; charset=utf-8", out);
}
