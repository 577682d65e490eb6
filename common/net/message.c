#include "common/net/message.h"

#include "common/base/reader.h"

bool message_pack(struct arena *arena, const void *message, struct bytes *out, struct err *err)
{
    uint8_t *data = arena_alloc(arena, protobuf_c_message_get_packed_size(message));
    if (!data)
        return arena_error(arena, err);
    *out = (struct bytes){data, protobuf_c_message_pack(message, data)};
    return true;
}

static bool take_value(struct reader *r, unsigned wire_type, struct bytes *value)
{
    uint64_t number;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return reader_varint(r, &number);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return reader_take(r, 8, value);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return reader_take(r, 4, value);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return reader_sized(r, value);
    default:
        return false;
    }
}

/* protobuf-c recurses without limit, cuts strings at a NUL and does not say why it fails, so
 * the structure is walked first. */
static bool check(const ProtobufCMessageDescriptor *descriptor, struct bytes in, int depth,
                  struct err *err)
{
    if (depth > MESSAGE_MAX_DEPTH)
        return err_set(err, ERR_LIMIT, "messages are nested more than %d deep", MESSAGE_MAX_DEPTH);
    for (struct reader r = reader_of(in); reader_left(&r);) {
        uint64_t tag;
        struct bytes value = {0};
        if (!reader_varint(&r, &tag) || tag < 8 || tag > UINT32_MAX ||
            !take_value(&r, tag & 7, &value))
            return err_set(err, ERR_INVALID, "%s is truncated or is not protobuf",
                           descriptor->name);
        if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !value.size)
            continue;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3));
        if (field && field->type == PROTOBUF_C_TYPE_STRING && memchr(value.data, 0, value.size))
            return err_set(err, ERR_INVALID, "%s.%s holds a NUL character", descriptor->name,
                           field->name);
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
            !check(field->descriptor, value, depth + 1, err))
            return false;
    }
    return true;
}

struct allocator {
    struct arena *arena;
    bool refused;
};

static void *allocate(void *data, size_t size)
{
    struct allocator *allocator = data;
    void *memory = arena_alloc(allocator->arena, size);
    allocator->refused |= !memory;
    return memory;
}

static void keep(void *data, void *memory)
{
}

void *message_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                     struct bytes in, struct err *err)
{
    if (!check(descriptor, in, 1, err))
        return NULL;
    struct allocator state = {.arena = arena};
    ProtobufCAllocator allocator = {allocate, keep, &state};
    void *message = protobuf_c_message_unpack(descriptor, &allocator, in.size, in.data);
    if (state.refused) {
        arena_describe_failure(arena, err);
        return NULL;
    }
    if (!message)
        err_format(err, ERR_INVALID, "a field of %s has the wrong type", descriptor->name);
    return message;
}

void *message_from_json(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                        struct bytes json, struct err *err)
{
    struct bytes encoded;
    if (!message_json_to_proto(arena, descriptor, json, &encoded, err))
        return NULL;
    return message_unpack(arena, descriptor, encoded, err);
}
