/* A request in JSON on the first line, and a profile file after it, are put to every call that
 * takes files. Whatever is answered must be sendable, and the views must agree on the total. */
#include <assert.h>

#include "common/net/message.h"
#include "services/query-frontend/v1/api.h"

static void *field_of(const ProtobufCMessage *message, const char *name)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    return field ? (char *)message + field->offset : NULL;
}

static void bring_file(ProtobufCMessage *request, struct bytes file)
{
    static const char *const names[] = {"selection", "baseline", "head"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Api__Selection **selection = field_of(request, names[i]);
        if (selection && *selection)
            (*selection)->file = (ProtobufCBinaryData){file.size, (uint8_t *)file.data};
    }
}

static void check_graph(const Api__Graph *graph, int64_t total)
{
    int64_t sum = 0;
    for (size_t i = 0; i < graph->n_name; i++) {
        assert(graph->name[i] < graph->n_names &&
               graph->depth[i] <= (i ? graph->depth[i - 1] + 1 : 0));
        sum += graph->self[i];
    }
    assert(sum == total && graph->total[0] == total && graph->zoomed < graph->n_name);
}

static void check(const ProtobufCMessage *response)
{
    if (response->descriptor == &api__get_flame_graph_response__descriptor) {
        const Api__GetFlameGraphResponse *flames = (const void *)response;
        check_graph(flames->graph, flames->summary->total);
    } else if (response->descriptor == &api__get_calls_response__descriptor) {
        const Api__GetCallsResponse *calls = (const void *)response;
        check_graph(calls->callers, calls->function->total);
        check_graph(calls->callees, calls->function->total);
    } else if (response->descriptor == &api__diff_response__descriptor) {
        const Api__DiffResponse *diff = (const void *)response;
        check_graph(diff->graph, diff->head->total);
        assert(diff->graph->base_total[0] == diff->baseline->total);
    } else if (response->descriptor == &api__export_response__descriptor) {
        const Api__ExportResponse *export = (const void *)response;
        assert(strstr(export->content_type, "octet") ||
               bytes_is_utf8((struct bytes){export->data.data, export->data.len}));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ProtobufCMessageDescriptor *const calls[] = {
        &api__list_types_request__descriptor,
        &api__list_labels_request__descriptor,
        &api__list_label_values_request__descriptor,
        &api__get_flame_graph_request__descriptor,
        &api__list_functions_request__descriptor,
        &api__get_calls_request__descriptor,
        &api__get_call_graph_request__descriptor,
        &api__list_lines_request__descriptor,
        &api__diff_request__descriptor,
        &api__export_request__descriptor,
    };
    struct bytes file = {data, size};
    struct bytes line = bytes_split(&file, '\n'), json;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
        struct err err;
        ProtobufCMessage *request = message_from_json(&arena, calls[i], line, &err);
        if (!request)
            continue;
        bring_file(request, file);
        const ProtobufCMessage *response = api_answer_locally(&arena, request, &err);
        assert(response || err.code != ERR_INTERNAL);
        if (!response)
            continue;
        check(response);
        assert(protobuf_c_message_check(response));
        assert(!message_to_json(&arena, response, &json, &err) || bytes_is_utf8(json));
    }
    return 0;
}
