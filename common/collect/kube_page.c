#include "common/collect/kube_page.h"

#include "common/formats/json.h"

static void read_items(struct json *json, struct kube_page *out)
{
    for (json_enter_array(json); json_next_item(json);) {
        const uint8_t *start = json->at;
        json_skip(json);
        if (!VEC_PUSH(json->arena, &out->items,
                      (struct bytes){start, (size_t)(json->at - start)})) {
            arena_error(json->arena, json->err);
            json_stop(json);
        }
    }
}

static void read_metadata(struct json *json, struct kube_page *out)
{
    struct bytes key;
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("resourceVersion")))
            out->version = json_text(json);
        else if (bytes_equal(key, BYTES("continue")))
            out->next = json_text(json);
        else
            json_skip(json);
    }
}

bool kube_page_read(struct arena *arena, struct bytes text, struct kube_page *out, struct err *err)
{
    struct json json = json_of(text, arena, err);
    struct bytes key;
    *out = (struct kube_page){0};
    for (json_enter_object(&json); json_next_member(&json, &key);) {
        if (bytes_equal(key, BYTES("items")))
            read_items(&json, out);
        else if (bytes_equal(key, BYTES("metadata")))
            read_metadata(&json, out);
        else
            json_skip(&json);
    }
    return json_finish(&json);
}
