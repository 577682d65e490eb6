/* The calls that ask every replica of the metastore, and so work without a leader. */
#include <stdlib.h>

#include "common/base/vec.h"
#include "common/service/readiness.h"
#include "proto/flarestack/metastore/v1/replica.pb-c.h"
#include "services/query-frontend/admin/operations.h"

#define MAX_ADDRESSES 16
#define DESCRIBE_TIMEOUT_NS (3 * NS_PER_SECOND)

struct census {
    VEC(Ops__Replica *) replicas;
    VEC(Ops__Replica *) silent;
    const Meta__DescribeResponse *authority; /* The leader's, or the best informed. */
    bool is_led;
    bool has_old; /* One that can be neither asked nor told. */
};

static void *ask(struct request *request, const char *address, const char *path,
                 const void *message, const ProtobufCMessageDescriptor *output, int64_t timeout_ns,
                 struct err *err)
{
    struct rpc_call call = {
        .path = path,
        .message = message,
        .output = output,
        .arena = request->arena,
        .parent = request,
        .deadline_ns = MIN(request->deadline_ns, clock_monotonic_ns() + timeout_ns),
    };
    snprintf(call.peer.address, sizeof call.peer.address, "%s", address);
    const struct frontend *frontend = request->state;
    return rpc_wait(frontend->context->metastore, &call, err) ? call.reply : NULL;
}

static bool leads(const Ops__Replica *replica)
{
    return strcmp(replica->role, "leader") == 0;
}

static bool votes(const Ops__Replica *replica)
{
    return leads(replica) || strcmp(replica->role, "voter") == 0;
}

static bool knows_better(const Ops__Replica *a, const Ops__Replica *b)
{
    if (leads(a) != leads(b))
        return leads(a);
    return a->term != b->term ? a->term > b->term : a->last_index > b->last_index;
}

static Ops__Replica *find(const struct census *census, uint32_t id)
{
    VEC_EACH(replica, &census->replicas)
        if ((*replica)->id == id)
            return *replica;
    return NULL;
}

static bool hear(struct request *request, const struct peer *peer, struct census *census)
{
    struct arena *arena = request->arena;
    struct err err;
    const Meta__DescribeResponse *answer =
        ask(request, peer->address, REPLICA_SERVICE "Describe",
            &(Meta__DescribeRequest)META__DESCRIBE_REQUEST__INIT,
            &meta__describe_response__descriptor, DESCRIBE_TIMEOUT_NS, &err);
    char *address = arena_string(arena, bytes_of(peer->address));
    if (answer && answer->replica) {
        answer->replica->address = address;
        census->is_led |= answer->is_led;
        if (!census->authority || knows_better(answer->replica, census->authority->replica))
            census->authority = answer;
        return address && (find(census, answer->replica->id) ||
                           VEC_PUSH(arena, &census->replicas, answer->replica));
    }
    bool is_old = answer || err.code == ERR_NOT_FOUND || err.code == ERR_UNIMPLEMENTED;
    census->has_old |= is_old;
    Ops__Replica *silent = ARENA_NEW(arena, Ops__Replica);
    if (!silent || !address)
        return false;
    ops__replica__init(silent);
    silent->address = address;
    silent->problem = arena_string(
        arena, bytes_of(is_old ? "it runs an older release, or is no metastore" : err.message));
    return silent->problem && VEC_PUSH(arena, &census->silent, silent);
}

/* A replica may not know that it has been removed or deposed. */
static bool apply_configuration(struct arena *arena, struct census *census)
{
    const Meta__DescribeResponse *authority = census->authority;
    VEC_EACH(replica, &census->replicas)
        if (*replica != authority->replica)
            (*replica)->role = "outside";
    for (size_t i = 0; i < authority->n_members; i++) {
        Ops__Replica *member = authority->members[i];
        Ops__Replica *heard = find(census, member->id);
        if (heard && heard != authority->replica) {
            heard->role = member->role;
        } else if (!heard) {
            member->problem = "no address in --metastore answers for it";
            if (!VEC_PUSH(arena, &census->replicas, member))
                return false;
        }
    }
    return true;
}

static int by_id(const void *left, const void *right)
{
    return COMPARE((*(Ops__Replica *const *)left)->id, (*(Ops__Replica *const *)right)->id);
}

static bool take_census(struct request *request, struct census *census, struct err *err)
{
    const struct frontend *frontend = request->state;
    struct peer peers[MAX_ADDRESSES];
    size_t count = peers_rank(frontend->context->metastore, 0, peers, COUNT_OF(peers));
    *census = (struct census){0};
    if (!count)
        return err_set(err, ERR_UNAVAILABLE, "no name in --metastore resolves");
    for (size_t i = 0; i < count; i++)
        if (!hear(request, &peers[i], census))
            return arena_error(request->arena, err);
    if (!census->authority)
        return true;
    if (!apply_configuration(request->arena, census))
        return arena_error(request->arena, err);
    qsort((void *)census->replicas.items, census->replicas.count, sizeof(Ops__Replica *), by_id);
    return true;
}

void *operations_cluster_status(struct request *request, struct err *err)
{
    struct census census;
    Ops__GetClusterStatusResponse *out = ARENA_NEW(request->arena, Ops__GetClusterStatusResponse);
    if (!(out ? take_census(request, &census, err) : arena_error(request->arena, err)))
        return NULL;
    ops__get_cluster_status_response__init(out);
    VEC_EACH(replica, &census.replicas) {
        out->voters += votes(*replica);
        out->ready_voters += votes(*replica) && (*replica)->ready;
        if (leads(*replica))
            out->leader = (*replica)->id;
    }
    if (census.authority)
        out->cluster_id = census.authority->cluster_id;
    out->replicas = census.replicas.items;
    out->n_replicas = census.replicas.count;
    out->silent = census.silent.items;
    out->n_silent = census.silent.count;
    return out;
}

/* One that --metastore lacks would lead with nobody able to call it. */
static bool check_answers(const struct census *census, uint32_t id, struct err *err)
{
    const Ops__Replica *replica = find(census, id);
    return (replica && replica->address[0]) ||
           err_set(err, ERR_PRECONDITION, "no address in --metastore answers as replica %u", id);
}

static bool choose_successor(const struct census *census, uint32_t *id, struct err *err)
{
    const Ops__Replica *best = NULL;
    VEC_EACH(replica, &census->replicas)
        if (votes(*replica) && !leads(*replica) && (*replica)->ready &&
            (!best || (*replica)->last_index > best->last_index))
            best = *replica;
    *id = best ? best->id : 0;
    return best || err_set(err, ERR_PRECONDITION, "no other voter is ready");
}

void *operations_transfer_leader(struct request *request, struct err *err)
{
    Ops__TransferLeaderRequest *wanted = request->message;
    struct census census;
    if (!take_census(request, &census, err) ||
        !(wanted->id ? check_answers(&census, wanted->id, err)
                     : choose_successor(&census, &wanted->id, err)))
        return NULL;
    return admin_ask_metastore(request, METASTORE_ADMIN_SERVICE "TransferLeader", wanted,
                               &ops__change_response__descriptor, err);
}

void *operations_recover_cluster(struct request *request, struct err *err)
{
    const Ops__RecoverClusterRequest *wanted = request->message;
    struct census census;
    if (!take_census(request, &census, err) || !check_answers(&census, wanted->id, err))
        return NULL;
    if (census.is_led || census.has_old) {
        err_format(err, ERR_PRECONDITION, "%s",
                   census.is_led ? "the cluster has a leader, and needs no recovery"
                                 : "a replica runs an older release; upgrade or stop it first");
        return NULL;
    }
    return ask(request, find(&census, wanted->id)->address, REPLICA_SERVICE "Recover", wanted,
               &ops__recover_cluster_response__descriptor, NS_PER_MINUTE, err);
}
