/* cadence.h: how long each snapshot of one source stands for. The writer applies this to the
 * rows that it sees, for the sums; a scan applies it to all rows, for the truth. */
#pragma once

#include "common/block/dataset.h"

#define SNAPSHOT_MAX_WEIGHT_MS ((uint32_t)(SNAPSHOT_MAX_WEIGHT_NS / NS_PER_MS))

/* Zero is a source that has sent nothing yet. */
struct cadence {
    bool begun;
    uint32_t gap_ms; /* Before its latest time; 0 if that began a run. */
    int64_t latest_ms;
};

/* Takes a source's rows in time order. Rows of one millisecond share the gap before them. */
static inline void cadence_advance(struct cadence *cadence, const struct row *row)
{
    int64_t gap_ms = row->time_ns / NS_PER_MS - cadence->latest_ms;
    if (cadence->begun && gap_ms == 0)
        return;
    bool in_run = cadence->begun && gap_ms > 0 && gap_ms <= SNAPSHOT_MAX_WEIGHT_MS;
    *cadence = (struct cadence){true, in_run ? (uint32_t)gap_ms : 0, row->time_ns / NS_PER_MS};
}

/* Whether the latest row begins a run, and so weighs the gap after it if there is one. */
static inline bool cadence_awaits_next(const struct cadence *cadence, const struct row *row)
{
    return row->duration_ns <= 0 && cadence->gap_ms == 0;
}

/* The latest row's weight, as far as the rows so far tell. */
static inline uint32_t cadence_weight(const struct cadence *cadence, const struct row *row)
{
    if (row->duration_ns > 0)
        return (uint32_t)MIN(MAX(row->duration_ns / NS_PER_MS, 1), SNAPSHOT_MAX_WEIGHT_MS);
    return cadence->gap_ms ? cadence->gap_ms : SNAPSHOT_MAX_WEIGHT_MS;
}
