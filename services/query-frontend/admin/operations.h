/* operations.h: flarestack.v1.OperationsService. Most calls are passed on to the metastore. */
#pragma once

#include "proto/flarestack/v1/operations.pb-c.h"
#include "services/query-frontend/admin/admin.h"

bool operations_mount(struct frontend *frontend, struct err *err) MUST_USE;

/* cluster.c. Each gives the response, in the request's arena, or NULL. */
void *operations_cluster_status(struct request *request, struct err *err) MUST_USE;
void *operations_transfer_leader(struct request *request, struct err *err) MUST_USE;
void *operations_recover_cluster(struct request *request, struct err *err) MUST_USE;
