#include "common/service/tenant_limits.h"

#include <math.h>

#include "common/base/clock.h"
#include "common/base/flags.h"

struct tenant_limits tenant_limits_default(void)
{
    return (struct tenant_limits){
        .retention_ns = LIMIT_UNSET,
        .max_flamegraph_nodes_default = 8192,
        .max_flamegraph_nodes_max = 1 << 20,
        .max_recording_rules = 25,
        .body_bytes = 256 * MIB,
        .decode = decode_limits_default,
        .max_label_names = 256,
        .max_label_name_bytes = 1024,
        .max_label_value_bytes = 16384,
        .max_label_values = 10000,
        .reject_newer_than_ns = NS_PER_HOUR,
        .keep_label_names = true,
        .builtin_frame_rewriting = true,
    };
}

/* Each loader fills the member that its row points at. */
typedef bool loader(struct arena *arena, const struct yaml *node, void *member, struct err *err);

static bool load_bool(struct arena *arena, const struct yaml *node, void *member, struct err *err)
{
    return yaml_bool(node, member, err);
}

static bool load_int(struct arena *arena, const struct yaml *node, void *member, struct err *err)
{
    return yaml_int(node, member, err);
}

static bool load_duration(struct arena *arena, const struct yaml *node, void *member,
                          struct err *err)
{
    return yaml_duration(node, member, err);
}

static bool load_list(struct arena *arena, const struct yaml *node, void *member, struct err *err)
{
    *(const struct yaml **)member = node;
    return yaml_expect(node, YAML_LIST, err);
}

static bool load_mebibytes(struct arena *arena, const struct yaml *node, void *member,
                           struct err *err)
{
    double mebibytes = 0;
    if (!yaml_double(node, &mebibytes, err))
        return false;
    *(int64_t *)member = (int64_t)fmin(ceil(mebibytes * MIB), 0x1p62);
    return true;
}

static bool load_decode_limit(struct arena *arena, const struct yaml *node, void *member,
                              struct err *err)
{
    int64_t value = 0;
    if (!yaml_int(node, &value, err))
        return false;
    *(size_t *)member = value ? (size_t)value : SIZE_MAX;
    return true;
}

static bool load_relabeling(struct arena *arena, const struct yaml *node, void *member,
                            struct err *err)
{
    return relabel_load(arena, node, member, err);
}

static bool load_rewriting(struct arena *arena, const struct yaml *node, void *member,
                           struct err *err)
{
    return rewrite_load(arena, node, member, err);
}

/* An empty value is the first of the three. */
static bool choose(const struct yaml *node, const char *const words[3], int *out, struct err *err)
{
    struct bytes word = {0};
    if (!yaml_text(node, &word, err))
        return false;
    for (*out = 0; *out < 3; ++*out)
        if (!word.size || bytes_equal(word, bytes_of(words[*out])))
            return true;
    return yaml_fail(node, err, "expected %s, %s or %s", words[0], words[1], words[2]);
}

static bool load_position(struct arena *arena, const struct yaml *node, void *member,
                          struct err *err)
{
    static const char *const words[] = {"first", "last", "disabled"};
    int choice = 0;
    bool ok = choose(node, words, &choice, err);
    *(enum rules_position *)member = (enum rules_position)choice;
    return ok;
}

static bool check_group_count(const struct yaml *map, struct err *err)
{
    return yaml_expect(map, YAML_MAP, err) &&
           (map->count <= TENANT_MAX_USAGE_GROUPS ||
            yaml_fail(map, err, "there may be at most %d usage groups", TENANT_MAX_USAGE_GROUPS));
}

static bool load_usage_groups(struct arena *arena, const struct yaml *map, void *member,
                              struct err *err)
{
    if (!check_group_count(map, err))
        return false;
    struct usage_group *groups = ARENA_ARRAY(arena, struct usage_group, map->count);
    if (!groups)
        return arena_error(arena, err);
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml *group = &map->items[i];
        groups[i].name = bytes_of(group->key);
        if (group->kind != YAML_TEXT)
            return yaml_fail(group, err, "expected a selector in quotes, such as '{team=\"a\"}'");
        if (!selector_parse(arena, group->text, &groups[i].selector, err))
            return yaml_fail(group, err, "%s", err->message);
    }
    struct tenant_limits *limits = member;
    limits->usage_groups = groups;
    limits->usage_group_count = map->count;
    return true;
}

static bool load_quota(const struct yaml *map, struct quota *quota, struct err *err)
{
    *quota = (struct quota){0};
    return load_mebibytes(NULL, yaml_find(map, "period_limit_mb"), &quota->limit_bytes, err) &&
           yaml_bool(yaml_find(map, "limit_reached"), &quota->reached, err);
}

static bool load_group_settings(struct arena *arena, const struct yaml *parent,
                                const char *const *keys, struct group_settings *out,
                                struct err *err)
{
    const struct yaml *map = yaml_find(parent, "usage_groups");
    *out = (struct group_settings){0};
    if (!map)
        return true;
    if (!yaml_expect(map, YAML_MAP, err))
        return false;
    struct group_setting *items = ARENA_ARRAY(arena, struct group_setting, map->count);
    if (!items)
        return arena_error(arena, err);
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml *group = &map->items[i];
        items[i] = (struct group_setting){.name = bytes_of(group->key), .probability = 1};
        if (!yaml_expect_keys(group, keys, err) || !load_quota(group, &items[i].quota, err) ||
            !yaml_double(yaml_find(group, "probability"), &items[i].probability, err))
            return false;
        if (items[i].probability > 1)
            return yaml_fail(group, err, "a probability lies between 0 and 1");
    }
    *out = (struct group_settings){items, map->count};
    return true;
}

static bool load_ingestion_limit(struct arena *arena, const struct yaml *map, void *member,
                                 struct err *err)
{
    static const char *const keys[] = {"period_type", "period_limit_mb",  "limit_reached",
                                       "sampling",    "limit_reset_time", "usage_groups",
                                       NULL};
    static const char *const sampling_keys[] = {"num_requests", "period", NULL};
    static const char *const group_keys[] = {"period_limit_mb", "limit_reached", NULL};
    static const char *const periods[] = {"day", "hour", "month"};
    struct tenant_limits *limits = member;
    const struct yaml *sampling = yaml_find(map, "sampling");
    int period = 0;
    limits->throttled_requests = 0;
    limits->throttled_period_ns = NS_PER_MINUTE;
    if (!yaml_expect_keys(map, keys, err) || !load_quota(map, &limits->quota, err) ||
        !choose(yaml_find(map, "period_type"), periods, &period, err) ||
        (sampling && !yaml_expect_keys(sampling, sampling_keys, err)) ||
        !yaml_int(yaml_find(sampling, "num_requests"), &limits->throttled_requests, err) ||
        !yaml_duration(yaml_find(sampling, "period"), &limits->throttled_period_ns, err))
        return false;
    limits->quota_period = (enum quota_period)period;
    return load_group_settings(arena, map, group_keys, &limits->group_quotas, err);
}

static bool load_sampling(struct arena *arena, const struct yaml *map, void *member,
                          struct err *err)
{
    static const char *const keys[] = {"usage_groups", NULL};
    static const char *const group_keys[] = {"probability", NULL};
    return yaml_expect_keys(map, keys, err) &&
           load_group_settings(arena, map, group_keys, member, err);
}

#define AT(member) offsetof(struct tenant_limits, member)
#define WHOLE 0

static const struct {
    const char *key;
    loader *load;
    size_t offset;
} settings[] = {
    {"retention_period", load_duration, AT(retention_ns)},
    {"max_query_length", load_duration, AT(max_query_length_ns)},
    {"max_query_lookback", load_duration, AT(max_query_lookback_ns)},
    {"max_flamegraph_nodes_default", load_int, AT(max_flamegraph_nodes_default)},
    {"max_flamegraph_nodes_max", load_int, AT(max_flamegraph_nodes_max)},
    {"max_flamegraph_nodes_on_select_merge_profile", load_bool,
     AT(max_flamegraph_nodes_on_select_merge_profile)},
    {"include_stripped_profiles", load_bool, AT(include_stripped_profiles)},
    {"max_recording_rules", load_int, AT(max_recording_rules)},
    {"recording_rules", load_list, AT(recording_rules)},
    {"ingestion_rate_mb", load_mebibytes, AT(rate_bytes_per_second)},
    {"ingestion_burst_size_mb", load_mebibytes, AT(burst_bytes)},
    {"ingestion_body_limit_mb", load_mebibytes, AT(body_bytes)},
    {"max_profile_size_bytes", load_decode_limit, AT(decode.inflated_bytes)},
    {"max_profile_stacktrace_samples", load_decode_limit, AT(decode.samples)},
    {"max_profile_stacktrace_sample_labels", load_decode_limit, AT(decode.sample_labels)},
    {"max_profile_stacktrace_depth", load_decode_limit, AT(decode.depth)},
    {"max_profile_symbol_value_length", load_decode_limit, AT(decode.string_bytes)},
    {"max_label_names_per_series", load_int, AT(max_label_names)},
    {"max_label_name_length", load_int, AT(max_label_name_bytes)},
    {"max_label_value_length", load_int, AT(max_label_value_bytes)},
    {"max_label_values_per_hour", load_int, AT(max_label_values)},
    {"reject_older_than", load_duration, AT(reject_older_than_ns)},
    {"reject_newer_than", load_duration, AT(reject_newer_than_ns)},
    {"disable_label_sanitization", load_bool, AT(keep_label_names)},
    {"ingestion_relabeling_rules", load_relabeling, AT(relabeling)},
    {"ingestion_relabeling_default_rules_position", load_position, AT(default_rules_position)},
    {"sample_type_relabeling_rules", load_relabeling, AT(sample_type_relabeling)},
    {"builtin_frame_rewriting", load_bool, AT(builtin_frame_rewriting)},
    {"frame_rewriting_rules", load_rewriting, AT(frame_rewriting)},
    {"distributor_usage_groups", load_usage_groups, WHOLE},
    {"ingestion_limit", load_ingestion_limit, WHOLE},
    {"distributor_sampling", load_sampling, AT(group_sampling)},
    {"keep_stripped_profiles", load_bool, AT(keep_stripped_profiles)},
};

/* Pyroscope's keys for its own storage and topology. `*` stands for any ending. */
static const char *const ignored[] = {
    "adaptive_placement_*",
    "async_ingest",
    "compactor_*",
    "distributor_aggregation_period",
    "distributor_aggregation_window",
    "enable_query_backend*",
    "enforce_labels_order",
    "ingestion_artificial_delay",
    "ingestion_tenant_shard_size",
    "max_async_query_concurrency",
    "max_global_series_per_tenant",
    "max_local_series_per_tenant",
    "max_query_parallelism",
    "max_sessions_per_series",
    "push_max_concurrency",
    "query_analysis_*",
    "query_sanitize_on_merge",
    "query_tree_enabled",
    "s3_sse_*",
    "split_queries_by_interval",
    "store_gateway_tenant_shard_size",
    "symbolizer",
    "write_path*",
};

static bool is_ignored(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        size_t size = strcspn(ignored[i], "*");
        if (strncmp(key, ignored[i], size) == 0 && (ignored[i][size] || !key[size]))
            return true;
    }
    return false;
}

static bool load_setting(struct arena *arena, const struct yaml *node, struct tenant_limits *limits,
                         struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strcmp(node->key, settings[i].key) == 0)
            return settings[i].load(arena, node, (char *)limits + settings[i].offset, err);
    if (is_ignored(node->key))
        return true;
    struct suggestion near = {.word = node->key};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        suggestion_offer(&near, settings[i].key);
    return near.best ? yaml_fail(node, err, "unknown key; is it %s?", near.best)
                     : yaml_fail(node, err, "unknown key");
}

bool tenant_limits_load(struct arena *arena, const struct yaml *map, struct tenant_limits *limits,
                        struct err *err)
{
    if (!yaml_expect(map, YAML_MAP, err))
        return false;
    for (size_t i = 0; i < map->count; i++)
        if (!load_setting(arena, &map->items[i], limits, err))
            return false;
    return true;
}
