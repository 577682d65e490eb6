/* pprof_index.h: where the entries of a pprof file lie, found in one pass that looks inside none
 * of them but for their IDs. For the pprof reader and its `revalue` hook. */
#pragma once

#include "common/base/vec.h"
#include "common/formats/wire.h"

struct pprof_span {
    uint32_t offset;
    uint32_t size;
};

typedef VEC(struct pprof_span) pprof_spans;

/* Entries that refer to each other by ID. Nearly every writer numbers them 1, 2, 3, ... */
struct pprof_table {
    pprof_spans entries;
    uint64_t *ids;   /* By position. NULL when each is its position plus one. */
    uint32_t *slots; /* A hash table of positions plus one, beside `ids`. */
    size_t slot_count;
};

struct pprof_index {
    struct bytes file;
    pprof_spans sample_types;
    pprof_spans samples;
    pprof_spans strings;
    struct pprof_table mappings;
    struct pprof_table locations;
    struct pprof_table functions;
    struct bytes period_type;
    int64_t time_ns;
    int64_t duration_ns;
    int64_t period;
    size_t sample_bytes;
    uint64_t last_header_string; /* The highest that a field of no further use refers to. */
};

/* Refuses a file with no string table, or with IDs that are 0 or repeated. */
bool pprof_index_build(struct arena *arena, struct bytes file, struct pprof_index *out,
                       struct err *err) MUST_USE;

static inline struct bytes pprof_entry(const struct pprof_index *index, struct pprof_span span)
{
    return (struct bytes){index->file.data + span.offset, span.size};
}

size_t pprof_table_search(const struct pprof_table *table, uint64_t id);

/* The position of the entry with that ID. There is none if it is not below entries.count. */
static inline size_t pprof_table_find(const struct pprof_table *table, uint64_t id)
{
    return LIKELY(!table->ids) ? id - 1 : pprof_table_search(table, id);
}
