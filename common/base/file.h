/* file.h: reading and writing a small file whole. */
#pragma once

#include "common/base/arena.h"

/* Pipes are read too. Fails with ERR_NOT_FOUND, ERR_IO, ERR_LIMIT past `limit_bytes`, or the
 * arena's error. The message does not repeat the path. */
bool file_read(struct arena *arena, const char *path, size_t limit_bytes, struct bytes *out,
               struct err *err) MUST_USE;

/* Goes on after a short write. On failure, errno says why. */
bool file_write_all(int fd, struct bytes data) MUST_USE;
