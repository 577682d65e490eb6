#include "common/collect/kube_store.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/collect/kube_page.h"

struct object {
    struct keyed_entry entry;
    uint64_t round;
    char *json;
};

json_t *kube_at(const json_t *object, const char *path)
{
    for (struct bytes rest = bytes_of(path); rest.size && object;) {
        struct bytes key = bytes_split(&rest, '.');
        object = json_object_getn(object, (const char *)key.data, key.size);
    }
    return (json_t *)object;
}

const char *kube_text(const json_t *object, const char *path)
{
    const char *text = json_string_value(kube_at(object, path));
    return text ? text : "";
}

uint64_t kube_key(const char *namespace_name, const char *name)
{
    return hash_bytes(bytes_of(name), hash_bytes(bytes_of(namespace_name), hash_table_seed));
}

json_t *kube_store_get(const struct kube_store *store, uint64_t key)
{
    const struct object *object = keyed_find(&store->objects, key);
    return object ? json_loads(object->json, JSON_ALLOW_NUL, NULL) : NULL;
}

static void keep_only(json_t *object, const char *const *keys, size_t count)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value) {
        size_t i = 0;
        while (i < count && strcmp(key, keys[i]) != 0)
            i++;
        if (i == count)
            json_object_del(object, key);
    }
}

static void trim(json_t *object)
{
    static const char *const bulk[][2] = {
        {"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"spec", "volumes"},
        {"spec", "affinity"},          {"spec", "tolerations"},         {"status", "images"},
    };
    static const char *const lists[] = {"spec.containers", "spec.initContainers",
                                        "status.containerStatuses", "status.initContainerStatuses",
                                        "status.conditions"};
    static const char *const wanted[] = {"name", "image", "ports", "containerID", "type", "status"};
    for (size_t i = 0; i < COUNT_OF(bulk); i++)
        json_object_del(json_object_get(object, bulk[i][0]), bulk[i][1]);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = kube_at(object, lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++)
            keep_only(json_array_get(list, j), wanted, COUNT_OF(wanted));
    }
}

static void forget(struct kube_store *store, struct object *object)
{
    keyed_remove(&store->objects, &object->entry);
    budget_give(store->budget, strlen(object->json));
    free(object->json);
    free(object);
}

static void remove_object(struct kube_store *store, struct object *object)
{
    uint64_t key = object->entry.key;
    forget(store, object);
    store->on_change(store->data, key);
}

static uint64_t key_of(const json_t *object)
{
    return kube_key(kube_text(object, "metadata.namespace"), kube_text(object, "metadata.name"));
}

static bool put_object(struct kube_store *store, json_t *value, struct err *err)
{
    if (!*kube_text(value, "metadata.name"))
        return err_set(err, ERR_INVALID, "the API server sent an object without a name");
    uint64_t key = key_of(value);
    trim(value);
    char *json = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    struct object *object = keyed_find(&store->objects, key);
    if (object && json && strcmp(object->json, json) == 0) {
        object->round = store->round;
        free(json);
        return true;
    }
    bool paid = json && budget_take(store->budget, strlen(json));
    if (paid && object)
        forget(store, object);
    object = paid ? malloc(sizeof *object) : NULL;
    if (!object || !keyed_add(&store->objects, &object->entry, key)) {
        budget_give(store->budget, paid ? strlen(json) : 0);
        free(object);
        free(json);
        return err_set(
            err, ERR_OVERLOADED,
            "no memory is free for these objects; raise --memory-limit, or add selectors");
    }
    object->json = json;
    object->round = store->round;
    store->on_change(store->data, key);
    return true;
}

static json_t *parse(struct bytes text, struct err *err)
{
    json_t *value = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
    if (!value)
        err_format(err, ERR_INVALID, "the API server sent something that is not JSON");
    return value;
}

void kube_store_begin(struct kube_store *store)
{
    store->round++;
    store->version[0] = '\0';
}

bool kube_store_take_page(struct kube_store *store, struct arena *arena, struct bytes text,
                          struct bytes *next, struct err *err)
{
    struct kube_page page;
    if (!kube_page_read(arena, text, &page, err))
        return false;
    if (!page.version.size || page.version.size >= KUBE_VERSION_BYTES)
        return err_set(err, ERR_INVALID, "the answer is not a Kubernetes list");
    VEC_EACH(item, &page.items) {
        json_t *value = parse(*item, err);
        bool ok = value && put_object(store, value, err);
        json_decref(value);
        if (!ok)
            return false;
    }
    *next = page.next;
    if (next->size)
        return true;
    snprintf(store->version, sizeof store->version, "%.*s", BYTES_ARG(page.version));
    KEYED_EACH(struct object, object, &store->objects)
        if (object->round != store->round)
            remove_object(store, object);
    return true;
}

static bool apply_event(struct kube_store *store, const json_t *event, struct err *err)
{
    const char *type = kube_text(event, "type");
    json_t *value = kube_at(event, "object");
    if (strcmp(type, "ERROR") == 0)
        return err_set(err, ERR_PRECONDITION, "%s", kube_text(value, "message"));
    char version[KUBE_VERSION_BYTES];
    snprintf(version, sizeof version, "%s", kube_text(value, "metadata.resourceVersion"));
    if (strcmp(type, "DELETED") == 0) {
        struct object *object = keyed_find(&store->objects, key_of(value));
        if (object)
            remove_object(store, object);
    } else if ((strcmp(type, "ADDED") == 0 || strcmp(type, "MODIFIED") == 0) &&
               !put_object(store, value, err)) {
        return false;
    }
    if (*version)
        memcpy(store->version, version, sizeof version);
    return true;
}

bool kube_store_take_event(struct kube_store *store, struct bytes line, struct err *err)
{
    json_t *event = parse(line, err);
    bool ok = event && apply_event(store, event, err);
    json_decref(event);
    if (!ok)
        err->code = ERR_PRECONDITION; /* Resuming would only meet the same event again. */
    return ok;
}

void kube_store_clear(struct kube_store *store)
{
    KEYED_EACH(struct object, object, &store->objects)
        forget(store, object);
}
