/* lives.h: the stretches in which one process of a service ran.
 *
 * A session ID does not tell them apart: Go's SDK makes it from the host's name, a container's PID
 * is always 1, and the scraper sends none. But profiles keep a beat, which a restart breaks and a
 * sawtooth does not. */
#pragma once

#include "services/query-frontend/insight/growth.h"
#include "services/query-frontend/v1/source.h"

#define LIVES_MOST 9

struct life {
    struct labels labels; /* LABEL_PROCESS, and its instance and version labels. */
    struct source source; /* It selects this process, and any others with its labels. */
    int64_t times_ns[GROWTH_MOST_READINGS]; /* Of the profiles to read. */
    size_t count;
};

struct lives {
    struct life items[LIVES_MOST];
    size_t count;
    size_t passed_over; /* At least. */
    size_t too_short;
    size_t collapsed; /* Processes that may hide a restart. */
};

/* At most `most` of the source's one service and type, in the call's arena: the longest, that which
 * moved most and the newest, in turn. */
bool lives_find(const struct source *source, const Api__Service *service, size_t most,
                struct lives *out, struct err *err) MUST_USE;

/* The process's stacks are below the node *top of the tree, which lives in `call`'s arena. *top is
 * 0 if it held nothing. */
bool life_read(const struct life *life, struct api_call *call, size_t instant, struct tree *tree,
               uint32_t *top, struct err *err) MUST_USE;

/* Its session ID or PID, or nothing. */
struct bytes life_process(const struct life *life);
