/* ingest_params.h: the small languages in the query string of /ingest.
 * Parsers fail with ERR_INVALID. */
#pragma once

#include "common/profile/labels.h"

struct ingest_name {
    struct bytes application;
    struct labels labels;
};

/* "shop" or "shop{region=eu,pod=a}". There are no quotes or escapes, and blanks around each piece
 * are dropped. The last of equal keys wins. __name__ replaces the application; other keys that
 * begin with two underscores are dropped, except __session_id__. The result borrows `text`. */
bool ingest_parse_name(struct arena *arena, struct bytes text, struct ingest_name *out,
                       struct err *err) MUST_USE;

/* As loose_time.h spells it, or RFC 3339, or seconds with a fraction. Gives 0 for no time. */
bool ingest_parse_time(struct bytes text, int64_t now_ns, int64_t *time_ns, struct err *err)
    MUST_USE;
