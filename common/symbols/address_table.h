/* address_table.h: reads the stored form of a binary's names: for each address, its functions,
 * files and lines. docs/address-table.md specifies the bytes. No I/O, and no ELF or DWARF.
 *
 * A table is a head and then pages. A page covers a run of addresses, inflates to about 100 KiB
 * and needs no other, so a large table can be read by ranges:
 *
 *     address_table_head_size()   from the first ADDRESS_TABLE_PREFIX_BYTES
 *     address_table_open()        from the head
 *     address_table_find_page()   for an address
 *     address_page_open()         from that page's bytes
 *     address_page_lookup()
 *
 * Calls fail with ERR_CORRUPT, ERR_UNIMPLEMENTED for a newer format, or the arena's error. What
 * they return lives in the arena, borrows nothing, and may be read by any thread. */
#pragma once

#include "common/symbols/build_id.h"
#include "common/symbols/frame.h"

#define ADDRESS_TABLE_MAGIC "FLARESYM"
#define ADDRESS_TABLE_VERSION 1
#define ADDRESS_TABLE_PREFIX_BYTES 24

/* What a table was made from. */
enum address_source {
    ADDRESS_SOURCE_EXPORTS = 1, /* .dynsym and PLT stubs, which a stripped file keeps. */
    ADDRESS_SOURCE_SYMBOLS = 2, /* .symtab or MiniDebugInfo. */
    ADDRESS_SOURCE_GO = 4,
    ADDRESS_SOURCE_DWARF = 8,
};

struct address_page_place {
    uint64_t start; /* Addresses [start, end). */
    uint64_t end;
    uint64_t offset; /* In the table. */
    uint32_t stored_bytes;
    uint32_t plain_bytes;
    uint64_t checksum;
};

struct address_table {
    struct build_ids ids;
    uint16_t machine; /* EM_ */
    uint32_t sources; /* Of enum address_source. */
    uint64_t function_count;
    uint64_t size_bytes;                /* Of the whole table. */
    const struct elf_segment *segments; /* Those that hold code. */
    size_t segment_count;
    const struct address_page_place *pages; /* By address. */
    size_t page_count;
};

struct address_page;

bool address_table_head_size(struct bytes prefix, size_t *size, struct err *err) MUST_USE;

/* `in` holds at least the head. */
bool address_table_open(struct arena *arena, struct bytes in, struct address_table *out,
                        struct err *err) MUST_USE;

/* Checks a whole table, every page included, with scratch memory from `arena`. */
bool address_table_verify(struct arena *arena, struct bytes whole, struct err *err) MUST_USE;

/* From an offset in the binary that ran, even if the table was made from its debug file. */
bool address_table_offset_to_address(const struct address_table *table, uint64_t offset,
                                     uint64_t *address);

/* NULL if the address has no name. */
const struct address_page_place *address_table_find_page(const struct address_table *table,
                                                         uint64_t address);

bool address_page_open(struct arena *arena, const struct address_page_place *place,
                       struct bytes stored, struct address_page **out, struct err *err) MUST_USE;

/* The texts are the page's. */
void address_page_lookup(const struct address_page *page, uint64_t address,
                         struct named_frames *out);

/* For a table that is in memory whole: keeps the latest page, so ask in order of address. Start
 * with {.table, .whole, .pages = arena_child(arena)}, and release `pages` at the end. */
struct address_cursor {
    const struct address_table *table;
    struct bytes whole;
    struct arena pages;
    const struct address_page_place *place;
    struct address_page *page;
};

/* The texts last until the next call. */
bool address_cursor_lookup(struct address_cursor *cursor, uint64_t address,
                           struct named_frames *out, struct err *err) MUST_USE;
