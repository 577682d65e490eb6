#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/units.h"

#define STEP_BYTES (4 * KIB)

static bool fail_with_errno(struct err *err)
{
    return err_set(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_IO, "%s", strerror(errno));
}

static bool read_all(int fd, struct buffer *content, size_t limit_bytes, struct err *err)
{
    while (content->size <= limit_bytes) {
        if (!buffer_reserve(content, STEP_BYTES))
            return arena_error(content->arena, err);
        ssize_t size = read(fd, content->data + content->size, content->capacity - content->size);
        if (size == 0)
            return true;
        if (size > 0)
            content->size += (size_t)size;
        else if (errno != EINTR)
            return fail_with_errno(err);
    }
    return err_set(err, ERR_LIMIT, "it is larger than %s", SIZE_TEXT(limit_bytes));
}

bool file_read(struct arena *arena, const char *path, size_t limit_bytes, struct bytes *out,
               struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_with_errno(err);
    struct buffer content = {arena};
    bool ok = read_all(fd, &content, limit_bytes, err);
    close(fd);
    return ok && buffer_finish(&content, out, err);
}

bool file_write_all(int fd, struct bytes data)
{
    for (ssize_t size; data.size; data = bytes_slice(data, (size_t)size, data.size))
        if ((size = write(fd, data.data, data.size)) <= 0)
            return false;
    return true;
}
