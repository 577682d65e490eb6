/* symbol_reader.h: looks addresses up in one tenant's stored symbols, for one query or one merge.
 *
 * It asks for each build ID once, so all its answers agree, and it remembers them up to a limit:
 * datasets mostly repeat each other's addresses. One thread at a time. It stays usable after a
 * failure. */
#pragma once

#include "common/profile/symbols.h"
#include "common/service/symbol_records.h"

struct symbol_source {
    void *context;
    bool (*find)(void *context, struct arena *arena, const struct bytes *ids, size_t count,
                 struct symbol_place *out, struct err *err);
    /* The range is within the table. */
    bool (*read)(void *context, struct arena *arena, const struct symbol_place *place,
                 uint64_t offset, size_t size, uint8_t *out, struct err *err);
    /* Hears that a table could not be read, for a reason other than memory. It may change `err`.
     * If it returns true, the work goes on as if that binary had no symbols. */
    bool (*excuse)(void *context, struct arena *arena, struct bytes id,
                   const struct symbol_place *place, struct err *err);
};

struct symbol_binary {
    struct symbol_place place;
    bool is_asked;
    const struct address_table *table; /* NULL until it is opened. */
};

struct symbol_chain {
    uint32_t first; /* In the reader's `frames`, innermost first. */
    uint32_t count; /* 0 if the address has no name. */
};

struct symbol_reader {
    struct symbol_source source;
    struct arena arena;
    bool is_thorough; /* The owner's to set: see naming.h. */
    struct intern ids;
    VEC(struct symbol_binary) binaries;

    /* What can be read again. */
    struct arena memo;
    struct intern addresses;
    VEC(struct symbol_chain) chains;
    VEC(struct named_frame) frames;
    struct intern texts;
};

/* Its memory counts towards `arena`. It must not move. */
void symbol_reader_init(struct symbol_reader *reader, struct arena *arena,
                        struct symbol_source source);
void symbol_reader_release(struct symbol_reader *reader);
#define SCOPED_SYMBOL_READER __attribute__((cleanup(symbol_reader_release)))

/* Numbers a build ID. False when the arena refuses. */
bool symbol_reader_note(struct symbol_reader *reader, struct bytes id, uint32_t *binary) MUST_USE;

/* Finds the places of the binaries that were noted since the last call. */
bool symbol_reader_ask(struct symbol_reader *reader, struct err *err) MUST_USE;

/* Tells one table with lines from any other. 0 if the ID has none, or was never asked for. */
uint64_t symbol_reader_stamp(const struct symbol_reader *reader, struct bytes id);

struct symbol_wish {
    uint32_t binary;
    enum address_kind kind;
    uint64_t address;
    uint32_t item; /* The caller's. */
    struct symbol_chain chain;
};

/* Sets each wish's chain, which lasts until the next call, and reorders them. */
bool symbol_reader_look_up(struct symbol_reader *reader, struct symbol_wish *wishes, size_t count,
                           struct err *err) MUST_USE;
