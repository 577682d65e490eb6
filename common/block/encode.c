#include "common/block/encode.h"

#include "common/base/sort.h"
#include "common/block/writer.h"

/* The part of a profile that becomes one row. */
struct part {
    struct row_origin origin;
    struct bytes service;
    const struct profile *profile;
    size_t types[MAX_COLUMNS]; /* The profile's type behind each column. */
};

/* A sample on its way into node order. */
struct placed {
    uint64_t place; /* Node, then variant. */
    uint32_t label_set;
    uint32_t sample;
};

struct encoder {
    struct arena *scratch;
    const struct batch *batch;
    VEC(struct part) parts;
    bool one_service;

    /* By stack, frame and label set of the batch: what the current service's dataset calls it,
     * valid where the stamp is that service's. */
    struct memo {
        uint32_t stamp;
        uint32_t id;
    } * stacks, *frames, *label_sets;
    uint32_t stamp;
    VEC(uint32_t) path;

    VEC(struct placed) placed;
    VEC(struct placed) spare;
    struct sample_space space;
};

static bool part_has_sample(const struct part *part, size_t sample)
{
    const int64_t *values = profile_values(part->profile, sample);
    bool any = false;
    for (uint32_t i = 0; i < part->origin.group->count; i++)
        any |= values[part->types[i]] != 0;
    return any;
}

/* Two types share a row when three quarters of the stacks of either belong to both. Live heap
 * and allocations do not, so neither pays for the other's stacks. */
static bool mostly_coincide(const struct profile *profile, size_t a, size_t b)
{
    size_t either = 0;
    size_t both = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const int64_t *values = profile_values(profile, i);
        either += values[a] || values[b];
        both += values[a] && values[b];
    }
    return 4 * both >= 3 * either;
}

static bool has_values(const struct profile *profile, size_t type)
{
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile_values(profile, i)[type])
            return true;
    return false;
}

static bool start_part(struct encoder *e, const struct profile *profile,
                       struct column_group **group)
{
    *group = ARENA_NEW(e->scratch, struct column_group);
    struct part part = {
        .origin = {*group, profile->labels, profile->source, profile->time_ns, profile->duration_ns,
                   profile->period, profile->identity},
        .service = labels_get(profile->labels, LABEL_SERVICE),
        .profile = profile,
    };
    return *group && VEC_PUSH(e->scratch, &e->parts, part);
}

/* A type may join the part of the type before it, which is where its like is in every format. */
static bool split_profile(struct encoder *e, const struct profile *profile, struct err *err)
{
    if (profile->time_ns < 0 || profile->time_ns >= MAX_TIME_NS)
        return err_set(err, ERR_INVALID, "a profile's time is outside the years 1970 to 2255");
    SCOPED_ARENA struct arena scratch = arena_child(e->scratch);
    struct intern seen = {.arena = &scratch};
    struct column_group *group = NULL;
    size_t leader = 0;
    for (size_t type = 0; type < profile->type_count; type++) {
        struct bytes id;
        uint32_t number;
        size_t known = seen.keys.count;
        if (!has_values(profile, type))
            continue;
        if (!profile_type_id(e->scratch, &profile->types[type], &id) ||
            !intern_borrow(&seen, id, &number))
            return arena_error(e->scratch, err);
        if (number < known)
            return err_set(err, ERR_INVALID, "a profile has the type %.*s twice", BYTES_ARG(id));
        if (!group || group->count == MAX_COLUMNS || group->kinds[0] != profile->types[type].kind ||
            !mostly_coincide(profile, leader, type)) {
            if (!start_part(e, profile, &group))
                return arena_error(e->scratch, err);
            leader = type;
        }
        e->parts.items[e->parts.count - 1].types[group->count] = type;
        group->type_ids[group->count] = id;
        group->kinds[group->count++] = profile->types[type].kind;
    }
    return true;
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;
    int order = bytes_compare(a->service, b->service);
    return order ? order : row_origin_compare(&a->origin, &b->origin);
}

static bool copy_frame(struct encoder *e, struct symbols *to, uint32_t frame, uint32_t *id)
{
    struct memo *memo = &e->frames[frame];
    if (memo->stamp != e->stamp && !symbols_copy_frame(to, &e->batch->symbols, frame, &memo->id))
        return false;
    memo->stamp = e->stamp;
    *id = memo->id;
    return true;
}

static bool copy_stack(struct encoder *e, struct symbols *to, uint32_t stack)
{
    const struct trie_node *nodes = e->batch->symbols.stacks.nodes.items;
    for (e->path.count = 0; stack != TRIE_ROOT && e->stacks[stack].stamp != e->stamp;
         stack = nodes[stack].parent)
        if (!VEC_PUSH(e->scratch, &e->path, stack))
            return false;
    while (e->path.count) {
        stack = e->path.items[--e->path.count];
        uint32_t frame;
        e->stacks[stack].stamp = e->stamp;
        if (!copy_frame(e, to, nodes[stack].key, &frame) ||
            !trie_child(&to->stacks, e->stacks[nodes[stack].parent].id, frame,
                        &e->stacks[stack].id))
            return false;
    }
    return true;
}

/* Ordering a table costs time in the size of all the symbols. With many services, each one's
 * stacks are first copied out, so that each pays only for its own. */
static bool build_table(struct encoder *e, struct arena *arena, const struct part *parts,
                        size_t count, struct stack_table *table, struct stack_place **places)
{
    struct symbols own;
    bool *used = NULL;
    if (e->one_service) {
        used = ARENA_ARRAY(arena, bool, e->batch->symbols.stacks.nodes.count);
        if (!used)
            return false;
    } else if (!symbols_init(&own, arena)) {
        return false;
    }
    for (const struct part *part = parts; part < parts + count; part++) {
        for (size_t i = 0; i < part->profile->samples.count; i++) {
            uint32_t stack = part->profile->samples.items[i].stack;
            if (!part_has_sample(part, i))
                continue;
            if (used)
                used[stack] = true;
            else if (!copy_stack(e, &own, stack))
                return false;
        }
    }
    return stack_table_build(arena, used ? &e->batch->symbols : &own, used, table, places);
}

static bool goes_before(const struct placed *a, const struct placed *b)
{
    return a->place != b->place ? a->place < b->place : a->label_set < b->label_set;
}

static int compare_placed(const void *a, const void *b)
{
    return goes_before(b, a) - goes_before(a, b);
}

/* A radix sort by node. Samples of one node are few, and are then compared. */
static void sort_placed(struct encoder *e, uint32_t node_count)
{
    size_t count = e->placed.count;
    struct placed *from = e->placed.items;
    struct placed *to = e->spare.items;
    for (unsigned shift = 0; count > 1 && shift < 32 && (node_count - 1) >> shift; shift += 8) {
        uint32_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[i].place >> (32 + shift) & 0xff) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[from[i].place >> (32 + shift) & 0xff]++] = from[i];
        struct placed *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != e->placed.items)
        memcpy(e->placed.items, from, count * sizeof *from);
    struct placed *items = e->placed.items;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && items[end].place >> 32 == items[start].place >> 32)
            end++;
        SORT(items + start, end - start, compare_placed);
    }
}

static bool place_samples(struct encoder *e, struct writer *writer, const struct part *part,
                          const struct stack_place *places, bool *has_extras, struct err *err)
{
    size_t count = part->profile->samples.count;
    e->placed.count = 0;
    if (!VEC_RESERVE(e->scratch, &e->placed, count) || !VEC_RESERVE(e->scratch, &e->spare, count))
        return arena_error(e->scratch, err);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = part->profile->samples.items[i];
        if (!part_has_sample(part, i))
            continue;
        struct memo *labels = &e->label_sets[sample.label_set];
        if (labels->stamp != e->stamp &&
            !writer_label_set(writer, e->batch->label_sets.sets.items[sample.label_set],
                              &labels->id, err))
            return false;
        labels->stamp = e->stamp;
        struct stack_place place =
            places[e->one_service ? sample.stack : e->stacks[sample.stack].id];
        e->placed.items[e->placed.count++] =
            (struct placed){(uint64_t)place.node << 32 | place.variant, labels->id, (uint32_t)i};
        *has_extras |= sample.extra != 0;
    }
    return true;
}

/* Whether a sample differs from the last one gathered in nothing but its values. */
static bool repeats(const struct samples *out, const struct placed *placed,
                    const struct sample_extra *extra)
{
    return out->count && !goes_before(placed - 1, placed) &&
           (!out->extras || memcmp(&out->extras[out->count - 1], extra, sizeof *extra) == 0);
}

static bool gather_samples(const struct encoder *e, const struct part *part, struct samples *out)
{
    uint32_t column_count = part->origin.group->count;
    out->count = 0;
    VEC_EACH(placed, &e->placed) {
        const struct sample_extra *extra =
            &e->batch->extras.items[part->profile->samples.items[placed->sample].extra];
        bool fresh = !repeats(out, placed, extra);
        out->count += fresh;
        size_t at = out->count - 1;
        out->nodes[at] = (uint32_t)(placed->place >> 32);
        out->variants[at] = (uint32_t)placed->place;
        out->label_sets[at] = placed->label_set;
        if (out->extras)
            out->extras[at] = *extra;
        const int64_t *values = profile_values(part->profile, placed->sample);
        for (uint32_t i = 0; i < column_count; i++)
            if (__builtin_add_overflow(fresh ? 0 : out->values[i][at], values[part->types[i]],
                                       &out->values[i][at]))
                return false;
    }
    return true;
}

static bool write_part(struct encoder *e, struct writer *writer, const struct part *part,
                       const struct stack_place *places, uint32_t node_count, struct err *err)
{
    bool has_extras = false;
    if (!place_samples(e, writer, part, places, &has_extras, err))
        return false;
    sort_placed(e, node_count);
    unsigned wanted = ((1U << part->origin.group->count) - 1) | SAMPLES_VARIANTS |
                      (has_extras ? SAMPLES_EXTRAS : 0);
    struct samples samples;
    if (!sample_space_take(&e->space, e->placed.count, wanted, &samples))
        return arena_error(e->scratch, err);
    if (!gather_samples(e, part, &samples))
        return err_set(err, ERR_INVALID, "a profile's values add up to more than 64 bits hold");
    return writer_add_row(writer, &part->origin, &samples, err);
}

static bool encode_service(struct encoder *e, struct arena *arena, const char *tenant,
                           const struct part *parts, size_t count, struct encoded_datasets *out,
                           struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(e->scratch);
    SCOPED_WRITER struct writer *writer = NULL;
    struct stack_table table;
    struct stack_place *places;
    e->stamp++;
    if (!build_table(e, &scratch, parts, count, &table, &places))
        return arena_error(e->scratch, err);
    struct writer_options options = {tenant, parts[0].service, EFFORT_SEGMENT, NULL};
    if (!writer_new(&scratch, &options, &table, &writer, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool duplicate = i && row_origin_compare(&parts[i - 1].origin, &parts[i].origin) == 0;
        if (!duplicate && !write_part(e, writer, &parts[i], places, table.node_count, err))
            return false;
    }
    return writer_finish(writer, arena, out, err);
}

bool encode_batch(struct arena *arena, const struct batch *batch, const char *tenant,
                  struct encoded_datasets *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    struct encoder e = {.scratch = &scratch, .batch = batch, .space.arena = &scratch};
    *out = (struct encoded_datasets){0};
    VEC_EACH(profile, &batch->profiles)
        if (!split_profile(&e, *profile, err))
            return false;
    if (e.parts.count == 0)
        return true;
    SORT(e.parts.items, e.parts.count, compare_parts);

    const struct part *parts = e.parts.items;
    e.one_service = bytes_equal(parts[0].service, parts[e.parts.count - 1].service);
    e.label_sets = ARENA_ARRAY(&scratch, struct memo, batch->label_sets.sets.count);
    e.stacks =
        ARENA_ARRAY(&scratch, struct memo, e.one_service ? 0 : batch->symbols.stacks.nodes.count);
    e.frames = ARENA_ARRAY(&scratch, struct memo, e.one_service ? 0 : batch->symbols.frames.count);
    if (!e.label_sets || !e.stacks || !e.frames)
        return arena_error(&scratch, err);
    for (size_t start = 0, end = 0; start < e.parts.count; start = end) {
        while (end < e.parts.count && bytes_equal(parts[end].service, parts[start].service))
            end++;
        if (!encode_service(&e, arena, tenant, parts + start, end - start, out, err))
            return false;
    }
    return true;
}
