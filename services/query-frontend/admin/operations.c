#include "services/query-frontend/admin/operations.h"

#include "common/net/message.h"

#define SERVICE "/flarestack.v1.OperationsService/"
#define PART_MAX_BYTES (33 * MIB)

static void reply_with(struct request *request, const void *response, struct err *err)
{
    if (response) {
        request_reply(request, response);
        return;
    }
    if (err->code == ERR_NOT_FOUND && strstr(err->message, METASTORE_ADMIN_SERVICE))
        err_prefix(err, "the metastore may run an older release");
    request_fail(request, err);
}

#define PASS_ON(name, Name, output)                                                              \
    static void name##_handle(struct request *request)                                           \
    {                                                                                            \
        struct err err;                                                                          \
        reply_with(request,                                                                      \
                   admin_ask_metastore(request, METASTORE_ADMIN_SERVICE #Name, request->message, \
                                       &output##__descriptor, &err),                             \
                   &err);                                                                        \
    }

PASS_ON(add_replica, AddReplica, ops__change_response)
PASS_ON(remove_replica, RemoveReplica, ops__change_response)
PASS_ON(restore, Restore, ops__restore_response)
PASS_ON(list_tenants, ListTenants, ops__list_tenants_response)
PASS_ON(delete_tenant, DeleteTenant, ops__delete_tenant_response)

static void get_cluster_status_handle(struct request *request)
{
    struct err err;
    reply_with(request, operations_cluster_status(request, &err), &err);
}

static void transfer_leader_handle(struct request *request)
{
    struct err err;
    reply_with(request, operations_transfer_leader(request, &err), &err);
}

static void recover_cluster_handle(struct request *request)
{
    struct err err;
    reply_with(request, operations_recover_cluster(request, &err), &err);
}

/* Pages from different moments make a sound backup: see services/metastore/restore.h. */
static bool back_up(struct request *request, Ops__BackupResponse *out, struct err *err)
{
    Meta__ListObjectsRequest wanted = META__LIST_OBJECTS_REQUEST__INIT;
    wanted.after = ((Ops__BackupRequest *)request->message)->token;
    const Meta__GetClusterResponse *cluster =
        admin_ask_metastore(request, METASTORE_SERVICE "GetCluster",
                            &(Meta__GetClusterRequest)META__GET_CLUSTER_REQUEST__INIT,
                            &meta__get_cluster_response__descriptor, err);
    const Meta__ListObjectsResponse *page =
        cluster ? admin_ask_metastore(request, METASTORE_SERVICE "ListObjects", &wanted,
                                      &meta__list_objects_response__descriptor, err)
                : NULL;
    struct bytes part;
    if (!page || !message_pack(request->arena, page, &part, err))
        return false;
    out->cluster_id = cluster->cluster_id;
    out->part = (ProtobufCBinaryData){part.size, (uint8_t *)part.data};
    out->objects = page->n_objects;
    out->done = !page->more;
    if (page->n_objects)
        out->token = page->objects[page->n_objects - 1]->key;
    return true;
}

static void backup_handle(struct request *request)
{
    Ops__BackupResponse response = OPS__BACKUP_RESPONSE__INIT;
    struct err err;
    reply_with(request, back_up(request, &response, &err) ? &response : NULL, &err);
}

#define CALL(Name, name, ...)                                                                     \
    {                                                                                             \
        ROUTE_RPC(SERVICE #Name, ops__##name##_request__descriptor), name##_handle, ACCESS_ADMIN, \
            TENANT_NONE, __VA_ARGS__                                                              \
    }

/* They are wanted most when every query is stuck. */
static const struct route quick_routes[] = {
    CALL(GetClusterStatus, get_cluster_status, "Say how each replica of the metastore is."),
    CALL(AddReplica, add_replica, "Admit a replica of the metastore."),
    CALL(RemoveReplica, remove_replica, "Remove a replica of the metastore."),
    CALL(TransferLeader, transfer_leader, "Let another replica lead."),
    CALL(RecoverCluster, recover_cluster, "Found the cluster anew after a lost quorum."),
};

static const struct route routes[] = {
    CALL(Backup, backup, "Give a part of the index."),
    CALL(Restore, restore, "Take a part of a backup for the next rebuild.", PART_MAX_BYTES),
    CALL(ListTenants, list_tenants, "List the tenants."),
    CALL(DeleteTenant, delete_tenant, "Erase all that a tenant has."),
};

bool operations_mount(struct frontend *frontend, struct err *err)
{
    return frontend_mount(frontend, LANE_QUICK, quick_routes, COUNT_OF(quick_routes), err) &&
           frontend_mount(frontend, LANE_QUERIES, routes, COUNT_OF(routes), err);
}
