#include "services/distributor/push.h"

#include "common/formats/wire.h"
#include "common/net/message.h"
#include "proto/parca/profilestore/v1alpha1/profilestore.pb-c.h"
#include "proto/push/v1/push.pb-c.h"

enum {
    SERIES_LABELS = WIRE_TAG(1, WIRE_BYTES),
    SERIES_SAMPLE = WIRE_TAG(2, WIRE_BYTES),
};

/* The two calls differ in little. */
struct dialect {
    const ProtobufCMessageDescriptor *descriptor;
    uint32_t series_tag;
    bool is_parca;
};

struct series {
    struct upload *upload;
    const struct dialect *dialect;
    VEC(struct label) sent;
    struct labels labels;
};

static bool damaged(struct err *err)
{
    return err_set(err, ERR_INVALID, "the request is truncated, or is not this call's message");
}

/* Fields 1 and 2 of a message, both of them bytes. */
static bool read_pair(struct bytes message, struct bytes pair[2], struct err *err)
{
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.number > 2)
            continue;
        if (field.type != WIRE_BYTES)
            return damaged(err);
        pair[field.number - 1] = field.bytes;
    }
    return !wire.failed || damaged(err);
}

static bool add_label(struct series *series, struct bytes message, struct err *err)
{
    struct arena *arena = series->upload->batch.arena;
    struct bytes pair[2] = {0};
    return read_pair(message, pair, err) &&
           (VEC_PUSH(arena, &series->sent, (struct label){pair[0], pair[1]}) ||
            arena_error(arena, err));
}

/* Parca wraps its labels in one more message. */
static bool add_labels(struct series *series, struct bytes message, bool wrapped, struct err *err)
{
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == SERIES_LABELS && !(wrapped ? add_labels(series, field.bytes, false, err)
                                                    : add_label(series, field.bytes, err)))
            return false;
    return !wire.failed || damaged(err);
}

static bool normalize_labels(struct series *series, struct err *err)
{
    struct upload *upload = series->upload;
    size_t count = series->sent.count;
    struct label *items = ARENA_ARRAY(upload->batch.arena, struct label, count);
    if (!items)
        return arena_error(upload->batch.arena, err);
    for (size_t i = 0; i < count; i++)
        items[i] = series->sent.items[i];
    series->labels = labels_normalize(items, count);
    upload->service = labels_get(series->labels, LABEL_SERVICE);
    if (series->labels.count == count)
        return true;
    VEC_EACH(label, &series->sent)
        if (label->value.size &&
            !bytes_equal(label->value, labels_get(series->labels, label->name)))
            return upload_refuse(upload, REASON_INVALID_LABELS, err, ERR_INVALID,
                                 "label \"%.*s\" is given twice, with different values",
                                 BYTES_ARG(label->name));
    return true;
}

/* Parca has no label for the service. */
static bool find_parca_service(struct series *series)
{
    static const struct bytes stand_ins[] = {BYTES_INIT("service.name"), BYTES_INIT("job")};
    struct upload *upload = series->upload;
    for (size_t i = 0; i < COUNT_OF(stand_ins) && !upload->service.size; i++)
        upload->service = labels_get(series->labels, stand_ins[i]);
    return labels_with(upload->batch.arena, series->labels, LABEL_SERVICE, upload->service,
                       &series->labels);
}

static bool read_sample(const struct series *series, struct bytes message, struct err *err)
{
    struct bytes file_and_id[2] = {0};
    struct profile *profile;
    if (!read_pair(message, file_and_id, err))
        return false;
    if (!file_and_id[0].size)
        return err_set(err, ERR_INVALID, "a sample's raw_profile is empty");
    if (!upload_read_pprof(series->upload, file_and_id[0], PPROF_NAME_PLAIN, &profile, err))
        return false;
    profile->labels = series->labels;
    if (!series->dialect->is_parca)
        profile->client_id = file_and_id[1];
    else if (profile->duration_ns == 0)
        upload_mark_cumulative(profile); /* Parca's scraper takes no differences. */
    return true;
}

static bool read_series(struct series *series, struct bytes message, struct err *err)
{
    series->sent.count = 0;
    if (!add_labels(series, message, series->dialect->is_parca, err) ||
        !normalize_labels(series, err))
        return false;
    if (series->dialect->is_parca && !find_parca_service(series))
        return arena_error(series->upload->batch.arena, err);
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == SERIES_SAMPLE && !read_sample(series, field.bytes, err))
            return false;
    return true;
}

static bool read_request(const struct dialect *dialect, const struct request *request,
                         struct upload *upload, struct err *err)
{
    struct bytes body = request->body;
    if (request->codec == CODEC_JSON &&
        !message_json_to_proto(upload->batch.arena, dialect->descriptor, request->body, &body, err))
        return false;
    struct series series = {upload, dialect};
    struct wire wire = wire_of(body);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == dialect->series_tag && !read_series(&series, field.bytes, err))
            return false;
    if (wire.failed)
        return damaged(err);
    return upload->batch.profiles.count || (dialect->is_parca && body.size == 0) ||
           err_set(err, ERR_INVALID, "the request holds no profiles");
}

static bool read_push(const struct request *request, struct upload *upload, struct err *err)
{
    static const struct dialect push = {&push__v1__push_request__descriptor,
                                        WIRE_TAG(1, WIRE_BYTES), false};
    return read_request(&push, request, upload, err);
}

static bool read_write_raw(const struct request *request, struct upload *upload, struct err *err)
{
    static const struct dialect parca = {&parca__write_raw_request__descriptor,
                                         WIRE_TAG(2, WIRE_BYTES), true};
    return read_request(&parca, request, upload, err);
}

static void acknowledge(struct request *request, struct receipt receipt)
{
    bool is_json = request->codec == CODEC_JSON;
    struct bytes empty = is_json ? BYTES("{}") : BYTES("");
    if (request->protocol == PROTOCOL_HTTP)
        request_reply_http(request, 200, is_json ? "application/json" : NULL, empty);
    else
        request_reply_raw(request, empty);
}

const struct protocol_binding push_binding = {read_push, acknowledge};
const struct protocol_binding write_raw_binding = {read_write_raw, acknowledge};
