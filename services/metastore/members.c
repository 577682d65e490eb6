#include <stdlib.h>

#include "common/base/log.h"
#include "services/metastore/members_private.h"

#define JOINING_REST_NS (250 * NS_PER_MS)
#define REST_NS (500 * NS_PER_MS)
#define CHANGE_TIMEOUT_NS (30 * NS_PER_SECOND)
#define COMPLAINT_INTERVAL_NS (10 * NS_PER_SECOND)
/* How often the roster is read for newcomers while nothing is amiss. */
#define AUTO_JOIN_INTERVAL_NS (5 * NS_PER_SECOND)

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
    if (!member_survey(self, arena, &roster, err))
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
    return member_survey(self, arena, &roster, err) &&
           (!left_out || member_ask_for_seat(self, arena, &roster, view->has_followed, err));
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
    return member_publish(self, arena, err) &&
           (view.leads ? tend : follow)(self, arena, &view, err);
}

static int64_t members_step(void *data)
{
    struct members *self = data;
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct err err;
    int64_t now_ns = clock_monotonic_ns();
    bool succeeded = (self->started ? take_part : member_join)(self, &arena, &err);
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

    return member_resume(self, err) &&
           (config->raft->peer_count <= 1 ||
            routine_start("members", members_step, self, &self->routine, err));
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
