/* samples.h: the sample columns of rows and of sums, written and read one row at a time.
 *
 * Stacks are stored as differences of node numbers, or by rank. A column's values are divided by
 * their common factor, and a column that then equals an earlier one, as CPU time equals the count
 * of samples, is not stored at all. Variants and extras have pages of their own, which a flame
 * graph never reads. */
#pragma once

#include "common/block/ranking.h"

/* One row's or one sum's samples. They are written in node order, and read so unless ranked. */
struct samples {
    size_t count;
    uint32_t *nodes;
    int64_t *values[MAX_COLUMNS];
    uint32_t *label_sets;            /* NULL stands for all zero, */
    uint32_t *variants;              /* here */
    struct sample_extra *extras;     /* and here. */
    __int128 *weighted[MAX_COLUMNS]; /* Sums of snapshots only. */
};

/* Which parts to read: a bit for each column, and these. */
enum {
    SAMPLES_ALL_COLUMNS = (1 << MAX_COLUMNS) - 1,
    SAMPLES_VARIANTS = 1 << MAX_COLUMNS,
    SAMPLES_EXTRAS = 2 << MAX_COLUMNS,
    SAMPLES_WEIGHTED = 4 << MAX_COLUMNS,
    SAMPLES_EVERYTHING = SAMPLES_ALL_COLUMNS | SAMPLES_VARIANTS | SAMPLES_EXTRAS, /* Of a row. */
};

/* Arrays that are reused from row to row. Start with {.arena = arena}. */
struct sample_space {
    struct arena *arena;
    size_t capacity;
    struct samples arrays;
};

/* Points `out` at room for `count` samples: nodes, label sets, and the `parts` named. What
 * the arrays held is lost. */
bool sample_space_take(struct sample_space *space, size_t count, unsigned parts,
                       struct samples *out) MUST_USE;

/* Copies sample `from` over sample `to`, in every array that is there. */
void samples_move(struct samples *samples, size_t to, size_t from);

/* Start with {.space.arena = arena}. */
struct sample_sorter {
    struct sample_space space;
    VEC(uint64_t) order;
};

/* Points a row's `samples` at a copy in node order, which lasts until the next call. */
bool samples_sort(struct sample_sorter *sorter, struct samples *samples) MUST_USE;

enum {
    SAMPLE_STREAMS = 4 + 2 * MAX_COLUMNS,
    EXTRA_STREAMS = 6
};

struct sample_writer {
    const struct ranking *ranking; /* If set, samples come with ranks for nodes and no variants. */
    struct page_builder samples;
    struct page_builder variants;
    struct page_builder extras;
    bool has_variants;
    bool has_extras;
    struct arena links_arena;
    struct intern links;
};

/* The writer must not move. Release it before `scratch`. */
void sample_writer_init(struct sample_writer *writer, struct arena *scratch);
void sample_writer_release(struct sample_writer *writer);

/* A refused allocation is reported by the seal. */
void sample_writer_add(struct sample_writer *writer, const struct samples *samples,
                       uint32_t column_count, int64_t time_ns);

/* Writes the pages from CHUNK_SAMPLES on into `arena`, and starts afresh. */
bool sample_writer_seal(struct sample_writer *writer, enum effort effort, struct arena *arena,
                        struct page pages[CHUNK_PAGES], struct err *err);

struct sample_reader {
    const struct dataset *dataset;
    const struct ranking *ranking; /* NULL for none. */
    uint32_t column_count;
    unsigned parts;
    struct reader samples[SAMPLE_STREAMS];
    struct reader variants;
    struct reader extras[EXTRA_STREAMS];
    bool has_variants;
    bool has_extras;
};

/* `pages` holds the bytes from CHUNK_SAMPLES on; those of parts not named may be left empty.
 * They, `arena` and the group's `ranking`, which sums lack, must last while the reader is used. */
bool sample_reader_open(struct sample_reader *reader, struct arena *arena,
                        const struct dataset *dataset, uint32_t group,
                        const struct ranking *ranking, unsigned parts,
                        const struct bytes pages[CHUNK_PAGES], struct err *err);

/* Reads the next row, which has `count` samples. Variants are not checked against their node. */
bool sample_reader_next(struct sample_reader *reader, uint32_t count, int64_t time_ns,
                        struct sample_space *space, struct samples *out, struct err *err);

bool sample_reader_skip(struct sample_reader *reader, uint32_t count, struct err *err);
