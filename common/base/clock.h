/* clock.h: times are int64 nanoseconds, since the Unix epoch unless they say "monotonic". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_SECOND (1000 * NS_PER_MS)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

/* Half-open: from_ns is inside, to_ns is not. */
struct time_range {
    int64_t from_ns;
    int64_t to_ns;
};

#define TIME_RANGE_ALL ((struct time_range){INT64_MIN, INT64_MAX})

static inline bool time_range_holds(struct time_range range, int64_t time_ns)
{
    return range.from_ns <= time_ns && time_ns < range.to_ns;
}

static inline bool time_range_covers(struct time_range outer, struct time_range inner)
{
    return outer.from_ns <= inner.from_ns && inner.to_ns <= outer.to_ns;
}

static inline bool time_range_overlaps(struct time_range a, struct time_range b)
{
    return a.from_ns < b.to_ns && b.from_ns < a.to_ns;
}

int64_t clock_now_ns(void);

/* For deadlines and durations. */
int64_t clock_monotonic_ns(void);

/* RFC 3339 in UTC, with milliseconds. Returns `out`. */
#define CLOCK_TEXT_BYTES 40
char *clock_format(int64_t time_ns, char out[CLOCK_TEXT_BYTES]);
