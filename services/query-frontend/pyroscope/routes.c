#include "services/query-frontend/pyroscope/routes.h"

#include "common/net/message.h"
#include "services/query-frontend/pyroscope/about.h"
#include "services/query-frontend/pyroscope/adhoc.h"
#include "services/query-frontend/pyroscope/async.h"
#include "services/query-frontend/pyroscope/listings.h"
#include "services/query-frontend/pyroscope/merge.h"
#include "services/query-frontend/pyroscope/recorded.h"
#include "services/query-frontend/pyroscope/render.h"
#include "services/query-frontend/pyroscope/rules.h"
#include "services/query-frontend/pyroscope/series.h"
#include "services/query-frontend/pyroscope/settings.h"

struct method {
    int64_t now_ns;
    bool (*write)(struct call *call, struct buffer *out, struct err *err);
    const ProtobufCMessageDescriptor *response; /* NULL for a plain route. */
};

/* What the query held is given back before its answer is turned into JSON. */
static bool write_answer(const struct request *request, const struct method *method,
                         struct arena *arena, struct bytes *answer, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct call call = call_of(request, &scratch, method->now_ns);
    struct buffer out = {.arena = arena};
    return method->write(&call, &out, err) && buffer_finish(&out, answer, err);
}

static bool attempt(const struct request *request, const void *data, struct arena *arena,
                    struct bytes *reply, struct err *err)
{
    const struct method *method = data;
    if (!method->response || request->codec == CODEC_PROTO)
        return write_answer(request, method, arena, reply, err);
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes encoded;
    if (!write_answer(request, method, &scratch, &encoded, err))
        return false;
    const void *message = message_unpack(&scratch, method->response, encoded, err);
    return message && message_to_json(arena, message, reply, err);
}

/* Each defines name_handle(), which answers with what name() writes. */
#define HANDLER(name, response)                                                                  \
    static bool name##_write(struct call *call, struct buffer *out, struct err *err)             \
    {                                                                                            \
        return name(call, call->request->message, out, err);                                     \
    }                                                                                            \
    static void name##_handle(struct request *request)                                           \
    {                                                                                            \
        frontend_answer(request, attempt,                                                        \
                        &(struct method){clock_now_ns(), name##_write, &response##__descriptor}, \
                        NULL);                                                                   \
    }
#define PAGE_HANDLER(name, content_type)                                                         \
    static void name##_handle(struct request *request)                                           \
    {                                                                                            \
        frontend_answer(request, attempt, &(struct method){clock_now_ns(), name}, content_type); \
    }

#define RPC(path, input, method) ROUTE_RPC(path, input##__descriptor), method##_handle
#define QUERIER "/querier.v1.QuerierService/"
#define SETTINGS "/settings.v1.SettingsService/"
#define RULES "/settings.v1.RecordingRulesService/"
#define ADHOC "/adhocprofiles.v1.AdHocProfileService/"
#define JSON "application/json"

HANDLER(listing_types, querier__v1__profile_types_response)
HANDLER(listing_names, types__v1__label_names_response)
HANDLER(listing_values, types__v1__label_values_response)
HANDLER(listing_series, querier__v1__series_response)
HANDLER(listing_stats, types__v1__get_profile_stats_response)
HANDLER(async_merge, querier__v1__select_merge_stacktraces_response)
HANDLER(merge_spans, querier__v1__select_merge_span_profile_response)
HANDLER(merge_profile, google__v1__profile)
HANDLER(merge_diff, querier__v1__diff_response)
HANDLER(series_select, querier__v1__select_series_response)
HANDLER(series_heatmap, querier__v1__select_heatmap_response)
HANDLER(settings_get, settings__v1__get_settings_response)
HANDLER(settings_set, settings__v1__set_settings_response)
HANDLER(settings_delete, settings__v1__delete_settings_response)
HANDLER(rules_get, settings__v1__get_recording_rule_response)
HANDLER(rules_list, settings__v1__list_recording_rules_response)
HANDLER(rules_upsert, settings__v1__upsert_recording_rule_response)
HANDLER(rules_delete, settings__v1__delete_recording_rule_response)
HANDLER(adhoc_upload, adhocprofiles__v1__get_response)
HANDLER(adhoc_get, adhocprofiles__v1__get_response)
HANDLER(adhoc_list, adhocprofiles__v1__list_response)
HANDLER(adhoc_diff, adhocprofiles__v1__diff_response)
HANDLER(about_features, capabilities__v1__get_feature_flags_response)
PAGE_HANDLER(about_build, JSON)
PAGE_HANDLER(render_single, render_wants_dot(request) ? "text/plain; charset=utf-8" : JSON)
PAGE_HANDLER(render_diff, JSON)
PAGE_HANDLER(render_label_values, JSON)
PAGE_HANDLER(recorded_metrics, "text/plain; version=0.0.4; charset=utf-8")

static void analyze_handle(struct request *request)
{
    request_reply_encoded(request, &querier__v1__analyze_query_response__descriptor, BYTES(""));
}

static void github_handle(struct request *request)
{
    request_fail(request, &(struct err){ERR_UNIMPLEMENTED, "Flarestack has no GitHub integration"});
}

static const struct route query_routes[] = {
    {RPC(QUERIER "ProfileTypes", querier__v1__profile_types_request, listing_types), ACCESS_READ,
     TENANT_SEVERAL, "List profile types."},
    {RPC(QUERIER "LabelNames", types__v1__label_names_request, listing_names), ACCESS_READ,
     TENANT_SEVERAL, "List label names."},
    {RPC(QUERIER "LabelValues", types__v1__label_values_request, listing_values), ACCESS_READ,
     TENANT_SEVERAL, "List one label's values."},
    {RPC(QUERIER "Series", querier__v1__series_request, listing_series), ACCESS_READ,
     TENANT_SEVERAL, "List label sets."},
    {RPC(QUERIER "SelectMergeStacktraces", querier__v1__select_merge_stacktraces_request,
         async_merge),
     ACCESS_READ, TENANT_SEVERAL, "Add up stacks, as a flame graph, tree, DOT or pprof."},
    {RPC(QUERIER "SelectMergeSpanProfile", querier__v1__select_merge_span_profile_request,
         merge_spans),
     ACCESS_READ, TENANT_SEVERAL, "Add up the stacks of some spans."},
    {RPC(QUERIER "SelectMergeProfile", querier__v1__select_merge_profile_request, merge_profile),
     ACCESS_READ, TENANT_SEVERAL, "Add up stacks, as pprof."},
    {RPC(QUERIER "Diff", querier__v1__diff_request, merge_diff), ACCESS_READ, TENANT_SEVERAL,
     "Compare two selections."},
    {RPC(QUERIER "SelectSeries", querier__v1__select_series_request, series_select), ACCESS_READ,
     TENANT_SEVERAL, "Give totals over time."},
    {RPC(QUERIER "SelectHeatmap", querier__v1__select_heatmap_request, series_heatmap), ACCESS_READ,
     TENANT_SEVERAL, "Count profiles or spans by time and value."},
    {ROUTE_HTTP("GET", "/pyroscope/render"), render_single_handle, ACCESS_READ, TENANT_SEVERAL,
     "Give a flame graph with its timeline, or DOT."},
    {ROUTE_HTTP("GET", "/pyroscope/render-diff"), render_diff_handle, ACCESS_READ, TENANT_SEVERAL,
     "Compare two selections."},
    {ROUTE_HTTP("GET", "/pyroscope/label-values"), render_label_values_handle, ACCESS_READ,
     TENANT_SEVERAL, "List one label's values in the last hour."},
    {ROUTE_HTTP("GET", "/recorded/metrics"), recorded_metrics_handle, ACCESS_READ, TENANT_ONE,
     "Give the recording rules' metrics, for Prometheus to scrape."},
};

static const struct route upload_routes[] = {
    {RPC(ADHOC "Upload", adhocprofiles__v1__upload_request, adhoc_upload), ACCESS_WRITE, TENANT_ONE,
     "Keep a file for viewing."},
    {RPC(ADHOC "Get", adhocprofiles__v1__get_request, adhoc_get), ACCESS_READ, TENANT_ONE,
     "Give a kept file's flame graph."},
    {RPC(ADHOC "Diff", adhocprofiles__v1__diff_request, adhoc_diff), ACCESS_READ, TENANT_ONE,
     "Compare two kept files."},
};

static const struct route quick_routes[] = {
    {RPC(QUERIER "GetProfileStats", types__v1__get_profile_stats_request, listing_stats),
     ACCESS_READ, TENANT_ONE, "Give the times of the oldest and newest profiles."},
    {ROUTE_RPC(QUERIER "AnalyzeQuery", querier__v1__analyze_query_request__descriptor),
     analyze_handle, ACCESS_READ, TENANT_SEVERAL, "Answer with nothing, as Pyroscope 2 does."},
    {RPC(ADHOC "List", adhocprofiles__v1__list_request, adhoc_list), ACCESS_READ, TENANT_ONE,
     "List the kept files."},
    {RPC(SETTINGS "Get", settings__v1__get_settings_request, settings_get), ACCESS_READ, TENANT_ONE,
     "List the settings."},
    {RPC(SETTINGS "Set", settings__v1__set_settings_request, settings_set), ACCESS_WRITE,
     TENANT_ONE, "Store a setting."},
    {RPC(SETTINGS "Delete", settings__v1__delete_settings_request, settings_delete), ACCESS_WRITE,
     TENANT_ONE, "Delete a setting."},
    {RPC(RULES "GetRecordingRule", settings__v1__get_recording_rule_request, rules_get),
     ACCESS_READ, TENANT_ONE, "Give a recording rule."},
    {RPC(RULES "ListRecordingRules", settings__v1__list_recording_rules_request, rules_list),
     ACCESS_READ, TENANT_ONE, "List the recording rules."},
    {RPC(RULES "UpsertRecordingRule", settings__v1__upsert_recording_rule_request, rules_upsert),
     ACCESS_WRITE, TENANT_ONE, "Store a recording rule."},
    {RPC(RULES "DeleteRecordingRule", settings__v1__delete_recording_rule_request, rules_delete),
     ACCESS_WRITE, TENANT_ONE, "Delete a recording rule."},
    {RPC("/capabilities.v1.FeatureFlagsService/GetFeatureFlags",
         capabilities__v1__get_feature_flags_request, about_features),
     ACCESS_READ, TENANT_NONE, "Say which of Pyroscope's optional parts are here."},
    {ROUTE_HTTP("GET", "/api/v1/status/buildinfo"), about_build_handle, ACCESS_READ, TENANT_NONE,
     "Give the version."},
    {ROUTE_RPC_RAW("/vcs.v1.VCSService/*"), github_handle, ACCESS_READ, TENANT_NONE,
     "Answer `unimplemented`."},
};

bool pyroscope_mount(struct frontend *frontend, struct err *err)
{
    return frontend_mount(frontend, LANE_QUERIES, query_routes, COUNT_OF(query_routes), err) &&
           frontend_mount(frontend, LANE_UPLOADS, upload_routes, COUNT_OF(upload_routes), err) &&
           frontend_mount(frontend, LANE_QUICK, quick_routes, COUNT_OF(quick_routes), err);
}
