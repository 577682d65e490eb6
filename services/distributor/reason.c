#include "services/distributor/reason.h"

#include <string.h>

static const struct {
    const char *name;
    const char *setting;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"", ""},
    [REASON_MALFORMED] = {"malformed_profile", ""},
    [REASON_BAD_PARAMETER] = {"invalid_parameter", ""},
    [REASON_UNSUPPORTED] = {"unsupported", ""},
    [REASON_UNAUTHORIZED] = {"unauthorized", ""},
    [REASON_BODY_SIZE] = {"body_size_limit_exceeded", "ingestion_body_limit_mb"},
    [REASON_PROFILE_SIZE] = {"profile_size_limit", "max_profile_size_bytes"},
    [REASON_SAMPLES] = {"samples_limit", "max_profile_stacktrace_samples"},
    [REASON_SAMPLE_LABELS] = {"sample_labels_limit", "max_profile_stacktrace_sample_labels"},
    [REASON_MEMORY] = {"memory_limit", "--memory-limit"},
    [REASON_OTHER_LIMIT] = {"other_limit", ""},
    [REASON_INVALID_LABELS] = {"invalid_labels", ""},
    [REASON_LABEL_COUNT] = {"max_label_names_per_series", "max_label_names_per_series"},
    [REASON_LABEL_NAME_SIZE] = {"label_name_too_long", "max_label_name_length"},
    [REASON_LABEL_VALUE_SIZE] = {"label_value_too_long", "max_label_value_length"},
    [REASON_RETENTION] = {"older_than_retention", "--retention"},
    [REASON_TOO_OLD] = {"too_old", "reject_older_than"},
    [REASON_TOO_NEW] = {"too_far_in_future", "reject_newer_than"},
    [REASON_RATE] = {"rate_limited", "ingestion_rate_mb"},
    [REASON_QUOTA] = {"ingest_limit_reached", "ingestion_limit"},
    [REASON_OVERLOADED] = {"overloaded", "--memory-limit"},
    [REASON_NOT_STORED] = {"not_stored", "--write-timeout"},
    [REASON_CARDINALITY] = {"label_cardinality", "max_label_values_per_hour"},
    [REASON_SAMPLING] = {"dropped_by_sampling_rules", "distributor_sampling"},
    [REASON_RELABELING] = {"dropped_by_relabel_rules", "ingestion_relabeling_rules"},
    [REASON_INPUT_SKIPPED] = {"input_skipped", ""},
};

const char *reason_name(enum reason reason)
{
    return reasons[reason].name;
}

const char *reason_setting(enum reason reason)
{
    return reasons[reason].setting;
}

/* Every refusal for a limit names the setting to raise. */
static enum reason limit_named_by(const char *message, enum reason otherwise)
{
    for (enum reason reason = REASON_BODY_SIZE; reason <= REASON_MEMORY; reason++)
        if (strstr(message, reasons[reason].setting))
            return reason;
    return otherwise;
}

enum reason reason_of(const struct err *err)
{
    switch (err->code) {
    case ERR_INVALID:
        return REASON_MALFORMED;
    case ERR_LIMIT:
        return limit_named_by(err->message, REASON_OTHER_LIMIT);
    case ERR_TOO_LARGE:
        return limit_named_by(err->message, REASON_BODY_SIZE);
    case ERR_UNAUTHENTICATED:
    case ERR_DENIED:
        return REASON_UNAUTHORIZED;
    case ERR_UNIMPLEMENTED:
        return REASON_UNSUPPORTED;
    case ERR_OVERLOADED:
        return REASON_OVERLOADED;
    default:
        return REASON_NOT_STORED;
    }
}
