/* chore.h: background work on a thread of its own, which sleeps between rounds. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/base/err.h"

struct chore;

/* Returns how long to sleep. It should give up soon after `canceled` turns true. */
typedef int64_t (*chore_round)(void *data, const atomic_bool *canceled);

bool chore_start(const char *name, chore_round round, void *data, int64_t first_delay_ns,
                 struct chore **out, struct err *err) MUST_USE;

/* These take NULL. Waking makes another round begin as soon as it can. Only freeing blocks. */
void chore_wake(struct chore *chore);
void chore_cancel(struct chore *chore);
void chore_free(struct chore *chore);
