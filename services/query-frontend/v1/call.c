#include "services/query-frontend/v1/call.h"

#include <strings.h>

struct api_call api_call_of(const struct request *request, struct arena *arena)
{
    struct api_call call = {
        .arena = arena,
        .now_ns = clock_now_ns(),
        .frontend = request->state,
        .request = request,
        .limits = frontend_limits(request),
        .context = engine_context_of(request),
    };
    call.context.arena = arena;
    return call;
}

void *api_message(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_alloc(arena, descriptor->sizeof_message);
    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

void *api_messages(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, size_t count)
{
    void **pointers = ARENA_ARRAY(arena, void *, count);
    char *messages = arena_array(arena, count, descriptor->sizeof_message);
    if (!pointers || !messages)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        pointers[i] = messages + i * descriptor->sizeof_message;
        protobuf_c_message_init(descriptor, pointers[i]);
    }
    return pointers;
}

bool api_has_prefix(struct bytes text, const char *prefix)
{
    size_t size = strlen(prefix);
    return !size || (text.size >= size && strncasecmp((const char *)text.data, prefix, size) == 0);
}

bool api_text_list(struct arena *arena, char *const *texts, size_t count, struct text_list *out)
{
    struct bytes *items = ARENA_ARRAY(arena, struct bytes, count);
    for (size_t i = 0; items && i < count; i++)
        items[i] = bytes_of(texts[i]);
    *out = (struct text_list){items, count};
    return items;
}

bool api_max_nodes(const struct api_call *call, uint32_t asked, size_t *out, struct err *err)
{
    int64_t most = call->limits.max_nodes ? call->limits.max_nodes : INT64_MAX;
    if (asked > most)
        return err_set(err, ERR_LIMIT,
                       "%u nodes are more than the limit of %lld; ask for fewer, or raise "
                       "the tenant's max_flamegraph_nodes_max",
                       asked, (long long)most);
    *out = api_limit(asked, API_DEFAULT_NODES, (size_t)most);
    return true;
}

bool api_check_enum(const ProtobufCEnumDescriptor *descriptor, int value, struct err *err)
{
    return protobuf_c_enum_descriptor_get_value(descriptor, value) ||
           err_set(err, ERR_INVALID, "%d is no value of %s", value, descriptor->name);
}
