#include "services/query-frontend/pyroscope/adhoc.h"

#include <ctype.h>

#include "common/base/hash.h"
#include "common/base/utf8.h"
#include "common/net/text.h"
#include "services/query-frontend/pyroscope/flame.h"
#include "services/query-frontend/pyroscope/records.h"
#include "services/query-frontend/pyroscope/viewed_file.h"

#define KIND "ad-hoc-profile"
/* Pyroscope's API has no call that deletes one, so the oldest makes room. */
#define MAX_PROFILES 500
#define ULID_DIGITS 26
#define MAX_NAME_BYTES 200

enum {
    GET_ID = 1,
    GET_NAME,
    GET_UPLOADED,
    GET_TYPE,
    GET_TYPES,
    GET_FLAMEBEARER
};
enum {
    LIST_PROFILES = 1
};
enum {
    DIFF_TYPES = 1,
    DIFF_FLAMEBEARER
};

/* A ULID, so that IDs sort by time; a dash; and the name, in safe characters. It is
 * not random, so that a second attempt at one upload replaces the first. */
static char *new_id(struct arena *arena, int64_t time_ns, const char *name, struct bytes content)
{
    char id[ULID_DIGITS + 1 + MAX_NAME_BYTES];
    unsigned __int128 bits = (unsigned __int128)(time_ns / NS_PER_MS) << 80 |
                             (unsigned __int128)(time_ns % NS_PER_MS) << 60 |
                             hash_bytes(content, 0) >> 4;
    for (size_t i = ULID_DIGITS; i-- > 0; bits >>= 5)
        id[i] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"[bits & 31];
    size_t size = ULID_DIGITS;
    id[size++] = '-';
    for (const uint8_t *c = (const uint8_t *)name; *c && size < sizeof id; c++)
        if (!utf8_is_continuation(*c))
            id[size++] = (char)(isalnum(*c) || *c == '.' || *c == '-' ? *c : '_');
    return arena_string(arena, (struct bytes){(const uint8_t *)id, size});
}

static void put_description(struct buffer *out, const struct record *record)
{
    struct bytes id = bytes_of(record->name);
    wire_put_bytes(out, GET_ID, id);
    wire_put_bytes(out, GET_NAME, bytes_slice(id, ULID_DIGITS + 1, id.size));
    wire_put_varint(out, GET_UPLOADED, record->stamp);
}

static void put_flamebearer(struct buffer *out, uint32_t number, const struct flame *flame,
                            const struct viewed_type *type)
{
    size_t mark = wire_begin(out, number);
    flame_put_json(out, flame, &type->type);
    wire_end(out, mark);
}

static bool read_file(struct call *call, struct arena *arena, struct bytes content,
                      struct viewed_file *file, struct err *err)
{
    SCOPED_LIMITS const struct tenant_limits *limits =
        overrides_get(call->frontend->overrides, call->request->tenant);
    return viewed_file_read(file, arena, content, &limits->decode, err);
}

static bool put_view(struct call *call, const struct record *record, const char *type_name,
                     int64_t wanted_nodes, struct buffer *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(call->arena);
    size_t max_nodes;
    struct viewed_file file;
    if (!call_max_nodes(call, wanted_nodes, &max_nodes, err) ||
        !read_file(call, &scratch, record->value, &file, err))
        return false;
    /* Clients keep their choice of type when they turn to another file. */
    const struct viewed_type *type = viewed_file_find(&file, bytes_of(type_name));
    if (!type)
        type = &file.types.items[0];
    struct tree tree;
    struct flame flame;
    if (!viewed_file_tree(&file, type, &tree, err) ||
        !flame_of_tree(&scratch, &tree, max_nodes, &flame, err))
        return false;
    put_description(out, record);
    wire_put_bytes(out, GET_TYPE, type->name);
    VEC_EACH(each, &file.types)
        wire_put_bytes(out, GET_TYPES, each->name);
    put_flamebearer(out, GET_FLAMEBEARER, &flame, type);
    return true;
}

static bool store(struct call *call, struct record *record, struct err *err)
{
    struct records records = records_of(call, KIND);
    Meta__GetRetentionRequest request = META__GET_RETENTION_REQUEST__INIT;
    Meta__GetRetentionResponse *retention;
    struct record *kept;
    size_t count;
    request.tenant = (char *)records.tenant;
    if (!metastore_get_retention(records.metastore, call->arena, &request, records.deadline_ns,
                                 &retention, err) ||
        !records_list(&records, &kept, &count, err))
        return false;
    if (!retention->period ||
        __builtin_add_overflow(call->now_ns, retention->period, &record->expires_ns))
        record->expires_ns = 0;
    if (!records_put(&records, record, false, err))
        return false;
    for (size_t i = 0; i + MAX_PROFILES <= count; i++)
        if (!records_delete(&records, kept[i].name, err))
            return false;
    return true;
}

bool adhoc_upload(struct call *call, const Adhocprofiles__V1__UploadRequest *request,
                  struct buffer *out, struct err *err)
{
    struct buffer content = {.arena = call->arena};
    struct record record = {.stamp = call->now_ns / NS_PER_MS};
    if (!*request->profile)
        return err_set(err, ERR_INVALID, "the profile is empty");
    if (!base64_decode(&content, bytes_of(request->profile)) && !content.failed)
        return err_set(err, ERR_INVALID, "the profile is not base64");
    if (!(record.name = new_id(call->arena, call->now_ns, request->name, buffer_bytes(&content))))
        return arena_error(call->arena, err);
    return buffer_finish(&content, &record.value, err) &&
           put_view(call, &record, "", request->max_nodes, out, err) && store(call, &record, err);
}

static bool load(struct call *call, const char *id, struct record *out, struct err *err)
{
    struct records records = records_of(call, KIND);
    if (records_get(&records, id, out, err))
        return true;
    return err->code == ERR_NOT_FOUND &&
           err_set(err, ERR_NOT_FOUND, "there is no ad hoc profile \"%.*s\"",
                   BYTES_ARG(bytes_of(id)));
}

bool adhoc_get(struct call *call, const Adhocprofiles__V1__GetRequest *request, struct buffer *out,
               struct err *err)
{
    struct record record;
    return load(call, request->id, &record, err) &&
           put_view(call, &record, request->profile_type, request->max_nodes, out, err);
}

bool adhoc_list(struct call *call, const Adhocprofiles__V1__ListRequest *request,
                struct buffer *out, struct err *err)
{
    (void)request;
    struct records records = records_of(call, KIND);
    struct record *kept;
    size_t count;
    if (!records_list(&records, &kept, &count, err))
        return false;
    while (count-- > 0) {
        size_t mark = wire_begin(out, LIST_PROFILES);
        put_description(out, &kept[count]);
        wire_end(out, mark);
    }
    return true;
}

bool adhoc_diff(struct call *call, const Adhocprofiles__V1__DiffRequest *request,
                struct buffer *out, struct err *err)
{
    const char *ids[] = {request->left_id, request->right_id};
    struct viewed_file files[2];
    size_t max_nodes;
    if (!call_max_nodes(call, request->max_nodes, &max_nodes, err))
        return false;
    for (size_t side = 0; side < 2; side++) {
        struct record record;
        if (!load(call, ids[side], &record, err) ||
            !read_file(call, call->arena, record.value, &files[side], err))
            return err_wrap(err, side ? "right" : "left");
    }

    const struct viewed_type *chosen = NULL;
    VEC_EACH(type, &files[0].types) {
        const struct viewed_type *other = viewed_file_find(&files[1], type->name);
        if (!other || !bytes_equal(other->type.sample_unit, type->type.sample_unit))
            continue;
        wire_put_bytes(out, DIFF_TYPES, type->name);
        if (!chosen || bytes_equal(type->name, bytes_of(request->profile_type)))
            chosen = type;
    }
    if (!chosen)
        return err_set(err, ERR_INVALID, "the two profiles have no type in common");

    struct tree trees[2];
    struct flame flame;
    if (!viewed_file_tree(&files[0], chosen, &trees[0], err) ||
        !viewed_file_tree(&files[1], viewed_file_find(&files[1], chosen->name), &trees[1], err) ||
        !flame_of_diff(call->arena, &trees[0], &trees[1], max_nodes, &flame, err))
        return false;
    put_flamebearer(out, DIFF_FLAMEBEARER, &flame, chosen);
    return true;
}
