/* Each step leaves *out NULL if its part is not to blame. */
#include "services/query-frontend/v1/explain.h"

#include "services/query-frontend/v1/type_names.h"

#define NOTHING_NEAR ((struct near){0})

bool explain_as(struct arena *arena, const char *part, char *message, struct near near,
                Api__NoMatch **out, struct err *err)
{
    Api__NoMatch *no_match = api_message(arena, &api__no_match__descriptor);
    char **texts = ARENA_ARRAY(arena, char *, near.count);
    if (!message || !no_match || !texts)
        return arena_error(arena, err);
    for (size_t i = 0; i < near.count; i++) {
        texts[i] = arena_string(arena, near.items[i]);
        if (!texts[i])
            return arena_error(arena, err);
    }
    /* It may quote a request, and only what is UTF-8 can be sent. */
    message[bytes_utf8_prefix(bytes_of(message))] = '\0';
    no_match->part = (char *)part;
    no_match->message = message;
    no_match->near = texts;
    no_match->n_near = near.count;
    *out = no_match;
    return true;
}

/* The matcher between two texts. NULL when the arena refuses. */
static char *with_matcher(struct arena *arena, const char *before, const struct matcher *matcher,
                          const char *after)
{
    struct buffer text = {.arena = arena};
    buffer_text(&text, before);
    matcher_print(&text, matcher);
    buffer_text(&text, after);
    buffer_byte(&text, '\0');
    return text.failed ? NULL : (char *)text.data;
}

/* An expression's longest run of ordinary characters, which is what a name could be near to. */
static struct bytes plain_part(struct bytes expression)
{
    struct bytes longest = {0};
    for (size_t from = 0, i = 0; i <= expression.size; i++) {
        if (i < expression.size && !strchr("\\^$|?*+()[]{}", expression.data[i]))
            continue;
        if (i - from > longest.size)
            longest = bytes_slice(expression, from, i);
        from = i + 1;
    }
    return longest;
}

static bool blame_service(const struct source *source, Api__NoMatch **out, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct catalog all;
    if (!catalog_load(source->call, TIME_RANGE_ALL, (struct selector){0}, &all, err))
        return false;
    const char *tenant = source->call->request->tenant;
    if (!all.count)
        return explain_as(arena, "tenant",
                          source->call->frontend->context->multitenancy
                              ? arena_printf(arena, "The tenant %s has no profiles.", tenant)
                              : arena_printf(arena, "No profiles have been stored yet."),
                          NOTHING_NEAR, out, err);

    struct text_list names;
    if (!catalog_names(arena, all, &names))
        return arena_error(arena, err);
    const struct matcher *matcher = source->selector.matchers;
    size_t known = 0;
    for (size_t i = source->selector.count; i-- > 0;)
        if (catalog_knows(&source->selector.matchers[i])) {
            matcher = &source->selector.matchers[i];
            known++;
        }
    if (!known)
        return true; /* The first profiles arrived a moment ago. */
    char *message =
        known > 1 ? arena_printf(arena, "No service meets all the conditions on its name.")
        : matcher->op == MATCH_EQUAL
            ? arena_printf(arena, "There is no service \"%s\".", api_text(matcher->value))
            : with_matcher(arena, "No service matches ", matcher, ".");
    struct near near = near_or_first(plain_part(matcher->value), names);
    return explain_as(arena, "service", message, near, out, err);
}

static bool has_type(const struct source *source, struct bytes name, struct text_list ids)
{
    return type_name_is_id(name) ? text_list_find(ids, source->selection.type_id) < ids.count
                                 : type_name_choose(name, ids).size > 0;
}

static bool blame_type(const struct source *source, struct text_list ids, Api__NoMatch **out,
                       struct err *err)
{
    struct arena *arena = source->call->arena;
    /* One side of a diff can have a type that it did not ask for. */
    struct bytes asked = bytes_of(source->asked->type);
    if (!asked.size && !source->type_unknown)
        asked = source->selection.type_id;
    if (!asked.size || has_type(source, asked, ids))
        return true;
    struct bytes *names = ARENA_ARRAY(arena, struct bytes, ids.count);
    if (!names)
        return arena_error(arena, err);
    for (size_t i = 0; i < ids.count; i++)
        names[i] = type_name_is_id(asked) ? ids.items[i] : type_name_shortest(ids.items[i], ids);
    char *message =
        arena_printf(arena, "%s no profiles of the type \"%s\".",
                     source->file ? "The file has" : "The selected services have", api_text(asked));
    return explain_as(arena, "type", message,
                      near_or_first(asked, (struct text_list){names, ids.count}), out, err);
}

static bool blame_range(const struct source *source, struct catalog catalog, Api__NoMatch **out,
                        struct err *err)
{
    struct arena *arena = source->call->arena;
    int64_t first_ns = INT64_MAX, last_ns = 0;
    for (size_t i = 0; i < catalog.count; i++) {
        first_ns = MIN(first_ns, catalog.services[i]->first_ns);
        last_ns = MAX(last_ns, catalog.services[i]->last_ns);
    }
    char times[4][CLOCK_TEXT_BYTES];
    char *message = arena_printf(
        arena, "There are no such profiles from %s to %s. Those stored run from %s to %s.",
        clock_format(source->selection.range.from_ns, times[0]),
        clock_format(source->selection.range.to_ns, times[1]), clock_format(first_ns, times[2]),
        clock_format(last_ns, times[3]));
    if (!explain_as(arena, "range", message, NOTHING_NEAR, out, err))
        return false;
    (*out)->first_ns = first_ns;
    (*out)->last_ns = last_ns;
    return true;
}

/* Tenant, service, type and range. Leaves the probe with the matchers on the service alone. */
static bool blame_stored(const struct source *source, struct source *probe, Api__NoMatch **out,
                         struct err *err)
{
    struct arena *arena = source->call->arena;
    struct catalog catalog;
    struct text_list ids, names;
    if (!catalog_load(source->call, TIME_RANGE_ALL, source->selector, &catalog, err))
        return false;
    if (!catalog.count)
        return blame_service(source, out, err);
    struct matcher *known = ARENA_ARRAY(arena, struct matcher, source->selector.count);
    if (!known || !catalog_types(arena, catalog, &ids))
        return arena_error(arena, err);
    if (!blame_type(source, ids, out, err))
        return false;
    size_t count = 0;
    for (size_t i = 0; i < source->selector.count; i++)
        if (catalog_knows(&source->selector.matchers[i]))
            known[count++] = source->selector.matchers[i];
    return *out || (source_select(probe, (struct selector){known, count}, err) &&
                    source_label_names(probe, &names, err) &&
                    (names.count || blame_range(source, catalog, out, err)));
}

bool explain_label(struct source *source, struct bytes name, Api__NoMatch **out, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct text_list names;
    if (!source_label_names(source, &names, err))
        return false;
    struct bytes *shown = ARENA_ARRAY(arena, struct bytes, names.count);
    size_t count = 0;
    for (size_t i = 0; shown && i < names.count; i++)
        if (!bytes_has_prefix(names.items[i], BYTES("__")))
            shown[count++] = names.items[i];
    return explain_as(arena, "selector",
                      shown ? arena_printf(arena, "There is no label \"%s\".", api_text(name))
                            : NULL,
                      near_or_first(name, (struct text_list){shown, count}), out, err);
}

bool explain_prefix(struct arena *arena, const char *prefix, struct text_list names,
                    Api__NoMatch **out, struct err *err)
{
    return explain_as(arena, "prefix", arena_printf(arena, "None begins with \"%s\".", prefix),
                      near_or_first(bytes_of(prefix), names), out, err);
}

/* `probe` holds something, and nothing once the matcher is added. */
static bool blame_matcher(struct source *probe, const struct matcher *matcher, Api__NoMatch **out,
                          struct err *err)
{
    struct arena *arena = probe->call->arena;
    struct text_list values;
    if (!source_label_values(probe, matcher->name, &values, err))
        return false;
    if (!values.count)
        return explain_label(probe, matcher->name, out, err);
    struct near near = near_or_first(plain_part(matcher->value), values);
    for (size_t i = 0; i < near.count; i++) {
        struct matcher other = {matcher->name, MATCH_EQUAL, near.items[i]};
        near.items[i] = bytes_of(with_matcher(arena, "", &other, ""));
        if (!near.items[i].data)
            return arena_error(arena, err);
    }
    char *message = with_matcher(arena, "Nothing matches ", matcher, ".");
    return explain_as(arena, "selector", message, near, out, err);
}

static bool blame_selector(const struct source *source, struct source *probe, Api__NoMatch **out,
                           struct err *err)
{
    for (size_t i = 0; i < source->selector.count; i++) {
        const struct matcher *matcher = &source->selector.matchers[i];
        if (!source->file && catalog_knows(matcher))
            continue;
        struct source narrower = *probe;
        struct selector both;
        struct text_list names;
        if (!selector_and(source->call->arena, probe->selector, (struct selector){matcher, 1},
                          &both, err) ||
            !source_select(&narrower, both, err) || !source_label_names(&narrower, &names, err))
            return false;
        if (!names.count)
            return blame_matcher(probe, matcher, out, err);
        *probe = narrower;
    }
    return true;
}

bool explain_function(struct source *source, const struct tree *tree, const char *part,
                      const char *word, Api__NoMatch **out, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct tree own;
    if (!tree && !source_tree(source, NULL, &own, err))
        return false;
    tree = tree ? tree : &own;
    bool is_name = strcmp(part, "function") == 0;
    char *message = is_name ? arena_printf(arena, "No function is called \"%s\".", word)
                            : arena_printf(arena, "No function matches \"%s\".", word);
    struct near near = near_find(is_name ? bytes_of(word) : plain_part(bytes_of(word)),
                                 (struct text_list){tree->names, tree->name_count});
    return explain_as(arena, part, message, near, out, err);
}

static bool blame_if_empty(struct source *probe, const char *part, const char *message,
                           Api__NoMatch **out, struct err *err)
{
    struct arena *arena = probe->call->arena;
    int64_t total;
    bool empty;
    return *out || (source_total(probe, &total, &empty, err) &&
                    (!empty || explain_as(arena, part, arena_printf(arena, "%s", message),
                                          NOTHING_NEAR, out, err)));
}

static bool blame_filters(const struct source *source, struct source *probe, Api__NoMatch **out,
                          struct err *err)
{
    const struct selection *whole = &source->selection;
    struct selection *part = &probe->selection;
    if (!blame_if_empty(probe, "values", "The selected series have no samples in this range.", out,
                        err))
        return false;
    part->span_id_count = whole->span_id_count;
    if (part->span_id_count &&
        !blame_if_empty(probe, "span_ids", "No sample belongs to these spans.", out, err))
        return false;
    part->trace_id_count = whole->trace_id_count;
    if (part->trace_id_count &&
        !blame_if_empty(probe, "trace_ids", "No sample belongs to these traces.", out, err))
        return false;
    if (*out)
        return true;

    struct source focused = *probe;
    focused.selection.focus = whole->focus;
    int64_t total;
    bool empty = false;
    if (whole->focus.size && !source_total(&focused, &total, &empty, err))
        return false;
    if (empty)
        return explain_function(probe, NULL, "focus", source->asked->focus, out, err);
    focused.selection.ignore = whole->ignore;
    return !whole->ignore.size ||
           blame_if_empty(&focused, "ignore", "Every stack holds an ignored function.", out, err);
}

bool explain_selection(const struct source *source, Api__NoMatch **out, struct err *err)
{
    struct source probe = *source;
    probe.selection.span_id_count = probe.selection.trace_id_count = 0;
    probe.selection.focus = probe.selection.ignore = probe.selection.hide = (struct bytes){0};
    *out = NULL;
    bool ok = source->file ? blame_type(source, source->type_ids, out, err) &&
                                 source_select(&probe, (struct selector){0}, err)
                           : blame_stored(source, &probe, out, err);
    ok = ok && (*out || blame_selector(source, &probe, out, err));
    ok = ok && (*out || !source->selection.type_id.size || blame_filters(source, &probe, out, err));
    struct arena *arena = source->call->arena;
    return ok && (*out || explain_as(arena, "values", arena_printf(arena, "Nothing is selected."),
                                     NOTHING_NEAR, out, err));
}
