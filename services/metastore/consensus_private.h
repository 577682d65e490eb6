/* consensus_private.h: what the consensus_*.c files share. */
#pragma once

#include <raft.h>
#include <raft/uv.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "common/net/loop.h"
#include "services/metastore/consensus.h"

#define MEMBER_NAME_BYTES 32
/* A follower waits for one to two of these. Even with a second round of votes, pushes then resume
 * within three seconds of a leader's death. A large index adds to it. */
#define ELECTION_TIMEOUT_MS 500

struct operation;
TAILQ_HEAD(operations, operation);

/* Where a replica is. The first config.peer_count never change. */
struct contact {
    uint16_t slot; /* 0 if it is free. */
    char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
    int64_t dialled_ns;
    int64_t heard_ns;
    int64_t learnt_ns;
};

struct consensus {
    struct consensus_config config;
    struct loop *loop;
    atomic_size_t outstanding;

    pthread_mutex_t lock; /* For these four. */
    struct contact contacts[CONSENSUS_MAX_MEMBERS];
    struct consensus_view view;
    int64_t flowing_ns; /* When the log last had nothing to write, or wrote something. */
    bool closed;

    /* The rest belongs to the loop's thread. */
    struct raft raft;
    struct raft_io io;
    struct raft_fsm fsm;
    struct raft_uv_transport transport;
    typeof(((struct raft_uv_transport *)0)->connect) connect_by_tcp;
    typeof(((struct raft_io *)0)->start) start_io;
    raft_io_recv_cb receive;
    uv_check_t after_events;
    struct raft_transfer transfer;
    char generation[MEMBER_NAME_BYTES / 2 + 2]; /* Ends the name that it gives its peers. */
    bool opened;
    bool running;
    bool stopping;
    int64_t started_ns; /* The time of day. */
    bool has_followed;
    raft_index stored;

    uint64_t snapshots;
    size_t snapshot_bytes;
    size_t bytes_since_snapshot;
    uint64_t snapshot_checksum;
    struct raft_buffer snapshot_parts[2];
    struct err restore_failure;
    uint64_t clock_check;
    int64_t clock_skew_ns;

    struct operations commands;
    struct operations readers;         /* The barrier in flight is theirs. */
    struct operations waiting_readers; /* They came after it was appended. */
    struct raft_barrier barrier;
    bool changing;
};

/* What stands for a member's address in the log. */
void consensus_member_name(uint64_t id, char out[MEMBER_NAME_BYTES]);
size_t consensus_voter_count(const struct consensus *self);

/* consensus_fsm.c */
struct raft_fsm consensus_fsm(struct consensus *self);

/* consensus_calls.c: gives the outcome to whoever submitted that entry here, if anyone did. */
void consensus_deliver(struct consensus *self, raft_index index, const struct outcome *outcome);

/* consensus_guard.c. Memory is guarded before libraft allocates any, and writes except during
 * raft_init(), which tries some to learn what the file system can do. */
void consensus_guard_memory(void);
void consensus_guard_writes(bool on);
