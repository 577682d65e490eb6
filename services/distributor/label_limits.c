#include "services/distributor/label_limits.h"

#include <inttypes.h>

#include "common/base/hash.h"

/* Type IDs and service names go into the metastore's index. */
#define MAX_TYPE_BYTES 1024
#define MAX_SERVICE_BYTES 2048

struct screen {
    struct pipeline *pipeline;
    uint64_t service_key;
    VEC(struct label) labels;
};

static bool is_reserved(struct bytes name)
{
    static const struct bytes reserved[] = {
        BYTES_INIT("__delta__"),        BYTES_INIT("__name__"),
        BYTES_INIT("__order__"),        BYTES_INIT("__period_type__"),
        BYTES_INIT("__period_unit__"),  BYTES_INIT("__profile_type__"),
        BYTES_INIT("__sampled__"),      BYTES_INIT("__sampling__"),
        BYTES_INIT("__service_name__"), BYTES_INIT("__session_id__"),
        BYTES_INIT("__type__"),         BYTES_INIT("__unit__"),
    };
    if (!bytes_has_prefix(name, BYTES("__")))
        return false;
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (bytes_equal(name, reserved[i]))
            return true;
    return false;
}

static bool is_text(struct bytes text)
{
    return bytes_is_utf8(text) && (!text.size || !memchr(text.data, '\0', text.size));
}

static bool exceeds(size_t count, int64_t limit)
{
    return limit && count > (size_t)limit;
}

static bool check_label(struct upload *upload, const struct label *label, struct err *err)
{
    const struct tenant_limits *limits = upload->limits;
    if (!label->name.size || !is_text(label->name))
        return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_INVALID,
                             "a label's name is empty, is not UTF-8 or holds a NUL");
    if (exceeds(label->name.size, limits->max_label_name_bytes))
        return upload_refuse(upload, REASON_LABEL_NAME_SIZE, err, ERR_LIMIT,
                             "the name of label \"%.*s\" is longer than %" PRId64
                             " bytes; raise max_label_name_length",
                             BYTES_ARG(label->name), limits->max_label_name_bytes);
    if (!is_text(label->value))
        return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_INVALID,
                             "the value of label \"%.*s\" is not UTF-8 or holds a NUL",
                             BYTES_ARG(label->name));
    if (exceeds(label->value.size, limits->max_label_value_bytes))
        return upload_refuse(upload, REASON_LABEL_VALUE_SIZE, err, ERR_LIMIT,
                             "the value of label \"%.*s\" is longer than %" PRId64
                             " bytes; raise max_label_value_length",
                             BYTES_ARG(label->name), limits->max_label_value_bytes);
    return true;
}

static bool check_count(struct upload *upload, size_t count, struct err *err)
{
    return !exceeds(count, upload->limits->max_label_names) ||
           upload_refuse(upload, REASON_LABEL_COUNT, err, ERR_LIMIT,
                         "a sample has %zu labels with those of its profile, and %" PRId64
                         " are allowed; raise max_label_names_per_series",
                         count, upload->limits->max_label_names);
}

static bool check_names(struct upload *upload, const struct profile *profile, struct err *err)
{
    if (labels_get(profile->labels, LABEL_SERVICE).size > MAX_SERVICE_BYTES)
        return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_LIMIT,
                             "a service's name may be at most %d bytes long", MAX_SERVICE_BYTES);
    for (size_t i = 0; i < profile->type_count; i++) {
        const struct profile_type *type = &profile->types[i];
        if (!type->name.size || !is_text(type->name))
            return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_INVALID,
                                 "the label __name__, which names the profile's type, "
                                 "is missing or is not UTF-8");
        if (type->name.size + type->sample_type.size + type->sample_unit.size +
                type->period_type.size + type->period_unit.size >
            MAX_TYPE_BYTES)
            return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_LIMIT,
                                 "a profile type's ID may be at most %d bytes long",
                                 MAX_TYPE_BYTES);
    }
    return true;
}

static bool within_cardinality(const struct screen *screen, const struct label *label)
{
    struct upload *upload = screen->pipeline->upload;
    int64_t limit = upload->limits->max_label_values;
    if (!limit || bytes_equal(label->name, LABEL_SERVICE) ||
        cardinality_admit(screen->pipeline->cardinality, screen->service_key, label, limit,
                          upload->now_ns))
        return true;
    upload_note(upload, REASON_CARDINALITY,
                "label \"%.*s\" has had %" PRId64 " values this hour, so samples with a new one "
                "are stored without it; raise max_label_values_per_hour",
                BYTES_ARG(label->name), limit);
    return false;
}

/* For a tenant that has asked for Prometheus's classic names. */
static bool replace_dots(struct upload *upload, struct labels all, struct label *label,
                         struct err *err)
{
    char *name = arena_string(upload->batch.arena, label->name);
    if (!name)
        return arena_error(upload->batch.arena, err);
    for (char *dot = name; (dot = strchr(dot, '.'));)
        *dot = '_';
    struct bytes other = labels_get(all, bytes_of(name));
    if (!label_name_is_plain(bytes_of(name)) || (other.size && !bytes_equal(other, label->value)))
        return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_INVALID,
                             "label \"%.*s\" is not a plain name, or clashes with another once its "
                             "dots are underscores; set disable_label_sanitization to true",
                             BYTES_ARG(label->name));
    label->name = bytes_of(name);
    return true;
}

/* *out lasts until the next call. */
static bool screen_labels(struct screen *screen, struct labels in, struct labels *out,
                          struct err *err)
{
    struct upload *upload = screen->pipeline->upload;
    bool sanitize = !upload->limits->keep_label_names;
    screen->labels.count = 0;
    if (!VEC_RESERVE(upload->batch.arena, &screen->labels, in.count))
        return arena_error(upload->batch.arena, err);
    for (size_t i = 0; i < in.count; i++) {
        struct label label = in.items[i];
        if (!check_label(upload, &label, err) ||
            (sanitize && !replace_dots(upload, in, &label, err)))
            return false;
        if (!is_reserved(label.name) && within_cardinality(screen, &label))
            screen->labels.items[screen->labels.count++] = label;
    }
    *out = sanitize ? labels_normalize(screen->labels.items, screen->labels.count)
                    : (struct labels){screen->labels.items, screen->labels.count};
    return true;
}

static bool screen_set(struct screen *screen, size_t series_labels, uint32_t id,
                       struct set_fate *fate, struct err *err)
{
    struct upload *upload = screen->pipeline->upload;
    struct label_sets *sets = &upload->batch.label_sets;
    struct labels before = sets->sets.items[id];
    struct labels after;
    *fate = (struct set_fate){.pass = screen->pipeline->pass, .label_set = id};
    if (!check_count(upload, series_labels + before.count, err) ||
        !screen_labels(screen, before, &after, err))
        return false;
    bool unchanged = after.count == before.count && upload->limits->keep_label_names;
    return unchanged || label_sets_add(sets, after, &fate->label_set) ||
           arena_error(upload->batch.arena, err);
}

static bool screen_samples(struct screen *screen, struct profile *profile, struct err *err)
{
    struct pipeline *pipeline = screen->pipeline;
    if (!pipeline_begin_pass(pipeline))
        return arena_error(pipeline_arena(pipeline), err);
    VEC_EACH(sample, &profile->samples) {
        if (!sample->label_set)
            continue;
        struct set_fate *fate = &pipeline->fates.items[sample->label_set];
        if (fate->pass != pipeline->pass &&
            !screen_set(screen, profile->labels.count, sample->label_set, fate, err))
            return false;
        sample->label_set = fate->label_set;
    }
    return true;
}

/* If the profile has that label and it is an ID, gives it to the samples that have none. */
static bool move_link(struct batch *batch, struct profile *profile, struct bytes name,
                      size_t offset, size_t size)
{
    static const uint8_t none[sizeof(struct sample_extra)];
    uint8_t id[sizeof none];
    if (!bytes_from_hex(labels_get(profile->labels, name), id, size))
        return true;
    uint32_t last_before = UINT32_MAX;
    uint32_t last_after = 0;
    VEC_EACH(sample, &profile->samples) {
        if (sample->extra != last_before) {
            struct sample_extra extra = batch->extras.items[last_before = sample->extra];
            if (memcmp((uint8_t *)&extra + offset, none, size) == 0)
                memcpy((uint8_t *)&extra + offset, id, size);
            if (!batch_add_extra(batch, &extra, &last_after))
                return false;
        }
        sample->extra = last_after;
    }
    return labels_with(batch->arena, profile->labels, name, BYTES(""), &profile->labels);
}

#define LINK(member) offsetof(struct sample_extra, member), sizeof((struct sample_extra){0}).member

bool label_limits_apply(struct pipeline *pipeline, struct profile *profile, struct err *err)
{
    struct upload *upload = pipeline->upload;
    struct batch *batch = &upload->batch;
    if (!move_link(batch, profile, BYTES("span_id"), LINK(span_id)) ||
        !move_link(batch, profile, BYTES("profile_id"), LINK(span_id)) ||
        !move_link(batch, profile, BYTES("trace_id"), LINK(trace_id)))
        return arena_error(batch->arena, err);

    struct screen screen = {
        pipeline, hash_bytes(labels_get(profile->labels, LABEL_SERVICE), pipeline->account)};
    size_t count = 0;
    for (size_t i = 0; i < profile->labels.count; i++)
        count += !is_reserved(profile->labels.items[i].name);
    if (!check_names(upload, profile, err) || !check_count(upload, count, err) ||
        !screen_labels(&screen, profile->labels, &profile->labels, err))
        return false;
    screen.labels = (typeof(screen.labels)){0}; /* The profile keeps those. */
    return screen_samples(&screen, profile, err);
}
