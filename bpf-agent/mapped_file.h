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

/* A descriptor of the very file that was mapped, even if it has been deleted, or -1. */
int mapped_file_open(const struct mapped_file *file, struct stat *status);

/* The process's root folder, or -1. */
int mapped_file_root(const struct mapped_file *file);

/* A regular file at `path`, with every link and ".." kept within `root_fd`, or -1. */
int mapped_file_open_in(int root_fd, const char *path);
