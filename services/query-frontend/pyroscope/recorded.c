#include "services/query-frontend/pyroscope/recorded.h"

#include <inttypes.h>

#include "common/base/sort.h"
#include "common/base/units.h"
#include "services/query-frontend/pyroscope/rules.h"
#include "services/query-frontend/v1/source.h"

#define DEFAULT_STEP_NS NS_PER_MINUTE
/* A profile is sent when it ends, and has the time of its start. */
#define DEFAULT_DELAY_NS NS_PER_MINUTE
#define MAX_SERIES 1000
#define STATE_METRIC "flarestack_recording_rule_ok"

typedef Settings__V1__RecordingRule Rule;

struct scrape {
    struct call *call;
    struct time_range step;
    struct buffer *out;
    struct buffer states;
};

static bool read_duration(const struct request *request, const char *name, int64_t least_ns,
                          int64_t *out, struct err *err)
{
    struct bytes text = request_param(request, name);
    if (text.size && !units_parse_duration(text, out, err))
        return err_wrap(err, "%s", name);
    return (*out >= least_ns && *out <= NS_PER_DAY && *out % NS_PER_SECOND == 0) ||
           err_set(err, ERR_INVALID, "%s is whole seconds, from %s to 24h", name,
                   DURATION_TEXT(least_ns));
}

static bool choose_step(const struct call *call, struct time_range *out, struct err *err)
{
    int64_t step_ns = DEFAULT_STEP_NS, delay_ns = DEFAULT_DELAY_NS;
    if (!read_duration(call->request, "step", NS_PER_SECOND, &step_ns, err) ||
        !read_duration(call->request, "delay", 0, &delay_ns, err))
        return false;
    out->to_ns = (call->now_ns - delay_ns) / step_ns * step_ns;
    out->from_ns = out->to_ns - step_ns;
    return true;
}

/* One byte that is not UTF-8 would fail the whole scrape. */
static void put_escaped(struct buffer *out, struct bytes text)
{
    while (text.size) {
        size_t sound = bytes_utf8_prefix(text);
        for (size_t i = 0; i < sound; i++) {
            uint8_t byte = text.data[i];
            if (byte == '\\' || byte == '"' || byte == '\n')
                buffer_byte(out, '\\');
            buffer_byte(out, byte == '\n' ? 'n' : byte ? byte : ' ');
        }
        buffer_text(out, sound < text.size ? "\uFFFD" : "");
        text = bytes_slice(text, sound + 1, text.size);
    }
}

static void put_start(struct buffer *out, const char *metric, const Rule *rule)
{
    buffer_printf(out, "%s{" RULE_ID_LABEL "=\"", metric);
    put_escaped(out, bytes_of(rule->id));
    buffer_byte(out, '"');
}

static void put_labels(struct buffer *out, struct labels labels)
{
    for (size_t i = 0; i < labels.count; i++) {
        buffer_byte(out, ',');
        buffer_append(out, labels.items[i].name);
        buffer_text(out, "=\"");
        put_escaped(out, labels.items[i].value);
        buffer_byte(out, '"');
    }
}

static void put_sample(struct scrape *s, const Rule *rule, struct labels external,
                       struct labels own, __int128 value)
{
    put_start(s->out, rule->metric_name, rule);
    put_labels(s->out, external);
    put_labels(s->out, own);
    buffer_printf(s->out, "} %.0Lf %" PRId64 "\n", (long double)value, s->step.to_ns / NS_PER_MS);
}

static bool put_series(struct scrape *s, struct arena *arena, const Rule *rule,
                       const struct series_result *result, struct err *err)
{
    static const struct label overflow = {BYTES_INIT(RULE_OVERFLOW_LABEL), BYTES_INIT("true")};
    struct label *items = ARENA_ARRAY(arena, struct label, rule->n_external_labels);
    if (!items)
        return arena_error(arena, err);
    for (size_t i = 0; i < rule->n_external_labels; i++)
        items[i] = (struct label){bytes_of(rule->external_labels[i]->name),
                                  bytes_of(rule->external_labels[i]->value)};
    struct labels external = labels_normalize(items, rule->n_external_labels);
    __int128 rest = 0;
    for (size_t i = 0; i < result->count; i++)
        if (i < MAX_SERIES)
            put_sample(s, rule, external, result->series[i].labels, result->series[i].sum);
        else
            rest += result->series[i].sum;
    if (result->count > MAX_SERIES)
        put_sample(s, rule, external, (struct labels){&overflow, 1}, rest);
    if (!result->count && !rule->n_group_by)
        put_sample(s, rule, external, (struct labels){0}, 0);
    return true;
}

/* `named` is the metric of the last TYPE line. */
static bool put_rule(struct scrape *s, Rule rule, const char **named, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(s->call->arena);
    struct api_call call = api_call_of(s->call->request, &scratch);
    struct selector selector;
    if (!rule_compile(&scratch, &rule, &selector, err))
        return false;
    Api__Selection selection = API__SELECTION__INIT;
    selection.type = rule.profile_type;
    selection.from_ns = s->step.from_ns;
    selection.to_ns = s->step.to_ns;
    struct series_options options = {0};
    if (rule.stacktrace_filter && rule.stacktrace_filter->function_name)
        options.function = bytes_of(rule.stacktrace_filter->function_name->function_name);
    if (!api_text_list(&scratch, rule.group_by, rule.n_group_by, &options.group_by))
        return arena_error(&scratch, err);
    struct source source;
    struct series_result result;
    if (!source_open(&call, &selection, &source, err) || !source_select(&source, selector, err) ||
        !source_series(&source, options, &result, err))
        return false;
    if (strcmp(*named, rule.metric_name) != 0)
        buffer_printf(s->out, "# TYPE %s gauge\n", rule.metric_name);
    *named = rule.metric_name;
    return put_series(s, &scratch, &rule, &result, err);
}

static int compare_rules(const void *left, const void *right)
{
    const Rule *a = *(Rule *const *)left, *b = *(Rule *const *)right;
    int order = strcmp(a->metric_name, b->metric_name);
    return order ? order : strcmp(a->id, b->id);
}

bool recorded_metrics(struct call *call, struct buffer *out, struct err *err)
{
    struct scrape s = {call, .out = out, .states = {.arena = call->arena}};
    rule_list rules;
    if (!choose_step(call, &s.step, err) || !rules_load(call, &rules, err))
        return false;
    SORT(rules.items, rules.count, compare_rules);
    const char *named = "";
    VEC_EACH(rule, &rules) {
        bool ok = put_rule(&s, **rule, &named, err);
        /* What may pass fails the scrape, so that the next one asks for the step again. */
        if (!ok && (err_retryable(err->code) || err->code == ERR_CANCELED))
            return false;
        if (!ok) {
            buffer_text(&s.states, "# The next rule fails: ");
            put_escaped(&s.states, bytes_of(err->message));
            buffer_byte(&s.states, '\n');
        }
        put_start(&s.states, STATE_METRIC, *rule);
        buffer_printf(&s.states, "} %d\n", ok);
    }
    buffer_text(out, "# HELP " STATE_METRIC " 0 while a rule cannot be worked out, otherwise 1.\n"
                     "# TYPE " STATE_METRIC " gauge\n");
    buffer_append(out, buffer_bytes(&s.states));
    return !s.states.failed || arena_error(call->arena, err);
}
