/* frames.h: what a function's name says of its part in a program. */
#pragma once

#include "common/base/bytes.h"

/* It hands requests to their handlers, as net/http's ServeHTTP does. */
bool frame_dispatches(struct bytes name);

/* It belongs to a language's runtime or to the kernel, whose cost for each call follows the load.
 */
bool frame_is_runtime(struct bytes name);

/* That, or a standard library: code that a release of the service seldom changes. */
bool frame_is_standard(struct bytes name);
