#include "scraper/kubernetes_labels.h"

#include <ctype.h>

#define META "__meta_kubernetes_"

#define EACH_ELEMENT(item, array)                                               \
    for (size_t item##_at = 0; item##_at < json_array_size(array); item##_at++) \
        for (const json_t *(item) = json_array_get(array, item##_at); item; (item) = NULL)

/* `labels` is a stack: what an object's members share is pushed once. Of equal names the last
 * wins. */
struct builder {
    struct arena *arena;
    struct kube_neighbours neighbours;
    const char *namespace_name;
    VEC(struct label) labels;
    members *out;
    bool failed;
};

/* A label, and the path of its value. */
struct field {
    const char *label;
    const char *path;
};

#define PUSH_FIELDS(b, object, ...) \
    push_fields(b, object, (const struct field[]){__VA_ARGS__, {NULL}})

static void push(struct builder *b, const char *name, const char *value)
{
    struct label label = {bytes_of(name)};
    b->failed |= !name || !value || !arena_copy(b->arena, bytes_of(value), &label.value) ||
                 !VEC_PUSH(b->arena, &b->labels, label);
}

static const char *text_of(struct builder *b, const json_t *value)
{
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    if (!json_is_integer(value))
        return json_is_string(value) ? json_string_value(value) : "";
    const char *text = arena_printf(b->arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    b->failed |= !text;
    return text ? text : "";
}

static void push_fields(struct builder *b, const json_t *object, const struct field *fields)
{
    for (; fields->label; fields++)
        push(b, fields->label, text_of(b, kube_at(object, fields->path)));
}

static void push_keyed(struct builder *b, const char *role, const char *kind, const char *key,
                       const char *value)
{
    char *name = arena_printf(b->arena, META "%s_%s_%s", role, kind, key);
    for (char *c = name; c && *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '_';
    push(b, name, value);
}

static void push_metadata(struct builder *b, const char *role, const json_t *object)
{
    push(b, arena_printf(b->arena, META "%s_name", role), kube_text(object, "metadata.name"));
    const char *key;
    json_t *value;
    json_object_foreach(kube_at(object, "metadata.labels"), key, value) {
        push_keyed(b, role, "label", key, text_of(b, value));
        push_keyed(b, role, "labelpresent", key, "true");
    }
    json_object_foreach(kube_at(object, "metadata.annotations"), key, value) {
        push_keyed(b, role, "annotation", key, text_of(b, value));
        push_keyed(b, role, "annotationpresent", key, "true");
    }
}

static json_t *neighbour(struct builder *b, enum kube_role role, const char *name)
{
    uint64_t key = kube_key(role == KUBE_NODE ? NULL : b->namespace_name, name);
    return *name ? b->neighbours.get(b->neighbours.data, role, key) : NULL;
}

static void push_neighbour(struct builder *b, enum kube_role role, const char *name)
{
    json_t *object = neighbour(b, role, name);
    if (object)
        push_metadata(b, role == KUBE_NODE ? "node" : "service", object);
    json_decref(object);
}

/* Makes a member of the stack, and pops that down to `mark`. */
static void emit(struct builder *b, const char *host, const json_t *port, size_t mark)
{
    const char *format = strchr(host, ':') ? "[%s]:%s" : "%s:%s";
    push(b, "__address__", port ? arena_printf(b->arena, format, host, text_of(b, port)) : host);
    struct label *items = ARENA_ARRAY(b->arena, struct label, b->labels.count);
    b->failed |= !items;
    if (!b->failed) {
        memcpy(items, b->labels.items, b->labels.count * sizeof *items);
        b->failed = !VEC_PUSH(b->arena, b->out, labels_normalize(items, b->labels.count));
    }
    b->labels.count = mark;
}

static const json_t *find_element(const json_t *array, const char *key, const char *value)
{
    EACH_ELEMENT(item, array)
        if (strcmp(kube_text(item, key), value) == 0)
            return item;
    return NULL;
}

static void push_pod(struct builder *b, const json_t *pod)
{
    push_metadata(b, "pod", pod);
    PUSH_FIELDS(b, pod, {META "pod_ip", "status.podIP"}, {META "pod_uid", "metadata.uid"},
                {META "pod_phase", "status.phase"}, {META "pod_node_name", "spec.nodeName"},
                {META "pod_host_ip", "status.hostIP"});
    const char *ready =
        kube_text(find_element(kube_at(pod, "status.conditions"), "type", "Ready"), "status");
    push(b, META "pod_ready",
         strcmp(ready, "True") == 0 ? "true" : (strcmp(ready, "False") == 0 ? "false" : "unknown"));
    EACH_ELEMENT(owner, kube_at(pod, "metadata.ownerReferences"))
        if (json_is_true(kube_at(owner, "controller")))
            PUSH_FIELDS(b, owner, {META "pod_controller_kind", "kind"},
                        {META "pod_controller_name", "name"});
}

/* `port` may be NULL. */
static void push_container(struct builder *b, const json_t *pod, bool is_init,
                           const json_t *container, const json_t *port)
{
    const json_t *statuses =
        kube_at(pod, is_init ? "status.initContainerStatuses" : "status.containerStatuses");
    const json_t *status = find_element(statuses, "name", kube_text(container, "name"));
    PUSH_FIELDS(b, container, {META "pod_container_name", "name"},
                {META "pod_container_image", "image"});
    push(b, META "pod_container_id", kube_text(status, "containerID"));
    push(b, META "pod_container_init", is_init ? "true" : "false");
    PUSH_FIELDS(b, port, {META "pod_container_port_name", "name"},
                {META "pod_container_port_number", "containerPort"},
                {META "pod_container_port_protocol", "protocol"});
}

static bool has_port(const json_t *ports, const json_t *number)
{
    EACH_ELEMENT(port, ports)
        if (json_equal(kube_at(port, "port"), number))
            return true;
    return false;
}

static const json_t *containers_of(const json_t *pod, bool is_init)
{
    return kube_at(pod, is_init ? "spec.initContainers" : "spec.containers");
}

/* Behind a service, `served` has the ports that have their members already. Otherwise it is NULL,
 * and a container without ports counts too. */
static void emit_containers(struct builder *b, const json_t *pod, const json_t *served)
{
    const char *ip = kube_text(pod, "status.podIP");
    size_t mark = b->labels.count;
    for (int is_init = 0; *ip && is_init < 2; is_init++) {
        EACH_ELEMENT(container, containers_of(pod, is_init)) {
            const json_t *ports = kube_at(container, "ports");
            if (!served && !json_array_size(ports)) {
                push_container(b, pod, is_init, container, NULL);
                emit(b, ip, NULL, mark);
            }
            EACH_ELEMENT(port, ports) {
                if (has_port(served, kube_at(port, "containerPort")))
                    continue;
                push_container(b, pod, is_init, container, port);
                emit(b, ip, kube_at(port, "containerPort"), mark);
            }
        }
    }
}

static void push_container_of_port(struct builder *b, const json_t *pod, const json_t *number)
{
    for (int is_init = 0; is_init < 2; is_init++)
        EACH_ELEMENT(container, containers_of(pod, is_init))
            EACH_ELEMENT(port, kube_at(container, "ports"))
                if (json_equal(kube_at(port, "containerPort"), number))
                    push_container(b, pod, is_init, container, port);
}

static void build_pod(struct builder *b, const json_t *pod)
{
    push_pod(b, pod);
    push_neighbour(b, KUBE_NODE, kube_text(pod, "spec.nodeName"));
    emit_containers(b, pod, NULL);
}

static void build_service(struct builder *b, const json_t *service)
{
    push_metadata(b, "service", service);
    PUSH_FIELDS(b, service, {META "service_type", "spec.type"},
                {META "service_cluster_ip", "spec.clusterIP"},
                {META "service_loadbalancer_ip", "spec.loadBalancerIP"},
                {META "service_external_name", "spec.externalName"});
    const char *host =
        arena_printf(b->arena, "%s.%s.svc", kube_text(service, "metadata.name"), b->namespace_name);
    b->failed |= !host;
    size_t mark = b->labels.count;
    EACH_ELEMENT(port, kube_at(service, "spec.ports")) {
        PUSH_FIELDS(b, port, {META "service_port_name", "name"},
                    {META "service_port_number", "port"},
                    {META "service_port_protocol", "protocol"});
        emit(b, host ? host : "", kube_at(port, "port"), mark);
    }
}

/* One address behind a service. `ready` is NULL in an EndpointSlice, which says so itself. */
static void build_backend(struct builder *b, const json_t *backend, const char *ip,
                          const json_t *ports, const char *ready)
{
    size_t outer_mark = b->labels.count;
    json_t *pod = strcmp(kube_text(backend, "targetRef.kind"), "Pod") == 0
                      ? neighbour(b, KUBE_POD, kube_text(backend, "targetRef.name"))
                      : NULL;
    if (pod)
        push_pod(b, pod);
    push_neighbour(b, KUBE_NODE, kube_text(backend, "nodeName"));
    size_t mark = b->labels.count;
    EACH_ELEMENT(port, ports) {
        if (ready) {
            push(b, META "endpoint_ready", ready);
            PUSH_FIELDS(b, backend, {META "endpoint_hostname", "hostname"},
                        {META "endpoint_node_name", "nodeName"},
                        {META "endpoint_address_target_kind", "targetRef.kind"},
                        {META "endpoint_address_target_name", "targetRef.name"});
            PUSH_FIELDS(b, port, {META "endpoint_port_name", "name"},
                        {META "endpoint_port_protocol", "protocol"});
        } else {
            PUSH_FIELDS(
                b, backend, {META "endpointslice_address_target_kind", "targetRef.kind"},
                {META "endpointslice_address_target_name", "targetRef.name"},
                {META "endpointslice_endpoint_conditions_ready", "conditions.ready"},
                {META "endpointslice_endpoint_conditions_serving", "conditions.serving"},
                {META "endpointslice_endpoint_conditions_terminating", "conditions.terminating"},
                {META "endpointslice_endpoint_hostname", "hostname"},
                {META "endpointslice_endpoint_node_name", "nodeName"},
                {META "endpointslice_endpoint_zone", "zone"});
            PUSH_FIELDS(b, port, {META "endpointslice_port", "port"},
                        {META "endpointslice_port_name", "name"},
                        {META "endpointslice_port_protocol", "protocol"},
                        {META "endpointslice_port_app_protocol", "appProtocol"});
        }
        push_container_of_port(b, pod, kube_at(port, "port"));
        emit(b, ip, kube_at(port, "port"), mark);
    }
    if (pod && ports)
        emit_containers(b, pod, ports);
    json_decref(pod);
    b->labels.count = outer_mark;
}

static void build_endpoints(struct builder *b, const json_t *endpoints)
{
    push_metadata(b, "endpoints", endpoints);
    push_neighbour(b, KUBE_SERVICE, kube_text(endpoints, "metadata.name"));
    EACH_ELEMENT(subset, kube_at(endpoints, "subsets")) {
        const json_t *ports = kube_at(subset, "ports");
        EACH_ELEMENT(address, kube_at(subset, "addresses"))
            build_backend(b, address, kube_text(address, "ip"), ports, "true");
        EACH_ELEMENT(address, kube_at(subset, "notReadyAddresses"))
            build_backend(b, address, kube_text(address, "ip"), ports, "false");
    }
}

static void build_slice(struct builder *b, const json_t *slice)
{
    const json_t *labels = kube_at(slice, "metadata.labels");
    push_metadata(b, "endpointslice", slice);
    push(b, META "endpointslice_address_type", kube_text(slice, "addressType"));
    push_neighbour(b, KUBE_SERVICE,
                   text_of(b, json_object_get(labels, "kubernetes.io/service-name")));
    EACH_ELEMENT(endpoint, kube_at(slice, "endpoints"))
        EACH_ELEMENT(address, kube_at(endpoint, "addresses"))
            build_backend(b, endpoint, text_of(b, address), kube_at(slice, "ports"), NULL);
}

static void build_node(struct builder *b, const json_t *node)
{
    static const char *const types[] = {"InternalIP",  "InternalDNS",  "ExternalIP",
                                        "ExternalDNS", "LegacyHostIP", "Hostname"};
    push_metadata(b, "node", node);
    PUSH_FIELDS(b, node, {META "node_provider_id", "spec.providerID"},
                {"instance", "metadata.name"});
    const char *host = "";
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *address =
            kube_text(find_element(kube_at(node, "status.addresses"), "type", types[i]), "address");
        push_keyed(b, "node", "address", types[i], address);
        host = *host ? host : address;
    }
    if (*host)
        emit(b, host, kube_at(node, "status.daemonEndpoints.kubeletEndpoint.Port"), 0);
}

bool kubernetes_members(struct arena *arena, enum kube_role role, const json_t *object,
                        struct kube_neighbours neighbours, members *out)
{
    static void (*const build[])(struct builder *, const json_t *) = {
        [KUBE_POD] = build_pod,
        [KUBE_SERVICE] = build_service,
        [KUBE_ENDPOINTS] = build_endpoints,
        [KUBE_ENDPOINTSLICE] = build_slice,
        [KUBE_NODE] = build_node,
    };
    struct builder b = {arena, neighbours, kube_text(object, "metadata.namespace"), .out = out};
    push(&b, META "namespace", b.namespace_name);
    build[role](&b, object);
    return !b.failed;
}
