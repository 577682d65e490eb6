/* restore.h: a backup, held in the leader's memory for a rebuild to draw on. Any thread may call.
 *
 * A backup is index entries. Objects never change and keys are never reused, so an entry of any
 * age is as good as the object's footer, and saves reading it. The bucket's listing alone decides
 * which objects there are, and records always come from the bucket. */
#pragma once

#include "proto/flarestack/v1/operations.pb-c.h"
#include "services/metastore/core.h"

bool restore_take(struct core *core, struct arena *arena, const Ops__RestoreRequest *request,
                  Ops__RestoreResponse *out, struct err *err) MUST_USE;

/* NULL unless the backup has an object of that key and size. */
Stored__Object *restore_find(struct core *core, struct arena *arena, const char *key,
                             uint64_t size_bytes);

/* Frees one that has lain unused for some minutes. */
void restore_expire(struct core *core);
