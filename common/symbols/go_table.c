/* The table lists the functions by address. Each has a record, which points to tables of values
 * that change with the program counter: the frame's size, the file, the line, and which inlined
 * call the code belongs to. An inlined call names its function, and an instruction whose position
 * is that of the call. */
#include "common/symbols/go_table.h"

#include "common/symbols/demangle.h"
#include "common/symbols/go_locate.h"

#define BLOCK_BYTES 1024
#define BLOCK_COUNT 16
#define CALLER_MEMO_COUNT 64
/* For one lookup. The largest generated functions take a tenth of it. */
#define STEPS_MAX (4u << 20)
#define INLINE_HOPS_MAX 1024
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

struct block {
    uint64_t offset;
    uint64_t used_at;
    size_t size;
    uint8_t data[BLOCK_BYTES];
};

struct function {
    uint64_t start;
    uint64_t end;
    uint32_t name;
    uint32_t frame_values;
    uint32_t file_values;
    uint32_t line_values;
    uint32_t inline_values;
    uint32_t inline_tree; /* From the base of the extra data. UINT32_MAX if there is none. */
    uint32_t unit;
    uint32_t start_line;
    uint8_t flags;
};

/* A place in a table of values: `value` holds for addresses [from, to). */
struct cursor {
    uint64_t offset;
    uint64_t from;
    uint64_t to;
    int32_t value;
};

struct position {
    uint64_t address;
    int32_t file;
    int32_t line;
    int32_t call; /* Negative outside inlined code. */
};

struct inlined_call {
    uint32_t name;
    uint32_t site; /* From the function's start. */
    uint32_t start_line;
};

struct go_table {
    const struct elf_file *file;
    struct go_parts parts;
    uint64_t start;
    uint64_t end;
    uint64_t data; /* The file offset of the extra data, or 0. */
    uint32_t steps_left;

    /* Going through a function in order of address would be quadratic without these. */
    struct function function;
    struct cursor cursors[3];
    struct position callers[CALLER_MEMO_COUNT];

    uint64_t clock;
    struct block *latest;
    struct block blocks[BLOCK_COUNT];
};

/* The bytes from `offset` to the end of its block. None if they cannot be read. */
static struct bytes peek(struct go_table *table, uint64_t offset)
{
    struct block *block = table->latest;
    if (offset - block->offset >= block->size) {
        for (size_t i = 0; i < BLOCK_COUNT && offset - block->offset >= block->size; i++) {
            struct block *other = &table->blocks[i];
            if (offset - other->offset < other->size || other->used_at < block->used_at)
                block = other;
        }
        block->used_at = ++table->clock;
        table->latest = block;
    }
    if (offset - block->offset >= block->size) {
        if (offset >= table->file->size_bytes)
            return (struct bytes){0};
        struct err ignored;
        block->offset = offset - offset % BLOCK_BYTES;
        block->size = MIN(BLOCK_BYTES, table->file->size_bytes - block->offset);
        if (!elf_read(table->file, block->offset, block->data, block->size, &ignored)) {
            block->size = 0;
            return (struct bytes){0};
        }
    }
    return bytes_slice((struct bytes){block->data, block->size}, offset - block->offset, SIZE_MAX);
}

static bool fetch(struct go_table *table, uint64_t offset, uint8_t *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct bytes part = bytes_slice(peek(table, offset + done), 0, size - done);
        if (!part.size)
            return false;
        memcpy(out + done, part.data, part.size);
        done += part.size;
    }
    return true;
}

static bool fetch_number(struct go_table *table, uint64_t offset, size_t size, uint64_t *out)
{
    uint8_t raw[8];
    if (!fetch(table, offset, raw, size))
        return false;
    *out = elf_number(raw, size);
    return true;
}

static bool fetch_varint(struct go_table *table, uint64_t *offset, uint32_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        struct bytes next = peek(table, (*offset)++);
        if (!next.size)
            return false;
        *out |= (uint32_t)(next.data[0] & 0x7f) << shift;
        if (next.data[0] < 0x80)
            return true;
    }
    return false;
}

/* Empty if it cannot be read. False when the arena refuses. */
static bool fetch_text(struct go_table *table, struct arena *arena, uint64_t offset,
                       struct bytes *out)
{
    uint8_t text[FRAME_MAX_NAME_BYTES];
    size_t size = 0;
    for (bool ended = false; !ended && size < sizeof text;) {
        struct bytes part = bytes_slice(peek(table, offset + size), 0, sizeof text - size);
        if (!part.size) {
            size = 0;
            break;
        }
        size_t length = strnlen((const char *)part.data, part.size);
        memcpy(text + size, part.data, length);
        size += length;
        ended = length < part.size;
    }
    return demangle_copy_text(arena, (struct bytes){text, size}, out);
}

static size_t entry_bytes(const struct go_table *table)
{
    return table->parts.layout == GO_1_16 ? table->parts.pointer_bytes : 4;
}

/* The list has one more entry than there are functions, for the end of the last. */
static bool fetch_start(struct go_table *table, uint32_t index, uint64_t *out)
{
    size_t size = entry_bytes(table);
    if (!fetch_number(table, table->parts.functions + 2 * size * index, size, out))
        return false;
    *out += table->parts.text;
    return true;
}

static bool fetch_function(struct go_table *table, uint32_t index, struct function *out)
{
    size_t size = entry_bytes(table), fixed = table->parts.layout == GO_1_20 ? 40 : 36;
    uint64_t start, end, record;
    uint8_t raw[40];
    if (!fetch_start(table, index, &start) || !fetch_start(table, index + 1, &end) ||
        !fetch_number(table, table->parts.functions + 2 * size * index + size, size, &record))
        return false;
    record += table->parts.functions + size;
    if (!fetch(table, record, raw, fixed))
        return false;
    uint64_t value_tables = elf_number(raw + 24, 4), inline_values = 0, inline_tree = UINT32_MAX;
    if (table->parts.layout != GO_1_16 && value_tables > PCDATA_INLINE_INDEX &&
        raw[fixed - 1] > FUNCDATA_INLINE_TREE &&
        (!fetch_number(table, record + fixed + 4 * PCDATA_INLINE_INDEX, 4, &inline_values) ||
         !fetch_number(table, record + fixed + 4 * (value_tables + FUNCDATA_INLINE_TREE), 4,
                       &inline_tree)))
        return false;
    *out = (struct function){
        .start = start,
        .end = end,
        .name = elf_number(raw, 4),
        .frame_values = elf_number(raw + 12, 4),
        .file_values = elf_number(raw + 16, 4),
        .line_values = elf_number(raw + 20, 4),
        .inline_values = inline_tree == UINT32_MAX ? 0 : inline_values,
        .inline_tree = inline_tree,
        .unit = elf_number(raw + 28, 4),
        .start_line = table->parts.layout == GO_1_20 ? elf_number(raw + 32, 4) : 0,
        .flags = raw[fixed - 3] & (GO_FUNCTION_TOP_FRAME | GO_FUNCTION_WRITES_SP),
    };
    return true;
}

/* Makes table->function the one that holds the address. */
static bool enter_function(struct go_table *table, uint64_t address)
{
    table->steps_left = STEPS_MAX;
    if (address >= table->function.start && address < table->function.end)
        return true;
    if (address < table->start || address >= table->end)
        return false;
    uint32_t low = 0, high = table->parts.function_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        uint64_t start;
        if (!fetch_start(table, middle, &start))
            return false;
        *(start <= address ? &low : &high) = middle;
    }
    memset(table->cursors, 0, sizeof table->cursors);
    return fetch_function(table, low, &table->function) && address >= table->function.start &&
           address < table->function.end;
}

/* The value at `address` in a table of the current function, or -1. A zeroed cursor begins. */
static int32_t seek(struct go_table *table, struct cursor *cursor, uint32_t values,
                    uint64_t address)
{
    uint64_t start = table->function.start;
    if (!cursor->offset || address < cursor->from)
        *cursor = (struct cursor){table->parts.values + values, start, start, -1};
    while (address >= cursor->to) {
        bool first = cursor->offset == table->parts.values + values;
        uint32_t change, length;
        cursor->from = cursor->to;
        if (!values || !table->steps_left || !fetch_varint(table, &cursor->offset, &change) ||
            (!change && !first) || !fetch_varint(table, &cursor->offset, &length)) {
            cursor->to = UINT64_MAX;
            return cursor->value = -1;
        }
        table->steps_left--;
        cursor->value = (int32_t)((uint32_t)cursor->value + (change >> 1 ^ -(change & 1)));
        cursor->to += (uint64_t)length * table->parts.instruction_bytes;
    }
    return cursor->value;
}

static struct position position_at(struct go_table *table, struct cursor *cursors, uint64_t address)
{
    struct position position = {.address = address};
    position.file = seek(table, &cursors[0], table->function.file_values, address);
    position.line = seek(table, &cursors[1], table->function.line_values, address);
    position.call = seek(table, &cursors[2], table->function.inline_values, address);
    return position;
}

static struct position caller_at(struct go_table *table, uint64_t address)
{
    struct position *memo = &table->callers[address % CALLER_MEMO_COUNT];
    if (memo->address != address)
        *memo = position_at(table, (struct cursor[3]){0}, address);
    return *memo;
}

static bool fetch_call(struct go_table *table, int32_t index, struct inlined_call *out)
{
    bool old = table->parts.layout == GO_1_18;
    size_t size = old ? 20 : 16;
    uint8_t raw[20];
    if (!table->data || index < 0 ||
        !fetch(table, table->data + table->function.inline_tree + size * (size_t)index, raw, size))
        return false;
    out->name = elf_number(raw + (old ? 12 : 4), 4);
    out->site = elf_number(raw + (old ? 16 : 8), 4);
    out->start_line = old ? 0 : elf_number(raw + 12, 4);
    return out->site < table->function.end - table->function.start &&
           out->name < table->parts.units - table->parts.names;
}

/* Whether the first inlined calls of some functions make sense with table->data as it is. */
static bool data_is_plausible(struct go_table *table)
{
    unsigned seen = 0, zeros = 0;
    for (uint32_t i = 0; i < MIN(table->parts.function_count, 512u) && seen < 16; i++) {
        struct inlined_call call;
        uint64_t before;
        if (!fetch_function(table, i, &table->function))
            return false;
        if (!table->function.inline_values)
            continue;
        if (!fetch_call(table, 0, &call))
            return false;
        /* The first name is as good as any, but a stretch of zeros would give it too. */
        if (!call.name) {
            zeros++;
            continue;
        }
        if (!fetch_number(table, table->parts.names + call.name - 1, 1, &before) || before)
            return false;
        seen++;
    }
    return seen || !zeros;
}

bool go_table_open(struct arena *arena, const struct elf_file *file, struct go_table **out,
                   struct err *err)
{
    struct go_parts parts;
    if (!go_locate(file, &parts))
        return err_set(err, ERR_NOT_FOUND, "the file has no table of Go 1.16 or later");
    struct go_table *table = ARENA_NEW(arena, struct go_table);
    if (!table)
        return arena_error(arena, err);
    table->file = file;
    table->parts = parts;
    table->latest = table->blocks;
    if (!fetch_start(table, 0, &table->start) ||
        !fetch_start(table, parts.function_count, &table->end) || table->start >= table->end)
        return err_set(err, ERR_NOT_FOUND, "the file's Go table is damaged");
    for (size_t i = 0; i < GO_DATA_CANDIDATES && !table->data; i++)
        if (parts.data_candidates[i] &&
            elf_address_to_offset(file, parts.data_candidates[i], &table->data) &&
            !data_is_plausible(table))
            table->data = 0;
    table->function = (struct function){0};
    *out = table;
    return true;
}

void go_table_span(const struct go_table *table, uint64_t *start, uint64_t *end)
{
    *start = table->start;
    *end = table->end;
}

bool go_table_function(struct go_table *table, uint64_t address, struct go_function *out)
{
    if (!enter_function(table, address))
        return false;
    const struct function *function = &table->function;
    int32_t frame_bytes = seek(table, &(struct cursor){0}, function->frame_values, address);
    *out =
        (struct go_function){function->start, function->end, function->flags, MAX(frame_bytes, -1)};
    return true;
}

static bool add_frame(struct go_table *table, struct arena *arena, uint32_t name,
                      uint32_t start_line, struct position position, struct named_frames *out)
{
    struct named_frame frame = {.line = MAX(position.line, 0), .start_line = start_line};
    uint64_t file,
        place = table->parts.units + 4 * ((uint64_t)table->function.unit + position.file);
    if (position.file >= 0 && fetch_number(table, place, 4, &file) && file != UINT32_MAX &&
        !fetch_text(table, arena, table->parts.files + file, &frame.file))
        return false;
    if (!fetch_text(table, arena, table->parts.names + name, &frame.function))
        return false;
    if (frame.function.size)
        out->items[out->count++] = frame;
    return true;
}

bool go_table_lookup(struct go_table *table, struct arena *arena, uint64_t address,
                     struct named_frames *out, uint64_t *until, struct err *err)
{
    out->count = 0;
    if (!enter_function(table, address)) {
        *until = address < table->start ? table->start : UINT64_MAX;
        return true;
    }
    const struct function *function = &table->function;
    struct position position = position_at(table, table->cursors, address);
    *until = function->end;
    for (size_t i = 0; i < COUNT_OF(table->cursors); i++)
        *until = MIN(*until, table->cursors[i].to);

    struct inlined_call call;
    for (size_t hop = 0; hop < INLINE_HOPS_MAX && fetch_call(table, position.call, &call); hop++) {
        if (out->count < FRAME_MAX_DEPTH - 1 &&
            !add_frame(table, arena, call.name, call.start_line, position, out))
            return arena_error(arena, err);
        position = caller_at(table, function->start + call.site);
    }
    /* The position of a call that could not be followed is not in this function. */
    if (position.call >= 0)
        position.file = position.line = -1;
    return add_frame(table, arena, function->name, function->start_line, position, out) ||
           arena_error(arena, err);
}
