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

/* `chosen` has the type of each service. */
static bool make_part(struct fleet_part *part, struct catalog services, const struct bytes *chosen,
                      struct bytes id, struct err *err)
{
    struct arena *arena = part->source.call->arena;
    struct catalog others = {ARENA_ARRAY(arena, Api__Service *, services.count)};
    part->members.services = ARENA_ARRAY(arena, Api__Service *, services.count);
    if (!others.services || !part->members.services)
        return arena_error(arena, err);
    for (size_t i = 0; i < services.count; i++)
        if (bytes_equal(chosen[i], id))
            part->members.services[part->members.count++] = services.services[i];
        else if (has_type(services.services[i], id))
            others.services[others.count++] = services.services[i];
    if (!source_choose_type(&part->source, id, part->source.type_ids, err))
        return false;
    if (!others.count)
        return true;
    return others.count < part->members.count
               ? add_matcher(&part->source, MATCH_NOT_REGEX, others, err)
               : add_matcher(&part->source, MATCH_REGEX, part->members, err);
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

    struct intern ids = {.arena = arena};
    struct bytes *chosen = ARENA_ARRAY(arena, struct bytes, services.count);
    if (!chosen)
        return arena_error(arena, err);
    for (size_t i = 0; i < services.count; i++) {
        struct text_list own;
        uint32_t id;
        if (!api_text_list(arena, services.services[i]->types, services.services[i]->n_types, &own))
            return arena_error(arena, err);
        chosen[i] = type_name_choose(type_name, own);
        if (chosen[i].size && !intern_borrow(&ids, chosen[i], &id))
            return arena_error(arena, err);
    }

    *out = (struct fleet){ARENA_ARRAY(arena, struct fleet_part, ids.keys.count), ids.keys.count};
    if (!out->parts)
        return arena_error(arena, err);
    for (uint32_t id = 0; id < out->count; id++) {
        out->parts[id].source = *whole;
        if (!make_part(&out->parts[id], services, chosen, intern_key(&ids, id), err))
            return false;
    }
    return true;
}
