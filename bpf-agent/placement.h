/* placement.h: the pod, container and systemd unit of a process, from the names of its cgroups.
 * It knows the layouts of the kubelet, Docker, containerd, CRI-O and Podman, under cgroups v1 and
 * v2, with either driver. */
#pragma once

#include "common/base/bytes.h"

/* Each is empty if there is none. The bytes are parts of the input. */
struct placement {
    struct bytes path;
    struct bytes container_id; /* 64 hexadecimal digits. */
    struct bytes unit;         /* "nginx.service" or "session-3.scope". None in a container. */
    char pod_uid[37];
};

/* `cgroups` is the text of /proc/PID/cgroup. */
struct placement placement_of(struct bytes cgroups);
