/* tenant_limits.h: what one tenant may do, and how that is read from YAML with Pyroscope's keys.
 * docs/limits.md lists the keys. */
#pragma once

#include "common/formats/limits.h"
#include "common/profile/relabel.h"
#include "common/profile/rewrite.h"
#include "common/profile/selector.h"

/* A duration that the file leaves to --retention. */
#define LIMIT_UNSET INT64_C(-1)

#define TENANT_MAX_USAGE_GROUPS 50

enum rules_position {
    RULES_FIRST,
    RULES_LAST,
    RULES_DISABLED,
};

/* Of the UTC calendar. */
enum quota_period {
    QUOTA_DAY,
    QUOTA_HOUR,
    QUOTA_MONTH,
};

struct quota {
    int64_t limit_bytes; /* For each period; 0 is none. */
    bool reached;        /* Somebody else meters, and says so. */
};

struct usage_group {
    struct bytes name; /* May hold ${labels.NAME}. */
    struct selector selector;
};

/* The quota or the sampling probability of the usage group of that name. */
struct group_setting {
    struct bytes name;
    struct quota quota;
    double probability;
};

struct group_settings {
    const struct group_setting *items;
    size_t count;
};

/* Unless it says otherwise, 0 lifts a limit. */
struct tenant_limits {
    int64_t retention_ns; /* 0 is for ever. May be LIMIT_UNSET. */

    /* Reading. */
    int64_t max_query_length_ns;
    int64_t max_query_lookback_ns;
    int64_t max_flamegraph_nodes_default;
    int64_t max_flamegraph_nodes_max;
    bool max_flamegraph_nodes_on_select_merge_profile;
    bool include_stripped_profiles;
    int64_t max_recording_rules;
    const struct yaml *recording_rules; /* A list, which the query-frontend reads. May be NULL. */

    /* Writing. */
    int64_t rate_bytes_per_second;
    int64_t burst_bytes; /* 0 leaves it to the rate. */
    int64_t body_bytes;
    struct decode_limits decode; /* SIZE_MAX lifts these. */
    int64_t max_label_names;
    int64_t max_label_name_bytes;
    int64_t max_label_value_bytes;
    int64_t max_label_values;     /* Of one label of one service, within an hour. */
    int64_t reject_older_than_ns; /* The retention applies as well. */
    int64_t reject_newer_than_ns;
    bool keep_label_names; /* Otherwise their dots become underscores. */

    struct relabel_rules relabeling;
    enum rules_position default_rules_position;
    struct relabel_rules sample_type_relabeling;
    bool builtin_frame_rewriting; /* And the repair of Go's stacks. */
    struct rewrite_rules frame_rewriting;

    const struct usage_group *usage_groups;
    size_t usage_group_count;
    enum quota_period quota_period;
    struct quota quota;
    struct group_settings group_quotas;
    /* Past a quota, this many requests in each such period still pass. */
    int64_t throttled_requests;
    int64_t throttled_period_ns;
    struct group_settings group_sampling;
    bool keep_stripped_profiles;

    struct overrides_snapshot *snapshot; /* Private to overrides.c. */
};

struct tenant_limits tenant_limits_default(void);

/* Changes the limits that `map` names. What they point at lives in `arena` and borrows the tree.
 * Fails with ERR_INVALID, naming the line. */
bool tenant_limits_load(struct arena *arena, const struct yaml *map, struct tenant_limits *limits,
                        struct err *err) MUST_USE;
