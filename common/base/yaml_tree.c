#include "common/base/yaml_tree.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <yaml.h>

#include "common/base/flags.h"
#include "common/base/intern.h"
#include "common/base/units.h"

typedef VEC(struct yaml) yaml_nodes;

/* An alias shares its anchor's items, so a small text never makes a large tree. */
struct parser {
    struct arena *arena;
    yaml_parser_t yaml;
    yaml_event_t event;
    struct intern anchor_names;
    yaml_nodes anchors;
};

void yaml_describe(const struct yaml *node, struct err *err, const char *format, ...)
{
    char text[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    err_format(err, ERR_INVALID, "line %zu: %.100s%s%s", node->line, node->key,
               *node->key ? ": " : "", text);
}

static bool advance(struct parser *p, struct err *err)
{
    yaml_event_delete(&p->event);
    return yaml_parser_parse(&p->yaml, &p->event) ||
           err_set(err, ERR_INVALID, "line %zu: %s", p->yaml.problem_mark.line + 1,
                   p->yaml.problem ? p->yaml.problem : "this is not YAML");
}

static bool parse_node(struct parser *p, size_t depth, struct yaml *out, struct err *err);

static bool parse_scalar(struct parser *p, struct yaml *out, struct err *err)
{
    struct bytes text = {p->event.data.scalar.value, p->event.data.scalar.length};
    if (p->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        (!text.size || bytes_equal(text, BYTES("~")) || bytes_equal(text, BYTES("null"))))
        return true;
    if (memchr(text.data, '\0', text.size))
        return yaml_fail(out, err, "the text holds a NUL");
    out->kind = YAML_TEXT;
    return arena_copy(p->arena, text, &out->text) || arena_error(p->arena, err);
}

static bool parse_list(struct parser *p, size_t depth, struct yaml *out, struct err *err)
{
    yaml_nodes items = {0};
    while (advance(p, err)) {
        if (p->event.type == YAML_SEQUENCE_END_EVENT) {
            *out = (struct yaml){YAML_LIST, out->line, "", out->text, items.items, items.count};
            return true;
        }
        struct yaml item;
        if (!parse_node(p, depth + 1, &item, err))
            return false;
        if (!VEC_PUSH(p->arena, &items, item))
            return arena_error(p->arena, err);
    }
    return false;
}

struct members {
    yaml_nodes nodes;
    struct intern keys;
};

/* A merged member yields to one that is already there. */
static bool add_member(struct members *members, const struct yaml *member, bool merged,
                       struct err *err)
{
    struct arena *arena = members->keys.arena;
    uint32_t id;
    if (!intern_borrow(&members->keys, bytes_of(member->key), &id))
        return arena_error(arena, err);
    if (id < members->nodes.count)
        return merged ||
               yaml_fail(member, err, "this is set on line %zu too", members->nodes.items[id].line);
    return VEC_PUSH(arena, &members->nodes, *member) || arena_error(arena, err);
}

static bool merge(struct members *members, const struct yaml *source, struct err *err)
{
    const struct yaml *maps = source->kind == YAML_LIST ? source->items : source;
    size_t count = source->kind == YAML_LIST ? source->count : 1;
    for (size_t i = 0; i < count; i++) {
        if (!yaml_expect(&maps[i], YAML_MAP, err))
            return false;
        for (size_t j = 0; j < maps[i].count; j++)
            if (!add_member(members, &maps[i].items[j], true, err))
                return false;
    }
    return true;
}

static bool parse_map(struct parser *p, size_t depth, struct yaml *out, struct err *err)
{
    struct members members = {.keys.arena = p->arena};
    struct yaml merged = {.key = ""};
    while (advance(p, err)) {
        if (p->event.type == YAML_MAPPING_END_EVENT) {
            bool ok = merge(&members, &merged, err);
            *out = (struct yaml){YAML_MAP,  out->line,           "",
                                 out->text, members.nodes.items, members.nodes.count};
            return ok;
        }
        struct yaml key;
        struct yaml value;
        if (!parse_node(p, depth + 1, &key, err) || !yaml_expect(&key, YAML_TEXT, err) ||
            !advance(p, err) || !parse_node(p, depth + 1, &value, err))
            return false;
        value.key = (const char *)key.text.data;
        value.line = key.line;
        if (strcmp(value.key, "<<") == 0 && merged.kind == YAML_NULL)
            merged = value;
        else if (!add_member(&members, &value, false, err))
            return false;
    }
    return false;
}

static const char *anchor_of(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return (const char *)event->data.mapping_start.anchor;
    default:
        return (const char *)event->data.alias.anchor;
    }
}

/* Reads the node that the current event begins. */
static bool parse_node(struct parser *p, size_t depth, struct yaml *out, struct err *err)
{
    *out = (struct yaml){.line = p->event.start_mark.line + 1, .key = "", .text = BYTES("")};
    if (depth > YAML_MAX_DEPTH)
        return yaml_fail(out, err, "this is nested more than %d deep", YAML_MAX_DEPTH);
    struct bytes anchor = bytes_of(anchor_of(&p->event));
    uint32_t id = 0;
    if (p->event.type == YAML_ALIAS_EVENT) {
        if (!intern_find(&p->anchor_names, anchor, &id))
            return yaml_fail(out, err, "there is no anchor &%.*s above", BYTES_ARG(anchor));
        *out = p->anchors.items[id];
        return true;
    }
    if (anchor.size && !arena_copy(p->arena, anchor, &anchor))
        return arena_error(p->arena, err);
    bool parsed = p->event.type == YAML_SCALAR_EVENT           ? parse_scalar(p, out, err)
                  : p->event.type == YAML_SEQUENCE_START_EVENT ? parse_list(p, depth, out, err)
                                                               : parse_map(p, depth, out, err);
    if (!parsed || !anchor.size)
        return parsed;
    if (!VEC_RESERVE(p->arena, &p->anchors, 1) || !intern_borrow(&p->anchor_names, anchor, &id))
        return arena_error(p->arena, err);
    p->anchors.items[id] = *out;
    p->anchors.count = p->anchor_names.keys.count;
    return true;
}

static bool parse_stream(struct parser *p, struct yaml *out, struct err *err)
{
    *out = (struct yaml){.line = 1, .key = "", .text = BYTES("")};
    while (advance(p, err)) {
        if (p->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (p->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct yaml document;
        if (!advance(p, err) || !parse_node(p, 0, &document, err))
            return false;
        if (out->kind == YAML_NULL)
            *out = document;
        else if (document.kind != YAML_NULL)
            return yaml_fail(&document, err, "a second document begins here; only one is read");
    }
    return false;
}

bool yaml_tree_parse(struct arena *arena, struct bytes text, struct yaml *out, struct err *err)
{
    struct parser p = {.arena = arena, .anchor_names.arena = arena};
    if (!yaml_parser_initialize(&p.yaml))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    yaml_parser_set_input_string(&p.yaml, text.size ? text.data : BYTES("").data, text.size);
    bool ok = parse_stream(&p, out, err);
    yaml_event_delete(&p.event);
    yaml_parser_delete(&p.yaml);
    return ok;
}

const struct yaml *yaml_find(const struct yaml *map, const char *key)
{
    for (size_t i = 0; map && map->kind == YAML_MAP && i < map->count; i++)
        if (strcmp(map->items[i].key, key) == 0)
            return &map->items[i];
    return NULL;
}

bool yaml_expect(const struct yaml *node, enum yaml_kind kind, struct err *err)
{
    static const char *const words[] = {"nothing", "a single value", "a list", "keys and values"};
    return node->kind == kind || node->kind == YAML_NULL ||
           yaml_fail(node, err, "expected %s, found %s", words[kind], words[node->kind]);
}

bool yaml_expect_keys(const struct yaml *map, const char *const *keys, struct err *err)
{
    if (!yaml_expect(map, YAML_MAP, err))
        return false;
    for (size_t i = 0; i < map->count; i++) {
        const char *const *key = keys;
        while (*key && strcmp(*key, map->items[i].key) != 0)
            key++;
        if (*key)
            continue;
        struct suggestion near = {.word = map->items[i].key};
        for (key = keys; *key; key++)
            suggestion_offer(&near, *key);
        return near.best ? yaml_fail(&map->items[i], err, "unknown key; is it %s?", near.best)
                         : yaml_fail(&map->items[i], err, "unknown key");
    }
    return true;
}

bool yaml_text(const struct yaml *node, struct bytes *out, struct err *err)
{
    if (!node)
        return true;
    *out = node->text;
    return yaml_expect(node, YAML_TEXT, err);
}

static bool refuse_value(const struct yaml *node, const char *wanted, struct err *err)
{
    return yaml_expect(node, YAML_TEXT, err) &&
           yaml_fail(node, err, "expected %s, found \"%.*s\"", wanted, BYTES_ARG(node->text));
}

bool yaml_bool(const struct yaml *node, bool *out, struct err *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; node && i < COUNT_OF(words); i++) {
        if (strcasecmp((const char *)node->text.data, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return !node || refuse_value(node, "true or false", err);
}

static bool parse_number(struct bytes text, double *out)
{
    char *end;
    *out = strtod((const char *)text.data, &end);
    return text.size && !*end && isfinite(*out) && *out >= 0;
}

bool yaml_int(const struct yaml *node, int64_t *out, struct err *err)
{
    if (!node || (bytes_to_i64(node->text, out) && *out >= 0))
        return true;
    /* Helm writes large integers as 1e+06. */
    double value;
    if (!parse_number(node->text, &value) || value > 0x1p53 || value != floor(value))
        return refuse_value(node, "a whole number, 0 or more", err);
    *out = (int64_t)value;
    return true;
}

bool yaml_double(const struct yaml *node, double *out, struct err *err)
{
    return !node || parse_number(node->text, out) || refuse_value(node, "a number, 0 or more", err);
}

bool yaml_duration(const struct yaml *node, int64_t *out_ns, struct err *err)
{
    return !node || (units_parse_duration(node->text, out_ns, err) && *out_ns >= 0) ||
           refuse_value(node, "a duration such as 90s, 12h or 30d", err);
}
