#include "bpf-agent/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROC_PATH_BYTES 80

static int resolve_in(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return root_fd < 0 ? -1 : (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
}

/* Overlays and Btrfs give stat() other device numbers than they give a mapping, and an overlay
 * may put its layer's number into the inode's upper bits. */
static bool is_same_file(int handle, const struct stat *status, const struct mapped_file *file)
{
    if (status->st_dev == file->device && status->st_ino == file->inode)
        return true;
    struct statfs system;
    return (uint32_t)status->st_ino == (uint32_t)file->inode && fstatfs(handle, &system) == 0 &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

/* Takes an O_PATH descriptor. `file` is what it has to be, or NULL for any. */
static int reopen(int handle, const struct mapped_file *file, struct stat *status)
{
    if (handle < 0)
        return -1;
    int fd = -1;
    /* Files of /proc that block, such as kmsg, are regular but empty. */
    if (fstat(handle, status) == 0 && S_ISREG(status->st_mode) && status->st_size > 0 &&
        (!file || is_same_file(handle, status, file))) {
        char path[PROC_PATH_BYTES];
        snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
        /* Without O_NONBLOCK, the holder of a lease could make this wait. */
        fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    }
    close(handle);
    return fd;
}

static int open_link(uint32_t pid, const char *name)
{
    char path[PROC_PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", pid, name);
    return pid ? open(path, O_PATH | O_CLOEXEC) : -1;
}

int mapped_file_root(uint32_t pid)
{
    return open_link(pid, "root");
}

static int open_through_process(const struct mapped_file *file, int root_fd, struct stat *status)
{
    char name[48];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, file->start, file->end);
    int fd = reopen(open_link(file->pid, name), file, status);
    if (fd < 0)
        fd = reopen(resolve_in(root_fd, file->path), file, status);
    return fd >= 0 ? fd : reopen(open_link(file->pid, "exe"), file, status);
}

/* The root is taken first. A process that ended just after its file was opened would otherwise get
 * its parent's, which for a container is the host's. */
int mapped_file_open(const struct mapped_file *file, struct stat *status, int *root_fd)
{
    int fd;
    if ((*root_fd = mapped_file_root(file->pid)) >= 0) {
        fd = open_through_process(file, *root_fd, status);
    } else {
        *root_fd = mapped_file_root(file->parent_pid);
        fd = reopen(resolve_in(*root_fd, file->path), file, status);
    }
    if (fd < 0 && *root_fd >= 0)
        close(*root_fd);
    return fd;
}

int mapped_file_open_in(int root_fd, const char *path)
{
    struct stat status;
    return reopen(resolve_in(root_fd, path), NULL, &status);
}
