/* pods.h: the Kubernetes pods of this node, by the UID in their cgroups' names. A deleted pod is
 * remembered for some minutes, since its last samples are reported after it. Any thread but the
 * loop's may call. */
#pragma once

#include <jansson.h>

#include "common/base/budget.h"
#include "common/net/loop.h"

struct pods;

/* `kubeconfig` is NULL for the cluster that this runs in. It does not wait for the API server. */
bool pods_new(struct loop *loop, struct budget *budget, const char *kubeconfig, const char *node,
              struct pods **out, struct err *err) MUST_USE;
void pods_free(struct pods *pods);

/* A new reference, or NULL. Just after the start it waits a little for the first listing. */
json_t *pods_find(struct pods *pods, const char *uid);
