/* kube_access.h: where a Kubernetes API server is, and who we are to it. Results live in `arena`.
 */
#pragma once

#include "common/collect/http_settings.h"

struct kube_access {
    const char *server; /* A URL. */
    struct http_settings http;
    const char *own_namespace; /* NULL if it is not known. */
};

/* From a pod's environment and service account. The token is read for each request. */
bool kube_access_in_cluster(struct arena *arena, struct kube_access *out, struct err *err) MUST_USE;

/* From the current context of a kubeconfig file. Credential plugins are refused. */
bool kube_access_from_file(struct arena *arena, const char *path, struct kube_access *out,
                           struct err *err) MUST_USE;
