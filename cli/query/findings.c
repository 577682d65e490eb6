#include "cli/query/findings.h"

#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/profile/amount.h"

Api__Requests findings_requests(const struct requests_config *config)
{
    Api__Requests requests = API__REQUESTS__INIT;
    requests.counter = query_text(config->counter);
    requests.base_count = config->base_count;
    requests.head_count = config->head_count;
    return requests;
}

bool findings_check(Api__Comparison *const *comparisons, size_t count, struct err *err)
{
    for (size_t i = 0; i < count; i++) {
        const Api__Comparison *c = comparisons[i];
        if (!c->baseline || !c->head || !c->baseline->selection || !c->head->selection)
            return err_set(err, ERR_INVALID,
                           "the answer lacks a side; is --url a Flarestack server?");
    }
    return true;
}

const char *findings_verdict(Api__Verdict verdict)
{
    if (verdict == API__VERDICT__VERDICT_PASS)
        return "pass";
    return verdict == API__VERDICT__VERDICT_REGRESSION ? "regression" : "too_little_data";
}

static void put_interval(struct buffer *out, const char *key, double value, double low, double high)
{
    char name[64];
    json_out_number(out, key, value);
    snprintf(name, sizeof name, "%s_low", key);
    json_out_number(out, name, low);
    snprintf(name, sizeof name, "%s_high", key);
    json_out_number(out, name, high);
}

static void put_finding(struct buffer *out, const Api__Finding *f)
{
    json_out_open(out, NULL, '{');
    json_out_text(out, "function", f->function);
    json_out_texts(out, "path", f->path, f->n_path);
    json_out_text(out, "id", f->id);
    json_out_text(out, "service", f->service);
    show_type_json(out, f->type);
    json_out_text(out, "base_version", f->base_version);
    json_out_text(out, "version", f->version);
    json_out_integer(out, "time_ns", f->time_ns);
    json_out_number(out, "base_share", f->base_share);
    json_out_number(out, "head_share", f->head_share);
    put_interval(out, "increase", f->increase, f->increase_low, f->increase_high);
    if (f->rate > 0)
        put_interval(out, f->type && amount_is_cpu(f->type->id) ? "cores" : "rate", f->rate,
                     f->rate_low, f->rate_high);
    if (f->per_request > 0)
        put_interval(out, "per_request", f->per_request, f->per_request_low, f->per_request_high);
    json_out_number(out, "q_value", f->q_value);
    json_out_text(out, "message", f->message);
    buffer_byte(out, '}');
}

void findings_json(struct buffer *out, Api__Finding *const *findings, size_t count)
{
    json_out_open(out, "regressions", '[');
    for (size_t i = 0; i < count; i++)
        put_finding(out, findings[i]);
    buffer_byte(out, ']');
}

static void put_side(struct buffer *out, const char *key, const Api__ComparedSide *side)
{
    json_out_open(out, key, '{');
    json_out_text(out, "version", side->version);
    json_out_integer(out, "from_ns", side->selection->from_ns);
    json_out_integer(out, "to_ns", side->selection->to_ns);
    json_out_integer(out, "total", side->total);
    json_out_integer(out, "pods", side->pods);
    json_out_integer(out, "windows", side->windows);
    if (side->requests > 0)
        json_out_number(out, "requests", side->requests);
    buffer_byte(out, '}');
}

void findings_comparison_json(struct buffer *out, const char *key, const Api__Comparison *c)
{
    json_out_open(out, key, '{');
    show_type_json(out, c->type);
    json_out_text(out, "verdict", findings_verdict(c->verdict));
    put_side(out, "base", c->baseline);
    put_side(out, "head", c->head);
    json_out_number(out, "detectable", c->detectable);
    json_out_integer(out, "functions", c->functions);
    if (c->head->requests > 0)
        put_interval(out, "per_request_change", c->per_request_change, c->per_request_change_low,
                     c->per_request_change_high);
    json_out_texts(out, "notes", c->notes, c->n_notes);
    buffer_byte(out, '}');
}

const char *findings_rate(struct query *query, const Api__Finding *f)
{
    char *text = arena_alloc(query->arena, AMOUNT_TEXT_BYTES);
    query->out.failed |= !text;
    return text && f->type && f->rate > 0
               ? amount_format_rate(f->rate, f->type->unit, amount_is_cpu(f->type->id), text)
               : "";
}

static void describe_side(struct buffer *out, const Api__ComparedSide *side, const char *unit)
{
    buffer_text(out, AMOUNT_TEXT(side->total, unit));
    if (side->pods > 1)
        buffer_printf(out, " on %u pods", side->pods);
    if (side->requests > 0)
        buffer_printf(out, " for %s requests", AMOUNT_TEXT(side->requests, "count"));
}

const char *findings_describe(struct query *query, const Api__Comparison *c)
{
    struct buffer text = {.arena = query->arena};
    describe_side(&text, c->head, show_unit(c->type));
    buffer_text(&text, " against ");
    describe_side(&text, c->baseline, show_unit(c->type));
    if (c->detectable > 0)
        buffer_printf(&text, ", which can show an increase of %.2f%%.", 100 * c->detectable);
    else
        buffer_text(&text, ", which can show no increase of any size.");
    if (c->head->requests > 0 && c->per_request_change_high > c->per_request_change_low)
        buffer_printf(&text, " The cost of a request changed by %+.1f%% (%+.1f%% to %+.1f%%).",
                      100 * c->per_request_change, 100 * c->per_request_change_low,
                      100 * c->per_request_change_high);
    buffer_byte(&text, '\0');
    query->out.failed |= text.failed;
    return text.failed ? "" : (const char *)text.data;
}
