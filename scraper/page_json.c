/* Parca's answer to GET /api/targets, with some members of our own. */
#include <inttypes.h>

#include "common/net/text.h"
#include "scraper/page.h"

static void put_text(struct buffer *out, const char *before, const char *text)
{
    buffer_text(out, before);
    json_put_string(out, bytes_of(text));
}

static void put_labels(struct buffer *out, const char *key, struct labels labels)
{
    buffer_printf(out, "\"%s\":{\"labels\":[", key);
    for (size_t i = 0; i < labels.count; i++) {
        buffer_text(out, i ? ",{\"name\":" : "{\"name\":");
        json_put_string(out, labels.items[i].name);
        buffer_text(out, ",\"value\":");
        json_put_string(out, labels.items[i].value);
        buffer_byte(out, '}');
    }
    buffer_text(out, "]},");
}

static void put_row(struct buffer *out, const struct page *page, const struct row *row)
{
    static const char *const healths[] = {[ROW_DOWN] = "HEALTH_BAD",
                                          [ROW_UNKNOWN] = "HEALTH_UNKNOWN_UNSPECIFIED",
                                          [ROW_UP] = "HEALTH_GOOD",
                                          [ROW_DROPPED] = "HEALTH_UNKNOWN_UNSPECIFIED"};
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct row_text text;
    if (!page_describe(page, &scratch, row, &text)) {
        out->failed = true;
        return;
    }
    buffer_byte(out, '{');
    put_labels(out, "discoveredLabels", text.before);
    put_labels(out, "labels", text.after);
    put_text(out, "\"url\":", text.url);
    put_text(out, ",\"health\":", healths[row->state]);
    put_text(out, ",\"lastError\":", text.error);
    put_text(out, ",\"hint\":", text.hint);
    const struct target *target = row->claim.target;
    if (target && target->scraped_ns) {
        char time[CLOCK_TEXT_BYTES];
        put_text(out, ",\"lastScrape\":", clock_format(target->scraped_ns, time));
        buffer_printf(out, ",\"lastScrapeDuration\":\"%.3fs\"",
                      (double)target->took_ns / NS_PER_SECOND);
    }
    buffer_byte(out, '}');
}

static void put_targets(struct buffer *out, struct page *page, bool active, bool dropped)
{
    page_rows rows = {0};
    out->failed |= !page_list(page, out->arena, &rows);
    const struct job *job = NULL;
    buffer_text(out, "\"targets\":{");
    VEC_EACH(row, &rows) {
        if (out->failed || !(row->state == ROW_DROPPED ? dropped : active))
            continue;
        if (row->job != job) {
            put_text(out, job ? "]}," : "", row->job->name);
            buffer_text(out, ":{\"targets\":[");
        } else {
            buffer_byte(out, ',');
        }
        job = row->job;
        put_row(out, page, row);
    }
    buffer_text(out, job ? "]}}" : "}");
}

static void put_troubles(struct buffer *out, const struct page *page)
{
    put_text(out, ",\"configError\":", page->reload_error->message);
    buffer_text(out, ",\"discoveryErrors\":[");
    const char *opening = "{\"job\":";
    KEYED_EACH(struct source, source, &page->roster->sources) {
        if (!source->error)
            continue;
        put_text(out, opening, source->job->name);
        put_text(out, ",\"kind\":", source->kind->key);
        put_text(out, ",\"error\":", source->error);
        buffer_byte(out, '}');
        opening = ",{\"job\":";
    }
    buffer_byte(out, ']');
}

static void put_queues(struct buffer *out, const struct page *page)
{
    struct export_status *queues;
    size_t count;
    out->failed |= !exporter_status(page->exporter, out->arena, &queues, &count);
    buffer_text(out, ",\"queues\":[");
    for (size_t i = 0; i < count; i++) {
        put_text(out, i ? ",{\"tenant\":" : "{\"tenant\":", queues[i].tenant);
        put_text(out, ",\"lastError\":", queues[i].last_error);
        buffer_printf(
            out,
            ",\"queuedProfiles\":\"%zu\",\"queuedBytes\":\"%zu\",\"sentProfiles\":\"%" PRIu64
            "\",\"droppedProfiles\":\"%" PRIu64 "\"}",
            queues[i].queued_profiles, queues[i].queued_bytes, queues[i].sent_profiles,
            queues[i].dropped_profiles);
    }
    buffer_byte(out, ']');
}

void page_json_handle(struct request *request)
{
    struct bytes state = request_param(request, "state");
    bool active = text_is(state, "STATE_ACTIVE") || text_is(state, "1");
    bool dropped = text_is(state, "STATE_DROPPED") || text_is(state, "2");
    bool any = !state.size || text_is(state, "STATE_ANY_UNSPECIFIED") || text_is(state, "0");
    if (!active && !dropped && !any) {
        request_fail(request, &(struct err){ERR_INVALID, "state is STATE_ACTIVE or STATE_DROPPED"});
        return;
    }
    struct buffer out = {request->arena};
    buffer_byte(&out, '{');
    put_targets(&out, request->state, active || any, dropped || any);
    put_troubles(&out, request->state);
    put_queues(&out, request->state);
    buffer_text(&out, "}\n");
    page_reply(request, "application/json", &out);
}
