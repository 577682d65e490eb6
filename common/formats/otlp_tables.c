#include "common/formats/otlp_tables.h"

#include "common/profile/unnamed.h"

/* Entries are told apart by their encoding. */
static uint32_t add_entry(struct otlp_tables *t, enum otlp_table table, struct bytes entry)
{
    size_t count = t->entries[table].keys.count;
    uint32_t index = 0;
    if (!intern_add(&t->entries[table], entry, &index))
        t->failed = true;
    else if (index == count)
        wire_put_bytes(&t->encoded[table], table, entry);
    return index;
}

/* No entry refers to one of its own table, so a draft for each table is enough. */
static struct buffer *begin_draft(struct otlp_tables *t, enum otlp_table table)
{
    t->drafts[table].size = 0;
    return &t->drafts[table];
}

static uint32_t add_draft(struct otlp_tables *t, enum otlp_table table)
{
    return add_entry(t, table, buffer_bytes(&t->drafts[table]));
}

bool otlp_tables_init(struct otlp_tables *t, struct arena *arena, const struct batch *batch)
{
    const struct symbols *symbols = &batch->symbols;
    *t = (struct otlp_tables){
        arena,
        batch,
        .strings = ARENA_ARRAY(arena, uint32_t, symbols->strings.keys.count),
        .locations = ARENA_ARRAY(arena, uint32_t, symbols->frames.count),
        .stacks = ARENA_ARRAY(arena, uint32_t, symbols->stacks.nodes.count),
    };
    for (enum otlp_table table = OTLP_MAPPINGS; table < OTLP_TABLE_END; table++) {
        t->encoded[table].arena = t->entries[table].arena = t->drafts[table].arena = arena;
        if (table == OTLP_LINKS)
            otlp_tables_link(t, &batch->extras.items[0]);
        else
            add_entry(t, table, BYTES(""));
    }
    return t->strings && t->locations && t->stacks && !otlp_tables_failed(t);
}

bool otlp_tables_failed(const struct otlp_tables *t)
{
    bool failed = t->failed;
    for (enum otlp_table table = OTLP_MAPPINGS; table < OTLP_TABLE_END; table++)
        failed |= t->encoded[table].failed || t->drafts[table].failed;
    return failed;
}

uint32_t otlp_tables_string(struct otlp_tables *t, struct bytes text)
{
    return add_entry(t, OTLP_STRINGS, text);
}

static uint32_t symbol_string(struct otlp_tables *t, uint32_t id)
{
    if (id && !t->strings[id]) {
        struct bytes text = symbols_text(&t->batch->symbols, id);
        t->strings[id] = name_is_unnamed(text) ? 0 : otlp_tables_string(t, text);
    }
    return t->strings[id];
}

uint32_t otlp_tables_link(struct otlp_tables *t, const struct sample_extra *extra)
{
    struct buffer *link = begin_draft(t, OTLP_LINKS);
    wire_put_bytes(link, 1, INTERN_KEY(extra->trace_id));
    wire_put_bytes(link, 2, INTERN_KEY(extra->span_id));
    return add_draft(t, OTLP_LINKS);
}

/* The value is `number` if that is not NULL. */
static uint32_t add_attribute(struct otlp_tables *t, const struct label *label,
                              const int64_t *number)
{
    struct buffer *attribute = begin_draft(t, OTLP_ATTRIBUTES);
    wire_put_varint(attribute, 1, otlp_tables_string(t, label->name));
    size_t value = wire_begin(attribute, 2);
    if (number) {
        wire_put_tag(attribute, 3, WIRE_VARINT);
        buffer_varint(attribute, (uint64_t)*number);
    } else {
        wire_put_bytes(attribute, 1, label->value);
    }
    wire_end(attribute, value);
    if (label->unit.size)
        wire_put_varint(attribute, 3, otlp_tables_string(t, label->unit));
    return add_draft(t, OTLP_ATTRIBUTES);
}

uint32_t otlp_tables_attribute(struct otlp_tables *t, const struct label *label)
{
    int64_t number;
    return add_attribute(t, label,
                         label->numeric && bytes_to_i64(label->value, &number) ? &number : NULL);
}

uint32_t otlp_tables_number(struct otlp_tables *t, struct bytes key, int64_t value)
{
    return add_attribute(t, &(struct label){key}, &value);
}

static uint32_t text_attribute(struct otlp_tables *t, struct bytes key, struct bytes value)
{
    return add_attribute(t, &(struct label){key, value}, NULL);
}

/* It spans all addresses, so that a file offset is its own address to any receiver. */
static uint32_t add_mapping(struct otlp_tables *t, const struct frame *frame)
{
    if (!frame->binary && !frame->build_id)
        return 0;
    struct buffer *mapping = begin_draft(t, OTLP_MAPPINGS);
    wire_put_varint(mapping, 2, UINT64_MAX);
    wire_put_varint(mapping, 4, symbol_string(t, frame->binary));
    struct bytes id = symbols_text(&t->batch->symbols, frame->build_id);
    if (id.size) {
        size_t list = wire_begin(mapping, 5);
        struct bytes key = memchr(id.data, '/', id.size) ? BYTES("process.executable.build_id.go")
                                                         : BYTES("process.executable.build_id.gnu");
        buffer_varint(mapping, text_attribute(t, key, id));
        wire_end(mapping, list);
    }
    return add_draft(t, OTLP_MAPPINGS);
}

static void put_line(struct otlp_tables *t, struct buffer *location, const struct frame *frame,
                     bool needed)
{
    struct buffer *function = begin_draft(t, OTLP_FUNCTIONS);
    wire_put_varint(function, 1, symbol_string(t, frame->name));
    wire_put_varint(function, 2, symbol_string(t, frame->system_name));
    wire_put_varint(function, 3, symbol_string(t, frame->file));
    wire_put_varint(function, 4, frame->start_line);
    if (!needed && !function->size && !frame->line && !frame->column)
        return;
    size_t line = wire_begin(location, 3);
    wire_put_varint(location, 1, add_draft(t, OTLP_FUNCTIONS));
    wire_put_varint(location, 2, frame->line);
    wire_put_varint(location, 3, frame->column);
    wire_end(location, line);
}

static void put_place(struct otlp_tables *t, struct buffer *location, const struct frame *outermost,
                      const struct frame *addressed)
{
    wire_put_varint(location, 1, add_mapping(t, outermost));
    wire_put_varint(location, 2, addressed->address);
    bool has_address = addressed->address || addressed->address_kind;
    if (!outermost->kind && !has_address)
        return;
    size_t list = wire_begin(location, 4);
    if (outermost->kind)
        buffer_varint(location, text_attribute(t, BYTES("profile.frame.type"),
                                               symbols_text(&t->batch->symbols, outermost->kind)));
    if (has_address)
        buffer_varint(location,
                      text_attribute(t, BYTES(OTLP_KEY_ADDRESS_KIND),
                                     bytes_of(otlp_address_kind_words[addressed->address_kind])));
    wire_end(location, list);
}

/* The location of the frame at *node and of the frames that it is inlined into. Moves *node to
 * their caller. */
static uint32_t take_location(struct otlp_tables *t, uint32_t *node)
{
    const struct symbols *symbols = &t->batch->symbols;
    const struct trie_node *nodes = symbols->stacks.nodes.items;
    uint32_t first = nodes[*node].key;
    bool alone = !symbols->frames.items[first].inlined;
    if (alone && t->locations[first]) {
        *node = nodes[*node].parent;
        return t->locations[first];
    }
    struct buffer *location = begin_draft(t, OTLP_LOCATIONS);
    const struct frame *frame, *addressed = &symbols->frames.items[first];
    do {
        frame = &symbols->frames.items[nodes[*node].key];
        *node = nodes[*node].parent;
        if (frame->address)
            addressed = frame;
        put_line(t, location, frame, !alone);
    } while (frame->inlined && *node != TRIE_ROOT);
    put_place(t, location, frame, addressed);
    uint32_t index = add_draft(t, OTLP_LOCATIONS);
    if (alone)
        t->locations[first] = index;
    return index;
}

uint32_t otlp_tables_stack(struct otlp_tables *t, uint32_t node)
{
    if (node == TRIE_ROOT || t->stacks[node])
        return t->stacks[node];
    struct buffer *stack = begin_draft(t, OTLP_STACKS);
    size_t list = wire_begin(stack, 1);
    for (uint32_t at = node; at != TRIE_ROOT;)
        buffer_varint(stack, take_location(t, &at));
    wire_end(stack, list);
    return t->stacks[node] = add_draft(t, OTLP_STACKS);
}
