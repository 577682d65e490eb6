/* roster.h: what the bucket says about the replicas, and what the leader should do about it.
 *
 * Each replica writes its own Member file. A Seat amends --raft-peers: it adds a replica that they
 * lack, or removes one that they have. It is deleted once every member's flags say the same, so
 * that the flags stay the lasting record. A removal holds for one data directory only. */
#pragma once

#include "common/base/vec.h"
#include "common/bucket/bucket.h"
#include "services/metastore/consensus.h"

/* This build's Member.revision. */
#define ROSTER_REVISION 1

struct roster_entry {
    uint16_t slot;
    const State__Member *member; /* NULL if it has never started. */
    const State__Seat *seat;     /* NULL if there is none. */
    bool damaged;                /* One of the two could not be read, so it is left as it is. */
};

struct roster {
    VEC(struct roster_entry) entries;
    uint64_t generation; /* The highest. */
};

bool roster_read(struct bucket *bucket, struct arena *arena, struct roster *out, struct err *err)
    MUST_USE;
bool roster_put_seat(struct bucket *bucket, struct arena *arena, uint16_t slot,
                     const State__Seat *seat, struct err *err) MUST_USE;
bool roster_delete_seat(struct bucket *bucket, uint16_t slot, struct err *err) MUST_USE;
/* For a founder. In a copied bucket, the seats would lead it to another cluster's replicas. */
bool roster_forget_seats(struct bucket *bucket, struct arena *arena, struct err *err) MUST_USE;

/* The rest does no I/O. */

/* An empty entry if there is none. */
struct roster_entry roster_find(const struct roster *roster, uint16_t slot);
/* These give NULL if there is none. */
const char *roster_listed_address(const struct consensus_config *flags, uint16_t slot);
const struct consensus_member *roster_member(const struct consensus_view *view, uint16_t slot);

/* Whether one of the replicas in `flags` takes part, and lacks `slot` in its own. */
bool roster_overlooks(const struct roster *roster, const struct consensus_config *flags,
                      uint16_t slot);

struct roster_plan {
    uint64_t member; /* Whom to change, or 0. */
    enum member_change change;
    uint16_t spent_seat; /* One to delete, or 0. */
    uint16_t kept;       /* One that is to go, but that the majority needs for now; or 0. */
    size_t wanted;       /* How many replicas should vote. */
    bool unsettled;      /* There will be more to do. */
};

struct roster_plan roster_plan(const struct roster *roster, const struct consensus_config *flags,
                               const struct consensus_view *view, uint64_t own_id);

/* These fail with ERR_PRECONDITION. */
bool roster_check_upgraded(const struct roster *roster, const struct consensus_view *view,
                           uint16_t except_slot, struct err *err) MUST_USE;
bool roster_check_addition(const struct roster *roster, const struct consensus_config *flags,
                           const struct consensus_view *view, uint16_t slot, const char *address,
                           struct err *err) MUST_USE;
bool roster_check_removal(const struct roster *roster, const struct consensus_view *view,
                          uint16_t slot, struct err *err) MUST_USE;
