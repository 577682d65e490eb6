/* plan.h: which compaction job comes next. Pure functions of objects and the time.
 *
 *     segments --a minute, or many--> blocks of one tenant and one window, an hour or a day
 *     ten runs of one level in a window -------------------------------> one run
 *     a window that has closed and gone quiet -------------------------> one run
 *
 * A run is what one job wrote for one window. Work is judged service by service: one that lies
 * in a single run is settled, however many objects that is. A job takes whole objects, and
 * grows through the services that they share. A very large run is left as it is, so that no job
 * grows with its service. */
#pragma once

#include "common/base/clock.h"
#include "common/base/vec.h"

#define PLAN_NEVER INT64_MAX
#define PLAN_MAX_SEGMENTS 256
#define PLAN_MAX_BLOCKS 64
#define PLAN_TIER_RUNS 10
/* A job that merges so much of one service is final, as its output is many datasets already. */
#define PLAN_LAST_MERGE_BYTES (512 * MIB)
/* A final run of this size joins no other. The margin is for what that merge saves. */
#define PLAN_FULL_RUN_BYTES (PLAN_LAST_MERGE_BYTES / 4)
/* An object that has failed this often alone is no longer waited for. */
#define PLAN_HOPELESS_FAILURES 3
#define PLAN_SETTLING_BACKOFF_NS (100 * NS_PER_MS)
/* How far in the future a time that was noted earlier may lie, and still be waited from. */
#define PLAN_CLOCK_SLACK_NS (10 * NS_PER_SECOND)

struct plan_object {
    const char *key;
    uint64_t size_bytes;
    uint64_t entry_bytes; /* Of a segment: what its description adds to a job's. */
    int64_t sequence;     /* Of its oldest data. */
    int64_t arrived_ns;   /* Of its newest data. */
    bool busy;            /* In a running job. */

    uint32_t batch_limit; /* 0: none. 1: set aside, and tried alone. */
    uint32_t failures;
    int64_t failed_ns;

    /* Blocks only. */
    uint32_t level;
    uint64_t run;
    int64_t min_time_ns;
    int64_t max_time_ns;
    bool final;
    bool has_deleted; /* A deletion that is newer than the block touches it. */
    const uint64_t *services;
    size_t service_count;
};

/* While it lasts, every wait counts as over for the data that it covers. */
struct settling {
    int64_t sequence; /* Covers objects up to this one. 0 when nobody is settling. */
    int64_t started_ns;
};

struct plan_context {
    int64_t now_ns;
    int64_t segment_delay_ns;
    uint64_t max_input_bytes;
    uint64_t max_entry_bytes;
    struct settling settling;

    /* The tenant's, for plan_day(). */
    int64_t cutoff_ns;
    int64_t cutoff_moved_ns;
};

struct plan {
    VEC(const struct plan_object *) sources; /* Empty when nothing is due. */
    int64_t day_before_ns;
    bool final;
    /* Without sources: when to ask again, if the objects stay as they are. */
    int64_t next_due_ns;
};

struct day_plan {
    VEC(struct plan) jobs; /* No two share a source. */
    /* Without jobs: when to ask again, if the objects stay as they are. */
    int64_t next_due_ns;
};

/* `segments` are in order of arrival. These fail only when the arena refuses. */
bool plan_segments(struct arena *arena, const struct plan_context *context,
                   const struct plan_object *segments, size_t count, struct plan *out) MUST_USE;

/* `blocks` are all that one tenant has in one UTC day. Those that it takes become busy. */
bool plan_day(struct arena *arena, const struct plan_context *context, struct plan_object *blocks,
              size_t count, size_t most_jobs, struct day_plan *out) MUST_USE;
