#include "services/query-frontend/v1/fleet.h"

#include "common/profile/regex.h"
#include "services/query-frontend/v1/type_names.h"

/* A longer list saves little, and its expression could pass the size that compiles. */
#define NARROW_MOST_SERVICES 100

static bool add_matcher(struct source *source, enum matcher_op op, struct catalog services,
                        struct err *err)
{
    struct arena *arena = source->call->arena;
    struct buffer names = {.arena = arena};
    for (size_t i = 0; i < services.count; i++) {
        if (i)
            buffer_byte(&names, '|');
        regex_put_literal(&names, bytes_of(services.services[i]->name));
    }
    struct bytes expression;
    struct selector added = {0}, both;
    return buffer_finish(&names, &expression, err) &&
           selector_add(arena, &added, LABEL_SERVICE, op, expression, err) &&
           selector_and(arena, source->selector, added, &both, err) &&
           source_select(source, both, err);
}

bool fleet_narrow(struct source *source, struct catalog services, struct err *err)
{
    return services.count > NARROW_MOST_SERVICES || add_matcher(source, MATCH_REGEX, services, err);
}

static bool has_type(const Api__Service *service, struct bytes id)
{
    for (size_t i = 0; i < service->n_types; i++)
        if (bytes_equal(bytes_of(service->types[i]), id))
            return true;
    return false;
}

/* `keys` has that of each service. */
static bool make_part(struct fleet_part *part, struct catalog services, const struct bytes *keys,
                      struct bytes key, struct err *err)
{
    struct arena *arena = part->source.call->arena;
    struct catalog others = {ARENA_ARRAY(arena, Api__Service *, services.count)};
    part->members.services = ARENA_ARRAY(arena, Api__Service *, services.count);
    if (!others.services || !part->members.services)
        return arena_error(arena, err);
    if (!source_choose_type(&part->source, key, part->source.type_ids, err))
        return false;
    part->set_apart = key.size > part->source.selection.type_id.size;
    for (size_t i = 0; i < services.count; i++)
        if (bytes_equal(keys[i], key))
            part->members.services[part->members.count++] = services.services[i];
        else if (has_type(services.services[i], part->source.selection.type_id))
            others.services[others.count++] = services.services[i];
    if (!others.count)
        return true;
    return others.count < part->members.count
               ? add_matcher(&part->source, MATCH_NOT_REGEX, others, err)
               : add_matcher(&part->source, MATCH_REGEX, part->members, err);
}

/* Go's allocations and contention are cumulative from one client and deltas from another, under
 * one ID. Where services differ so, this gives the cumulative ones a key of their own: the ID with
 * a sixth part. Time spent and snapshots are spared the listing. */
static bool set_apart(const struct source *whole, struct text_list names, struct bytes id,
                      struct bytes *keys, struct err *err)
{
    struct api_call *call = whole->call;
    struct source source = *whole;
    if (!source_choose_type(&source, id, whole->type_ids, err))
        return false;
    if (source.type.kind != TYPE_DELTA || bytes_equal(source.type.name, BYTES("process_cpu")) ||
        bytes_equal(source.type.name, BYTES("wall")))
        return true;
    const struct bytes wanted[] = {LABEL_KIND, LABEL_SERVICE};
    struct label_set_list sets;
    if (!engine_label_sets(call->frontend->engine, &call->context, &source.selection,
                           (struct text_list){wanted, COUNT_OF(wanted)}, &sets, err))
        return false;
    struct bytes key = bytes_of(arena_printf(call->arena, "%s:cumulative", api_text(id)));
    if (!key.data)
        return arena_error(call->arena, err);
    bool has_deltas = false;
    for (size_t i = 0; i < sets.count; i++)
        has_deltas |= bytes_equal(labels_get(sets.items[i], LABEL_KIND), BYTES("delta"));
    for (size_t i = 0; i < sets.count && has_deltas; i++) {
        size_t place = text_list_find(names, labels_get(sets.items[i], LABEL_SERVICE));
        if (place < names.count && bytes_equal(keys[place], id) &&
            !bytes_equal(labels_get(sets.items[i], LABEL_KIND), BYTES("delta")))
            keys[place] = key;
    }
    return true;
}

static bool distinct_keys(struct arena *arena, const struct bytes *keys, size_t count,
                          struct text_list *out)
{
    struct bytes *items = ARENA_ARRAY(arena, struct bytes, count);
    size_t kept = 0;
    for (size_t i = 0; items && i < count; i++)
        if (keys[i].size)
            items[kept++] = keys[i];
    *out = text_list_distinct(items, kept);
    return items;
}

bool fleet_split(const struct source *whole, struct catalog services, struct bytes type_name,
                 struct fleet *out, struct err *err)
{
    struct arena *arena = whole->call->arena;
    if (!type_name.size)
        type_name = type_name_choose(BYTES("cpu"), whole->type_ids).size ? BYTES("cpu")
                                                                         : whole->type.sample_type;
    else if (type_name_is_id(type_name))
        type_name = whole->selection.type_id;

    struct text_list names, own, distinct;
    struct bytes *keys = ARENA_ARRAY(arena, struct bytes, services.count);
    if (!keys || !catalog_names(arena, services, &names))
        return arena_error(arena, err);
    for (size_t i = 0; i < services.count; i++) {
        if (!api_text_list(arena, services.services[i]->types, services.services[i]->n_types, &own))
            return arena_error(arena, err);
        keys[i] = type_name_choose(type_name, own);
    }
    if (!distinct_keys(arena, keys, services.count, &distinct))
        return arena_error(arena, err);
    for (size_t i = 0; i < distinct.count; i++)
        if (!set_apart(whole, names, distinct.items[i], keys, err))
            return false;
    if (!distinct_keys(arena, keys, services.count, &distinct))
        return arena_error(arena, err);

    *out = (struct fleet){ARENA_ARRAY(arena, struct fleet_part, distinct.count), distinct.count};
    if (!out->parts)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->count; i++) {
        out->parts[i].source = *whole;
        if (!make_part(&out->parts[i], services, keys, distinct.items[i], err))
            return false;
    }
    return true;
}
