/* The metadata event is a table of strings, then a tree of elements. An element is its name, its
 * attributes and its children, all by their strings' numbers. Of these we need:
 *
 *     <class id name> <field name class constantPool dimension/> </class>
 */
#include "common/formats/jfr_chunk.h"

#define MAX_FIELDS 1024

static const struct {
    struct bytes name;
    enum jfr_slot slot;
} slots[] = {
    {BYTES_INIT("stackTrace"), SLOT_STACK},
    {BYTES_INIT("state"), SLOT_STATE},
    {BYTES_INIT("duration"), SLOT_DURATION},
    {BYTES_INIT("tlabSize"), SLOT_TLAB_SIZE},
    {BYTES_INIT("allocationSize"), SLOT_ALLOCATION_SIZE},
    {BYTES_INIT("size"), SLOT_SIZE},
    {BYTES_INIT("weight"), SLOT_WEIGHT},
    {BYTES_INIT("samples"), SLOT_SAMPLES},
    {BYTES_INIT("contextId"), SLOT_CONTEXT},
    {BYTES_INIT("spanId"), SLOT_SPAN},
    {BYTES_INIT("spanName"), SLOT_SPAN_NAME},
    {BYTES_INIT("traceIdHi"), SLOT_TRACE_HIGH},
    {BYTES_INIT("traceIdLo"), SLOT_TRACE_LOW},
    {BYTES_INIT("id"), SLOT_ID},
    {BYTES_INIT("name"), SLOT_NAME},
    {BYTES_INIT("string"), SLOT_NAME},
    {BYTES_INIT("description"), SLOT_NAME},
    {BYTES_INIT("value"), SLOT_VALUE},
    {BYTES_INIT("frames"), SLOT_FRAMES},
    {BYTES_INIT("method"), SLOT_METHOD},
    {BYTES_INIT("lineNumber"), SLOT_LINE},
    {BYTES_INIT("type"), SLOT_TYPE},
};

static const struct {
    struct bytes name;
    enum jfr_encoding encoding;
    bool keeps_pool;
} known_classes[] = {
    {BYTES_INIT("boolean"), JFR_BYTE},
    {BYTES_INIT("byte"), JFR_BYTE},
    {BYTES_INIT("char"), JFR_VARINT},
    {BYTES_INIT("short"), JFR_VARINT},
    {BYTES_INIT("int"), JFR_VARINT},
    {BYTES_INIT("long"), JFR_VARINT},
    {BYTES_INIT("float"), JFR_FLOAT},
    {BYTES_INIT("double"), JFR_DOUBLE},
    {BYTES_INIT("java.lang.String"), JFR_STRING, true},
    {BYTES_INIT("java.lang.Class"), JFR_RECORD, true},
    {BYTES_INIT("jdk.types.StackTrace"), JFR_RECORD, true},
    {BYTES_INIT("jdk.types.Method"), JFR_RECORD, true},
    {BYTES_INIT("jdk.types.Symbol"), JFR_RECORD, true},
    {BYTES_INIT("jdk.types.ThreadState"), JFR_RECORD, true},
    {BYTES_INIT("jdk.types.FrameType"), JFR_RECORD, true},
};

struct metadata {
    struct jfr_chunk *chunk;
    struct reader from;
    VEC(struct bytes) strings;
};

struct element {
    struct bytes tag;
    struct bytes name;
    int64_t id; /* A class's own, or that of a field's class. */
    bool has_id;
    bool is_key;
    bool is_array;
};

static bool damaged(struct metadata *m)
{
    return jfr_damaged(m->chunk, &m->from, "the metadata");
}

static bool take_string(struct metadata *m, struct bytes *out)
{
    uint64_t number;
    if (!jfr_varint(&m->from, &number) || number >= m->strings.count)
        return damaged(m);
    *out = m->strings.items[number];
    return true;
}

static bool read_attributes(struct metadata *m, struct element *out)
{
    uint64_t count;
    if (!take_string(m, &out->tag))
        return false;
    if (!jfr_varint(&m->from, &count))
        return damaged(m);
    for (struct bytes key, value; count; count--) {
        if (!take_string(m, &key) || !take_string(m, &value))
            return false;
        if (bytes_equal(key, BYTES("name")))
            out->name = value;
        else if (bytes_equal(key, BYTES("id")) || bytes_equal(key, BYTES("class")))
            out->has_id = value.size <= 20 && bytes_to_i64(value, &out->id);
        else if (bytes_equal(key, BYTES("constantPool")))
            out->is_key = bytes_equal(value, BYTES("true"));
        else if (bytes_equal(key, BYTES("dimension")))
            out->is_array = !bytes_equal(value, BYTES("0"));
    }
    return true;
}

static bool add_class(struct metadata *m, const struct element *element)
{
    struct jfr_chunk *chunk = m->chunk;
    if (!element->has_id)
        return damaged(m);
    struct jfr_class class = {(uint64_t)element->id, (uint32_t)chunk->classes.count, element->name,
                              JFR_RECORD};
    for (size_t i = 0; i < COUNT_OF(known_classes); i++) {
        if (bytes_equal(class.name, known_classes[i].name)) {
            class.encoding = known_classes[i].encoding;
            class.keeps_pool = known_classes[i].keeps_pool;
        }
    }
    return (VEC_PUSH(chunk->scratch, &chunk->classes, class) &&
            jfr_map_add(chunk->scratch, &chunk->class_numbers, 0, class.id, class.number)) ||
           jfr_no_memory(chunk);
}

static bool add_field(struct metadata *m, size_t class_number, const struct element *element)
{
    struct jfr_class *class = &m->chunk->classes.items[class_number];
    if (!element->has_id)
        return damaged(m);
    if (class->fields.count == MAX_FIELDS)
        return err_set(m->chunk->r->err, ERR_LIMIT, "a class has more than %d fields", MAX_FIELDS);
    struct jfr_field field = {(uint64_t)element->id, .is_key = element->is_key,
                              .is_array = element->is_array};
    for (size_t i = 0; i < COUNT_OF(slots) && !field.slot; i++)
        if (bytes_equal(element->name, slots[i].name) && !jfr_field_of(class, slots[i].slot))
            field.slot = slots[i].slot;
    return VEC_PUSH(m->chunk->scratch, &class->fields, field) || jfr_no_memory(m->chunk);
}

/* `parent_class` is SIZE_MAX unless the element is a class's child. */
static bool read_element(struct metadata *m, size_t parent_class, unsigned depth)
{
    struct element element = {0};
    if (!read_attributes(m, &element))
        return false;
    bool is_class = bytes_equal(element.tag, BYTES("class"));
    size_t own_class = is_class ? m->chunk->classes.count : SIZE_MAX;
    if (is_class && !add_class(m, &element))
        return false;
    if (parent_class != SIZE_MAX && bytes_equal(element.tag, BYTES("field")) &&
        !add_field(m, parent_class, &element))
        return false;

    uint64_t children;
    if (!jfr_varint(&m->from, &children) || (children && depth == JFR_MAX_NESTING))
        return damaged(m);
    for (; children; children--)
        if (!read_element(m, own_class, depth + 1))
            return false;
    return true;
}

/* A field whose class is not described keeps a NULL one, and fails only what must read past it. */
static void link_classes(struct jfr_chunk *chunk)
{
    VEC_EACH(class, &chunk->classes) {
        if (class->encoding == JFR_STRING)
            chunk->string_class = class;
        class->all_varints = class->encoding == JFR_RECORD && class->fields.count;
        VEC_EACH(field, &class->fields) {
            field->class = jfr_class_of(chunk, field->class_id);
            field->encoding = field->is_key  ? JFR_VARINT
                              : field->class ? field->class->encoding
                                             : JFR_RECORD;
            class->all_varints &= field->encoding == JFR_VARINT && !field->is_array;
        }
    }
}

bool jfr_read_metadata(struct jfr_chunk *chunk)
{
    struct metadata m = {chunk};
    struct reader at = jfr_reader_at(chunk, chunk->metadata_offset);
    uint64_t class_id, ignored, count;
    if (!jfr_take_event(chunk, &at, &class_id, &m.from))
        return false;
    /* Its time, duration and serial number come first. */
    if (class_id != 0 || !jfr_varint(&m.from, &ignored) || !jfr_varint(&m.from, &ignored) ||
        !jfr_varint(&m.from, &ignored) || !jfr_varint(&m.from, &count))
        return damaged(&m);
    for (struct bytes text; count; count--) {
        if (!jfr_read_string(chunk, &m.from, &text))
            return false;
        if (!VEC_PUSH(chunk->scratch, &m.strings, text))
            return jfr_no_memory(chunk);
    }
    if (!read_element(&m, SIZE_MAX, 0))
        return false;
    link_classes(chunk);
    return true;
}

struct jfr_class *jfr_class_of(const struct jfr_chunk *chunk, uint64_t id)
{
    const uint32_t *number = jfr_map_find(&chunk->class_numbers, 0, id);
    return number ? &chunk->classes.items[*number] : NULL;
}

const struct jfr_field *jfr_field_of(const struct jfr_class *class, enum jfr_slot slot)
{
    for (size_t i = 0; class && i < class->fields.count; i++)
        if (class->fields.items[i].slot == slot)
            return &class->fields.items[i];
    return NULL;
}
