#include "common/profile/relabel.h"

#include <endian.h>
#include <inttypes.h>
#include <locale.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <strings.h>
#include <wctype.h>

#include "common/base/utf8.h"
#include "common/profile/regex.h"

enum action {
    ACTION_REPLACE,
    ACTION_KEEP,
    ACTION_DROP,
    ACTION_KEEP_EQUAL,
    ACTION_DROP_EQUAL,
    ACTION_HASH_MOD,
    ACTION_LOWERCASE,
    ACTION_UPPERCASE,
    ACTION_LABEL_MAP,
    ACTION_LABEL_DROP,
    ACTION_LABEL_KEEP,
};

static const struct {
    const char *name;
    bool needs_target;
} actions[] = {
    [ACTION_REPLACE] = {"replace", true},
    [ACTION_KEEP] = {"keep"},
    [ACTION_DROP] = {"drop"},
    [ACTION_KEEP_EQUAL] = {"keepequal", true},
    [ACTION_DROP_EQUAL] = {"dropequal", true},
    [ACTION_HASH_MOD] = {"hashmod", true},
    [ACTION_LOWERCASE] = {"lowercase", true},
    [ACTION_UPPERCASE] = {"uppercase", true},
    [ACTION_LABEL_MAP] = {"labelmap"},
    [ACTION_LABEL_DROP] = {"labeldrop"},
    [ACTION_LABEL_KEEP] = {"labelkeep"},
};

struct relabel_rule {
    enum action action;
    const struct yaml *sources;
    size_t source_count;
    struct bytes separator;
    const struct regex *regex;
    struct bytes target;
    struct bytes replacement;
    int64_t modulus;
};

static bool load_action(const struct yaml *node, enum action *out, struct err *err)
{
    if (!node)
        return true;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcasecmp((const char *)node->text.data, actions[i].name) == 0) {
            *out = (enum action)i;
            return true;
        }
    }
    return yaml_fail(node, err,
                     "\"%.*s\" is none of replace, keep, drop, keepequal, dropequal, hashmod, "
                     "lowercase, uppercase, labelmap, labeldrop and labelkeep",
                     BYTES_ARG(node->text));
}

static bool load_sources(const struct yaml *list, struct relabel_rule *rule, struct err *err)
{
    if (!list)
        return true;
    if (!yaml_expect(list, YAML_LIST, err))
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].text.size)
            return yaml_fail(&list->items[i], err, "expected the name of a label");
    rule->sources = list->items;
    rule->source_count = list->count;
    return true;
}

static bool check_rule(const struct yaml *node, const struct relabel_rule *rule, struct err *err)
{
    const char *action = actions[rule->action].name;
    if (actions[rule->action].needs_target && !rule->target.size)
        return yaml_fail(node, err, "the action %s needs a target_label", action);
    if (rule->action == ACTION_HASH_MOD && rule->modulus == 0)
        return yaml_fail(node, err, "the action hashmod needs a modulus above 0");
    if ((rule->action == ACTION_LABEL_DROP || rule->action == ACTION_LABEL_KEEP) &&
        (rule->source_count || rule->target.size || rule->modulus))
        return yaml_fail(node, err, "the action %s takes only a regex, for label names", action);
    return true;
}

static bool load_rule(struct arena *arena, const struct yaml *node, struct relabel_rule *rule,
                      struct err *err)
{
    static const char *const keys[] = {"action",       "source_labels", "separator", "regex",
                                       "target_label", "replacement",   "modulus",   NULL};
    *rule = (struct relabel_rule){.separator = BYTES(";"), .replacement = BYTES("$1")};
    const struct yaml *regex = yaml_find(node, "regex");
    struct bytes pattern = BYTES("(.*)");
    if (!yaml_expect_keys(node, keys, err) ||
        !load_action(yaml_find(node, "action"), &rule->action, err) ||
        !load_sources(yaml_find(node, "source_labels"), rule, err) ||
        !yaml_text(yaml_find(node, "separator"), &rule->separator, err) ||
        !yaml_text(yaml_find(node, "target_label"), &rule->target, err) ||
        !yaml_text(yaml_find(node, "replacement"), &rule->replacement, err) ||
        !yaml_int(yaml_find(node, "modulus"), &rule->modulus, err) ||
        !yaml_text(regex, &pattern, err) || !check_rule(node, rule, err))
        return false;
    return regex_compile(arena, pattern, REGEX_WHOLE, &rule->regex, err) ||
           yaml_fail(regex ? regex : node, err, "%s", err->message);
}

bool relabel_load(struct arena *arena, const struct yaml *list, struct relabel_rules *out,
                  struct err *err)
{
    if (!yaml_expect(list, YAML_LIST, err))
        return false;
    struct relabel_rule *rules = ARENA_ARRAY(arena, struct relabel_rule, list->count);
    if (!rules)
        return arena_error(arena, err);
    for (size_t i = 0; i < list->count; i++)
        if (!load_rule(arena, &list->items[i], &rules[i], err))
            return false;
    *out = (struct relabel_rules){rules, list->count};
    return true;
}

static bool join_sources(const struct relabel_rule *rule, struct arena *arena, struct labels labels,
                         struct bytes *out, struct err *err)
{
    if (rule->source_count == 1) {
        *out = labels_get(labels, rule->sources[0].text);
        return true;
    }
    struct buffer joined = {.arena = arena};
    for (size_t i = 0; i < rule->source_count; i++) {
        if (i)
            buffer_append(&joined, rule->separator);
        buffer_append(&joined, labels_get(labels, rule->sources[i].text));
    }
    return buffer_finish(&joined, out, err);
}

static bool set_label(struct arena *arena, struct labels *labels, struct bytes name,
                      struct bytes value, struct err *err)
{
    return name.size == 0 || labels_with(arena, *labels, name, value, labels) ||
           arena_error(arena, err);
}

static bool expand(const struct relabel_rule *rule, struct arena *arena, struct bytes input,
                   struct bytes template, struct bytes *out, bool *matched, struct err *err)
{
    struct buffer text = {.arena = arena};
    return regex_expand(rule->regex, input, template, &text, matched, err) &&
           buffer_finish(&text, out, err);
}

static bool replace(const struct relabel_rule *rule, struct arena *arena, struct bytes input,
                    struct labels *labels, struct err *err)
{
    bool matched;
    struct bytes name = rule->target;
    struct bytes value;
    if (!expand(rule, arena, input, rule->replacement, &value, &matched, err))
        return false;
    if (!matched)
        return true;
    if (bytes_find(name, BYTES("$")) != SIZE_MAX &&
        !expand(rule, arena, input, rule->target, &name, &matched, err))
        return false;
    return set_label(arena, labels, name, value, err);
}

static bool hash_mod(const struct relabel_rule *rule, struct arena *arena, struct bytes input,
                     struct labels *labels, struct err *err)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    if (!EVP_Digest(input.data, input.size, digest, NULL, EVP_md5(), NULL))
        return err_set(err, ERR_INTERNAL, "hashmod needs MD5, which OpenSSL does not offer here");
    uint64_t low_half;
    memcpy(&low_half, digest + sizeof low_half, sizeof low_half);
    char *text = arena_printf(arena, "%" PRIu64, be64toh(low_half) % (uint64_t)rule->modulus);
    return text ? set_label(arena, labels, rule->target, bytes_of(text), err)
                : arena_error(arena, err);
}

static locale_t unicode;

static void load_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode)
        unicode = LC_GLOBAL_LOCALE;
}

static bool change_case(const struct relabel_rule *rule, struct arena *arena, struct bytes input,
                        struct labels *labels, struct err *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_unicode);
    locale_t previous = uselocale(unicode);
    struct buffer text = {.arena = arena};
    size_t valid = bytes_utf8_prefix(input);
    for (struct bytes rest = bytes_slice(input, 0, valid); rest.size;) {
        uint32_t point = utf8_take(&rest);
        utf8_append(&text, rule->action == ACTION_LOWERCASE ? towlower(point) : towupper(point));
    }
    uselocale(previous);
    buffer_append(&text, bytes_slice(input, valid, input.size));
    struct bytes value;
    return buffer_finish(&text, &value, err) && set_label(arena, labels, rule->target, value, err);
}

static bool map_names(const struct relabel_rule *rule, struct arena *arena, struct labels *labels,
                      struct err *err)
{
    struct label *items = ARENA_ARRAY(arena, struct label, 2 * labels->count);
    if (!items)
        return arena_error(arena, err);
    size_t count = labels->count;
    for (size_t i = 0; i < labels->count; i++) {
        struct label copy = items[i] = labels->items[i];
        bool matched;
        if (!expand(rule, arena, items[i].name, rule->replacement, &copy.name, &matched, err))
            return false;
        if (matched && copy.name.size)
            items[count++] = copy;
    }
    *labels = labels_normalize(items, count);
    return true;
}

static bool filter_names(const struct relabel_rule *rule, struct arena *arena,
                         struct labels *labels, struct err *err)
{
    struct label *items = ARENA_ARRAY(arena, struct label, labels->count);
    if (!items)
        return arena_error(arena, err);
    size_t count = 0;
    for (size_t i = 0; i < labels->count; i++) {
        bool matched;
        if (!regex_test(rule->regex, labels->items[i].name, &matched, err))
            return false;
        if (matched == (rule->action == ACTION_LABEL_KEEP))
            items[count++] = labels->items[i];
    }
    *labels = (struct labels){items, count};
    return true;
}

static bool apply_rule(const struct relabel_rule *rule, struct arena *arena, struct labels *labels,
                       bool *kept, struct err *err)
{
    struct bytes input;
    if (!join_sources(rule, arena, *labels, &input, err))
        return false;
    bool matched;
    switch (rule->action) {
    case ACTION_REPLACE:
        return replace(rule, arena, input, labels, err);
    case ACTION_KEEP:
    case ACTION_DROP:
        if (!regex_test(rule->regex, input, &matched, err))
            return false;
        *kept = matched == (rule->action == ACTION_KEEP);
        return true;
    case ACTION_KEEP_EQUAL:
    case ACTION_DROP_EQUAL:
        matched = bytes_equal(input, labels_get(*labels, rule->target));
        *kept = matched == (rule->action == ACTION_KEEP_EQUAL);
        return true;
    case ACTION_HASH_MOD:
        return hash_mod(rule, arena, input, labels, err);
    case ACTION_LOWERCASE:
    case ACTION_UPPERCASE:
        return change_case(rule, arena, input, labels, err);
    case ACTION_LABEL_MAP:
        return map_names(rule, arena, labels, err);
    default:
        return filter_names(rule, arena, labels, err);
    }
}

bool relabel_apply(struct relabel_rules rules, struct arena *arena, struct labels *labels,
                   bool *kept, struct err *err)
{
    *kept = true;
    for (size_t i = 0; i < rules.count && *kept; i++)
        if (!apply_rule(&rules.items[i], arena, labels, kept, err))
            return err_wrap(err, "relabeling rule %zu", i + 1);
    return true;
}
