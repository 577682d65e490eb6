#include "services/query-frontend/pyroscope/viewed_file.h"

#include "common/formats/format.h"
#include "common/profile/stack_set.h"
#include "services/query-frontend/pyroscope/flamebearer.h"

/* Types are compared pair by pair. */
#define MAX_TYPES 256

static bool same_type(const struct profile_type *a, const struct profile_type *b)
{
    return bytes_equal(a->name, b->name) && bytes_equal(a->sample_type, b->sample_type) &&
           bytes_equal(a->sample_unit, b->sample_unit);
}

static bool add_type(struct viewed_file *file, const struct profile_type *type, struct err *err)
{
    struct arena *arena = file->batch.arena;
    VEC_EACH(known, &file->types)
        if (same_type(&known->type, type))
            return true;
    if (file->types.count == MAX_TYPES)
        return err_set(err, ERR_LIMIT, "the file has more than %d profile types", MAX_TYPES);
    struct viewed_type added = {type->sample_type, *type};
    if (viewed_file_find(file, added.name)) {
        struct buffer name = {.arena = arena};
        buffer_append(&name, type->name);
        buffer_byte(&name, ':');
        buffer_append(&name, type->sample_type);
        if (!buffer_finish(&name, &added.name, err))
            return false;
    }
    return VEC_PUSH(arena, &file->types, added) || arena_error(arena, err);
}

bool viewed_file_read(struct viewed_file *file, struct arena *arena, struct bytes content,
                      const struct decode_limits *limits, struct err *err)
{
    struct format_options options = {.limits = limits};
    struct format_report report;
    *file = (struct viewed_file){0};
    if (!batch_init(&file->batch, arena))
        return arena_error(arena, err);
    if (!(flamebearer_detect(arena, content)
              ? flamebearer_read(&file->batch, content, limits, err)
              : format_read(&file->batch, FORMAT_DETECT, content, &options, &report, err)))
        return false;
    VEC_EACH(profile, &file->batch.profiles)
        for (size_t i = 0; i < (*profile)->type_count; i++)
            if (!add_type(file, &(*profile)->types[i], err))
                return false;
    /* A profile without samples leaves no trace in the batch. */
    static const struct profile_type nothing = {.sample_type = BYTES_INIT("samples"),
                                                .sample_unit = BYTES_INIT("count")};
    return file->types.count || add_type(file, &nothing, err);
}

const struct viewed_type *viewed_file_find(const struct viewed_file *file, struct bytes name)
{
    VEC_EACH(type, &file->types)
        if (bytes_equal(type->name, name))
            return type;
    return NULL;
}

static bool add_column(struct stack_set *set, struct arena *arena, const struct profile *profile,
                       size_t column)
{
    if (!VEC_RESERVE(arena, &set->samples, profile->samples.count))
        return false;
    for (size_t i = 0; i < profile->samples.count; i++)
        set->samples.items[set->samples.count++] = (struct stack_value){
            profile->samples.items[i].stack, profile_values(profile, i)[column]};
    return true;
}

bool viewed_file_tree(const struct viewed_file *file, const struct viewed_type *type,
                      struct tree *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(file->batch.arena);
    struct stack_set set = {file->batch.symbols};
    VEC_EACH(profile, &file->batch.profiles)
        for (size_t i = 0; i < (*profile)->type_count; i++)
            if (same_type(&(*profile)->types[i], &type->type) &&
                !add_column(&set, &scratch, *profile, i))
                return arena_error(&scratch, err);
    return stack_set_tree(file->batch.arena, &set, out, err);
}
