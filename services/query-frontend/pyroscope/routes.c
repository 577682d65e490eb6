#include "services/query-frontend/pyroscope/routes.h"

#include "services/query-frontend/pyroscope/listings.h"
#include "services/query-frontend/pyroscope/merge.h"

/* Defines method_handle(), which answers with what the method writes. */
#define HANDLER(method, response)                                                               \
    static void method##_handle(struct request *request)                                        \
    {                                                                                           \
        struct call call = call_of(request);                                                    \
        struct buffer out = {.arena = request->arena};                                          \
        struct bytes encoded;                                                                   \
        struct err err;                                                                         \
        if (method(&call, request->message, &out, &err) && buffer_finish(&out, &encoded, &err)) \
            request_reply_encoded(request, &response##__descriptor, encoded);                   \
        else                                                                                    \
            request_fail(request, &err);                                                        \
    }

#define RPC(path, input, method) ROUTE_RPC(path, input##__descriptor), method##_handle
#define QUERIER "/querier.v1.QuerierService/"

HANDLER(listing_types, querier__v1__profile_types_response)
HANDLER(listing_names, types__v1__label_names_response)
HANDLER(listing_values, types__v1__label_values_response)
HANDLER(listing_series, querier__v1__series_response)
HANDLER(listing_stats, types__v1__get_profile_stats_response)
HANDLER(merge_stacktraces, querier__v1__select_merge_stacktraces_response)
HANDLER(merge_spans, querier__v1__select_merge_span_profile_response)
HANDLER(merge_profile, google__v1__profile)
HANDLER(merge_diff, querier__v1__diff_response)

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
         merge_stacktraces),
     ACCESS_READ, TENANT_SEVERAL, "Add up stacks, as a flame graph, tree, DOT or pprof."},
    {RPC(QUERIER "SelectMergeSpanProfile", querier__v1__select_merge_span_profile_request,
         merge_spans),
     ACCESS_READ, TENANT_SEVERAL, "Add up the stacks of some spans."},
    {RPC(QUERIER "SelectMergeProfile", querier__v1__select_merge_profile_request, merge_profile),
     ACCESS_READ, TENANT_SEVERAL, "Add up stacks, as pprof."},
    {RPC(QUERIER "Diff", querier__v1__diff_request, merge_diff), ACCESS_READ, TENANT_SEVERAL,
     "Compare two selections."},
};

static const struct route quick_routes[] = {
    {RPC(QUERIER "GetProfileStats", types__v1__get_profile_stats_request, listing_stats),
     ACCESS_READ, TENANT_ONE, "Give the times of the oldest and newest profiles."},
};

bool pyroscope_mount(struct frontend *frontend, struct err *err)
{
    return frontend_mount(frontend, LANE_QUERIES, query_routes, COUNT_OF(query_routes), err) &&
           frontend_mount(frontend, LANE_QUICK, quick_routes, COUNT_OF(quick_routes), err);
}
