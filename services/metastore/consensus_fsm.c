/* The state machine as libraft calls it. A snapshot is the database, then its XXH3 as a u64. */
#include <endian.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "services/metastore/consensus_private.h"

/* The log since the last snapshot is held in memory. One is taken when that passes half the
 * size of the last, so that writing them costs a bounded share however large the index is. */
#define MIN_LOG_BYTES MIB
#define ENTRY_OVERHEAD_BYTES 160
#define MAX_LOG_ENTRIES 8192 /* For barriers, which never come here. */
#define SILENCE_MS_PER_MIB 3 /* Over twice what a snapshot takes. */

static int fsm_apply(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result)
{
    struct consensus *self = fsm->data;
    struct outcome outcome;
    struct err err;
    if (!state_apply(self->config.state, (struct bytes){entry->base, entry->len}, &outcome, &err)) {
        log_error("metastore", "cannot go on: %s", err.message);
        _exit(1);
    }
    if (outcome.kind == STATE__COMMAND__KIND_CHECK_CLOCKS) {
        self->clock_check = outcome.value;
        self->clock_skew_ns = clock_now_ns() - outcome.time_ns;
    }
    /* An older entry proves nothing, and those that adopt segments have no time. */
    self->has_followed |= self->running && raft_state(&self->raft) == RAFT_FOLLOWER &&
                          outcome.time_ns > self->started_ns;
    consensus_deliver(self, raft_last_applied(&self->raft) + 1, &outcome);
    self->bytes_since_snapshot += entry->len + ENTRY_OVERHEAD_BYTES;
    bool due = self->bytes_since_snapshot > MAX(MIN_LOG_BYTES, self->snapshot_bytes / 2);
    raft_set_snapshot_threshold(&self->raft, due ? 1 : MAX_LOG_ENTRIES);
    *result = NULL;
    return 0;
}

static void note_snapshot(struct consensus *self, size_t size_bytes)
{
    self->snapshot_bytes = size_bytes;
    self->bytes_since_snapshot = 0;
    raft_set_snapshot_threshold(&self->raft, MAX_LOG_ENTRIES);
    /* A replica is silent while it copies its index, and must not be taken for dead. */
    if (self->config.peer_count > 1)
        raft_set_election_timeout(&self->raft, ELECTION_TIMEOUT_MS + (unsigned)(size_bytes / MIB) *
                                                                         SILENCE_MS_PER_MIB);
}

static int fsm_snapshot(struct raft_fsm *fsm, struct raft_buffer **parts, unsigned *count)
{
    struct consensus *self = fsm->data;
    struct bytes image;
    struct err err;
    if (!state_snapshot(self->config.state, &image, &err)) {
        log_warn("metastore", "%s", err.message);
        return RAFT_NOMEM;
    }
    self->snapshots++;
    note_snapshot(self, image.size);
    self->snapshot_checksum = htole64(hash_bytes(image, 0));
    self->snapshot_parts[0] = (struct raft_buffer){(void *)image.data, image.size};
    self->snapshot_parts[1] = (struct raft_buffer){&self->snapshot_checksum, sizeof(uint64_t)};
    *parts = self->snapshot_parts;
    *count = COUNT_OF(self->snapshot_parts);
    return 0;
}

static int fsm_release_snapshot(struct raft_fsm *fsm, struct raft_buffer **parts, unsigned *count)
{
    db_image_free((struct bytes){(*parts)->base, (*parts)->len});
    *parts = NULL;
    *count = 0;
    return 0;
}

static bool restore(struct consensus *self, struct bytes snapshot, struct err *err)
{
    struct bytes image = bytes_slice(snapshot, 0, snapshot.size - sizeof(uint64_t));
    uint64_t checksum = htole64(hash_bytes(image, 0));
    if (snapshot.size < sizeof checksum ||
        memcmp(snapshot.data + image.size, &checksum, sizeof checksum) != 0)
        return err_set(err, ERR_CORRUPT, "a snapshot's checksum does not match");
    note_snapshot(self, image.size);
    return state_restore(self->config.state, image, err);
}

static int fsm_restore(struct raft_fsm *fsm, struct raft_buffer *snapshot)
{
    struct consensus *self = fsm->data;
    if (restore(self, (struct bytes){snapshot->base, snapshot->len}, &self->restore_failure)) {
        raft_free(snapshot->base);
        return 0;
    }
    if (self->running) {
        log_error("metastore", "cannot go on: %s", self->restore_failure.message);
        _exit(1);
    }
    return RAFT_CORRUPT;
}

struct raft_fsm consensus_fsm(struct consensus *self)
{
    return (struct raft_fsm){2, self, fsm_apply, fsm_snapshot, fsm_restore, fsm_release_snapshot};
}
