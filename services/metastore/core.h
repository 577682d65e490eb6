/* core.h: what the parts of a replica share, and the leader's ways to read and change the state.
 * Any thread may call, except Raft's. */
#pragma once

#include <stdatomic.h>

#include "common/base/vec.h"
#include "services/metastore/members.h"

struct overrides;

struct core_config {
    int64_t retention_ns;
    size_t retention_bytes;
    int64_t segment_delay_ns;
    int64_t lease_ns;
    int64_t delete_delay_ns;
    int64_t epoch_ns;
    size_t index_bytes;      /* Beyond it, commits are refused. */
    bool workers_in_process; /* Then no job outlives the process. */
};

/* See restore.h. */
struct held_backup {
    pthread_mutex_t lock;
    struct db *entries; /* NULL if there is none. */
    int64_t touched_ns;
    uint64_t used;
};

struct core {
    struct core_config config;
    struct budget *budget;
    struct bucket *bucket;
    struct overrides *overrides;
    struct disk *disk;
    struct state *state;
    struct consensus *consensus;
    struct members *members;
    atomic_bool stopping;
    atomic_bool index_full;

    /* Whether the index may be used with this bucket; see standing.h. */
    pthread_mutex_t standing_lock;
    uint64_t standing_term;
    struct err standing; /* ERR_NONE if it may. */
    _Atomic uint64_t bucket_reached_term;

    pthread_mutex_t progress_lock;
    int64_t progress_ns; /* The bucket's Progress covers what was applied before this. */
    atomic_bool displaced;

    pthread_mutex_t records_lock; /* Held while a record or a deletion is changed. */
    pthread_mutex_t retention_lock;
    struct held_backup backup;
};

/* Holds a mutex until the end of the enclosing block. */
#define HOLD(mutex) \
    __attribute__((cleanup(core_unlock), unused)) pthread_mutex_t *held_mutex = core_lock(mutex)
pthread_mutex_t *core_lock(pthread_mutex_t *mutex);
void core_unlock(pthread_mutex_t **mutex);

/* For work in the background. */
struct arena core_arena(struct core *core);

bool core_leads(struct core *core, struct err *err) MUST_USE;

/* It leads, and in good standing. Never waits. ERR_PRECONDITION asks for a rebuild. */
bool core_serves(struct core *core, struct err *err) MUST_USE;
void core_set_standing(struct core *core, uint64_t term, const struct err *standing);

/* Makes the state as new as every answer given so far, by any replica. */
bool core_catch_up(struct core *core, struct err *err) MUST_USE;

/* A refusal is a failure too. `value` may be NULL. */
bool core_apply(struct core *core, State__Command command, uint64_t *value, struct err *err)
    MUST_USE;

/* As record_file_put(), but it can draw on the disk's reserve. */
bool core_put_file(struct core *core, const char *key, const void *message, struct err *err)
    MUST_USE;

/* Calls `visit` for each page of the segments, blocks and records in the bucket, or for those
 * under `prefix`. The arena lasts for the page. Stops when this replica no longer leads. */
typedef bool core_page_visitor(void *data, struct arena *arena, const struct bucket_page *page,
                               struct err *err);
bool core_list_bucket(struct core *core, const char *prefix, core_page_visitor *visit, void *data,
                      struct err *err) MUST_USE;

/* For those to whom a missed key is a lost object. A listing has no checksum, and a key that was
 * garbled in one will be whole in the other. */
bool core_list_bucket_twice(struct core *core, const char *prefix, core_page_visitor *visit,
                            void *data, struct err *err) MUST_USE;

/* The footer of an object in the bucket, checked to be one that the index can hold. Fails with
 * ERR_CORRUPT or ERR_UNIMPLEMENTED if it never will be. */
bool core_read_footer(struct core *core, struct arena *arena, const char *key, uint64_t size,
                      Stored__Object **out, struct err *err) MUST_USE;
