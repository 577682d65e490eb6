/* series.h: the methods that give values over time. */
#pragma once

#include "services/query-frontend/pyroscope/call.h"

bool series_select(struct call *call, const Querier__V1__SelectSeriesRequest *request,
                   struct buffer *out, struct err *err) MUST_USE;
bool series_heatmap(struct call *call, const Querier__V1__SelectHeatmapRequest *request,
                    struct buffer *out, struct err *err) MUST_USE;

/* The answer of series_select(), before its limit. Point k of the grid has the time
 * grid->origin_ns + k * grid->step_ns. */
bool series_read(struct call *call, const Querier__V1__SelectSeriesRequest *request,
                 struct series_options *grid, struct series_result *out, struct err *err) MUST_USE;
