#include "services/metastore/members.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/units.h"
#include "services/metastore/core.h"
#include "services/metastore/record_file.h"
#include "services/metastore/restart.h"
#include "services/metastore/routine.h"

#define LOCAL_FILE "member"
#define SCRATCH_BYTES MIB
#define JOINING_REST_NS (250 * NS_PER_MS)
#define REST_NS (500 * NS_PER_MS)
#define CHANGE_TIMEOUT_NS (30 * NS_PER_SECOND)
#define CLOCK_WAIT_NS (3 * NS_PER_SECOND)
#define COMPLAINT_INTERVAL_NS (10 * NS_PER_SECOND)

/* How often the roster is read while something is amiss, and for newcomers while nothing is. */
#define SURVEY_INTERVAL_NS NS_PER_SECOND
#define AUTO_JOIN_INTERVAL_NS (5 * NS_PER_SECOND)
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

/* Raft cannot be given another log or ID while it runs. */
static bool start_over(struct members *self, uint64_t generation, bool founds, struct err *err)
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
    return start_over(self, roster->generation, false, err) &&
           err_set(err, ERR_UNAVAILABLE, "this replica is starting again");
}

static bool survey(struct members *self, struct arena *arena, struct roster *roster,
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

/* Fails if it has been removed. */
static bool ask_for_seat(struct members *self, struct arena *arena, const struct roster *roster,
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

/* The bucket must show it active before it votes, or the others could found a second cluster. */
static bool join(struct members *self, struct arena *arena, struct err *err)
{
    struct roster roster;
    if (!survey(self, arena, &roster, err) || !publish(self, arena, err))
        return false;
    if (!self->own.active &&
        !(ask_for_seat(self, arena, &roster, false, err) && seek_admission(self, arena, err)))
        return false;
    if (!self->recovers) {
        self->published = false;
        if (!publish(self, arena, err) || !save(self, err))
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

static bool plan(struct members *self, struct arena *arena, const struct consensus_view *view,
                 struct roster_plan *out, struct err *err)
{
    struct roster roster;
    HOLD(&self->seats_lock);
    if (!survey(self, arena, &roster, err))
        return false;
    *out = roster_plan(&roster, self->config.raft, view, self->own.id);
    return !out->spent_seat || roster_delete_seat(self->config.bucket, out->spent_seat, err);
}

/* Brings the configuration a step nearer to the roster. */
static bool tend(struct members *self, struct arena *arena, const struct consensus_view *view,
                 struct err *err)
{
    int64_t since_ns = clock_monotonic_ns() - self->surveyed_ns;
    bool amiss = self->unsettled;
    for (size_t i = 0; i < view->member_count; i++)
        amiss |= !view->members[i].votes || !view->members[i].reachable;
    if (!atomic_exchange(&self->seats_changed, false) && view->term == self->surveyed_term &&
        !(amiss && since_ns >= SURVEY_INTERVAL_NS) &&
        !(self->config.raft->auto_join && since_ns >= AUTO_JOIN_INTERVAL_NS))
        return true;
    struct roster_plan next;
    self->unsettled = true;
    self->surveyed_term = view->term;
    if (!plan(self, arena, view, &next, err))
        return false;
    self->unsettled = next.unsettled;
    self->wanted = next.wanted;
    if (next.member == self->own.id)
        consensus_transfer(self->config.consensus, 0);
    if (next.kept && !next.member)
        return err_set(err, ERR_UNAVAILABLE,
                       "replica %u stays for now: without it, the voters that can be reached would "
                       "be no majority",
                       next.kept);
    if (next.member == self->own.id || !next.member)
        return true;
    if (!change(self, next.change, next.member, err))
        return false;
    self->seats_changed = true; /* The next change need not wait. */
    return true;
}

/* A follower reads the roster only when it is left out, or lacks an address. */
static bool follow(struct members *self, struct arena *arena, const struct consensus_view *view,
                   struct err *err)
{
    bool left_out = !view->has_leader || !view->votes;
    bool lacks_address = false;
    for (size_t i = 0; i < view->member_count; i++) {
        uint16_t slot = MEMBER_SLOT(view->members[i].id);
        char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
        consensus_address(self->config.consensus, slot, address);
        lacks_address |= !address[0] || (!view->members[i].reachable &&
                                         !roster_listed_address(self->config.raft, slot));
    }
    if (!left_out && !lacks_address)
        return true;
    if (clock_monotonic_ns() - self->surveyed_ns < SURVEY_INTERVAL_NS) {
        HOLD(&self->lock);
        *err = self->absence;
        return err->code == ERR_NONE;
    }
    struct roster roster;
    return survey(self, arena, &roster, err) &&
           (!left_out || ask_for_seat(self, arena, &roster, view->has_followed, err));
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
    if (view.has_leader && view.votes)
        self->led_ns = clock_monotonic_ns();
    return publish(self, arena, err) && (view.leads ? tend : follow)(self, arena, &view, err);
}

static int64_t members_step(void *data)
{
    struct members *self = data;
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct err err;
    int64_t now_ns = clock_monotonic_ns();
    bool succeeded = (self->started ? take_part : join)(self, &arena, &err);
    pthread_mutex_lock(&self->lock);
    self->absence = succeeded ? (struct err){ERR_NONE} : err;
    pthread_mutex_unlock(&self->lock);
    if (succeeded)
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
    *self = (struct members){*config, .own = STATE__MEMBER__INIT, .led_ns = clock_monotonic_ns(),
                             .seats_lock = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    self->wanted = MAX(config->raft->peer_count, 1);
    self->own.revision = ROSTER_REVISION;
    self->own.listed = self->peer_slots;
    for (size_t i = 0; i < config->raft->peer_count; i++)
        self->peer_slots[self->own.n_listed++] = config->raft->peers[i].slot;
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
        if (!save(self, err))
            return false;
    }
    bool at_once = alone || (self->own.active && !self->own.has_old_log);
    return (!at_once || start_consensus(self, err)) &&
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

size_t members_wanted(struct members *self)
{
    return self->wanted;
}

bool members_absence(struct members *self, struct err *why)
{
    HOLD(&self->lock);
    if (self->absence.code != ERR_NONE)
        *why = self->absence;
    return self->absence.code != ERR_NONE;
}

bool members_check_upgraded(struct members *self, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct consensus_view view = consensus_view(self->config.consensus);
    struct roster roster;
    return view.member_count == 1 || (roster_read(self->config.bucket, &arena, &roster, err) &&
                                      roster_check_upgraded(&roster, &view, 0, err));
}

bool members_check_generation(struct members *self, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct roster roster;
    if (self->config.raft->peer_count <= 1)
        return true;
    if (!roster_read(self->config.bucket, &arena, &roster, err))
        return false;
    self->seats_changed |= roster.generation > self->generation;
    return roster.generation <= self->generation ||
           err_set(err, ERR_UNAVAILABLE, "the cluster has been recovered without this replica");
}

bool members_seat(struct members *self, uint16_t slot, const char *address, bool *done,
                  struct err *why)
{
    if (!self->routine)
        return err_set(why, ERR_PRECONDITION,
                       "this metastore is alone, and has no Raft port. To grow it, restart it with "
                       "--raft-peers that list the others too");
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct roster roster;
    State__Seat seat = STATE__SEAT__INIT;
    HOLD(&self->seats_lock);
    if (!roster_read(self->config.bucket, &arena, &roster, why))
        return false;
    struct consensus_view view = consensus_view(self->config.consensus);
    /* A new leader has yet to hear from everybody. */
    for (int64_t until_ns = clock_monotonic_ns() + SURVEY_INTERVAL_NS;
         !address && !roster_check_removal(&roster, &view, slot, why) &&
         clock_monotonic_ns() < until_ns;
         view = consensus_view(self->config.consensus))
        routine_sleep(SURVEY_INTERVAL_NS / 10);
    if (!view.leads)
        return err_set(why, ERR_UNAVAILABLE, "this metastore replica is not the leader");
    if (!(address ? roster_check_addition(&roster, self->config.raft, &view, slot, address, why)
                  : roster_check_removal(&roster, &view, slot, why)))
        return false;
    struct roster_entry entry = roster_find(&roster, slot);
    const struct consensus_member *member = roster_member(&view, slot);
    if (address)
        seat.address = (char *)address;
    else
        seat.removed = entry.member ? entry.member->id : member ? member->id : slot;
    if (!entry.seat || entry.seat->removed != seat.removed ||
        strcmp(entry.seat->address, seat.address) != 0) {
        if (!roster_put_seat(self->config.bucket, &arena, slot, &seat, why))
            return false;
        self->seats_changed = true;
        routine_wake(self->routine);
    }
    *done = address ? member && member->votes : !member;
    err_format(why, ERR_NONE, "replica %u to %s", slot,
               !address ? "leave"
               : member && entry.member && entry.member->active
                   ? "catch up, which needs every replica to reach its Raft address"
                   : "start, with this bucket and with --raft-peers that list every replica");
    return true;
}

bool members_recover(struct members *self, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct roster roster;
    if (!roster_read(self->config.bucket, &arena, &roster, err))
        return false;
    struct consensus_view view = consensus_view(self->config.consensus);
    if (view.has_leader && view.votes)
        return err_set(err, ERR_PRECONDITION, "the cluster has a leader, and needs no recovery");
    if (clock_monotonic_ns() - self->led_ns < RECOVERY_PAUSE_NS)
        return err_set(err, ERR_UNAVAILABLE, "an election may be under way");
    log_warn("metastore", "dropping the log, to found the cluster anew");
    /* Of two replicas that are told to at once, one gives way. */
    uint64_t count = (roster.generation >> MEMBER_SLOT_BITS) + 1;
    return start_over(self, count << MEMBER_SLOT_BITS | self->config.slot, true, err);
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
