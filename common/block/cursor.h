/* cursor.h: reads a dataset's chunks, holding one at a time and fetching ahead. */
#pragma once

#include "common/block/samples.h"

/* What the user of a cursor will ask of each chunk, so that it can fetch ahead. */
enum chunk_want {
    WANT_NOTHING,
    WANT_ROWS,
    WANT_SAMPLES
};

struct cursor {
    const struct dataset *dataset;
    const uint8_t *wants; /* By chunk; NULL wants every chunk's samples. */
    size_t ahead_bytes;   /* The most to fetch at once, of each kind of page. */
    struct page_window windows[CHUNK_PAGES];

    struct arena rankings_arena;
    struct ranking *rankings; /* By group, each read when it is first needed. */

    struct arena arena; /* Of the chunk that is open. */
    size_t chunk;
    const struct row *rows;
    uint32_t next_row;
    bool samples_open;
    struct sample_reader samples;
};

/* Its memory counts towards `arena`. A released cursor can be used again. */
void cursor_init(struct cursor *cursor, struct arena *arena, const struct dataset *dataset,
                 const uint8_t *wants, size_t ahead_bytes);
void cursor_release(struct cursor *cursor);
#define SCOPED_CURSOR __attribute__((cleanup(cursor_release)))

/* Opens a chunk, unless it is the open one, and sets cursor->rows. */
bool cursor_open(struct cursor *cursor, size_t chunk, struct err *err);

/* The samples of one of the open chunk's rows; cheapest when rows ascend. Ask for the same
 * `parts` throughout a chunk. */
bool cursor_samples(struct cursor *cursor, uint32_t row, unsigned parts, struct sample_space *space,
                    struct samples *out, struct err *err);

/* The samples of a sum whose page has been fetched. */
bool sum_samples(const struct dataset *dataset, const struct sum *sum, struct bytes page,
                 unsigned parts, struct sample_space *space, struct samples *out, struct err *err);
