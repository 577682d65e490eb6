/* cluster.h: the answers behind `flarestack admin cluster`. */
#pragma once

#include "proto/flarestack/metastore/v1/replica.pb-c.h"
#include "services/metastore/replica.h"

/* For any replica. It waits for neither the log nor the bucket. */
bool cluster_describe(struct replica *replica, struct arena *arena,
                      const Meta__DescribeRequest *request, Meta__DescribeResponse *out,
                      struct err *err) MUST_USE;
bool cluster_recover(struct replica *replica, const Ops__RecoverClusterRequest *request,
                     struct err *err) MUST_USE;

/* For the leader. */
bool cluster_add(struct replica *replica, struct arena *arena,
                 const Ops__AddReplicaRequest *request, Ops__ChangeResponse *out, struct err *err)
    MUST_USE;
bool cluster_remove(struct replica *replica, struct arena *arena,
                    const Ops__RemoveReplicaRequest *request, Ops__ChangeResponse *out,
                    struct err *err) MUST_USE;
bool cluster_transfer(struct replica *replica, const Ops__TransferLeaderRequest *request,
                      Ops__ChangeResponse *out, struct err *err) MUST_USE;
