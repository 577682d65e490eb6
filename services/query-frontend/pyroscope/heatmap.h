/* heatmap.h: counts profiles or spans by time and value. No I/O.
 *
 * A slot is the time start + k * step that an event's time rounds up to. Its cells divide the
 * values of all series evenly. Only slots that hold something are written. */
#pragma once

#include "services/query-frontend/engine/engine.h"

#define HEATMAP_CELLS 20

struct heatmap_options {
    int64_t start_ms; /* Every event is later than start - step. */
    int64_t step_ms;
    size_t limit;   /* Keeps the series with the most events. 0 keeps all. */
    bool exemplars; /* The largest event of each cell. */
    struct text_list group_by;
    struct bytes type_id;
};

/* Appends a querier.v1.SelectHeatmapResponse, and takes scratch memory from its arena. */
bool heatmap_put(struct buffer *out, const struct event_result *events,
                 const struct heatmap_options *options, struct err *err) MUST_USE;
