/* succession.h: a leader that cannot do its job lets another replica try.
 *
 * Raft keeps any leader that sends heartbeats, also one whose disk is full or hangs, or that was
 * elected without a way to the bucket. One machine's trouble would then be the whole cluster's. */
#pragma once

#include "services/metastore/core.h"

struct succession;

bool succession_start(struct core *core, struct succession **out, struct err *err) MUST_USE;

/* Safe on NULL. */
void succession_free(struct succession *self);
