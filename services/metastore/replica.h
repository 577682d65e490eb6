/* replica.h: one metastore, put together, without its routes. */
#pragma once

#include "services/metastore/keeper.h"
#include "services/metastore/scheduler.h"
#include "services/metastore/succession.h"

struct replica {
    struct core core;
    uint16_t slot;
    struct consensus_config raft;
    struct keeper *keeper;
    struct scheduler *scheduler;
    struct succession *succession; /* NULL for a lone replica. */
    atomic_bool assembled;
};

/* Zero it, then fill in the core's config, budget, bucket and overrides, and with several
 * replicas raft's `listen` and `peers`. Close it also if this fails. */
bool replica_open(struct replica *self, const char *data_dir, uint16_t slot, struct err *err)
    MUST_USE;

/* Starts no more background work, and answers the workers that wait. Does not block. */
void replica_drain(struct replica *self);
void replica_close(struct replica *self);

/* Never waits. */
bool replica_ready(struct replica *self, struct err *why);
