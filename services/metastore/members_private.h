/* members_private.h: what the files behind members.h share.
 *
 *     members_own.c        this replica's ID and files, and how it comes to take part
 *     members.c            the routine that keeps Raft's configuration in step with the roster
 *     members_commands.c   what operators and the leader's other work ask of the members */
#pragma once

#include "services/metastore/core.h"
#include "services/metastore/members.h"
#include "services/metastore/routine.h"

#define SCRATCH_BYTES MIB
/* How often the roster is read while something is amiss. */
#define SURVEY_INTERVAL_NS NS_PER_SECOND
/* Several surveys long, and longer than an election. */
#define RECOVERY_PAUSE_NS (5 * NS_PER_SECOND)

struct members {
    struct members_config config;
    struct routine *routine;
    bool started;
    bool published; /* The bucket has `own` as it is now. */
    int64_t complained_ns;
    State__Member own;
    uint64_t founders[CONSENSUS_MAX_PEERS];
    uint64_t listed[CONSENSUS_MAX_MEMBERS];
    uint32_t peer_slots[CONSENSUS_MAX_PEERS];

    int64_t published_ns; /* When that first happened. */
    int64_t surveyed_ns;
    uint64_t surveyed_term;
    bool unsettled;              /* The last survey left something to do. */
    bool recovers;               /* It is to found the next generation. */
    _Atomic uint64_t generation; /* That of its log, once started. */
    _Atomic int64_t led_ns;      /* When it last had a leader, or started. */
    atomic_bool seats_changed;
    atomic_size_t wanted;

    pthread_mutex_t seats_lock; /* From reading the seats until they are changed. */
    pthread_mutex_t lock;       /* For the local file, and these two. */
    bool restarting;
    struct err absence; /* Why it takes no part, if that is known. */
};

/* Reads the local file, and starts the consensus if this replica need not be admitted first. */
bool member_resume(struct members *self, struct err *err) MUST_USE;

/* Leaves *out NULL if that replica has never started. */
bool member_fetch(struct members *self, struct arena *arena, uint16_t slot, State__Member **out,
                  struct err *err) MUST_USE;

bool member_publish(struct members *self, struct arena *arena, struct err *err) MUST_USE;

/* Raft cannot be given another log or ID while it runs. */
bool member_start_over(struct members *self, uint64_t generation, bool founds, struct err *err)
    MUST_USE;

bool member_survey(struct members *self, struct arena *arena, struct roster *roster,
                   struct err *err) MUST_USE;

/* Fails if it has been removed. */
bool member_ask_for_seat(struct members *self, struct arena *arena, const struct roster *roster,
                         bool has_followed, struct err *err) MUST_USE;

/* The bucket must show it active before it votes, or the others could found a second cluster. */
bool member_join(struct members *self, struct arena *arena, struct err *err) MUST_USE;
