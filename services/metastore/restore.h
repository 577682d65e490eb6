/* restore.h: a backup, held in the leader's memory for a rebuild to draw on. Any thread may call.
 *
 * A backup is index entries. Objects never change and keys are never reused, so an entry of any
 * age is as good as the object's footer, and saves reading it. The bucket's listing alone decides
 * which objects there are, and records always come from the bucket.
 *
 * An entry does not say what its block replaced. That matters only while one of those is still in
 * the bucket, and such a one is older than the block and no longer in the index. */
#pragma once

#include "proto/flarestack/v1/operations.pb-c.h"
#include "services/metastore/core.h"

bool restore_take(struct core *core, struct arena *arena, const Ops__RestoreRequest *request,
                  Ops__RestoreResponse *out, struct err *err) MUST_USE;

bool restore_holds(struct core *core, const char *key);

/* NULL unless the backup has an object of that key and size. Of the blocks, only those are given
 * that were made before `oldest_ns`, the time of the oldest object that the backup lacks. */
Stored__Object *restore_find(struct core *core, struct arena *arena, const char *key,
                             uint64_t size_bytes, int64_t oldest_ns);

/* Frees one that has lain unused for some minutes. */
void restore_expire(struct core *core);
