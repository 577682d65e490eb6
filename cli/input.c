#include "cli/input.h"

#include <errno.h>
#include <stdio.h>

#include "common/base/buffer.h"
#include "common/base/units.h"

static bool read_stream(struct arena *arena, FILE *file, struct bytes *out, struct err *err)
{
    struct buffer content = {arena};
    while (!feof(file) && buffer_reserve(&content, 64 * KIB)) {
        content.size +=
            fread(content.data + content.size, 1, content.capacity - content.size, file);
        if (ferror(file))
            return err_set(err, ERR_IO, "%s", strerror(errno));
        if (content.size > INPUT_MAX_BYTES)
            return err_set(err, ERR_LIMIT, "it is larger than %s", SIZE_TEXT(INPUT_MAX_BYTES));
    }
    return buffer_finish(&content, out, err);
}

bool input_read(struct arena *arena, const char *path, struct bytes *out, struct err *err)
{
    if (strcmp(path, "-") == 0)
        return read_stream(arena, stdin, out, err);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return err_set(err, ERR_IO, "%s", strerror(errno));
    bool read = read_stream(arena, file, out, err);
    fclose(file);
    return read;
}
