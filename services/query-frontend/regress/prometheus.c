#include "services/query-frontend/regress/prometheus.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "common/formats/json.h"

#define SERVICE BYTES("$service")
#define VERSION BYTES("$version")

/* In one pass, so that what is filled in is not looked at again. */
static void fill_in(struct bytes text, struct bytes service, struct bytes version,
                    struct buffer *out)
{
    for (size_t at = 0; at < text.size;) {
        struct bytes rest = bytes_slice(text, at, text.size);
        bool is_service = bytes_has_prefix(rest, SERVICE);
        if (is_service || bytes_has_prefix(rest, VERSION)) {
            buffer_append(out, is_service ? service : version);
            at += is_service ? SERVICE.size : VERSION.size;
        } else {
            buffer_byte(out, text.data[at++]);
        }
    }
}

bool prometheus_counter(struct arena *arena, const char *text, struct bytes service,
                        struct bytes version, struct selector *out, struct err *err)
{
    struct selector written;
    if (!selector_parse(arena, bytes_of(text), &written, err))
        return false;
    *out = (struct selector){0};
    bool is_named = false;
    for (const struct matcher *m = written.matchers; m && m < written.matchers + written.count;
         m++) {
        bool has_version = bytes_find(m->value, VERSION) != SIZE_MAX;
        bool has_service = bytes_find(m->value, SERVICE) != SIZE_MAX;
        if (m->regex && (has_version || has_service))
            return err_set(err, ERR_INVALID, "$service and $version cannot be in an expression");
        if (has_service && !service.size)
            return err_set(err, ERR_INVALID, "the counter has $service, but no service is named");
        is_named |= m->op == MATCH_EQUAL && bytes_equal(m->name, BYTES("__name__"));
        struct buffer filled = {.arena = arena};
        struct bytes value;
        fill_in(m->value, service, version, &filled);
        if ((!has_version || version.size) &&
            (!buffer_finish(&filled, &value, err) ||
             !selector_add(arena, out, m->name, m->op, value, err)))
            return false;
    }
    return is_named ||
           err_set(err, ERR_INVALID, "a counter needs a name, as in requests_total{job=\"shop\"}");
}

static long long length_ms(struct counter_windows windows)
{
    return MAX(windows.length_ns / NS_PER_MS, 1);
}

static long long end_ms(struct counter_windows windows, uint32_t window)
{
    return windows.from_ns / NS_PER_MS + (window + 1) * length_ms(windows);
}

void prometheus_form(struct selector counter, struct counter_windows windows, struct buffer *out)
{
    struct buffer query = {.arena = out->arena};
    buffer_text(&query, "sum(increase(");
    selector_print(&query, counter);
    buffer_printf(&query, "[%lldms]))", length_ms(windows));
    out->failed |= query.failed;
    buffer_text(out, "query=");
    for (size_t i = 0; i < query.size; i++)
        buffer_printf(out, isalnum(query.data[i]) ? "%c" : "%%%02X", query.data[i]);
    long long start = end_ms(windows, 0), end = end_ms(windows, windows.count - 1);
    buffer_printf(out, "&start=%lld.%03lld&end=%lld.%03lld&step=%lldms", start / 1000, start % 1000,
                  end / 1000, end % 1000, length_ms(windows));
}

static double number_of(struct bytes text)
{
    char copy[64] = "", *end;
    if (!text.size || text.size >= sizeof copy)
        return NAN;
    memcpy(copy, text.data, text.size);
    double value = strtod(copy, &end);
    return end == copy + text.size ? value : NAN;
}

/* [1700000000.5, "12.5"] */
static void read_point(struct json *json, struct counter_windows windows, double *increases)
{
    json_enter_array(json);
    double time_s = json_next_item(json) ? number_of(json_number(json)) : NAN;
    double value = json_next_item(json) ? number_of(json_text(json)) : NAN;
    if (json_next_item(json) || isnan(time_s))
        json_fail(json, "a point is not a time and a value");
    double window =
        round((time_s * 1000 - (double)end_ms(windows, 0)) / (double)length_ms(windows));
    if (window >= 0 && window < windows.count && value > 0 && value < 1e18)
        increases[(uint32_t)window] += value;
}

static void read_result(struct json *json, struct counter_windows windows, double *increases)
{
    struct bytes key;
    for (json_enter_array(json); json_next_item(json);) {
        for (json_enter_object(json); json_next_member(json, &key);) {
            if (!bytes_equal(key, BYTES("values"))) {
                json_skip(json);
                continue;
            }
            for (json_enter_array(json); json_next_item(json);)
                read_point(json, windows, increases);
        }
    }
}

bool prometheus_read(struct arena *arena, struct bytes answer, struct counter_windows windows,
                     double *increases, struct err *err)
{
    struct json json = json_of(answer, arena, err);
    struct bytes key;
    bool succeeded = false;
    memset(increases, 0, windows.count * sizeof *increases);
    for (json_enter_object(&json); json_next_member(&json, &key);) {
        if (bytes_equal(key, BYTES("status"))) {
            succeeded = bytes_equal(json_text(&json), BYTES("success"));
        } else if (bytes_equal(key, BYTES("data"))) {
            for (json_enter_object(&json); json_next_member(&json, &key);)
                if (bytes_equal(key, BYTES("result")))
                    read_result(&json, windows, increases);
                else
                    json_skip(&json);
        } else {
            json_skip(&json);
        }
    }
    return json_finish(&json) &&
           (succeeded || err_set(err, ERR_INVALID, "the answer does not report success"));
}
