/* scanned.h: one dataset as a scan sees it. The parts of a scan share this; nothing else does. */
#pragma once

#include "common/block/scan.h"

/* A row that is not to be taken as it is stored. */
struct mark {
    uint32_t chunk;
    uint32_t row;
    uint32_t series;
    bool duplicate;
    uint32_t weight_ms; /* Its true one. */
};

struct scanned {
    struct dataset dataset;
    int *columns; /* By group: where the query's type is, or -1. */
    struct sieve sieve;
    struct erasures erasures;
    VEC(struct mark) marks; /* By chunk, then row. */
};

/* Opens a dataset and applies the query's selector and deletions to its labels. */
bool scanned_open(struct arena *arena, const struct dataset_ref *ref,
                  const struct scan_query *query, struct scanned *out, struct err *err);

bool ref_has_type(const struct dataset_ref *ref, struct bytes type_id);

/* The rows that the query has to know of: for weights, those around its range too. */
struct time_range scan_horizon(const struct scan_query *query);

/* Fills the marks of one service's datasets from their rows. Of equal duplicates, the one in the
 * dataset with the most sums is kept. */
bool scanned_mark(struct arena *arena, struct scanned *datasets, size_t count,
                  const struct scan_query *query, struct scan_stats *stats, struct err *err);

/* Which sums and chunks to read. Both arrays live in `arena`. */
struct scan_plan {
    bool *sums;
    uint8_t *chunks; /* enum chunk_want */
    bool any;
};

bool scanned_plan(struct arena *arena, const struct scanned *scanned,
                  const struct scan_query *query, const struct scan_visitor *visitor,
                  struct scan_plan *plan, struct err *err);

/* Tells which series the planned sums stand for, one hour after another. */
struct coverage {
    int64_t *until_hour; /* By series: sums stand for its rows of earlier hours than this. */
    size_t next_sum;
};

bool coverage_init(struct coverage *coverage, struct arena *arena, const struct dataset *dataset);
void coverage_advance(struct coverage *coverage, const struct dataset *dataset, const bool *sums,
                      int64_t hour);

static inline bool coverage_holds(const struct coverage *coverage, uint32_t series, int64_t hour)
{
    return hour < coverage->until_hour[series];
}
