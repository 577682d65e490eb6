/* readiness.h: whether what a process relies on answers, for /ready. A thread keeps asking, since a
 * process that is not ready gets no traffic to find out by. A failure counts once it has lasted ten
 * seconds, so that an election or a restart takes nobody out of a load balancer. */
#pragma once

#include "common/service/service.h"

/* Succeeds if the process is ready. Both messages are empty. */
#define READINESS_PATH "/flarestack.process.v1.ProcessService/CheckReady"
#define REPLICA_SERVICE "/flarestack.metastore.v1.ReplicaService/"

struct readiness;

/* Watches the context's members that `needs` names. Leaves *out NULL if there are none. */
bool readiness_start(const struct service_context *context, unsigned needs, struct readiness **out,
                     struct err *err) MUST_USE;

/* Waits for a question that is under way, which takes three seconds at most. Safe on NULL. */
void readiness_free(struct readiness *self);

/* Never waits. True on NULL. */
bool readiness_check(struct readiness *self, struct err *why) MUST_USE;
