#include "common/formats/otlp_json.h"

#include <stdlib.h>

#include "common/formats/decimal.h"
#include "common/formats/json.h"
#include "common/formats/text_file.h"

#define MAX_KEY_BYTES 40
#define MAX_ID_BYTES 16

enum field_kind {
    MESSAGE,
    STRING,
    INTEGER,
    FIXED64,
    DOUBLE,
    BOOLEAN,
    ID,            /* Hexadecimal, as OTLP has it, or base64, as protobuf's own JSON has it. */
    SIGN_OF_1_7,   /* A key that only revision 1.7 has: the request is read again as that. */
    SIGN_OF_1_6,   /* A key of 1.6 or older. */
    SIGN_OF_NEWER, /* A key that has no place beside those of 1.7. */
};

/* A message is a list of these, ending in a zeroed one. */
struct field {
    const char *key;
    uint32_t number;
    enum field_kind kind;
    bool repeated;
    const struct field *message;
};

#define ONE(key, number, message)            \
    {                                        \
        key, number, MESSAGE, false, message \
    }
#define MANY(key, number, message)          \
    {                                       \
        key, number, MESSAGE, true, message \
    }
#define LIST(key, number, kind) \
    {                           \
        key, number, kind, true \
    }

static const struct field any_value[9];

static const struct field key_value[] = {
    {"key", 1, STRING}, ONE("value", 2, any_value), {"keyStrindex", 3, INTEGER}, {0}};
static const struct field array_value[] = {MANY("values", 1, any_value), {0}};
static const struct field key_value_list[] = {MANY("values", 1, key_value), {0}};
static const struct field any_value[9] = {
    {"stringValue", 1, STRING},
    {"boolValue", 2, BOOLEAN},
    {"intValue", 3, INTEGER},
    {"doubleValue", 4, DOUBLE},
    ONE("arrayValue", 5, array_value),
    ONE("kvlistValue", 6, key_value_list),
    {"bytesValue", 7, STRING}, /* Only ever hashed, so it may stay in base64. */
    {"stringValueStrindex", 8, INTEGER},
};
static const struct field resource[] = {MANY("attributes", 1, key_value), {0}};
static const struct field scope[] = {{"name", 1, STRING}, MANY("attributes", 3, key_value), {0}};
static const struct field value_type[] = {
    {"typeStrindex", 1, INTEGER}, {"unitStrindex", 2, INTEGER}, {0}};
static const struct field link[] = {{"traceId", 1, ID}, {"spanId", 2, ID}, {0}};
static const struct field line[] = {
    {"functionIndex", 1, INTEGER}, {"line", 2, INTEGER}, {"column", 3, INTEGER}, {0}};
static const struct field function[] = {
    {"nameStrindex", 1, INTEGER},
    {"systemNameStrindex", 2, INTEGER},
    {"filenameStrindex", 3, INTEGER},
    {"startLine", 4, INTEGER},
    {0},
};
static const struct field mapping[] = {
    {"memoryStart", 1, INTEGER},          {"memoryLimit", 2, INTEGER},
    {"fileOffset", 3, INTEGER},           {"filenameStrindex", 4, INTEGER},
    LIST("attributeIndices", 5, INTEGER), {0},
};

/* Revisions 1.8 to 1.11. The first of them says `sample` and `line`. */
static const struct field location[] = {
    {"mappingIndex", 1, INTEGER},
    {"address", 2, INTEGER},
    MANY("lines", 3, line),
    MANY("line", 3, line),
    LIST("attributeIndices", 4, INTEGER),
    {0},
};
static const struct field attribute[] = {
    {"keyStrindex", 1, INTEGER},
    ONE("value", 2, any_value),
    {"unitStrindex", 3, INTEGER},
    {"key", 0, SIGN_OF_1_7},
    {0},
};
static const struct field stack[] = {LIST("locationIndices", 1, INTEGER), {0}};
static const struct field sample[] = {
    {"stackIndex", 1, INTEGER},
    LIST("attributeIndices", 2, INTEGER),
    {"linkIndex", 3, INTEGER},
    LIST("values", 4, INTEGER),
    LIST("timestampsUnixNano", 5, FIXED64),
    {"value", 0, SIGN_OF_1_7},
    {"locationsLength", 0, SIGN_OF_1_7},
    {0},
};
static const struct field profile[] = {
    ONE("sampleType", 1, value_type),
    MANY("samples", 2, sample),
    MANY("sample", 2, sample),
    {"timeUnixNano", 3, FIXED64},
    {"durationNano", 4, INTEGER},
    ONE("periodType", 5, value_type),
    {"period", 6, INTEGER},
    {"profileId", 7, ID},
    LIST("attributeIndices", 11, INTEGER),
    {"timeNanos", 0, SIGN_OF_1_7},
    {"locationIndices", 0, SIGN_OF_1_7},
    {"stringTable", 0, SIGN_OF_1_6},
    {"profile", 0, SIGN_OF_1_6},
    {0},
};
static const struct field scope_profiles[] = {
    ONE("scope", 1, scope), MANY("profiles", 2, profile), {0}};
static const struct field resource_profiles[] = {
    ONE("resource", 1, resource), MANY("scopeProfiles", 2, scope_profiles), {0}};
static const struct field dictionary[] = {
    MANY("mappingTable", OTLP_MAPPINGS, mapping),
    MANY("locationTable", OTLP_LOCATIONS, location),
    MANY("functionTable", OTLP_FUNCTIONS, function),
    MANY("linkTable", OTLP_LINKS, link),
    LIST("stringTable", OTLP_STRINGS, STRING),
    MANY("attributeTable", OTLP_ATTRIBUTES, attribute),
    MANY("stackTable", OTLP_STACKS, stack),
    {0},
};
static const struct field request[] = {
    MANY("resourceProfiles", 1, resource_profiles),
    ONE("dictionary", 2, dictionary),
    {"stringTable", 0, SIGN_OF_1_6},
    {0},
};

/* Revision 1.7. */
static const struct field old_location[] = {
    {"mappingIndex", 1, INTEGER},
    {"address", 2, INTEGER},
    MANY("line", 3, line),
    LIST("attributeIndices", 5, INTEGER),
    {0},
};
static const struct field old_unit[] = {
    {"attributeKeyStrindex", 1, INTEGER}, {"unitStrindex", 2, INTEGER}, {0}};
static const struct field old_sample[] = {
    {"locationsStartIndex", 1, INTEGER}, {"locationsLength", 2, INTEGER},
    LIST("value", 3, INTEGER),           LIST("attributeIndices", 4, INTEGER),
    {"linkIndex", 5, INTEGER},           LIST("timestampsUnixNano", 6, INTEGER),
    {"stackIndex", 0, SIGN_OF_NEWER},    {0},
};
static const struct field old_profile[] = {
    MANY("sampleType", 1, value_type),
    MANY("sample", 2, old_sample),
    LIST("locationIndices", 3, INTEGER),
    {"timeNanos", 4, INTEGER},
    {"durationNanos", 5, INTEGER},
    ONE("periodType", 6, value_type),
    {"period", 7, INTEGER},
    {"profileId", 10, ID},
    LIST("attributeIndices", 14, INTEGER),
    {"samples", 0, SIGN_OF_NEWER},
    {"stringTable", 0, SIGN_OF_1_6},
    {"profile", 0, SIGN_OF_1_6},
    {0},
};
static const struct field old_scope_profiles[] = {
    ONE("scope", 1, scope), MANY("profiles", 2, old_profile), {0}};
static const struct field old_resource_profiles[] = {
    ONE("resource", 1, resource), MANY("scopeProfiles", 2, old_scope_profiles), {0}};
static const struct field old_dictionary[] = {
    MANY("mappingTable", OTLP_MAPPINGS, mapping),
    MANY("locationTable", OTLP_LOCATIONS, old_location),
    MANY("functionTable", OTLP_FUNCTIONS, function),
    MANY("linkTable", OTLP_LINKS, link),
    LIST("stringTable", OTLP_STRINGS, STRING),
    MANY("attributeTable", OTLP_ATTRIBUTES, key_value),
    MANY("attributeUnits", OTLP_STACKS, old_unit),
    {0},
};
static const struct field old_request[] = {
    MANY("resourceProfiles", 1, old_resource_profiles),
    ONE("dictionary", 2, old_dictionary),
    {"stringTable", 0, SIGN_OF_1_6},
    {0},
};

struct converter {
    struct json json;
    struct buffer out;
    bool is_1_7;
    bool has_samples;
    bool has_dictionary;
    bool has_profiles;
    bool has_other_keys; /* At the top. */
};

static void convert_message(struct converter *c, const struct field *fields);

/* Keys may also be spelled as in the .proto file: sample_type for sampleType. */
static const struct field *find_field(const struct field *fields, struct bytes key)
{
    char camel[MAX_KEY_BYTES + 1];
    size_t size = 0;
    if (key.size > MAX_KEY_BYTES)
        return NULL;
    for (size_t i = 0; i < key.size; i++) {
        bool joint = key.data[i] == '_' && i + 1 < key.size;
        camel[size++] = (char)(joint ? key.data[++i] & ~0x20 : key.data[i]);
    }
    camel[size] = '\0';
    for (; fields->key; fields++)
        if (fields->key[0] == camel[0] && strcmp(fields->key, camel) == 0)
            return fields;
    return NULL;
}

static struct bytes number_text(struct json *json)
{
    return json_peek(json) == JSON_KIND_STRING ? json_text(json) : json_number(json);
}

/* Signed or unsigned, as a number or in a string. */
static uint64_t read_integer(struct json *json)
{
    struct bytes text = number_text(json);
    int64_t value;
    if (LIKELY(bytes_to_i64(text, &value)) || decimal_to_whole(text, &value))
        return (uint64_t)value;
    uint64_t large = 0;
    bool fits = text.size > 0;
    for (size_t i = 0; fits && i < text.size; i++)
        fits = text.data[i] >= '0' && text.data[i] <= '9' &&
               !__builtin_mul_overflow(large, 10, &large) &&
               !__builtin_add_overflow(large, text.data[i] - '0', &large);
    if (!fits)
        json_fail(json, "\"%.*s\" is not a 64-bit integer", BYTES_ARG(text));
    return large;
}

static uint64_t read_double_bits(struct json *json)
{
    struct bytes text = number_text(json);
    char copy[64] = "";
    char *end = copy;
    if (text.size && text.size < sizeof copy)
        memcpy(copy, text.data, text.size);
    double value = strtod(copy, &end);
    if (end == copy || *end)
        json_fail(json, "\"%.*s\" is not a number", BYTES_ARG(text));
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static bool from_base64(struct bytes text, uint8_t *out, size_t *size)
{
    static const char digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_";
    while (bytes_has_suffix(text, BYTES("=")))
        text.size--;
    if (text.size * 6 / 8 > MAX_ID_BYTES)
        return false;
    uint32_t bits = 0;
    *size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        uint32_t value = (uint32_t)(digit - digits);
        bits = (bits << 6 | (value < 64 ? value : value - 2)) & 0xffff;
        if (i % 4)
            out[(*size)++] = (uint8_t)(bits >> (6 - 2 * (i % 4)));
    }
    return true;
}

static void convert_id(struct converter *c, const struct field *field)
{
    struct bytes text = json_text(&c->json);
    uint8_t id[MAX_ID_BYTES];
    size_t size = text.size / 2;
    bool hex = (size == 8 || size == 16) && bytes_from_hex(text, id, size);
    if (hex || from_base64(text, id, &size))
        wire_put_bytes(&c->out, field->number, (struct bytes){id, size});
    else
        json_fail(&c->json, "%s is neither hexadecimal nor base64 of the right length", field->key);
}

/* Zeros are written too: they count in a list, in an AnyValue and as revision 1.7's indices. */
static void convert_value(struct converter *c, const struct field *field)
{
    struct json *json = &c->json;
    struct buffer *out = &c->out;
    if (field->kind == MESSAGE) {
        size_t mark = wire_begin(out, field->number);
        convert_message(c, field->message);
        wire_end(out, mark);
    } else if (field->kind == STRING) {
        wire_put_bytes(out, field->number, json_text(json));
    } else if (field->kind == ID) {
        convert_id(c, field);
    } else if (field->kind == FIXED64 || field->kind == DOUBLE) {
        wire_put_tag(out, field->number, WIRE_FIXED64);
        buffer_u64(out, field->kind == DOUBLE ? read_double_bits(json) : read_integer(json));
    } else {
        wire_put_tag(out, field->number, WIRE_VARINT);
        buffer_varint(out, field->kind == BOOLEAN ? json_bool(json) : read_integer(json));
    }
}

static void convert_field(struct converter *c, const struct field *field)
{
    struct json *json = &c->json;
    bool lists_types = field == &profile[0] && json_peek(json) == JSON_KIND_ARRAY;
    if (field->kind == SIGN_OF_1_7 || lists_types) {
        c->is_1_7 = true;
        json_stop(json);
    } else if (field->kind == SIGN_OF_1_6) {
        otlp_refuse_old_revision(json->err);
        json_stop(json);
    } else if (field->kind == SIGN_OF_NEWER) {
        json_fail(json, "the request mixes keys of OTLP revision 1.7 with the later `%s`",
                  field->key);
    } else if (field->repeated) {
        for (json_enter_array(json); json_next_item(json);)
            convert_value(c, field);
    } else {
        convert_value(c, field);
    }
}

static void convert_message(struct converter *c, const struct field *fields)
{
    bool top = fields == request || fields == old_request;
    c->has_samples |= fields == sample || fields == old_sample;
    c->has_dictionary |= fields == dictionary || fields == old_dictionary;
    struct bytes key;
    for (json_enter_object(&c->json); json_next_key(&c->json, &key);) {
        const struct field *field = find_field(fields, key);
        c->has_other_keys |= top && !field;
        c->has_profiles |= top && field == &fields[0];
        if (!field)
            json_skip(&c->json);
        else if (!json_take_null(&c->json))
            convert_field(c, field);
    }
}

bool otlp_json_to_protobuf(struct arena *arena, struct bytes text, struct bytes *out,
                           enum otlp_revision *revision, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    if (!text_decode(&scratch, text, &text, err))
        return false;
    if (!text_trim(text).size)
        text = BYTES("{}");
    struct converter c = {.json = json_of(text, &scratch, err), .out.arena = arena};
    convert_message(&c, request);
    *revision = c.is_1_7 ? OTLP_1_7 : OTLP_1_10;
    if (c.is_1_7) {
        c = (struct converter){.json = json_of(text, &scratch, err), .out = c.out};
        c.out.size = 0;
        convert_message(&c, old_request);
    }
    if (!json_finish(&c.json))
        return false;
    if (c.has_samples && !c.has_dictionary)
        return otlp_refuse_old_revision(err);
    if (c.has_other_keys && !c.has_profiles && !c.has_dictionary)
        return err_set(err, ERR_INVALID,
                       "the JSON has no `resourceProfiles`, so it is not an OTLP profiles request");
    return buffer_finish(&c.out, out, err);
}
