#include "bpf-agent/pods.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/collect/kube_watch.h"

#define FIRST_LISTING_SECONDS 10
#define GONE_KEPT_NS (5 * NS_PER_MINUTE)
#define GONE_MAX 256

enum {
    PODS,
    WATCH_UP
};
static const struct metric metrics[] = {
    [PODS] = {"flarestack_agent_pods", METRIC_GAUGE, "Pods of this node that are known."},
    [WATCH_UP] = {"flarestack_agent_kubernetes_up", METRIC_GAUGE,
                  "1 while the Kubernetes API server answers."},
};

struct pod {
    struct keyed_entry entry;
    uint64_t store_key; /* By name, which a StatefulSet uses again. */
    int64_t gone_ns;    /* 0 while it exists. */
    char *json;
};

struct pods {
    struct arena arena;
    struct kube_access access;
    struct kube_watch watch;
    bool failing;
    struct timespec patient_until;

    pthread_mutex_t lock;
    pthread_cond_t answered;
    bool has_answer;
    struct keyed by_uid;
};

static uint64_t key_of(const char *uid)
{
    return hash_bytes(bytes_of(uid), hash_table_seed);
}

static void forget(struct pods *pods, struct pod *pod)
{
    keyed_remove(&pods->by_uid, &pod->entry);
    free(pod->json);
    free(pod);
}

/* A static pod's cgroup is named by the kubelet's own UID, which the API's mirror of it notes. */
static const char *cgroup_uid(const json_t *object)
{
    const char *mirrored = json_string_value(
        json_object_get(kube_at(object, "metadata.annotations"), "kubernetes.io/config.mirror"));
    /* Anyone may write that annotation, so it must not be able to name an ordinary pod. */
    return mirrored && !strchr(mirrored, '-') ? mirrored : kube_text(object, "metadata.uid");
}

static void remember(struct pods *pods, uint64_t store_key, const json_t *object)
{
    uint64_t key = key_of(cgroup_uid(object));
    struct pod *old = keyed_find(&pods->by_uid, key);
    if (old && !old->gone_ns)
        return;
    if (old)
        forget(pods, old);
    struct pod *pod = malloc(sizeof *pod);
    char *json = json_dumps(object, JSON_COMPACT);
    if (pod && json) {
        *pod = (struct pod){.store_key = store_key, .json = json};
        if (keyed_add(&pods->by_uid, &pod->entry, key))
            return;
    }
    free(pod);
    free(json);
}

static void on_change(void *data, uint64_t store_key)
{
    struct pods *pods = data;
    json_t *object = kube_store_get(&pods->watch.store, store_key);
    int64_t now_ns = clock_monotonic_ns();
    size_t existing = pods->watch.store.objects.count;
    pthread_mutex_lock(&pods->lock);
    KEYED_EACH(struct pod, pod, &pods->by_uid) {
        if (!pod->gone_ns && pod->store_key == store_key)
            pod->gone_ns = now_ns;
        else if (pod->gone_ns &&
                 (now_ns - pod->gone_ns > GONE_KEPT_NS || pods->by_uid.count > existing + GONE_MAX))
            forget(pods, pod);
    }
    if (object)
        remember(pods, store_key, object);
    pthread_mutex_unlock(&pods->lock);
    json_decref(object);
    metric_set(&metrics[PODS], (double)existing, NULL);
}

static void on_health(void *data)
{
    struct pods *pods = data;
    bool failing = pods->watch.error.code;
    if (failing && !pods->failing)
        log_warn("agent", "pods cannot be watched, so new ones lack their labels: %s",
                 pods->watch.error.message);
    else if (!failing && pods->failing)
        log_info("agent", "pods are watched again");
    pods->failing = failing;
    metric_set(&metrics[WATCH_UP], pods->watch.listed && !failing, NULL);
    pthread_mutex_lock(&pods->lock);
    pods->has_answer |= pods->watch.listed || failing;
    pthread_cond_broadcast(&pods->answered);
    pthread_mutex_unlock(&pods->lock);
}

static void start(void *data)
{
    kube_watch_start(&((struct pods *)data)->watch);
}

static void stop(void *data)
{
    struct pods *pods = data;
    kube_watch_stop(&pods->watch);
    http_free(pods->watch.http);
}

bool pods_new(struct loop *loop, struct budget *budget, const char *kubeconfig, const char *node,
              struct pods **out, struct err *err)
{
    struct pods *pods = malloc(sizeof *pods);
    if (!pods)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *pods = (struct pods){.arena = arena_with_limit(8 * MIB),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .answered = PTHREAD_COND_INITIALIZER};
    pods->watch = (struct kube_watch){
        .loop = loop,
        .access = &pods->access,
        .group = "api/v1",
        .resource = "pods",
        .field_selector = arena_printf(&pods->arena, "spec.nodeName=%s", node),
        .on_health = on_health,
        .store = {budget, on_change, pods},
    };
    if (kubeconfig ? !kube_access_from_file(&pods->arena, kubeconfig, &pods->access, err)
                   : !kube_access_in_cluster(&pods->arena, &pods->access, err))
        goto fail;
    if (!pods->watch.field_selector || !(pods->watch.http = http_new(loop))) {
        err_format(err, ERR_OVERLOADED, "out of memory");
        goto fail;
    }
    metrics_register(metrics, COUNT_OF(metrics));
    clock_gettime(CLOCK_MONOTONIC, &pods->patient_until);
    pods->patient_until.tv_sec += FIRST_LISTING_SECONDS;
    loop_call(loop, start, pods);
    *out = pods;
    return true;

fail:
    pods_free(pods);
    return false;
}

void pods_free(struct pods *pods)
{
    if (!pods)
        return;
    if (pods->watch.http)
        loop_call(pods->watch.loop, stop, pods);
    KEYED_EACH(struct pod, pod, &pods->by_uid)
        forget(pods, pod);
    arena_release(&pods->arena);
    free(pods);
}

json_t *pods_find(struct pods *pods, const char *uid)
{
    pthread_mutex_lock(&pods->lock);
    while (!pods->has_answer && pthread_cond_clockwait(&pods->answered, &pods->lock,
                                                       CLOCK_MONOTONIC, &pods->patient_until) == 0)
        continue;
    const struct pod *pod = keyed_find(&pods->by_uid, key_of(uid));
    json_t *object = pod ? json_loads(pod->json, JSON_ALLOW_NUL, NULL) : NULL;
    pthread_mutex_unlock(&pods->lock);
    return object;
}
