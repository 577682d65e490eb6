/* kube_watch.h: keeps a store equal to the API server's objects of one resource, by listing and
 * then watching. While the server is away the store stays as it was. On the loop's thread. */
#pragma once

#include "common/collect/http.h"
#include "common/collect/kube_access.h"
#include "common/collect/kube_store.h"

/* In the caller's memory, who fills the members down to `store`. The strings outlive it. Neither
 * callback may start or cancel HTTP calls: set a timer. */
struct kube_watch {
    struct loop *loop;
    struct http *http;
    const struct kube_access *access;
    const char *group;          /* "api/v1" */
    const char *resource;       /* "pods" */
    const char *namespace_name; /* These three are optional. */
    const char *label_selector;
    const char *field_selector;
    void (*on_health)(void *data); /* `listed` or `error` may have changed. Gets store.data. */
    struct kube_store store;

    bool listed;      /* The store has been complete. */
    struct err error; /* Zeros unless the last request failed. */

    struct http_call call;
    struct arena arena;
    struct timer timer;
    int64_t backoff_ms;
    int64_t asked_ns;
    bool tried_cache;
    bool unpaged;
};

void kube_watch_start(struct kube_watch *watch);

/* Also empties the store. */
void kube_watch_stop(struct kube_watch *watch);
