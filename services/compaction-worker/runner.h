/* runner.h: a thread that asks the metastore for work and does it, one job at a time, while a
 * second thread keeps the job's lease. */
#pragma once

#include "common/service/metastore_client.h"
#include "services/compaction-worker/job.h"

struct runner_config {
    struct peers *metastore;
    struct bucket *bucket;
    struct sum_options sums;
    bool plain; /* As in struct writer_options. */
    struct budget *budget;
    size_t memory_bytes; /* This runner's part of it. */
};

struct runner;

bool runner_start(const struct runner_config *config, struct runner **out, struct err *err);

/* Gives the running job back and takes no other. Does not block. */
void runner_drain(struct runner *runner);

/* Whether its latest poll was answered. */
bool runner_is_connected(struct runner *runner, struct err *why);

/* Drains and waits. Takes NULL too. */
void runner_free(struct runner *runner);
