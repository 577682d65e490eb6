#include "common/profile/type.h"

#include "common/profile/profiler.h"

#define ID_PARTS 5

/* In name order, with the part of the ID that each shows. */
enum {
    WHOLE_ID = -1,
    SERVICE = -2
};
static const struct {
    struct bytes name;
    int part;
} derived[] = {
    {BYTES_INIT("__name__"), 0},
    {BYTES_INIT("__period_type__"), 3},
    {BYTES_INIT("__period_unit__"), 4},
    {BYTES_INIT("__profile_type__"), WHOLE_ID},
    {BYTES_INIT("__service_name__"), SERVICE},
    {BYTES_INIT("__type__"), 1},
    {BYTES_INIT("__unit__"), 2},
};

bool profile_type_parse(struct bytes id, struct profile_type *out, struct err *err)
{
    size_t parts = 1;
    for (size_t i = 0; i < id.size; i++)
        parts += id.data[i] == ':';
    if (parts != ID_PARTS && parts != ID_PARTS + 1)
        return err_set(err, ERR_INVALID,
                       "profile type \"%.*s\" is not of the form "
                       "name:sample_type:sample_unit:period_type:period_unit",
                       BYTES_ARG(id));
    out->name = bytes_split(&id, ':');
    out->sample_type = bytes_split(&id, ':');
    out->sample_unit = bytes_split(&id, ':');
    out->period_type = bytes_split(&id, ':');
    out->period_unit = bytes_split(&id, ':');
    out->kind = profile_type_usual_kind(out->sample_type);
    return true;
}

bool profile_type_id(struct arena *arena, const struct profile_type *type, struct bytes *out)
{
    const struct bytes parts[ID_PARTS] = {type->name, type->sample_type, type->sample_unit,
                                          type->period_type, type->period_unit};
    size_t size = ID_PARTS;
    for (size_t i = 0; i < ID_PARTS; i++)
        size += parts[i].size;
    uint8_t *id = arena_alloc(arena, size);
    if (!id)
        return false;
    uint8_t *at = id;
    for (size_t i = 0; i < ID_PARTS; i++) {
        for (size_t j = 0; j < parts[i].size; j++)
            *at++ = parts[i].data[j] == ':' ? '_' : parts[i].data[j];
        *at++ = i + 1 < ID_PARTS ? ':' : '\0';
    }
    *out = (struct bytes){id, size - 1};
    return true;
}

enum type_kind profile_type_usual_kind(struct bytes sample_type)
{
    static const char *const snapshots[] = {"goroutine", "goroutines", "threadcreate",
                                            "live",      "objects",    "space"};
    for (size_t i = 0; i < COUNT_OF(snapshots); i++)
        if (bytes_equal(sample_type, bytes_of(snapshots[i])))
            return TYPE_SNAPSHOT;
    return bytes_has_prefix(sample_type, BYTES("inuse_")) ? TYPE_SNAPSHOT : TYPE_DELTA;
}

static struct bytes derived_value(struct bytes id, struct labels series, int part)
{
    if (part == SERVICE)
        return labels_get(series, LABEL_SERVICE);
    struct bytes value = id;
    for (int i = 0; i <= part; i++)
        value = bytes_split(&id, ':');
    return value;
}

bool profile_type_labels(struct arena *arena, struct bytes id, struct labels series,
                         struct labels *out)
{
    struct label items[COUNT_OF(derived)];
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        items[i] = (struct label){derived[i].name, derived_value(id, series, derived[i].part)};
    return labels_union(arena, (struct labels){items, COUNT_OF(items)}, series, out);
}

struct bytes profile_type_label(struct bytes id, struct labels series, struct bytes name)
{
    if (!bytes_has_prefix(name, BYTES("__")))
        return labels_get(series, name);
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        if (bytes_equal(name, derived[i].name))
            return derived_value(id, series, derived[i].part);
    if ((bytes_equal(name, BYTES(PROFILER_OWN_SERVICE)) && profiler_of(series) == PROFILER_OWN) ||
        (bytes_equal(name, BYTES(PROFILER_AGENT_SERVICE)) && profiler_of(series) == PROFILER_AGENT))
        return labels_get(series, LABEL_SERVICE);
    return labels_get(series, name);
}
