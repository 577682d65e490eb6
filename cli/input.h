/* input.h: a file that a command is given. */
#pragma once

#include "common/base/arena.h"

#define INPUT_MAX_BYTES (2 * GIB)

/* The whole of it. "-" is standard input. The error does not name the path. */
bool input_read(struct arena *arena, const char *path, struct bytes *out, struct err *err) MUST_USE;
