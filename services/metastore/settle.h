/* settle.h: `flarestack admin settle`, a second at a time. For the leader.
 *
 *     retention by age -> all compaction -> retention by size, and orphans -> what those left
 *
 * It covers what was committed before its first step, so it ends also while pushes go on. The
 * token holds all that it needs, so it outlasts an election. */
#pragma once

#include "services/metastore/scheduler.h"

bool settle_step(struct core *core, struct scheduler *scheduler, struct arena *arena,
                 const Admin__SettleRequest *request, Admin__SettleResponse *out, struct err *err)
    MUST_USE;
