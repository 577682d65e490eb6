/* index_rig.h: a metastore's state machine without Raft, on a clock that the test moves. */
#pragma once

#include "services/metastore/lookup.h"

#define RIG_MIDNIGHT_NS (INT64_C(20000) * NS_PER_DAY)

struct index_rig {
    struct arena arena;
    struct state *state;
    int64_t now_ns;
    struct outcome outcome; /* Of the latest command. */
    uint64_t next_token;
};

/* For cmocka. The index is initialised, and it is noon. */
int index_rig_setup(void **state);
int index_rig_teardown(void **state);

/* Returns the code of the refusal, or ERR_NONE. */
enum err_code index_apply(struct index_rig *rig, State__Command command);

/* Objects without datasets yet, of the current epoch. A block is its set's only output. */
Stored__Object *index_segment(struct index_rig *rig);
Stored__Object *index_block(struct index_rig *rig, const char *tenant, uint32_t level);
/* Makes blocks the outputs of one job. */
void index_make_siblings(struct index_rig *rig, Stored__Object **blocks, size_t count);
void index_add_dataset(struct index_rig *rig, Stored__Object *object, const char *tenant,
                       const char *service, int64_t min_ns, int64_t max_ns, uint64_t size);

Meta__CommitResult index_commit(struct index_rig *rig, Stored__Object *segment);
/* Commits a segment with one dataset of the service "web". */
Stored__Object *index_push(struct index_rig *rig, const char *tenant, int64_t time_ns);

/* The ID is 0 if it was refused. */
State__EndJob index_start_job(struct index_rig *rig, char **keys, size_t count);
enum err_code index_complete(struct index_rig *rig, State__EndJob job, Stored__Object **outputs,
                             size_t count);

void index_advance_epoch(struct index_rig *rig);
void index_set_cutoff(struct index_rig *rig, const char *tenant, int64_t time_ns);
/* Reserves a deletion, and returns it with its ID. */
Stored__Deletion index_reserve(struct index_rig *rig, const char *tenant, const char *selector,
                               struct time_range times);

Meta__QueryResponse index_query(struct index_rig *rig, const char *tenant, struct time_range times);
bool index_is_live(struct index_rig *rig, const char *key);
bool index_is_tombstoned(struct index_rig *rig, const char *key);
