/* keeper.h: the leader's background thread. It checks the standing after each election,
 * rebuilds, applies retention and collects orphans. Any thread may call. */
#pragma once

#include "services/metastore/core.h"

struct keeper;

bool keeper_start(struct core *core, struct keeper **out, struct err *err) MUST_USE;
void keeper_stop(struct keeper *keeper);
void keeper_free(struct keeper *keeper);
void keeper_wake(struct keeper *keeper);

/* Starts or joins a rebuild, and waits for it for about a second. */
bool keeper_rebuild(struct keeper *keeper, struct arena *arena,
                    const Admin__RebuildRequest *request, Admin__RebuildResponse *out,
                    struct err *err) MUST_USE;
