#include "services/metastore/routes.h"

#include "common/base/units.h"
#include "common/service/metastore_client.h"
#include "common/service/readiness.h"
#include "services/metastore/apply.h"
#include "services/metastore/cluster.h"
#include "services/metastore/lookup.h"
#include "services/metastore/orphans.h"
#include "services/metastore/restore.h"
#include "services/metastore/retention.h"
#include "services/metastore/settle.h"
#include "services/metastore/symbol_files.h"
#include "services/metastore/tenant_erasure.h"
#include "services/metastore/tenant_records.h"

#define LARGE_BODY_BYTES (33 * MIB)

/* What must hold before a call is answered. */
enum guard {
    GUARD_NONE,
    GUARD_LEADS,
    GUARD_SERVES,
    GUARD_CAUGHT_UP,
    GUARD_LOCKED, /* Caught up, and the answer is made with the state's lock held. */
    GUARD_PUSH,   /* The same, but a push waits for it, and must be told to try again. */
};

typedef bool answerer(struct replica *replica, struct arena *arena, void *input, void *output,
                      struct err *err);

static bool guarded(struct request *request, enum guard guard, answerer *answer, void *output,
                    struct err *err)
{
    struct replica *replica = request->state;
    struct core *core = &replica->core;
    if (guard == GUARD_NONE)
        return answer(replica, request->arena, request->message, output, err);
    if (!request_alive(request, err) ||
        !(guard == GUARD_LEADS ? core_leads : core_serves)(core, err) ||
        (guard != GUARD_SERVES && !core_catch_up(core, err)))
        return false;
    if (guard < GUARD_LOCKED)
        return answer(replica, request->arena, request->message, output, err);
    STATE_LOCK(core->state);
    return state_check_usable(core->state, err) &&
           answer(replica, request->arena, request->message, output, err);
}

static void fail_push(struct request *request, const struct err *cause)
{
    struct err err = *cause;
    if (err.code == ERR_PRECONDITION)
        err.code = ERR_UNAVAILABLE;
    request_fail(request, &err);
}

static void respond(struct request *request, enum guard guard, answerer *answer,
                    const ProtobufCMessageDescriptor *output_type)
{
    struct err err;
    void *output = lookup_message(request->arena, output_type);
    if (output ? guarded(request, guard, answer, output, &err) : arena_error(request->arena, &err))
        request_reply(request, output);
    else if (guard == GUARD_PUSH)
        fail_push(request, &err);
    else
        request_fail(request, &err);
}

/* Defines name_handle(), and opens the function that fills its response. */
#define ANSWER(name, guard, output_type)                                                      \
    static answerer name;                                                                     \
    static void name##_handle(struct request *request)                                        \
    {                                                                                         \
        respond(request, guard, name, &output_type##__descriptor);                            \
    }                                                                                         \
    static bool name(struct replica *replica, struct arena *arena, void *input, void *output, \
                     struct err *err)

static void commit_on_applied(void *data, const struct outcome *outcome, const struct err *err)
{
    Meta__CommitResponse response = META__COMMIT_RESPONSE__INIT;
    response.result = (Meta__CommitResult)outcome->value;
    response.epoch = outcome->epoch;
    if (err || outcome->refusal.code != ERR_NONE)
        request_fail(data, err ? err : &outcome->refusal);
    else
        request_reply(data, &response);
}

static bool commit_start(struct request *request, struct err *err)
{
    struct core *core = &((struct replica *)request->state)->core;
    Stored__Object *object = ((Meta__CommitRequest *)request->message)->object;
    if (!object)
        return err_set(err, ERR_INVALID, "there is no object to commit");
    if (!core_serves(core, err) || !apply_check_object(object, err))
        return false;
    if (consensus_view(core->consensus).disk_full)
        return err_set(err, ERR_IO, "the metastore's disk is full; make room in its --data-dir");
    if (core->index_full)
        return err_set(err, ERR_OVERLOADED,
                       "the metastore's index has reached %s. Check that compaction is running, or "
                       "raise --memory-limit",
                       SIZE_TEXT(core->config.index_bytes));
    return consensus_submit(core->consensus, &STATE_COMMAND(COMMIT, commit, object),
                            commit_on_applied, request, err);
}

static void commit_handle(struct request *request)
{
    struct err err;
    if (!commit_start(request, &err))
        fail_push(request, &err);
}

ANSWER(get_cluster, GUARD_PUSH, meta__get_cluster_response)
{
    const struct state_header *header = &replica->core.state->header;
    Meta__GetClusterResponse *response = output;
    response->epoch = header->epoch;
    response->cluster_id = arena_string(arena, bytes_of(header->cluster_id));
    return response->cluster_id || arena_error(arena, err);
}

ANSWER(get_retention, GUARD_PUSH, meta__get_retention_response)
{
    const Meta__GetRetentionRequest *request = input;
    Meta__GetRetentionResponse *response = output;
    response->cutoff = lookup_cutoff(replica->core.state->db, request->tenant);
    response->period = retention_period_ns(&replica->core, request->tenant);
    return db_check(replica->core.state->db, err);
}

ANSWER(query, GUARD_LOCKED, meta__query_response)
{
    if (!lookup_query(replica->core.state->db, arena, input, output, err))
        return false;
    /* Backends' caches outlive a rebuild, after which a generation could come again. */
    uint64_t *generation = &((Meta__QueryResponse *)output)->visibility->symbol_generation;
    if (*generation)
        *generation = (*generation ^ replica->core.state->header.index_id) | 1;
    return true;
}

ANSWER(list_services, GUARD_LOCKED, meta__list_services_response)
{
    return lookup_services(replica->core.state->db, arena, input, output, err);
}

ANSWER(list_tenants, GUARD_LOCKED, meta__list_tenants_response)
{
    return lookup_tenants(replica->core.state->db, arena, input, output, err);
}

ANSWER(list_objects, GUARD_LOCKED, meta__list_objects_response)
{
    return lookup_objects(replica->core.state->db, arena, input, output, err);
}

ANSWER(get_record, GUARD_CAUGHT_UP, meta__get_record_response)
{
    return tenant_records_get(&replica->core, arena, input, output, err);
}

ANSWER(find_symbols, GUARD_LOCKED, meta__find_symbols_response)
{
    return symbol_files_find(replica->core.state->db, arena, input, output, err);
}

ANSWER(put_symbols, GUARD_CAUGHT_UP, meta__put_symbols_response)
{
    return symbol_files_put(&replica->core, arena, input, output, err);
}

ANSWER(delete_symbols, GUARD_CAUGHT_UP, meta__delete_symbols_response)
{
    return symbol_files_delete(&replica->core, arena, input, output, err);
}

ANSWER(list_records, GUARD_CAUGHT_UP, meta__list_records_response)
{
    return tenant_records_list(&replica->core, arena, input, output, err);
}

ANSWER(put_record, GUARD_CAUGHT_UP, meta__put_record_response)
{
    return tenant_records_put(&replica->core, input, output, err);
}

ANSWER(delete_record, GUARD_CAUGHT_UP, meta__delete_record_response)
{
    return tenant_records_delete(&replica->core, input, err);
}

static void poll_on_done(void *data, const Meta__PollJobResponse *response, const struct err *err)
{
    if (err)
        fail_push(data, err);
    else
        request_reply(data, response);
}

static void poll_job_handle(struct request *request)
{
    struct replica *replica = request->state;
    struct poll *poll = ARENA_NEW(request->arena, struct poll);
    struct err err;
    if (!(poll ? core_serves(&replica->core, &err) : arena_error(request->arena, &err))) {
        fail_push(request, &err);
        return;
    }
    *poll =
        (struct poll){request->message, request->arena, &request->canceled, poll_on_done, request};
    scheduler_poll(replica->scheduler, poll);
}

ANSWER(renew_job, GUARD_SERVES, meta__renew_job_response)
{
    return scheduler_renew(replica->scheduler, input, err);
}

ANSWER(complete_job, GUARD_SERVES, meta__complete_job_response)
{
    return scheduler_complete(replica->scheduler, input, err);
}

ANSWER(fail_job, GUARD_SERVES, meta__fail_job_response)
{
    return scheduler_fail(replica->scheduler, input, err);
}

ANSWER(confirm_deleted, GUARD_SERVES, meta__confirm_deleted_response)
{
    const Meta__ConfirmDeletedRequest *request = input;
    keeper_note_deleted(replica->keeper, request->keys, request->n_keys);
    return scheduler_confirm_deleted(replica->scheduler, input, err);
}

ANSWER(settle, GUARD_CAUGHT_UP, admin__settle_response)
{
    return settle_step(&replica->core, replica->scheduler, arena, input, output, err);
}

ANSWER(add_deletion, GUARD_CAUGHT_UP, stored__deletion)
{
    *(Stored__Deletion *)output = *(Stored__Deletion *)input;
    return deletions_add(&replica->core, output, err);
}

ANSWER(inspect_index, GUARD_LOCKED, admin__inspect_index_response)
{
    struct state *state = replica->core.state;
    Admin__InspectIndexResponse *response = output;
    response->epoch = state->header.epoch;
    response->cluster_id = arena_string(arena, bytes_of(state->header.cluster_id));
    return response->cluster_id ? lookup_summary(state->db, arena, response, err)
                                : arena_error(arena, err);
}

ANSWER(audit, GUARD_CAUGHT_UP, admin__verify_response)
{
    Admin__VerifyResponse *response = output;
    return tenant_records_audit(&replica->core, arena, response, err) &&
           orphans_count_unused(&replica->core, &response->unreferenced, err);
}

ANSWER(rebuild, GUARD_LEADS, admin__rebuild_response)
{
    return keeper_rebuild(replica->keeper, arena, input, output, err);
}

ANSWER(describe, GUARD_NONE, meta__describe_response)
{
    return cluster_describe(replica, arena, input, output, err);
}

ANSWER(recover, GUARD_NONE, ops__recover_cluster_response)
{
    return cluster_recover(replica, input, err);
}

ANSWER(add_replica, GUARD_LEADS, ops__change_response)
{
    return cluster_add(replica, arena, input, output, err);
}

ANSWER(remove_replica, GUARD_LEADS, ops__change_response)
{
    return cluster_remove(replica, arena, input, output, err);
}

ANSWER(transfer_leader, GUARD_LEADS, ops__change_response)
{
    return cluster_transfer(replica, input, output, err);
}

ANSWER(restore, GUARD_LEADS, ops__restore_response)
{
    return restore_take(&replica->core, arena, input, output, err);
}

ANSWER(list_all_tenants, GUARD_CAUGHT_UP, ops__list_tenants_response)
{
    return tenant_erasure_list(&replica->core, arena, input, output, err);
}

ANSWER(delete_tenant, GUARD_CAUGHT_UP, ops__delete_tenant_response)
{
    return tenant_erasure_step(&replica->core, arena, input, output, err);
}

#define CALL(path, input_type, name, ...)                                                       \
    {                                                                                           \
        ROUTE_RPC(path, input_type##__descriptor), name##_handle, ACCESS_INTERNAL, TENANT_NONE, \
            __VA_ARGS__                                                                         \
    }
#define INDEX(Name, name, ...) \
    CALL(METASTORE_SERVICE #Name, meta__##name##_request, name, __VA_ARGS__)
#define ADMIN(Name, input_type, name, help) \
    CALL(METASTORE_ADMIN_SERVICE #Name, input_type, name, help)

static const struct route commit_routes[] = {
    INDEX(Commit, commit, "Add a segment to the index.", LARGE_BODY_BYTES),
    INDEX(PollJob, poll_job, "Wait for a compaction job or for keys to delete."),
    INDEX(RenewJob, renew_job, "Extend a job's lease."),
    /* Here, because the other pools may all be waiting for the log. */
    CALL(REPLICA_SERVICE "Describe", meta__describe_request, describe, "Say how this replica is."),
};

static const struct route read_routes[] = {
    INDEX(GetCluster, get_cluster, "Give the cluster's ID and the epoch."),
    INDEX(GetRetention, get_retention, "Give a tenant's retention."),
    INDEX(Query, query, "Find datasets."),
    INDEX(ListServices, list_services, "List a tenant's services."),
    INDEX(ListTenants, list_tenants, "List tenants."),
    INDEX(ListObjects, list_objects, "List objects."),
    INDEX(ListRecords, list_records, "List a tenant's records."),
    INDEX(FindSymbols, find_symbols, "Say which binaries have symbols."),
    INDEX(CompleteJob, complete_job, "Swap a job's sources for its outputs.", LARGE_BODY_BYTES),
    INDEX(FailJob, fail_job, "Give a job up."),
    INDEX(ConfirmDeleted, confirm_deleted, "Forget keys that have been deleted."),
    ADMIN(InspectIndex, admin__inspect_index_request, inspect_index, "Sum up the index."),
    ADMIN(ListTenants, ops__list_tenants_request, list_all_tenants, "List what each tenant has."),
};

static const struct route slow_routes[] = {
    INDEX(GetRecord, get_record, "Read a record."),
    INDEX(PutRecord, put_record, "Store a record.", LARGE_BODY_BYTES),
    INDEX(DeleteRecord, delete_record, "Delete a record."),
    INDEX(PutSymbols, put_symbols, "Record a binary's symbols."),
    INDEX(DeleteSymbols, delete_symbols, "Delete a binary's symbols."),
    ADMIN(Settle, admin__settle_request, settle, "Do all pending compaction."),
    ADMIN(AddDeletion, stored__deletion, add_deletion, "Hide samples, and have them erased."),
    ADMIN(Audit, admin__verify_request, audit, "Check records, and count unused objects."),
    ADMIN(Rebuild, admin__rebuild_request, rebuild, "Make the index anew from the bucket."),
    ADMIN(AddReplica, ops__add_replica_request, add_replica, "Admit a replica."),
    ADMIN(RemoveReplica, ops__remove_replica_request, remove_replica, "Remove a replica."),
    ADMIN(TransferLeader, ops__transfer_leader_request, transfer_leader, "Let another lead."),
    ADMIN(DeleteTenant, ops__delete_tenant_request, delete_tenant, "Erase a tenant."),
    CALL(METASTORE_ADMIN_SERVICE "Restore", ops__restore_request, restore,
         "Hold a part of a backup for the next rebuild.", LARGE_BODY_BYTES),
    CALL(REPLICA_SERVICE "Recover", ops__recover_cluster_request, recover,
         "Found the cluster anew."),
};

bool routes_mount(struct replica *replica, const struct service_context *context,
                  const struct route_pools *pools, struct err *err)
{
    const struct mount mounts[] = {
        {commit_routes, COUNT_OF(commit_routes), replica, pools->commits, context->budget},
        {read_routes, COUNT_OF(read_routes), replica, pools->reads, context->budget},
        {slow_routes, COUNT_OF(slow_routes), replica, pools->slow, context->budget},
    };
    for (size_t i = 0; i < COUNT_OF(mounts); i++)
        if (!router_mount(context->router, &mounts[i], err))
            return false;
    return true;
}
