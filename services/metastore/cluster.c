#include "services/metastore/cluster.h"

#include "common/base/version.h"
#include "services/metastore/lookup.h"
#include "services/metastore/raft_flags.h"
#include "services/metastore/routine.h"

/* Longer than libraft tries to hand over. */
#define TRANSFER_WAIT_NS (2 * NS_PER_SECOND)
#define TRANSFER_POLL_NS (5 * NS_PER_MS)

static Ops__Replica *describe_slot(struct core *core, struct arena *arena,
                                   const struct consensus_view *view, uint16_t slot)
{
    Ops__Replica *out = lookup_message(arena, &ops__replica__descriptor);
    char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
    consensus_address(core->consensus, slot, address);
    if (!out || !(out->raft_address = arena_string(arena, bytes_of(address))))
        return NULL;
    const struct consensus_member *member = roster_member(view, slot);
    out->id = slot;
    out->role = !member ? "outside" : member->votes ? "voter" : "learner";
    return out;
}

bool cluster_describe(struct replica *replica, struct arena *arena,
                      const Meta__DescribeRequest *request, Meta__DescribeResponse *out,
                      struct err *err)
{
    struct core *core = &replica->core;
    if (request->leader_only)
        return core_leads(core, err);
    struct consensus_view view = consensus_view(core->consensus);
    Ops__Replica *own = out->replica = describe_slot(core, arena, &view, replica->slot);
    out->members = ARENA_ARRAY(arena, Ops__Replica *, view.member_count);
    out->cluster_id = arena_string(arena, bytes_of(state_header(core->state).cluster_id));
    if (!own || !out->members || !out->cluster_id)
        return arena_error(arena, err);
    for (size_t i = 0; i < view.member_count; i++)
        if (!(out->members[out->n_members++] =
                  describe_slot(core, arena, &view, MEMBER_SLOT(view.members[i].id))))
            return arena_error(arena, err);
    out->is_led = view.has_leader && view.votes;
    if (view.leads)
        own->role = "leader";
    own->term = view.term;
    own->last_index = view.last_index;
    own->applied_index = view.applied_index;
    own->version = (char *)version_number();
    own->ready = replica_ready(replica, err);
    return own->ready || (own->problem = arena_string(arena, bytes_of(err->message))) ||
           arena_error(arena, err);
}

bool cluster_recover(struct replica *replica, const Ops__RecoverClusterRequest *request,
                     struct err *err)
{
    if (request->id != replica->slot)
        return err_set(err, ERR_PRECONDITION, "this is replica %u, not %u", replica->slot,
                       request->id);
    return members_recover(replica->core.members, err);
}

static bool seat(struct replica *replica, struct arena *arena, uint32_t id, const char *address,
                 Ops__ChangeResponse *out, struct err *err)
{
    bool done;
    if (id < 1 || id > UINT16_MAX)
        return err_set(err, ERR_INVALID, "a replica's ID is from 1 to 65535");
    if (!members_seat(replica->core.members, (uint16_t)id, address, &done, err))
        return false;
    out->id = id;
    out->done = done;
    /* What a deposed leader sees proves nothing. */
    if (done)
        return core_catch_up(&replica->core, err);
    return (out->waiting_for = arena_string(arena, bytes_of(err->message))) ||
           arena_error(arena, err);
}

bool cluster_add(struct replica *replica, struct arena *arena,
                 const Ops__AddReplicaRequest *request, Ops__ChangeResponse *out, struct err *err)
{
    if (!raft_flags_is_address(request->raft_address))
        return err_set(err, ERR_INVALID,
                       "a Raft address is host:port, with a name or an IPv4 address");
    return seat(replica, arena, request->id, request->raft_address, out, err);
}

bool cluster_remove(struct replica *replica, struct arena *arena,
                    const Ops__RemoveReplicaRequest *request, Ops__ChangeResponse *out,
                    struct err *err)
{
    return seat(replica, arena, request->id, NULL, out, err);
}

bool cluster_transfer(struct replica *replica, const Ops__TransferLeaderRequest *request,
                      Ops__ChangeResponse *out, struct err *err)
{
    struct consensus *consensus = replica->core.consensus;
    out->id = request->id;
    out->done = request->id == replica->slot;
    if (out->done)
        return true;
    struct consensus_view view = consensus_view(consensus);
    const struct consensus_member *member =
        request->id <= UINT16_MAX ? roster_member(&view, (uint16_t)request->id) : NULL;
    if (!member || !member->votes)
        return err_set(err, ERR_PRECONDITION, "replica %u is not a voter", request->id);
    consensus_transfer(consensus, member->id);
    for (int64_t until_ns = clock_monotonic_ns() + TRANSFER_WAIT_NS;
         consensus_view(consensus).leads && clock_monotonic_ns() < until_ns;)
        routine_sleep(TRANSFER_POLL_NS);
    out->waiting_for = "the election";
    return true;
}
