#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/units.h"
#include "services/metastore/members_private.h"

#define CLOCK_WAIT_NS (3 * NS_PER_SECOND)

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
    return member_start_over(self, count << MEMBER_SLOT_BITS | self->config.slot, true, err);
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
        if (!member_fetch(self, &arena, slot, &file, err))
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
