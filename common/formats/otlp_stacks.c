#include "common/formats/otlp_stacks.h"

#include "common/base/hash.h"

struct otlp_mapping {
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    uint32_t binary;
    uint32_t build_id;
    bool in_elf_space; /* Its addresses have the load bias removed. */
    uint64_t hash;
};

struct otlp_function {
    uint32_t name;
    uint32_t system_name;
    uint32_t file;
    uint32_t start_line;
    uint64_t hash; /* 0 until it is read. */
};

struct otlp_location {
    uint32_t first_frame; /* In location_frames, innermost first. */
    uint32_t frame_count; /* 0 until it is read. */
    uint64_t hash;
};

/* What a Location says beside its lines. */
struct place {
    const struct otlp_mapping *mapping;
    uint64_t address;
    struct bytes frame_type;
    struct bytes stated_address_kind;
    uint64_t hash;
};

/* Best first. */
static const struct bytes build_id_keys[] = {
    BYTES_INIT("process.executable.build_id.gnu"),
    BYTES_INIT("process.executable.build_id.go"),
    BYTES_INIT("process.executable.build_id.htlhash"),
};

static const struct otlp_mapping no_mapping;

bool otlp_stacks_open(struct otlp_dictionary *d)
{
    d->mappings = ARENA_ARRAY(d->scratch, struct otlp_mapping *, d->tables[OTLP_MAPPINGS].count);
    d->functions = ARENA_ARRAY(d->scratch, struct otlp_function, d->tables[OTLP_FUNCTIONS].count);
    d->locations = ARENA_ARRAY(d->scratch, struct otlp_location, d->tables[OTLP_LOCATIONS].count);
    d->stacks = ARENA_ARRAY(d->scratch, struct otlp_stack, d->tables[OTLP_STACKS].count);
    return (d->mappings && d->functions && d->locations && d->stacks) ||
           otlp_out_of_memory(d, d->scratch);
}

/* Whether a frame of this type has an address in an ELF file's own address space. */
static bool otlp_frame_is_native(struct bytes frame_type)
{
    return bytes_equal(frame_type, BYTES("native")) || bytes_equal(frame_type, BYTES("go")) ||
           bytes_equal(frame_type, BYTES("rust"));
}

static uint32_t line_number(uint64_t value)
{
    return value <= UINT32_MAX ? (uint32_t)value : 0;
}

static bool add_text(struct otlp_dictionary *d, struct bytes text, uint32_t *id)
{
    text = limits_cut_string(d->limits, text);
    return otlp_spend(d, text.size / 8) &&
           (symbols_string(&d->batch->symbols, text, id) || otlp_out_of_memory(d, d->batch->arena));
}

/* Sets values[i] from the attribute named keys[i], and adds every attribute to *hash. */
static bool pick_attributes(struct otlp_dictionary *d, struct bytes indices,
                            const struct bytes *keys, struct bytes *values, size_t count,
                            uint64_t *hash)
{
    struct wire list = wire_of(indices);
    for (uint64_t index; wire_next_varint(&list, &index);) {
        const struct otlp_attribute *attribute = otlp_attribute(d, index);
        if (!attribute)
            return false;
        *hash += attribute->hash;
        for (size_t i = 0; i < count; i++)
            if (bytes_equal(attribute->label.name, keys[i]))
                values[i] = attribute->label.value;
    }
    return !list.failed || otlp_damaged(d, "Location or Mapping");
}

static bool read_mapping(struct otlp_dictionary *d, struct bytes entry, struct otlp_mapping *out)
{
    uint64_t numbers[4] = {0};
    struct bytes ids[COUNT_OF(build_id_keys)] = {0};
    struct wire wire = wire_of(entry);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("vvvvV"));) {
        if (field.number <= COUNT_OF(numbers))
            numbers[field.number - 1] = field.value;
        else if (field.number == 5 &&
                 !pick_attributes(d, field.bytes, build_id_keys, ids, COUNT_OF(ids), &out->hash))
            return false;
    }
    if (wire.failed)
        return otlp_damaged(d, "Mapping");
    out->start = numbers[0];
    out->limit = numbers[1];
    out->file_offset = numbers[2];
    /* The eBPF profiler, which alone sends the htlhash, works in ELF space. No loader moves a file
     * to an address this low either. */
    out->in_elf_space = ids[2].size || out->start <= UINT32_MAX;
    out->hash = hash_u64(out->start, hash_u64(out->limit, hash_u64(out->file_offset, out->hash)));
    return otlp_symbol(d, numbers[3], false, &out->binary, &out->hash) &&
           add_text(d,
                    ids[0].size   ? ids[0]
                    : ids[1].size ? ids[1]
                                  : ids[2],
                    &out->build_id);
}

static bool find_mapping(struct otlp_dictionary *d, uint64_t index, const struct otlp_mapping **out)
{
    struct bytes entry;
    if (!otlp_entry(d, OTLP_MAPPINGS, index, &entry))
        return false;
    if (!d->mappings[index]) {
        struct otlp_mapping read = {0};
        if (!otlp_spend(d, entry.size) || !read_mapping(d, entry, &read))
            return false;
        if (!(d->mappings[index] = ARENA_NEW(d->scratch, struct otlp_mapping)))
            return otlp_out_of_memory(d, d->scratch);
        *d->mappings[index] = read;
    }
    *out = d->mappings[index];
    return true;
}

static bool find_function(struct otlp_dictionary *d, uint64_t index, struct otlp_function *out)
{
    struct bytes entry;
    if (!otlp_entry(d, OTLP_FUNCTIONS, index, &entry))
        return false;
    *out = d->functions[index];
    if (out->hash)
        return true;

    uint64_t numbers[4] = {0};
    struct wire wire = wire_of(entry);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("vvvv"));)
        if (field.number <= COUNT_OF(numbers))
            numbers[field.number - 1] = field.value;
    if (!otlp_spend(d, entry.size))
        return false;
    if (wire.failed)
        return otlp_damaged(d, "Function");
    out->start_line = line_number(numbers[3]);
    uint64_t hash = numbers[3];
    /* The system's name is rewritten like the name, or it would keep apart what that joins. */
    if (!otlp_symbol(d, numbers[0], true, &out->name, &hash) ||
        !otlp_symbol(d, numbers[1], true, &out->system_name, &hash) ||
        !otlp_symbol(d, numbers[2], false, &out->file, &hash))
        return false;
    if (!out->name)
        out->name = out->system_name;
    out->hash = hash | 1;
    d->functions[index] = *out;
    return true;
}

static bool read_place(struct otlp_dictionary *d, struct bytes entry, struct place *out)
{
    static const struct bytes keys[] = {BYTES_INIT("profile.frame.type"),
                                        BYTES_INIT(OTLP_KEY_ADDRESS_KIND)};
    bool old = d->revision == OTLP_1_7;
    /* In 1.7 the index is optional, and 0 is a mapping like any other. */
    bool has_mapping = !old;
    uint64_t mapping = 0;
    struct bytes values[COUNT_OF(keys)] = {0};
    *out = (struct place){.mapping = &no_mapping};
    struct wire wire = wire_of(entry);
    for (struct wire_field f; otlp_next(&wire, &f, old ? BYTES("vvbvV") : BYTES("vvbV"));) {
        if (f.number == 1) {
            has_mapping = true;
            mapping = f.value;
        } else if (f.number == 2) {
            out->address = f.value;
        } else if (f.number == (old ? 5 : 4) &&
                   !pick_attributes(d, f.bytes, keys, values, COUNT_OF(keys), &out->hash)) {
            return false;
        }
    }
    if (wire.failed)
        return otlp_damaged(d, "Location");
    if (has_mapping && !find_mapping(d, mapping, &out->mapping))
        return false;
    out->frame_type = values[0];
    out->stated_address_kind = values[1];
    out->hash = hash_u64(out->address, hash_u64(out->mapping->hash, out->hash));
    return true;
}

static void set_address(const struct place *place, struct frame *frame)
{
    const struct otlp_mapping *mapping = place->mapping;
    frame->address = place->address;
    for (size_t kind = 0; kind < COUNT_OF(otlp_address_kind_words); kind++) {
        if (bytes_equal(place->stated_address_kind, bytes_of(otlp_address_kind_words[kind]))) {
            frame->address_kind = (uint16_t)kind;
            return;
        }
    }
    bool native = otlp_frame_is_native(place->frame_type);
    bool has_file = mapping->binary || mapping->build_id;
    if (!place->address) {
        frame->address_kind = ADDRESS_NONE;
    } else if (native && has_file && mapping->in_elf_space) {
        frame->address_kind = ADDRESS_ELF_VIRTUAL;
    } else if ((native || !place->frame_type.size) && mapping->start <= place->address &&
               place->address < mapping->limit) {
        frame->address = place->address - mapping->start + mapping->file_offset;
        frame->address_kind = ADDRESS_FILE_OFFSET;
    } else {
        frame->address_kind = ADDRESS_RAW;
    }
}

static bool read_line(struct otlp_dictionary *d, struct bytes line, struct frame *frame,
                      uint64_t *hash)
{
    uint64_t numbers[3] = {0};
    struct wire wire = wire_of(line);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("vvv"));)
        if (field.number <= COUNT_OF(numbers))
            numbers[field.number - 1] = field.value;
    if (wire.failed)
        return otlp_damaged(d, "Line");
    struct otlp_function function;
    if (!find_function(d, numbers[0], &function))
        return false;
    frame->name = function.name;
    frame->system_name = function.system_name;
    frame->file = function.file;
    frame->start_line = function.start_line;
    frame->line = line_number(numbers[1]);
    frame->column = line_number(numbers[2]);
    if (frame->name && frame->line) {
        frame->address = 0;
        frame->address_kind = ADDRESS_NONE;
    }
    const uint64_t words[] = {htole64(function.hash), htole64(numbers[1]), htole64(numbers[2])};
    *hash = hash_bytes(INTERN_KEY(words), *hash);
    return true;
}

static bool push_frame(struct otlp_dictionary *d, struct frame frame)
{
    uint32_t id;
    struct symbols *symbols = &d->batch->symbols;
    /* An unnamed frame's name is built from these. */
    size_t name_bytes =
        symbols_text(symbols, frame.binary).size + symbols_text(symbols, frame.build_id).size;
    if (!frame.name && !otlp_spend(d, name_bytes / 8))
        return false;
    if (!symbols_frame(symbols, frame, &id))
        return otlp_out_of_memory(d, d->batch->arena);
    return VEC_PUSH(d->scratch, &d->location_frames, id) || otlp_out_of_memory(d, d->scratch);
}

static bool read_location(struct otlp_dictionary *d, struct bytes entry, struct otlp_location *out)
{
    struct place place;
    if (!otlp_spend(d, entry.size) || !read_place(d, entry, &place))
        return false;
    struct frame bare = {.binary = place.mapping->binary, .build_id = place.mapping->build_id};
    set_address(&place, &bare);
    if (!add_text(d, place.frame_type, &bare.kind))
        return false;

    /* A line is known to be inlined once another follows it, so each is pushed a turn late. */
    size_t first = d->location_frames.count;
    struct frame pending = bare;
    bool has_line = false;
    struct wire wire = wire_of(entry);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.number != 3)
            continue;
        pending.inlined = 1;
        if (has_line && !push_frame(d, pending))
            return false;
        pending = bare;
        has_line = true;
        if (!read_line(d, field.bytes, &pending, &place.hash))
            return false;
    }
    if (!push_frame(d, pending))
        return false;
    *out = (struct otlp_location){(uint32_t)first, (uint32_t)(d->location_frames.count - first),
                                  place.hash};
    return true;
}

/* Stable, unlike hash_pair(), and cheap enough for every frame. The words are hashes already. */
static uint64_t fold(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

bool otlp_stack_of_locations(struct otlp_dictionary *d, const uint64_t *locations, size_t count,
                             struct otlp_stack *out)
{
    struct otlp_stack stack = {.node = TRIE_ROOT, .ready = true, .hash = count};
    size_t depth = 0;
    for (size_t i = count; i--;) {
        struct bytes entry;
        if (!otlp_entry(d, OTLP_LOCATIONS, locations[i], &entry))
            return false;
        struct otlp_location *location = &d->locations[locations[i]];
        if (!location->frame_count && !read_location(d, entry, location))
            return false;
        if (!otlp_spend(d, location->frame_count))
            return false;
        stack.hash = fold(stack.hash, location->hash);
        const uint32_t *frames = &d->location_frames.items[location->first_frame];
        for (size_t j = location->frame_count; j-- && depth < d->limits->depth; depth++)
            if (!trie_child(&d->batch->symbols.stacks, stack.node, frames[j], &stack.node))
                return otlp_out_of_memory(d, d->batch->arena);
    }
    *out = stack;
    return true;
}

bool otlp_stack(struct otlp_dictionary *d, uint64_t index, struct otlp_stack *out)
{
    struct bytes entry;
    if (!otlp_entry(d, OTLP_STACKS, index, &entry))
        return false;
    if (d->stacks[index].ready) {
        *out = d->stacks[index];
        return true;
    }
    if (!otlp_spend(d, entry.size))
        return false;
    d->indices.count = 0;
    if (!VEC_RESERVE(d->scratch, &d->indices, entry.size))
        return otlp_out_of_memory(d, d->scratch);
    struct wire wire = wire_of(entry);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("V"));) {
        if (field.number != 1)
            continue;
        struct wire list = wire_of(field.bytes);
        for (uint64_t location; wire_next_varint(&list, &location);)
            d->indices.items[d->indices.count++] = location;
        wire.failed |= list.failed;
    }
    if (wire.failed)
        return otlp_damaged(d, "Stack");
    if (!otlp_stack_of_locations(d, d->indices.items, d->indices.count, out))
        return false;
    d->stacks[index] = *out;
    return true;
}
