#include "services/metastore/state.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/reader.h"
#include "common/net/message.h"
#include "services/metastore/apply.h"

#define ENTRY_VERSION 1
#define ENTRY_HEAD_BYTES 8
#define SCHEMA_VERSION 1

static const char schema[] =
    /* Written only for a snapshot. */
    "CREATE TABLE header (version INT, cluster_id TEXT, index_id INT, rebuilding INT, epoch INT,"
    "  closed_epoch INT, epoch_started INT, sequence INT);"

    "CREATE TABLE tenants (id INTEGER PRIMARY KEY, name TEXT UNIQUE, cutoff INT, cutoff_moved INT,"
    "  last_deletion INT);"

    /* `tenant` is 0 for a segment, and -1 for an object whose footer could not be read.
     * `run`: blocks that one job wrote for one window; they never need merging with each other.
     * `sequence`, `arrived`: when the oldest and the newest of its data were committed.
     * `job`: the job that holds it, or 0.
     * `batch_limit`: after a failure, the most sources that a job with it may have. */
    "CREATE TABLE objects (id INTEGER PRIMARY KEY, key TEXT UNIQUE, level INT, size INT,"
    "  created INT, last_deletion INT, tenant INT, day INT, run INT, min_time INT, max_time INT,"
    "  sequence INT, arrived INT, final INT, job INT DEFAULT 0, batch_limit INT DEFAULT 0,"
    "  failures INT DEFAULT 0, merge_failures INT DEFAULT 0, failed INT DEFAULT 0,"
    "  problem TEXT DEFAULT '');"
    "CREATE INDEX objects_by_day ON objects (tenant, day);"
    "CREATE INDEX objects_by_job ON objects (job) WHERE job <> 0;"
    "CREATE INDEX objects_failing ON objects (tenant) WHERE batch_limit <> 0;"

    /* One tenant's part of a segment. `datasets` is an Object that has nothing else. */
    "CREATE TABLE segment_entries (object INT, tenant INT, min_time INT, max_time INT, size INT,"
    "  datasets BLOB);"
    "CREATE INDEX segment_entries_by_object ON segment_entries (object);"
    "CREATE INDEX segment_entries_by_tenant ON segment_entries (tenant, max_time, min_time);"

    /* Of blocks. None crosses midnight, which is what lets min_time alone index a range. */
    "CREATE TABLE datasets (object INT, position INT, tenant INT, service TEXT, types INT,"
    "  min_time INT, max_time INT, start INT, size INT, head_size INT, row_count INT,"
    "  PRIMARY KEY (object, position)) WITHOUT ROWID;"
    "CREATE INDEX datasets_by_service ON datasets (tenant, service, min_time);"
    "CREATE INDEX datasets_by_time ON datasets (tenant, min_time);"

    /* Profile type IDs, each ended by a NUL. */
    "CREATE TABLE type_sets (id INTEGER PRIMARY KEY, types BLOB UNIQUE);"

    /* The sequence at which a day's blocks last changed, so that planning can skip the rest. */
    "CREATE TABLE days (tenant INT, day INT, changed INT, PRIMARY KEY (tenant, day)) WITHOUT ROWID;"
    "CREATE INDEX days_by_change ON days (changed);"

    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, token INT, worker TEXT, epoch INT, day_before INT,"
    "  final INT);"
    "CREATE TABLE completed_jobs (position INTEGER PRIMARY KEY, id INT, token INT);"

    /* Keys that wait to be deleted. Once they are, those of open epochs are remembered by hash. */
    "CREATE TABLE tombstones (id INTEGER PRIMARY KEY, key TEXT UNIQUE, created INT, sequence INT);"
    "CREATE TABLE deleted_keys (epoch INT, hash INT, PRIMARY KEY (epoch, hash)) WITHOUT ROWID;"

    /* `service` is the only one that the selector can match, or empty. */
    "CREATE TABLE deletions (tenant INT, id INT, active INT, selector TEXT, service TEXT,"
    "  from_time INT, to_time INT, created INT, PRIMARY KEY (tenant, id));"

    "CREATE TABLE records (tenant TEXT, kind TEXT, name TEXT, generation INT, modified INT,"
    "  expires INT, value_size INT, request_id INT, key TEXT UNIQUE, description BLOB, value BLOB,"
    "  PRIMARY KEY (tenant, kind, name));"
    "CREATE INDEX records_by_expiry ON records (expires) WHERE expires <> 0;";

bool state_new(struct state **out, struct err *err)
{
    struct state *state = calloc(1, sizeof *state);
    if (!state)
        return err_set(err, ERR_OVERLOADED, "out of memory for the metastore's index");
    if (!db_new(schema, &state->db, err)) {
        free(state);
        return false;
    }
    pthread_mutex_init(&state->lock, NULL);
    pthread_mutex_init(&state->queue, NULL);
    *out = state;
    return true;
}

void state_free(struct state *state)
{
    if (!state)
        return;
    db_free(state->db);
    pthread_mutex_destroy(&state->lock);
    pthread_mutex_destroy(&state->queue);
    free(state);
}

static struct state *lock_out_of_turn(struct state *state)
{
    pthread_mutex_lock(&state->lock);
    return state;
}

#define LOCK_OUT_OF_TURN(owner) \
    __attribute__((cleanup(state_unlock), unused)) struct state *locked = lock_out_of_turn(owner)

struct state *state_lock(struct state *state)
{
    pthread_mutex_lock(&state->queue);
    pthread_mutex_lock(&state->lock);
    pthread_mutex_unlock(&state->queue);
    return state;
}

void state_unlock(struct state **state)
{
    pthread_mutex_unlock(&(*state)->lock);
}

struct state_header state_header(struct state *state)
{
    STATE_LOCK(state);
    return state->header;
}

bool state_check_usable(const struct state *state, struct err *err)
{
    return (state->header.cluster_id[0] && !state->header.rebuilding) ||
           err_set(err, ERR_UNAVAILABLE, "the metastore is rebuilding its index from the bucket");
}

size_t state_entry_size(const State__Command *command)
{
    /* libraft loses entries that follow one of any other length. */
    return (ENTRY_HEAD_BYTES + state__command__get_packed_size(command) + 7) & ~(size_t)7;
}

void state_entry_write(const State__Command *command, uint8_t *out)
{
    size_t size = state__command__pack(command, out + ENTRY_HEAD_BYTES);
    uint32_t head[] = {htole32(ENTRY_VERSION), htole32((uint32_t)size)};
    memcpy(out, head, sizeof head);
    memset(out + ENTRY_HEAD_BYTES + size, 0, -size % 8);
}

static State__Command *entry_read(struct arena *arena, struct bytes entry, struct err *err)
{
    struct reader reader = reader_of(entry);
    uint32_t version;
    uint32_t size;
    struct bytes body;
    if (!reader_u32(&reader, &version) || !reader_u32(&reader, &size) ||
        !reader_take(&reader, size, &body)) {
        err_format(err, ERR_CORRUPT, "a Raft entry is cut short");
        return NULL;
    }
    if (version != ENTRY_VERSION) {
        err_format(err, ERR_UNIMPLEMENTED,
                   "a Raft entry has version %u, and this build reads %d; upgrade this replica",
                   version, ENTRY_VERSION);
        return NULL;
    }
    State__Command *command = message_unpack(arena, &state__command__descriptor, body, err);
    if (command && command->kind_case == STATE__COMMAND__KIND__NOT_SET) {
        err_format(
            err, ERR_UNIMPLEMENTED,
            "a Raft entry has a command that this build does not know; upgrade this replica");
        return NULL;
    }
    return command;
}

static bool dispatch_setup(struct apply *apply, const State__Command *command)
{
    switch (command->kind_case) {
    case STATE__COMMAND__KIND_INITIALIZE:
        return apply_initialize(apply, command->initialize);
    case STATE__COMMAND__KIND_BEGIN_REBUILD:
        return apply_begin_rebuild(apply, command->begin_rebuild);
    case STATE__COMMAND__KIND_ADOPT:
        return apply_adopt(apply, command->adopt);
    case STATE__COMMAND__KIND_FINISH_REBUILD:
        return apply_finish_rebuild(apply, command->finish_rebuild);
    default:
        return err_set(apply->refusal, ERR_UNAVAILABLE,
                       "the metastore's index is empty or being rebuilt");
    }
}

static bool dispatch(struct apply *apply, const State__Command *command)
{
    if (!apply->header->cluster_id[0] || apply->header->rebuilding)
        return dispatch_setup(apply, command);
    switch (command->kind_case) {
    case STATE__COMMAND__KIND_COMMIT:
        return apply_commit(apply, command->commit);
    case STATE__COMMAND__KIND_START_JOB:
        return apply_start_job(apply, command->start_job);
    case STATE__COMMAND__KIND_COMPLETE_JOB:
        return apply_complete_job(apply, command->complete_job);
    case STATE__COMMAND__KIND_FAIL_JOB:
        return apply_fail_job(apply, command->fail_job);
    case STATE__COMMAND__KIND_CONFIRM_DELETED:
        return apply_confirm_deleted(apply, command->confirm_deleted);
    case STATE__COMMAND__KIND_ADVANCE_EPOCH:
        return apply_advance_epoch(apply, command->advance_epoch);
    case STATE__COMMAND__KIND_COLLECT_ORPHANS:
        return apply_collect_orphans(apply, command->collect_orphans);
    case STATE__COMMAND__KIND_SET_CUTOFF:
        return apply_set_cutoff(apply, command->set_cutoff);
    case STATE__COMMAND__KIND_RESERVE_DELETION:
        return apply_reserve_deletion(apply, command->reserve_deletion);
    case STATE__COMMAND__KIND_ACTIVATE_DELETION:
        return apply_activate_deletion(apply, command->activate_deletion);
    case STATE__COMMAND__KIND_PUT_RECORD:
        return apply_put_record(apply, command->put_record);
    case STATE__COMMAND__KIND_DELETE_RECORD:
        return apply_delete_record(apply, command->delete_record);
    case STATE__COMMAND__KIND_EXPIRE_RECORDS:
        return apply_expire_records(apply);
    case STATE__COMMAND__KIND_CHECK_CLOCKS:
        apply->value = command->check_clocks->id;
        return true;
    default:
        return dispatch_setup(apply, command);
    }
}

bool state_apply(struct state *state, struct bytes entry, struct outcome *outcome, struct err *err)
{
    /* Not on a budget: whether an entry applies must not depend on other work. */
    SCOPED_ARENA struct arena arena = arena_with_limit(SIZE_MAX);
    const State__Command *command = entry_read(&arena, entry, err);
    if (!command)
        return false;

    LOCK_OUT_OF_TURN(state);
    struct state_header header = state->header;
    header.sequence++;
    *outcome = (struct outcome){.time_ns = command->time, .kind = command->kind_case};
    struct apply apply = {state->db, &header, &arena, command->time, &outcome->refusal};

    DB_RUN(state->db, "BEGIN");
    if (dispatch(&apply, command)) {
        DB_RUN(state->db, "COMMIT");
        state->header = header;
        outcome->refusal.code = ERR_NONE;
        outcome->value = apply.value;
    } else {
        DB_RUN(state->db, "ROLLBACK");
    }
    outcome->epoch = state->header.epoch;
    if (arena.failure != ERR_NONE)
        return arena_error(&arena, err);
    return db_check(state->db, err);
}

bool state_snapshot(struct state *state, struct bytes *snapshot, struct err *err)
{
    LOCK_OUT_OF_TURN(state);
    const struct state_header *header = &state->header;
    DB_RUN(state->db, "DELETE FROM header");
    DB_RUN(state->db, "INSERT INTO header VALUES (?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(SCHEMA_VERSION),
           DB_TEXT(header->cluster_id), DB_INT(header->index_id), DB_INT(header->rebuilding),
           DB_INT(header->epoch), DB_INT(header->closed_epoch), DB_INT(header->epoch_started_ns),
           DB_INT(header->sequence));
    return db_check(state->db, err) && db_save(state->db, snapshot, err);
}

bool state_restore(struct state *state, struct bytes snapshot, struct err *err)
{
    STATE_LOCK(state);
    if (!db_load(state->db, snapshot, err))
        return false;
    int64_t version = DB_NUMBER(state->db, 0, "SELECT version FROM header");
    if (!db_check(state->db, err))
        return false;
    if (version != SCHEMA_VERSION)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "a snapshot has schema version %lld, and this build reads %d; upgrade this "
                       "replica",
                       (long long)version, SCHEMA_VERSION);
    DB_EACH(row, state->db,
            "SELECT cluster_id, index_id, rebuilding, epoch, closed_epoch, epoch_started, sequence"
            " FROM header") {
        state->header = (struct state_header){
            .index_id = db_uint(&row, 1),
            .rebuilding = db_int(&row, 2),
            .epoch = db_uint(&row, 3),
            .closed_epoch = db_uint(&row, 4),
            .epoch_started_ns = db_int(&row, 5),
            .sequence = db_int(&row, 6),
        };
        snprintf(state->header.cluster_id, CLUSTER_ID_BYTES, "%s", db_text(&row, 0));
    }
    return db_check(state->db, err);
}
