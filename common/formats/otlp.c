#include "common/formats/otlp.h"

#include "common/base/hash.h"
#include "common/formats/otlp_json.h"
#include "common/formats/otlp_samples.h"
#include "common/formats/otlp_type.h"

/* A pprof file's sample types become Profiles that stand together; Go's heap has the most. */
#define SIBLING_REACH 3
#define MAX_SAMPLE_TYPES 64

/* The fields of a Profile, by revision. */
static const struct profile_layout {
    struct bytes shape;
    uint32_t time, duration, period_type, period, id, attributes;
} layouts[] = {
    [OTLP_1_7] = {BYTES_INIT("bbVvvbvVvbvbbV"), 4, 5, 6, 7, 10, 14},
    [OTLP_1_8] = {BYTES_INIT("bbfvbvVbvbbV"), 3, 4, 5, 6, 8, 12},
    [OTLP_1_9] = {BYTES_INIT("bbfvbvbvbbV"), 3, 4, 5, 6, 7, 11},
    [OTLP_1_10] = {BYTES_INIT("bbfvbvbvbbV"), 3, 4, 5, 6, 7, 11},
};

/* What a resource and a scope say of the profiles under them. */
struct origin {
    struct labels labels;
    struct otlp_owner owner;
    struct bytes type_name;
    bool from_pprof;
    uint64_t hash;
};

/* A Profile's own fields, as they were sent. */
struct head {
    uint64_t time_ns;
    uint64_t duration_ns;
    int64_t period;
    struct bytes id;
    struct profile_type types[MAX_SAMPLE_TYPES];
    size_t type_count;
    struct profile_type period_type; /* In its sample_type and sample_unit. */
    struct bytes stated_type;
    struct bytes stated_kind;
    bool has_samples;
    uint64_t hash;
};

struct otlp_reader {
    struct otlp_dictionary d;
    struct otlp_samples samples;
    struct otlp_result *result;
    VEC(struct label) labels;
    VEC(struct bytes) profiles; /* Of the current scope. */
    struct head head;
    struct head sibling;
};

static bool note_attribute(struct otlp_reader *r, struct bytes message, struct origin *origin)
{
    struct otlp_dictionary *d = &r->d;
    struct otlp_attribute *attribute = ARENA_NEW(d->scratch, struct otlp_attribute);
    if (!attribute)
        return otlp_out_of_memory(d, d->scratch);
    if (!otlp_key_value(d, message, attribute))
        return false;
    origin->hash += attribute->hash;
    origin->from_pprof |= attribute->role == ROLE_FROM_PPROF;
    if (attribute->role == ROLE_TYPE_NAME)
        origin->type_name = attribute->label.value;
    if (!otlp_owner_note(&origin->owner, attribute))
        return true;
    struct label label = {.name = attribute->label.name, .value = attribute->label.value};
    if (!otlp_spend(d, label.name.size / 8))
        return false;
    return VEC_PUSH(d->scratch, &r->labels, label) || otlp_out_of_memory(d, d->scratch);
}

/* Adds the attributes of the Resource or InstrumentationScope in field 1 of `parent`. Those that
 * the origin has already win a clash. */
static bool read_origin(struct otlp_reader *r, struct bytes parent, bool is_scope,
                        struct origin *origin)
{
    struct otlp_dictionary *d = &r->d;
    const struct otlp_attribute *service = origin->owner.service;
    r->labels.count = 0;
    struct wire outer = wire_of(parent);
    for (struct wire_field holder; wire_next(&outer, &holder);) {
        if (holder.number != 1)
            continue;
        struct wire wire = wire_of(holder.bytes);
        for (struct wire_field f; otlp_next(&wire, &f, is_scope ? BYTES("bbbv") : BYTES("bvb"));) {
            if (f.number == (is_scope ? 3 : 1)) {
                if (!note_attribute(r, f.bytes, origin))
                    return false;
            } else if (is_scope && f.number == 1 && f.bytes.size) {
                origin->hash += hash_bytes(f.bytes, 0);
            }
        }
        if (wire.failed)
            return otlp_damaged(d, is_scope ? "InstrumentationScope" : "Resource");
    }
    if (service)
        origin->owner.service = service;
    if (!r->labels.count)
        return true;

    struct arena *arena = d->batch->arena;
    struct labels own = labels_normalize(r->labels.items, r->labels.count);
    service = origin->owner.service;
    return (labels_union(arena, origin->labels, own, &origin->labels) &&
            (!service || labels_with(arena, origin->labels, LABEL_SERVICE, service->label.value,
                                     &origin->labels))) ||
           otlp_out_of_memory(d, arena);
}

static bool read_value_type(struct otlp_dictionary *d, struct bytes message,
                            struct profile_type *out, uint64_t *hash)
{
    uint64_t indices[2] = {0};
    struct wire wire = wire_of(message);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("vv"));)
        if (field.number <= 2)
            indices[field.number - 1] = field.value;
    if (wire.failed)
        return otlp_damaged(d, "ValueType");
    *out = (struct profile_type){0};
    uint64_t type_hash;
    uint64_t unit_hash;
    if (!otlp_string(d, indices[0], &out->sample_type, &type_hash) ||
        !otlp_string(d, indices[1], &out->sample_unit, &unit_hash))
        return false;
    *hash = hash_u64(type_hash, hash_u64(unit_hash, *hash));
    return true;
}

static bool read_profile_attributes(struct otlp_dictionary *d, struct bytes indices,
                                    struct head *head)
{
    struct wire list = wire_of(indices);
    for (uint64_t index; wire_next_varint(&list, &index);) {
        const struct otlp_attribute *attribute = otlp_attribute(d, index);
        if (!attribute)
            return false;
        head->hash += attribute->hash;
        if (attribute->role == ROLE_TYPE)
            head->stated_type = attribute->label.value;
        else if (attribute->role == ROLE_KIND)
            head->stated_kind = attribute->label.value;
    }
    return !list.failed || otlp_damaged(d, "Profile");
}

static bool read_sample_type(struct otlp_dictionary *d, struct bytes message, struct head *head,
                             uint64_t *hash)
{
    size_t most = d->revision == OTLP_1_7 ? MAX_SAMPLE_TYPES : 1;
    if (head->type_count == most)
        return err_set(d->err, ERR_INVALID, "it has more than %zu sample type%s", most,
                       most == 1 ? "" : "s");
    return read_value_type(d, message, &head->types[head->type_count++], hash);
}

static bool read_head(struct otlp_dictionary *d, struct bytes message, struct head *head)
{
    const struct profile_layout *layout = &layouts[d->revision];
    head->time_ns = head->duration_ns = head->hash = head->type_count = 0;
    head->id = head->stated_type = head->stated_kind = (struct bytes){0};
    head->period = 0;
    head->has_samples = false;
    uint64_t hash = 0;
    struct bytes period_type = {0};
    struct wire wire = wire_of(message);
    for (struct wire_field field; otlp_next(&wire, &field, layout->shape);) {
        bool read = true;
        if (field.number == 2)
            head->has_samples = true;
        else if (field.number == 1)
            read = read_sample_type(d, field.bytes, head, &hash);
        else if (field.number == layout->time)
            head->time_ns = field.value;
        else if (field.number == layout->duration)
            head->duration_ns = field.value;
        else if (field.number == layout->period_type)
            period_type = field.bytes;
        else if (field.number == layout->period)
            head->period = (int64_t)field.value;
        else if (field.number == layout->id)
            head->id = field.bytes;
        else if (field.number == layout->attributes)
            read = read_profile_attributes(d, field.bytes, head);
        if (!read)
            return false;
    }
    if (wire.failed)
        return otlp_damaged(d, "Profile");
    if (!read_value_type(d, period_type, &head->period_type, &hash))
        return false;
    const uint64_t words[] = {htole64(head->hash), htole64(head->time_ns),
                              htole64(head->duration_ns), htole64((uint64_t)head->period)};
    head->hash = hash_bytes(INTERN_KEY(words), hash);
    return true;
}

static bool holds_time(const struct head *head)
{
    for (size_t i = 0; i < head->type_count; i++)
        if (otlp_type_is_time(&head->types[i]))
            return true;
    return false;
}

/* Whether the time that this profile's counts stand for is sent beside them. */
static bool has_time_sibling(struct otlp_reader *r, size_t at)
{
    if (r->head.type_count > 1)
        return holds_time(&r->head);
    if (!bytes_equal(r->head.types[0].sample_type, BYTES("samples")))
        return false;
    size_t end = MIN(at + SIBLING_REACH + 1, r->profiles.count);
    for (size_t i = at - MIN(at, SIBLING_REACH); i < end && !r->d.fatal; i++)
        if (i != at && read_head(&r->d, r->profiles.items[i], &r->sibling) &&
            r->sibling.time_ns == r->head.time_ns && holds_time(&r->sibling))
            return true;
    return false;
}

static bool resolve_types(struct otlp_reader *r, const struct origin *origin, size_t at,
                          int64_t *scales, struct profile *out)
{
    struct head *head = &r->head;
    bool keep_counts = origin->from_pprof || has_time_sibling(r, at);
    if (r->d.fatal)
        return false;
    for (size_t i = 0; i < head->type_count; i++) {
        struct profile_type *type = &head->types[i];
        if (!type->sample_type.size)
            return err_set(r->d.err, ERR_INVALID, "its sample type has no name");
        type->period_type = head->period_type.sample_type;
        type->period_unit = head->period_type.sample_unit;
        struct otlp_type resolved = otlp_type_resolve(type, head->period, keep_counts);
        if (origin->type_name.size)
            resolved.type.name = origin->type_name;
        if (head->stated_type.size && head->type_count == 1) {
            resolved = (struct otlp_type){.period = head->period, .scale = 1};
            if (!otlp_spend(&r->d, head->stated_type.size) ||
                !profile_type_parse(head->stated_type, &resolved.type, r->d.err))
                return false;
        }
        for (size_t kind = 0; kind < COUNT_OF(otlp_kind_words); kind++)
            if (bytes_equal(head->stated_kind, bytes_of(otlp_kind_words[kind])))
                resolved.type.kind = (enum type_kind)kind;
        *type = resolved.type;
        scales[i] = resolved.scale;
        out->period = resolved.period;
    }
    out->types = head->types;
    out->type_count = head->type_count;
    return true;
}

static bool is_all_zero(struct bytes id)
{
    for (size_t i = 0; i < id.size; i++)
        if (id.data[i])
            return false;
    return true;
}

static bool read_profile(struct otlp_reader *r, const struct origin *origin, size_t at)
{
    const struct head *head = &r->head;
    if (!read_head(&r->d, r->profiles.items[at], &r->head))
        return false;
    if (!head->has_samples)
        return true;
    if (!head->type_count)
        return err_set(r->d.err, ERR_INVALID, "it has samples but no sample type");
    if (head->time_ns > INT64_MAX || head->duration_ns > INT64_MAX - head->time_ns)
        return err_set(r->d.err, ERR_INVALID, "its time or duration is out of range");

    int64_t scales[MAX_SAMPLE_TYPES];
    struct otlp_profile profile = {
        .message = r->profiles.items[at],
        .head.labels = origin->labels,
        .head.time_ns = (int64_t)head->time_ns,
        .head.duration_ns = (int64_t)head->duration_ns,
        .head.content_hash = hash_u64(origin->hash, head->hash),
        .head.client_id = is_all_zero(head->id) ? (struct bytes){0} : head->id,
        .head.has_subsecond_clock = head->time_ns % NS_PER_SECOND != 0,
        .scales = scales,
        .owner = origin->owner,
    };
    if (!resolve_types(r, origin, at, scales, &profile.head))
        return false;
    if (head->types[0].kind == TYPE_SNAPSHOT && head->type_count == 1 && head->time_ns &&
        !head->stated_type.size && profile.head.duration_ns > OTLP_LONGEST_SNAPSHOT_NS) {
        profile.head.time_ns += profile.head.duration_ns;
        profile.head.duration_ns = 0;
    }
    return otlp_samples_read(&r->samples, &profile);
}

/* Counts the next Profile as refused, for the reason in d.err. */
static void reject(struct otlp_reader *r)
{
    struct otlp_result *result = r->result;
    result->profile_count++;
    if (result->rejected_count++ == 0) {
        result->first_rejection = *r->d.err;
        err_prefix(&result->first_rejection, "profile %zu (OTLP revision %s)",
                   result->profile_count, result->revision);
    }
}

static bool read_or_reject(struct otlp_reader *r, const struct origin *origin, size_t at)
{
    struct batch *batch = r->d.batch;
    size_t first = batch->profiles.count;
    if (!read_profile(r, origin, at)) {
        batch->profiles.count = first;
        reject(r);
        return !r->d.fatal;
    }
    uint32_t number = (uint32_t)r->result->profile_count++;
    for (size_t i = first; i < batch->profiles.count; i++)
        if (!VEC_PUSH(batch->arena, &r->result->origins, number))
            return otlp_out_of_memory(&r->d, batch->arena);
    return true;
}

/* `resource` is NULL if it was at fault, as d.err says. */
static bool read_scope(struct otlp_reader *r, struct bytes message, const struct origin *resource)
{
    struct origin origin = resource ? *resource : (struct origin){0};
    bool usable = resource && read_origin(r, message, true, &origin);
    if (r->d.fatal)
        return false;
    r->profiles.count = 0;
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == 2 && !VEC_PUSH(r->d.scratch, &r->profiles, field.bytes))
            return otlp_out_of_memory(&r->d, r->d.scratch);
    for (size_t i = 0; i < r->profiles.count; i++) {
        if (!usable)
            reject(r);
        else if (!read_or_reject(r, &origin, i))
            return false;
    }
    return true;
}

static bool read_resource(struct otlp_reader *r, struct bytes message)
{
    struct origin origin = {0};
    bool usable = read_origin(r, message, false, &origin);
    struct wire wire = wire_of(message);
    for (struct wire_field field; !r->d.fatal && wire_next(&wire, &field);)
        if (field.number == 2 && !read_scope(r, field.bytes, usable ? &origin : NULL))
            return false;
    return !r->d.fatal;
}

bool otlp_read(struct batch *batch, struct bytes in, enum otlp_encoding encoding,
               const struct decode_limits *limits, struct otlp_result *out, struct err *err)
{
    enum otlp_revision revision;
    if (encoding == OTLP_JSON ? !otlp_json_to_protobuf(batch->arena, in, &in, &revision, err)
                              : !otlp_revision_detect(in, &revision, err))
        return false;
    *out = (struct otlp_result){.revision = otlp_revision_name(revision)};

    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    struct otlp_reader *r = ARENA_NEW(&scratch, struct otlp_reader);
    if (!r)
        return arena_error(&scratch, err);
    r->d = (struct otlp_dictionary){batch, &scratch, limits, revision, err};
    r->samples.d = &r->d;
    r->result = out;
    if (!otlp_dictionary_open(&r->d, in))
        return false;

    struct wire wire = wire_of(in);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == 1 && !read_resource(r, field.bytes))
            return false;
    return true;
}
