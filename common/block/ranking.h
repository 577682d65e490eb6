/* ranking.h: numbers a group's stacks by how often its rows have them, so that common ones take
 * few bits.
 *
 * Stacks fall into bands of like frequency, and a rank counts through the bands in turn. A
 * row's stacks lie at random within a band, so the gaps between them are geometric, and a Rice
 * code needs no table to come within a tenth of a bit of their entropy. */
#pragma once

#include "common/block/page.h"

#define RANKING_MAX_BANDS 16
#define RANK_NONE UINT32_MAX

struct ranking {
    uint32_t band_count;
    uint32_t starts[RANKING_MAX_BANDS + 1]; /* The first rank of each band, and the end. */
    uint32_t *nodes;                        /* By rank; only once it has been read. */
    uint32_t *variants;                     /* The same, counted from the node's first. */
};

/* Takes how often each of the dataset's variants is used, and leaves its rank there instead, or
 * RANK_NONE. Writes the page into `arena`. */
bool ranking_make(struct arena *arena, const struct dataset *dataset, const uint32_t *first_variant,
                  uint32_t *uses, struct ranking *out, struct page *page, struct err *err);

/* Variants are not checked against their node. */
bool ranking_read(struct arena *arena, const struct dataset *dataset, struct bytes page,
                  bool with_variants, struct ranking *out, struct err *err);

/* Where a page keeps its rows' ranks. */
struct rank_streams {
    struct reader *counts;
    struct reader *gaps;
};

/* Appends one row's ranks, which ascend and may repeat. */
void ranks_write(const struct ranking *ranking, const uint32_t *ranks, size_t count,
                 struct buffer *counts, struct buffer *gaps);

/* Reads one row's, which are `count`, or passes over them if `ranks` is NULL. */
bool ranks_read(const struct ranking *ranking, struct rank_streams streams, size_t count,
                uint32_t *ranks) MUST_USE;
