/* kubernetes_labels.h: the addresses in a Kubernetes object, with the __meta_kubernetes_ labels
 * that Prometheus gives them. */
#pragma once

#include "common/collect/kube_store.h"
#include "scraper/source.h"

enum kube_role {
    KUBE_POD,
    KUBE_SERVICE,
    KUBE_ENDPOINTS,
    KUBE_ENDPOINTSLICE,
    KUBE_NODE,
    KUBE_ROLES,
};

struct kube_neighbours {
    /* A new reference to another object, or NULL if it is absent or its kind is not watched. */
    json_t *(*get)(void *data, enum kube_role role, uint64_t key);
    void *data;
};

/* The members live in `arena`. False when that refuses. */
bool kubernetes_members(struct arena *arena, enum kube_role role, const json_t *object,
                        struct kube_neighbours neighbours, members *out) MUST_USE;
