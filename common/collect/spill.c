#include "common/collect/spill.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/net/tenant.h"

#define SUFFIX ".otlp"
#define NAME_BYTES (NAME_MAX + 1)

static char *name_of(const struct spill_file *file, char out[NAME_BYTES])
{
    snprintf(out, NAME_BYTES, "%016" PRIx64 ".%zu.%s" SUFFIX, file->id, file->profiles,
             file->tenant);
    return out;
}

static uint64_t checksum(const struct spill_file *file, const uint8_t *request)
{
    return htole64(hash_bytes((struct bytes){request, file->size_bytes}, 0));
}

bool spill_open(const char *path, int *folder, struct err *err)
{
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || access(path, W_OK) != 0 ||
        (*folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return err_set(err, ERR_IO, "cannot write in %s: %s", path, strerror(errno));
    if (flock(*folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return err_set(err, ERR_PRECONDITION, "another process is using %s", path);
    return true;
}

static bool describe(int folder, const char *name, char tenant[NAME_BYTES], struct spill_file *out)
{
    struct bytes rest = bytes_of(name);
    uint64_t id;
    int64_t profiles;
    struct stat status;
    if (!bytes_from_hex(bytes_split(&rest, '.'), (uint8_t *)&id, sizeof id) ||
        !bytes_to_i64(bytes_split(&rest, '.'), &profiles) || profiles < 0 ||
        !bytes_has_suffix(rest, BYTES(SUFFIX)) || fstatat(folder, name, &status, 0) != 0)
        return false;
    snprintf(tenant, NAME_BYTES, "%.*s", (int)(rest.size - strlen(SUFFIX)),
             (const char *)rest.data);
    size_t size_bytes = (size_t)status.st_size;
    *out = (struct spill_file){be64toh(id), tenant, (size_t)profiles,
                               size_bytes - MIN(size_bytes, sizeof(uint64_t))};
    struct err err;
    return !*tenant || tenant_check(bytes_of(tenant), &err);
}

void spill_list(int folder, void (*found)(void *data, const struct spill_file *file), void *data)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char tenant[NAME_BYTES];
        struct spill_file file;
        if (describe(folder, entries[i]->d_name, tenant, &file))
            found(data, &file);
        free(entries[i]);
    }
    free((void *)entries);
}

bool spill_write(int folder, const struct spill_file *file, const uint8_t *request, struct err *err)
{
    char name[NAME_BYTES];
    int fd = openat(folder, name_of(file, name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_set(err, ERR_IO, "cannot create a spill file: %s", strerror(errno));
    uint64_t sum = checksum(file, request);
    struct iovec parts[] = {{&sum, sizeof sum}, {(void *)request, file->size_bytes}};
    ssize_t written = writev(fd, parts, COUNT_OF(parts));
    int cause = written < 0 ? errno : ENOSPC;
    if (close(fd) == 0 && written == (ssize_t)(sizeof sum + file->size_bytes))
        return true;
    unlinkat(folder, name, 0);
    return err_set(err, ERR_IO, "cannot write a spill file: %s", strerror(cause));
}

bool spill_read(int folder, const struct spill_file *file, uint8_t *request, struct err *err)
{
    char name[NAME_BYTES];
    int fd = openat(folder, name_of(file, name), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_set(err, errno == EMFILE || errno == ENFILE ? ERR_IO : ERR_CORRUPT,
                       "cannot open the spill file %s: %s", name, strerror(errno));
    uint64_t sum = 0;
    struct iovec parts[] = {{&sum, sizeof sum}, {request, file->size_bytes}};
    ssize_t got = readv(fd, parts, COUNT_OF(parts));
    close(fd);
    return (got == (ssize_t)(sizeof sum + file->size_bytes) && sum == checksum(file, request)) ||
           err_set(err, ERR_CORRUPT, "the spill file %s is damaged", name);
}

void spill_remove(int folder, const struct spill_file *file)
{
    char name[NAME_BYTES];
    unlinkat(folder, name_of(file, name), 0);
}
