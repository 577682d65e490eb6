/* scan.h: hands a query exactly the samples that it selects from some datasets, each once.
 *
 * A scan applies the time range, the selector and the deletions, counts equal identities once,
 * and takes a sum in place of rows wherever the query provably wants all of it. Duplicates are
 * only found among the datasets of one scan, so give it all of a service's datasets that overlap
 * in time. Its memory does not grow with the number of samples. */
#pragma once

#include "common/block/deletion.h"

/* What a query needs of each piece, besides its total. */
enum scan_needs {
    SCAN_SAMPLES = 1,    /* nodes and values. */
    SCAN_LABEL_SETS = 2, /* Those, and label_sets. */
    SCAN_VARIANTS = 4,   /* Those of SCAN_SAMPLES, and variants. Sums have none, so go unused. */
    SCAN_EXTRAS = 8,     /* Those of SCAN_SAMPLES, and extras. The same. */
    /* For the mean of snapshots: pieces carry weights. The scan must also be given the datasets
     * within SNAPSHOT_MAX_WEIGHT_NS of the range, to find each source's neighbours. */
    SCAN_WEIGHTS = 16,
};

struct scan_query {
    struct bytes type_id; /* Five parts. */
    struct time_range range;
    struct selector selector; /* Sees series, derived and sample labels; the series wins. */
    const struct deletion *deletions;
    size_t deletion_count;
    unsigned needs;
};

/* A row or a sum, cut down to the samples selected. Valid during the callback only. */
struct scan_piece {
    const struct dataset *dataset;
    const struct row *row; /* One of these two is NULL. */
    const struct sum *sum;
    uint32_t series; /* The row's, or the sum's first. */
    enum type_kind kind;
    int64_t total;

    size_t count;
    const uint32_t *nodes;             /* In any order; one may repeat. */
    const int64_t *values;             /* One may be zero. */
    const uint32_t *label_sets;        /* NULL when no sample has labels. */
    const uint32_t *variants;          /* From the node's first. See stack_table_variant(). */
    const struct sample_extra *extras; /* NULL when no sample has any. */

    /* With SCAN_WEIGHTS a row counts weight_ms times, and a sum has value times milliseconds in
     * `weighted`, beside `values`. Where a sum assumed a wrong weight for a row, the row comes
     * too, with the difference, which may be negative. Without sums, each weight is the true
     * one; the time it stands for begins at the row's if stated, and otherwise ends there. */
    int64_t weight_ms;
    const __int128 *weighted;
};

/* Every callback but `piece` is optional. One that returns false ends the scan with its error. */
struct scan_visitor {
    void *context;

    /* Whether the query can do without the series and the times of this sum's rows, as when they
     * all fall into one group and one step. NULL refuses every sum. */
    bool (*takes_sum)(void *context, const struct dataset *dataset, const struct sum *sum);

    /* Called around the pieces of each dataset that may have any. `scratch` is released after
     * `end`; it suits dataset_load_stacks() and an array of values by node. */
    bool (*begin)(void *context, const struct dataset *dataset, struct arena *scratch,
                  struct err *err);
    bool (*piece)(void *context, const struct scan_piece *piece, struct err *err);
    bool (*end)(void *context, const struct dataset *dataset, struct arena *scratch,
                struct err *err);

    /* Comes first for each dataset, and may add SCAN_VARIANTS to its needs. */
    bool (*refine)(void *context, const struct dataset *dataset, unsigned *needs, struct err *err);
};

struct scan_stats {
    uint64_t datasets;
    uint64_t rows; /* Handed over one by one. */
    uint64_t sums;
    uint64_t summed_rows; /* Those that the sums stood for. */
    uint64_t samples;
    uint64_t duplicates;
};

/* The datasets may be of several services. All memory is scratch that counts towards `arena`.
 * Adds to *stats. To cancel a scan, fail a callback or a source's read. */
bool scan_run(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
              const struct scan_query *query, const struct scan_visitor *visitor,
              struct scan_stats *stats, struct err *err);

/* A series, one of its types, and one of the label sets that its samples carry. */
struct scan_listing {
    const struct series *series;
    struct bytes type_id;
    enum type_kind kind;
    struct labels sample_labels;
};

typedef bool (*scan_lister)(void *context, const struct scan_listing *listing, struct err *err);

/* Lists the series that have a row in the range, without reading samples: each comes with every
 * label set that it carries anywhere in its dataset, less those deleted throughout the range. An
 * empty type_id means every type. The same listing may come many times, and is valid during the
 * call only. */
bool scan_labels(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
                 const struct scan_query *query, scan_lister lister, void *context,
                 struct err *err);
