/* orphans.h: objects that reached the bucket but not the index, as when a writer died between
 * the two. One is collected only after Raft has closed its epoch, so that no commit of it can
 * still succeed. For the leader. */
#pragma once

#include "services/metastore/core.h"

/* Starts the next epoch if this one is old enough, then collects from the closed ones. */
bool orphans_collect_when_due(struct core *core, struct err *err) MUST_USE;

/* If there are any, closes every epoch that no job holds open, and collects. */
bool orphans_collect_now(struct core *core, struct err *err) MUST_USE;

/* Counts the objects that the index does not use, those that wait to be deleted included. */
bool orphans_count_unused(struct core *core, uint64_t *count, struct err *err) MUST_USE;
