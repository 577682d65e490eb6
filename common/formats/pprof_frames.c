#include "common/formats/pprof_frames.h"

#include <inttypes.h>

/* A stack costs a byte or two for each location, and a location is a frame or a few. */
#define WORK_PER_BYTE 32
#define FREE_WORK INT64_C(64000000)

/* Numbers in the batch, 0 until converted. A function's name passes through the rewriter. */
struct pprof_string {
    uint32_t plain;
    uint32_t name;
    uint32_t whole;
};

struct pprof_function {
    bool converted;
    uint32_t name;
    uint32_t system_name;
    uint32_t file;
    uint32_t start_line;
};

struct pprof_mapping {
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    uint64_t binary; /* These two are the file's strings. */
    uint64_t build_id;
};

/* Field numbers, less one. */
enum {
    MAPPING_START = 1,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_FILE,
    MAPPING_BUILD_ID,
    MAPPING_FIELDS,
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_SYSTEM_NAME,
    FUNCTION_FILE,
    FUNCTION_START_LINE,
    FUNCTION_FIELDS,
};
enum {
    LINE_FUNCTION,
    LINE_NUMBER,
    LINE_COLUMN,
    LINE_FIELDS,
};

enum {
    LOCATION_ID = WIRE_TAG(1, WIRE_VARINT),
    LOCATION_MAPPING = WIRE_TAG(2, WIRE_VARINT),
    LOCATION_ADDRESS = WIRE_TAG(3, WIRE_VARINT),
    LOCATION_LINE = WIRE_TAG(4, WIRE_BYTES),
    LOCATION_FIELDS = 4,
};

static bool check_string(const struct pprof_frames *self, uint64_t string, const char *user,
                         struct err *err)
{
    return LIKELY(string < self->index->strings.count) ||
           err_set(err, ERR_INVALID,
                   "a pprof %s refers to string %" PRId64 ", but the string table has only %zu",
                   user, (int64_t)string, self->index->strings.count);
}

static struct bytes string_text(const struct pprof_frames *self, uint64_t string)
{
    return limits_cut_string(self->limits,
                             pprof_entry(self->index, self->index->strings.items[string]));
}

static inline bool plain_string(struct pprof_frames *self, uint64_t string, uint32_t *id)
{
    uint32_t *known = &self->strings[string].plain;
    bool ok = *known || !string || symbols_string(self->symbols, string_text(self, string), known);
    *id = *known;
    return ok;
}

static bool name_string(struct pprof_frames *self, uint64_t string, uint32_t *id)
{
    uint32_t *known = &self->strings[string].name;
    bool ok = *known || !string || symbols_name(self->symbols, string_text(self, string), known);
    *id = *known;
    return ok;
}

bool pprof_frames_string(struct pprof_frames *self, uint64_t string, const char *user, uint32_t *id,
                         struct err *err)
{
    if (!check_string(self, string, user, err))
        return false;
    struct bytes text = pprof_entry(self->index, self->index->strings.items[string]);
    uint32_t *known = &self->strings[string].whole;
    bool ok = *known || !string || symbols_string(self->symbols, text, known);
    *id = *known;
    return ok || arena_error(self->symbols->arena, err);
}

static bool read_mapping(struct pprof_frames *self, size_t position, struct err *err)
{
    uint64_t fields[MAPPING_FIELDS] = {0};
    struct bytes entry = pprof_entry(self->index, self->index->mappings.entries.items[position]);
    if (!pprof_read_numbers(entry, fields, MAPPING_FIELDS))
        return pprof_damaged(err, "mapping");
    self->mappings[position] =
        (struct pprof_mapping){fields[MAPPING_START], fields[MAPPING_LIMIT], fields[MAPPING_OFFSET],
                               fields[MAPPING_FILE], fields[MAPPING_BUILD_ID]};
    return check_string(self, fields[MAPPING_FILE], "mapping", err) &&
           check_string(self, fields[MAPPING_BUILD_ID], "mapping", err);
}

bool pprof_frames_init(struct pprof_frames *self, struct err *err)
{
    const struct pprof_index *index = self->index;
    struct arena *scratch = self->scratch;
    size_t locations = index->locations.entries.count;
    self->joined_name.arena = scratch;
    self->work_left = FREE_WORK + WORK_PER_BYTE * (int64_t)index->file.size;
    self->strings = ARENA_ARRAY(scratch, struct pprof_string, index->strings.count);
    self->functions = ARENA_ARRAY(scratch, struct pprof_function, index->functions.entries.count);
    self->mappings = ARENA_ARRAY(scratch, struct pprof_mapping, index->mappings.entries.count);
    self->locations = ARENA_ARRAY(scratch, struct pprof_location, locations);
    if (!self->strings || !self->functions || !self->mappings || !self->locations ||
        !VEC_RESERVE(scratch, &self->frames, locations + locations / 2))
        return arena_error(scratch, err);
    for (size_t i = 0; i < index->mappings.entries.count; i++)
        if (!read_mapping(self, i, err))
            return false;
    return true;
}

/* Some runtimes write -1 or -2 for an unknown line. */
static uint32_t position_in_source(uint64_t value)
{
    return value <= INT32_MAX ? (uint32_t)value : 0;
}

static bool name_function(struct pprof_frames *self, uint64_t name, struct bytes file, uint32_t *id)
{
    bool with_file = self->naming != PPROF_NAME_PLAIN && name && file.size &&
                     (self->naming == PPROF_NAME_WITH_FILE || file.data[0] != '/');
    if (!with_file)
        return name_string(self, name, id);
    struct buffer *joined = &self->joined_name;
    joined->size = 0;
    buffer_append(joined, file);
    buffer_byte(joined, ' ');
    buffer_append(joined, string_text(self, name));
    pprof_frames_spend_text(self, joined->size);
    return !joined->failed &&
           symbols_name(self->symbols, limits_cut_string(self->limits, buffer_bytes(joined)), id);
}

static inline bool read_function(const struct pprof_frames *self, size_t position,
                                 uint64_t fields[FUNCTION_FIELDS], struct err *err)
{
    struct bytes entry = pprof_entry(self->index, self->index->functions.entries.items[position]);
    if (!pprof_read_numbers(entry, fields, FUNCTION_FIELDS))
        return pprof_damaged(err, "function");
    for (size_t i = FUNCTION_NAME; i <= FUNCTION_FILE; i++)
        if (!check_string(self, fields[i], "function", err))
            return false;
    return true;
}

bool pprof_frames_check_rest(const struct pprof_frames *self, struct err *err)
{
    for (size_t i = 0; i < self->index->functions.entries.count; i++)
        if (!self->functions[i].converted &&
            !read_function(self, i, (uint64_t[FUNCTION_FIELDS]){0}, err))
            return false;
    return check_string(self, self->index->last_header_string, "header field", err);
}

static bool convert_function(struct pprof_frames *self, size_t position, struct err *err)
{
    uint64_t fields[FUNCTION_FIELDS] = {0};
    if (!read_function(self, position, fields, err))
        return false;
    uint64_t system_name = fields[FUNCTION_SYSTEM_NAME];
    uint64_t name = fields[FUNCTION_NAME];
    if (!self->index->strings.items[name].size)
        name = system_name;
    struct bytes file = string_text(self, fields[FUNCTION_FILE]);
    self->has_go_files = self->has_go_files || bytes_has_suffix(file, BYTES(".go"));

    struct pprof_function *function = &self->functions[position];
    function->converted = true;
    function->start_line = position_in_source(fields[FUNCTION_START_LINE]);
    return (name_function(self, name, file, &function->name) &&
            (system_name == name || name_string(self, system_name, &function->system_name)) &&
            plain_string(self, fields[FUNCTION_FILE], &function->file)) ||
           arena_error(self->symbols->arena, err);
}

/* Fills what a location's frames share. A mapping that is not there is no reason to lose the
 * sample: several profilers refer to one and write none. */
static bool locate(struct pprof_frames *self, uint64_t mapping_id, uint64_t address,
                   struct frame *frame)
{
    *frame = (struct frame){.address = address, .address_kind = address ? ADDRESS_RAW : 0};
    size_t position = pprof_table_find(&self->index->mappings, mapping_id);
    if (position >= self->index->mappings.entries.count)
        return true;
    const struct pprof_mapping *mapping = &self->mappings[position];
    if (address && mapping->start <= address && address < mapping->limit) {
        frame->address = address - mapping->start + mapping->file_offset;
        frame->address_kind = ADDRESS_FILE_OFFSET;
    }
    return plain_string(self, mapping->binary, &frame->binary) &&
           plain_string(self, mapping->build_id, &frame->build_id);
}

static bool add_frame(struct pprof_frames *self, const struct frame *frame, struct err *err)
{
    uint32_t id;
    if (!frame->name)
        pprof_frames_spend_text(self, symbols_text(self->symbols, frame->binary).size +
                                          symbols_text(self->symbols, frame->build_id).size);
    if (!pprof_frames_check_work(self, err))
        return false;
    return (symbols_frame(self->symbols, *frame, &id) &&
            VEC_PUSH(self->scratch, &self->frames, id)) ||
           arena_error(self->symbols->arena, err);
}

static bool add_line(struct pprof_frames *self, struct bytes line, struct frame frame,
                     struct err *err)
{
    uint64_t fields[LINE_FIELDS] = {0};
    if (!pprof_read_numbers(line, fields, LINE_FIELDS))
        return pprof_damaged(err, "line");
    frame.line = position_in_source(fields[LINE_NUMBER]);
    frame.column = position_in_source(fields[LINE_COLUMN]);

    size_t position = pprof_table_find(&self->index->functions, fields[LINE_FUNCTION]);
    if (LIKELY(position < self->index->functions.entries.count)) {
        const struct pprof_function *function = &self->functions[position];
        if (!function->converted && !convert_function(self, position, err))
            return false;
        frame.name = function->name;
        frame.system_name = function->system_name;
        frame.file = function->file;
        frame.start_line = function->start_line;
    } else if (fields[LINE_FUNCTION]) {
        return err_set(err, ERR_INVALID,
                       "a pprof location refers to function %" PRIu64 ", which is not there",
                       fields[LINE_FUNCTION]);
    }
    /* A raw address in no known binary could never be turned into a line. */
    if (frame.name && (frame.line || (frame.address_kind == ADDRESS_RAW && !frame.build_id))) {
        frame.address = 0;
        frame.address_kind = ADDRESS_NONE;
    }
    return add_frame(self, &frame, err);
}

/* `lines` runs from the location's first line to its last, which is the outermost call. */
static bool add_lines(struct pprof_frames *self, struct bytes lines, size_t count,
                      struct frame shared, struct err *err)
{
    size_t first = self->frames.count;
    struct wire wire = wire_of(lines);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag != LOCATION_LINE)
            continue;
        shared.inlined = --count != 0;
        if (!add_line(self, field.bytes, shared, err))
            return false;
    }
    uint32_t *frames = self->frames.items;
    for (size_t i = first, j = self->frames.count - 1; i < j; i++, j--) {
        uint32_t swap = frames[i];
        frames[i] = frames[j];
        frames[j] = swap;
    }
    return true;
}

bool pprof_frames_convert(struct pprof_frames *self, size_t position, struct err *err)
{
    struct bytes entry = pprof_entry(self->index, self->index->locations.entries.items[position]);
    uint64_t mapping_id = 0;
    uint64_t address = 0;
    struct bytes line = {0};
    size_t line_count = 0;
    const uint8_t *lines_start = entry.data;
    struct wire wire = wire_of(entry);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == LOCATION_LINE) {
            line = field.bytes;
            line_count++;
        } else if (field.tag == LOCATION_MAPPING) {
            mapping_id = field.value;
        } else if (field.tag == LOCATION_ADDRESS) {
            address = field.value;
        } else if (field.tag != LOCATION_ID && field.number <= LOCATION_FIELDS) {
            return pprof_damaged(err, "location");
        }
        if (line_count == 0)
            lines_start = wire.reader.at;
    }
    if (wire.failed)
        return pprof_damaged(err, "location");

    struct frame shared;
    if (!locate(self, mapping_id, address, &shared))
        return arena_error(self->symbols->arena, err);
    self->locations[position] = (struct pprof_location){.first_frame = (uint32_t)self->frames.count,
                                                        .frame_count = (uint32_t)MAX(line_count, 1),
                                                        .last_caller = UINT32_MAX};
    if (line_count == 0)
        return add_frame(self, &shared, err);
    if (line_count == 1)
        return add_line(self, line, shared, err);
    struct bytes lines = {lines_start, (size_t)(line.data + line.size - lines_start)};
    return add_lines(self, lines, line_count, shared, err);
}
