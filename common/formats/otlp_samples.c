#include "common/formats/otlp_samples.h"

#include "common/base/hash.h"
#include "common/formats/otlp_stacks.h"

#define UNKNOWN_SERVICE "unknown_service"

/* The fields of a Sample, by revision. Only 1.7 has a length, beside a start for a stack. */
static const struct sample_layout {
    struct bytes shape;
    uint32_t length, values, attributes, link, timestamps;
} layouts[] = {
    [OTLP_1_7] = {BYTES_INIT("vvVVvV"), 2, 3, 4, 5, 6},
    [OTLP_1_8] = {BYTES_INIT("vVVvF"), 0, 2, 3, 4, 5},
    [OTLP_1_9] = {BYTES_INIT("vVVvF"), 0, 2, 3, 4, 5},
    [OTLP_1_10] = {BYTES_INIT("vVvVF"), 0, 4, 2, 3, 5},
};

struct parsed_sample {
    uint64_t stack;
    uint64_t length;
    struct otlp_owner owner;
    uint64_t hash;
};

static bool read_u32(struct bytes text, uint32_t *out)
{
    int64_t value;
    if (!bytes_to_i64(text, &value) || value < 0 || value >= UINT32_MAX)
        return false;
    *out = (uint32_t)value;
    return true;
}

static bool read_id(struct bytes hex, uint8_t *out, size_t size)
{
    uint8_t id[16];
    if (!bytes_from_hex(hex, id, size))
        return false;
    memcpy(out, id, size);
    return true;
}

bool otlp_owner_note(struct otlp_owner *owner, const struct otlp_attribute *attribute)
{
    struct bytes value = attribute->label.value;
    struct sample_extra *extra = &owner->extra;
    switch (attribute->role) {
    case ROLE_LABEL:
        return true;
    case ROLE_SERVICE:
        owner->service = attribute;
        return true;
    case ROLE_EXECUTABLE:
        owner->executable = attribute;
        return true;
    case ROLE_SOURCE:
        owner->source = attribute;
        return false;
    case ROLE_THREAD_NAME:
        owner->thread_name = attribute;
        return false;
    case ROLE_THREAD_ID:
        read_u32(value, &extra->thread_id);
        return false;
    case ROLE_CPU:
        if (read_u32(value, &extra->cpu))
            extra->cpu++;
        return false;
    case ROLE_SPAN_ID:
        return !read_id(value, extra->span_id, sizeof extra->span_id);
    case ROLE_TRACE_ID:
        return !read_id(value, extra->trace_id, sizeof extra->trace_id);
    default:
        return false;
    }
}

/* `vector` is a VEC(uint64_t). */
#define READ_LIST(r, vector, payload, fixed)                                    \
    (VEC_RESERVE((r)->d->scratch, vector, (payload).size / ((fixed) ? 8 : 1))   \
         ? read_list((r)->d, payload, fixed, (vector)->items, &(vector)->count) \
         : otlp_out_of_memory((r)->d, (r)->d->scratch))

static bool read_list(struct otlp_dictionary *d, struct bytes payload, bool fixed, uint64_t *items,
                      size_t *count)
{
    struct wire list = wire_of(payload);
    for (uint64_t value;
         fixed ? wire_next_fixed64(&list, &value) : wire_next_varint(&list, &value);)
        items[(*count)++] = value;
    return !list.failed || otlp_damaged(d, "Sample");
}

static bool read_attributes(struct otlp_samples *r, struct bytes indices, struct parsed_sample *out)
{
    struct wire list = wire_of(indices);
    for (uint64_t index; wire_next_varint(&list, &index);) {
        const struct otlp_attribute *attribute = otlp_attribute(r->d, index);
        if (!attribute)
            return false;
        out->hash += attribute->hash;
        if (!otlp_owner_note(&out->owner, attribute) || attribute->role == ROLE_SERVICE)
            continue;
        if (!VEC_PUSH(r->d->scratch, &r->attributes, attribute))
            return otlp_out_of_memory(r->d, r->d->scratch);
    }
    return !list.failed || otlp_damaged(r->d, "Sample");
}

static bool parse_sample(struct otlp_samples *r, struct bytes message, struct parsed_sample *out)
{
    struct otlp_dictionary *d = r->d;
    const struct sample_layout *layout = &layouts[d->revision];
    bool old = d->revision == OTLP_1_7;
    *out = (struct parsed_sample){.owner = r->profile->owner};
    r->values.count = r->timestamps.count = r->attributes.count = 0;
    bool has_link = false;
    uint64_t link = 0;
    struct wire wire = wire_of(message);
    for (struct wire_field field; otlp_next(&wire, &field, layout->shape);) {
        bool read = true;
        if (field.number == 1) {
            out->stack = field.value;
        } else if (field.number == layout->values) {
            read = READ_LIST(r, &r->values, field.bytes, false);
        } else if (field.number == layout->timestamps) {
            read = READ_LIST(r, &r->timestamps, field.bytes, !old);
        } else if (field.number == layout->attributes) {
            read = read_attributes(r, field.bytes, out);
        } else if (field.number == layout->link) {
            link = field.value;
            has_link = old || link;
        } else if (field.number == layout->length) {
            out->length = field.value;
        }
        if (!read)
            return false;
    }
    if (wire.failed)
        return otlp_damaged(d, "Sample");
    return !has_link || otlp_link(d, link, &out->owner.extra);
}

static bool find_stack(struct otlp_samples *r, const struct parsed_sample *sample,
                       struct otlp_stack *out)
{
    if (r->d->revision > OTLP_1_7)
        return otlp_stack(r->d, sample->stack, out);
    size_t count = r->locations.count;
    if (sample->stack > count || sample->length > count - sample->stack)
        return err_set(r->d->err, ERR_INVALID,
                       "a sample's locations lie outside the profile's list of %zu", count);
    const uint64_t *locations = sample->length ? &r->locations.items[sample->stack] : NULL;
    return otlp_stack_of_locations(r->d, locations, sample->length, out);
}

static bool add_label_set(struct otlp_samples *r, uint32_t *id)
{
    struct otlp_dictionary *d = r->d;
    size_t text_bytes = 0;
    r->labels.count = 0;
    VEC_EACH(attribute, &r->attributes) {
        const struct label *label = &(*attribute)->label;
        text_bytes += label->name.size + label->value.size + label->unit.size;
        if (!VEC_PUSH(d->scratch, &r->labels, *label))
            return otlp_out_of_memory(d, d->scratch);
    }
    if (!otlp_spend(d, text_bytes / 8))
        return false;
    struct labels labels = labels_normalize(r->labels.items, r->labels.count);
    return label_sets_add(&d->batch->label_sets, labels, id) ||
           otlp_out_of_memory(d, d->batch->arena);
}

static bool find_label_set(struct otlp_samples *r, const struct otlp_owner *owner, uint32_t *id)
{
    struct otlp_dictionary *d = r->d;
    if (owner->thread_name && !VEC_PUSH(d->scratch, &r->attributes, owner->thread_name))
        return otlp_out_of_memory(d, d->scratch);
    *id = 0;
    if (!r->attributes.count)
        return true;
    if (!limits_check_sample_labels(d->limits, r->attributes.count, d->err))
        return false;

    struct bytes key = {(const uint8_t *)r->attributes.items, r->attributes.count * sizeof(void *)};
    uint32_t known;
    if (intern_find(&r->set_keys, key, &known)) {
        *id = r->sets.items[known];
        return true;
    }
    return add_label_set(r, id) &&
           ((intern_add(&r->set_keys, key, &known) && VEC_PUSH(d->scratch, &r->sets, *id)) ||
            otlp_out_of_memory(d, d->scratch));
}

static bool name_service(struct arena *arena, const struct otlp_owner *owner, struct labels *labels)
{
    struct bytes name = BYTES(UNKNOWN_SERVICE);
    if (owner->service) {
        name = owner->service->label.value;
        if (labels_get(*labels, owner->service->label.name).size &&
            !labels_with(arena, *labels, owner->service->label.name, name, labels))
            return false;
    } else if (labels_get(*labels, LABEL_SERVICE).size) {
        return true;
    } else if (owner->executable) {
        struct buffer text = {.arena = arena};
        buffer_text(&text, UNKNOWN_SERVICE ":");
        buffer_append(&text, owner->executable->label.value);
        if (text.failed)
            return false;
        name = buffer_bytes(&text);
    }
    return labels_with(arena, *labels, LABEL_SERVICE, name, labels);
}

static struct profile *add_part(struct otlp_samples *r, const struct otlp_owner *owner)
{
    struct batch *batch = r->d->batch;
    const struct profile *head = &r->profile->head;
    struct profile *part = batch_add_profile(batch, head->type_count);
    if (!part)
        return NULL;
    struct profile_type *types = memcpy(part->types, head->types, head->type_count * sizeof *types);
    *part = *head;
    part->types = types;
    if (owner->source)
        part->source = owner->source->label.value;

    /* Most parts are of the resource's own service, whose labels are made already. */
    const struct otlp_owner *usual = &r->profile->owner;
    bool named = labels_get(head->labels, LABEL_SERVICE).size && owner->service == usual->service;
    return named || name_service(batch->arena, owner, &part->labels) ? part : NULL;
}

static uint64_t hash_of(const struct otlp_attribute *attribute)
{
    return attribute ? attribute->hash : 0;
}

static bool find_part(struct otlp_samples *r, const struct otlp_owner *owner, struct profile **out)
{
    struct otlp_dictionary *d = r->d;
    const struct otlp_owner *latest = &r->latest_owner;
    if (!r->latest_part || owner->service != latest->service || owner->source != latest->source ||
        owner->executable != latest->executable) {
        /* By value, because a table may hold an attribute twice. */
        bool named = owner->service || labels_get(r->profile->head.labels, LABEL_SERVICE).size;
        const uint64_t key[] = {r->serial, hash_of(owner->service), hash_of(owner->source),
                                named ? 0 : hash_of(owner->executable)};
        uint32_t id;
        if (!intern_add(&r->part_keys, INTERN_KEY(key), &id) ||
            !VEC_RESERVE(d->scratch, &r->parts, 1))
            return otlp_out_of_memory(d, d->scratch);
        if (id == r->parts.count && !(r->parts.items[r->parts.count++] = add_part(r, owner)))
            return otlp_out_of_memory(d, d->batch->arena);
        r->latest_part = r->parts.items[id];
        r->latest_owner = *owner;
    }
    *out = r->latest_part;
    return true;
}

static bool refuse_overflow(struct otlp_samples *r)
{
    return err_set(r->d->err, ERR_INVALID, "a sample's value does not fit in 64 bits");
}

/* `values` holds one for each type, as they were sent. */
static bool add_sample(struct otlp_samples *r, struct profile *part, struct sample sample,
                       const struct sample_extra *extra, const uint64_t *values)
{
    struct otlp_dictionary *d = r->d;
    if (++r->sample_count > d->limits->samples)
        return limits_check_samples(d->limits, r->sample_count, d->err);
    for (size_t i = 0; i < part->type_count; i++)
        if (__builtin_mul_overflow((int64_t)values[i], r->profile->scales[i], &r->row.items[i]))
            return refuse_overflow(r);
    return (batch_add_extra(d->batch, extra, &sample.extra) &&
            batch_add_sample(d->batch, part, sample, r->row.items)) ||
           otlp_out_of_memory(d, d->batch->arena);
}

static bool add_events(struct otlp_samples *r, struct profile *part, struct sample sample,
                       struct sample_extra extra)
{
    static const uint64_t one = 1;
    for (size_t i = 0; i < r->timestamps.count; i++) {
        uint64_t time_ns = r->timestamps.items[i];
        extra.time_ns = time_ns <= INT64_MAX ? (int64_t)time_ns : 0;
        if (!add_sample(r, part, sample, &extra, r->values.count ? &r->values.items[i] : &one))
            return false;
    }
    return true;
}

static bool add_values(struct otlp_samples *r, struct profile *part, struct sample sample,
                       struct sample_extra extra)
{
    size_t values = r->values.count;
    size_t times = r->timestamps.count;
    bool old = r->d->revision == OTLP_1_7;
    if (part->type_count == 1) {
        /* The eBPF profiler of 1.7 gave the worth of each event, where the schema has a total. */
        if (old && values == 1 && r->values.items[0] == 1 && times > 1)
            values = r->values.count = 0;
        if (times && (!values || values == times))
            return add_events(r, part, sample, extra);
        if (values > 1 && !times) {
            int64_t total = 0;
            VEC_EACH(value, &r->values)
                if (__builtin_add_overflow(total, (int64_t)*value, &total))
                    return refuse_overflow(r);
            r->values.items[0] = (uint64_t)total;
            values = 1;
        }
    }
    if (values != part->type_count || (times && !old))
        return err_set(r->d->err, ERR_INVALID,
                       "a sample has %zu values and %zu timestamps for %zu sample type%s", values,
                       times, part->type_count, part->type_count == 1 ? "" : "s");
    if (times == 1 && r->timestamps.items[0] <= INT64_MAX)
        extra.time_ns = (int64_t)r->timestamps.items[0];
    return add_sample(r, part, sample, &extra, r->values.items);
}

static uint64_t hash_sample(const struct otlp_samples *r, const struct parsed_sample *sample,
                            const struct otlp_stack *stack)
{
    const struct sample_extra *extra = &sample->owner.extra;
    struct {
        uint64_t stack, attributes, value_count;
        uint8_t trace_id[16], span_id[8];
    } head = {htole64(stack->hash), htole64(sample->hash), htole64(r->values.count)};
    memcpy(head.trace_id, extra->trace_id, sizeof head.trace_id);
    memcpy(head.span_id, extra->span_id, sizeof head.span_id);
    uint64_t hash = hash_bytes(INTERN_KEY(head), 0);
    VEC_EACH(value, &r->values)
        hash = hash_u64(*value, hash);
    VEC_EACH(time, &r->timestamps)
        hash = hash_u64(*time, hash);
    return hash;
}

static bool read_sample(struct otlp_samples *r, struct bytes message)
{
    struct parsed_sample parsed;
    struct otlp_stack stack;
    struct sample sample = {0};
    struct profile *part = NULL;
    if (!parse_sample(r, message, &parsed) || !find_stack(r, &parsed, &stack) ||
        !find_label_set(r, &parsed.owner, &sample.label_set) || !find_part(r, &parsed.owner, &part))
        return false;
    sample.stack = stack.node;
    /* A sum, so that the samples' order does not count. */
    part->content_hash += hash_sample(r, &parsed, &stack);
    return add_values(r, part, sample, parsed.owner.extra);
}

bool otlp_samples_read(struct otlp_samples *r, const struct otlp_profile *profile)
{
    struct otlp_dictionary *d = r->d;
    r->set_keys.arena = r->part_keys.arena = d->scratch;
    r->profile = profile;
    r->serial++;
    r->latest_part = NULL;
    r->sample_count = r->locations.count = 0;
    if (!VEC_RESERVE(d->scratch, &r->row, profile->head.type_count))
        return otlp_out_of_memory(d, d->scratch);

    struct wire wire = wire_of(profile->message);
    if (d->revision == OTLP_1_7)
        for (struct wire_field field; wire_next(&wire, &field);)
            if (field.number == 3 && !READ_LIST(r, &r->locations, field.bytes, false))
                return false;

    wire = wire_of(profile->message);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == 2 && !read_sample(r, field.bytes))
            return false;
    return true;
}
