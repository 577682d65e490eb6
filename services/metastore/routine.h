/* routine.h: a thread that does one thing again and again. Any thread may wake it. */
#pragma once

#include <stdint.h>

#include "common/base/err.h"

struct routine;

/* `step` returns how many nanoseconds to rest before the next. *out is set before the first. */
bool routine_start(const char *name, int64_t (*step)(void *data), void *data, struct routine **out,
                   struct err *err) MUST_USE;

/* Ends the current rest, or the next one if a step is running. Safe on NULL. */
void routine_wake(struct routine *routine);

/* Waits for a running step. It may still be woken afterwards, to no effect. Safe on NULL. */
void routine_stop(struct routine *routine);
void routine_free(struct routine *routine);

void routine_sleep(int64_t duration_ns);
