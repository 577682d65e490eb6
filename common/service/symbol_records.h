/* symbol_records.h: the metastore's list of a tenant's symbols, as other services see it.
 * proto/flarestack/metastore/v1/symbols.proto says what the calls mean. */
#pragma once

#include "common/service/metastore_client.h"
#include "common/service/symbol_blob.h"
#include "common/symbols/address_table.h"
#include "proto/flarestack/metastore/v1/symbols.pb-c.h"

#define SYMBOLS_KIND "symbols"
#define SYMBOL_UPLOADS_KIND "symbol-uploads"
#define SYMBOL_ID_MAX_BYTES 128

METASTORE_METHOD(find_symbols, FindSymbols)
METASTORE_METHOD(put_symbols, PutSymbols)
METASTORE_METHOD(delete_symbols, DeleteSymbols)

struct symbol_id {
    char text[SYMBOL_ID_MAX_BYTES + 1];
};

/* The one spelling of a build ID: hexadecimal ones are in lower case. False if it is empty, too
 * long or not printable ASCII without spaces, in which case nothing is stored under it. */
bool symbol_id_of(struct bytes text, struct symbol_id *out) MUST_USE;

enum symbol_detail {
    DETAIL_EXPORTS,
    DETAIL_FUNCTIONS,
    DETAIL_LINES,
};

static inline enum symbol_detail symbol_detail_of(uint32_t sources)
{
    return sources & (ADDRESS_SOURCE_DWARF | ADDRESS_SOURCE_GO) ? DETAIL_LINES
           : sources & ADDRESS_SOURCE_SYMBOLS                   ? DETAIL_FUNCTIONS
                                                                : DETAIL_EXPORTS;
}

/* Where a binary's table is. Plain bytes, so that it can be cached. */
struct symbol_place {
    struct blob_name blob; /* Empty if it has no symbols. */
    bool has_lines;
    uint64_t size_bytes;
};

/* Fills a place for each of `ids`, which may be any text. */
bool symbol_records_find(struct metastore_client *metastore, struct arena *arena,
                         const char *tenant, const struct bytes *ids, size_t count,
                         int64_t deadline_ns, struct symbol_place *out, struct err *err) MUST_USE;
