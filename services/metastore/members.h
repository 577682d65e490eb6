/* members.h: who takes part in Raft, and under which ID.
 *
 * A replica that forgot its votes and entries must never answer under its old ID, so each empty
 * data directory draws a new one. Replicas learn each other's from Member files in the bucket:
 *
 *     empty disk -> publishes its ID -+- all are new: the lowest --raft-id founds -+-> votes
 *                                     '- the leader removes the old ID, adds the --'
 *                                        new one without a vote and lets it catch up
 *
 * It opens its Raft port only once a file names it. A lone replica uses no file.
 *
 * The leader admits those in its --raft-peers, as amended by the seats of roster.h. An operator's
 * command writes a seat, and with --raft-auto-join so does a newcomer.
 *
 * After a lost quorum one replica drops its log and founds the next generation, alone. Any other
 * that sees this drops its log too, and joins as if its disk were empty. Each looks whenever
 * it lacks a leader or, as the leader, a follower, and before a rebuild. */
#pragma once

#include "common/bucket/bucket.h"
#include "services/metastore/consensus.h"
#include "services/metastore/disk.h"
#include "services/metastore/roster.h"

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

/* For the leader: how many replicas should vote. */
size_t members_wanted(struct members *self);

/* Whether it knows why this replica takes no part. Never waits for the bucket. */
bool members_absence(struct members *self, struct err *why);

/* For the leader. Fails with ERR_PRECONDITION while a member runs a build of an older revision. */
bool members_check_upgraded(struct members *self, struct err *err) MUST_USE;

/* Fails if a later generation has the bucket, which this replica must then not claim. */
bool members_check_generation(struct members *self, struct err *err) MUST_USE;

/* For the leader. Has a replica added, or with a NULL address removed. It may be repeated until
 * *done; till then `why` says what it waits for. */
bool members_seat(struct members *self, uint16_t slot, const char *address, bool *done,
                  struct err *why) MUST_USE;

/* Founds the next generation, unless there is a leader. The process starts again in a moment. */
bool members_recover(struct members *self, struct err *err) MUST_USE;

/* For the leader. Succeeds if a majority of the replicas answer, and all that do agree with its
 * clock. Otherwise fails with ERR_PRECONDITION, naming the replica. */
bool members_check_clocks(struct members *self, struct err *err) MUST_USE;
