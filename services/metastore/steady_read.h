/* steady_read.h: reads that tell damage in the bucket from damage on the way.
 *
 * The metastore draws lasting conclusions from a file that it cannot make sense of: that an object
 * is to be left out, or that the bucket is another's. So it believes only bytes that came twice.
 * Both calls fail with ERR_UNAVAILABLE if no two reads in a row agree. */
#pragma once

#include "common/service/stored_object.h"

/* As bucket_get(). */
bool steady_read_file(struct bucket *bucket, const char *key, struct arena *arena,
                      struct bytes *out, struct err *err) MUST_USE;

/* As stored_object_source(). */
struct object_source steady_read_source(struct stored_object *object);
