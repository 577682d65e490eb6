#include "bpf-agent/label_rules.h"

#include <stdlib.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/collect/http_settings.h"

#define FILE_MAX_BYTES MIB
#define RULES_MAX_BYTES (8 * MIB)

static bool parse(struct label_rules *rules, struct bytes text, struct err *err)
{
    struct yaml tree;
    if (!arena_copy(rules->arena, text, &text))
        return arena_error(rules->arena, err);
    if (!yaml_tree_parse(rules->arena, text, &tree, err) ||
        !yaml_expect_keys(&tree, YAML_KEYS("relabel_configs"), err))
        return false;
    /* So a file that is being rewritten in place does not lift the rules for a moment. */
    const struct yaml *list = yaml_find(&tree, "relabel_configs");
    if (!list)
        return err_set(err, ERR_INVALID, "it has no relabel_configs; for no rules, write []");
    YAML_EACH(rule, list)
        YAML_EACH(member, rule)
            rules->may_set_tenant |= bytes_equal(member->text, BYTES("__tenant_id__"));
    return relabel_load(rules->arena, list, &rules->list, err);
}

bool label_rules_refresh(struct label_rules *rules, bool *changed, struct err *err)
{
    *changed = false;
    if (!rules->path)
        return true;
    SCOPED_ARENA struct arena scratch = arena_with_limit(4 * FILE_MAX_BYTES);
    struct bytes text;
    bool read = file_read(&scratch, rules->path, FILE_MAX_BYTES, &text, err);
    uint64_t seen = hash_bytes(read ? text : bytes_of(err->message), read);
    *changed = seen != rules->seen;
    rules->seen = seen;
    if (!*changed)
        return true;
    if (!read)
        return err_wrap(err, "%s", rules->path);

    struct label_rules fresh = {rules->path, .arena = malloc(sizeof(struct arena)), .seen = seen};
    if (!fresh.arena)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *fresh.arena = arena_with_limit(RULES_MAX_BYTES);
    bool parsed = parse(&fresh, text, err);
    label_rules_release(parsed ? rules : &fresh);
    if (!parsed)
        return err_wrap(err, "%s", rules->path);
    *rules = fresh;
    return true;
}

void label_rules_release(struct label_rules *rules)
{
    if (rules->arena)
        arena_release(rules->arena);
    free(rules->arena);
    rules->arena = NULL;
    rules->list = (struct relabel_rules){0};
}
