/* job.h: runs one compaction job: its sources become blocks of one tenant and one window each. */
#pragma once

#include <stdatomic.h>

#include "common/block/sums.h"
#include "common/bucket/bucket.h"
#include "proto/flarestack/metastore/v1/metastore.pb-c.h"

struct metastore_client;

struct job_setup {
    struct bucket *bucket;
    struct sum_options sums;
    const atomic_bool *abandoned;       /* Ends the job with ERR_CANCELED. */
    struct metastore_client *metastore; /* For tenants that have symbols. */
    bool plain;                         /* As in struct writer_options. */
};

struct job_result {
    Stored__Object **outputs; /* Already in the bucket. */
    size_t output_count;
    const char *damaged_key; /* After a failure: the source to blame, if there is one. */
};

/* What a worker with this much memory asks for at most, and reads whole. */
size_t job_input_bytes(size_t memory_bytes);

/* Stays within the limit of `arena`, where the result lives. */
bool job_run(struct arena *arena, const Meta__Job *job, const struct job_setup *setup,
             struct job_result *result, struct err *err);
