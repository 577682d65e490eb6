#include "services/query-frontend/v1/api.h"

#include <assert.h>
#include <ctype.h>
#include <strings.h>

#include "common/net/message.h"
#include "services/query-frontend/v1/call.h"
#include "services/query-frontend/v1/download.h"

struct method {
    struct route route;
    enum lane lane;
    const ProtobufCMessageDescriptor *output;
    bool (*run)(struct api_call *call, const void *in, void *out, struct err *err);
};

static void handle(struct request *request);

#define ADAPTER(Name, name, ...)                                                              \
    static bool run_##name(struct api_call *call, const void *in, void *out, struct err *err) \
    {                                                                                         \
        return api_##name(call, in, out, err);                                                \
    }
API_METHODS(ADAPTER)
API_REGRESSION_METHODS(ADAPTER)
API_INSIGHT_METHODS(ADAPTER)

#define ROW(service, Name, name, access, tenants, lane, help)                               \
    {{ROUTE_RPC(service #Name, api__##name##_request__descriptor), handle, ACCESS_##access, \
      TENANT_##tenants, help},                                                              \
     LANE_##lane,                                                                           \
     &api__##name##_response__descriptor,                                                   \
     run_##name},
#define QUERY_ROW(...) ROW(API_SERVICE, __VA_ARGS__)
#define REGRESSION_ROW(...) ROW("/flarestack.v1.RegressionService/", __VA_ARGS__)
#define INSIGHT_ROW(...) ROW("/flarestack.v1.InsightService/", __VA_ARGS__)
static const struct method methods[] = {
    API_METHODS(QUERY_ROW) API_REGRESSION_METHODS(REGRESSION_ROW) API_INSIGHT_METHODS(INSIGHT_ROW)};

static const struct method *method_of(const ProtobufCMessage *request)
{
    const struct method *method = methods;
    while (method < methods + COUNT_OF(methods) - 1 && method->route.input != request->descriptor)
        method++;
    assert(method->route.input == request->descriptor);
    return method;
}

const char *api_path(const ProtobufCMessage *request)
{
    return method_of(request)->route.path;
}

static bool add_stats(const struct api_call *call, int64_t started_ns, ProtobufCMessage *response)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(response->descriptor, "stats");
    if (!field)
        return true;
    Api__Stats *stats = api_message(call->arena, &api__stats__descriptor);
    if (!stats)
        return false;
    const struct query_stats *read = &call->context.stats;
    stats->elapsed_ns = clock_monotonic_ns() - started_ns;
    stats->datasets = read->datasets;
    stats->profiles = read->rows;
    stats->sums = read->sums;
    stats->summed_profiles = read->summed_rows;
    stats->samples = read->samples;
    stats->bytes = read->bytes;
    stats->bucket_bytes = read->bucket_bytes;
    *(Api__Stats **)((char *)response + field->offset) = stats;
    return true;
}

static void *answer(struct api_call *call, int64_t started_ns, const ProtobufCMessage *request,
                    struct err *err)
{
    const struct method *method = method_of(request);
    if (!call->frontend && (method->lane != LANE_UPLOADS || method->route.access != ACCESS_READ)) {
        err_format(err, ERR_INVALID, "%s needs a server", method->route.path);
        return NULL;
    }
    void *response = api_message(call->arena, method->output);
    if (response && !method->run(call, request, response, err))
        return NULL;
    if (!response || !add_stats(call, started_ns, response)) {
        arena_describe_failure(call->arena, err);
        return NULL;
    }
    return response;
}

static bool attempt(const struct request *request, const void *data, struct arena *arena,
                    struct bytes *reply, struct err *err)
{
    (void)data;
    struct api_call call = api_call_of(request, arena);
    const void *response = answer(&call, request->started_ns, request->message, err);
    return response && (request->codec == CODEC_JSON ? message_to_json
                                                     : message_pack)(arena, response, reply, err);
}

static void handle(struct request *request)
{
    frontend_answer(request, attempt, NULL, NULL);
}

void *api_answer_locally(struct arena *arena, const ProtobufCMessage *request, struct err *err)
{
    struct api_call call = {.arena = arena, .now_ns = clock_now_ns()};
    return answer(&call, clock_monotonic_ns(), request, err);
}

bool api_enum_value(const ProtobufCEnumDescriptor *descriptor, const char *word, int *out,
                    struct err *err)
{
    char known[128] = "";
    for (size_t i = 0; i < descriptor->n_values; i++) {
        const char *end = strrchr(descriptor->values[i].name, '_') + 1;
        *out = descriptor->values[i].value;
        if (strcasecmp(end, word) == 0)
            return true;
        snprintf(known + strlen(known), sizeof(known) - strlen(known), i ? ", %s" : "%s", end);
    }
    for (char *letter = known; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return err_set(err, ERR_INVALID, "\"%.*s\" is none of %s", BYTES_ARG(bytes_of(word)), known);
}

bool api_mount(struct frontend *frontend, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (!frontend_mount(frontend, methods[i].lane, &methods[i].route, 1, err))
            return false;
    return frontend_mount(frontend, LANE_QUERIES, &download_route, 1, err);
}
