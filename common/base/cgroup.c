#include "common/base/cgroup.h"

#include <limits.h>
#include <stdio.h>

#include "common/base/bytes.h"

/* Version 1 writes "no limit" as a number just below 2^63. */
#define UNLIMITED (INT64_C(1) << 60)

/* Word `index` of a file's first line. 0 if it is missing, "max" or -1. */
static int64_t read_number(const char *directory, const char *name, int index)
{
    char path[PATH_MAX + 32];
    char line[64];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    struct bytes rest = bytes_trim(bytes_of(fgets(line, sizeof line, file)));
    fclose(file);

    struct bytes word = bytes_split(&rest, ' ');
    int64_t value;
    return bytes_to_i64(index ? rest : word, &value) && value > 0 && value < UNLIMITED ? value : 0;
}

static void lower(size_t *limit, int64_t value)
{
    if (value && (!*limit || (size_t)value < *limit))
        *limit = (size_t)value;
}

static int64_t cpus_of(int64_t quota, int64_t period)
{
    return period ? (quota + period - 1) / period : 0;
}

static void read_group(const char *at, struct cgroup_limits *limits)
{
    lower(&limits->memory_bytes, read_number(at, "memory.max", 0));
    lower(&limits->memory_bytes, read_number(at, "memory.limit_in_bytes", 0));
    lower(&limits->cpus, cpus_of(read_number(at, "cpu.max", 0), read_number(at, "cpu.max", 1)));
    lower(&limits->cpus,
          cpus_of(read_number(at, "cpu.cfs_quota_us", 0), read_number(at, "cpu.cfs_period_us", 0)));
}

/* A container may see its own group as the mount's root, so every level is tried. */
static void read_ancestry(const char *root, struct bytes controllers, struct bytes path,
                          struct cgroup_limits *limits)
{
    for (size_t end = 0; end <= path.size; end++) {
        if (end < path.size && path.data[end] != '/')
            continue;
        char directory[PATH_MAX];
        snprintf(directory, sizeof directory, "%s/sys/fs/cgroup/%.*s%.*s", root,
                 BYTES_ARG(controllers), (int)end, (const char *)path.data);
        read_group(directory, limits);
    }
}

struct cgroup_limits cgroup_limits(const char *root)
{
    struct cgroup_limits limits = {0};
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return limits;
    while (fgets(line, sizeof line, file)) {
        struct bytes rest = bytes_trim(bytes_of(line));
        bytes_split(&rest, ':');
        struct bytes controllers = bytes_split(&rest, ':');
        bool relevant = controllers.size == 0 ||
                        bytes_find(controllers, BYTES("memory")) != SIZE_MAX ||
                        bytes_find(controllers, BYTES("cpu")) != SIZE_MAX;
        if (relevant && rest.size)
            read_ancestry(root, controllers, rest, &limits);
    }
    fclose(file);
    return limits;
}
