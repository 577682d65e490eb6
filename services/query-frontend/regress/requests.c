#include "services/query-frontend/regress/requests.h"

#include <math.h>

#include "common/profile/grid.h"
#include "services/query-frontend/regress/outbound.h"
#include "services/query-frontend/regress/prometheus.h"
#include "services/query-frontend/regress/regress.h"

#define TIMEOUT_NS (15 * NS_PER_SECOND)
#define ANSWER_BYTES (256 * KIB)
#define LARGEST_COUNT 1e18
#define DIFF_WINDOWS 12
#define LEAST_WINDOWS 6

bool requests_check(const Api__Requests *asked, struct err *err)
{
    if (!asked ||
        (fpclassify(asked->base_count) == FP_ZERO && fpclassify(asked->head_count) == FP_ZERO))
        return true;
    if (!(asked->base_count >= 1 && asked->base_count <= LARGEST_COUNT && asked->head_count >= 1 &&
          asked->head_count <= LARGEST_COUNT))
        return err_set(err, ERR_INVALID, "both sides need a count of requests, of at least 1");
    return !*asked->counter ||
           err_set(err, ERR_INVALID, "give counts of requests or a counter, not both");
}

/* The server's counter counts a whole service, or a whole version of it. */
static bool is_whole_service(const struct source *source)
{
    const struct selection *selection = &source->selection;
    return source_service(source).size &&
           source->selector.count <= 1u + (source_version(source).size != 0) &&
           !selection->focus.size && !selection->ignore.size && !selection->span_id_count &&
           !selection->trace_id_count;
}

/* NULL if there is none. */
static const char *counter_for(const struct source *source, const Api__Requests *asked)
{
    if (asked && *asked->counter)
        return asked->counter;
    return !source->file && is_whole_service(source)
               ? source->call->frontend->regress->config->request_counter
               : NULL;
}

bool requests_are_wanted(const struct source *source, const Api__Requests *asked)
{
    return requests_are_given(asked) || counter_for(source, asked);
}

static bool make_counter(const struct counted_side *side, const Api__Requests *asked,
                         struct selector *out, struct err *err)
{
    const struct source *source = side->source;
    const struct api_call *call = source->call;
    const char *text = counter_for(source, asked);
    if (source->file)
        return err_set(err, ERR_INVALID, "a file's requests must be given as a count");
    const struct regress_config *config = call->frontend->regress->config;
    if (!text)
        return err_set(
            err, ERR_INVALID,
            config->request_counter
                ? "the server's counter is for a whole service; name one for this selection"
                : "give counts of requests, or name a counter");
    if (!config->prometheus_url)
        return err_set(err, ERR_INVALID, "the server has no --prometheus-url to ask for a counter");
    if (call->context.tenant_count != 1)
        return err_set(err, ERR_INVALID, "a counter can be read for one tenant only");
    const char *apart = config->prometheus_tenants;
    return (prometheus_counter(call->arena, text, source_service(source), side->version, out,
                               err) ||
            err_wrap(err, "the counter")) &&
           (!apart || strcmp(apart, "header") == 0 ||
            selector_add(call->arena, out, bytes_of(apart), MATCH_EQUAL,
                         bytes_of(call->context.tenants[0]), err));
}

static bool ask_prometheus(const struct api_call *call, struct selector counter,
                           struct counter_windows windows, double *out, struct err *err)
{
    const struct regress *regress = call->frontend->regress;
    const struct regress_config *config = regress->config;
    SCOPED_ARENA struct arena scratch = arena_child(call->arena);
    struct buffer form = {.arena = &scratch};
    prometheus_form(counter, windows, &form);
    int size = (int)strlen(config->prometheus_url);
    size -= config->prometheus_url[size - 1] == '/';
    struct http_settings settings = {.credentials.path = config->prometheus_token_file};
    char *tenant = arena_printf(&scratch, "X-Scope-OrgID: %s", call->context.tenants[0]);
    bool by_header =
        config->prometheus_tenants && strcmp(config->prometheus_tenants, "header") == 0;
    struct http_call http = {
        &settings,
        arena_printf(&scratch, "%.*s" PROMETHEUS_PATH, size, config->prometheus_url),
        {"Content-Type: application/x-www-form-urlencoded", by_header ? tenant : NULL},
        .timeout_ns = TIMEOUT_NS,
        .limit_bytes = ANSWER_BYTES,
        .response.arena = &scratch,
    };
    if (!http.url || !tenant)
        return arena_error(&scratch, err);
    if (!buffer_finish(&form, &http.body, err))
        return false;
    if (outbound_call(regress->outbound, &http, call->context.canceled, 0, err) &&
        prometheus_read(&scratch, buffer_bytes(&http.response), windows, out, err))
        return true;
    /* Its refusal of our credentials is not ours of the caller's. */
    if (err->code != ERR_CANCELED)
        err->code = http.status == 400 ? ERR_INVALID : ERR_UNAVAILABLE;
    return err_wrap(err, "asking Prometheus");
}

/* A profile's time is its start, so its requests come after it. */
static struct counter_windows windows_of(const struct counted_side *side)
{
    return (struct counter_windows){side->activity.range.from_ns, side->windows.length_ns,
                                    side->windows.count};
}

bool requests_by_window(const struct counted_side *side, const Api__Requests *asked, double *out,
                        struct err *err)
{
    struct selector counter;
    return make_counter(side, asked, &counter, err) &&
           ask_prometheus(side->source->call, counter, windows_of(side), out, err);
}

static bool explain_missing(const struct counted_side *side, struct selector counter,
                            const char *when, struct err *err)
{
    struct buffer text = {.arena = side->source->call->arena};
    char from[CLOCK_TEXT_BYTES], to[CLOCK_TEXT_BYTES];
    selector_print(&text, counter);
    return err_set(err, ERR_INVALID, "Prometheus has no increase of %.*s %s %s to %s",
                   BYTES_ARG(buffer_bytes(&text)), when,
                   clock_format(side->activity.range.from_ns, from),
                   clock_format(side->activity.range.to_ns, to));
}

/* Windows that are shorter than two scrapes have no increase, or only some of them do. A long run
 * of them beside others that have one is a counter that was not there. */
static bool has_hole(const double *windows, uint32_t count, int64_t length_ns)
{
    uint32_t run = 0, longest = 0, present = 0;
    for (uint32_t w = 0; w + 1 < count; w++) {
        run = windows[w] > 0 ? 0 : run + 1;
        present += !run;
        longest = MAX(longest, run);
    }
    return present && longest >= 2 && longest * length_ns >= 2 * NS_PER_MINUTE;
}

static bool count_side(const struct counted_side *side, const Api__Requests *asked,
                       struct request_count *out, struct err *err)
{
    const struct api_call *call = side->source->call;
    struct selector counter;
    struct counter_windows each = windows_of(side);
    struct counter_windows all = {each.from_ns, side->activity.moments * side->activity.gap_ns, 1};
    double *windows = ARENA_ARRAY(call->arena, double, each.count);
    if (!windows)
        return arena_error(call->arena, err);
    if (!make_counter(side, asked, &counter, err) ||
        !ask_prometheus(call, counter, all, &out->total, err))
        return false;
    if (!(out->total > 0))
        return explain_missing(side, counter, "from", err);
    if (each.count < LEAST_WINDOWS)
        return true;
    if (!ask_prometheus(call, counter, each, windows, err))
        return false;
    if (has_hole(windows, each.count, each.length_ns))
        return explain_missing(side, counter, "for a part of the time from", err);
    uint32_t present = 0;
    for (uint32_t w = 0; w < each.count; w++)
        present += windows[w] > 0;
    out->windows = present + 1 >= each.count ? windows : NULL;
    return true;
}

static bool check_apart(const struct counted_side sides[SIDES], const Api__Requests *asked,
                        struct err *err)
{
    struct arena *arena = sides[BASE].source->call->arena;
    struct buffer texts[SIDES] = {{.arena = arena}, {.arena = arena}};
    int64_t shortest_ns = INT64_MAX;
    for (int side = 0; side < SIDES; side++) {
        struct selector counter;
        if (!make_counter(&sides[side], asked, &counter, err))
            return false;
        selector_print(&texts[side], counter);
        struct time_range range = sides[side].activity.range;
        shortest_ns = MIN(shortest_ns, range.to_ns - range.from_ns);
    }
    struct time_range shared =
        time_range_intersect(sides[BASE].activity.range, sides[HEAD].activity.range);
    return shared.to_ns - shared.from_ns <= shortest_ns / 50 ||
           !bytes_equal(buffer_bytes(&texts[BASE]), buffer_bytes(&texts[HEAD])) ||
           err_set(err, ERR_INVALID,
                   "both sides ran at the same time, and the counter does not tell them apart; "
                   "give it a matcher with $version");
}

bool requests_count(const struct counted_side sides[SIDES], const Api__Requests *asked,
                    struct request_count out[SIDES], struct err *err)
{
    out[BASE] = (struct request_count){asked ? asked->base_count : 0};
    out[HEAD] = (struct request_count){asked ? asked->head_count : 0};
    if (requests_are_given(asked) ||
        (check_apart(sides, asked, err) && count_side(&sides[BASE], asked, &out[BASE], err) &&
         count_side(&sides[HEAD], asked, &out[HEAD], err)))
        return true;
    out[BASE] = out[HEAD] = (struct request_count){0};
    return false;
}

bool requests_of_diff(struct source *base, struct source *head, const Api__Requests *asked,
                      double out[SIDES], struct err *err)
{
    struct counted_side sides[SIDES] = {{base}, {head}};
    struct request_count counts[SIDES];
    if (!requests_check(asked, err))
        return false;
    for (struct counted_side *side = sides; side < sides + SIDES; side++) {
        if (side->source->type.kind != TYPE_DELTA)
            return err_set(err, ERR_INVALID,
                           "only what adds up over time, such as CPU, can be put per request");
        if (requests_are_given(asked) || side->source->file)
            continue;
        if (!activity_load(side->source, &side->activity, err))
            return false;
        if (!side->activity.moments)
            return err_set(err, ERR_INVALID, "the %s has no profiles to count requests for",
                           side == sides ? "base" : "head");
        side->version = source_version(side->source);
        side->windows = activity_windows(side->activity, DIFF_WINDOWS);
    }
    if (!requests_count(sides, asked, counts, err))
        return false;
    out[BASE] = counts[BASE].total;
    out[HEAD] = counts[HEAD].total;
    return true;
}
