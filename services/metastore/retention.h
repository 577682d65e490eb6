/* retention.h: moves each tenant's cut-off, before which rows are hidden and then erased.
 * A cut-off never moves back, and reaches the bucket before the index. For the leader. */
#pragma once

#include "services/metastore/core.h"

/* 0 is for ever. */
int64_t retention_period_ns(struct core *core, const char *tenant);

/* A cut-off moves in steps, since each costs a write to the bucket, unless `exact` is set.
 * These fail with ERR_PRECONDITION while the replicas' clocks disagree. */
bool retention_by_age(struct core *core, bool exact, struct err *err) MUST_USE;

/* Moves one tenant's cut-off, unless it is further already. Clocks are the caller's to check. */
bool retention_cut_off(struct core *core, char *tenant, int64_t time_ns, struct err *err) MUST_USE;

/* Drops the oldest blocks, whoever's they are, until the rest fit. Sets *moved if it did. */
bool retention_by_size(struct core *core, bool *moved, struct err *err) MUST_USE;
