/* file.h: reading a small file whole. */
#pragma once

#include "common/base/arena.h"

/* Pipes are read too. Fails with ERR_NOT_FOUND, ERR_IO, ERR_LIMIT past `limit_bytes`, or the
 * arena's error. The message does not repeat the path. */
bool file_read(struct arena *arena, const char *path, size_t limit_bytes, struct bytes *out,
               struct err *err) MUST_USE;
