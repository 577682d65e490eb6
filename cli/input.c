#include "cli/input.h"

#include "common/base/file.h"

bool input_read(struct arena *arena, const char *path, struct bytes *out, struct err *err)
{
    return file_read(arena, strcmp(path, "-") ? path : "/dev/stdin", INPUT_MAX_BYTES, out, err);
}
