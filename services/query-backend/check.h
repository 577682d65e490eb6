/* check.h: reads all of one object, past the cache, for `flarestack admin verify` and `inspect`. */
#pragma once

#include "common/bucket/bucket.h"
#include "proto/flarestack/storage/v1/object.pb-c.h"
#include "proto/flarestack/v1/admin.pb-c.h"

/* `entry` names the object. If it has datasets, it is the index's entry, and the object must be
 * as it says. The description lives in `results`. Fails with ERR_NOT_FOUND or ERR_CORRUPT. */
bool check_object(struct bucket *bucket, const Stored__Object *entry, struct arena *work,
                  struct arena *results, Admin__StoredObject **out, struct err *err) MUST_USE;
