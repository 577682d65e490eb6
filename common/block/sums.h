/* sums.h: adds rows up by node ahead of time, so that a long query costs distinct stacks and not
 * profiles. Sums are derived: a dataset answers the same without them.
 *
 * A release is the series that differ only in instance labels. For each group of types there may
 * be sums for each release and for all series, by hour and for the whole dataset; and for the
 * whole dataset also for each series, and for each release with its sample labels kept apart.
 * One is kept only where it is enough smaller than what a query would read in its place. */
#pragma once

#include "common/block/page.h"

struct sum_options {
    const struct bytes *instance_labels;
    size_t instance_label_count;
};

/* Fills dataset->sums from its chunks, whose pages are in memory. They live in `arena`. */
bool sums_build(struct arena *arena, struct dataset *dataset, const struct sum_options *options,
                enum effort effort, struct err *err);
