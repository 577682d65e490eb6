/* The input is tried as a table's head and as a page's contents, with the checksums made right. */
#include <zstd.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "common/symbols/address_table.h"
#include "tests/fuzz/frames_check.h"

#define PAGE_ADDRESSES 16

static void try_head(struct arena *arena, struct bytes head)
{
    struct buffer whole = {.arena = arena};
    buffer_text(&whole, ADDRESS_TABLE_MAGIC);
    buffer_u32(&whole, ADDRESS_TABLE_VERSION);
    buffer_u32(&whole, ADDRESS_TABLE_PREFIX_BYTES + head.size);
    buffer_u64(&whole, hash_bytes(head, hash_bytes(buffer_bytes(&whole), 0)));
    buffer_append(&whole, head);
    struct address_table table;
    struct err err;
    uint64_t address;
    if (!address_table_open(arena, buffer_bytes(&whole), &table, &err))
        return;
    address_table_offset_to_address(&table, 4096, &address);
    for (size_t i = 0; i < table.page_count; i++)
        assert(address_table_find_page(&table, table.pages[i].end - 1) == &table.pages[i]);
    assert(address_table_verify(arena, buffer_bytes(&whole), &err) == !table.page_count);
}

static void try_page(struct arena *arena, struct bytes plain)
{
    size_t room = ZSTD_compressBound(plain.size);
    uint8_t *packed = arena_alloc(arena, room);
    assert(packed);
    struct bytes stored = {packed, ZSTD_compress(packed, room, plain.data, plain.size, 1)};
    struct address_page_place place = {1,           1 + PAGE_ADDRESSES, 0,
                                       stored.size, plain.size,         hash_bytes(stored, 0)};
    struct address_page *page;
    struct named_frames frames;
    struct err err;
    if (!address_page_open(arena, &place, stored, &page, &err))
        return;
    for (uint64_t address = 0; address <= place.end; address++) {
        address_page_lookup(page, address, &frames);
        check_frames(&frames);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    try_head(&arena, (struct bytes){data, size});
    try_page(&arena, (struct bytes){data, size});
    return 0;
}
