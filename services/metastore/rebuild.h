/* rebuild.h: makes the index anew from the bucket alone. For the leader.
 *
 * Every object that can be read is adopted, unless a complete set of outputs replaces it. An
 * incomplete set stays too: it may be live data whose siblings were compacted further. Where it
 * repeats its sources instead, equal identities are counted once. */
#pragma once

#include "services/metastore/core.h"

/* Any thread may read it while the rebuild runs. */
struct rebuild_progress {
    _Atomic uint64_t listed;
    _Atomic uint64_t read;
    _Atomic uint64_t replaced;
    _Atomic uint64_t damaged;
};

/* After a failure the index is unusable until a later call succeeds. */
bool rebuild_run(struct core *core, struct rebuild_progress *progress, struct err *err) MUST_USE;
