/* A tenant's stored rules are one record, so that a conditional put also keeps their number. */
#include "services/query-frontend/pyroscope/rules.h"

#include <inttypes.h>

#include "common/base/hash.h"
#include "common/base/random.h"
#include "common/net/message.h"
#include "services/query-frontend/pyroscope/records.h"
#include "services/query-frontend/v1/call.h"

#define KIND "recording-rules"
#define NAME "all"
#define METRIC_PREFIX "profiles_recorded_"
#define TYPE_LABEL "__profile_type__"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ID_LETTERS 10
#define MAX_RULES 1000 /* Whatever the tenant's limit is. */
#define MAX_RULE_BYTES (8 * KIB)
#define MAX_LABELS 16
#define PUT_ATTEMPTS 10

typedef Settings__V1__RecordingRule Rule;

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool check_names(const Rule *rule, struct err *err)
{
    if (!consists_of(rule->id, LETTERS))
        return err_set(err, ERR_INVALID, "a rule's id is letters only");
    if (!bytes_has_prefix(bytes_of(rule->metric_name), BYTES(METRIC_PREFIX)) ||
        !consists_of(rule->metric_name, LETTERS "0123456789_:"))
        return err_set(err, ERR_INVALID,
                       "metric_name must begin with " METRIC_PREFIX
                       ", and hold only letters, digits, _ and :");
    return true;
}

static bool is_reserved(const char *name)
{
    return !strcmp(name, "__name__") || !strcmp(name, RULE_ID_LABEL) ||
           !strcmp(name, RULE_OVERFLOW_LABEL);
}

/* Any clash could give two of a rule's series the same labels. */
static bool check_labels(const Rule *rule, struct err *err)
{
    if (rule->n_group_by > MAX_LABELS || rule->n_external_labels > MAX_LABELS)
        return err_set(err, ERR_INVALID, "group_by and external_labels take at most %d each",
                       MAX_LABELS);
    for (size_t i = 0; i < rule->n_group_by; i++)
        if (!label_name_is_plain(bytes_of(rule->group_by[i])) || is_reserved(rule->group_by[i]))
            return err_set(err, ERR_INVALID, "group_by: a metric cannot have the label \"%.*s\"",
                           BYTES_ARG(bytes_of(rule->group_by[i])));
    for (size_t i = 0; i < rule->n_external_labels; i++) {
        const Types__V1__LabelPair *pair = rule->external_labels[i];
        bool clashes = is_reserved(pair->name);
        for (size_t k = 0; k < rule->n_group_by; k++)
            clashes |= !strcmp(rule->group_by[k], pair->name);
        if (clashes || !label_name_is_plain(bytes_of(pair->name)) ||
            !bytes_is_utf8(bytes_of(pair->value)))
            return err_set(err, ERR_INVALID,
                           "external_labels: \"%.*s\" needs a plain name that the metric has not "
                           "got, and a value in UTF-8",
                           BYTES_ARG(bytes_of(pair->name)));
    }
    return true;
}

static bool check_filter(const Settings__V1__StacktraceFilter *filter, struct err *err)
{
    const Settings__V1__StacktraceFilterFunctionName *named = filter ? filter->function_name : NULL;
    return !named || (!named->metric_type && bytes_is_utf8(bytes_of(named->function_name))) ||
           err_set(err, ERR_INVALID, "a filter needs a name in UTF-8, and the metric type TOTAL");
}

static bool compile_matchers(struct arena *arena, Rule *rule, struct selector *out, struct err *err)
{
    *out = (struct selector){0};
    for (size_t i = 0; i < rule->n_matchers; i++) {
        struct selector one;
        if (!bytes_is_utf8(bytes_of(rule->matchers[i])))
            return err_set(err, ERR_INVALID, "matcher %zu is not UTF-8", i + 1);
        if (!selector_parse(arena, bytes_of(rule->matchers[i]), &one, err) ||
            !selector_and(arena, *out, one, out, err))
            return err_wrap(err, "matcher %zu", i + 1);
    }
    const struct matcher *of_type = NULL;
    size_t count = 0;
    for (size_t i = 0; i < out->count; i++)
        if (bytes_equal(out->matchers[i].name, BYTES(TYPE_LABEL))) {
            of_type = &out->matchers[i];
            count++;
        }
    if (count != 1 || of_type->op != MATCH_EQUAL || !bytes_is_utf8(of_type->value))
        return err_set(err, ERR_INVALID, "the matchers need one " TYPE_LABEL "=\"...\"");
    if (!profile_type_parse(of_type->value, &(struct profile_type){0}, err))
        return false;
    return (rule->profile_type = arena_string(arena, of_type->value)) || arena_error(arena, err);
}

bool rule_compile(struct arena *arena, Rule *rule, struct selector *out, struct err *err)
{
    return check_names(rule, err) && check_labels(rule, err) &&
           check_filter(rule->stacktrace_filter, err) && compile_matchers(arena, rule, out, err);
}

static char *make_id(struct arena *arena, uint64_t number)
{
    char *id = ARENA_ARRAY(arena, char, ID_LETTERS + 1);
    for (size_t i = 0; id && i < ID_LETTERS; i++, number /= sizeof LETTERS - 1)
        id[i] = LETTERS[number % (sizeof LETTERS - 1)];
    return id;
}

/* The place of a rule, or the count if there is none. */
static size_t find(const rule_list *rules, const char *id)
{
    size_t i = 0;
    while (i < rules->count && strcmp(rules->items[i]->id, id) != 0)
        i++;
    return i;
}

static bool add_if_new(struct arena *arena, rule_list *rules, Rule *rule, struct err *err)
{
    return find(rules, rule->id) < rules->count || VEC_PUSH(arena, rules, rule) ||
           arena_error(arena, err);
}

/* The overrides file. What is missing or of the wrong kind reads as empty. */

static const struct yaml *member(const struct yaml *map, const char *key, enum yaml_kind kind)
{
    static const struct yaml nothing;
    const struct yaml *found = map->kind == YAML_MAP ? yaml_find(map, key) : NULL;
    return found && found->kind == kind ? found : &nothing;
}

static bool copy_text(struct arena *arena, const struct yaml *map, const char *key, char **out)
{
    return (*out = arena_string(arena, member(map, key, YAML_TEXT)->text));
}

static bool copy_texts(struct arena *arena, const struct yaml *list, char ***out, size_t *count)
{
    *count = list->count;
    *out = ARENA_ARRAY(arena, char *, list->count);
    for (size_t i = 0; *out && i < list->count; i++)
        if (!((*out)[i] = arena_string(arena, list->items[i].text)))
            return false;
    return *out;
}

static bool copy_labels(struct arena *arena, const struct yaml *list, Rule *rule)
{
    rule->n_external_labels = list->count;
    rule->external_labels = api_messages(arena, &types__v1__label_pair__descriptor, list->count);
    for (size_t i = 0; rule->external_labels && i < list->count; i++)
        if (!copy_text(arena, &list->items[i], "name", &rule->external_labels[i]->name) ||
            !copy_text(arena, &list->items[i], "value", &rule->external_labels[i]->value))
            return false;
    return rule->external_labels;
}

static bool copy_filter(struct arena *arena, const struct yaml *map, Rule *rule)
{
    const struct yaml *named = member(map, "function_name", YAML_MAP);
    if (!named->count)
        return true;
    Settings__V1__StacktraceFilter *filter = rule->stacktrace_filter =
        api_message(arena, &settings__v1__stacktrace_filter__descriptor);
    return filter &&
           (filter->function_name =
                api_message(arena, &settings__v1__stacktrace_filter_function_name__descriptor)) &&
           copy_text(arena, named, "function_name", &filter->function_name->function_name);
}

static Rule *copy_rule(struct arena *arena, const struct yaml *map)
{
    Rule *rule = api_message(arena, &settings__v1__recording_rule__descriptor);
    struct bytes packed;
    struct selector selector;
    struct err ignored;
    if (!rule || !copy_text(arena, map, "id", &rule->id) ||
        !copy_text(arena, map, "metric_name", &rule->metric_name) ||
        !copy_texts(arena, member(map, "matchers", YAML_LIST), &rule->matchers,
                    &rule->n_matchers) ||
        !copy_texts(arena, member(map, "group_by", YAML_LIST), &rule->group_by,
                    &rule->n_group_by) ||
        !copy_labels(arena, member(map, "external_labels", YAML_LIST), rule) ||
        !copy_filter(arena, member(map, "stacktrace_filter", YAML_MAP), rule) ||
        !message_pack(arena, rule, &packed, &ignored) ||
        (!*rule->id && !(rule->id = make_id(arena, hash_bytes(packed, 0)))))
        return NULL;
    rule->provisioned = true;
    if (!compile_matchers(arena, rule, &selector, &ignored))
        rule->profile_type = "unknown";
    return rule;
}

static bool load_provisioned(struct call *call, rule_list *out, struct err *err)
{
    SCOPED_LIMITS const struct tenant_limits *limits =
        overrides_get(call->frontend->overrides, call->request->tenant);
    const struct yaml *list = limits->recording_rules;
    *out = (rule_list){0};
    for (size_t i = 0; list && i < MIN(list->count, MAX_RULES); i++) {
        Rule *rule = copy_rule(call->arena, &list->items[i]);
        if (!rule)
            return arena_error(call->arena, err);
        if (!add_if_new(call->arena, out, rule, err))
            return false;
    }
    return true;
}

/* The record */

struct stored {
    struct records records;
    struct record record;
    rule_list rules;
};

static bool load_stored(struct call *call, struct stored *out, struct err *err)
{
    *out = (struct stored){records_of(call, KIND), {NAME}};
    if (!records_get(&out->records, NAME, &out->record, err))
        return err->code == ERR_NOT_FOUND;
    const Settings__V1__ListRecordingRulesResponse *all =
        message_unpack(call->arena, &settings__v1__list_recording_rules_response__descriptor,
                       out->record.value, err);
    for (size_t i = 0; all && i < all->n_rules; i++)
        if (!VEC_PUSH(call->arena, &out->rules, all->rules[i]))
            return arena_error(call->arena, err);
    return all;
}

static bool pack_list(struct arena *arena, const rule_list *rules, struct bytes *out,
                      struct err *err)
{
    Settings__V1__ListRecordingRulesResponse all =
        SETTINGS__V1__LIST_RECORDING_RULES_RESPONSE__INIT;
    all.rules = rules->items;
    all.n_rules = rules->count;
    return message_pack(arena, &all, out, err);
}

typedef bool (*edit)(struct call *call, rule_list *rules, const void *data, struct err *err);

static bool edit_stored(struct call *call, edit apply, const void *data, struct err *err)
{
    for (int attempt = 0; attempt < PUT_ATTEMPTS; attempt++) {
        struct stored stored;
        if (!load_stored(call, &stored, err) || !apply(call, &stored.rules, data, err) ||
            !pack_list(call->arena, &stored.rules, &stored.record.value, err))
            return false;
        if (records_put(&stored.records, &stored.record, true, err))
            return true;
        if (err->code != ERR_EXISTS)
            return false;
    }
    return err_set(err, ERR_UNAVAILABLE, "others are changing the rules; try again");
}

bool rules_load(struct call *call, rule_list *out, struct err *err)
{
    struct stored stored;
    if (!load_provisioned(call, out, err) || !load_stored(call, &stored, err))
        return false;
    VEC_EACH(rule, &stored.rules)
        if (!add_if_new(call->arena, out, *rule, err))
            return false;
    return true;
}

/* The service */

/* A response of one rule is a list of one, on the wire. */
static bool answer(struct call *call, rule_list rules, struct buffer *out, struct err *err)
{
    struct bytes packed;
    if (!pack_list(call->arena, &rules, &packed, err))
        return false;
    buffer_append(out, packed);
    return true;
}

static bool no_such_rule(const char *id, struct err *err)
{
    return *id ? err_set(err, ERR_NOT_FOUND, "there is no rule \"%.*s\"", BYTES_ARG(bytes_of(id)))
               : err_set(err, ERR_INVALID, "give the rule's id");
}

bool rules_get(struct call *call, const Settings__V1__GetRecordingRuleRequest *request,
               struct buffer *out, struct err *err)
{
    rule_list rules;
    if (!rules_load(call, &rules, err))
        return false;
    size_t place = find(&rules, request->id);
    return place < rules.count ? answer(call, (rule_list){&rules.items[place], 1}, out, err)
                               : no_such_rule(request->id, err);
}

bool rules_list(struct call *call, const Settings__V1__ListRecordingRulesRequest *request,
                struct buffer *out, struct err *err)
{
    rule_list rules;
    return rules_load(call, &rules, err) && answer(call, rules, out, err);
}

static bool check_not_provisioned(struct call *call, const char *id, struct err *err)
{
    rule_list rules;
    return load_provisioned(call, &rules, err) &&
           (find(&rules, id) == rules.count ||
            err_set(err, ERR_PRECONDITION, "this rule is in the overrides file; change it there"));
}

struct upsert {
    Rule *rule;
    int64_t seen_generation;
};

static bool put_rule(struct call *call, rule_list *rules, const void *data, struct err *err)
{
    const struct upsert *upsert = data;
    size_t place = find(rules, upsert->rule->id);
    if (place < rules->count) {
        int64_t generation = rules->items[place]->generation;
        if (generation != upsert->seen_generation)
            return err_set(err, ERR_EXISTS, "the rule has changed: its generation is %" PRId64,
                           generation);
        upsert->rule->generation = generation + 1;
        rules->items[place] = upsert->rule;
        return true;
    }
    SCOPED_LIMITS const struct tenant_limits *limits =
        overrides_get(call->frontend->overrides, call->request->tenant);
    int64_t most = MIN(limits->max_recording_rules ? limits->max_recording_rules : MAX_RULES,
                       (int64_t)MAX_RULES);
    if ((int64_t)rules->count >= most)
        return err_set(err, ERR_RATE,
                       "the tenant has its %" PRId64
                       " recording rules; delete one, or raise max_recording_rules",
                       most);
    upsert->rule->generation = 1;
    return VEC_PUSH(call->arena, rules, upsert->rule) || arena_error(call->arena, err);
}

bool rules_upsert(struct call *call, const Settings__V1__UpsertRecordingRuleRequest *request,
                  struct buffer *out, struct err *err)
{
    if (protobuf_c_message_get_packed_size(&request->base) > MAX_RULE_BYTES)
        return err_set(err, ERR_INVALID, "a rule is at most %zu KiB", MAX_RULE_BYTES / KIB);
    if (request->generation < 0)
        return err_set(err, ERR_INVALID, "the generation is negative");
    Rule rule = SETTINGS__V1__RECORDING_RULE__INIT;
    rule.id = *request->id ? request->id : make_id(call->arena, random_u64());
    rule.metric_name = arena_string(call->arena, bytes_trim(bytes_of(request->metric_name)));
    rule.matchers = request->matchers;
    rule.n_matchers = request->n_matchers;
    rule.group_by = request->group_by;
    rule.n_group_by = request->n_group_by;
    rule.external_labels = request->external_labels;
    rule.n_external_labels = request->n_external_labels;
    rule.stacktrace_filter = request->stacktrace_filter;
    if (!rule.id || !rule.metric_name)
        return arena_error(call->arena, err);
    struct upsert upsert = {&rule, request->generation};
    struct selector selector;
    return rule_compile(call->arena, &rule, &selector, err) &&
           check_not_provisioned(call, rule.id, err) && edit_stored(call, put_rule, &upsert, err) &&
           answer(call, (rule_list){&upsert.rule, 1}, out, err);
}

static bool drop_rule(struct call *call, rule_list *rules, const void *id, struct err *err)
{
    size_t place = find(rules, id);
    if (place == rules->count)
        return check_not_provisioned(call, id, err) && no_such_rule(id, err);
    rules->count--;
    memmove(rules->items + place, rules->items + place + 1,
            (rules->count - place) * sizeof *rules->items);
    return true;
}

bool rules_delete(struct call *call, const Settings__V1__DeleteRecordingRuleRequest *request,
                  struct buffer *out, struct err *err)
{
    return edit_stored(call, drop_rule, request->id, err);
}
