/* s3_sign.h: AWS signature v4. It does no I/O. libcurl's own sorts whole lines, which misplaces a
 * header whose name begins another's, as those for encryption do. */
#pragma once

#include "common/bucket/s3_keys.h"
#include "common/bucket/transfer.h"

/* Adds the date, the body's hash, the session token and the signature to the transfer's headers,
 * whose names are in lower case. Its URL has a path, and is in canonical form. The new lines are in
 * the arena. */
bool s3_sign(struct arena *arena, struct transfer *transfer, const struct s3_keys *keys,
             const char *region, int64_t now_ns, struct err *err) MUST_USE;
