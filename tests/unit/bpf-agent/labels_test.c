#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "bpf-agent/labels.h"

#include <cmocka.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "11111111-2222-3333-4444-555555555555"
#define ESCAPED_UID "11111111_2222_3333_4444_555555555555"
#define OTHER_UID "99999999-2222-3333-4444-555555555555"
#define STATIC_UID "0123456789abcdef0123456789abcdef"

static struct arena arena;
static struct err err;

static void cgroups_of_every_layout(void **state)
{
    static const char *const cases[][4] = {
        {"", "", "", ""},
        {"0::/\n", "", "", ""},
        {"0::/system.slice/nginx.service\n", "", "", "nginx.service"},
        {"4:cpu:/system.slice\n1:name=systemd:/system.slice/a.service/b\n0::/\n", "", "",
         "a.service"},
        {"0::/user.slice/user@1000.service/app.slice/run-u7.scope\n", "", "", "run-u7.scope"},
        {"0::/system.slice/docker-" ID ".scope\n", "", ID, ""},
        {"3:memory:/docker/" ID "\n0::/system.slice/containerd.service\n", "", ID, ""},
        {"0::/machine.slice/libpod-" ID ".scope/container\n", "", ID, ""},
        {"0::/kubepods/burstable/pod" UID "/" ID "\n", UID, ID, ""},
        {"0::/kubepods/pod" STATIC_UID "/" ID "\n", STATIC_UID, ID, ""},
        {"0::/../../kubepods-pod" ESCAPED_UID ".slice/cri-containerd-" ID ".scope\n", UID, ID, ""},
        {"0::/kubepods-burstable-pod" ESCAPED_UID ".slice/crio-conmon-" ID ".scope\n", UID, "", ""},
        {"0::/containerd.service/kubepods-pod" ESCAPED_UID ".slice:cri-containerd:" ID, UID, ID,
         ""},
        {"2:cpu:/docker/" OTHER_ID "/kubelet/kubepods/pod" UID "/" ID "\n", UID, ID, ""},
        /* Names that a pod, or a user, made up. */
        {"0::/kubepods/pod" UID "/" ID "/pod" OTHER_UID "/" OTHER_ID "\n", UID, ID, ""},
        {"0::/user.slice/user@1000.service/pod" UID "\n", "", "", "user@1000.service"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct placement placement = placement_of(bytes_of(cases[i][0]));
        assert_string_equal(placement.pod_uid, cases[i][1]);
        assert_string_equal(arena_string(&arena, placement.container_id), cases[i][2]);
        assert_string_equal(arena_string(&arena, placement.unit), cases[i][3]);
    }
}

/* `pod` is JSON with ' for ". */
static const char *describe(struct label_facts facts, const char *pod, const char *rules_text)
{
    char *json = arena_string(&arena, bytes_of(pod));
    for (char *c = json; *c; c++)
        *c = *c == '\'' ? '"' : *c;
    json_t *object = json_loads(json, 0, NULL);
    assert_true(object || !pod);
    facts.pod = object;
    struct yaml list;
    struct relabel_rules rules;
    struct process_labels out = {0};
    assert_true(yaml_tree_parse(&arena, bytes_of(rules_text), &list, &err) &&
                relabel_load(&arena, &list, &rules, &err) &&
                labels_of_process(&arena, &facts, (struct labels){0}, rules, &out, &err));
    json_decref(object);
    if (!out.kept)
        return "dropped";
    assert_true(
        bytes_equal(labels_get(out.labels, BYTES("profile_source")), BYTES("flarestack-agent")));
    struct buffer text = {.arena = &arena};
    buffer_append(&text, out.tenant);
    for (const struct label *l = out.labels.items; l < out.labels.items + out.labels.count; l++)
        if (!bytes_equal(l->name, BYTES("profile_source")))
            buffer_printf(&text, " %.*s=%.*s", BYTES_ARG(l->name), BYTES_ARG(l->value));
    return arena_string(&arena, buffer_bytes(&text));
}

static void defaults_on_a_host(void **state)
{
    struct label_facts facts = {.name = "shop", .executable = "/bin/sh\xffp", .build_id = ID};
    assert_string_equal(describe(facts, NULL, "[]"),
                        " executable=sh?p service.version=0123456789ab service_name=sh?p");
    facts.executable = "/usr/bin/postgres";
    facts.placement = placement_of(BYTES("0::/system.slice/postgresql@15-main.service"));
    assert_string_equal(
        describe(facts, NULL, "[]"),
        " executable=postgres service_name=postgresql systemd_unit=postgresql@15-main.service");
    facts =
        (struct label_facts){.executable = "/bin/python3", .build_id = ID, .runtime = "cpython"};
    assert_string_equal(describe(facts, NULL, "[]"), " executable=python3 service_name=python3");
    facts.environment = "OTEL_RESOURCE_ATTRIBUTES=a=b, service.name=my%20shop,service.version=2\n";
    assert_string_equal(describe(facts, NULL, "[]"),
                        " executable=python3 service.version=2 service_name=my shop");
    facts.environment = "OTEL_RESOURCE_ATTRIBUTES=service.name=a\nOTEL_SERVICE_NAME=b\n";
    assert_string_equal(describe(facts, NULL, "[]"), " executable=python3 service_name=b");
    facts = (struct label_facts){.name = "kworker/3:1", .kernel_thread = true};
    assert_string_equal(describe(facts, NULL, "[]"), " executable=kworker service_name=kernel");
}

static void only_the_names_of_a_service_are_kept_of_an_environment(void **state)
{
    uint8_t text[] =
        "PASSWORD=a\0OTEL_SERVICE_NAME=b\nc\0X=OTEL_SERVICE_NAME=d\0OTEL_SERVICE_NAME=cut";
    assert_string_equal(arena_string(&arena, labels_filter_environment(text, sizeof text - 1)),
                        "OTEL_SERVICE_NAME=b\n");
}

static void a_pod_is_named_by_what_outlives_it(void **state)
{
#define OWNER(kind, name) \
    "'ownerReferences': [{'controller': true, 'kind': '" kind "', 'name': '" name "'}]"
    static const char *const cases[][2] = {
        {"'labels': {}", "p-n1"},
        {OWNER("Node", "n1"), "p"},
        {OWNER("StatefulSet", "db-2"), "db-2"},
        {OWNER("Job", "backup-29345678"), "backup"},
        {OWNER("Job", "migrate-2"), "migrate-2"},
        {OWNER("ReplicaSet", "web-7d9f") ", 'labels': {'pod-template-hash': '7d9f'}", "web"},
        {OWNER("DaemonSet", "a") ", 'labels': {'app': 'b'}", "b"},
        {"'labels': {'app': 'b', 'app.kubernetes.io/name': 'c'}", "c"},
        {"'labels': {'app': 'b'}, 'annotations': {'resource.opentelemetry.io/service.name': 'd'}",
         "d"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *pod = arena_printf(&arena, "{'metadata': {'name': 'p-n1', %s}}", cases[i][0]);
        assert_string_equal(describe((struct label_facts){0}, pod, "[]"),
                            arena_printf(&arena, " pod=p-n1 service_name=%s", cases[i][1]));
    }
}

static void rules_see_everything_and_cannot_remove_the_essentials(void **state)
{
    struct label_facts facts = {.pid = 7, .name = "shop", .build_id = "ab"};
    assert_string_equal(describe(facts, NULL, "[{action: labelkeep, regex: nothing}]"),
                        " service_name=shop");
    assert_string_equal(
        describe(facts, NULL, "[{action: drop, source_labels: [__meta_process_pid], regex: 7}]"),
        "dropped");
    assert_string_equal(
        describe(facts, NULL,
                 "[{source_labels: [__meta_process_comm], target_label: __tenant_id__},"
                 " {target_label: service.name, replacement: till},"
                 " {target_label: service_version, replacement: v3}]"),
        "shop executable=shop service_name=till service_version=v3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cgroups_of_every_layout),
        cmocka_unit_test(defaults_on_a_host),
        cmocka_unit_test(only_the_names_of_a_service_are_kept_of_an_environment),
        cmocka_unit_test(a_pod_is_named_by_what_outlives_it),
        cmocka_unit_test(rules_see_everything_and_cannot_remove_the_essentials),
    };
    arena = arena_with_limit(64 * MIB);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&arena);
    return failed;
}
