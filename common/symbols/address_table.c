#include "common/symbols/address_table.h"

#include <zstd.h>

#include "common/base/hash.h"
#include "common/base/reader.h"

#define HEAD_MAX_BYTES (16 * MIB)
#define PAGE_MAX_BYTES (4 * MIB)
#define PAGE_MAX_ROWS (1u << 17)
#define PLACE_MIN_BYTES 12
#define NO_NODE UINT32_MAX

struct address_page {
    uint64_t start;
    uint32_t run_count;
    struct bytes *strings;
    /* By function. */
    uint32_t *names;
    uint32_t *system_names;
    uint32_t *start_lines;
    /* By node. */
    uint32_t *functions;
    uint32_t *files;
    uint32_t *lines;
    uint32_t *callers;
    /* By run. */
    uint64_t *ends;
    uint32_t *nodes;
};

static bool damaged(const char *part, struct err *err)
{
    return err_set(err, ERR_CORRUPT, "%s of an address table is damaged", part);
}

bool address_table_head_size(struct bytes prefix, size_t *size, struct err *err)
{
    struct reader in = reader_of(prefix);
    struct bytes magic;
    uint32_t version, head_bytes;
    if (prefix.size < ADDRESS_TABLE_PREFIX_BYTES || !reader_take(&in, 8, &magic) ||
        !bytes_equal(magic, BYTES(ADDRESS_TABLE_MAGIC)) || !reader_u32(&in, &version) ||
        !reader_u32(&in, &head_bytes) || !version)
        return err_set(err, ERR_CORRUPT, "not an address table");
    if (version > ADDRESS_TABLE_VERSION)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "an address table has format %u, and this build reads up to %d; upgrade it",
                       version, ADDRESS_TABLE_VERSION);
    if (head_bytes < ADDRESS_TABLE_PREFIX_BYTES || head_bytes > HEAD_MAX_BYTES)
        return damaged("the head", err);
    *size = head_bytes;
    return true;
}

static bool read_id(struct reader *in, char *out, size_t size)
{
    struct bytes id;
    if (!reader_sized(in, &id) || id.size >= size)
        return false;
    for (size_t i = 0; i < id.size; i++) {
        if (id.data[i] <= ' ' || id.data[i] > '~')
            return false;
        out[i] = (char)id.data[i];
    }
    return true;
}

static bool read_place(struct reader *in, uint64_t previous, struct address_page_place *out)
{
    uint64_t gap, size;
    return reader_varint(in, &gap) && reader_varint(in, &size) && size &&
           !__builtin_add_overflow(previous, gap, &out->start) &&
           !__builtin_add_overflow(out->start, size, &out->end) &&
           reader_index(in, PAGE_MAX_BYTES, &out->stored_bytes) &&
           reader_index(in, PAGE_MAX_BYTES, &out->plain_bytes) && reader_u64(in, &out->checksum);
}

bool address_table_open(struct arena *arena, struct bytes in, struct address_table *out,
                        struct err *err)
{
    size_t size;
    if (!address_table_head_size(in, &size, err))
        return false;
    struct bytes body = bytes_slice(in, ADDRESS_TABLE_PREFIX_BYTES, size);
    struct reader head = reader_of(body);
    struct address_table table = {.size_bytes = size};
    uint32_t machine, count;
    if (in.size < size ||
        hash_bytes(body, hash_bytes(bytes_slice(in, 0, 16), 0)) != elf_number(in.data + 16, 8) ||
        !read_id(&head, table.ids.gnu, sizeof table.ids.gnu) ||
        !read_id(&head, table.ids.go, sizeof table.ids.go) ||
        !read_id(&head, table.ids.htlhash, sizeof table.ids.htlhash) ||
        !reader_index(&head, UINT16_MAX + 1, &machine) ||
        !reader_index(&head, UINT32_MAX, &table.sources) ||
        !reader_varint(&head, &table.function_count) ||
        !reader_index(&head, ELF_MAX_SEGMENTS + 1, &count))
        return damaged("the head", err);
    table.machine = machine;

    struct elf_segment *segments = ARENA_ARRAY(arena, struct elf_segment, count);
    if (!segments)
        return arena_error(arena, err);
    table.segments = segments;
    table.segment_count = count;
    for (struct elf_segment *segment = segments; segment < segments + count; segment++) {
        *segment = (struct elf_segment){.type = PT_LOAD, .flags = PF_R | PF_X};
        if (!reader_varint(&head, &segment->offset) || !reader_varint(&head, &segment->address) ||
            !reader_varint(&head, &segment->file_bytes))
            return damaged("the head", err);
        segment->memory_bytes = segment->file_bytes;
    }

    if (!reader_index(&head, reader_left(&head) / PLACE_MIN_BYTES + 1, &count))
        return damaged("the head", err);
    struct address_page_place *places = ARENA_ARRAY(arena, struct address_page_place, count);
    if (!places)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        if (!read_place(&head, i ? places[i - 1].end : 0, &places[i]))
            return damaged("the head", err);
        places[i].offset = table.size_bytes;
        table.size_bytes += places[i].stored_bytes;
    }
    table.pages = places;
    table.page_count = count;
    *out = table;
    return true;
}

bool address_table_offset_to_address(const struct address_table *table, uint64_t offset,
                                     uint64_t *address)
{
    struct elf_file file = {.segments = table->segments, .segment_count = table->segment_count};
    return elf_offset_to_address(&file, offset, address);
}

const struct address_page_place *address_table_find_page(const struct address_table *table,
                                                         uint64_t address)
{
    size_t low = 0, high = table->page_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->pages[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < table->page_count && table->pages[low].start <= address ? &table->pages[low]
                                                                         : NULL;
}

static bool read_strings(struct reader *in, struct bytes *out, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        size_t size = strnlen((const char *)in->at, reader_left(in));
        uint8_t nul;
        if (size > FRAME_MAX_NAME_BYTES || !reader_take(in, size, &out[i]) ||
            !reader_byte(in, &nul) || !bytes_is_utf8(out[i]))
            return false;
    }
    return true;
}

static bool read_differences(struct reader *in, uint32_t *out, uint32_t count, uint64_t bound)
{
    uint64_t value = 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t difference;
        if (!reader_zigzag(in, &difference) || (value += (uint64_t)difference) >= bound)
            return false;
        out[i] = (uint32_t)value;
    }
    return true;
}

static bool read_callers(struct reader *in, uint32_t *callers, uint8_t *depths, uint32_t count)
{
    for (uint32_t i = 0, distance; i < count; i++) {
        if (!reader_index(in, i + 1, &distance))
            return false;
        callers[i] = distance ? i - distance : NO_NODE;
        depths[i] = distance ? depths[i - distance] + 1 : 1;
        if (depths[i] > FRAME_MAX_DEPTH)
            return false;
    }
    return true;
}

static bool read_runs(struct reader *in, struct address_page *page, uint64_t end,
                      uint32_t node_count)
{
    uint64_t at = page->start, node = 0, value;
    for (uint32_t i = 0; i < page->run_count; i++) {
        if (!reader_varint(in, &value) || value > end - at)
            return false;
        page->ends[i] = at += value;
    }
    for (uint32_t i = 0; i < page->run_count; i++) {
        if (!reader_varint(in, &value) ||
            (value && (node += (uint64_t)zigzag_decode(value - 1)) >= node_count))
            return false;
        page->nodes[i] = value ? (uint32_t)node : NO_NODE;
    }
    return at == end;
}

bool address_page_open(struct arena *arena, const struct address_page_place *place,
                       struct bytes stored, struct address_page **out, struct err *err)
{
    if (stored.size != place->stored_bytes || hash_bytes(stored, 0) != place->checksum)
        return damaged("a page", err);
    struct address_page *page = ARENA_NEW(arena, struct address_page);
    uint8_t *plain = arena_alloc(arena, place->plain_bytes);
    if (!page || !plain)
        return arena_error(arena, err);
    struct reader in = reader_of((struct bytes){plain, place->plain_bytes});
    uint32_t strings, functions, nodes, most = MIN(place->plain_bytes, PAGE_MAX_ROWS);
    if (ZSTD_decompress(plain, place->plain_bytes, stored.data, stored.size) !=
            place->plain_bytes ||
        !reader_index(&in, most, &strings) || !reader_index(&in, most, &functions) ||
        !reader_index(&in, most, &nodes) || !reader_index(&in, most, &page->run_count))
        return damaged("a page", err);

    uint32_t *columns = ARENA_ARRAY(arena, uint32_t, 3 * functions + 4 * nodes + page->run_count);
    uint8_t *depths = ARENA_ARRAY(arena, uint8_t, nodes);
    page->strings = ARENA_ARRAY(arena, struct bytes, strings);
    page->ends = ARENA_ARRAY(arena, uint64_t, page->run_count);
    if (!columns || !depths || !page->strings || !page->ends)
        return arena_error(arena, err);
    page->start = place->start;
    page->names = columns;
    page->system_names = page->names + functions;
    page->start_lines = page->system_names + functions;
    page->functions = page->start_lines + functions;
    page->files = page->functions + nodes;
    page->lines = page->files + nodes;
    page->callers = page->lines + nodes;
    page->nodes = page->callers + nodes;
    uint64_t any = (uint64_t)UINT32_MAX + 1;
    if (!read_strings(&in, page->strings, strings) ||
        !read_differences(&in, page->names, functions, strings) ||
        !read_differences(&in, page->system_names, functions, strings) ||
        !read_differences(&in, page->start_lines, functions, any) ||
        !read_differences(&in, page->functions, nodes, functions) ||
        !read_differences(&in, page->files, nodes, strings) ||
        !read_differences(&in, page->lines, nodes, any) ||
        !read_callers(&in, page->callers, depths, nodes) ||
        !read_runs(&in, page, place->end, nodes))
        return damaged("a page", err);
    for (uint32_t i = 0; i < functions; i++)
        if (!page->strings[page->names[i]].size)
            return damaged("a page", err);
    *out = page;
    return true;
}

void address_page_lookup(const struct address_page *page, uint64_t address,
                         struct named_frames *out)
{
    size_t low = 0, high = page->run_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (page->ends[middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    out->count = 0;
    if (address < page->start || low == page->run_count)
        return;
    for (uint32_t node = page->nodes[low]; node != NO_NODE; node = page->callers[node]) {
        uint32_t function = page->functions[node];
        out->items[out->count++] = (struct named_frame){
            .function = page->strings[page->names[function]],
            .system_name = page->strings[page->system_names[function]],
            .file = page->strings[page->files[node]],
            .line = page->lines[node],
            .start_line = page->start_lines[function],
        };
    }
}

static bool enter_page(struct address_cursor *cursor, const struct address_page_place *place,
                       struct err *err)
{
    if (place == cursor->place)
        return true;
    cursor->place = NULL;
    arena_release(&cursor->pages);
    struct bytes stored =
        bytes_slice(cursor->whole, place->offset, place->offset + place->stored_bytes);
    if (!address_page_open(&cursor->pages, place, stored, &cursor->page, err))
        return false;
    cursor->place = place;
    return true;
}

bool address_cursor_lookup(struct address_cursor *cursor, uint64_t address,
                           struct named_frames *out, struct err *err)
{
    const struct address_page_place *place = address_table_find_page(cursor->table, address);
    out->count = 0;
    if (!place)
        return true;
    if (!enter_page(cursor, place, err))
        return false;
    address_page_lookup(cursor->page, address, out);
    return true;
}

bool address_table_verify(struct arena *arena, struct bytes whole, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct address_table table;
    if (!address_table_open(&scratch, whole, &table, err))
        return false;
    if (table.size_bytes != whole.size)
        return damaged("the end", err);
    struct address_cursor cursor = {&table, whole, arena_child(&scratch)};
    bool sound = true;
    for (size_t i = 0; i < table.page_count && sound; i++)
        sound = enter_page(&cursor, &table.pages[i], err);
    arena_release(&cursor.pages);
    return sound;
}
