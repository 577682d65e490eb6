/* reason.h: why the distributor did not store something as it was sent. */
#pragma once

#include "common/base/err.h"

enum reason {
    REASON_NONE,
    /* The sender is told of these. */
    REASON_MALFORMED,
    REASON_BAD_PARAMETER,
    REASON_UNSUPPORTED,
    REASON_UNAUTHORIZED,
    REASON_BODY_SIZE,
    REASON_PROFILE_SIZE,
    REASON_SAMPLES,
    REASON_SAMPLE_LABELS,
    REASON_MEMORY,
    REASON_OTHER_LIMIT,
    REASON_INVALID_LABELS,
    REASON_LABEL_COUNT,
    REASON_LABEL_NAME_SIZE,
    REASON_LABEL_VALUE_SIZE,
    REASON_RETENTION,
    REASON_TOO_OLD,
    REASON_TOO_NEW,
    REASON_RATE,
    REASON_QUOTA,
    REASON_OVERLOADED,
    REASON_NOT_STORED,
    /* With these, the request succeeds. */
    REASON_CARDINALITY,
    REASON_SAMPLING,
    REASON_RELABELING,
    REASON_INPUT_SKIPPED,
    REASON_COUNT,
};

/* A stable word, which is Pyroscope's where it has one. */
const char *reason_name(enum reason reason);

/* The flag or the key of the overrides file that governs it. Empty if none does. */
const char *reason_setting(enum reason reason);

/* For a failure that comes from a lower layer, which knows nothing of reasons. */
enum reason reason_of(const struct err *err);
