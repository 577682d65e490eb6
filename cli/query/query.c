#include "cli/query/query.h"

#include "cli/input.h"
#include "cli/terminal.h"
#include "common/base/units.h"

#define EXIT_USAGE 2

struct query_config {
    const char *service;
    const char *type;
    const char *selector;
    const char *from;
    const char *to;
    const char *aggregation;
    const char *focus;
    const char *ignore;
    const char *hide;
    struct flag_list spans;
    struct flag_list traces;
    const char *output;
    const char *color;
};

static const struct flag flags[] = {
    {"service", FLAG_STRING(struct query_config, service), NULL,
     "Short for the selector {service_name=\"NAME\"}.", "NAME"},
    {"type", FLAG_STRING(struct query_config, type), NULL,
     "A profile type's ID, or a short name such as cpu, wall, heap, alloc or goroutines. Without "
     "it, CPU or else what there is.",
     "TYPE"},
    {"selector", FLAG_STRING(struct query_config, selector), NULL,
     "Labels to match, such as '{region=\"eu\", pod=~\"web-.*\"}'.", "SELECTOR"},
    {"from", FLAG_STRING(struct query_config, from), NULL,
     "The start: Unix seconds, RFC 3339, or like now-1h. Without it, an hour before the end.",
     "TIME"},
    {"to", FLAG_STRING(struct query_config, to), "now", "The end, which is not included.", "TIME"},
    {"aggregation", FLAG_STRING(struct query_config, aggregation), "auto",
     "How profiles combine over time. Live heap and goroutines take the mean unless told.",
     .choices = "auto|sum|mean|peak|last"},
    {"focus", FLAG_STRING(struct query_config, focus), NULL,
     "Keep the stacks with a function that matches.", "REGEX"},
    {"ignore", FLAG_STRING(struct query_config, ignore), NULL,
     "Drop the stacks with a function that matches.", "REGEX"},
    {"hide", FLAG_STRING(struct query_config, hide), NULL,
     "Give the cost of matching functions to their callers.", "REGEX"},
    {"span", FLAG_LIST(struct query_config, spans), NULL, "Keep the samples of this span.", "ID"},
    {"trace", FLAG_LIST(struct query_config, traces), NULL, "Keep the samples of this trace.",
     "ID"},
    {"output", FLAG_STRING(struct query_config, output), "text",
     "Text for people, or JSON with exact integers for programs.", .choices = "text|json"},
    {"color", FLAG_STRING(struct query_config, color), "auto", "When to colour the text.",
     .choices = "auto|always|never"},
};

const struct command_flags query_flags = {"Query", flags, COUNT_OF(flags),
                                          sizeof(struct query_config)};

bool query_read_time(const struct query *query, const char *name, const char *text, int64_t *out,
                     struct err *err)
{
    if (!text || units_parse_time(bytes_of(text), query->now_ns, out, err))
        return true;
    query->invocation->exit_status = EXIT_USAGE;
    return err_wrap(err, "--%s", name);
}

bool query_begin(struct invocation *invocation, struct query *out, struct err *err)
{
    const struct query_config *config = invocation->shared_config;
    *out = (struct query){
        invocation,
        invocation->arena,
        clock_now_ns(),
        API__SELECTION__INIT,
        .json = strcmp(config->output, "json") == 0,
        .color = terminal_wants_color(config->color),
        .out = {.arena = invocation->arena},
    };
    Api__Selection *selection = &out->selection;
    selection->service = query_text(config->service);
    selection->type = query_text(config->type);
    selection->selector = query_text(config->selector);
    selection->focus = query_text(config->focus);
    selection->ignore = query_text(config->ignore);
    selection->hide = query_text(config->hide);
    selection->span_ids = (char **)config->spans.items;
    selection->n_span_ids = config->spans.count;
    selection->trace_ids = (char **)config->traces.items;
    selection->n_trace_ids = config->traces.count;
    int aggregation;
    if (!api_enum_value(&api__aggregation__descriptor, config->aggregation, &aggregation, err) ||
        !query_read_time(out, "to", config->to, &selection->to_ns, err))
        return false;
    if (selection->to_ns <= 0)
        return err_set(err, ERR_INVALID, "--to is not after the start of 1970");
    selection->aggregation = aggregation;
    out->from_given = config->from;
    selection->from_ns = selection->to_ns - NS_PER_HOUR;
    if (!query_read_time(out, "from", config->from, &selection->from_ns, err))
        return false;
    selection->from_ns = MAX(selection->from_ns, 0);
    return true;
}

bool query_select_file(struct query *query, const char *path, Api__Selection *selection,
                       struct err *err)
{
    struct bytes data;
    if (!input_read(query->arena, path, &data, err))
        return err_wrap(err, "%s", path);
    if (!data.size)
        return err_set(err, ERR_INVALID, "%s is empty", path);
    selection->file = (ProtobufCBinaryData){data.size, (uint8_t *)data.data};
    return true;
}

bool query_begin_with_file(struct invocation *invocation, struct query *out, struct err *err)
{
    if (!query_begin(invocation, out, err))
        return false;
    out->local = invocation->arguments.count;
    return !out->local ||
           query_select_file(out, invocation->arguments.items[0], &out->selection, err);
}

Api__View query_view(const struct view_config *config)
{
    Api__View view = API__VIEW__INIT;
    int grouping;
    struct err unreachable; /* The flag has only the enum's choices. */
    if (api_enum_value(&api__grouping__descriptor, config->group, &grouping, &unreachable))
        view.grouping = grouping;
    view.root_labels = (char **)config->root_labels.items;
    view.n_root_labels = config->root_labels.count;
    view.fold_recursion = config->fold_recursion;
    return view;
}

bool query_limit(const struct query *query, const char *limit, uint32_t rows, uint32_t *out,
                 struct err *err)
{
    int64_t asked = query->json ? 0 : rows;
    if (limit && (!bytes_to_i64(bytes_of(limit), &asked) || asked < 0)) {
        query->invocation->exit_status = EXIT_USAGE;
        return err_set(err, ERR_INVALID, "--limit is a whole number, not \"%s\"", limit);
    }
    *out = asked && asked < UINT32_MAX ? (uint32_t)asked : UINT32_MAX;
    return true;
}

/* Protobuf cannot say that a part is required, and the commands take these for granted. */
static bool check_complete(const ProtobufCMessage *message, struct err *err)
{
    static const char *const needed[] = {"summary", "baseline", "head",     "stats",     "graph",
                                         "callers", "callees",  "function", "comparison"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(message->descriptor, needed[i]);
        if (field && !*(void *const *)((const char *)message + field->offset))
            return err_set(err, ERR_INVALID, "the answer has no %s; is --url a Flarestack server?",
                           needed[i]);
    }
    return true;
}

void *query_call(struct query *query, const ProtobufCMessage *request,
                 const ProtobufCMessageDescriptor *output, struct err *err)
{
    const char *path = api_path(request);
    struct progress progress;
    progress_begin(&progress, query->local ? "reading" : "waiting for the answer");
    void *response = query->local ? api_answer_locally(query->arena, request, err)
                                  : client_call(query->invocation->client, query->arena, path,
                                                request, output, err);
    progress_end(&progress);
    return response && check_complete(response, err) ? response : NULL;
}

static void put_line(struct buffer *out, const char *prefix, const char *text)
{
    buffer_text(out, prefix);
    terminal_put_text(out, bytes_of(text));
    buffer_byte(out, '\n');
}

void query_explain(const struct query *query, const char *prefix, const Api__Summary *summary)
{
    struct buffer text = {.arena = query->arena};
    for (size_t i = 0; i < summary->n_notes; i++)
        put_line(&text, prefix, summary->notes[i]);
    const Api__NoMatch *why = summary->no_match;
    if (why) {
        put_line(&text, prefix, why->message);
        buffer_text(&text, why->n_near ? "Perhaps:\n" : "");
        for (size_t i = 0; i < why->n_near; i++)
            put_line(&text, "  ", why->near[i]);
        long long end_s = why->last_ns / NS_PER_SECOND + 1;
        if (why->last_ns && !*prefix)
            buffer_printf(&text, "For the last hour of them, give --from %lld --to %lld\n",
                          MAX(end_s - NS_PER_HOUR / NS_PER_SECOND, 0), end_s);
        if (strcmp(why->part, "tenant") == 0)
            buffer_printf(&text, "To send one: flarestack upload%s FILE --service NAME\n",
                          command_client_arguments(query->invocation));
    }
    if (text.size)
        fwrite(text.data, 1, text.size, stderr);
}

static void put_stats(struct query *query, const Api__Stats *stats)
{
    unsigned long long profiles = stats->profiles + stats->summed_profiles;
    char line[160];
    snprintf(line, sizeof(line), "Read %llu profile%s (%s) in %s.", profiles,
             profiles == 1 ? "" : "s", SIZE_TEXT(stats->bytes), DURATION_TEXT(stats->elapsed_ns));
    buffer_byte(&query->out, '\n');
    terminal_put_styled(&query->out, query->color, STYLE_DIM, bytes_of(line));
    buffer_byte(&query->out, '\n');
}

bool query_end(struct query *query, const Api__Summary *summary, const Api__Stats *stats,
               struct err *err)
{
    if (query->json) {
        struct buffer raw = query->out;
        query->out = (struct buffer){.arena = query->arena, .failed = raw.failed};
        terminal_put_text(&query->out, buffer_bytes(&raw));
        buffer_byte(&query->out, '\n');
    } else if (query->out.size && stats && stats->profiles + stats->summed_profiles) {
        put_stats(query, stats);
    }
    struct bytes text;
    if (!buffer_finish(&query->out, &text, err))
        return false;
    if (text.size)
        fwrite(text.data, 1, text.size, stdout);
    fflush(stdout);
    if (summary)
        query_explain(query, "", summary);
    return true;
}
