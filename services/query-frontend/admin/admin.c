#include "services/query-frontend/admin/admin.h"

#include "services/query-frontend/admin/operations.h"

#define SERVICE "/flarestack.v1.AdminService/"
/* One step may list the whole bucket. */
#define METASTORE_TIMEOUT_NS NS_PER_MINUTE

void *admin_ask_metastore(struct request *request, const char *path, const void *message,
                          const ProtobufCMessageDescriptor *output, struct err *err)
{
    struct frontend *frontend = request->state;
    int64_t own_ns = clock_monotonic_ns() + METASTORE_TIMEOUT_NS;
    void *response;
    return metastore_call(frontend->metastore, request->arena, path, message, output,
                          MIN(request->deadline_ns, own_ns), (void *)&response, err)
               ? response
               : NULL;
}

static void answer(struct request *request, void *(*work)(struct request *, struct err *))
{
    struct err err;
    const void *response = work(request, &err);
    if (response)
        request_reply(request, response);
    else
        request_fail(request, &err);
}

static void pass_on(struct request *request, const char *path,
                    const ProtobufCMessageDescriptor *output)
{
    struct err err;
    const void *response = admin_ask_metastore(request, path, request->message, output, &err);
    if (response)
        request_reply(request, response);
    else
        request_fail(request, &err);
}

static void settle_handle(struct request *request)
{
    pass_on(request, METASTORE_ADMIN_SERVICE "Settle", &admin__settle_response__descriptor);
}

static void inspect_index_handle(struct request *request)
{
    pass_on(request, METASTORE_ADMIN_SERVICE "InspectIndex",
            &admin__inspect_index_response__descriptor);
}

static void rebuild_handle(struct request *request)
{
    pass_on(request, METASTORE_ADMIN_SERVICE "Rebuild", &admin__rebuild_response__descriptor);
}

static void delete_profiles_handle(struct request *request)
{
    answer(request, admin_delete_profiles);
}

static void list_objects_handle(struct request *request)
{
    answer(request, admin_list_objects);
}

static void inspect_object_handle(struct request *request)
{
    answer(request, admin_inspect_object);
}

static void verify_handle(struct request *request)
{
    answer(request, admin_verify);
}

static const struct route routes[] = {
    {ROUTE_RPC(SERVICE "Settle", admin__settle_request__descriptor), settle_handle, ACCESS_ADMIN,
     TENANT_NONE, "Do all pending compaction, retention and erasing."},
    {ROUTE_RPC(SERVICE "DeleteProfiles", admin__delete_profiles_request__descriptor),
     delete_profiles_handle, ACCESS_ADMIN, TENANT_ONE, "Hide samples, and have them erased."},
    {ROUTE_RPC(SERVICE "InspectIndex", admin__inspect_index_request__descriptor),
     inspect_index_handle, ACCESS_ADMIN, TENANT_NONE, "Sum up the index."},
    {ROUTE_RPC(SERVICE "ListObjects", admin__list_objects_request__descriptor), list_objects_handle,
     ACCESS_ADMIN, TENANT_NONE, "List the objects in the index."},
    {ROUTE_RPC(SERVICE "InspectObject", admin__inspect_object_request__descriptor),
     inspect_object_handle, ACCESS_ADMIN, TENANT_NONE, "Say where an object's bytes go."},
    {ROUTE_RPC(SERVICE "Verify", admin__verify_request__descriptor), verify_handle, ACCESS_ADMIN,
     TENANT_NONE, "Check every object against itself and the index."},
    {ROUTE_RPC(SERVICE "Rebuild", admin__rebuild_request__descriptor), rebuild_handle, ACCESS_ADMIN,
     TENANT_NONE, "Make the index anew from the bucket."},
};

bool admin_mount(struct frontend *frontend, struct err *err)
{
    return frontend_mount(frontend, LANE_QUERIES, routes, COUNT_OF(routes), err) &&
           operations_mount(frontend, err);
}
