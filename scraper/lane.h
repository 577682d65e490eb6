/* lane.h: a thread that converts scrapes, and gathers them in one batch for each tenant. The
 * replicas of a service have the same symbols, which a batch holds and sends once. */
#pragma once

#include "common/collect/export.h"
#include "common/net/loop.h"
#include "scraper/convert.h"

struct lane;

/* In the caller's memory. It and all that it points at belong to the lane until `done`. */
struct lane_work {
    struct conversion conversion; /* But for its labels. */
    struct bytes packed_labels;
    const char *tenant;
    struct history *history;
    void (*done)(void *work); /* On the loop's thread. */

    bool failed;
    struct err err;

    struct lane *lane;
    struct pool_task task;
};

/* NULL when out of memory. */
struct lane *lane_new(struct loop *loop, struct exporter *exporter, struct budget *budget);

/* Finishes its work, and hands over what it has gathered. Not on the loop's thread. */
void lane_free(struct lane *lane);

/* Work is done in order. */
void lane_submit(struct lane *lane, struct lane_work *work);
