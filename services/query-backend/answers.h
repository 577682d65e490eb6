/* answers.h: one function for each family of answers. Each scans the query in `work`, and appends
 * the encoded answer to `out`. */
#pragma once

#include "services/query-backend/query.h"

/* KIND_TREE and KIND_STACKS. */
bool answer_stacks(struct query *query, struct arena *work, struct buffer *out, struct err *err)
    MUST_USE;

/* KIND_SERIES and KIND_EVENTS. */
bool answer_series(struct query *query, struct arena *work, struct buffer *out, struct err *err)
    MUST_USE;

/* KIND_PANEL. */
bool answer_panel(struct query *query, struct arena *work, struct buffer *out, struct err *err)
    MUST_USE;

/* KIND_LABEL_SETS and KIND_LABEL_NAMES. */
bool answer_labels(struct query *query, struct arena *work, struct buffer *out, struct err *err)
    MUST_USE;
