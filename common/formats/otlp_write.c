#include "common/formats/otlp_write.h"

#include "common/base/hash.h"
#include "common/formats/otlp_tables.h"

/* What closing the open messages and the dictionary can add to the sizes before them. */
#define FRAMING_BYTES 32

/* The open messages, outermost first. */
enum {
    IN_RESOURCE,
    IN_SCOPE,
    IN_PROFILE,
    MAX_OPEN
};

/* The next value to be written. */
struct position {
    size_t profile;
    size_t type;
    size_t sample;
};

/* All that a sample changes in a request, so that one which does not fit can be taken back. */
struct extent {
    size_t sizes[OTLP_TABLE_END]; /* The body's, then the tables'. */
    size_t open_count;
};

struct request {
    const struct batch *batch;
    const struct otlp_write_options *options;
    struct otlp_tables tables;
    struct buffer body;
    size_t marks[MAX_OPEN];
    size_t open_count;
    struct bytes *label_lists; /* By label set: its attributes' indices, packed. */
    bool has_samples;
    bool is_full;
    bool is_split; /* The current Profile began in the request before. */
};

static void open_message(struct request *r, uint32_t number)
{
    r->marks[r->open_count++] = wire_begin(&r->body, number);
}

static void close_messages(struct request *r, size_t left_open)
{
    while (r->open_count > left_open)
        wire_end(&r->body, r->marks[--r->open_count]);
}

static void put_key_value(struct buffer *out, struct bytes key, struct bytes text)
{
    size_t pair = wire_begin(out, 1);
    wire_put_bytes(out, 1, key);
    size_t value = wire_begin(out, 2);
    wire_put_bytes(out, 1, text);
    wire_end(out, value);
    wire_end(out, pair);
}

static void open_resource(struct request *r, const struct profile *profile)
{
    struct buffer *out = &r->body;
    open_message(r, 1);
    size_t resource = wire_begin(out, 1);
    /* A receiver takes service.name for the service, so one that differs must give way. */
    struct bytes service = labels_get(profile->labels, LABEL_SERVICE);
    bool renames = service.size && !r->options->native_service_label;
    for (size_t i = 0; i < profile->labels.count; i++) {
        const struct label *label = &profile->labels.items[i];
        if (renames && bytes_equal(label->name, LABEL_SERVICE))
            put_key_value(out, BYTES("service.name"), service);
        else if (!service.size || !bytes_equal(label->name, BYTES("service.name")) ||
                 (!renames && bytes_equal(label->value, service)))
            put_key_value(out, label->name, label->value);
    }
    if (profile->source.size)
        put_key_value(out, BYTES(OTLP_KEY_SOURCE), profile->source);
    wire_end(out, resource);

    open_message(r, 2);
    size_t scope = wire_begin(out, 1);
    wire_put_bytes(out, 1, BYTES("flarestack"));
    wire_end(out, scope);
}

static void put_value_type(struct request *r, uint32_t number, struct bytes type, struct bytes unit)
{
    size_t mark = wire_begin(&r->body, number);
    wire_put_varint(&r->body, 1, otlp_tables_string(&r->tables, type));
    wire_put_varint(&r->body, 2, otlp_tables_string(&r->tables, unit));
    wire_end(&r->body, mark);
}

/* The parts of a split profile differ in their ID, even if they hold equal samples. */
static void put_profile_id(struct request *r, const struct profile *profile, struct position at)
{
    if (!profile->client_id.size && !profile->content_hash && !r->is_split)
        return;
    uint64_t seed = labels_hash(profile->labels, hash_u64((uint64_t)profile->time_ns, at.type));
    seed = hash_bytes(profile->source, hash_u64(at.sample, seed));
    wire_put_tag(&r->body, 7, WIRE_BYTES);
    buffer_byte(&r->body, 2 * sizeof seed);
    for (uint64_t half = 0; half < 2; half++)
        buffer_u64(&r->body,
                   hash_bytes(profile->client_id, hash_u64(profile->content_hash, seed + half)));
}

static void open_profile(struct request *r, const struct profile *profile, struct position at)
{
    const struct profile_type *type = &profile->types[at.type];
    struct buffer *out = &r->body;
    open_message(r, 2);
    put_value_type(r, 1, type->sample_type, type->sample_unit);
    wire_put_fixed64(out, 3, (uint64_t)profile->time_ns);
    wire_put_varint(out, 4, (uint64_t)profile->duration_ns);
    if (type->period_type.size || type->period_unit.size)
        put_value_type(r, 5, type->period_type, type->period_unit);
    wire_put_varint(out, 6, (uint64_t)profile->period);
    put_profile_id(r, profile, at);

    struct label id = {BYTES(OTLP_KEY_TYPE)};
    struct label kind = {BYTES(OTLP_KEY_KIND), bytes_of(otlp_kind_words[type->kind])};
    r->tables.failed |= !profile_type_id(r->tables.arena, type, &id.value);
    size_t list = wire_begin(out, 11);
    buffer_varint(out, otlp_tables_attribute(&r->tables, &id));
    buffer_varint(out, otlp_tables_attribute(&r->tables, &kind));
    wire_end(out, list);
}

static struct bytes label_list(struct request *r, uint32_t set)
{
    if (set && !r->label_lists[set].size) {
        struct labels labels = r->batch->label_sets.sets.items[set];
        struct buffer list = {.arena = r->tables.arena};
        for (size_t i = 0; i < labels.count; i++)
            buffer_varint(&list, otlp_tables_attribute(&r->tables, &labels.items[i]));
        r->tables.failed |= list.failed;
        r->label_lists[set] = buffer_bytes(&list);
    }
    return r->label_lists[set];
}

static void put_sample(struct request *r, const struct sample *sample, int64_t value)
{
    const struct sample_extra *extra = &r->batch->extras.items[sample->extra];
    struct buffer *out = &r->body;
    size_t mark = wire_begin(out, 2);
    wire_put_varint(out, 1, otlp_tables_stack(&r->tables, sample->stack));
    if (sample->label_set || extra->thread_id || extra->cpu) {
        size_t list = wire_begin(out, 2);
        buffer_append(out, label_list(r, sample->label_set));
        if (extra->thread_id)
            buffer_varint(out,
                          otlp_tables_number(&r->tables, BYTES("thread.id"), extra->thread_id));
        if (extra->cpu)
            buffer_varint(
                out, otlp_tables_number(&r->tables, BYTES("cpu.logical_number"), extra->cpu - 1));
        wire_end(out, list);
    }
    if (sample->extra)
        wire_put_varint(out, 3, otlp_tables_link(&r->tables, extra));
    size_t values = wire_begin(out, 4);
    buffer_varint(out, (uint64_t)value);
    wire_end(out, values);
    if (extra->time_ns) {
        size_t times = wire_begin(out, 5);
        buffer_u64(out, (uint64_t)extra->time_ns);
        wire_end(out, times);
    }
    wire_end(out, mark);
}

static struct buffer *part_of(struct request *r, size_t part)
{
    return part ? &r->tables.encoded[part] : &r->body;
}

/* Writes the value at `at`, unless the request has no room for it and holds others. */
static void add_value(struct request *r, const struct profile *profile, struct position at)
{
    struct extent before = {.open_count = r->open_count};
    for (size_t i = 0; i < OTLP_TABLE_END; i++)
        before.sizes[i] = part_of(r, i)->size;
    if (r->open_count <= IN_RESOURCE)
        open_resource(r, profile);
    if (r->open_count <= IN_PROFILE)
        open_profile(r, profile, at);
    put_sample(r, &profile->samples.items[at.sample], profile_values(profile, at.sample)[at.type]);

    size_t size = FRAMING_BYTES;
    for (size_t i = 0; i < OTLP_TABLE_END; i++)
        size += part_of(r, i)->size;
    size_t limit = r->options->max_request_bytes;
    r->is_full = limit && size > limit && r->has_samples;
    r->has_samples = true;
    if (!r->is_full)
        return;
    for (size_t i = 0; i < OTLP_TABLE_END; i++)
        part_of(r, i)->size = before.sizes[i];
    r->open_count = before.open_count;
}

/* Leaves *at on the first value that did not fit. */
static void fill(struct request *r, struct position *at)
{
    r->is_split = at->sample > 0;
    for (; at->profile < r->batch->profiles.count; at->profile++, at->type = 0) {
        const struct profile *profile = r->batch->profiles.items[at->profile];
        for (; at->type < profile->type_count; at->type++, at->sample = 0) {
            for (; at->sample < profile->samples.count; at->sample++) {
                if (profile_values(profile, at->sample)[at->type])
                    add_value(r, profile, *at);
                if (r->is_full)
                    return;
            }
            close_messages(r, IN_PROFILE);
            r->is_split = false;
        }
        close_messages(r, 0);
    }
}

static bool write_request(struct arena *arena, const struct batch *batch,
                          const struct otlp_write_options *options, struct position *at,
                          struct otlp_requests *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct request r = {batch, options, .body.arena = arena};
    r.label_lists = ARENA_ARRAY(&scratch, struct bytes, batch->label_sets.sets.count);
    if (!r.label_lists || !otlp_tables_init(&r.tables, &scratch, batch))
        return arena_error(&scratch, err);
    fill(&r, at);
    if (otlp_tables_failed(&r.tables))
        return arena_error(&scratch, err);
    if (!r.has_samples)
        return true;

    close_messages(&r, 0);
    size_t dictionary_bytes = 0;
    for (size_t i = OTLP_MAPPINGS; i < OTLP_TABLE_END; i++)
        dictionary_bytes += part_of(&r, i)->size;
    wire_put_tag(&r.body, 2, WIRE_BYTES);
    buffer_varint(&r.body, dictionary_bytes);
    for (size_t i = OTLP_MAPPINGS; i < OTLP_TABLE_END; i++)
        buffer_append(&r.body, buffer_bytes(part_of(&r, i)));
    struct bytes body;
    return buffer_finish(&r.body, &body, err) &&
           (VEC_PUSH(arena, &out->bodies, body) || arena_error(arena, err));
}

bool otlp_write(struct arena *arena, const struct batch *batch,
                const struct otlp_write_options *options, struct otlp_requests *out,
                struct err *err)
{
    *out = (struct otlp_requests){0};
    for (struct position at = {0}; at.profile < batch->profiles.count;)
        if (!write_request(arena, batch, options, &at, out, err))
            return false;
    return true;
}
