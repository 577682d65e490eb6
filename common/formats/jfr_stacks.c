#include "common/formats/jfr_stacks.h"

static bool remember(struct jfr_stacks *s, struct jfr_map *map, uint32_t space, uint64_t key,
                     uint32_t value)
{
    return jfr_map_add(s->chunk->scratch, map, space, key, value) || jfr_no_memory(s->chunk);
}

static bool recall(const struct jfr_map *map, uint32_t space, uint64_t key, uint32_t *value)
{
    const uint32_t *known = jfr_map_find(map, space, key);
    if (known)
        *value = *known;
    return known;
}

/* class.method, where async-profiler has a library for the class of a native function. */
static bool name_method(struct jfr_stacks *s, const struct jfr_field *field, uint64_t key,
                        uint32_t *name)
{
    if (recall(&s->names, 0, key, name))
        return true;
    struct jfr_chunk *chunk = s->chunk;
    const struct jfr_class *class = field ? field->class : NULL;
    struct jfr_record method;
    struct bytes owner, own;
    if (!jfr_read_constant(chunk, field, key, &method) ||
        !jfr_text(chunk, jfr_field_of(class, SLOT_TYPE), method.slots[SLOT_TYPE], &owner) ||
        !jfr_text(chunk, jfr_field_of(class, SLOT_NAME), method.slots[SLOT_NAME], &own))
        return false;
    s->name.arena = chunk->scratch;
    s->name.size = 0;
    buffer_append(&s->name, limits_cut_string(chunk->r->limits, owner));
    if (owner.size && own.size)
        buffer_byte(&s->name, '.');
    buffer_append(&s->name, limits_cut_string(chunk->r->limits, own));
    if (s->name.failed)
        return jfr_no_memory(chunk);
    return reading_name(chunk->r, buffer_bytes(&s->name), name) &&
           remember(s, &s->names, 0, key, *name);
}

static bool name_kind(struct jfr_stacks *s, const struct jfr_class *frame_class, uint64_t key,
                      uint32_t *kind)
{
    if (recall(&s->kinds, 0, key, kind))
        return true;
    struct bytes type;
    if (!jfr_text(s->chunk, jfr_field_of(frame_class, SLOT_TYPE), key, &type))
        return false;
    bool native = bytes_equal(type, BYTES("Native")) || bytes_equal(type, BYTES("C++"));
    struct bytes word = native                               ? BYTES("native")
                        : bytes_equal(type, BYTES("Kernel")) ? BYTES("kernel")
                                                             : BYTES("jvm");
    return reading_string(s->chunk->r, word, kind) && remember(s, &s->kinds, 0, key, *kind);
}

/* Whether a method ran interpreted, compiled or inlined would only split equal stacks. */
static bool find_frame(struct jfr_stacks *s, const struct jfr_class *class,
                       const struct jfr_record *record, uint32_t *id)
{
    uint64_t method = record->slots[SLOT_METHOD];
    uint32_t line = reading_position((int32_t)record->slots[SLOT_LINE]);
    if (LIKELY(recall(&s->frames, line, method, id)))
        return true;
    struct frame frame = {.line = line};
    return name_method(s, jfr_field_of(class, SLOT_METHOD), method, &frame.name) &&
           name_kind(s, class, record->slots[SLOT_TYPE], &frame.kind) &&
           reading_frame(s->chunk->r, frame, id) && remember(s, &s->frames, line, method, *id);
}

/* Every known recorder's frames are a few varints. Their bytes were paid for with the trace. */
static inline bool read_frame(struct jfr_chunk *chunk, const struct jfr_class *class,
                              struct reader *from, struct jfr_record *out)
{
    if (UNLIKELY(!class->all_varints))
        return jfr_read_record(chunk, class, from, out);
    struct reader at = *from;
    VEC_EACH(field, &class->fields)
        if (!jfr_varint(&at, &out->slots[field->slot]))
            return jfr_damaged(chunk, from, "a stack trace");
    *from = at;
    return true;
}

static bool read_frames(struct jfr_stacks *s, const struct jfr_class *class, struct reader *from)
{
    uint64_t count;
    if (!jfr_varint(from, &count) || count > reader_left(from))
        return jfr_damaged(s->chunk, from, "a stack trace");
    if (!VEC_RESERVE(s->chunk->scratch, &s->trace, count))
        return jfr_no_memory(s->chunk);
    struct jfr_record record = {0};
    for (; count; count--)
        if (!read_frame(s->chunk, class, from, &record) ||
            !find_frame(s, class, &record, &s->trace.items[s->trace.count++]))
            return false;
    return true;
}

bool jfr_stack(struct jfr_stacks *s, const struct jfr_field *field, uint64_t key, uint32_t *node)
{
    if (recall(&s->stacks, 0, key, node))
        return true;
    struct jfr_record trace;
    if (!jfr_read_constant(s->chunk, field, key, &trace))
        return false;
    s->trace.count = 0;
    if (trace.slots[SLOT_FRAMES]) {
        const struct jfr_field *frames = jfr_field_of(field->class, SLOT_FRAMES);
        if (!frames->is_array || frames->encoding != JFR_RECORD || !frames->class)
            return err_set(s->chunk->r->err, ERR_INVALID,
                           "its stack traces do not hold an array of frames");
        struct reader from = jfr_reader_at(s->chunk, trace.slots[SLOT_FRAMES]);
        if (!read_frames(s, frames->class, &from))
            return false;
    }
    struct stack_path path = {0};
    while (s->trace.count)
        if (!reading_call(s->chunk->r, &path, s->trace.items[--s->trace.count]))
            return false;
    *node = path.node;
    return remember(s, &s->stacks, 0, key, *node);
}
