#include "bpf-agent/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The kernel's default limit on a process's mappings, four times over. */
#define MAX_MAP_LINES (1u << 18)
#define MAX_MAP_LINE_BYTES 8192

int proc_open(uint32_t pid, const char *name)
{
    char path[80];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

struct bytes proc_read(uint32_t pid, const char *name, uint8_t *space, size_t space_bytes)
{
    int fd = proc_open(pid, name);
    if (fd < 0)
        return (struct bytes){space, 0};
    ssize_t size = read(fd, space, space_bytes);
    close(fd);
    return (struct bytes){space, size > 0 ? (size_t)size : 0};
}

uint64_t proc_status_number(uint32_t pid, const char *key)
{
    uint8_t space[8192];
    for (struct bytes rest = proc_read(pid, "status", space, sizeof space); rest.size;) {
        struct bytes line = bytes_split(&rest, '\n'), last = {0};
        if (!bytes_has_prefix(line, bytes_of(key)))
            continue;
        while (line.size)
            last = bytes_trim(bytes_split(&line, '\t'));
        last = bytes_split(&last, ' ');
        int64_t number;
        return bytes_to_i64(last, &number) ? (uint64_t)number : 0;
    }
    return 0;
}

bool proc_each_id(const char *folder, bool (*visit)(void *data, uint32_t id), void *data)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return true;
    bool going = true;
    int64_t id;
    for (struct dirent *entry; going && (entry = readdir(listing));)
        if (bytes_to_i64(bytes_of(entry->d_name), &id))
            going = visit(data, (uint32_t)id);
    closedir(listing);
    return going;
}

/* "start-end rwxp offset major:minor inode path" */
static bool parse_code_mapping(char *at, struct proc_mapping *out)
{
    const char *permissions = strchr(at, ' ');
    if (!permissions || strnlen(permissions, 6) < 6 || permissions[3] != 'x')
        return false;
    unsigned major, minor;
    int used = 0;
    if (sscanf(at, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 "%n", &out->start,
               &out->end, &out->offset, &major, &minor, &out->inode, &used) != 6)
        return false;
    out->device = makedev(major, minor);
    out->path = bytes_trim(bytes_of(at + used));
    return true;
}

bool proc_each_code_mapping(uint32_t pid, void (*visit)(void *data, const struct proc_mapping *),
                            void *data)
{
    int fd = proc_open(pid, "maps");
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    char line[MAX_MAP_LINE_BYTES];
    size_t count = 0;
    /* What is left of too long a path must not pass for a line. */
    for (bool at_start = true; count < MAX_MAP_LINES && fgets(line, sizeof line, file); count++) {
        struct proc_mapping mapping;
        if (at_start && parse_code_mapping(line, &mapping))
            visit(data, &mapping);
        at_start = strchr(line, '\n') != NULL;
    }
    fclose(file);
    return count > 0;
}

bool proc_is_gone(uint32_t pid)
{
    return getpgid((pid_t)pid) < 0 && errno == ESRCH;
}

struct bytes proc_without_deleted(struct bytes path)
{
    struct bytes mark = BYTES(" (deleted)");
    return bytes_has_suffix(path, mark) ? bytes_slice(path, 0, path.size - mark.size) : path;
}
