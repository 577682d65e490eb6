#include "bpf-agent/unwind/frame_table.h"

#include <dwarf.h>

#include "common/base/sort.h"
#include "common/base/vec.h"

/* Nearly every entry fits the first read. */
#define FIRST_READ_BYTES 256
#define MAX_COMMON_BYTES 256
#define USUAL_ENTRY_BYTES (2 * KIB)
#define MAX_ENTRY_BYTES (128 * KIB)
#define INDEX_BLOCK 256
/* Making an index holds up sampling, so a larger table goes without. */
#define MAX_SCANNED_BYTES (16 * MIB)

struct frame_index_entry {
    int32_t function;
    int32_t entry;
};

struct entry {
    uint64_t end; /* These two are from the start of the table. */
    uint64_t common;
    bool is_common;
    struct cfi_bytes body;
};

/* `in` begins at `place` in the table. The body is cut short if `in` is. */
static bool parse_entry(const struct frame_table *table, struct bytes in, uint64_t place,
                        struct entry *out)
{
    struct reader r = reader_of(in);
    uint32_t length, id;
    if (!reader_u32(&r, &length) || !reader_u32(&r, &id) || length < 4 ||
        length > table->size_bytes - place - 4)
        return false;
    *out = (struct entry){
        .end = place + 4 + length,
        .common = table->is_debug_frame ? id : place + 4 - id,
        .is_common = id == (table->is_debug_frame ? UINT32_MAX : 0),
        .body = {bytes_slice(in, 8, 4 + (size_t)length), table->address + place + 8},
    };
    return true;
}

static bool read_entry(const struct frame_table *table, uint64_t place, uint8_t *space,
                       size_t space_bytes, struct entry *out)
{
    struct err err;
    if (place >= table->size_bytes)
        return false;
    size_t size = MIN(FIRST_READ_BYTES, table->size_bytes - place);
    if (!elf_read(table->file, table->offset + place, space, size, &err) ||
        !parse_entry(table, (struct bytes){space, size}, place, out))
        return false;
    uint64_t whole = out->end - place;
    if (whole <= size)
        return true;
    out->body.bytes.size = whole - 8;
    return whole <= space_bytes &&
           elf_read(table->file, table->offset + place + size, space + size, whole - size, &err);
}

static bool use_linker_index(const struct elf_file *file, struct frame_table *table)
{
    const struct elf_segment *segment = elf_find_segment(file, PT_GNU_EH_FRAME);
    uint8_t head[4 + 2 * 8];
    struct err err;
    if (!segment || segment->file_bytes < sizeof head ||
        !elf_read(file, segment->offset, head, sizeof head, &err) || head[0] != 1 ||
        head[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    struct cfi_bytes in = {{head, sizeof head}, segment->address};
    struct reader r = reader_of(bytes_slice(in.bytes, 4, SIZE_MAX));
    uint64_t entries, count;
    if (!cfi_read_pointer(&r, in, head[1], &entries) || !cfi_read_pointer(&r, in, head[2], &count))
        return false;
    size_t head_bytes = sizeof head - reader_left(&r);
    if (count > (segment->file_bytes - head_bytes) / sizeof(struct frame_index_entry))
        return false;
    for (size_t i = 0; i < file->segment_count; i++) {
        const struct elf_segment *load = &file->segments[i];
        if (load->type == PT_LOAD && entries - load->address < load->file_bytes) {
            *table = (struct frame_table){
                .file = file,
                .offset = load->offset,
                .size_bytes = load->file_bytes,
                .address = load->address,
                .count = count,
                .function_base = segment->address,
                .entry_base = segment->address - load->address,
                .index_offset = segment->offset + head_bytes,
            };
            return true;
        }
    }
    return false;
}

static int compare_index_entries(const void *a, const void *b)
{
    const struct frame_index_entry *x = a, *y = b;
    return COMPARE(x->function, y->function);
}

static bool parse_function_at(const struct frame_table *table, struct bytes all,
                              const struct entry *entry, struct cfi_function *out)
{
    struct entry shared;
    struct cfi_common common;
    return !entry->is_common &&
           parse_entry(table, bytes_slice(all, entry->common, SIZE_MAX), entry->common, &shared) &&
           shared.is_common && shared.body.bytes.size <= MAX_COMMON_BYTES &&
           cfi_parse_common(shared.body, &common) && cfi_parse_function(entry->body, &common, out);
}

static bool make_index(struct arena *arena, const struct elf_section *section,
                       struct frame_table *table)
{
    if (!section || section->flags & SHF_COMPRESSED || section->name[1] == 'z' ||
        section->size_bytes > MAX_SCANNED_BYTES)
        return true;
    table->offset = section->offset;
    table->size_bytes = section->size_bytes;
    table->address = section->address;
    table->function_base = table->file->entry;

    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint8_t *copy = arena_alloc(&scratch, section->size_bytes);
    struct err err;
    if (!copy)
        return false;
    if (!elf_read(table->file, section->offset, copy, section->size_bytes, &err))
        return true;
    struct bytes all = {copy, section->size_bytes};
    VEC(struct frame_index_entry) index = {0};
    struct entry entry;
    for (uint64_t place = 0; parse_entry(table, bytes_slice(all, place, SIZE_MAX), place, &entry);
         place = entry.end) {
        struct cfi_function function;
        /* The linker leaves the entries of discarded functions at address 0. */
        if (!parse_function_at(table, all, &entry, &function) || !function.start ||
            !function.size_bytes)
            continue;
        int64_t relative = (int64_t)(function.start - table->function_base);
        if (relative == (int32_t)relative &&
            !VEC_PUSH(arena, &index, (struct frame_index_entry){(int32_t)relative, (int32_t)place}))
            return false;
    }
    SORT(index.items, index.count, compare_index_entries);
    table->index = index.items;
    table->count = index.count;
    return true;
}

bool frame_table_open_eh(struct arena *arena, const struct elf_file *file, struct frame_table *out)
{
    *out = (struct frame_table){.file = file};
    return use_linker_index(file, out) ||
           make_index(arena, elf_find_section(file, ".eh_frame"), out);
}

bool frame_table_open_debug(struct arena *arena, const struct elf_file *file,
                            struct frame_table *out)
{
    *out = (struct frame_table){.file = file, .is_debug_frame = true};
    return make_index(arena, elf_find_section(file, ".debug_frame"), out);
}

static bool read_index(const struct frame_table *table, uint64_t first, size_t count,
                       struct frame_index_entry *out)
{
    struct err err;
    if (!table->index)
        return elf_read(table->file, table->index_offset + first * sizeof *out, out,
                        count * sizeof *out, &err);
    memcpy(out, table->index + first, count * sizeof *out);
    return true;
}

/* Finds the last function that starts at or before the address. */
static enum frame_lookup search_index(const struct frame_table *table, uint64_t address,
                                      uint64_t *place)
{
    if (!table->count)
        return FRAME_ABSENT;
    int64_t wanted = (int64_t)(address - table->function_base);
    struct frame_index_entry block[INDEX_BLOCK];
    uint64_t low = 0, high = table->count;
    while (high - low > INDEX_BLOCK) {
        uint64_t middle = low + (high - low) / 2;
        if (!read_index(table, middle, 1, block))
            return FRAME_MALFORMED;
        *(block[0].function <= wanted ? &low : &high) = middle;
    }
    if (!read_index(table, low, high - low, block))
        return FRAME_MALFORMED;
    for (size_t i = high - low; i-- > 0;) {
        if (block[i].function <= wanted) {
            *place = table->entry_base + (uint64_t)(int64_t)block[i].entry;
            return FRAME_FOUND;
        }
    }
    return FRAME_ABSENT;
}

static enum frame_lookup find_in_entry(const struct frame_table *table, uint64_t place,
                                       uint64_t address, uint8_t *space, size_t space_bytes,
                                       struct cfi_row *out)
{
    uint8_t common_space[MAX_COMMON_BYTES];
    struct entry entry, shared;
    struct cfi_common common;
    struct cfi_function function;
    if (!read_entry(table, place, space, space_bytes, &entry) || entry.is_common ||
        !read_entry(table, entry.common, common_space, sizeof common_space, &shared) ||
        !shared.is_common || !cfi_parse_common(shared.body, &common) ||
        !cfi_parse_function(entry.body, &common, &function))
        return FRAME_MALFORMED;
    if (address - function.start >= function.size_bytes)
        return FRAME_ABSENT;
    if (!cfi_find_row(&common, &function, address, out))
        return FRAME_MALFORMED;
    out->function_start = function.start;
    out->function_bytes = function.size_bytes;
    return FRAME_FOUND;
}

/* Apart, so that only the few entries that need it pay for so large a frame. */
static __attribute__((noinline)) enum frame_lookup
find_in_large_entry(const struct frame_table *table, uint64_t place, uint64_t address,
                    struct cfi_row *out)
{
    uint8_t space[MAX_ENTRY_BYTES];
    return find_in_entry(table, place, address, space, sizeof space, out);
}

enum frame_lookup frame_table_find(const struct frame_table *table, uint64_t address,
                                   struct cfi_row *out)
{
    uint64_t place;
    enum frame_lookup found = search_index(table, address, &place);
    if (found != FRAME_FOUND)
        return found;
    uint8_t space[USUAL_ENTRY_BYTES];
    found = find_in_entry(table, place, address, space, sizeof space, out);
    return found == FRAME_MALFORMED ? find_in_large_entry(table, place, address, out) : found;
}
