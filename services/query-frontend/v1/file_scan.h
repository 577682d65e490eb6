/* file_scan.h: goes through the samples of a batch that a selection accepts. */
#pragma once

#include "common/profile/batch.h"
#include "services/query-frontend/engine/engine.h"

struct scanned_sample {
    struct labels labels;   /* Series, derived and sample labels. */
    const uint32_t *frames; /* Leaf first, without the hidden ones. */
    size_t frame_count;
    int64_t value; /* Not 0. */
};

/* Returns false when the scan's arena refuses. */
typedef bool (*sample_visitor)(void *context, const struct scanned_sample *sample);

/* Whether the type has that ID. An empty ID stands for any. */
bool file_type_is(const struct profile_type *type, struct bytes id);

/* The range and the profile IDs of the selection are not looked at. Its span and trace IDs are
 * sorted. Labels live in `arena`. */
bool file_scan(struct arena *arena, const struct batch *batch, const struct selection *selection,
               sample_visitor visit, void *context, struct err *err) MUST_USE;
