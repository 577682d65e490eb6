/* standing.h: whether this index is the bucket's. Each new leader asks before it serves.
 *
 *     the index            the bucket                   so it
 *     empty                empty                        founds a cluster
 *     empty, or ID a       ID b, or data and no ID      refuses, and names `admin rebuild`
 *     ID a                 ID a, and further along      was restored from a backup: rebuilds
 *     ID a                 ID a                         serves
 *
 * "Further along" is read from the bucket's Progress, which is written before anything is
 * deleted and after any change that is not a segment. A backup that is newer than it can lack
 * only segments, and those are looked for whenever all replicas have been down. */
#pragma once

#include "services/metastore/core.h"

/* Succeeds if it may serve, or sets *stale if it has to rebuild first. Fails with
 * ERR_PRECONDITION if that is for an operator to decide. */
bool standing_check(struct core *core, bool *stale, struct err *err) MUST_USE;

/* `id` is left empty if the bucket has none, or a damaged one. */
bool standing_read_cluster_id(struct core *core, char id[CLUSTER_ID_BYTES], struct err *err)
    MUST_USE;
void standing_new_cluster_id(char id[CLUSTER_ID_BYTES]);

/* Writes the cluster's ID and the Progress, whatever was there. */
bool standing_claim_bucket(struct core *core, struct err *err) MUST_USE;

/* Makes the bucket's Progress cover what was applied up to `time_ns`. If the bucket has passed
 * to another metastore meanwhile, this one stops serving. */
bool standing_note_progress(struct core *core, int64_t time_ns, struct err *err) MUST_USE;
