/* state.h: the replicated state machine, which is the index in an SQLite database.
 *
 * The database lives in memory. The Raft log and its snapshots are the durable copy, so
 * applying an entry touches no disk, cannot be left half done by a crash, and gives the same
 * result on every replica. state.c has the schema; lookup.h reads it.
 *
 * An entry, little-endian: u32 version | u32 size | Command | zeros up to a multiple of 8. */
#pragma once

#include <pthread.h>

#include "common/base/arena.h"
#include "common/base/clock.h"
#include "proto/flarestack/metastore/v1/state.pb-c.h"
#include "services/metastore/db.h"

#define CLUSTER_ID_BYTES 33 /* 32 hexadecimal digits and a NUL. */
#define NO_CUTOFF INT64_MIN
#define EPOCH_LIMIT (UINT64_C(1) << 60)
#define RECORD_INLINE_BYTES (4 * KIB)

struct state_header {
    char cluster_id[CLUSTER_ID_BYTES]; /* Empty until it is initialised or rebuilt. */
    uint64_t index_id;
    bool rebuilding;
    uint64_t epoch;
    uint64_t closed_epoch; /* This one and all before it take no new objects. */
    int64_t epoch_started_ns;
    int64_t sequence; /* Counts the commands that were accepted. */
};

/* Hold `lock` to read the other members. */
struct state {
    pthread_mutex_t lock;
    pthread_mutex_t queue; /* Readers line up here, so that Raft never waits behind them all. */
    struct db *db;
    struct state_header header;
};

/* What a command came to. A refusal changes nothing. */
struct outcome {
    struct err refusal; /* ERR_NONE if it was accepted. */
    /* A commit's Meta__CommitResult, or the ID of a new job, deletion or clock check. */
    uint64_t value;
    uint64_t epoch;  /* The current one. */
    int64_t time_ns; /* The command's. */
    State__Command__KindCase kind;
};

/* A command at the present time: STATE_COMMAND(SET_CUTOFF, set_cutoff, &cutoff). */
#define STATE_COMMAND(KIND, member, value)                                  \
    ((State__Command){PROTOBUF_C_MESSAGE_INIT(&state__command__descriptor), \
                      clock_now_ns(),                                       \
                      STATE__COMMAND__KIND_##KIND,                          \
                      {.member = (value)}})

bool state_new(struct state **out, struct err *err) MUST_USE;
void state_free(struct state *state);

/* Writes the entry into `out`, which holds state_entry_size() bytes. */
size_t state_entry_size(const State__Command *command);
void state_entry_write(const State__Command *command, uint8_t *out);

/* Fails when the entry is not understood or memory runs out. Other replicas may have applied
 * it, so this one must not go on. */
bool state_apply(struct state *state, struct bytes entry, struct outcome *outcome, struct err *err)
    MUST_USE;

/* Give the snapshot back to db_image_free(). */
bool state_snapshot(struct state *state, struct bytes *snapshot, struct err *err) MUST_USE;
bool state_restore(struct state *state, struct bytes snapshot, struct err *err) MUST_USE;

struct state_header state_header(struct state *state);

/* With the lock held. Fails with ERR_UNAVAILABLE if the index is empty or half rebuilt. */
bool state_check_usable(const struct state *state, struct err *err) MUST_USE;

/* Holds the lock until the end of the enclosing block. */
#define STATE_LOCK(owner) \
    __attribute__((cleanup(state_unlock), unused)) struct state *locked_state = state_lock(owner)
struct state *state_lock(struct state *state);
void state_unlock(struct state **state);

/* The number of the window of that width, counted from the Unix epoch. */
static inline int64_t window_of(int64_t time_ns, int64_t width_ns)
{
    return time_ns / width_ns - (time_ns % width_ns < 0);
}
