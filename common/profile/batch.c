#include "common/profile/batch.h"

static const struct sample_extra no_extra;

bool batch_init(struct batch *batch, struct arena *arena)
{
    *batch = (struct batch){.arena = arena};
    return symbols_init(&batch->symbols, arena) && label_sets_init(&batch->label_sets, arena) &&
           VEC_PUSH(arena, &batch->extras, no_extra);
}

struct profile *batch_add_profile(struct batch *batch, size_t type_count)
{
    struct profile *profile = ARENA_NEW(batch->arena, struct profile);
    struct profile_type *types = ARENA_ARRAY(batch->arena, struct profile_type, type_count);
    if (!profile || !types || !VEC_PUSH(batch->arena, &batch->profiles, profile))
        return NULL;
    profile->types = types;
    profile->type_count = type_count;
    return profile;
}

bool batch_add_extra(struct batch *batch, const struct sample_extra *extra, uint32_t *id)
{
    bool empty = memcmp(extra, &no_extra, sizeof no_extra) == 0;
    *id = empty ? 0 : (uint32_t)batch->extras.count;
    return empty || VEC_PUSH(batch->arena, &batch->extras, *extra);
}

bool batch_add_sample(struct batch *batch, struct profile *profile, struct sample sample,
                      const int64_t *values)
{
    if (!VEC_RESERVE(batch->arena, &profile->values, profile->type_count) ||
        !VEC_PUSH(batch->arena, &profile->samples, sample))
        return false;
    for (size_t i = 0; i < profile->type_count; i++)
        profile->values.items[profile->values.count++] = values[i];
    return true;
}
