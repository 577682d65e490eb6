/* protobuf-c messages to proto3 JSON. */
#include "common/net/message.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/net/schema.h"
#include "common/net/text.h"

static bool put_message(struct buffer *out, const ProtobufCMessage *message, int depth);

static size_t value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

static void put_float(struct buffer *out, float value)
{
    char text[32];
    for (int digits = 6; isfinite(value) && digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value) {
            buffer_text(out, text);
            return;
        }
    }
    json_put_double(out, value);
}

static void put_enum(struct buffer *out, const ProtobufCEnumDescriptor *descriptor, int number)
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(descriptor, number);
    if (known)
        json_put_string(out, bytes_of(known->name));
    else
        json_put_i64(out, number);
}

/* False if the nesting is too deep. */
static bool put_value(struct buffer *out, const ProtobufCFieldDescriptor *field, const void *at,
                      int depth)
{
    const ProtobufCBinaryData *binary = at;
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
        json_put_i64(out, *(const int32_t *)at);
        break;
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
        json_put_u64(out, *(const uint32_t *)at);
        break;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        buffer_byte(out, '"');
        json_put_i64(out, *(const int64_t *)at);
        buffer_byte(out, '"');
        break;
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        buffer_byte(out, '"');
        json_put_u64(out, *(const uint64_t *)at);
        buffer_byte(out, '"');
        break;
    case PROTOBUF_C_TYPE_FLOAT:
        put_float(out, *(const float *)at);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        json_put_double(out, *(const double *)at);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        buffer_text(out, *(const protobuf_c_boolean *)at ? "true" : "false");
        break;
    case PROTOBUF_C_TYPE_ENUM:
        put_enum(out, field->descriptor, *(const int *)at);
        break;
    case PROTOBUF_C_TYPE_STRING:
        json_put_string(out, bytes_of(*(const char *const *)at));
        break;
    case PROTOBUF_C_TYPE_BYTES:
        buffer_byte(out, '"');
        base64_put(out, (struct bytes){binary->data, binary->len});
        buffer_byte(out, '"');
        break;
    case PROTOBUF_C_TYPE_MESSAGE:
        return put_message(out, *(const ProtobufCMessage *const *)at, depth + 1);
    }
    return true;
}

static bool put_map_entry(struct buffer *out, const ProtobufCMessage *entry, int depth)
{
    const ProtobufCFieldDescriptor *key = &entry->descriptor->fields[0];
    const ProtobufCFieldDescriptor *value = &entry->descriptor->fields[1];
    const char *quote = value_size(key->type) == sizeof(uint32_t) ? "\"" : "";
    buffer_text(out, quote);
    put_value(out, key, (const char *)entry + key->offset, depth);
    buffer_text(out, quote);
    buffer_byte(out, ':');
    return put_value(out, value, (const char *)entry + value->offset, depth + 1);
}

static bool put_repeated(struct buffer *out, const ProtobufCMessage *message,
                         const ProtobufCFieldDescriptor *field, int depth)
{
    size_t count = *(const size_t *)((const char *)message + field->quantifier_offset);
    const char *at = *(const char *const *)((const char *)message + field->offset);
    size_t stride = value_size(field->type);
    bool map = schema_is_map(message->descriptor, field);
    buffer_byte(out, map ? '{' : '[');
    for (size_t i = 0; i < count && !out->failed; i++, at += stride) {
        if (i)
            buffer_byte(out, ',');
        if (!(map ? put_map_entry(out, *(const ProtobufCMessage *const *)at, depth)
                  : put_value(out, field, at, depth)))
            return false;
    }
    buffer_byte(out, map ? '}' : ']');
    return true;
}

static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const void *at = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier > 0;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(const uint32_t *)quantifier == field->id;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return *(const char *const *)at && **(const char *const *)at;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return ((const ProtobufCBinaryData *)at)->len > 0;
    return memcmp(at, &(uint64_t){0}, value_size(field->type)) != 0;
}

static bool put_message(struct buffer *out, const ProtobufCMessage *message, int depth)
{
    if (depth > MESSAGE_MAX_DEPTH)
        return false;
    buffer_byte(out, '{');
    bool first = true;
    for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!is_present(message, field))
            continue;
        buffer_append(out, first ? BYTES("\"") : BYTES(",\""));
        first = false;
        const char *name = field->name;
        for (uint8_t c; (c = schema_next_json_char(&name));)
            buffer_byte(out, c);
        buffer_append(out, BYTES("\":"));
        if (!(field->label == PROTOBUF_C_LABEL_REPEATED
                  ? put_repeated(out, message, field, depth)
                  : put_value(out, field, (const char *)message + field->offset, depth)))
            return false;
    }
    buffer_byte(out, '}');
    return true;
}

bool message_to_json(struct arena *arena, const void *message, struct bytes *out, struct err *err)
{
    struct buffer buffer = {.arena = arena};
    if (!put_message(&buffer, message, 1))
        return err_set(err, ERR_LIMIT, "messages are nested more than %d deep", MESSAGE_MAX_DEPTH);
    return buffer_finish(&buffer, out, err);
}
