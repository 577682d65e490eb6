#include "common/block/page.h"

#include "common/base/hash.h"
#include "common/block/codec.h"

#define CHECKSUM_BYTES sizeof(uint64_t)

/* A bucket's round trip costs more than reading this much in vain. */
#define GAP_BYTES (128 * KIB)

void dataset_describe_damage(const struct dataset *dataset, const char *what, struct err *err)
{
    err_format(err, ERR_CORRUPT, "object %s is corrupt: %s; check it with flarestack admin verify",
               dataset->source.key ? dataset->source.key : "in memory", what);
}

void page_builder_init(struct page_builder *builder, struct arena *scratch)
{
    *builder = (struct page_builder){0};
    for (size_t i = 0; i < PAGE_MAX_STREAMS; i++)
        builder->streams[i].arena = scratch;
}

/* Compresses a stream in place where that pays, and appends its entry to the page's header. */
static uint8_t *pack_stream(struct buffer *stream, enum effort effort, bool unrepetitive,
                            uint8_t *spare, uint8_t *header)
{
    size_t stored = codec_compress(buffer_bytes(stream), effort, unrepetitive, spare,
                                   stream->size - stream->size / 32);
    *header++ = stored ? CODEC_ZSTD : CODEC_RAW;
    header = varint_put(header, stream->size);
    if (!stored)
        return header;
    memcpy(stream->data, spare, stored);
    stream->size = stored;
    return varint_put(header, stored);
}

bool page_seal(struct page_builder *builder, enum effort effort, struct arena *arena,
               struct page *out, struct err *err)
{
    size_t count = 0;
    size_t largest = 0;
    for (size_t i = 0; i < PAGE_MAX_STREAMS; i++) {
        if (builder->streams[i].failed)
            return arena_error(builder->streams[i].arena, err);
        if (builder->streams[i].size)
            count = i + 1;
        largest = MAX(largest, builder->streams[i].size);
    }
    *out = (struct page){0};
    if (count == 0)
        return true;

    SCOPED_ARENA struct arena scratch = arena_child(builder->streams[0].arena);
    uint8_t *spare = arena_alloc(&scratch, largest);
    if (!spare)
        return arena_error(&scratch, err);
    uint8_t header[1 + PAGE_MAX_STREAMS * (1 + 2 * VARINT_MAX_BYTES)];
    uint8_t *header_end = varint_put(header, count);
    size_t size = CHECKSUM_BYTES;
    for (size_t i = 0; i < count; i++) {
        header_end = pack_stream(&builder->streams[i], effort, builder->unrepetitive >> i & 1,
                                 spare, header_end);
        size += builder->streams[i].size;
    }
    size += (size_t)(header_end - header);

    struct buffer page = {.arena = arena, .data = arena_alloc(arena, size), .capacity = size};
    if (!page.data)
        return arena_error(arena, err);
    buffer_append(&page, (struct bytes){header, (size_t)(header_end - header)});
    for (size_t i = 0; i < count; i++) {
        buffer_append(&page, buffer_bytes(&builder->streams[i]));
        builder->streams[i].size = 0;
    }
    buffer_u64(&page, hash_bytes(buffer_bytes(&page), 0));
    *out = (struct page){.size = size, .data = page.data};
    return true;
}

struct stream_entry {
    uint8_t codec;
    uint64_t size;
    uint64_t stored_size;
};

static bool read_entry(struct reader *r, struct stream_entry *entry)
{
    if (!reader_byte(r, &entry->codec) || !reader_varint(r, &entry->size))
        return false;
    entry->stored_size = entry->size;
    return entry->codec == CODEC_RAW || reader_varint(r, &entry->stored_size);
}

static bool unpack_stream(struct arena *arena, const struct dataset *dataset,
                          const struct stream_entry *entry, struct bytes stored, struct reader *out,
                          struct err *err)
{
    if (entry->codec == CODEC_RAW) {
        *out = reader_of(stored);
        return true;
    }
    if (entry->codec != CODEC_ZSTD)
        return err_set(err, ERR_UNIMPLEMENTED, "object %s uses codec %u; upgrade Flarestack",
                       dataset->source.key, entry->codec);
    uint8_t *data = arena_alloc(arena, entry->size);
    if (!data)
        return arena_error(arena, err);
    enum err_code code = codec_decompress(stored, data, entry->size);
    if (code == ERR_CORRUPT)
        return dataset_damaged(dataset, "a stream does not decompress", err);
    if (code != ERR_NONE)
        return err_set(err, code, "no memory for a decompressor");
    *out = reader_of((struct bytes){data, entry->size});
    return true;
}

bool page_open(struct arena *arena, const struct dataset *dataset, struct bytes page,
               unsigned wanted, struct reader *streams, size_t count, struct err *err)
{
    memset(streams, 0, count * sizeof *streams);
    if (page.size == 0)
        return true;
    struct bytes body = bytes_slice(page, 0, page.size - MIN(page.size, CHECKSUM_BYTES));
    struct reader tail = reader_of(bytes_slice(page, body.size, page.size));
    uint64_t checksum;
    if (!reader_u64(&tail, &checksum))
        return dataset_damaged(dataset, "a page is too short", err);
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    if (checksum != hash_bytes(body, 0))
        return dataset_damaged(dataset, "a page fails its checksum", err);
#endif

    struct reader r = reader_of(body);
    struct stream_entry entries[PAGE_MAX_STREAMS];
    uint64_t stored_count;
    if (!reader_varint(&r, &stored_count))
        return dataset_damaged(dataset, "a page has no header", err);
    for (uint64_t i = 0; i < stored_count; i++) {
        struct stream_entry unknown;
        if (!read_entry(&r, i < count ? &entries[i] : &unknown))
            return dataset_damaged(dataset, "a page's header is cut short", err);
    }
    for (size_t i = 0; i < count && i < stored_count; i++) {
        struct bytes stored;
        if (!reader_take(&r, entries[i].stored_size, &stored))
            return dataset_damaged(dataset, "a stream runs past its page", err);
        if (wanted >> i & 1 &&
            !unpack_stream(arena, dataset, &entries[i], stored, &streams[i], err))
            return false;
    }
    return true;
}

void page_window_release(struct page_window *window)
{
    arena_release(&window->arena);
    window->bytes = (struct bytes){0};
}

bool page_is_at_hand(const struct page_window *window, struct page page)
{
    return page.data || page.size == 0 ||
           (page.offset >= window->offset &&
            page.offset + page.size <= window->offset + window->bytes.size);
}

bool page_fetch(struct page_window *window, const struct dataset *dataset, struct page page,
                uint64_t until, struct bytes *out, struct err *err)
{
    if (page.data || page.size == 0) {
        *out = (struct bytes){page.data, page.size};
        return true;
    }
    uint64_t end = page.offset + page.size;
    if (!page_is_at_hand(window, page)) {
        page_window_release(window);
        const struct object_source *source = &dataset->source;
        struct bytes bytes;
        if (!source->read(source->context, &window->arena, dataset->pages_offset + page.offset,
                          MAX(until, end) - page.offset, &bytes, err))
            return false;
        window->offset = page.offset;
        window->bytes = bytes;
    }
    *out = bytes_slice(window->bytes, page.offset - window->offset, end - window->offset);
    return true;
}

bool page_read_along(struct page first, struct page next, uint64_t limit_bytes, uint64_t *until)
{
    if (next.size == 0)
        return true;
    *until = MAX(*until, first.offset + first.size);
    uint64_t end = next.offset + next.size;
    if (next.offset < *until || next.offset - *until > GAP_BYTES ||
        end - first.offset > limit_bytes)
        return false;
    *until = end;
    return true;
}
