/* frames.h: what a function's name says of its part in a program. */
#pragma once

#include "common/base/bytes.h"

/* It hands requests to their handlers, as net/http's ServeHTTP does. */
bool frame_dispatches(struct bytes name);

/* It belongs to a language's runtime or to the kernel, whose cost for each call follows the load.
 */
bool frame_is_runtime(struct bytes name);

/* Of those, one that puts threads to sleep, wakes them or looks for work. */
bool frame_schedules(struct bytes name);

/* It does no work: a sample lands on it when its caller is interrupted, as on a busy machine. */
bool frame_interrupts(struct bytes name);

/* The runtime, or a standard library: code that a release of the service seldom changes. */
bool frame_is_standard(struct bytes name);
