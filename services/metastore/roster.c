#include "services/metastore/roster.h"

#include <stdio.h>

#include "services/metastore/raft_flags.h"
#include "services/metastore/record_file.h"

#define KEY_FOLDER "metastore/"
#define KEY_SEAT_PREFIX KEY_FOLDER "seat-"

static struct key key_of_seat(uint16_t slot)
{
    struct key key;
    snprintf(key.text, sizeof key.text, KEY_SEAT_PREFIX "%u", slot);
    return key;
}

/* 0 unless the key is the prefix and a slot. */
static uint16_t slot_in_key(const char *key, struct bytes prefix)
{
    int64_t slot;
    return bytes_has_prefix(bytes_of(key), prefix) &&
                   bytes_to_i64(bytes_of(key + prefix.size), &slot) && slot > 0 &&
                   slot <= UINT16_MAX
               ? (uint16_t)slot
               : 0;
}

static struct roster_entry *entry_for(struct arena *arena, struct roster *roster, uint16_t slot)
{
    VEC_EACH(entry, &roster->entries)
        if (entry->slot == slot)
            return entry;
    if (!VEC_PUSH(arena, &roster->entries, (struct roster_entry){slot}))
        return NULL;
    return &roster->entries.items[roster->entries.count - 1];
}

static bool read_file(struct bucket *bucket, struct arena *arena, const char *key,
                      struct roster *out, struct err *err)
{
    uint16_t member_slot = slot_in_key(key, BYTES(KEY_MEMBER_PREFIX));
    uint16_t slot = member_slot ? member_slot : slot_in_key(key, BYTES(KEY_SEAT_PREFIX));
    if (!slot)
        return true;
    struct roster_entry *entry = entry_for(arena, out, slot);
    if (!entry)
        return arena_error(arena, err);
    const void *file =
        record_file_get(bucket, arena, key,
                        member_slot ? &state__member__descriptor : &state__seat__descriptor, err);
    const State__Member *member = file;
    const State__Seat *seat = file;
    if (!file && err->code != ERR_CORRUPT)
        return err->code == ERR_NOT_FOUND;
    if (file && member_slot && MEMBER_SLOT(member->id) == slot) {
        entry->member = member;
        out->generation = MAX(out->generation, member->generation);
    } else if (file && !member_slot && (seat->removed || raft_flags_is_address(seat->address))) {
        entry->seat = seat;
    } else {
        entry->damaged = true;
    }
    return true;
}

bool roster_read(struct bucket *bucket, struct arena *arena, struct roster *out, struct err *err)
{
    struct bucket_page page = {0};
    *out = (struct roster){0};
    do {
        if (!bucket_list(bucket, KEY_FOLDER, page.next, arena, &page, 0, err))
            return false;
        for (size_t i = 0; i < page.count; i++)
            if (!read_file(bucket, arena, page.entries[i].key, out, err))
                return false;
    } while (page.next);
    return true;
}

bool roster_put_seat(struct bucket *bucket, struct arena *arena, uint16_t slot,
                     const State__Seat *seat, struct err *err)
{
    struct key key = key_of_seat(slot);
    return record_file_put(bucket, arena, key.text, seat, err);
}

bool roster_delete_seat(struct bucket *bucket, uint16_t slot, struct err *err)
{
    struct key key = key_of_seat(slot);
    return bucket_delete(bucket, key.text, 0, err);
}

bool roster_forget_seats(struct bucket *bucket, struct arena *arena, struct err *err)
{
    return record_file_delete_all(bucket, arena, KEY_SEAT_PREFIX, NULL, err);
}

struct roster_entry roster_find(const struct roster *roster, uint16_t slot)
{
    VEC_EACH(entry, &roster->entries)
        if (entry->slot == slot)
            return *entry;
    return (struct roster_entry){slot};
}

const char *roster_listed_address(const struct consensus_config *flags, uint16_t slot)
{
    for (size_t i = 0; i < flags->peer_count; i++)
        if (flags->peers[i].slot == slot)
            return flags->peers[i].address;
    return NULL;
}

const struct consensus_member *roster_member(const struct consensus_view *view, uint16_t slot)
{
    for (size_t i = 0; i < view->member_count; i++)
        if (MEMBER_SLOT(view->members[i].id) == slot)
            return &view->members[i];
    return NULL;
}

static bool lists(const State__Member *member, uint16_t slot)
{
    for (size_t i = 0; i < member->n_listed; i++)
        if (member->listed[i] == slot)
            return true;
    return false;
}

bool roster_overlooks(const struct roster *roster, const struct consensus_config *flags,
                      uint16_t slot)
{
    VEC_EACH(entry, &roster->entries)
        if (roster_listed_address(flags, entry->slot) && entry->member && entry->member->active &&
            !lists(entry->member, slot))
            return true;
    return false;
}

bool roster_check_upgraded(const struct roster *roster, const struct consensus_view *view,
                           uint16_t except_slot, struct err *err)
{
    for (size_t i = 0; i < view->member_count; i++) {
        struct roster_entry entry = roster_find(roster, MEMBER_SLOT(view->members[i].id));
        if (entry.slot != except_slot && entry.member && entry.member->revision < ROSTER_REVISION)
            return err_set(err, ERR_PRECONDITION,
                           "replica %u of the metastore runs an older release; upgrade it first",
                           entry.slot);
    }
    return true;
}

static bool is_wanted(const struct roster_entry *entry, const struct consensus_config *flags)
{
    if (entry->seat && !entry->seat->removed)
        return true;
    return roster_listed_address(flags, entry->slot) &&
           !(entry->seat && (!entry->member || entry->member->id == entry->seat->removed));
}

/* Whether the members' flags would have the same effect without it. */
static bool seat_is_spent(const struct roster *roster, const struct roster_entry *entry,
                          const struct consensus_view *view)
{
    bool removal = entry->seat->removed;
    if (removal && entry->member && entry->member->id != entry->seat->removed)
        return true;
    for (size_t i = 0; i < view->member_count; i++) {
        const State__Member *file = roster_find(roster, MEMBER_SLOT(view->members[i].id)).member;
        if (!file || !file->revision || lists(file, entry->slot) == removal)
            return false;
    }
    return true;
}

static void want(struct roster_plan *plan, enum member_change change, uint64_t member)
{
    plan->unsettled = true;
    /* Promoting one that is down takes long to fail, so it must not hold up the rest. */
    if (!plan->member || (plan->change == MEMBER_PROMOTE && change != MEMBER_PROMOTE)) {
        plan->change = change;
        plan->member = member;
    }
}

struct remainder {
    size_t voters;
    size_t reachable;
};

/* Whether the voters that would be left could commit the removal. `leaving` may be NULL. */
static bool can_spare(const struct consensus_view *view, const struct consensus_member *leaving,
                      struct remainder *rest)
{
    *rest = (struct remainder){0};
    for (const struct consensus_member *member = view->members;
         member < view->members + view->member_count; member++) {
        rest->voters += member != leaving && member->votes;
        rest->reachable += member != leaving && member->votes && member->reachable;
    }
    return !leaving || !leaving->votes || rest->reachable > rest->voters / 2;
}

/* A removal holds from the moment it is in the log, so a voter that has failed since it was asked
 * for could leave the cluster without a leader. */
static void want_gone(struct roster_plan *plan, const struct consensus_view *view,
                      const struct consensus_member *member)
{
    plan->unsettled = true;
    if (can_spare(view, member, &(struct remainder){0}))
        want(plan, MEMBER_REMOVE, member->id);
    else
        plan->kept = MEMBER_SLOT(member->id);
}

static void plan_wanted(const struct roster *roster, const struct roster_entry *entry,
                        const struct consensus_view *view, struct roster_plan *plan)
{
    const struct consensus_member *member = roster_member(view, entry->slot);
    const State__Member *file = entry->member;
    plan->unsettled |= !member || !member->votes;
    if (!file)
        return;
    if (member && member->id != file->id)
        want_gone(plan, view, member);
    else if (member && !member->votes && file->active && member->reachable)
        want(plan, MEMBER_PROMOTE, member->id);
    else if (!member && (!file->active || file->generation == roster->generation))
        want(plan, MEMBER_ADD, file->id);
}

struct roster_plan roster_plan(const struct roster *roster, const struct consensus_config *flags,
                               const struct consensus_view *view, uint64_t own_id)
{
    struct roster_plan plan = {0};
    struct err ignored;
    /* An older build reads no seats, and so could not answer a replica that only they name. */
    bool seats_count = roster_check_upgraded(roster, view, 0, &ignored) &&
                       view->member_count < CONSENSUS_MAX_PEERS;
    for (size_t i = 0; i < flags->peer_count; i++) {
        struct roster_entry entry = roster_find(roster, flags->peers[i].slot);
        plan.wanted += is_wanted(&entry, flags);
        plan.unsettled |= is_wanted(&entry, flags) && !entry.member;
    }
    VEC_EACH(entry, &roster->entries) {
        bool listed = roster_listed_address(flags, entry->slot);
        plan.unsettled |= entry->damaged && listed;
        plan.wanted += !listed && is_wanted(entry, flags);
        if (entry->damaged)
            continue;
        if (entry->seat && seat_is_spent(roster, entry, view))
            plan.spent_seat = entry->slot;
        /* The others' flags may follow this one's at any moment. */
        plan.unsettled |= entry->seat && listed == !entry->seat->removed;
        if (entry->slot != MEMBER_SLOT(own_id) && is_wanted(entry, flags) &&
            (listed || seats_count || roster_member(view, entry->slot)))
            plan_wanted(roster, entry, view, &plan);
    }
    for (size_t i = 0; i < view->member_count && !plan.member; i++) {
        struct roster_entry entry = roster_find(roster, MEMBER_SLOT(view->members[i].id));
        if (!entry.damaged && !is_wanted(&entry, flags))
            want_gone(&plan, view, &view->members[i]);
    }
    return plan;
}

static const char *address_of(const struct roster *roster, const struct consensus_config *flags,
                              uint16_t slot)
{
    const char *listed = roster_listed_address(flags, slot);
    const State__Seat *seat = roster_find(roster, slot).seat;
    return listed ? listed : seat ? seat->address : "";
}

bool roster_check_addition(const struct roster *roster, const struct consensus_config *flags,
                           const struct consensus_view *view, uint16_t slot, const char *address,
                           struct err *err)
{
    const struct consensus_member *member = roster_member(view, slot);
    const char *known = address_of(roster, flags, slot);
    if ((roster_listed_address(flags, slot) || (member && member->votes && known[0])) &&
        strcmp(known, address) != 0)
        return err_set(err, ERR_PRECONDITION,
                       "replica %u is at %s. To move it, change --raft-peers on every replica",
                       slot, known);
    for (size_t i = 0; i < view->member_count; i++) {
        uint16_t other = MEMBER_SLOT(view->members[i].id);
        if (other != slot && strcmp(address_of(roster, flags, other), address) == 0)
            return err_set(err, ERR_PRECONDITION, "%s is the address of replica %u", address,
                           other);
    }
    if (!member && view->member_count >= CONSENSUS_MAX_PEERS)
        return err_set(err, ERR_PRECONDITION, "a cluster has at most %d replicas",
                       CONSENSUS_MAX_PEERS);
    return roster_check_upgraded(roster, view, 0, err);
}

bool roster_check_removal(const struct roster *roster, const struct consensus_view *view,
                          uint16_t slot, struct err *err)
{
    struct roster_entry entry = roster_find(roster, slot);
    const struct consensus_member *leaving = roster_member(view, slot);
    if (!leaving && !entry.member && !entry.seat)
        return err_set(err, ERR_PRECONDITION, "there is no replica %u", slot);
    /* Once it is under way, the answer must not turn into a refusal. */
    if (entry.seat && leaving && entry.seat->removed == leaving->id)
        return true;
    struct remainder rest;
    if (!can_spare(view, leaving, &rest))
        return err_set(err, ERR_PRECONDITION,
                       "without replica %u, only %zu of %zu voters could be reached, which is no "
                       "majority",
                       slot, rest.reachable, rest.voters);
    return roster_check_upgraded(roster, view, slot, err);
}
