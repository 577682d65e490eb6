/* metastore_client.h: blocking calls to the metastore, from any thread but the loop's.
 *
 * A call finds the leader and retries through elections and restarts until `deadline_ns` (on
 * the monotonic clock), then fails with the last retryable error. Other errors come back at
 * once. The response lives in `arena`. proto/flarestack/metastore/v1/metastore.proto says what
 * each call means.
 *
 *     Meta__QueryRequest request = META__QUERY_REQUEST__INIT;
 *     Meta__QueryResponse *response;
 *     if (!metastore_query(client, arena, &request, deadline_ns, &response, err))
 *         return false;
 */
#pragma once

#include "common/base/arena.h"
#include "proto/flarestack/metastore/v1/metastore.pb-c.h"

#define METASTORE_SERVICE "/flarestack.metastore.v1.MetastoreService/"
#define METASTORE_ADMIN_SERVICE "/flarestack.metastore.v1.MetastoreAdminService/"

struct metastore_client;
struct peers;

/* `replicas` is the service context's `metastore`. NULL when out of memory. */
struct metastore_client *metastore_client_new(struct peers *replicas);

/* Makes running calls, and later ones, fail with ERR_CANCELED. For shutting down. */
void metastore_client_cancel(struct metastore_client *client);

void metastore_client_free(struct metastore_client *client);

/* Any route of the metastore. `response` is the address of a pointer to a `response_type`. */
bool metastore_call(struct metastore_client *client, struct arena *arena, const char *path,
                    const ProtobufCMessage *request,
                    const ProtobufCMessageDescriptor *response_type, int64_t deadline_ns,
                    void *response, struct err *err) MUST_USE;

/* Defines metastore_<name>(client, arena, request, deadline_ns, &response, err). */
#define METASTORE_METHOD(name, Name)                                                             \
    MUST_USE static inline bool metastore_##name(                                                \
        struct metastore_client *client, struct arena *arena,                                    \
        const Meta__##Name##Request *request, int64_t deadline_ns,                               \
        Meta__##Name##Response **response, struct err *err)                                      \
    {                                                                                            \
        return metastore_call(client, arena, METASTORE_SERVICE #Name, &request->base,            \
                              &meta__##name##_response__descriptor, deadline_ns, response, err); \
    }

METASTORE_METHOD(get_cluster, GetCluster)
METASTORE_METHOD(commit, Commit)
METASTORE_METHOD(get_retention, GetRetention)
METASTORE_METHOD(query, Query)
METASTORE_METHOD(list_services, ListServices)
METASTORE_METHOD(list_tenants, ListTenants)
METASTORE_METHOD(list_objects, ListObjects)
METASTORE_METHOD(get_record, GetRecord)
METASTORE_METHOD(list_records, ListRecords)
METASTORE_METHOD(put_record, PutRecord)
METASTORE_METHOD(delete_record, DeleteRecord)
METASTORE_METHOD(poll_job, PollJob)
METASTORE_METHOD(renew_job, RenewJob)
METASTORE_METHOD(complete_job, CompleteJob)
METASTORE_METHOD(fail_job, FailJob)
METASTORE_METHOD(confirm_deleted, ConfirmDeleted)
