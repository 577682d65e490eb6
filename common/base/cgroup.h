/* cgroup.h: the limits that this process's control group and its ancestors set, in v1 or v2. */
#pragma once

#include <stddef.h>

/* 0 stands for no limit. */
struct cgroup_limits {
    size_t memory_bytes;
    size_t cpus; /* Rounded up. */
};

/* `root` is put before /proc and /sys: "" outside tests. */
struct cgroup_limits cgroup_limits(const char *root);
