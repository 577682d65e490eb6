/* `flarestack admin cluster`: the replicas of the metastore. */
#include <inttypes.h>

#include "cli/admin.h"
#include "common/base/units.h"
#include "common/base/wait.h"
#include "proto/flarestack/v1/operations.pb-c.h"

#define POLL_NS (250 * NS_PER_MS)

struct change_config {
    int64_t wait_ns;
    bool yes;
};

static const struct flag change_flags[] = {
    {"wait", FLAG_DURATION(struct change_config, wait_ns), "2m",
     "How long to wait for the change to take effect."},
    {"yes", FLAG_BOOL(struct change_config, yes), NULL,
     "Confirm that the lost replicas are stopped, and go ahead."},
};

static bool read_id(struct bytes text, uint32_t *out, struct err *err)
{
    int64_t id;
    if (!bytes_to_i64(text, &id) || id < 1 || id > UINT16_MAX)
        return err_set(err, ERR_INVALID, "\"%.*s\" is not a --raft-id, from 1 to 65535",
                       BYTES_ARG(text));
    *out = (uint32_t)id;
    return true;
}

static Ops__GetClusterStatusResponse *get_status(struct invocation *invocation, struct err *err)
{
    return admin_operate(invocation, invocation->arena, "GetClusterStatus",
                         &(Ops__GetClusterStatusRequest)OPS__GET_CLUSTER_STATUS_REQUEST__INIT,
                         &ops__get_cluster_status_response__descriptor, err);
}

static void add_row(struct table *table, const Ops__Replica *replica)
{
    bool answered = replica->id && replica->address[0];
    table_cell(table, STYLE_PLAIN, "%.0" PRIu32, replica->id);
    table_cell(table, STYLE_PLAIN, "%s", replica->role);
    table_cell(table, STYLE_PLAIN, "%s", replica->address);
    table_cell(table, STYLE_PLAIN, "%s", replica->raft_address);
    table_cell(table, STYLE_PLAIN, "%.*" PRIu64, answered, replica->term);
    table_cell(table, STYLE_PLAIN, "%.*" PRIu64, answered, replica->applied_index);
    table_cell(table, STYLE_PLAIN, "%s", replica->version);
    table_cell(table, STYLE_PLAIN, "%s", replica->ready ? "ready" : replica->problem);
}

static bool status_run(struct invocation *invocation, struct err *err)
{
    const Ops__GetClusterStatusResponse *status = get_status(invocation, err);
    if (!status)
        return false;
    invocation->exit_status = !status->leader || status->ready_voters < status->voters;
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, status, err);
    struct table table = table_begin(
        invocation->arena, ">ID\tROLE\tADDRESS\tRAFT ADDRESS\t>TERM\t>APPLIED\tVERSION\tSTATE");
    for (size_t i = 0; i < status->n_replicas; i++)
        add_row(&table, status->replicas[i]);
    for (size_t i = 0; i < status->n_silent; i++)
        add_row(&table, status->silent[i]);
    if (!admin_print_table(invocation->arena, &table, err))
        return false;
    uint32_t majority = status->voters / 2 + 1;
    if (!status->leader && status->ready_voters)
        puts("There is a leader, but it does not answer at any address in --metastore.");
    else if (!status->leader)
        puts("No leader answers. Start the replicas that are down. If a majority is lost for "
             "good, see: flarestack admin cluster recover --help");
    else
        printf("Replica %" PRIu32 " leads. Voters ready: %" PRIu32 " of %" PRIu32 "; %" PRIu32
               " more may fail.\n",
               status->leader, status->ready_voters, status->voters,
               MAX(status->ready_voters, majority) - majority);
    return true;
}

const struct command admin_cluster_status_command = {
    .name = "admin cluster status",
    .summary = "Show the metastore's replicas. Exits with 1 unless every voter is ready.",
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = status_run,
};

static int64_t patience_ends_ns(const struct invocation *invocation)
{
    const struct change_config *config = invocation->config;
    return clock_monotonic_ns() + MIN(config->wait_ns, NS_PER_DAY);
}

/* `id` is in the request. `afterwards` says what giving up leaves behind. */
static bool repeat(struct invocation *invocation, const char *method, const void *request,
                   uint32_t *id, const char *afterwards, struct err *err)
{
    for (int64_t until_ns = patience_ends_ns(invocation);; wait_sleep(POLL_NS)) {
        const Ops__ChangeResponse *step = admin_operate(
            invocation, invocation->arena, method, request, &ops__change_response__descriptor, err);
        if (!step)
            return false;
        *id = step->id;
        admin_progress_end();
        if (step->done)
            return true;
        if (clock_monotonic_ns() >= until_ns)
            return err_set(err, ERR_TIMEOUT, "still waiting for %s. %s", step->waiting_for,
                           afterwards);
        admin_progress("Waiting for replica %" PRIu32, *id);
    }
}

static bool add_run(struct invocation *invocation, struct err *err)
{
    Ops__AddReplicaRequest request = OPS__ADD_REPLICA_REQUEST__INIT;
    struct bytes rest = bytes_of(invocation->arguments.items[0]);
    if (!read_id(bytes_split(&rest, '='), &request.id, err) || !rest.size)
        return err_set(err, ERR_INVALID, "give the replica as in --raft-peers: ID=HOST:PORT");
    request.raft_address = (char *)rest.data;
    if (!repeat(invocation, "AddReplica", &request, &request.id,
                "It will join when it can, unless you remove it", err))
        return false;
    printf("Replica %" PRIu32 " votes. Every service's --metastore must list it.\n", request.id);
    return true;
}

const struct command admin_cluster_add_command = {
    .name = "admin cluster add",
    .arguments = "ID=HOST:PORT",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Admit a new replica at its Raft address, and wait until it votes.",
    .examples = "flarestack admin cluster add 4=meta-4:4143",
    .flags = change_flags,
    .flag_count = 1,
    .config_size = sizeof(struct change_config),
    .uses_client = true,
    .run = add_run,
};

static bool remove_run(struct invocation *invocation, struct err *err)
{
    Ops__RemoveReplicaRequest request = OPS__REMOVE_REPLICA_REQUEST__INIT;
    if (!read_id(bytes_of(invocation->arguments.items[0]), &request.id, err) ||
        !repeat(invocation, "RemoveReplica", &request, &request.id, "The leader goes on with it",
                err))
        return false;
    printf("Replica %" PRIu32 " is removed. Stop it, and take it out of --raft-peers and "
           "--metastore when convenient.\n",
           request.id);
    return true;
}

const struct command admin_cluster_remove_command = {
    .name = "admin cluster remove",
    .arguments = "ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Remove a replica, unless that would leave no majority.",
    .flags = change_flags,
    .flag_count = 1,
    .config_size = sizeof(struct change_config),
    .uses_client = true,
    .run = remove_run,
};

static bool transfer_run(struct invocation *invocation, struct err *err)
{
    Ops__TransferLeaderRequest request = OPS__TRANSFER_LEADER_REQUEST__INIT;
    if ((invocation->arguments.count &&
         !read_id(bytes_of(invocation->arguments.items[0]), &request.id, err)) ||
        !repeat(invocation, "TransferLeader", &request, &request.id,
                "See `flarestack admin cluster status`", err))
        return false;
    printf("Replica %" PRIu32 " leads.\n", request.id);
    return true;
}

const struct command admin_cluster_transfer_command = {
    .name = "admin cluster transfer-leader",
    .arguments = "[ID]",
    .max_arguments = 1,
    .summary = "Make that replica the leader, or else any other that is ready.",
    .flags = change_flags,
    .flag_count = 1,
    .config_size = sizeof(struct change_config),
    .uses_client = true,
    .run = transfer_run,
};

/* A replica refuses for the first seconds without a leader. */
static bool start_recovery(struct invocation *invocation, uint32_t id, int64_t until_ns,
                           struct err *err)
{
    Ops__RecoverClusterRequest request = OPS__RECOVER_CLUSTER_REQUEST__INIT;
    request.id = id;
    while (!admin_operate(invocation, invocation->arena, "RecoverCluster", &request,
                          &ops__recover_cluster_response__descriptor, err)) {
        if (err->code != ERR_UNAVAILABLE || clock_monotonic_ns() >= until_ns)
            return false;
        admin_progress("Making sure that there is no leader");
        wait_sleep(POLL_NS);
    }
    return true;
}

static bool await_leader(struct invocation *invocation, int64_t until_ns, struct err *err)
{
    for (;; wait_sleep(POLL_NS)) {
        const Ops__GetClusterStatusResponse *status = get_status(invocation, err);
        if (!status || status->leader)
            return status != NULL;
        if (clock_monotonic_ns() >= until_ns)
            return err_set(err, ERR_TIMEOUT,
                           "there is no leader yet. Once `flarestack admin cluster status` shows "
                           "one, run `flarestack admin rebuild`");
        admin_progress("Founding the cluster anew");
    }
}

static bool recover_run(struct invocation *invocation, struct err *err)
{
    const struct change_config *config = invocation->config;
    int64_t until_ns = patience_ends_ns(invocation);
    uint32_t id;
    if (!read_id(bytes_of(invocation->arguments.items[0]), &id, err))
        return false;
    if (!config->yes)
        return err_set(err, ERR_INVALID,
                       "every replica will drop its log, and the index is rebuilt from the "
                       "bucket. Make sure that the lost replicas are stopped, then add --yes");
    return start_recovery(invocation, id, until_ns, err) &&
           await_leader(invocation, until_ns, err) && admin_rebuild(invocation, err);
}

const struct command admin_cluster_recover_command = {
    .name = "admin cluster recover",
    .arguments = "ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "After a majority is lost for good, go on from that running replica and the bucket.",
    .examples = "flarestack admin cluster recover 1 --yes",
    .flags = change_flags,
    .flag_count = COUNT_OF(change_flags),
    .config_size = sizeof(struct change_config),
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = recover_run,
};
