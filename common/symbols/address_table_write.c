#include "common/symbols/address_table_write.h"

#include <assert.h>
#include <zstd.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "common/base/intern.h"

/* A page is closed once it has any of these. */
#define PAGE_RUNS 8192
#define PAGE_NODES 16384
#define PAGE_TEXT_BYTES (192 * KIB)
#define ZSTD_LEVEL 9

/* Functions and nodes are rows of numbers, kept as the keys of a hash table. */
enum {
    FUNCTION_NAME,
    FUNCTION_SYSTEM_NAME,
    FUNCTION_START_LINE,
    FUNCTION_FIELDS
};
enum {
    NODE_FUNCTION,
    NODE_FILE,
    NODE_LINE,
    NODE_CALLER,
    NODE_FIELDS
};

struct run {
    uint64_t size;
    uint32_t node; /* Plus 1, and 0 for a gap. So is a node's caller. */
};

struct page {
    struct intern strings;
    struct intern functions;
    struct intern nodes;
    VEC(struct run) runs;
    size_t text_bytes;
    uint64_t start;
};

struct address_writer {
    struct arena *arena;
    struct arena page_arena;
    struct page page;
    uint64_t end;        /* Of the latest run. */
    struct intern names; /* Hashes of the functions that hold code. */
    VEC(struct address_page_place) places;
    struct buffer stored;
};

static void reset_page(struct address_writer *writer)
{
    struct arena *arena = &writer->page_arena;
    arena_release(arena);
    writer->page = (struct page){{.arena = arena}, {.arena = arena}, {.arena = arena}};
}

struct address_writer *address_writer_new(struct arena *arena)
{
    struct address_writer *writer = ARENA_NEW(arena, struct address_writer);
    if (!writer)
        return NULL;
    writer->arena = writer->names.arena = writer->stored.arena = arena;
    writer->page_arena = arena_child(arena);
    reset_page(writer);
    return writer;
}

void address_writer_release(struct address_writer **writer)
{
    if (*writer)
        arena_release(&(*writer)->page_arena);
}

static uint32_t field_of(const struct intern *rows, uint32_t row, size_t field)
{
    uint32_t value;
    memcpy(&value, intern_key(rows, row).data + field * sizeof value, sizeof value);
    return value;
}

static void put_differences(struct buffer *out, const struct intern *rows, size_t field)
{
    for (uint32_t i = 0; i < rows->keys.count; i++)
        buffer_zigzag(out,
                      (int64_t)field_of(rows, i, field) - (i ? field_of(rows, i - 1, field) : 0));
}

static void encode_page(const struct page *page, struct buffer *out)
{
    buffer_varint(out, page->strings.keys.count);
    buffer_varint(out, page->functions.keys.count);
    buffer_varint(out, page->nodes.keys.count);
    buffer_varint(out, page->runs.count);
    VEC_EACH(string, &page->strings.keys) {
        buffer_append(out, *string);
        buffer_byte(out, 0);
    }
    for (size_t field = 0; field < FUNCTION_FIELDS; field++)
        put_differences(out, &page->functions, field);
    for (size_t field = 0; field < NODE_CALLER; field++)
        put_differences(out, &page->nodes, field);
    for (uint32_t i = 0; i < page->nodes.keys.count; i++) {
        uint32_t caller = field_of(&page->nodes, i, NODE_CALLER);
        buffer_varint(out, caller ? i + 1 - caller : 0);
    }
    VEC_EACH(run, &page->runs)
        buffer_varint(out, run->size);
    int64_t previous = 0;
    VEC_EACH(run, &page->runs) {
        buffer_varint(out, run->node ? 1 + zigzag_encode(run->node - 1 - previous) : 0);
        previous = run->node ? run->node - 1 : previous;
    }
}

static bool close_page(struct address_writer *writer, struct err *err)
{
    if (!writer->page.runs.count)
        return true;
    struct buffer encoded = {.arena = &writer->page_arena}, *stored = &writer->stored;
    struct bytes plain;
    encode_page(&writer->page, &encoded);
    if (!buffer_finish(&encoded, &plain, err))
        return false;
    size_t room = ZSTD_compressBound(plain.size);
    if (!buffer_reserve(stored, room))
        return arena_error(writer->arena, err);
    uint8_t *at = stored->data + stored->size;
    size_t size = ZSTD_compress(at, room, plain.data, plain.size, ZSTD_LEVEL);
    if (ZSTD_isError(size))
        return err_set(err, ERR_LIMIT, "compressing a page: %s", ZSTD_getErrorName(size));
    stored->size += size;
    struct address_page_place place = {
        .start = writer->page.start,
        .end = writer->end,
        .stored_bytes = size,
        .plain_bytes = plain.size,
        .checksum = hash_bytes((struct bytes){at, size}, 0),
    };
    reset_page(writer);
    return VEC_PUSH(writer->arena, &writer->places, place) || arena_error(writer->arena, err);
}

static bool add_string(struct page *page, struct bytes text, uint32_t *id)
{
    size_t count = page->strings.keys.count;
    if (!intern_add(&page->strings, text, id))
        return false;
    page->text_bytes += *id == count ? text.size : 0;
    return true;
}

static bool add_node(struct page *page, const struct named_frame *frame, uint32_t *caller)
{
    uint32_t function[FUNCTION_FIELDS] = {[FUNCTION_START_LINE] = frame->start_line};
    uint32_t node[NODE_FIELDS] = {[NODE_LINE] = frame->line, [NODE_CALLER] = *caller};
    if (!add_string(page, frame->function, &function[FUNCTION_NAME]) ||
        !add_string(page, frame->system_name, &function[FUNCTION_SYSTEM_NAME]) ||
        !add_string(page, frame->file, &node[NODE_FILE]) ||
        !intern_add(&page->functions, INTERN_KEY(function), &node[NODE_FUNCTION]) ||
        !intern_add(&page->nodes, INTERN_KEY(node), caller))
        return false;
    ++*caller;
    return true;
}

static bool add_run(struct address_writer *writer, uint64_t size, uint32_t node)
{
    struct page *page = &writer->page;
    if (page->runs.count && page->runs.items[page->runs.count - 1].node == node) {
        page->runs.items[page->runs.count - 1].size += size;
        return true;
    }
    return !size || VEC_PUSH(&writer->page_arena, &page->runs, (struct run){size, node});
}

bool address_writer_add(struct address_writer *writer, uint64_t start, uint64_t end,
                        const struct named_frames *frames, struct err *err)
{
    assert(frames->count && writer->end <= start && start < end);
    struct page *page = &writer->page;
    if ((page->runs.count >= PAGE_RUNS || page->nodes.keys.count >= PAGE_NODES ||
         page->text_bytes >= PAGE_TEXT_BYTES) &&
        !close_page(writer, err))
        return false;
    if (!page->runs.count)
        page->start = writer->end = start;
    uint32_t node = 0, id;
    for (size_t i = frames->count; i-- > 0;)
        if (!add_node(page, &frames->items[i], &node))
            return arena_error(&writer->page_arena, err);
    if (!add_run(writer, start - writer->end, 0) || !add_run(writer, end - start, node))
        return arena_error(&writer->page_arena, err);
    writer->end = end;
    const struct named_frame *outer = &frames->items[frames->count - 1];
    uint64_t name = hash_bytes(outer->system_name.size ? outer->system_name : outer->function, 0);
    return intern_add(&writer->names, INTERN_KEY(name), &id) || arena_error(writer->arena, err);
}

static void encode_head(const struct address_writer *writer, const struct address_table *about,
                        struct buffer *out)
{
    buffer_sized(out, bytes_of(about->ids.gnu));
    buffer_sized(out, bytes_of(about->ids.go));
    buffer_sized(out, bytes_of(about->ids.htlhash));
    buffer_varint(out, about->machine);
    buffer_varint(out, about->sources);
    buffer_varint(out, writer->names.keys.count);
    buffer_varint(out, about->segment_count);
    for (size_t i = 0; i < about->segment_count; i++) {
        buffer_varint(out, about->segments[i].offset);
        buffer_varint(out, about->segments[i].address);
        buffer_varint(out, about->segments[i].file_bytes);
    }
    buffer_varint(out, writer->places.count);
    uint64_t previous = 0;
    VEC_EACH(place, &writer->places) {
        buffer_varint(out, place->start - previous);
        buffer_varint(out, place->end - place->start);
        buffer_varint(out, place->stored_bytes);
        buffer_varint(out, place->plain_bytes);
        buffer_u64(out, place->checksum);
        previous = place->end;
    }
}

bool address_writer_finish(struct address_writer *writer, const struct address_table *about,
                           struct bytes *out, struct err *err)
{
    if (!close_page(writer, err))
        return false;
    struct buffer encoded = {.arena = &writer->page_arena}, table = {.arena = writer->arena};
    struct bytes head;
    encode_head(writer, about, &encoded);
    if (!buffer_finish(&encoded, &head, err))
        return false;
    if (!buffer_reserve(&table, ADDRESS_TABLE_PREFIX_BYTES + head.size + writer->stored.size))
        return arena_error(writer->arena, err);
    buffer_text(&table, ADDRESS_TABLE_MAGIC);
    buffer_u32(&table, ADDRESS_TABLE_VERSION);
    buffer_u32(&table, ADDRESS_TABLE_PREFIX_BYTES + head.size);
    buffer_u64(&table, hash_bytes(head, hash_bytes(buffer_bytes(&table), 0)));
    buffer_append(&table, head);
    buffer_append(&table, buffer_bytes(&writer->stored));
    return buffer_finish(&table, out, err);
}
