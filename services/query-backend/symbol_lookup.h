/* symbol_lookup.h: where one unit gets its tenant's symbols. Places are cached by the tenant's
 * symbol generation, and tables, which never change, go through the page cache. */
#pragma once

#include "common/service/symbol_reader.h"
#include "services/query-backend/reads.h"

struct debuginfod;

/* What the units of a backend share. */
struct symbol_directory {
    struct metastore_client *metastore;
    struct page_cache *places;
    struct debuginfod *debuginfod; /* Optional. */
};

struct symbol_lookup {
    const struct symbol_directory *directory; /* NULL for none. */
    const char *tenant;
    uint64_t generation;
    struct reads *reads;
    struct key gone; /* What reads->missing_key points at, if a table was deleted meanwhile. */
};

/* False if there is nothing to look for, and then a unit does no more work than without symbols. */
static inline bool symbol_lookup_is_needed(const struct symbol_lookup *lookup)
{
    return lookup->directory && (lookup->generation || lookup->directory->debuginfod);
}

struct symbol_source symbol_lookup_source(struct symbol_lookup *lookup);
