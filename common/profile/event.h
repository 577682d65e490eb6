/* event.h: single profiles and spans, as exemplars and heatmaps show them. */
#pragma once

#include "common/base/bytes.h"

/* Shown as a UUID: the time in its first 16 digits, the identity in the others. */
struct profile_id {
    int64_t time_ns;
    uint64_t identity;
};

#define PROFILE_ID_TEXT_BYTES 37

/* Returns `out`. */
char *profile_id_format(struct profile_id id, char out[PROFILE_ID_TEXT_BYTES]);

/* 32 hexadecimal digits, with a UUID's four dashes or none. */
bool profile_id_parse(struct bytes text, struct profile_id *out) MUST_USE;

/* Orders by time, then identity. It suits qsort() and bsearch(). */
int profile_id_compare(const void *a, const void *b);

struct span_id {
    uint8_t bytes[8];
};

struct trace_id {
    uint8_t bytes[16];
};

/* A profile, or the samples of one span within a profile. */
struct event {
    struct profile_id profile; /* Its time is the event's. */
    int64_t value;
    uint32_t group;  /* Its labels among those that the query groups by: see the result's table. */
    uint32_t labels; /* Its series' labels, in the same table. */
    struct span_id span; /* Zero for a profile. */
    struct trace_id trace;
};
