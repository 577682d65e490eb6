/* keeper.h: the leader's background thread. It checks the standing after each election,
 * rebuilds, applies retention and collects orphans. Any thread may call. */
#pragma once

#include "services/metastore/core.h"

struct keeper;

bool keeper_start(struct core *core, struct keeper **out, struct err *err) MUST_USE;
void keeper_stop(struct keeper *self);
void keeper_free(struct keeper *self);
void keeper_wake(struct keeper *self);

/* A worker has deleted these. If it did so for an earlier index and a rebuild has adopted one
 * meanwhile, this starts another. */
void keeper_note_deleted(struct keeper *self, char *const *keys, size_t count);

/* Starts or joins a rebuild, and waits for it for about a second. */
bool keeper_rebuild(struct keeper *self, struct arena *arena, const Admin__RebuildRequest *request,
                    Admin__RebuildResponse *out, struct err *err) MUST_USE;
