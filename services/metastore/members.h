/* members.h: who takes part in Raft, and under which ID.
 *
 * A replica that forgot its votes and entries must never answer under its old ID, so each empty
 * data directory draws a new one. Replicas learn each other's from Member files in the bucket:
 *
 *     empty disk -> publishes its ID -+- all are new: the lowest --raft-id founds -+-> votes
 *                                     '- the leader removes the old ID, adds the --'
 *                                        new one without a vote and lets it catch up
 *
 * It opens its Raft port only once a file names it. A lone replica uses no file. */
#pragma once

#include "common/bucket/bucket.h"
#include "services/metastore/consensus.h"
#include "services/metastore/disk.h"

/* A reading that is further than this from the leader's pauses retention. */
#define CLOCK_TOLERANCE_NS NS_PER_MINUTE

struct members;

/* All of it outlives the members. */
struct members_config {
    uint16_t slot;
    const struct consensus_config *raft; /* Its peers are sorted by slot. */
    struct consensus *consensus;
    struct bucket *bucket;
    struct disk *disk;
};

/* Starts the consensus: now if this replica has taken part before or is alone, otherwise once
 * it has been admitted. */
bool members_start(const struct members_config *config, struct members **out, struct err *err)
    MUST_USE;
void members_stop(struct members *self);
void members_free(struct members *self);

/* There is news from the consensus. */
void members_wake(struct members *self);

/* For the leader. Succeeds if a majority of the replicas answer, and all that do agree with its
 * clock. Otherwise fails with ERR_PRECONDITION, naming the replica. */
bool members_check_clocks(struct members *self, struct err *err) MUST_USE;
