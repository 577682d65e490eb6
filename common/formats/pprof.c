#include "common/formats/pprof.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/formats/pprof_frames.h"
#include "common/profile/go_stacks.h"
#include "common/profile/link.h"

#define MAX_SAMPLE_TYPES 128
/* Tables are sized ahead from the file's own counts, but only this far: they may be lies. */
#define MAX_RESERVED ((size_t)1 << 16)
/* Measured on Go profiles, whose stacks share most of their frames. */
#define SAMPLE_BYTES_PER_NODE 6
/* last_varint() reads this many bytes, which may begin before the list does. */
#define LOOK_BEHIND_BYTES 4

enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
};

/* Field numbers, less one. */
enum {
    LABEL_KEY,
    LABEL_TEXT,
    LABEL_NUMBER,
    LABEL_UNIT,
    LABEL_FIELDS,
};

struct sample_parts {
    struct bytes locations; /* Varints, leaf first. The byte before them is below 0x80. */
    struct bytes labels;    /* The fields from the first label to the last. */
    size_t value_count;
};

struct decoder {
    struct batch *batch;
    struct profile *profile;
    struct pprof_index index;
    struct pprof_frames frames;
    bool is_heap;

    struct buffer joined_locations;
    /* Samples with equal label bytes share what was made of them. */
    struct intern label_runs;
    VEC(struct sample) label_results;
    VEC(struct label) labels;

    uint32_t *depths; /* Of each sample that was kept, in frames. */
    size_t most_locations;
};

struct bytes pprof_type_name(const struct profile_type *types, size_t count,
                             const struct bytes *display_names)
{
    static const struct bytes usual_names[][2] = {
        {BYTES_INIT("samples"), BYTES_INIT("cpu")},
        {BYTES_INIT("contentions"), BYTES_INIT("mutex_count")},
        {BYTES_INIT("delay"), BYTES_INIT("mutex_duration")},
    };
    static const struct bytes hints[][2] = {
        {BYTES_INIT("cpu"), BYTES_INIT("process_cpu")},
        {BYTES_INIT("alloc_"), BYTES_INIT("memory")},
        {BYTES_INIT("inuse_"), BYTES_INIT("memory")},
        {BYTES_INIT("mutex_"), BYTES_INIT("mutex")},
        {BYTES_INIT("block_"), BYTES_INIT("block")},
        {BYTES_INIT("goroutines"), BYTES_INIT("goroutines")},
    };
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(types[i].sample_type, BYTES("wall")))
            return BYTES("wall");

    struct bytes name = {0};
    for (size_t i = 0; i < count; i++) {
        name = display_names && display_names[i].size ? display_names[i] : types[i].sample_type;
        for (size_t j = 0; !display_names && j < COUNT_OF(usual_names); j++)
            if (bytes_equal(types[i].sample_type, usual_names[j][0]))
                name = usual_names[j][1];
        for (size_t j = 0; j < COUNT_OF(hints); j++)
            if (bytes_find(name, hints[j][0]) != SIZE_MAX)
                return hints[j][1];
        if (bytes_equal(name, BYTES("space")) || bytes_equal(name, BYTES("objects")))
            return BYTES("memory");
    }
    return name;
}

static bool read_text(struct decoder *d, uint64_t string, const char *user, struct bytes *out,
                      struct err *err)
{
    uint32_t id;
    if (!pprof_frames_string(&d->frames, string, user, &id, err))
        return false;
    *out = symbols_text(&d->batch->symbols, id);
    return true;
}

static bool read_value_type(struct decoder *d, struct bytes message, struct bytes *type,
                            struct bytes *unit, struct err *err)
{
    uint64_t fields[2] = {0};
    if (!pprof_read_numbers(message, fields, COUNT_OF(fields)))
        return pprof_damaged(err, "value type");
    return read_text(d, fields[0], "value type", type, err) &&
           read_text(d, fields[1], "value type", unit, err);
}

static bool read_types(struct decoder *d, struct err *err)
{
    struct profile_type *types = d->profile->types;
    size_t count = d->profile->type_count;
    struct profile_type shared = {0};
    if (!read_value_type(d, d->index.period_type, &shared.period_type, &shared.period_unit, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        types[i] = shared;
        if (!read_value_type(d, pprof_entry(&d->index, d->index.sample_types.items[i]),
                             &types[i].sample_type, &types[i].sample_unit, err))
            return false;
        types[i].kind = profile_type_usual_kind(types[i].sample_type);
    }
    struct bytes name = pprof_type_name(types, count, NULL);
    for (size_t i = 0; i < count; i++)
        types[i].name = name;
    d->is_heap = bytes_equal(name, BYTES("memory"));
    return true;
}

static bool read_header(struct decoder *d, struct err *err)
{
    const struct pprof_index *index = &d->index;
    if (index->sample_types.count == 0)
        return err_set(err, ERR_INVALID, "the pprof file has no sample types");
    if (index->sample_types.count > MAX_SAMPLE_TYPES)
        return err_set(err, ERR_LIMIT, "the pprof file has %zu sample types, and %d are allowed",
                       index->sample_types.count, MAX_SAMPLE_TYPES);
    struct profile *profile = d->profile = batch_add_profile(d->batch, index->sample_types.count);
    if (!profile)
        return arena_error(d->batch->arena, err);
    profile->time_ns = MAX(index->time_ns, 0);
    profile->duration_ns = MAX(index->duration_ns, 0);
    profile->period = MAX(index->period, 0);
    profile->has_subsecond_clock = profile->time_ns % NS_PER_SECOND != 0;
    profile->content_hash = hash_bytes(index->file, 0);
    return read_types(d, err);
}

static bool read_label(struct decoder *d, struct bytes message, struct sample_extra *extra,
                       struct err *err)
{
    uint64_t fields[LABEL_FIELDS] = {0};
    struct label label = {0};
    if (!pprof_read_numbers(message, fields, LABEL_FIELDS))
        return pprof_damaged(err, "label");
    if (!read_text(d, fields[LABEL_KEY], "label", &label.name, err) ||
        !read_text(d, fields[LABEL_TEXT], "label", &label.value, err))
        return false;

    struct arena *scratch = d->frames.scratch;
    label.numeric = !fields[LABEL_TEXT] && (fields[LABEL_NUMBER] || fields[LABEL_UNIT]);
    if (label.numeric) {
        if (!read_text(d, fields[LABEL_UNIT], "label", &label.unit, err))
            return false;
        if (d->is_heap && bytes_equal(label.name, BYTES("bytes")))
            return true;
        label.value = bytes_of(arena_printf(scratch, "%" PRId64, (int64_t)fields[LABEL_NUMBER]));
        if (!label.value.data)
            return arena_error(scratch, err);
    }
    pprof_frames_spend_text(&d->frames, label.name.size + label.value.size + label.unit.size);
    if (!pprof_frames_check_work(&d->frames, err))
        return false;
    if (!label.name.size || link_take(&label, extra->trace_id, extra->span_id) == LINK_TAKEN)
        return true;
    return VEC_PUSH(scratch, &d->labels, label) || arena_error(scratch, err);
}

static bool convert_labels(struct decoder *d, struct bytes run, struct err *err)
{
    struct sample_extra extra = {0};
    size_t count = 0;
    d->labels.count = 0;
    struct wire wire = wire_of(run);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == SAMPLE_LABEL &&
            (!limits_check_sample_labels(d->frames.limits, ++count, err) ||
             !read_label(d, field.bytes, &extra, err)))
            return false;

    struct sample result = {0};
    struct labels labels = labels_normalize(d->labels.items, d->labels.count);
    return (label_sets_add(&d->batch->label_sets, labels, &result.label_set) &&
            batch_add_extra(d->batch, &extra, &result.extra) &&
            VEC_PUSH(d->frames.scratch, &d->label_results, result)) ||
           arena_error(d->batch->arena, err);
}

static bool read_labels(struct decoder *d, struct bytes run, struct sample *sample, struct err *err)
{
    uint32_t id;
    if (!intern_borrow(&d->label_runs, run, &id))
        return arena_error(d->frames.scratch, err);
    if (id == d->label_results.count && !convert_labels(d, run, err))
        return false;
    *sample = d->label_results.items[id];
    return true;
}

/* For a sample whose locations come in several fields, as Go writes stacks of one or two. */
static bool join_locations(struct decoder *d, struct bytes message, struct bytes *out,
                           struct err *err)
{
    struct buffer *joined = &d->joined_locations;
    joined->size = 0;
    buffer_u32(joined, 0);
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == SAMPLE_LOCATIONS)
            buffer_append(joined, field.bytes);
    if (!buffer_finish(joined, out, err))
        return false;
    *out = bytes_slice(*out, LOOK_BEHIND_BYTES, out->size);
    return true;
}

static bool ends_a_varint(struct bytes list)
{
    return list.size == 0 || list.data[list.size - 1] < 0x80;
}

static bool split_sample(struct decoder *d, struct bytes message, int64_t *values,
                         struct sample_parts *parts, struct err *err)
{
    size_t type_count = d->profile->type_count;
    size_t location_fields = 0;
    struct wire wire = wire_of(message);
    const uint8_t *field_start = wire.reader.at;
    for (struct wire_field field; wire_next(&wire, &field); field_start = wire.reader.at) {
        if (field.tag == WIRE_TAG(SAMPLE_LABEL, WIRE_BYTES)) {
            const uint8_t *start = parts->labels.size ? parts->labels.data : field_start;
            parts->labels = (struct bytes){start, (size_t)(wire.reader.at - start)};
        } else if (field.number > SAMPLE_LABEL) {
            continue;
        } else if (field.number == SAMPLE_LABEL || !ends_a_varint(field.bytes) ||
                   (field.type != WIRE_BYTES && field.type != WIRE_VARINT)) {
            return pprof_damaged(err, "sample");
        } else if (field.number == SAMPLE_LOCATIONS) {
            parts->locations = field.bytes;
            location_fields++;
        } else {
            struct wire list = wire_of(field.bytes);
            for (uint64_t value; wire_next_varint(&list, &value); parts->value_count++)
                if (parts->value_count < type_count)
                    values[parts->value_count] = (int64_t)value;
            wire.failed |= list.failed;
        }
    }
    if (wire.failed)
        return pprof_damaged(err, "sample");
    if (parts->value_count != type_count)
        return err_set(err, ERR_INVALID, "a pprof sample has %zu values for %zu sample types",
                       parts->value_count, type_count);
    return location_fields < 2 || join_locations(d, message, &parts->locations, err);
}

/* Takes the varint that ends at *end off a list, or gives 0 if it is malformed. Reading backwards
 * puts the root first, as the trie wants it. At least four bytes of the file, the tags and sizes,
 * lie before a list's first end. */
static inline uint64_t last_varint(const uint8_t *start, const uint8_t **end)
{
    uint32_t word;
    memcpy(&word, *end - LOOK_BEHIND_BYTES, sizeof word);
    word = le32toh(word);
    uint32_t earlier_ends = ~word & 0x00808080;
    if (LIKELY(earlier_ends)) {
        unsigned size = (unsigned)__builtin_clz(earlier_ends) / 8;
        *end -= size;
        word >>= 32 - 8 * size;
        return (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000);
    }
    struct reader r = {*end - 1, *end};
    while (r.at > start && r.at[-1] >= 0x80)
        r.at--;
    *end = r.at;
    uint64_t value;
    return reader_varint(&r, &value) ? value : 0;
}

static bool push_frames(struct decoder *d, const struct pprof_location *location, size_t count,
                        uint32_t *stack)
{
    const uint32_t *frames = &d->frames.frames.items[location->first_frame];
    for (size_t i = 0; i < count; i++)
        if (!trie_child(&d->batch->symbols.stacks, *stack, frames[i], stack))
            return false;
    return true;
}

static bool read_stack(struct decoder *d, struct bytes list, uint32_t *out, struct err *err)
{
    const struct pprof_table *table = &d->index.locations;
    size_t room = d->frames.limits->depth;
    size_t location_count = 0;
    uint32_t stack = TRIE_ROOT;
    for (const uint8_t *end = reader_of(list).end; end != list.data && room; location_count++) {
        uint64_t id = last_varint(list.data, &end);
        size_t position = pprof_table_find(table, id);
        if (UNLIKELY(position >= table->entries.count))
            return err_set(err, ERR_INVALID,
                           "a pprof sample refers to location %" PRIu64 ", which is not there", id);
        struct pprof_location *location = &d->frames.locations[position];
        if (!location->frame_count && !pprof_frames_convert(&d->frames, position, err))
            return false;

        /* A caller's stack fixes the depth, so what is remembered was cut just as this is. */
        size_t count = MIN(location->frame_count, room);
        if (location->last_caller != stack) {
            location->last_caller = stack;
            if (!push_frames(d, location, count, &stack))
                return arena_error(d->batch->arena, err);
            location->last_stack = stack;
        }
        stack = location->last_stack;
        room -= count;
    }
    size_t depth = d->frames.limits->depth - room;
    d->depths[d->profile->samples.count] = (uint32_t)depth;
    d->frames.work_left -= (int64_t)depth;
    d->most_locations = MAX(d->most_locations, location_count);
    *out = stack;
    return pprof_frames_check_work(&d->frames, err);
}

static bool all_zero(const int64_t *values, size_t count)
{
    int64_t any = 0;
    for (size_t i = 0; i < count; i++)
        any |= values[i];
    return !any;
}

/* `instead` is NULL, or replaces the sample's values. */
static bool read_sample(struct decoder *d, struct bytes message, const int64_t *instead,
                        struct err *err)
{
    struct profile *profile = d->profile;
    if (instead && all_zero(instead, profile->type_count))
        return true;
    if (!VEC_RESERVE(d->batch->arena, &profile->values, profile->type_count))
        return arena_error(d->batch->arena, err);
    int64_t *values = profile_values(profile, profile->samples.count);
    struct sample_parts parts = {0};
    if (!split_sample(d, message, values, &parts, err))
        return false;
    if (instead)
        memcpy(values, instead, profile->type_count * sizeof *values);
    else if (all_zero(values, profile->type_count))
        return true;

    struct sample sample = {0};
    if ((parts.labels.size && !read_labels(d, parts.labels, &sample, err)) ||
        !read_stack(d, parts.locations, &sample.stack, err))
        return false;
    profile->samples.items[profile->samples.count++] = sample;
    profile->values.count += profile->type_count;
    return true;
}

static bool reserve_tables(struct decoder *d)
{
    const struct pprof_index *index = &d->index;
    struct arena *arena = d->batch->arena;
    size_t samples = index->samples.count;
    size_t locations = index->locations.entries.count;
    d->depths = ARENA_ARRAY(d->frames.scratch, uint32_t, samples);
    return d->depths && VEC_RESERVE(arena, &d->profile->samples, samples) &&
           VEC_RESERVE(arena, &d->profile->values,
                       MIN(samples * d->profile->type_count, index->sample_bytes)) &&
           symbols_reserve(&d->batch->symbols, MIN(index->strings.count, MAX_RESERVED),
                           MIN(locations + locations / 4, MAX_RESERVED),
                           MIN(index->sample_bytes / SAMPLE_BYTES_PER_NODE, MAX_RESERVED));
}

static bool read_samples(struct decoder *d, const struct pprof_options *options, struct err *err)
{
    const int64_t *instead = NULL;
    if (options && options->revalue &&
        !options->revalue(options->context, &d->index, d->profile, d->frames.scratch, &instead,
                          err))
        return false;
    if (!reserve_tables(d))
        return arena_error(d->batch->arena, err);
    for (size_t i = 0; i < d->index.samples.count; i++)
        if (!read_sample(d, pprof_entry(&d->index, d->index.samples.items[i]),
                         instead ? instead + i * d->profile->type_count : NULL, err))
            return false;
    return true;
}

static bool repair_go_stacks(struct decoder *d, struct err *err)
{
    bool is_cpu = bytes_equal(d->profile->types[0].name, BYTES("process_cpu"));
    struct go_stacks stacks = {
        .depths = d->depths,
        .cut_depth = go_stacks_cut_depth(d->most_locations, is_cpu),
        .max_depth = d->frames.limits->depth,
    };
    return !d->frames.has_go_files || go_stacks_repair(d->batch, d->profile, &stacks) ||
           arena_error(d->batch->arena, err);
}

bool pprof_read(struct batch *batch, struct bytes in, const struct decode_limits *limits,
                const struct pprof_options *options, struct pprof_result *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    struct decoder d = {
        .batch = batch, .joined_locations.arena = &scratch, .label_runs.arena = &scratch};
    d.frames = (struct pprof_frames){
        .scratch = &scratch,
        .index = &d.index,
        .symbols = &batch->symbols,
        .limits = limits,
        .naming = options ? options->naming : PPROF_NAME_PLAIN,
    };
    struct bytes file;
    if (!limits_inflate(limits, &scratch, in, &file, err) ||
        !pprof_index_build(&scratch, file, &d.index, err) ||
        !limits_check_samples(limits, d.index.samples.count, err) ||
        !pprof_frames_init(&d.frames, err) || !read_header(&d, err) ||
        !read_samples(&d, options, err) || !pprof_frames_check_rest(&d.frames, err) ||
        (options && options->repair_go_stacks && !repair_go_stacks(&d, err)))
        return false;
    *out = (struct pprof_result){d.profile, file.size};
    return true;
}
