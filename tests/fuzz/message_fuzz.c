/* Whatever decodes, from JSON or protobuf, must print as JSON that decodes and prints the same. */
#include <assert.h>

#include "common/net/message.h"
#include "proto/flarestack/metastore/v1/state.pb-c.h"
#include "proto/push/v1/push.pb-c.h"
#include "proto/querier/v1/querier.pb-c.h"

static const ProtobufCMessageDescriptor *const descriptors[] = {
    &types__v1__heatmap_series__descriptor,
    &querier__v1__select_series_request__descriptor,
    &push__v1__push_request__descriptor,
    &state__command__descriptor,
};

static void check(struct arena *arena, const ProtobufCMessage *message)
{
    struct bytes first, second;
    struct err err;
    if (!message || !message_to_json(arena, message, &first, &err))
        return;
    const void *again = message_from_json(arena, message->descriptor, first, &err);
    assert(again || err.code == ERR_LIMIT);
    if (again && message_to_json(arena, again, &second, &err))
        assert(bytes_equal(first, second));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = {data, size};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(32 * MIB);
        struct err err;
        check(&arena, message_from_json(&arena, descriptors[i], in, &err));
        check(&arena, message_unpack(&arena, descriptors[i], in, &err));
    }
    return 0;
}
