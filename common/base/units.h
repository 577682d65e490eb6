/* units.h: sizes, durations and times as people write them. Parsers fail with ERR_INVALID. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/base/err.h"

#define UNITS_TEXT_BYTES 32

/* "4096", "512MiB", "1.5GB", "64Mi". KB, MB, GB and TB are powers of 1000; KiB, Ki and K and
 * their like are powers of 1024. Case does not matter. */
bool units_parse_size(struct bytes text, size_t *size_bytes, struct err *err) MUST_USE;

/* "250ms", "1h30m", "1.5h", "100d", or "0". The units are ns, us, ms, s, m, h, d, w and y. */
bool units_parse_duration(struct bytes text, int64_t *duration_ns, struct err *err) MUST_USE;

/* Unix seconds (a fraction is allowed), RFC 3339, a date ("2026-01-31", UTC), "now", "now-1h". */
bool units_parse_time(struct bytes text, int64_t now_ns, int64_t *time_ns, struct err *err)
    MUST_USE;

/* For people, rounded: "512 MiB", "1.5 GiB"; "250ms", "1.5s", "1h30m", "100d". Return `out`. */
char *units_format_size(uint64_t size_bytes, char out[UNITS_TEXT_BYTES]);
char *units_format_duration(int64_t duration_ns, char out[UNITS_TEXT_BYTES]);

/* The same as arguments of printf: the text lasts until the end of the enclosing block. */
#define SIZE_TEXT(size_bytes) units_format_size(size_bytes, (char[UNITS_TEXT_BYTES]){0})
#define DURATION_TEXT(duration_ns) units_format_duration(duration_ns, (char[UNITS_TEXT_BYTES]){0})
