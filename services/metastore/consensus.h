/* consensus.h: the Raft log under the state machine. All use of libraft is behind this header.
 *
 * Raft has a loop and a thread of its own, because it syncs files and applies entries there.
 * Any other thread may call. */
#pragma once

#include "services/metastore/state.h"

#define CONSENSUS_ADDRESS_MAX_BYTES 255
#define CONSENSUS_MAX_PEERS 7
/* While one replaces another, and with members that --raft-peers no longer lists. */
#define CONSENSUS_MAX_MEMBERS (2 * CONSENSUS_MAX_PEERS)

/* A member's ID holds its --raft-id, which is its slot. The rest changes when its disk is lost. */
#define MEMBER_SLOT_BITS 16
#define MEMBER_SLOT(id) ((uint16_t)(id))

struct consensus;
struct tls;

struct consensus_peer {
    uint16_t slot;
    const char *address;
};

/* The log holds no addresses, so a replica can move. The strings outlive the consensus. */
struct consensus_config {
    const char *directory;
    char listen[CONSENSUS_ADDRESS_MAX_BYTES + 2]; /* Empty opens no port. */
    struct consensus_peer peers[CONSENSUS_MAX_PEERS];
    size_t peer_count;
    bool auto_join; /* See members.h. */
    struct state *state;
    struct tls *tls; /* If it has a cluster secret, replicas prove that to each other. */

    /* Leadership has changed, or a clock check has arrived. On Raft's thread. */
    void (*on_news)(void *data);
    void *data;
};

struct consensus_member {
    uint64_t id;
    bool votes;
    bool reachable;
};

struct consensus_view {
    bool leads;
    bool has_leader;
    bool has_followed; /* A leader that served, since this process started. */
    bool votes;
    uint64_t term;
    uint64_t last_index;
    uint64_t applied_index;
    uint64_t snapshots;
    int64_t stalled_ns; /* How long a write to the log has been outstanding. */
    bool disk_full;     /* What room the log has left is for reading and for freeing space. */

    /* The latest ClockCheck, and how far ahead of the leader's this replica's clock was. */
    uint64_t clock_check;
    int64_t clock_skew_ns;

    struct consensus_member members[CONSENSUS_MAX_MEMBERS];
    size_t member_count;
};

bool consensus_new(const struct consensus_config *config, struct consensus **out, struct err *err)
    MUST_USE;

/* Loads the log and takes part. `founders` become the configuration if the log is new; without
 * any, it waits to be added. Until then every call below fails as it does on a follower.
 * It hears only replicas of its own generation: the logs of others have nothing in common with it.
 */
bool consensus_start(struct consensus *self, uint64_t id, uint64_t generation,
                     const uint64_t *founders, size_t founder_count, struct err *err) MUST_USE;

/* Hands leadership over if it can, and fails what is outstanding and whatever comes later. */
void consensus_stop(struct consensus *self);
void consensus_free(struct consensus *self);

/* Asks another voter to take the lead, and returns whether there was one to ask. Successive turns
 * pick different ones. */
bool consensus_give_way(struct consensus *self, size_t turn);

/* Gives the address of a replica that the config lacks. It is copied. */
void consensus_learn_address(struct consensus *self, uint16_t slot, const char *address);
/* Empty if it is not known. */
void consensus_address(struct consensus *self, uint16_t slot,
                       char out[CONSENSUS_ADDRESS_MAX_BYTES + 1]);

/* If it leads, starts to pass that on to a voter, or with 0 to any. The view shows the result. */
void consensus_transfer(struct consensus *self, uint64_t id);

/* Never waits for Raft. */
struct consensus_view consensus_view(struct consensus *self);

/* Fires once, on Raft's thread. With `err`, which is retryable, the command may yet be applied. */
typedef void consensus_done(void *data, const struct outcome *outcome, const struct err *err);

/* The command is copied. `done` fires unless this fails. */
bool consensus_submit(struct consensus *self, const State__Command *command, consensus_done *done,
                      void *data, struct err *err) MUST_USE;

/* These wait, until a deadline on the monotonic clock. */

bool consensus_apply(struct consensus *self, const State__Command *command, int64_t deadline_ns,
                     struct outcome *outcome, struct err *err) MUST_USE;

/* Afterwards the state holds every command that was acknowledged, by anyone, before the call. */
bool consensus_catch_up(struct consensus *self, int64_t deadline_ns, struct err *err) MUST_USE;

enum member_change {
    MEMBER_ADD, /* Without a vote. */
    MEMBER_PROMOTE,
    MEMBER_REMOVE,
};

bool consensus_change(struct consensus *self, enum member_change change, uint64_t id,
                      int64_t deadline_ns, struct err *err) MUST_USE;
