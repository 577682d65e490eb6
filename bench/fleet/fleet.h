/* fleet.h: the objects that a large fleet makes, as descriptions without bytes.
 * docs/capacity.md explains the numbers. */
#pragma once

#include "tests/unit/support/index_rig.h"

#define FLEET_TENANT "fleet"
#define FLEET_FLUSH_NS (250 * NS_PER_MS)

struct fleet {
    struct index_rig *rig;
    double profiles_per_second;
    size_t service_count;
    size_t writer_count;
    char **services;
    uint64_t draws;
};

struct outputs {
    Stored__Object **items;
    size_t count;
    size_t capacity;
};

/* Ends the program unless `succeeded`. */
void must(bool succeeded, const char *what);

struct fleet fleet_of(struct arena *arena, struct index_rig *rig, int64_t cores,
                      int64_t cores_per_service);

/* These three allocate from the rig's arena. */

/* What one segment-writer has gathered since its last flush. */
Stored__Object *fleet_segment(struct fleet *fleet, size_t writer);
/* What a worker makes of a job. */
struct outputs fleet_merge(struct fleet *fleet, const Meta__Job *job);
/* Adds a window of the past, fully compacted, to the index. */
void fleet_add_window(struct fleet *fleet, int64_t from_ns, int64_t width_ns);

/* How long a worker needs for a job. */
int64_t fleet_job_ns(const Meta__Job *job);
