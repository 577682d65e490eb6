#include "services/metastore/disk.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define RESERVE_BYTES ((off_t)(2 * MIB))
#define RESERVE_STEP_BYTES ((off_t)(64 * KIB))
#define SMALL_FILE_BYTES (4 * KIB)

struct disk {
    char directory[PATH_MAX];
    int fd;
    int reserve_fd;
};

static bool io_error(const struct disk *disk, const char *name, struct err *err)
{
    return err_set(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_IO, "%s/%s: %s", disk->directory,
                   name, strerror(errno));
}

static bool sync_parent(const struct disk *disk)
{
    int parent = openat(disk->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = parent >= 0 && fsync(parent) == 0;
    if (parent >= 0)
        close(parent);
    return synced;
}

static bool take_directory(struct disk *disk, struct err *err)
{
    bool made = mkdir(disk->directory, 0700) == 0;
    if (!made && errno != EEXIST)
        return io_error(disk, "", err);
    disk->fd = open(disk->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (disk->fd < 0 || (made && !sync_parent(disk)))
        return io_error(disk, "", err);
    if (flock(disk->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return err_set(err, ERR_PRECONDITION,
                       "another process is using %s; stop it or choose another --data-dir",
                       disk->directory);
    disk->reserve_fd = openat(disk->fd, "reserve", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return disk->reserve_fd >= 0 || io_error(disk, "reserve", err);
}

bool disk_open(const char *data_dir, struct disk **out, struct err *err)
{
    struct disk *disk = malloc(sizeof *disk);
    if (!disk)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    disk->fd = disk->reserve_fd = -1;
    snprintf(disk->directory, sizeof disk->directory, "%s/metastore", data_dir);
    if (!take_directory(disk, err)) {
        disk_free(disk);
        return false;
    }
    *out = disk;
    return true;
}

void disk_free(struct disk *disk)
{
    if (!disk)
        return;
    if (disk->reserve_fd >= 0)
        close(disk->reserve_fd);
    if (disk->fd >= 0)
        close(disk->fd);
    free(disk);
}

const char *disk_directory(const struct disk *disk)
{
    return disk->directory;
}

bool disk_read(struct disk *disk, struct arena *arena, const char *name, struct bytes *out,
               struct err *err)
{
    uint8_t *data = arena_alloc(arena, SMALL_FILE_BYTES);
    if (!data)
        return arena_error(arena, err);
    int fd = openat(disk->fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return io_error(disk, name, err);
    ssize_t size = read(fd, data, SMALL_FILE_BYTES);
    bool succeeded = size >= 0 || io_error(disk, name, err);
    close(fd);
    *out = (struct bytes){data, succeeded ? (size_t)size : 0};
    return succeeded;
}

bool disk_write(struct disk *disk, const char *name, struct bytes content, struct err *err)
{
    static const char draft[] = "draft";
    int fd = openat(disk->fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return io_error(disk, name, err);
    errno = ENOSPC; /* What a short write means. */
    bool succeeded =
        (write(fd, content.data, content.size) == (ssize_t)content.size && fsync(fd) == 0 &&
         renameat(disk->fd, draft, disk->fd, name) == 0 && fsync(disk->fd) == 0) ||
        io_error(disk, name, err);
    close(fd);
    return succeeded;
}

static int is_of_log(const struct dirent *file)
{
    struct bytes name = bytes_of(file->d_name);
    return isdigit(name.data[0]) || bytes_has_prefix(name, BYTES("open-")) ||
           bytes_has_prefix(name, BYTES("snapshot-")) || bytes_has_prefix(name, BYTES("metadata"));
}

bool disk_delete_log(struct disk *disk, struct err *err)
{
    struct dirent **files;
    int count = scandir(disk->directory, &files, is_of_log, NULL);
    if (count < 0)
        return io_error(disk, "", err);
    bool succeeded = true;
    for (int i = 0; i < count; i++) {
        if (succeeded && unlinkat(disk->fd, files[i]->d_name, 0) != 0)
            succeeded = io_error(disk, files[i]->d_name, err);
        free(files[i]);
    }
    free((void *)files);
    return succeeded && (fsync(disk->fd) == 0 || io_error(disk, "", err));
}

off_t disk_free_bytes(const struct disk *disk)
{
    struct statvfs info;
    return fstatvfs(disk->fd, &info) == 0 ? (off_t)(info.f_bavail * info.f_frsize) : 0;
}

bool disk_make_room(struct disk *disk)
{
    struct stat info;
    return disk_free_bytes(disk) < RESERVE_STEP_BYTES && fstat(disk->reserve_fd, &info) == 0 &&
           info.st_size > 0 &&
           ftruncate(disk->reserve_fd, MAX(info.st_size - RESERVE_STEP_BYTES, 0)) == 0;
}

void disk_refill_reserve(struct disk *disk)
{
    struct stat info;
    if (fstat(disk->reserve_fd, &info) == 0 && info.st_size < RESERVE_BYTES &&
        disk_free_bytes(disk) > 2 * RESERVE_BYTES)
        (void)posix_fallocate(disk->reserve_fd, 0, RESERVE_BYTES);
}
