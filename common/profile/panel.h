/* panel.h: the cost of each node of an outline, in each pod and each window of time.
 *
 * Past `max_pods`, pods are pooled by the low bits of their hashes. The outcome does not depend on
 * the order in which they come, so any split of the work gives the same panel. */
#pragma once

#include "common/base/buffer.h"

#define PANEL_MAX_PODS 16
#define PANEL_MAX_WINDOWS 256

/* The default of --instance-labels. */
#define INSTANCE_LABELS                                                                         \
    "pod,pod_name,pod_ip,instance,host,hostname,host_name,node,node_name,container_id,"         \
    "service_instance_id,k8s_pod_name,k8s_pod_uid,k8s_node_name,service.instance.id,host.name," \
    "host.id,container.id,k8s.pod.name,k8s.pod.uid,k8s.pod.ip,k8s.node.name"

struct panel_pod {
    uint32_t key;
    double *cells;
};

/* Start with the first four members set. */
struct panel {
    struct arena *arena;
    uint32_t slot_count;
    uint32_t window_count;
    uint32_t max_pods;

    uint32_t dropped_bits;
    uint32_t pod_count;
    struct panel_pod pods[PANEL_MAX_PODS]; /* By key. */
};

/* A cell has a value for each slot, and after them the milliseconds that its profiles cover. */
static inline double *panel_cell(const struct panel *panel, uint32_t pod, uint32_t window)
{
    return panel->pods[pod].cells + (size_t)window * (panel->slot_count + 1);
}

/* The cell to add to, which lasts until the next call. NULL when the arena refuses. */
double *panel_cell_for(struct panel *panel, uint32_t pod_hash, uint32_t window) MUST_USE;

/* Between a backend and the frontend. Merging fails with ERR_INVALID on malformed bytes. */
void panel_encode(const struct panel *panel, struct buffer *out);
bool panel_merge(struct panel *panel, struct bytes encoded, struct err *err) MUST_USE;
