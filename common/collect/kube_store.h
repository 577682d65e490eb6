/* kube_store.h: the objects of one Kubernetes resource, kept as compact JSON without their bulk:
 * no managed fields, volumes, environments, probes or image lists. It does no I/O. */
#pragma once

#include <jansson.h>

#include "common/base/arena.h"
#include "common/collect/keyed.h"

#define KUBE_VERSION_BYTES 128

/* Fill the first three members. */
struct kube_store {
    struct budget *budget;
    void (*on_change)(void *data, uint64_t key); /* It came, changed or went. */
    void *data;

    struct keyed objects;
    uint64_t round;
    char version[KUBE_VERSION_BYTES]; /* Where a watch resumes. */
};

/* `namespace_name` is NULL or empty for what has none. */
uint64_t kube_key(const char *namespace_name, const char *name);

/* A new reference, or NULL. */
json_t *kube_store_get(const struct kube_store *store, uint64_t key);

/* A listing is kube_store_begin(), then its pages. The last one, whose *next is empty, removes the
 * objects that none had. */
void kube_store_begin(struct kube_store *store);
bool kube_store_take_page(struct kube_store *store, struct arena *arena, struct bytes text,
                          struct bytes *next, struct err *err) MUST_USE;

/* One line of a watch. Fails with ERR_PRECONDITION if only a new listing can help. */
bool kube_store_take_event(struct kube_store *store, struct bytes line, struct err *err) MUST_USE;

/* Without calling on_change. */
void kube_store_clear(struct kube_store *store);

/* The value at a path such as "metadata.name", or NULL. */
json_t *kube_at(const json_t *object, const char *path);

/* The same for text. Empty if there is none. */
const char *kube_text(const json_t *object, const char *path);
