/* otlp_tables.h: builds the dictionary of one OTLP request from a batch. Private to otlp_write.c.
 *
 * Each call gives an entry's index, and adds the entry and what it refers to if they are new. A
 * refused allocation is remembered, so the writer checks once, with otlp_tables_failed(). */
#pragma once

#include "common/formats/otlp_schema.h"
#include "common/profile/batch.h"

struct otlp_tables {
    struct arena *arena;
    const struct batch *batch;
    bool failed;

    /* By the dictionary's field: the entries, encoded as that field. */
    struct buffer encoded[OTLP_TABLE_END];
    struct intern entries[OTLP_TABLE_END];
    struct buffer drafts[OTLP_TABLE_END];

    /* Indices by the batch's numbers; 0 until they are known. */
    uint32_t *strings;
    uint32_t *locations; /* Of frames that have nothing inlined into them. */
    uint32_t *stacks;
};

/* False when the arena refuses. */
bool otlp_tables_init(struct otlp_tables *tables, struct arena *arena, const struct batch *batch)
    MUST_USE;
bool otlp_tables_failed(const struct otlp_tables *tables);

uint32_t otlp_tables_string(struct otlp_tables *tables, struct bytes text);
uint32_t otlp_tables_stack(struct otlp_tables *tables, uint32_t node);
uint32_t otlp_tables_link(struct otlp_tables *tables, const struct sample_extra *extra);
uint32_t otlp_tables_attribute(struct otlp_tables *tables, const struct label *label);
uint32_t otlp_tables_number(struct otlp_tables *tables, struct bytes key, int64_t value);
