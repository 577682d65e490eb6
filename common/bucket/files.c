/* The file:// driver. An object is the file that its key names. It is written and synced under
 * .incoming/ and then renamed, so nobody sees a part of it, even after a power cut. Several
 * processes may share the folder. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/random.h"
#include "common/bucket/files_list.h"
#include "common/bucket/keys.h"

#define INCOMING ".incoming"
#define FILE_MODE 0640
#define FOLDER_MODE 0750

/* No put goes on for this long, so an older file in INCOMING was left by a crash. */
#define STALE_SECONDS 3600

/* New profiles are refused before the disk is full, then compaction's blocks, so that there is
 * always room for the Raft log and the small records through which retention frees space. */
#define SEGMENT_RESERVE_BYTES (32 * MIB)
#define BLOCK_RESERVE_BYTES (16 * MIB)
#define SMALL_OBJECT_BYTES (64 * KIB)

#define SCOPED_FD __attribute__((cleanup(close_fd)))

struct files {
    struct bucket bucket;
    int root_fd;
    /* Hashes of folders whose own entries, up to the root, this process has synced. */
    _Atomic uint64_t durable_folders[64];
};

static void close_fd(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static int root_of(struct bucket *bucket)
{
    return CONTAINER_OF(bucket, struct files, bucket)->root_fd;
}

static bool not_found_or_failed(struct err *err)
{
    if (errno == ENOENT || errno == ENOTDIR || errno == EISDIR)
        return err_set(err, ERR_NOT_FOUND, "there is no such object");
    return err_set(err, ERR_IO, "%m");
}

/* Syncs the folder that holds `path`. */
static bool sync_parent(int at_fd, const char *path, struct err *err)
{
    char parent[PATH_MAX] = ".";
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(parent, sizeof parent, "%.*s", (int)(slash + 1 - path), path);
    SCOPED_FD int fd = openat(at_fd, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some network file systems cannot sync a folder, and make a rename durable by itself. */
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        return err_set(err, ERR_IO, "syncing the folder %s: %m", parent);
    return true;
}

/* Makes each folder of `path` that a slash follows. One that is there already may have been made
 * a moment ago by somebody who has not synced it yet, hence `sync_existing`. */
static bool make_folders(int at_fd, const char *path, bool sync_existing, struct err *err)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        bool exists = faccessat(at_fd, folder, F_OK, 0) == 0;
        if (!exists && mkdirat(at_fd, folder, FOLDER_MODE) != 0 && errno != EEXIST)
            return err_set(err, ERR_IO, "making the folder %s: %m", folder);
        if ((sync_existing || !exists) && !sync_parent(at_fd, folder, err))
            return false;
    }
    return true;
}

static bool prepare_folder(struct files *files, const char *key, struct err *err)
{
    const char *slash = strrchr(key, '/');
    struct bytes folder = bytes_slice(bytes_of(key), 0, slash ? (size_t)(slash - key) : 0);
    uint64_t hash = hash_bytes(folder, hash_table_seed);
    _Atomic uint64_t *slot = &files->durable_folders[hash % COUNT_OF(files->durable_folders)];
    if (!make_folders(files->root_fd, key, *slot != hash, err))
        return false;
    *slot = hash;
    return true;
}

static bool check_room(int root_fd, const char *key, uint64_t size, struct err *err)
{
    bool segment = bytes_has_prefix(bytes_of(key), BYTES(KEY_SEGMENTS_PREFIX));
    struct statvfs disk;
    if ((!segment && size <= SMALL_OBJECT_BYTES) || fstatvfs(root_fd, &disk) != 0 || !disk.f_blocks)
        return true;
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (free_bytes >= size + (segment ? SEGMENT_RESERVE_BYTES : BLOCK_RESERVE_BYTES))
        return true;
    return err_set(err, ERR_IO,
                   "the disk is full, with %" PRIu64 " MiB left; free space or lower --retention",
                   free_bytes / MIB);
}

static bool write_pieces(int fd, const struct upload *upload, struct err *err)
{
    size_t piece = 0;
    size_t offset = 0;
    for (uint64_t left = upload->size; left;) {
        struct iovec parts[256];
        size_t count = MIN(upload->piece_count - piece, COUNT_OF(parts));
        for (size_t i = 0; i < count; i++) {
            struct bytes part = bytes_slice(upload->pieces[piece + i], i ? 0 : offset, SIZE_MAX);
            parts[i] = (struct iovec){(void *)part.data, part.size};
        }
        ssize_t written = writev(fd, parts, (int)count);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return err_set(err, ERR_IO, "writing: %m");
        left -= (size_t)written;
        offset += (size_t)written;
        while (piece < upload->piece_count && offset >= upload->pieces[piece].size)
            offset -= upload->pieces[piece++].size;
    }
    return true;
}

static bool write_file(int root_fd, const char *path, const struct upload *upload, struct err *err)
{
    if (!make_folders(root_fd, path, false, err))
        return false;
    SCOPED_FD int fd = openat(root_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (fd < 0)
        return err_set(err, ERR_IO, "creating a file: %m");
    return write_pieces(fd, upload, err) && (fsync(fd) == 0 || err_set(err, ERR_IO, "syncing: %m"));
}

static bool files_put(struct bucket *bucket, const char *key, const struct upload *upload,
                      int64_t deadline_ns, struct err *err)
{
    struct files *files = CONTAINER_OF(bucket, struct files, bucket);
    int root_fd = files->root_fd;
    if (!check_room(root_fd, key, upload->size, err) || !prepare_folder(files, key, err))
        return false;

    char incoming[sizeof INCOMING + 32];
    snprintf(incoming, sizeof incoming, INCOMING "/%016" PRIx64, random_u64());
    if (!write_file(root_fd, incoming, upload, err) ||
        (renameat(root_fd, incoming, root_fd, key) != 0 && !err_set(err, ERR_IO, "renaming: %m"))) {
        unlinkat(root_fd, incoming, 0);
        return false;
    }
    return sync_parent(root_fd, key, err);
}

static bool check_regular(const struct stat *status, struct err *err)
{
    return S_ISREG(status->st_mode) || err_set(err, ERR_NOT_FOUND, "there is no such object");
}

static bool files_get(struct bucket *bucket, const char *key, struct download *download,
                      int64_t deadline_ns, struct err *err)
{
    SCOPED_FD int fd = openat(root_of(bucket), key, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return not_found_or_failed(err);
    if (download->whole) {
        struct stat status;
        if (fstat(fd, &status) != 0)
            return err_set(err, ERR_IO, "%m");
        if (!check_regular(&status, err) ||
            !download_reserve(download, (uint64_t)status.st_size, err))
            return false;
    }
    for (size_t done = 0; done < download->size;) {
        ssize_t got = pread(fd, download->data + done, download->size - done,
                            (off_t)(download->offset + done));
        if (got == 0)
            return download_ends_early(download, err);
        if (got < 0 && errno != EINTR)
            return not_found_or_failed(err);
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool files_head(struct bucket *bucket, const char *key, struct bucket_entry *out,
                       int64_t deadline_ns, struct err *err)
{
    struct stat status;
    if (fstatat(root_of(bucket), key, &status, 0) != 0)
        return not_found_or_failed(err);
    *out = files_entry(key, &status);
    return check_regular(&status, err);
}

/* Best effort: what stays is only wasted space, and the next sweep tries again. */
static void sweep_incoming(int root_fd)
{
    int fd = openat(root_fd, INCOMING, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        close_fd(&fd);
        return;
    }
    int64_t stale_before = clock_now_ns() / NS_PER_SECOND - STALE_SECONDS;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        struct stat status;
        if (fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && status.st_mtim.tv_sec < stale_before)
            unlinkat(fd, entry->d_name, 0);
    }
    closedir(folder);
}

static bool files_list_page(struct bucket *bucket, struct listing *listing, int64_t deadline_ns,
                            struct err *err)
{
    /* Whoever looks for orphans lists now and then, which suits this sweep too. */
    if (!*listing->after)
        sweep_incoming(root_of(bucket));
    return files_list(root_of(bucket), listing, err);
}

static bool files_remove(struct bucket *bucket, const char *key, int64_t deadline_ns,
                         struct err *err)
{
    if (unlinkat(root_of(bucket), key, 0) != 0)
        return not_found_or_failed(err);
    /* A segment that a power cut brings back is an orphan, and is collected again. */
    return bytes_has_prefix(bytes_of(key), BYTES(KEY_SEGMENTS_PREFIX)) ||
           sync_parent(root_of(bucket), key, err);
}

static void files_free(struct bucket *bucket)
{
    close(root_of(bucket));
    free(CONTAINER_OF(bucket, struct files, bucket));
}

static const struct bucket_driver files_driver = {
    .local = true,
    .put = files_put,
    .get = files_get,
    .head = files_head,
    .list = files_list_page,
    .remove = files_remove,
    .free = files_free,
};

bool files_open(const char *path, struct bucket **out, struct err *err)
{
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%s/", path);
    if (!make_folders(AT_FDCWD, folder, false, err))
        return false;
    int root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return err_set(err, ERR_IO, "opening the folder %s: %m", path);
    struct files *files = calloc(1, sizeof *files);
    if (!files) {
        close(root_fd);
        return err_set(err, ERR_OVERLOADED, "out of memory");
    }
    files->bucket.driver = &files_driver;
    files->root_fd = root_fd;
    sweep_incoming(root_fd);
    *out = &files->bucket;
    return true;
}
