#include <stdio.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "services/metastore/members_private.h"
#include "services/metastore/record_file.h"
#include "services/metastore/restart.h"

#define LOCAL_FILE "member"

static struct key key_of_member(uint16_t slot)
{
    struct key key;
    snprintf(key.text, sizeof key.text, KEY_MEMBER_PREFIX "%u", slot);
    return key;
}

bool member_fetch(struct members *self, struct arena *arena, uint16_t slot, State__Member **out,
                  struct err *err)
{
    struct key key = key_of_member(slot);
    *out = record_file_get(self->config.bucket, arena, key.text, &state__member__descriptor, err);
    if (*out && MEMBER_SLOT((*out)->id) != slot)
        return err_set(err, ERR_CORRUPT, "%s is another replica's", key.text);
    return *out || err->code == ERR_NOT_FOUND;
}

bool member_publish(struct members *self, struct arena *arena, struct err *err)
{
    struct key key = key_of_member(self->config.slot);
    if (!self->published)
        self->published = record_file_put(self->config.bucket, arena, key.text, &self->own, err);
    if (self->published && !self->published_ns)
        self->published_ns = clock_monotonic_ns();
    return self->published;
}

/* With `restart`, the process then starts again, and nothing else is saved. */
static bool save_as(struct members *self, const State__Member *member, bool restart,
                    struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct bytes file;
    HOLD(&self->lock);
    if (self->restarting)
        return restart || err_set(err, ERR_UNAVAILABLE, "this replica is starting again");
    disk_make_room(self->config.disk);
    if (!record_file_encode(&arena, member, &file, err) ||
        !disk_write(self->config.disk, LOCAL_FILE, file, err))
        return false;
    self->restarting = restart;
    if (restart)
        restart_soon();
    return true;
}

static bool save(struct members *self, struct err *err)
{
    self->published = false;
    return save_as(self, &self->own, false, err);
}

static uint64_t new_id(const struct members *self)
{
    return random_u64() >> 1 >> MEMBER_SLOT_BITS << MEMBER_SLOT_BITS | self->config.slot;
}

bool member_start_over(struct members *self, uint64_t generation, bool founds, struct err *err)
{
    State__Member fresh = STATE__MEMBER__INIT;
    fresh.id = new_id(self);
    fresh.generation = generation;
    fresh.has_old_log = true;
    fresh.active = founds;
    fresh.founders = &fresh.id;
    fresh.n_founders = founds;
    return save_as(self, &fresh, true, err);
}

static void activate(struct members *self, const uint64_t *founders, size_t count)
{
    self->own.active = true;
    self->own.n_founders = MIN(count, COUNT_OF(self->founders));
    for (size_t i = 0; i < self->own.n_founders; i++)
        self->founders[i] = founders[i];
}

static bool load(struct members *self, struct arena *arena, struct err *err)
{
    const char *directory = disk_directory(self->config.disk);
    struct bytes file;
    if (!disk_read(self->config.disk, arena, LOCAL_FILE, &file, err)) {
        self->own.id = new_id(self);
        return err->code == ERR_NOT_FOUND &&
               (self->config.raft->peer_count <= 1 || save(self, err));
    }
    const State__Member *saved = record_file_decode(arena, &state__member__descriptor, file, err);
    if (!saved)
        return err_wrap(err, "%s/" LOCAL_FILE, directory);
    if (MEMBER_SLOT(saved->id) != self->config.slot)
        return err_set(err, ERR_PRECONDITION, "%s belongs to the replica with --raft-id %u",
                       directory, MEMBER_SLOT(saved->id));
    self->own.id = saved->id;
    self->own.generation = saved->generation;
    self->own.has_old_log = saved->has_old_log;
    self->recovers = saved->active && saved->has_old_log;
    if (saved->active)
        activate(self, saved->founders, saved->n_founders);
    return true;
}

static bool start_consensus(struct members *self, struct err *err)
{
    if (self->own.has_old_log) {
        self->own.has_old_log = false;
        if (!disk_delete_log(self->config.disk, err) || !save(self, err))
            return false;
    }
    disk_make_room(self->config.disk);
    self->generation = self->own.generation;
    self->started = consensus_start(self->config.consensus, self->own.id, self->own.generation,
                                    self->founders, self->own.n_founders, err);
    return self->started;
}

static bool holds(const uint64_t *ids, size_t count, uint64_t id)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

static bool seek_admission(struct members *self, struct arena *arena, struct err *err)
{
    const struct consensus_config *raft = self->config.raft;
    uint64_t new_ids[CONSENSUS_MAX_PEERS] = {0};
    size_t new_count = 0;
    err_format(err, ERR_UNAVAILABLE, "waiting for replica %u to found the cluster",
               raft->peers[0].slot);
    for (size_t i = 0; i < raft->peer_count; i++) {
        State__Member *peer;
        struct err failure;
        if (!member_fetch(self, arena, raft->peers[i].slot, &peer, &failure)) {
            *err = failure;
        } else if (!peer) {
            err_format(err, ERR_UNAVAILABLE, "waiting for replica %u to start on this bucket",
                       raft->peers[i].slot);
        } else if (!peer->active) {
            new_ids[new_count++] = peer->id;
        } else if (holds(peer->founders, peer->n_founders, self->own.id)) {
            activate(self, peer->founders, peer->n_founders);
        } else if (holds(peer->members, peer->n_members, self->own.id)) {
            activate(self, NULL, 0);
        } else {
            err_format(err, ERR_UNAVAILABLE,
                       "waiting for a leader to admit this replica. If it is new, run `flarestack "
                       "admin cluster add`; if most replicas have lost their data, `flarestack "
                       "admin cluster recover`");
        }
    }
    /* Only one may found, or two could disagree about the first entry of the log. */
    if (new_count == raft->peer_count && new_ids[0] == self->own.id &&
        roster_forget_seats(self->config.bucket, arena, err))
        activate(self, new_ids, new_count);
    return self->own.active;
}

/* A replica that missed a recovery is of no use to those that did not. */
static bool keep_up_with_recoveries(struct members *self, const struct roster *roster,
                                    struct err *err)
{
    if (roster->generation <= self->own.generation)
        return true;
    if (!self->own.active) {
        self->own.generation = roster->generation;
        return save(self, err);
    }
    log_warn("metastore", "the cluster has been recovered without this replica, which now drops "
                          "its log and joins as a new one");
    return member_start_over(self, roster->generation, false, err) &&
           err_set(err, ERR_UNAVAILABLE, "this replica is starting again");
}

bool member_survey(struct members *self, struct arena *arena, struct roster *roster,
                   struct err *err)
{
    self->surveyed_ns = clock_monotonic_ns();
    if (!roster_read(self->config.bucket, arena, roster, err) ||
        !keep_up_with_recoveries(self, roster, err))
        return false;
    VEC_EACH(entry, &roster->entries)
        if (entry->seat && entry->seat->address[0])
            consensus_learn_address(self->config.consensus, entry->slot, entry->seat->address);
    return true;
}

bool member_ask_for_seat(struct members *self, struct arena *arena, const struct roster *roster,
                         bool has_followed, struct err *err)
{
    uint16_t slot = self->config.slot;
    const State__Seat *seat = roster_find(roster, slot).seat;
    if (seat && seat->removed == self->own.id)
        return err_set(err, ERR_PRECONDITION,
                       "this replica has been removed; stop it, or run `flarestack admin cluster "
                       "add`");
    if (!self->config.raft->auto_join || has_followed || (seat && seat->address[0]) ||
        !roster_overlooks(roster, self->config.raft, slot))
        return true;
    State__Seat wanted = STATE__SEAT__INIT;
    wanted.address = (char *)roster_listed_address(self->config.raft, slot);
    return roster_put_seat(self->config.bucket, arena, slot, &wanted, err);
}

bool member_join(struct members *self, struct arena *arena, struct err *err)
{
    struct roster roster;
    if (!member_survey(self, arena, &roster, err) || !member_publish(self, arena, err))
        return false;
    if (!self->own.active && !(member_ask_for_seat(self, arena, &roster, false, err) &&
                               seek_admission(self, arena, err)))
        return false;
    if (!self->recovers) {
        self->published = false;
        if (!member_publish(self, arena, err) || !save(self, err))
            return false;
        self->published = true;
    }
    if (self->recovers && clock_monotonic_ns() - self->published_ns < RECOVERY_PAUSE_NS)
        return err_set(err, ERR_UNAVAILABLE, "giving the other replicas time to see the recovery");
    if (!start_consensus(self, err) && err->code != ERR_CANCELED) {
        log_error("metastore", "cannot go on: %s", err->message);
        _exit(1);
    }
    return true;
}

bool member_resume(struct members *self, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    bool alone = self->config.raft->peer_count <= 1;
    if (!load(self, &arena, err))
        return false;
    if (alone && !self->own.active) {
        activate(self, &self->own.id, 1);
        if (!save(self, err))
            return false;
    }
    bool at_once = alone || (self->own.active && !self->own.has_old_log);
    return !at_once || start_consensus(self, err);
}
