/* call.h: one call of the query API, and the handlers that answer calls.
 * A handler fills an initialised response, all in the call's arena. Stats are added for it. */
#pragma once

#include "proto/flarestack/v1/insights.pb-c.h"
#include "proto/flarestack/v1/query.pb-c.h"
#include "proto/flarestack/v1/regressions.pb-c.h"
#include "services/query-frontend/frontend.h"

#define API_DEFAULT_ROWS 100
#define API_DEFAULT_NODES 8192
#define API_DEFAULT_CALL_GRAPH_FUNCTIONS 60

struct api_call {
    struct arena *arena;
    int64_t now_ns;
    /* Both NULL in a command that reads files by itself. */
    struct frontend *frontend;
    const struct request *request;
    struct read_limits limits;
    struct engine_context context;
};

struct api_call api_call_of(const struct request *request, struct arena *arena);

/* Its name, its handler, the role that it needs, its tenants, its lane, its line of help. */
#define API_METHODS(X)                                                                            \
    X(ListServices, list_services, READ, SEVERAL, QUERIES, "Rank services by cost.")              \
    X(ListTypes, list_types, READ, SEVERAL, UPLOADS, "List profile types.")                       \
    X(ListLabels, list_labels, READ, SEVERAL, UPLOADS, "List label names.")                       \
    X(ListLabelValues, list_label_values, READ, SEVERAL, UPLOADS, "Rank a label's values.")       \
    X(GetFlameGraph, get_flame_graph, READ, SEVERAL, UPLOADS, "Give a flame graph.")              \
    X(ListFunctions, list_functions, READ, SEVERAL, UPLOADS, "Rank functions by cost.")           \
    X(GetCalls, get_calls, READ, SEVERAL, UPLOADS, "Give a function's callers and callees.")      \
    X(GetCallGraph, get_call_graph, READ, SEVERAL, UPLOADS, "Give a call graph.")                 \
    X(ListLines, list_lines, READ, SEVERAL, UPLOADS, "Split a function's cost by line.")          \
    X(GetSeries, get_series, READ, SEVERAL, QUERIES, "Give cost over time.")                      \
    X(ListSpans, list_spans, READ, SEVERAL, QUERIES, "Rank trace spans by cost.")                 \
    X(SearchFunctions, search_functions, READ, SEVERAL, QUERIES, "Find functions in services.")   \
    X(Diff, diff, READ, SEVERAL, UPLOADS, "Compare two selections or files.")                     \
    X(Export, export, READ, SEVERAL, UPLOADS, "Write a selection as a file.")                     \
    X(UploadFile, upload_file, WRITE, ONE, UPLOADS, "Keep a profile file for a week.")            \
    X(ListFiles, list_files, READ, ONE, QUICK, "List the uploaded files.")                        \
    X(DeleteFile, delete_file, WRITE, ONE, QUICK, "Remove an uploaded file.")                     \
    X(ListMissingSymbols, list_missing_symbols, READ, SEVERAL, QUERIES, "Rank unnamed binaries.") \
    X(ListSymbols, list_symbols, READ, ONE, QUICK, "List the binaries that have symbols.")        \
    X(DeleteSymbols, delete_symbols, ADMIN, ONE, QUICK, "Remove a binary's symbols.")             \
    X(GetStatus, get_status, READ, SEVERAL, QUICK, "Say who has sent profiles, and how many.")

/* The same for RegressionService. */
#define API_REGRESSION_METHODS(X)                                                       \
    X(FindRegressions, find_regressions, READ, ONE, QUERIES, "Find what got costlier.") \
    X(Check, check, READ, ONE, UPLOADS, "Say whether a release or a file may pass.")    \
    X(ListFindings, list_findings, READ, ONE, QUICK, "List the stored findings.")       \
    X(ListReleases, list_releases, READ, SEVERAL, QUERIES, "List a service's versions.")

/* And for InsightService. */
#define API_INSIGHT_METHODS(X)                                                      \
    X(GetCost, get_cost, READ, SEVERAL, QUERIES, "Split and price CPU and memory.") \
    X(FindLeaks, find_leaks, READ, ONE, QUERIES, "Rank what grows steadily.")

#define API_DECLARE(Name, name, ...)                                       \
    bool api_##name(struct api_call *call, const Api__##Name##Request *in, \
                    Api__##Name##Response *out, struct err *err) MUST_USE;
API_METHODS(API_DECLARE)
API_REGRESSION_METHODS(API_DECLARE)
API_INSIGHT_METHODS(API_DECLARE)
#undef API_DECLARE

/* An initialised message, or NULL when the arena refuses. */
void *api_message(struct arena *arena, const ProtobufCMessageDescriptor *descriptor) MUST_USE;

/* The same for the array of a repeated field: `count` pointers, each to a message of its own. */
void *api_messages(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, size_t count)
    MUST_USE;

/* For a message's field: text that a NUL follows, as all of the engine's does. */
static inline char *api_text(struct bytes text)
{
    return text.size ? (char *)text.data : (char *)protobuf_c_empty_string;
}

/* How many of `count` to list, when `asked` is a limit for which 0 means `fallback`. */
static inline size_t api_limit(uint32_t asked, size_t fallback, size_t count)
{
    return MIN(asked ? asked : fallback, count);
}

/* Whether `text` begins with `prefix`, in either case. */
bool api_has_prefix(struct bytes text, const char *prefix);

bool api_text_list(struct arena *arena, char *const *texts, size_t count, struct text_list *out)
    MUST_USE;

/* The limit on a graph's nodes that a request means. Fails past the tenant's maximum. */
bool api_max_nodes(const struct api_call *call, uint32_t asked, size_t *out, struct err *err)
    MUST_USE;

/* Fails with ERR_INVALID unless `value` is one of the enum's. Protobuf lets any number through. */
bool api_check_enum(const ProtobufCEnumDescriptor *descriptor, int value, struct err *err) MUST_USE;
