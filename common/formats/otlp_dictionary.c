#include "common/formats/otlp_dictionary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/formats/otlp.h"
#include "common/formats/otlp_stacks.h"
#include "common/formats/reading.h"

struct otlp_string {
    uint64_t hash;   /* 0 until it is known. */
    uint32_t ids[2]; /* As plain text and as a function's name, plus one. */
};

/* An AnyValue. Only a scalar, or an array of one, has text. */
struct value {
    struct bytes text;
    bool numeric;
    uint64_t hash;
};

static const struct {
    struct bytes key;
    enum otlp_role role;
} roles[] = {
    {BYTES_INIT("service.name"), ROLE_SERVICE},
    {BYTES_INIT("process.executable.name"), ROLE_EXECUTABLE},
    {BYTES_INIT("process.pid"), ROLE_SOURCE},
    {BYTES_INIT(OTLP_KEY_SOURCE), ROLE_SOURCE},
    {BYTES_INIT("process.parent_pid"), ROLE_IGNORED},
    {BYTES_INIT("process.vpid"), ROLE_IGNORED},
    {BYTES_INIT("thread.id"), ROLE_THREAD_ID},
    {BYTES_INIT("thread.name"), ROLE_THREAD_NAME},
    {BYTES_INIT("cpu.logical_number"), ROLE_CPU},
    {BYTES_INIT("span_id"), ROLE_SPAN_ID},
    {BYTES_INIT("trace_id"), ROLE_TRACE_ID},
    {BYTES_INIT("pprof.scope.sample_type_order"), ROLE_FROM_PPROF},
    {BYTES_INIT("pprof.scope.default_sample_type"), ROLE_FROM_PPROF},
    {BYTES_INIT("__name__"), ROLE_TYPE_NAME},
    {BYTES_INIT(OTLP_KEY_TYPE), ROLE_TYPE},
    {BYTES_INIT(OTLP_KEY_KIND), ROLE_KIND},
};

static bool read_value(struct otlp_dictionary *d, struct bytes message, unsigned depth,
                       struct value *out);
static bool read_key_value(struct otlp_dictionary *d, struct bytes message, bool in_table,
                           unsigned depth, struct otlp_attribute *out);

bool otlp_out_of_steps(struct otlp_dictionary *d)
{
    d->fatal = true;
    reading_describe_steps(d->err);
    return false;
}

void otlp_describe_bad_index(struct otlp_dictionary *d, enum otlp_table table, uint64_t index)
{
    static const char *const names[OTLP_TABLE_END] = {NULL,   "mapping", "location",  "function",
                                                      "link", "string",  "attribute", "stack"};
    err_format(d->err, ERR_INVALID, "%s index %" PRId64 " is outside a table of %zu", names[table],
               (int64_t)index, d->tables[table].count);
}

static uint64_t hash_text(struct bytes text)
{
    return hash_bytes(text, 0) | 1;
}

bool otlp_string(struct otlp_dictionary *d, uint64_t index, struct bytes *text, uint64_t *hash)
{
    if (!otlp_entry(d, OTLP_STRINGS, index, text))
        return false;
    if (!d->strings[index].hash)
        d->strings[index].hash = hash_text(*text);
    *hash = d->strings[index].hash;
    return true;
}

bool otlp_symbol(struct otlp_dictionary *d, uint64_t index, bool is_name, uint32_t *id,
                 uint64_t *hash)
{
    struct bytes text;
    uint64_t text_hash;
    if (!otlp_string(d, index, &text, &text_hash))
        return false;
    *hash = hash_u64(text_hash, *hash);
    uint32_t *known = &d->strings[index].ids[is_name];
    if (!*known) {
        text = limits_cut_string(d->limits, text);
        if (!(is_name ? symbols_name : symbols_string)(&d->batch->symbols, text, id))
            return otlp_out_of_memory(d, d->batch->arena);
        *known = *id + 1;
    }
    *id = *known - 1;
    return true;
}

static bool keep_text(struct otlp_dictionary *d, const char *text, struct value *out)
{
    return arena_copy(d->batch->arena, bytes_of(text), &out->text) ||
           otlp_out_of_memory(d, d->batch->arena);
}

static bool read_double(struct otlp_dictionary *d, uint64_t bits, struct value *out)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    char text[32];
    snprintf(text, sizeof text, "%.15g", number);
    if (strtod(text, NULL) != number)
        snprintf(text, sizeof text, "%.17g", number);
    return keep_text(d, text, out);
}

static bool read_list(struct otlp_dictionary *d, struct bytes message, bool keyed, unsigned depth,
                      struct value *out)
{
    if (depth == OTLP_MAX_VALUE_DEPTH)
        return err_set(d->err, ERR_LIMIT, "an attribute's value is nested more than %d deep",
                       OTLP_MAX_VALUE_DEPTH);
    size_t count = 0;
    uint64_t hash = keyed;
    struct value element = {0};
    struct wire wire = wire_of(message);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("b"));) {
        if (field.number != 1)
            continue;
        struct otlp_attribute member;
        if (keyed ? !read_key_value(d, field.bytes, false, depth + 1, &member)
                  : !read_value(d, field.bytes, depth + 1, &element))
            return false;
        hash = hash_u64(keyed ? member.hash : element.hash, hash);
        count++;
    }
    *out = count == 1 ? element : (struct value){0};
    out->hash = hash;
    return !wire.failed || otlp_damaged(d, keyed ? "KeyValueList" : "ArrayValue");
}

static bool read_alternative(struct otlp_dictionary *d, const struct wire_field *field,
                             unsigned depth, struct value *out)
{
    char digits[24];
    *out = (struct value){.hash = hash_u64(field->value, field->number)};
    switch (field->number) {
    case 1:
        *out = (struct value){.text = field->bytes, .hash = hash_text(field->bytes)};
        return true;
    case 2:
        out->text = field->value ? BYTES("true") : BYTES("false");
        return true;
    case 3:
        out->numeric = true;
        snprintf(digits, sizeof digits, "%" PRId64, (int64_t)field->value);
        return keep_text(d, digits, out);
    case 4:
        return read_double(d, field->value, out);
    case 5:
    case 6:
        return read_list(d, field->bytes, field->number == 6, depth, out);
    case 7:
        out->hash = hash_bytes(field->bytes, field->number);
        return true;
    default:
        return otlp_string(d, field->value, &out->text, &out->hash);
    }
}

static bool read_value(struct otlp_dictionary *d, struct bytes message, unsigned depth,
                       struct value *out)
{
    const struct bytes shape = BYTES("bvvfbbbv");
    *out = (struct value){0};
    struct wire wire = wire_of(message);
    for (struct wire_field field; otlp_next(&wire, &field, shape);)
        if (field.number <= shape.size && !read_alternative(d, &field, depth, out))
            return false;
    return !wire.failed || otlp_damaged(d, "AnyValue");
}

static enum otlp_role role_of(const struct label *label)
{
    enum otlp_role role = ROLE_LABEL;
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (bytes_equal(label->name, roles[i].key))
            role = roles[i].role;
    bool usable = label->name.size && label->value.size;
    return usable || role == ROLE_FROM_PPROF ? role : ROLE_IGNORED;
}

/* KeyValue has its key inline in field 1 or by index in field 3. KeyValueAndUnit, which the table
 * holds since 1.8, has the key's index in field 1 and the unit's in field 3. */
static bool read_key_value(struct otlp_dictionary *d, struct bytes message, bool in_table,
                           unsigned depth, struct otlp_attribute *out)
{
    *out = (struct otlp_attribute){0};
    struct label *label = &out->label;
    struct value value = {0};
    uint64_t key_hash = 0;
    uint64_t unit_hash = 0;
    struct wire wire = wire_of(message);
    for (struct wire_field f; otlp_next(&wire, &f, in_table ? BYTES("vbv") : BYTES("bbv"));) {
        bool read = true;
        if (f.number == 2) {
            read = read_value(d, f.bytes, depth, &value);
        } else if (f.tag == WIRE_TAG(1, WIRE_BYTES) && f.bytes.size) {
            label->name = f.bytes;
            key_hash = hash_text(f.bytes);
        } else if (f.number == (in_table ? 1 : 3) && f.value) {
            read = otlp_string(d, f.value, &label->name, &key_hash);
        } else if (f.number == 3 && f.value) {
            read = otlp_string(d, f.value, &label->unit, &unit_hash);
        }
        if (!read)
            return false;
    }
    label->value = value.text;
    label->numeric = value.numeric;
    if (!value.numeric)
        label->unit = (struct bytes){0};
    out->role = role_of(label);
    out->hash = hash_u64(value.hash, hash_u64(unit_hash, key_hash));
    return !wire.failed || otlp_damaged(d, "KeyValue");
}

bool otlp_key_value(struct otlp_dictionary *d, struct bytes message, struct otlp_attribute *out)
{
    return read_key_value(d, message, false, 0, out);
}

const struct otlp_attribute *otlp_attribute(struct otlp_dictionary *d, uint64_t index)
{
    struct bytes entry;
    if (!otlp_entry(d, OTLP_ATTRIBUTES, index, &entry))
        return NULL;
    if (LIKELY(d->attributes[index]))
        return d->attributes[index];

    struct otlp_attribute read;
    if (!otlp_spend(d, entry.size) || !read_key_value(d, entry, d->revision > OTLP_1_7, 0, &read))
        return NULL;
    uint32_t unit;
    if (read.label.numeric && intern_find(&d->unit_keys, read.label.name, &unit))
        read.label.unit = d->units.items[unit];
    struct otlp_attribute *kept = ARENA_NEW(d->scratch, struct otlp_attribute);
    if (!kept) {
        otlp_out_of_memory(d, d->scratch);
        return NULL;
    }
    *kept = read;
    return d->attributes[index] = kept;
}

bool otlp_link(struct otlp_dictionary *d, uint64_t index, struct sample_extra *extra)
{
    struct bytes entry;
    if (!otlp_entry(d, OTLP_LINKS, index, &entry) || !otlp_spend(d, entry.size / 8))
        return false;
    struct wire wire = wire_of(entry);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("bb"));) {
        if (field.number > 2 || !field.bytes.size)
            continue;
        bool trace = field.number == 1;
        size_t size = trace ? sizeof extra->trace_id : sizeof extra->span_id;
        if (field.bytes.size != size)
            return err_set(d->err, ERR_INVALID, "a link's %s ID has %zu bytes, not %zu",
                           trace ? "trace" : "span", field.bytes.size, size);
        memcpy(trace ? extra->trace_id : extra->span_id, field.bytes.data, size);
    }
    return !wire.failed || otlp_damaged(d, "Link");
}

static bool index_tables(struct otlp_dictionary *d, struct bytes dictionary)
{
    struct wire wire = wire_of(dictionary);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("bbbbbbb"));)
        if (field.number < OTLP_TABLE_END &&
            !VEC_PUSH(d->scratch, &d->tables[field.number], field.bytes))
            return otlp_out_of_memory(d, d->scratch);
    return !wire.failed || otlp_damaged(d, "ProfilesDictionary");
}

static bool index_unit(struct otlp_dictionary *d, struct bytes entry)
{
    struct bytes texts[2] = {0};
    struct wire wire = wire_of(entry);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("vv"));)
        if (field.number <= 2 &&
            !otlp_entry(d, OTLP_STRINGS, field.value, &texts[field.number - 1]))
            return false;
    if (wire.failed)
        return otlp_damaged(d, "AttributeUnit");
    uint32_t key;
    if (!otlp_spend(d, texts[0].size))
        return false;
    return (intern_borrow(&d->unit_keys, texts[0], &key) &&
            (key < d->units.count || VEC_PUSH(d->scratch, &d->units, texts[1]))) ||
           otlp_out_of_memory(d, d->scratch);
}

bool otlp_dictionary_open(struct otlp_dictionary *d, struct bytes request)
{
    d->steps_left = reading_steps_for(request.size);
    d->unit_keys.arena = d->scratch;
    struct wire wire = wire_of(request);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.number == 2 && !index_tables(d, field.bytes))
            return false;
    for (enum otlp_table table = OTLP_MAPPINGS; table < OTLP_TABLE_END; table++)
        if (!d->tables[table].count && !VEC_PUSH(d->scratch, &d->tables[table], BYTES("")))
            return otlp_out_of_memory(d, d->scratch);
    if (d->revision == OTLP_1_7)
        VEC_EACH(entry, &d->tables[OTLP_STACKS])
            if (!index_unit(d, *entry))
                return false;

    d->strings = ARENA_ARRAY(d->scratch, struct otlp_string, d->tables[OTLP_STRINGS].count);
    d->attributes =
        ARENA_ARRAY(d->scratch, struct otlp_attribute *, d->tables[OTLP_ATTRIBUTES].count);
    return (d->strings && d->attributes) ? otlp_stacks_open(d) : otlp_out_of_memory(d, d->scratch);
}
