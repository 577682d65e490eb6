#include "common/formats/pprof_write.h"

#include "common/formats/wire.h"
#include "common/profile/unnamed.h"

enum profile_field {
    OUT_SAMPLE_TYPE = 1,
    OUT_SAMPLE,
    OUT_MAPPING,
    OUT_LOCATION,
    OUT_FUNCTION,
    OUT_STRING,
    OUT_TIME = 9,
    OUT_DURATION,
    OUT_PERIOD_TYPE,
    OUT_PERIOD,
    OUT_DEFAULT_TYPE = 14,
};
enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES,
    SAMPLE_LABELS
};
enum {
    LOCATION_LINES = 4
};

/* Addresses are kept relative to their binary, as if it had been mapped whole at 0. */
#define WHOLE_BINARY_LIMIT (UINT64_C(1) << 63)

/* A stack's leaf-most location: its frames up to the first that is not inlined. */
struct leaf {
    uint32_t location; /* A node of writer.locations. */
    uint32_t callers;  /* The stack without it. */
};

struct frame_ids {
    uint32_t function;
    uint32_t mapping;
};

struct writer {
    struct buffer *out;
    const struct symbols *symbols;
    struct arena *scratch;
    bool failed;

    struct intern strings;
    struct intern functions;
    struct intern mappings;
    struct trie locations; /* Paths of frames, outermost first. */
    struct leaf *leaves;   /* By stack. */

    /* 0 until first used. */
    struct frame_ids *frame_ids;
    uint32_t *location_ids;
    VEC(uint32_t) used_locations;
};

/* Appends a message whose fields are these numbers, from field 1 on. */
static void put_numbers(struct buffer *out, uint32_t field, const uint64_t *numbers, size_t count)
{
    size_t mark = wire_begin(out, field);
    for (uint32_t i = 0; i < count; i++)
        wire_put_varint(out, i + 1, numbers[i]);
    wire_end(out, mark);
}
#define PUT_NUMBERS(out, field, ...) \
    put_numbers(out, field, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static uint32_t text_index(struct writer *w, struct bytes text)
{
    uint32_t index = 0;
    w->failed |= !intern_borrow(&w->strings, text, &index);
    return index;
}

static uint32_t string_index(struct writer *w, uint32_t string)
{
    struct bytes shown = {0};
    w->failed |= !name_display(w->scratch, symbols_text(w->symbols, string), &shown);
    return text_index(w, shown);
}

/* Writes the message unless an equal one was written, and gives its ID, which is fields[0]. */
static uint32_t put_once(struct writer *w, struct intern *table, uint32_t field, uint64_t *fields,
                         size_t count)
{
    size_t known = table->keys.count;
    uint32_t number = 0;
    w->failed |=
        !intern_add(table, (struct bytes){(uint8_t *)fields, count * sizeof *fields}, &number);
    fields[0] = number + 1;
    if (number == known)
        put_numbers(w->out, field, fields, count);
    return number + 1;
}

static uint32_t put_function(struct writer *w, const struct frame *frame)
{
    uint64_t fields[5] = {0};
    fields[1] = string_index(w, frame->name);
    fields[2] = frame->system_name ? string_index(w, frame->system_name) : fields[1];
    fields[3] = string_index(w, frame->file);
    fields[4] = frame->start_line;
    return put_once(w, &w->functions, OUT_FUNCTION, fields, COUNT_OF(fields));
}

/* pprof symbolizes a mapping as a whole, so a binary's unnamed frames get one of their own. */
static uint32_t put_mapping(struct writer *w, const struct frame *frame)
{
    bool named = !name_is_unnamed(symbols_text(w->symbols, frame->name));
    uint64_t limit = frame->address_kind == ADDRESS_RAW ? 0 : WHOLE_BINARY_LIMIT;
    uint64_t binary = string_index(w, frame->binary);
    uint64_t build_id = string_index(w, frame->build_id);
    uint64_t fields[] = {0, 0, limit, 0, binary, build_id, named, named, named, named};
    return put_once(w, &w->mappings, OUT_MAPPING, fields, COUNT_OF(fields));
}

static void put_location(struct writer *w, uint32_t location)
{
    const struct trie_node *nodes = w->locations.nodes.items;
    uint32_t placed = nodes[location].key;
    for (uint32_t at = location; at != TRIE_ROOT; at = nodes[at].parent) {
        const struct frame *frame = &w->symbols->frames.items[nodes[at].key];
        struct frame_ids *ids = &w->frame_ids[nodes[at].key];
        if (!ids->function) {
            ids->function = put_function(w, frame);
            ids->mapping = put_mapping(w, frame);
        }
        if (frame->address)
            placed = nodes[at].key;
    }

    size_t mark = wire_begin(w->out, OUT_LOCATION);
    wire_put_varint(w->out, 1, w->location_ids[location]);
    wire_put_varint(w->out, 2, w->frame_ids[placed].mapping);
    wire_put_varint(w->out, 3, w->symbols->frames.items[placed].address);
    for (uint32_t at = location; at != TRIE_ROOT; at = nodes[at].parent) {
        const struct frame *frame = &w->symbols->frames.items[nodes[at].key];
        PUT_NUMBERS(w->out, LOCATION_LINES, w->frame_ids[nodes[at].key].function, frame->line,
                    frame->column);
    }
    wire_end(w->out, mark);
}

static void put_sample(struct writer *w, const struct stack_value *sample, struct labels labels)
{
    size_t mark = wire_begin(w->out, OUT_SAMPLE);
    size_t list = wire_begin(w->out, SAMPLE_LOCATIONS);
    for (uint32_t stack = sample->stack; stack != TRIE_ROOT; stack = w->leaves[stack].callers) {
        uint32_t location = w->leaves[stack].location;
        if (!w->location_ids[location]) {
            w->failed |= !VEC_PUSH(w->scratch, &w->used_locations, location);
            w->location_ids[location] = (uint32_t)w->used_locations.count;
        }
        buffer_varint(w->out, w->location_ids[location]);
    }
    wire_end(w->out, list);
    wire_put_tag(w->out, SAMPLE_VALUES, WIRE_VARINT);
    buffer_varint(w->out, (uint64_t)sample->value);
    for (size_t i = 0; i < labels.count; i++) {
        uint32_t name = text_index(w, labels.items[i].name);
        uint32_t value = text_index(w, labels.items[i].value);
        PUT_NUMBERS(w->out, SAMPLE_LABELS, name, value);
    }
    wire_end(w->out, mark);
}

static bool find_leaves(struct writer *w)
{
    const struct trie *stacks = &w->symbols->stacks;
    w->leaves = ARENA_ARRAY(w->scratch, struct leaf, stacks->nodes.count);
    if (!w->leaves || !trie_init(&w->locations, w->scratch))
        return false;
    for (size_t i = 1; i < stacks->nodes.count; i++) {
        const struct trie_node *stack = &stacks->nodes.items[i];
        struct leaf *leaf = &w->leaves[i];
        bool inlined = w->symbols->frames.items[stack->key].inlined;
        *leaf = inlined ? w->leaves[stack->parent] : (struct leaf){TRIE_ROOT, stack->parent};
        if (!trie_child(&w->locations, leaf->location, stack->key, &leaf->location))
            return false;
    }
    return true;
}

static uint32_t put_value_type(struct writer *w, uint32_t field, struct bytes type,
                               struct bytes unit)
{
    uint32_t type_index = text_index(w, type);
    uint32_t unit_index = text_index(w, unit);
    PUT_NUMBERS(w->out, field, type_index, unit_index);
    return type_index;
}

static void put_header(struct writer *w, const struct pprof_header *header)
{
    const struct profile_type *type = &header->type;
    text_index(w, BYTES(""));
    uint32_t sample_type = put_value_type(w, OUT_SAMPLE_TYPE, type->sample_type, type->sample_unit);
    put_value_type(w, OUT_PERIOD_TYPE, type->period_type, type->period_unit);
    wire_put_varint(w->out, OUT_DEFAULT_TYPE, sample_type);
    wire_put_varint(w->out, OUT_TIME, header->time_ns);
    wire_put_varint(w->out, OUT_DURATION, header->duration_ns);
    wire_put_varint(w->out, OUT_PERIOD, header->period);
}

bool pprof_write(struct buffer *out, const struct stack_set *set, const struct pprof_header *header,
                 struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct writer w = {out, &set->symbols, &scratch};
    w.strings.arena = w.functions.arena = w.mappings.arena = &scratch;
    if (!find_leaves(&w) ||
        !(w.frame_ids = ARENA_ARRAY(&scratch, struct frame_ids, set->symbols.frames.count)) ||
        !(w.location_ids = ARENA_ARRAY(&scratch, uint32_t, w.locations.nodes.count)))
        return arena_error(&scratch, err);

    put_header(&w, header);
    for (size_t i = 0; i < set->samples.count; i++)
        put_sample(&w, &set->samples.items[i],
                   header->sample_labels ? header->sample_labels[i] : (struct labels){0});
    VEC_EACH(location, &w.used_locations)
        put_location(&w, *location);
    VEC_EACH(text, &w.strings.keys)
        wire_put_bytes(out, OUT_STRING, *text);
    if (w.failed)
        return arena_error(&scratch, err);
    return !out->failed || arena_error(out->arena, err);
}
