/* proto3 JSON to protobuf bytes, in one pass. */
#include "common/net/message.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "common/formats/json.h"
#include "common/net/schema.h"
#include "common/net/text.h"

#define BYTE_ORDER_MARK BYTES("\xef\xbb\xbf")
#define NUMBER_MAX_BYTES 128
#define TRACKED_FIELDS 128

struct converter {
    struct json json;
    struct buffer out;
    struct err *err;
    bool field_named; /* The error already says where it is. */
};

static bool read_message(struct converter *c, const ProtobufCMessageDescriptor *descriptor,
                         int depth);

static ProtobufCWireType wire_type_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
        return PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
        return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

static void put_tag(struct converter *c, const ProtobufCFieldDescriptor *field,
                    ProtobufCWireType wire_type)
{
    buffer_varint(&c->out, (uint64_t)field->id << 3 | wire_type);
}

/* A size is known only after its contents: one byte is left for it, and more made if needed. */
static size_t open_sized(struct converter *c)
{
    buffer_byte(&c->out, 0);
    return c->out.size;
}

static bool close_sized(struct converter *c, size_t start)
{
    uint8_t prefix[VARINT_MAX_BYTES];
    size_t size = c->out.size - start;
    size_t extra = (size_t)(varint_put(prefix, size) - prefix) - 1;
    if (c->out.failed || !buffer_reserve(&c->out, extra))
        return arena_error(c->out.arena, c->err);
    if (extra)
        memmove(c->out.data + start + extra, c->out.data + start, size);
    memcpy(c->out.data + start - 1, prefix, extra + 1);
    c->out.size += extra;
    return true;
}

static size_t skip_digits(struct bytes text, size_t at)
{
    while (at < text.size && isdigit(text.data[at]))
        at++;
    return at;
}

/* The size of the JSON number that `text` starts with, or 0. */
static size_t number_size(struct bytes text)
{
    size_t from = text.size && text.data[0] == '-';
    size_t at = skip_digits(text, from);
    if (at == from || (text.data[from] == '0' && at > from + 1))
        return 0;
    if (at < text.size && text.data[at] == '.') {
        from = at + 1;
        at = skip_digits(text, from);
    }
    if (at > from && at < text.size && (text.data[at] | 0x20) == 'e') {
        from = at + 1;
        from += from < text.size && (text.data[from] == '+' || text.data[from] == '-');
        at = skip_digits(text, from);
    }
    return at > from ? at : 0;
}

/* The magnitude of a JSON number, exactly, if it is whole: "1.5e3" is. */
static bool whole_magnitude(struct bytes number, uint64_t *out)
{
    size_t end = 0;
    while (end < number.size && (number.data[end] | 0x20) != 'e')
        end++;
    int64_t exponent = 0;
    if (end < number.size && (!bytes_to_i64(bytes_slice(number, end + 1, number.size), &exponent) ||
                              exponent > NUMBER_MAX_BYTES || exponent < -NUMBER_MAX_BYTES))
        return false;
    struct bytes fraction = bytes_slice(number, number.data[0] == '-', end);
    struct bytes whole = bytes_split(&fraction, '.');

    int64_t point = (int64_t)whole.size + exponent;
    *out = 0;
    for (size_t i = 0; i < whole.size + fraction.size || (int64_t)i < point; i++) {
        unsigned digit = i < whole.size                   ? whole.data[i] - '0'
                         : i < whole.size + fraction.size ? fraction.data[i - whole.size] - '0'
                                                          : 0;
        if ((int64_t)i >= point
                ? digit != 0
                : __builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, digit, out))
            return false;
    }
    return true;
}

static bool put_integer(struct converter *c, ProtobufCType type, struct bytes number)
{
    bool is_unsigned = type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_FIXED32 ||
                       type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_FIXED64;
    bool wide = type == PROTOBUF_C_TYPE_INT64 || type == PROTOBUF_C_TYPE_SINT64 ||
                type == PROTOBUF_C_TYPE_UINT64 || wire_type_of(type) == PROTOBUF_C_WIRE_TYPE_64BIT;
    bool negative = bytes_has_prefix(number, BYTES("-"));
    uint64_t highest = wide ? UINT64_MAX : UINT32_MAX;
    highest = is_unsigned ? (negative ? 0 : highest) : highest / 2 + negative;
    uint64_t value;
    if (!number.size || number_size(number) != number.size || !whole_magnitude(number, &value) ||
        value > highest)
        return err_set(c->err, ERR_INVALID, "\"%.*s\" is not %s %d-bit integer", BYTES_ARG(number),
                       is_unsigned ? "an unsigned" : "a", wide ? 64 : 32);
    if (negative)
        value = -value;

    if (type == PROTOBUF_C_TYPE_SINT32 || type == PROTOBUF_C_TYPE_SINT64)
        buffer_zigzag(&c->out, (int64_t)value);
    else if (wire_type_of(type) == PROTOBUF_C_WIRE_TYPE_VARINT)
        buffer_varint(&c->out, value);
    else if (wide)
        buffer_u64(&c->out, value);
    else
        buffer_u32(&c->out, (uint32_t)value);
    return true;
}

static bool put_real(struct converter *c, ProtobufCType type, struct bytes number)
{
    bool special = bytes_equal(number, BYTES("NaN")) || bytes_equal(number, BYTES("Infinity")) ||
                   bytes_equal(number, BYTES("-Infinity"));
    char text[NUMBER_MAX_BYTES] = "";
    if (number.size && number.size < sizeof text && (special || number_size(number) == number.size))
        memcpy(text, number.data, number.size);
    double value = strtod(text, NULL);
    float narrow = strtof(text, NULL);
    if (!text[0] || (!special && (type == PROTOBUF_C_TYPE_FLOAT ? isinf(narrow) : isinf(value))))
        return err_set(c->err, ERR_INVALID, "\"%.*s\" is not a number in range", BYTES_ARG(number));

    uint64_t bits64;
    uint32_t bits32;
    memcpy(&bits64, &value, sizeof bits64);
    memcpy(&bits32, &narrow, sizeof bits32);
    if (type == PROTOBUF_C_TYPE_FLOAT)
        buffer_u32(&c->out, bits32);
    else
        buffer_u64(&c->out, bits64);
    return true;
}

/* In our own API an unknown name is refused, since the default would answer another question than
 * the one asked. Others' APIs grow without us, and their clients count on getting the default. */
static bool put_enum(struct converter *c, const ProtobufCEnumDescriptor *descriptor,
                     struct bytes text)
{
    if (number_size(text))
        return put_integer(c, PROTOBUF_C_TYPE_INT32, text);
    for (unsigned i = 0; i < descriptor->n_value_names; i++) {
        const ProtobufCEnumValueIndex *name = &descriptor->values_by_name[i];
        if (bytes_equal(text, bytes_of(name->name))) {
            buffer_varint(&c->out, (uint64_t)(int64_t)descriptor->values[name->index].value);
            return true;
        }
    }
    if (!bytes_has_prefix(bytes_of(descriptor->name), BYTES("flarestack."))) {
        buffer_varint(&c->out, 0);
        return true;
    }
    return err_set(c->err, ERR_INVALID, "\"%.*s\" is not a value of %s, such as %s",
                   BYTES_ARG(text), descriptor->short_name,
                   descriptor->values[descriptor->n_values - 1].name);
}

static bool put_bytes(struct converter *c, struct bytes text)
{
    size_t start = open_sized(c);
    if (!base64_decode(&c->out, text))
        return err_set(c->err, ERR_INVALID, "the value is not base64");
    return close_sized(c, start);
}

/* A value of any type but a message, from its text without quotes. */
static bool put_scalar(struct converter *c, const ProtobufCFieldDescriptor *field,
                       struct bytes text)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        buffer_sized(&c->out, text);
        return bytes_is_utf8(text) || err_set(c->err, ERR_INVALID, "the text is not UTF-8");
    case PROTOBUF_C_TYPE_BYTES:
        return put_bytes(c, text);
    case PROTOBUF_C_TYPE_BOOL:
        buffer_byte(&c->out, bytes_equal(text, BYTES("true")));
        return bytes_equal(text, BYTES("true")) || bytes_equal(text, BYTES("false")) ||
               err_set(c->err, ERR_INVALID, "expected true or false");
    case PROTOBUF_C_TYPE_ENUM:
        return put_enum(c, field->descriptor, text);
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return put_real(c, field->type, text);
    default:
        return put_integer(c, field->type, text);
    }
}

/* One value, without its tag. */
static bool read_value(struct converter *c, const ProtobufCFieldDescriptor *field, int depth)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        size_t start = open_sized(c);
        return read_message(c, field->descriptor, depth + 1) && close_sized(c, start);
    }
    if (field->type == PROTOBUF_C_TYPE_BOOL) {
        buffer_byte(&c->out, json_bool(&c->json));
        return !c->json.failed;
    }
    bool quoted = json_peek(&c->json) == JSON_KIND_STRING ||
                  wire_type_of(field->type) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    struct bytes text = quoted ? json_text(&c->json) : json_number(&c->json);
    return !c->json.failed && put_scalar(c, field, text);
}

static bool read_map(struct converter *c, const ProtobufCFieldDescriptor *field, int depth)
{
    const ProtobufCFieldDescriptor *key =
        ((const ProtobufCMessageDescriptor *)field->descriptor)->fields;
    const ProtobufCFieldDescriptor *value = key + 1;
    struct bytes text;
    for (json_enter_object(&c->json); json_next_key(&c->json, &text);) {
        put_tag(c, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        size_t start = open_sized(c);
        put_tag(c, key, wire_type_of(key->type));
        if (!put_scalar(c, key, text))
            return false;
        put_tag(c, value, wire_type_of(value->type));
        if (!read_value(c, value, depth + 1) || !close_sized(c, start))
            return false;
    }
    return !c->json.failed;
}

static bool read_list(struct converter *c, const ProtobufCFieldDescriptor *field, int depth)
{
    json_enter_array(&c->json);
    if (!json_next_item(&c->json))
        return !c->json.failed;
    bool packed = wire_type_of(field->type) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (packed)
        put_tag(c, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    size_t start = packed ? open_sized(c) : 0;
    do {
        if (!packed)
            put_tag(c, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        if (!read_value(c, field, depth))
            return false;
        if (c->out.failed)
            return arena_error(c->out.arena, c->err);
    } while (json_next_item(&c->json));
    return !c->json.failed && (!packed || close_sized(c, start));
}

static bool is_json_name(struct bytes key, const char *name)
{
    for (size_t i = 0; i < key.size; i++)
        if (!key.data[i] || key.data[i] != schema_next_json_char(&name))
            return false;
    return !schema_next_json_char(&name);
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *descriptor,
                                                  struct bytes key)
{
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const char *name = descriptor->fields[i].name;
        if (is_json_name(key, name) || bytes_equal(key, bytes_of(name)))
            return &descriptor->fields[i];
    }
    return NULL;
}

/* Refuses a second value for a field, or for its oneof: either would be silently dropped. */
static bool claim_field(struct converter *c, const ProtobufCMessageDescriptor *descriptor,
                        const ProtobufCFieldDescriptor *field, bool seen[TRACKED_FIELDS])
{
    bool oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
    size_t index = (size_t)(field - descriptor->fields);
    for (size_t i = 0; oneof && i < index; i++)
        if (descriptor->fields[i].quantifier_offset == field->quantifier_offset)
            index = i;
    if (index >= TRACKED_FIELDS)
        return true;
    if (seen[index])
        return err_set(c->err, ERR_INVALID, "it%s is given twice", oneof ? " or its oneof" : "");
    seen[index] = true;
    return true;
}

static bool read_field(struct converter *c, const ProtobufCMessageDescriptor *descriptor,
                       const ProtobufCFieldDescriptor *field, int depth)
{
    if (schema_is_map(descriptor, field))
        return read_map(c, field, depth);
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return read_list(c, field, depth);
    put_tag(c, field, wire_type_of(field->type));
    return read_value(c, field, depth);
}

static bool read_message(struct converter *c, const ProtobufCMessageDescriptor *descriptor,
                         int depth)
{
    if (depth > MESSAGE_MAX_DEPTH)
        return err_set(c->err, ERR_LIMIT, "messages are nested more than %d deep",
                       MESSAGE_MAX_DEPTH);
    bool seen[TRACKED_FIELDS] = {0};
    struct bytes key;
    for (json_enter_object(&c->json); json_next_member(&c->json, &key);) {
        const ProtobufCFieldDescriptor *field = find_field(descriptor, key);
        if (!field) {
            json_skip(&c->json);
        } else if (!claim_field(c, descriptor, field, seen) ||
                   !read_field(c, descriptor, field, depth)) {
            if (!c->field_named)
                err_prefix(c->err, "%s.%s", descriptor->short_name, field->name);
            c->field_named = true;
            return false;
        }
    }
    return !c->json.failed;
}

bool message_json_to_proto(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                           struct bytes json, struct bytes *out, struct err *err)
{
    if (bytes_has_prefix(json, BYTE_ORDER_MARK)) /* Some editors start a file so. */
        json = bytes_slice(json, BYTE_ORDER_MARK.size, json.size);
    if (bytes_trim(json).size == 0)
        return err_set(err, ERR_INVALID, "the body is empty; an empty JSON message is {}");
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct converter c = {.json = json_of(json, &scratch, err), .out.arena = arena, .err = err};
    return read_message(&c, descriptor, 1) && json_finish(&c.json) &&
           buffer_finish(&c.out, out, err);
}
