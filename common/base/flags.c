#include "common/base/flags.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "common/base/file.h"
#include "common/base/units.h"
#include "common/base/vec.h"
#include "common/base/version.h"
#include "common/base/yaml_tree.h"

#define NAME_BYTES 96
#define FILE_MAX_BYTES MIB
#define EXIT_USAGE 2

/* Strongest first. */
enum source {
    SOURCE_ARGUMENT,
    SOURCE_ENVIRONMENT,
    SOURCE_FILE,
    SOURCE_DEFAULT,
};

struct setting {
    const char *name;
    const char *value;
    enum source source;
};

struct parser {
    struct arena *arena;
    const struct flag_program *program;
    const char *file;
    VEC(struct setting) settings;
    VEC(const char *) arguments;
};

static const struct flag *find_flag(const struct flag_program *program, struct bytes name)
{
    for (size_t s = 0; s < program->set_count; s++)
        for (size_t i = 0; i < program->sets[s].count; i++)
            if (bytes_equal(name, bytes_of(program->sets[s].flags[i].name)))
                return &program->sets[s].flags[i];
    return NULL;
}

static bool refuse_unknown(const struct flag_program *program, const char *kind, const char *dashes,
                           struct bytes written, struct err *err)
{
    char word[NAME_BYTES];
    snprintf(word, sizeof word, "%.*s", BYTES_ARG(written));
    struct suggestion near = {.word = word + strspn(word, "-")};
    for (size_t s = 0; s < program->set_count; s++)
        for (size_t i = 0; i < program->sets[s].count; i++)
            suggestion_offer(&near, program->sets[s].flags[i].name);
    if (*dashes) {
        suggestion_offer(&near, "config");
        suggestion_offer(&near, "help");
        suggestion_offer(&near, "version");
    }
    if (near.best)
        return err_set(err, ERR_INVALID, "unknown %s %s; did you mean %s%s?", kind, word, dashes,
                       near.best);
    return err_set(err, ERR_INVALID, "unknown %s %s", kind, word);
}

static bool remember(struct parser *p, const struct flag *flag, const char *value,
                     enum source source, struct err *err)
{
    return VEC_PUSH(p->arena, &p->settings, (struct setting){flag->name, value, source}) ||
           arena_error(p->arena, err);
}

/* Reads the flag at argv[*at], and its value. */
static bool read_flag(struct parser *p, int argc, char *const *argv, int *at, struct err *err)
{
    const char *word = argv[*at];
    struct bytes written = {(const uint8_t *)word, strcspn(word, "=")};
    const char *value = word[written.size] ? word + written.size + 1 : NULL;
    bool is_config = bytes_equal(written, BYTES("--config"));
    const struct flag *flag =
        word[1] == '-' ? find_flag(p->program, bytes_slice(written, 2, written.size)) : NULL;
    if (!flag && !is_config)
        return refuse_unknown(p->program, "flag", "--", written, err);

    if (!value && flag && flag->type == FLAG_TYPE_BOOL)
        value = "true";
    if (!value && *at + 1 < argc && strncmp(argv[*at + 1], "--", 2) != 0)
        value = argv[++*at];
    if (!value)
        return err_set(err, ERR_INVALID, "%s needs a value", word);
    if (flag)
        return remember(p, flag, value, SOURCE_ARGUMENT, err);
    p->file = value;
    return true;
}

static bool read_arguments(struct parser *p, int argc, char *const *argv, struct err *err)
{
    bool flags_ended = false;
    for (int at = 0; at < argc; at++) {
        const char *word = argv[at];
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            if (!read_flag(p, argc, argv, &at, err))
                return false;
        } else if (!p->program->arguments) {
            return err_set(err, ERR_INVALID, "unexpected argument \"%s\"", word);
        } else if (!VEC_PUSH(p->arena, &p->arguments, word)) {
            return arena_error(p->arena, err);
        }
    }
    return true;
}

static const char *variable_name(const char *flag_name, char out[NAME_BYTES])
{
    snprintf(out, NAME_BYTES, "FLARESTACK_%s", flag_name);
    for (char *c = out; *c; c++)
        *c = (char)(*c == '-' || *c == '.' ? '_' : toupper((unsigned char)*c));
    return out;
}

/* An empty variable counts as unset, which is what templates make of a missing value. */
static const char *variable_value(const char *flag_name)
{
    char name[NAME_BYTES];
    const char *value = getenv(variable_name(flag_name, name));
    return value && *value ? value : NULL;
}

static bool read_environment(struct parser *p, struct err *err)
{
    for (size_t s = 0; s < p->program->set_count; s++) {
        const struct flag_set *set = &p->program->sets[s];
        for (const struct flag *flag = set->flags; flag && flag < set->flags + set->count; flag++) {
            const char *value = variable_value(flag->name);
            if (value && find_flag(p->program, bytes_of(flag->name)) == flag &&
                !remember(p, flag, value, SOURCE_ENVIRONMENT, err))
                return false;
        }
    }
    return true;
}

static bool is_list(const struct flag *flag)
{
    return flag->type == FLAG_TYPE_LIST || flag->type == FLAG_TYPE_REPEATED;
}

static bool read_value(struct parser *p, const struct flag *flag, const struct yaml *node,
                       struct err *err)
{
    if (node->kind == YAML_NULL)
        return true;
    if (node->kind != YAML_TEXT)
        return err_set(err, ERR_INVALID, "%s takes %s", flag->name,
                       is_list(flag) ? "a list of plain values" : "one plain value");
    return remember(p, flag, (const char *)node->text.data, SOURCE_FILE, err);
}

static bool read_member(struct parser *p, const struct yaml *member, struct err *err)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s", member->key);
    for (char *c = name; (c = strchr(c, '_'));)
        *c = '-';
    const struct flag *flag = find_flag(p->program, bytes_of(name));
    if (!flag)
        return refuse_unknown(p->program, "setting", "", bytes_of(name), err);
    VEC_EACH(setting, &p->settings)
        if (setting->source == SOURCE_FILE && setting->name == flag->name)
            return err_set(err, ERR_INVALID, "%s is set twice", flag->name);

    if (member->kind != YAML_LIST || !is_list(flag))
        return read_value(p, flag, member, err);
    for (size_t i = 0; i < member->count; i++)
        if (!read_value(p, flag, &member->items[i], err))
            return false;
    return true;
}

static bool read_settings(struct parser *p, struct err *err)
{
    struct bytes text;
    struct yaml root;
    if (!file_read(p->arena, p->file, FILE_MAX_BYTES, &text, err) ||
        !yaml_tree_parse(p->arena, text, &root, err))
        return false;
    if (root.kind != YAML_MAP && root.kind != YAML_NULL)
        return err_set(err, ERR_INVALID, "expected lines like \"listen: 127.0.0.1:4040\"");
    for (size_t i = 0; i < root.count; i++)
        if (!read_member(p, &root.items[i], err))
            return err_wrap(err, "line %zu", root.items[i].line);
    return true;
}

static bool read_file(struct parser *p, struct err *err)
{
    if (!p->file)
        p->file = variable_value("config");
    if (!p->file || read_settings(p, err))
        return true;
    return err_set(err, ERR_INVALID, "--config %s: %s", p->file, err->message);
}

static bool store_bool(const char *text, bool *out, struct err *err)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return err_set(err, ERR_INVALID, "\"%s\" is neither true nor false", text);
}

static bool store_string(const struct flag *flag, const char *text, const char **out,
                         struct err *err)
{
    bool allowed = !flag->choices;
    for (struct bytes rest = bytes_of(flag->choices); rest.size && !allowed;)
        allowed = bytes_equal(bytes_split(&rest, '|'), bytes_of(text));
    *out = text;
    return allowed || err_set(err, ERR_INVALID, "\"%s\" is not one of %s", text, flag->choices);
}

static bool list_append(struct arena *arena, struct flag_list *list, struct bytes item,
                        struct err *err)
{
    /* The capacity is the count rounded up to a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = arena_grow(arena, (void *)list->items, list->count * sizeof *list->items,
                                 MAX(2 * list->count, 1) * sizeof *list->items);
    const char *copy = list->items ? arena_string(arena, item) : NULL;
    if (!copy)
        return arena_error(arena, err);
    list->items[list->count++] = copy;
    return true;
}

static bool store(struct arena *arena, const struct flag *flag, const char *text, void *member,
                  struct err *err)
{
    char *end;
    switch (flag->type) {
    case FLAG_TYPE_STRING:
        return store_string(flag, text, member, err);
    case FLAG_TYPE_BOOL:
        return store_bool(text, member, err);
    case FLAG_TYPE_INT:
        return (bytes_to_i64(bytes_of(text), member) && *(int64_t *)member >= 0) ||
               err_set(err, ERR_INVALID, "\"%s\" is not a whole number of 0 or more", text);
    case FLAG_TYPE_DOUBLE:
        *(double *)member = strtod(text, &end);
        return (end != text && !*end && isfinite(*(double *)member)) ||
               err_set(err, ERR_INVALID, "\"%s\" is not a number", text);
    case FLAG_TYPE_SIZE:
        return units_parse_size(bytes_of(text), member, err);
    case FLAG_TYPE_DURATION:
        return units_parse_duration(bytes_of(text), member, err);
    case FLAG_TYPE_REPEATED:
        return list_append(arena, member, bytes_of(text), err);
    case FLAG_TYPE_LIST:
        for (struct bytes rest = bytes_of(text); rest.size;) {
            struct bytes item = bytes_trim(bytes_split(&rest, ','));
            if (item.size && !list_append(arena, member, item, err))
                return false;
        }
    }
    return true;
}

static bool name_source(const struct parser *p, const struct setting *setting, struct err *err)
{
    char name[NAME_BYTES];
    if (setting->source == SOURCE_ENVIRONMENT)
        return err_wrap(err, "%s", variable_name(setting->name, name));
    if (setting->source == SOURCE_FILE)
        return err_wrap(err, "%s: %s", p->file, setting->name);
    return err_wrap(err, "--%s", setting->name);
}

static bool apply(struct parser *p, const struct flag *flag, void *member, struct err *err)
{
    /* Settings were gathered from the strongest source to the weakest. */
    enum source winner = SOURCE_DEFAULT;
    VEC_EACH(setting, &p->settings) {
        if (setting->source > winner || strcmp(setting->name, flag->name) != 0)
            continue;
        if (winner == SOURCE_DEFAULT && is_list(flag))
            *(struct flag_list *)member = (struct flag_list){0};
        winner = setting->source;
        if (!store(p->arena, flag, setting->value, member, err))
            return name_source(p, setting, err);
    }
    if (winner == SOURCE_DEFAULT && flag->fallback)
        return store(p->arena, flag, flag->fallback, member, err) ||
               err_wrap(err, "the default of --%s", flag->name);
    bool empty = is_list(flag) && ((struct flag_list *)member)->count == 0;
    if (flag->required && (winner == SOURCE_DEFAULT || empty))
        return err_set(err, ERR_INVALID, "--%s is required. %s", flag->name, flag->help);
    return true;
}

bool flags_parse(struct arena *arena, const struct flag_program *program, int argc,
                 char *const *argv, struct flag_result *out, struct err *err)
{
    *out = (struct flag_result){0};
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++) {
        out->help |= strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0;
        out->version |= strcmp(argv[i], "--version") == 0 && !find_flag(program, BYTES("version"));
    }
    if (out->help || out->version)
        return true;

    struct parser p = {.arena = arena, .program = program};
    if (!read_arguments(&p, argc, argv, err) || !read_environment(&p, err) || !read_file(&p, err))
        return false;
    for (size_t s = 0; s < program->set_count; s++) {
        const struct flag_set *set = &program->sets[s];
        for (size_t i = 0; i < set->count; i++)
            if (!apply(&p, &set->flags[i], (char *)set->config + set->flags[i].offset, err))
                return false;
    }
    out->arguments = (struct flag_list){p.arguments.items, p.arguments.count};
    return true;
}

int flags_parse_or_explain(struct arena *arena, const struct flag_program *program, int argc,
                           char *const *argv, struct flag_list *arguments)
{
    struct flag_result result;
    struct err err;
    if (!flags_parse(arena, program, argc, argv, &result, &err)) {
        flags_print_error(program->name, err.message);
        fprintf(stderr, "Run \"%s --help\" for its flags.\n", program->name);
        return EXIT_USAGE;
    }
    if (result.help)
        flags_print_help(program, stdout);
    else if (result.version)
        printf("%.*s %s (%s)\n", (int)strcspn(program->name, " "), program->name, version_number(),
               version_commit());
    if (arguments)
        *arguments = result.arguments;
    return result.help || result.version ? EXIT_SUCCESS : -1;
}
