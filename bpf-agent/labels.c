#include "bpf-agent/labels.h"

#include <ctype.h>

#include "common/collect/kube_store.h"
#include "common/net/text.h"
#include "common/profile/profiler.h"
#include "common/symbols/demangle.h"

#define KUBE "__meta_kubernetes_"
#define LABEL_VERSION BYTES("service.version")
#define VALUE_MAX_BYTES 1024
#define ENVIRONMENT_KEPT_BYTES 4096
#define SHORT_ID_DIGITS 12
/* A CronJob names its jobs by the minute since 1970. */
#define CRON_SUFFIX_DIGITS 8

#define FIRST_OF(...) \
    first_of((const struct bytes[]){__VA_ARGS__}, COUNT_OF(((const struct bytes[]){__VA_ARGS__})))

struct builder {
    struct arena *arena;
    const struct label_facts *facts;
    VEC(struct label) labels; /* Of equal names the last wins. */
    bool failed;
};

static struct bytes first_of(const struct bytes *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (choices[i].size)
            return choices[i];
    return (struct bytes){0};
}

static void push(struct builder *b, const char *name, struct bytes value)
{
    struct label label = {bytes_of(name)};
    b->failed |=
        !name ||
        !demangle_copy_text(b->arena, bytes_slice(value, 0, VALUE_MAX_BYTES), &label.value) ||
        !VEC_PUSH(b->arena, &b->labels, label);
}

static void push_number(struct builder *b, const char *name, uint32_t number)
{
    const char *text = arena_printf(b->arena, "%u", number);
    b->failed |= !text;
    push(b, name, bytes_of(text));
}

static struct bytes after_last(struct bytes text, char separator)
{
    const uint8_t *at = text.size ? memrchr(text.data, separator, text.size) : NULL;
    return at ? bytes_slice(text, (size_t)(at + 1 - text.data), SIZE_MAX) : text;
}

/* Without "-suffix", if it ends so. */
static struct bytes without_suffix(struct bytes name, struct bytes suffix)
{
    bool has = suffix.size && name.size > suffix.size + 1 && bytes_has_suffix(name, suffix) &&
               name.data[name.size - suffix.size - 1] == '-';
    return has ? bytes_slice(name, 0, name.size - suffix.size - 1) : name;
}

static struct bytes value_in(struct bytes pairs, char separator, const char *name)
{
    while (pairs.size) {
        struct bytes value = bytes_split(&pairs, separator);
        if (bytes_equal(bytes_trim(bytes_split(&value, '=')), bytes_of(name)))
            return bytes_trim(value);
    }
    return (struct bytes){0};
}

struct bytes labels_filter_environment(uint8_t *text, size_t size)
{
    size_t kept = 0;
    for (struct bytes rest = {text, size}; rest.size && memchr(rest.data, 0, rest.size);) {
        struct bytes entry = bytes_split(&rest, 0);
        entry = bytes_split(&entry, '\n');
        if (kept + entry.size >= ENVIRONMENT_KEPT_BYTES ||
            !(bytes_has_prefix(entry, BYTES("PYROSCOPE_APPLICATION_NAME=")) ||
              bytes_has_prefix(entry, BYTES("OTEL_SERVICE_NAME=")) ||
              bytes_has_prefix(entry, BYTES("OTEL_RESOURCE_ATTRIBUTES="))))
            continue;
        memmove(text + kept, entry.data, entry.size);
        kept += entry.size;
        text[kept++] = '\n';
    }
    return (struct bytes){text, kept};
}

static struct bytes variable(const struct builder *b, const char *name)
{
    return value_in(bytes_of(b->facts->environment), '\n', name);
}

static struct bytes resource_attribute(struct builder *b, const char *name)
{
    struct buffer plain = {.arena = b->arena};
    url_put_unescaped(&plain, value_in(variable(b, "OTEL_RESOURCE_ATTRIBUTES"), ',', name), false);
    b->failed |= plain.failed;
    return buffer_bytes(&plain);
}

static struct bytes field(const json_t *object, const char *path)
{
    return bytes_of(kube_text(object, path));
}

static struct bytes pod_label(const json_t *pod, const char *key)
{
    return bytes_of(json_string_value(json_object_get(kube_at(pod, "metadata.labels"), key)));
}

static struct bytes pod_annotation(const json_t *pod, const char *key)
{
    return bytes_of(json_string_value(json_object_get(kube_at(pod, "metadata.annotations"), key)));
}

static const json_t *find_element(const json_t *array, const char *key, struct bytes suffix,
                                  bool whole)
{
    for (size_t i = 0; suffix.size && i < json_array_size(array); i++) {
        struct bytes value = field(json_array_get(array, i), key);
        if (bytes_has_suffix(value, suffix) && (!whole || value.size == suffix.size))
            return json_array_get(array, i);
    }
    return NULL;
}

static const json_t *controller_of(const json_t *pod)
{
    const json_t *owners = kube_at(pod, "metadata.ownerReferences");
    for (size_t i = 0; i < json_array_size(owners); i++)
        if (json_is_true(kube_at(json_array_get(owners, i), "controller")))
            return json_array_get(owners, i);
    return NULL;
}

/* The Deployment, CronJob or whatever else it is that outlives the pod. */
static struct bytes workload_of(const json_t *pod)
{
    const json_t *controller = controller_of(pod);
    struct bytes kind = field(controller, "kind"), name = field(controller, "name");
    struct bytes suffix = after_last(name, '-');
    int64_t minute;
    if (!controller)
        return field(pod, "metadata.name");
    if (bytes_equal(kind, BYTES("Node")))
        return without_suffix(field(pod, "metadata.name"), name);
    if (bytes_equal(kind, BYTES("Job")) && suffix.size == CRON_SUFFIX_DIGITS &&
        bytes_to_i64(suffix, &minute))
        return without_suffix(name, suffix);
    return without_suffix(name, pod_label(pod, "pod-template-hash"));
}

static struct bytes image_tag(struct bytes image)
{
    image = after_last(bytes_split(&image, '@'), '/');
    bytes_split(&image, ':');
    return image;
}

static void push_map(struct builder *b, const char *kind, json_t *map)
{
    const char *key;
    json_t *value;
    json_object_foreach(map, key, value) {
        for (int present = 0; present < 2; present++) {
            char *name =
                arena_printf(b->arena, KUBE "pod_%s%s_%s", kind, present ? "present" : "", key);
            for (char *c = name; c && *c; c++)
                *c = isalnum((unsigned char)*c) ? *c : '_';
            push(b, name, bytes_of(present ? "true" : json_string_value(value)));
        }
    }
}

/* Returns the container's entry in the pod's spec, or NULL. */
static const json_t *push_pod(struct builder *b, const json_t *pod)
{
    static const char *const fields[][2] = {
        {"namespace", "metadata.namespace"},      {"pod", "metadata.name"},
        {KUBE "namespace", "metadata.namespace"}, {KUBE "pod_name", "metadata.name"},
        {KUBE "pod_uid", "metadata.uid"},         {KUBE "pod_ip", "status.podIP"},
        {KUBE "pod_host_ip", "status.hostIP"},    {KUBE "pod_node_name", "spec.nodeName"},
        {KUBE "pod_phase", "status.phase"},
    };
    static const char *const lists[][3] = {
        {"status.containerStatuses", "spec.containers", "false"},
        {"status.initContainerStatuses", "spec.initContainers", "true"},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        push(b, fields[i][0], field(pod, fields[i][1]));
    push(b, KUBE "pod_controller_kind", field(controller_of(pod), "kind"));
    push(b, KUBE "pod_controller_name", field(controller_of(pod), "name"));
    push_map(b, "label", kube_at(pod, "metadata.labels"));
    push_map(b, "annotation", kube_at(pod, "metadata.annotations"));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *status = find_element(kube_at(pod, lists[i][0]), "containerID",
                                            b->facts->placement.container_id, false);
        const json_t *container =
            find_element(kube_at(pod, lists[i][1]), "name", field(status, "name"), true);
        if (!container)
            continue;
        push(b, "container", field(container, "name"));
        push(b, KUBE "pod_container_name", field(container, "name"));
        push(b, KUBE "pod_container_image", field(container, "image"));
        push(b, KUBE "pod_container_id", field(status, "containerID"));
        push(b, KUBE "pod_container_init", bytes_of(lists[i][2]));
        return container;
    }
    return NULL;
}

/* A kernel thread's name ends in its CPU or its task: "kworker/3:1-events". */
static struct bytes program_of(const struct label_facts *facts)
{
    struct bytes name = bytes_of(facts->name);
    return facts->kernel_thread ? bytes_split(&name, '/')
                                : FIRST_OF(after_last(bytes_of(facts->executable), '/'), name);
}

static void push_process(struct builder *b)
{
    const struct label_facts *facts = b->facts;
    const struct placement *placement = &facts->placement;
    push(b, "node", bytes_of(facts->node));
    push(b, "executable", program_of(facts));
    push(b, "container_id", bytes_slice(placement->container_id, 0, SHORT_ID_DIGITS));
    /* A scope's name is mostly made up anew for each run. */
    if (bytes_has_suffix(placement->unit, BYTES(".service")))
        push(b, "systemd_unit", placement->unit);
    push_number(b, "__meta_process_pid", facts->pid);
    push_number(b, "__meta_process_ppid", facts->parent_pid);
    push(b, "__meta_process_comm", bytes_of(facts->name));
    push(b, "__meta_process_cmdline", bytes_of(facts->command_line));
    push(b, "__meta_process_executable_path", bytes_of(facts->executable));
    push(b, "__meta_process_executable_build_id", bytes_of(facts->build_id));
    push(b, "__meta_process_runtime", bytes_of(facts->runtime));
    push(b, "__meta_process_kernel_thread", bytes_of(facts->kernel_thread ? "true" : "false"));
    push(b, "__meta_process_cgroup", placement->path);
    push(b, "__meta_container_id", placement->container_id);
    push(b, "__meta_systemd_unit", placement->unit);
    push(b, KUBE "pod_uid", bytes_of(placement->pod_uid));
}

/* What an SDK in the process would call it comes first, so that the two meet in one service. */
static struct bytes service_of(struct builder *b)
{
    const json_t *pod = b->facts->pod;
    struct bytes unit = b->facts->placement.unit;
    unit.size = bytes_has_suffix(unit, BYTES(".service")) ? unit.size - strlen(".service") : 0;
    if (b->facts->kernel_thread)
        return BYTES("kernel");
    return FIRST_OF(variable(b, "PYROSCOPE_APPLICATION_NAME"), variable(b, "OTEL_SERVICE_NAME"),
                    resource_attribute(b, "service.name"),
                    pod_annotation(pod, "resource.opentelemetry.io/service.name"),
                    pod_label(pod, "app.kubernetes.io/name"), pod_label(pod, "app"),
                    workload_of(pod), bytes_split(&unit, '@'), program_of(b->facts),
                    BYTES("unknown_service"));
}

static struct bytes version_of(struct builder *b, const json_t *container, struct bytes service)
{
    const struct label_facts *facts = b->facts;
    /* A helper's build, or an interpreter's, says nothing of the service's. */
    bool is_service = !facts->runtime && bytes_equal(service, program_of(facts));
    return FIRST_OF(resource_attribute(b, "service.version"),
                    pod_annotation(facts->pod, "resource.opentelemetry.io/service.version"),
                    pod_label(facts->pod, "app.kubernetes.io/version"),
                    pod_label(facts->pod, "version"), image_tag(field(container, "image")),
                    bytes_slice(bytes_of(facts->build_id), 0, is_service ? SHORT_ID_DIGITS : 0));
}

/* Drops what was only for the rules, and puts back what every profile has. */
static void finish(struct builder *b, struct labels labels, struct bytes service)
{
    b->labels.items = NULL;
    b->labels.count = b->labels.capacity = 0;
    for (const struct label *label = labels.items; label < labels.items + labels.count; label++) {
        bool dropped = bytes_has_prefix(label->name, BYTES("__")) ||
                       bytes_equal(label->name, BYTES("service.name")) ||
                       (bytes_equal(label->name, LABEL_VERSION) &&
                        labels_get(labels, BYTES("service_version")).size);
        b->failed |= !dropped && !VEC_PUSH(b->arena, &b->labels, *label);
    }
    push(b, "service_name",
         FIRST_OF(labels_get(labels, BYTES("service.name")), labels_get(labels, LABEL_SERVICE),
                  service));
    b->failed |= !VEC_PUSH(b->arena, &b->labels,
                           (struct label){BYTES(PROFILER_LABEL), BYTES(PROFILER_AGENT_VALUE)});
}

bool labels_of_process(struct arena *arena, const struct label_facts *facts, struct labels fixed,
                       struct relabel_rules rules, struct process_labels *out, struct err *err)
{
    struct builder b = {arena, facts};
    push_process(&b);
    const json_t *container = facts->pod ? push_pod(&b, facts->pod) : NULL;
    struct bytes service = service_of(&b);
    push(&b, "service_name", service);
    push(&b, "service.version", version_of(&b, container, service));
    for (size_t i = 0; i < fixed.count; i++)
        b.failed |= !VEC_PUSH(arena, &b.labels, fixed.items[i]);
    if (b.failed)
        return arena_error(arena, err);

    struct labels labels = labels_normalize(b.labels.items, b.labels.count);
    *out = (struct process_labels){0};
    if (!relabel_apply(rules, arena, &labels, &out->kept, err))
        return false;
    if (!out->kept)
        return true;
    out->tenant = labels_get(labels, BYTES("__tenant_id__"));
    finish(&b, labels, service);
    if (b.failed)
        return arena_error(arena, err);
    out->labels = labels_normalize(b.labels.items, b.labels.count);
    return true;
}
