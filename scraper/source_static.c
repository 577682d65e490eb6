/* static_configs, and the form of a group, which files and HTTP share with it. */
#include "scraper/endpoint.h"
#include "scraper/source.h"

/* Appends the members of {targets, labels}, each with the labels of `extra` too. They borrow the
 * tree's text. */
static bool source_read_group(struct arena *arena, const struct yaml *group, struct labels extra,
                              members *out, struct err *err)
{
    if (!yaml_expect_keys(group, YAML_KEYS("targets", "labels"), err))
        return false;
    const struct yaml *targets = yaml_find(group, "targets");
    const struct yaml *labels = yaml_find(group, "labels");
    if (!settings_expect_texts(targets, err) || (labels && !yaml_expect(labels, YAML_MAP, err)))
        return false;
    size_t count = 0;
    struct label *items = ARENA_ARRAY(arena, struct label, labels ? labels->count : 0);
    if (!items)
        return arena_error(arena, err);
    YAML_EACH(label, labels) {
        items[count].name = bytes_of(label->key);
        if (!yaml_text(label, &items[count++].value, err))
            return false;
        if (!*label->key)
            return yaml_fail(label, err, "a label needs a name");
    }
    struct labels shared;
    if (!labels_union(arena, extra, labels_normalize(items, count), &shared))
        return arena_error(arena, err);
    YAML_EACH(target, targets) {
        struct labels member;
        if (!labels_with(arena, shared, LABEL_ADDRESS, target->text, &member) ||
            !VEC_PUSH(arena, out, member))
            return arena_error(arena, err);
    }
    return true;
}

bool source_read_groups(struct arena *arena, struct bytes document, struct labels extra,
                        members *out, struct err *err)
{
    struct yaml root;
    if (!yaml_tree_parse(arena, document, &root, err) || !yaml_expect(&root, YAML_LIST, err))
        return false;
    for (size_t i = 0; i < root.count; i++)
        if (!source_read_group(arena, &root.items[i], extra, out, err))
            return false;
    return true;
}

bool source_load_interval(const struct yaml *item, int64_t *out_ns, struct err *err)
{
    const struct yaml *interval = yaml_find(item, "refresh_interval");
    return yaml_duration(interval, out_ns, err) &&
           ((*out_ns >= 100 * NS_PER_MS && *out_ns <= 365 * NS_PER_DAY) ||
            yaml_fail(interval, err, "this must be between 100ms and 1y"));
}

static bool static_load(struct arena *arena, const struct yaml *item, const char *folder,
                        const void **settings, struct err *err)
{
    members *group = ARENA_NEW(arena, members);
    if (!group)
        return arena_error(arena, err);
    *settings = group;
    if (!source_read_group(arena, item, (struct labels){0}, group, err))
        return false;
    const struct yaml *targets = yaml_find(item, "targets");
    YAML_EACH(target, targets)
        if (strstr((const char *)target->text.data, "://"))
            return yaml_fail(target, err,
                             "a target is host:port; scheme and path_prefix give the rest");
    return true;
}

static bool static_start(struct source *source, struct err *err)
{
    source_put(source, 0, source->settings);
    return true;
}

const struct source_kind source_static = {"static_configs", static_load, static_start};
