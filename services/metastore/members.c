#include "services/metastore/members.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/units.h"
#include "services/metastore/record_file.h"
#include "services/metastore/routine.h"

#define LOCAL_FILE "member"
#define SCRATCH_BYTES MIB
#define JOINING_REST_NS (100 * NS_PER_MS)
#define REST_NS (500 * NS_PER_MS)
#define CHANGE_TIMEOUT_NS (30 * NS_PER_SECOND)
#define CLOCK_WAIT_NS (3 * NS_PER_SECOND)
#define COMPLAINT_INTERVAL_NS (10 * NS_PER_SECOND)

struct members {
    struct members_config config;
    struct routine *routine;
    bool started;
    bool published; /* The bucket has `own` as it is now. */
    int64_t complained_ns;
    State__Member own;
    uint64_t founders[CONSENSUS_MAX_PEERS];
    uint64_t listed[CONSENSUS_MAX_MEMBERS];
};

static struct key key_of_member(uint16_t slot)
{
    struct key key;
    snprintf(key.text, sizeof key.text, KEY_MEMBER_PREFIX "%u", slot);
    return key;
}

/* Leaves *out NULL if that replica has never started. */
static bool fetch(struct members *self, struct arena *arena, uint16_t slot, State__Member **out,
                  struct err *err)
{
    struct key key = key_of_member(slot);
    *out = record_file_get(self->config.bucket, arena, key.text, &state__member__descriptor, err);
    if (*out && MEMBER_SLOT((*out)->id) != slot)
        return err_set(err, ERR_CORRUPT, "%s is another replica's", key.text);
    return *out || err->code == ERR_NOT_FOUND;
}

static bool publish(struct members *self, struct arena *arena, struct err *err)
{
    struct key key = key_of_member(self->config.slot);
    if (!self->published)
        self->published = record_file_put(self->config.bucket, arena, key.text, &self->own, err);
    return self->published;
}

static bool save(struct members *self, struct arena *arena, struct err *err)
{
    struct bytes file;
    self->published = false;
    return record_file_encode(arena, &self->own, &file, err) &&
           disk_write(self->config.disk, LOCAL_FILE, file, err);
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
        self->own.id =
            random_u64() >> 1 >> MEMBER_SLOT_BITS << MEMBER_SLOT_BITS | self->config.slot;
        return err->code == ERR_NOT_FOUND &&
               (self->config.raft->peer_count <= 1 || save(self, arena, err));
    }
    const State__Member *saved = record_file_decode(arena, &state__member__descriptor, file, err);
    if (!saved)
        return err_wrap(err, "%s/" LOCAL_FILE, directory);
    if (MEMBER_SLOT(saved->id) != self->config.slot)
        return err_set(err, ERR_PRECONDITION, "%s belongs to the replica with --raft-id %u",
                       directory, MEMBER_SLOT(saved->id));
    self->own.id = saved->id;
    if (saved->active)
        activate(self, saved->founders, saved->n_founders);
    return true;
}

static bool start_consensus(struct members *self, struct err *err)
{
    disk_make_room(self->config.disk);
    self->started = consensus_start(self->config.consensus, self->own.id, self->founders,
                                    self->own.n_founders, err);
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
        if (!fetch(self, arena, raft->peers[i].slot, &peer, &failure)) {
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
                       "waiting for a leader to admit this replica. If most replicas have lost "
                       "their data, empty every --data-dir and run `flarestack admin rebuild`");
        }
    }
    /* Only one may found, or two could disagree about the first entry of the log. */
    if (new_count == raft->peer_count && new_ids[0] == self->own.id)
        activate(self, new_ids, new_count);
    return self->own.active;
}

/* The bucket must show it active before it votes, or the others could found a second cluster. */
static bool join(struct members *self, struct arena *arena, struct err *err)
{
    if (!self->own.active && !(publish(self, arena, err) && seek_admission(self, arena, err)))
        return false;
    self->published = false;
    if (!publish(self, arena, err) || !save(self, arena, err))
        return false;
    self->published = true;
    if (!start_consensus(self, err) && err->code != ERR_CANCELED) {
        log_error("metastore", "cannot go on: %s", err->message);
        _exit(1);
    }
    return true;
}

static bool change(struct members *self, enum member_change change, uint64_t id, struct err *err)
{
    static const char *const done[] = {
        [MEMBER_ADD] = "added without a vote",
        [MEMBER_PROMOTE] = "has caught up, and votes",
        [MEMBER_REMOVE] = "removed",
    };
    if (!consensus_change(self->config.consensus, change, id,
                          clock_monotonic_ns() + CHANGE_TIMEOUT_NS, err))
        return err_wrap(err, "changing replica %u", MEMBER_SLOT(id));
    log_info("metastore", "replica %u (%016llx) %s", MEMBER_SLOT(id), (unsigned long long)id,
             done[change]);
    routine_wake(self->routine);
    return true;
}

/* Makes at most one change, and sets *changed if it tried. */
static bool tend_slot(struct members *self, struct arena *arena, const struct consensus_view *view,
                      uint16_t slot, bool *changed, struct err *err)
{
    const struct consensus_member *member = NULL;
    for (size_t i = 0; i < view->member_count; i++)
        if (MEMBER_SLOT(view->members[i].id) == slot)
            member = &view->members[i];
    if (slot == self->config.slot || (member && member->votes && member->reachable))
        return true;
    State__Member *file;
    if (!fetch(self, arena, slot, &file, err))
        return false;
    *changed = file && (!member || member->id != file->id || (!member->votes && file->active));
    if (!*changed)
        return true;
    if (!member)
        return change(self, MEMBER_ADD, file->id, err);
    return change(self, member->id == file->id ? MEMBER_PROMOTE : MEMBER_REMOVE, member->id, err);
}

static bool is_listed(const struct consensus_config *raft, uint64_t id)
{
    for (size_t i = 0; i < raft->peer_count; i++)
        if (raft->peers[i].slot == MEMBER_SLOT(id))
            return true;
    return false;
}

/* Brings the configuration a step nearer to --raft-peers and the Member files. */
static bool tend(struct members *self, struct arena *arena, const struct consensus_view *view,
                 struct err *err)
{
    const struct consensus_config *raft = self->config.raft;
    bool changed = false;
    bool succeeded = true;
    for (size_t i = 0; i < raft->peer_count && !changed; i++)
        succeeded &= tend_slot(self, arena, view, raft->peers[i].slot, &changed, err);
    for (size_t i = 0; i < view->member_count && !changed; i++)
        if (!is_listed(raft, view->members[i].id))
            return change(self, MEMBER_REMOVE, view->members[i].id, err);
    return succeeded;
}

static bool take_part(struct members *self, struct arena *arena, struct err *err)
{
    struct consensus_view view = consensus_view(self->config.consensus);
    if (view.leads) {
        self->published &= self->own.n_members == view.member_count;
        self->own.n_members = view.member_count;
        for (size_t i = 0; i < view.member_count; i++) {
            self->published &= self->listed[i] == view.members[i].id;
            self->listed[i] = view.members[i].id;
        }
    } else if (view.clock_check != self->own.clock_check) {
        self->own.clock_check = view.clock_check;
        self->own.clock_skew = view.clock_skew_ns;
        self->published = false;
    }
    return publish(self, arena, err) && (!view.leads || tend(self, arena, &view, err));
}

static int64_t members_step(void *data)
{
    struct members *self = data;
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct err err;
    int64_t now_ns = clock_monotonic_ns();
    if ((self->started ? take_part : join)(self, &arena, &err))
        return REST_NS;
    if (now_ns - self->complained_ns < COMPLAINT_INTERVAL_NS)
        return self->started ? REST_NS : JOINING_REST_NS;
    self->complained_ns = now_ns;
    log_warn("metastore", "%s", err.message);
    return REST_NS;
}

bool members_start(const struct members_config *config, struct members **out, struct err *err)
{
    struct members *self = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct members){*config, .own = STATE__MEMBER__INIT};
    self->own.founders = self->founders;
    self->own.members = self->listed;
    self->complained_ns = clock_monotonic_ns() - COMPLAINT_INTERVAL_NS + 2 * NS_PER_SECOND;
    *out = self;

    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    bool alone = config->raft->peer_count <= 1;
    if (!load(self, &arena, err))
        return false;
    if (alone && !self->own.active) {
        activate(self, &self->own.id, 1);
        if (!save(self, &arena, err))
            return false;
    }
    return (!self->own.active || start_consensus(self, err)) &&
           (alone || routine_start("members", members_step, self, &self->routine, err));
}

void members_stop(struct members *self)
{
    if (self)
        routine_stop(self->routine);
}

void members_free(struct members *self)
{
    if (self)
        routine_free(self->routine);
    free(self);
}

void members_wake(struct members *self)
{
    if (self)
        routine_wake(self->routine);
}

/* Counts this replica and those that have answered the check. */
static bool count_agreeing(struct members *self, const struct consensus_view *view, uint64_t check,
                           size_t *agreeing, bool *all_in, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    *agreeing = 1;
    *all_in = true;
    for (size_t i = 0; i < view->member_count; i++) {
        uint16_t slot = MEMBER_SLOT(view->members[i].id);
        State__Member *file;
        if (slot == self->config.slot)
            continue;
        if (!fetch(self, &arena, slot, &file, err))
            return false;
        if (!file || file->clock_check != check) {
            *all_in &= !view->members[i].reachable;
        } else if (file->clock_skew > CLOCK_TOLERANCE_NS ||
                   file->clock_skew < -CLOCK_TOLERANCE_NS) {
            return err_set(err, ERR_PRECONDITION, "the clocks of replicas %u and %u differ by %s",
                           self->config.slot, slot, DURATION_TEXT(llabs(file->clock_skew | 1)));
        } else {
            ++*agreeing;
        }
    }
    return true;
}

bool members_check_clocks(struct members *self, struct err *err)
{
    struct consensus_view view = consensus_view(self->config.consensus);
    if (view.member_count == 1)
        return true;
    State__ClockCheck check = STATE__CLOCK_CHECK__INIT;
    check.id = random_u64();
    State__Command command = STATE_COMMAND(CHECK_CLOCKS, check_clocks, &check);
    int64_t deadline_ns = clock_monotonic_ns() + CLOCK_WAIT_NS;
    if (!consensus_apply(self->config.consensus, &command, deadline_ns, NULL, err))
        return false;
    size_t agreeing = 0;
    for (bool all_in = false; !all_in && clock_monotonic_ns() < deadline_ns;) {
        routine_sleep(200 * NS_PER_MS);
        if (!count_agreeing(self, &view, check.id, &agreeing, &all_in, err))
            return false;
    }
    return agreeing > view.member_count / 2 ||
           err_set(err, ERR_UNAVAILABLE, "too few replicas have reported their clocks");
}
