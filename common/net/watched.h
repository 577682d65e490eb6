/* watched.h: noticing that files have changed, whether in place, by a rename, or by a symbolic
 * link that now leads elsewhere, which is how Kubernetes updates a Secret. */
#pragma once

#include "common/base/bytes.h"

/* Sums up how some files stand, without reading them. Start from zero. */
struct watched {
    uint64_t hash;
    /* One was changed so lately that a further change might leave the same times. */
    bool fresh;
};

/* A NULL path is skipped. A missing file counts as a state like any other. */
void watched_add(struct watched *watched, const char *path);

/* Whether files that were read when they stood as `then` should be read again. */
static inline bool watched_differs(struct watched then, struct watched now)
{
    return then.hash != now.hash || (then.fresh && !now.fresh);
}

enum watched_kind {
    WATCHED_TOKENS,
    WATCHED_CERTIFICATE,
    WATCHED_CLUSTER_SECRET,
};

/* Sets the metric that says whether the files, as they now are, are in use. */
void watched_report(enum watched_kind kind, bool ok);
