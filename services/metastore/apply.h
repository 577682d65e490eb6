/* apply.h: the commands of the state machine, for state.c.
 *
 * Each is a function of its command and the state alone, and applying one twice does no more
 * than applying it once. Returning false refuses the command, and undoes what it changed. */
#pragma once

#include "services/metastore/state.h"

/* Stands in objects.job for the moment that objects are picked for apply_retire(). */
#define JOB_RETIRING (-1)
/* Stands in objects.tenant. */
#define TENANT_OF_SEGMENTS 0
#define TENANT_OF_UNREADABLE (-1)

struct apply {
    struct db *db;
    struct state_header *header; /* Its sequence is already this command's. */
    struct arena *arena;
    int64_t now_ns;
    struct err *refusal;
    uint64_t value; /* Becomes the outcome's. */
};

/* What the index knows about an object beyond its footer. */
struct provenance {
    int64_t sequence;
    int64_t arrived_ns;
    bool day_window; /* A block cut for a day, not for an hour. */
    bool final;
};

/* apply_objects.c */

/* Whether the index can hold the object. Fails with ERR_INVALID. */
bool apply_check_object(const Stored__Object *object, struct err *err) MUST_USE;
bool apply_insert_object(struct apply *apply, const Stored__Object *object,
                         const struct provenance *provenance) MUST_USE;
bool apply_key_is_live(struct apply *apply, const char *key);
bool apply_key_is_dead(struct apply *apply, const char *key, uint64_t epoch);
void apply_tombstone(struct apply *apply, const char *key);
/* Notes that the days of the blocks that the job holds have changed. */
void apply_touch_days(struct apply *apply, int64_t job);
/* Swaps the objects that the job holds for tombstones. */
void apply_retire(struct apply *apply, int64_t job);

bool apply_commit(struct apply *apply, const Stored__Object *object);
bool apply_confirm_deleted(struct apply *apply, const State__Keys *deleted);
bool apply_advance_epoch(struct apply *apply, const State__AdvanceEpoch *advance);
bool apply_collect_orphans(struct apply *apply, const State__Keys *found);

/* apply_jobs.c */

bool apply_start_job(struct apply *apply, const State__StartJob *start);
bool apply_complete_job(struct apply *apply, const State__EndJob *end);
bool apply_fail_job(struct apply *apply, const State__EndJob *end);

/* apply_tenants.c */

/* Makes the tenant if it is new. */
int64_t apply_tenant_id(struct apply *apply, const char *name);
/* Retires what lies wholly before the cut-offs and is in no job: the blocks of one tenant, or
 * with TENANT_OF_SEGMENTS the segments. */
void apply_expire(struct apply *apply, int64_t tenant);
bool apply_insert_deletion(struct apply *apply, const Stored__Deletion *deletion, bool active)
    MUST_USE;
void apply_insert_record(struct apply *apply, const State__RecordVersion *version);
uint64_t apply_record_generation(struct apply *apply, const Meta__Record *record);

bool apply_set_cutoff(struct apply *apply, const State__Cutoff *cutoff);
bool apply_reserve_deletion(struct apply *apply, const Stored__Deletion *deletion);
bool apply_activate_deletion(struct apply *apply, const Stored__Deletion *deletion);
bool apply_put_record(struct apply *apply, const State__RecordVersion *version);
bool apply_delete_record(struct apply *apply, const Meta__Record *record);
bool apply_expire_records(struct apply *apply);

/* apply_rebuild.c */

bool apply_initialize(struct apply *apply, const State__Identity *identity);
bool apply_begin_rebuild(struct apply *apply, const State__Identity *identity);
bool apply_adopt(struct apply *apply, const State__Adopt *adopt);
bool apply_finish_rebuild(struct apply *apply, const State__FinishRebuild *finish);
