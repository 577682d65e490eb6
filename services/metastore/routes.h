/* routes.h: the metastore's RPCs. */
#pragma once

#include "common/service/service.h"
#include "services/metastore/replica.h"

/* Apart, so that a push never queues behind a query, nor a query behind a slow bucket. */
struct route_pools {
    struct pool *commits;
    struct pool *reads;
    struct pool *slow;
};

bool routes_mount(struct replica *replica, const struct service_context *context,
                  const struct route_pools *pools, struct err *err) MUST_USE;
