/* kubernetes_sd_configs. Each object of the role is a group. It is built again when it changes, or
 * when a service, pod or node that it took labels from does. */
#include <stdlib.h>

#include "common/collect/kube_watch.h"
#include "scraper/kubernetes_labels.h"

#define SETTLE_MS 100
#define OBJECTS_PER_TURN 200 /* Then the loop's other work gets a turn. */

static const struct {
    const char *name;
    const char *group;
    const char *resource;
} roles[] = {
    [KUBE_POD] = {"pod", "api/v1", "pods"},
    [KUBE_SERVICE] = {"service", "api/v1", "services"},
    [KUBE_ENDPOINTS] = {"endpoints", "api/v1", "endpoints"},
    [KUBE_ENDPOINTSLICE] = {"endpointslice", "apis/discovery.k8s.io/v1", "endpointslices"},
    [KUBE_NODE] = {"node", "api/v1", "nodes"},
};

struct cluster_settings {
    enum kube_role role;
    bool watched[KUBE_ROLES];
    const char *label_selectors[KUBE_ROLES];
    const char *field_selectors[KUBE_ROLES];
    const struct yaml *namespaces;
    bool own_namespace;
    struct kube_access access; /* Without a server: the cluster that we run in. */
};

struct watcher {
    struct cluster *cluster;
    enum kube_role role;
    struct kube_watch watch;
};

/* An object of the role. */
struct subject {
    struct keyed_entry entry;
    bool stale;
    uint64_t *neighbours; /* The keys that were asked for, found or not. */
    size_t neighbour_count;
};

struct cluster {
    struct source *source;
    struct arena arena;
    struct kube_access access;
    VEC(struct watcher *) watchers;
    struct keyed subjects;
    struct timer timer;
};

struct building {
    const struct cluster *cluster;
    struct arena *arena;
    VEC(uint64_t) asked;
    bool failed;
};

static bool load_role(const struct yaml *map, enum kube_role *out, struct err *err)
{
    const struct yaml *name = yaml_find(map, "role");
    for (*out = 0; name && *out < KUBE_ROLES; (*out)++)
        if (bytes_equal(name->text, bytes_of(roles[*out].name)))
            return true;
    if (!name)
        return yaml_fail(map, err, "role is required");
    return yaml_fail(name, err,
                     "\"%.*s\" is not supported; the roles are pod, service, endpoints, "
                     "endpointslice and node",
                     BYTES_ARG(name->text));
}

static bool load_watches(const struct yaml *item, struct cluster_settings *out, struct err *err)
{
    const struct yaml *attach = yaml_find(item, "attach_metadata");
    const struct yaml *selectors = yaml_find(item, "selectors");
    if (!load_role(item, &out->role, err) ||
        (attach && (!yaml_expect_keys(attach, YAML_KEYS("node"), err) ||
                    !yaml_bool(yaml_find(attach, "node"), &out->watched[KUBE_NODE], err))) ||
        (selectors && !yaml_expect(selectors, YAML_LIST, err)))
        return false;
    out->watched[KUBE_NODE] &= out->role != KUBE_SERVICE;
    out->watched[out->role] = true;
    if (out->role == KUBE_ENDPOINTS || out->role == KUBE_ENDPOINTSLICE)
        out->watched[KUBE_POD] = out->watched[KUBE_SERVICE] = true;
    YAML_EACH(selector, selectors) {
        enum kube_role role;
        if (!yaml_expect_keys(selector, YAML_KEYS("role", "label", "field"), err) ||
            !load_role(selector, &role, err))
            return false;
        if (!out->watched[role])
            return yaml_fail(selector, err, "the role %s looks at no %s", roles[out->role].name,
                             roles[role].resource);
        if (out->label_selectors[role] || out->field_selectors[role])
            return yaml_fail(selector, err, "there are two selectors for %s", roles[role].resource);
        if (!settings_text(selector, "label", &out->label_selectors[role], err) ||
            !settings_text(selector, "field", &out->field_selectors[role], err))
            return false;
    }
    return true;
}

static bool load_access(struct arena *arena, const struct yaml *item, const char *folder,
                        struct kube_access *out, struct err *err)
{
    static const char *const client_keys[] = {HTTP_SETTINGS_KEYS};
    const struct yaml *file = yaml_find(item, "kubeconfig_file");
    const char *path = NULL;
    if (!settings_text(item, "api_server", &out->server, err) ||
        !settings_path(arena, file, folder, &path, err))
        return false;
    if (out->server && path)
        return yaml_fail(file, err, "give this or api_server, not both");
    if (out->server)
        return (http_url_check(out->server, err) ||
                yaml_fail(yaml_find(item, "api_server"), err, "%s", err->message)) &&
               http_settings_load(arena, item, folder, &out->http, err);
    for (size_t i = 0; i < COUNT_OF(client_keys); i++) {
        const struct yaml *member = yaml_find(item, client_keys[i]);
        /* Prometheus prints these two into every configuration that it shows. */
        if (member && strcmp(member->key, "follow_redirects") != 0 &&
            strcmp(member->key, "enable_http2") != 0)
            return yaml_fail(member, err, "this needs api_server");
    }
    return !path || kube_access_from_file(arena, path, out, err) ||
           yaml_fail(file, err, "%s", err->message);
}

static bool cluster_load(struct arena *arena, const struct yaml *item, const char *folder,
                         const void **out, struct err *err)
{
    struct cluster_settings *settings = ARENA_NEW(arena, struct cluster_settings);
    if (!settings)
        return arena_error(arena, err);
    *out = settings;
    if (!yaml_expect_keys(item,
                          YAML_KEYS("role", "api_server", "kubeconfig_file", "namespaces",
                                    "selectors", "attach_metadata", HTTP_SETTINGS_KEYS),
                          err) ||
        !load_watches(item, settings, err) ||
        !load_access(arena, item, folder, &settings->access, err))
        return false;
    const struct yaml *namespaces = yaml_find(item, "namespaces");
    if (!namespaces)
        return true;
    settings->namespaces = yaml_find(namespaces, "names");
    if (!yaml_expect_keys(namespaces, YAML_KEYS("names", "own_namespace"), err) ||
        !settings_expect_texts(settings->namespaces, err) ||
        !yaml_bool(yaml_find(namespaces, "own_namespace"), &settings->own_namespace, err))
        return false;
    return true;
}

static json_t *find_object(const struct cluster *cluster, enum kube_role role, uint64_t key)
{
    json_t *object = NULL;
    VEC_EACH(watcher, &cluster->watchers)
        if (!object && (*watcher)->role == role)
            object = kube_store_get(&(*watcher)->watch.store, key);
    return object;
}

static json_t *get_neighbour(void *data, enum kube_role role, uint64_t key)
{
    struct building *building = data;
    building->failed |= !VEC_PUSH(building->arena, &building->asked, key);
    return find_object(building->cluster, role, key);
}

static void remove_subject(struct cluster *cluster, struct subject *subject)
{
    keyed_remove(&cluster->subjects, &subject->entry);
    free(subject->neighbours);
    free(subject);
}

static bool rebuild(struct cluster *cluster, struct subject *subject, struct err *err)
{
    struct source *source = cluster->source;
    const struct cluster_settings *settings = source->settings;
    SCOPED_ARENA struct arena scratch = arena_with_budget(source->budget, SIZE_MAX);
    struct building building = {cluster, &scratch};
    members found = {0};
    json_t *object = find_object(cluster, settings->role, subject->entry.key);
    if (!object) {
        source_put(source, subject->entry.key, &found);
        remove_subject(cluster, subject);
        return true;
    }
    bool ok = kubernetes_members(&scratch, settings->role, object,
                                 (struct kube_neighbours){get_neighbour, &building}, &found);
    json_decref(object);
    size_t size = building.asked.count * sizeof(uint64_t);
    uint64_t *neighbours = ok && !building.failed ? malloc(MAX(size, 1)) : NULL;
    if (!neighbours)
        return arena_error(&scratch, err);
    if (size)
        memcpy(neighbours, building.asked.items, size);
    free(subject->neighbours);
    *subject = (struct subject){subject->entry, false, neighbours, building.asked.count};
    source_put(source, subject->entry.key, &found);
    return true;
}

static void on_settled(void *data)
{
    struct cluster *cluster = data;
    const struct cluster_settings *settings = cluster->source->settings;
    const struct err *trouble = NULL;
    bool complete = true;
    VEC_EACH(watcher, &cluster->watchers) {
        /* Without its neighbours a target would have other labels for a while. */
        complete &= (*watcher)->watch.listed || (*watcher)->role == settings->role;
        if ((*watcher)->watch.error.code)
            trouble = &(*watcher)->watch.error;
    }
    struct err err;
    size_t room = OBJECTS_PER_TURN;
    KEYED_EACH(struct subject, subject, &cluster->subjects) {
        if (!complete || !subject->stale)
            continue;
        if (room-- == 0) {
            timer_start(cluster->source->loop, &cluster->timer, 0, on_settled, cluster);
            return;
        }
        if (!rebuild(cluster, subject, &err)) {
            trouble = &err;
            room++;
            timer_start(cluster->source->loop, &cluster->timer, 50 * SETTLE_MS, on_settled,
                        cluster);
        }
    }
    source_report(cluster->source, trouble);
}

static void settle_soon(void *data)
{
    struct cluster *cluster = ((struct watcher *)data)->cluster;
    if (!cluster->timer.pending)
        timer_start(cluster->source->loop, &cluster->timer, SETTLE_MS, on_settled, cluster);
}

static void on_subject_changed(void *data, uint64_t key)
{
    struct cluster *cluster = ((struct watcher *)data)->cluster;
    struct subject *subject = keyed_find(&cluster->subjects, key);
    if (!subject) {
        subject = calloc(1, sizeof *subject);
        if (!subject || !keyed_add(&cluster->subjects, &subject->entry, key)) {
            free(subject);
            return;
        }
    }
    subject->stale = true;
    settle_soon(data);
}

static void on_neighbour_changed(void *data, uint64_t key)
{
    struct watcher *watcher = data;
    if (!watcher->watch.listed)
        return; /* Nothing has been built yet. */
    KEYED_EACH(struct subject, subject, &watcher->cluster->subjects)
        for (size_t i = 0; i < subject->neighbour_count && !subject->stale; i++)
            subject->stale = subject->neighbours[i] == key;
    settle_soon(data);
}

static bool add_watcher(struct cluster *cluster, enum kube_role role, const char *namespace_name)
{
    const struct source *source = cluster->source;
    const struct cluster_settings *settings = source->settings;
    struct watcher *watcher = ARENA_NEW(&cluster->arena, struct watcher);
    if (!watcher || !VEC_PUSH(&cluster->arena, &cluster->watchers, watcher))
        return false;
    watcher->cluster = cluster;
    watcher->role = role;
    watcher->watch = (struct kube_watch){
        .loop = source->loop,
        .http = source->http,
        .access = &cluster->access,
        .group = roles[role].group,
        .resource = roles[role].resource,
        .namespace_name = namespace_name && *namespace_name ? namespace_name : NULL,
        .label_selector = settings->label_selectors[role],
        .field_selector = settings->field_selectors[role],
        .on_health = settle_soon,
        .store = {source->budget,
                  role == settings->role ? on_subject_changed : on_neighbour_changed, watcher},
    };
    kube_watch_start(&watcher->watch);
    return true;
}

static bool add_watchers(struct cluster *cluster, enum kube_role role)
{
    const struct cluster_settings *settings = cluster->source->settings;
    bool has_names = settings->namespaces && settings->namespaces->count;
    if (role == KUBE_NODE || (!has_names && !settings->own_namespace))
        return add_watcher(cluster, role, NULL);
    YAML_EACH(name, settings->namespaces)
        if (!add_watcher(cluster, role, (const char *)name->text.data))
            return false;
    return !settings->own_namespace || add_watcher(cluster, role, cluster->access.own_namespace);
}

static bool cluster_start(struct source *source, struct err *err)
{
    const struct cluster_settings *settings = source->settings;
    struct cluster *cluster = source->state = malloc(sizeof *cluster);
    if (!cluster)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *cluster = (struct cluster){source, arena_with_limit(64 * MIB), settings->access};
    if (!cluster->access.server && !kube_access_in_cluster(&cluster->arena, &cluster->access, err))
        return false;
    if (settings->own_namespace && !bytes_of(cluster->access.own_namespace).size)
        return err_set(err, ERR_PRECONDITION,
                       "own_namespace needs a service account, or a kubeconfig with a namespace");
    for (enum kube_role role = 0; role < KUBE_ROLES; role++)
        if (settings->watched[role] && !add_watchers(cluster, role))
            return arena_error(&cluster->arena, err);
    return true;
}

static void cluster_stop(struct source *source)
{
    struct cluster *cluster = source->state;
    timer_cancel(source->loop, &cluster->timer);
    VEC_EACH(watcher, &cluster->watchers)
        kube_watch_stop(&(*watcher)->watch);
    KEYED_EACH(struct subject, subject, &cluster->subjects)
        remove_subject(cluster, subject);
    arena_release(&cluster->arena);
    free(cluster);
}

const struct source_kind source_kubernetes = {"kubernetes_sd_configs", cluster_load, cluster_start,
                                              cluster_stop};
