/* mapped_file.h: opens files that an unprivileged process controls, without blocking and without
 * leaving its root. A path is first resolved with O_PATH, which opens no FIFO or device, and only
 * a regular file is then opened for reading. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* A mapping, as the kernel described it. */
struct mapped_file {
    uint32_t pid;
    uint32_t parent_pid; /* Whose root stands in once the process has ended. May be 0. */
    uint64_t start;
    uint64_t end;
    uint64_t device;
    uint64_t inode;
    const char *path;
};

/* A descriptor of the very file that was mapped, even if it has been deleted, or -1. With it comes
 * one of the root in which to look for its debug files. That is the parent's only if the file is at
 * its path there too. The caller closes both. */
int mapped_file_open(const struct mapped_file *file, struct stat *status, int *root_fd);

/* The process's root folder, or -1. */
int mapped_file_root(uint32_t pid);

/* A regular file at `path`, with every link and ".." kept within `root_fd`, or -1. */
int mapped_file_open_in(int root_fd, const char *path);
