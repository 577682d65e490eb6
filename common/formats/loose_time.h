/* loose_time.h: times as Pyroscope's `from` and `until` parameters spell them.
 *
 *     20260131                a date, in UTC
 *     1769817600              seconds; with 13, 16 or 19 digits, ms, us or ns
 *     now  now-1h30m  -2d     s, m, h, d, w, M or mon (30 days), y (365 days), or a longer word
 *
 * Blanks, underscores and commas are passed over. No text at all means now. */
#pragma once

#include "common/base/bytes.h"

/* False for any other text, and for a time that does not fit. */
bool loose_time_parse(struct bytes text, int64_t now_ns, int64_t *time_ns) MUST_USE;
