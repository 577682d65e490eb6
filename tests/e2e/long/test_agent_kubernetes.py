"""The agent's pod labels, from a real kube-apiserver. `make test-agent-kubernetes` runs this in a
network namespace of its own. There is no kubelet: the test makes the pods' cgroups."""

import json
import os
import socket
import subprocess
import uuid

import pytest

from harness.agent import require_agent
from harness.deployments import Serve
from harness.kubernetes import ApiServer, Etcd
from harness.node import Node, container_id, pod_cgroup, series_of
from harness.processes import wait_for

ADDRESS = "10.99.0.1"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
BY_NAMESPACE = {"source_labels": ["namespace"], "regex": "(.+)", "target_label": "__tenant_id__"}
UP = "flarestack_agent_kubernetes_up"


@pytest.fixture(scope="module")
def api(launch_shared):
    if os.geteuid() != 0 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip(
            "this needs an empty network namespace: run `make test-agent-kubernetes` as root"
        )
    require_agent()
    for command in "link set lo up", f"address add {ADDRESS}/24 dev lo":
        subprocess.run(["ip", *command.split()], check=True)
    server = launch_shared(ApiServer, launch_shared(Etcd), ADDRESS)
    for name in "shop", "bank":
        server.create("/api/v1/namespaces", name)
    return server


@pytest.fixture(scope="module")
def kubeconfig(api, tmp_path_factory):
    """Of an account that may do only what docs/agent.md asks for."""
    accounts = "/api/v1/namespaces/shop/serviceaccounts"
    api.create(accounts, "agent")
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    api.create(f"{RBAC}/clusterroles", "agent", rules=[rule])
    api.create(
        f"{RBAC}/clusterrolebindings",
        "agent",
        roleRef={"kind": "ClusterRole", "name": "agent"},
        subjects=[{"kind": "ServiceAccount", "name": "agent", "namespace": "shop"}],
    )
    token = api.call("POST", f"{accounts}/agent/token", {"spec": {}})["status"]["token"]
    cluster = {"server": api.url, "certificate-authority": api.certificate}
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": token}}],
    }
    path = tmp_path_factory.mktemp("kube") / "config"
    path.write_text(json.dumps(config))
    return path


def add_pod(api, namespace, name, uid=None, **options):
    """Gives the cgroup of its container."""
    containers = [{"name": "idle", "image": "idle"}, {"name": "app", "image": "host:5000/app:1.4"}]
    pod = api.add_pod(namespace, name, "10.99.0.7", containers, **options)
    container = container_id()
    status = containers[1] | {"containerID": f"containerd://{container}"}
    path = f"/api/v1/namespaces/{namespace}/pods/{name}/status"
    api.call("PATCH", path, {"status": {"containerStatuses": [status]}})
    return pod_cgroup(uid or pod["metadata"]["uid"], container)


def test_pods_name_processes_and_choose_their_tenants(launch, api, kubeconfig):
    serve, node = launch(Serve, "--multitenancy"), launch(Node)
    shop, bank, rest = map(serve.client.as_tenant, ("shop", "bank", "rest"))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f", "uid": "1"}
    metadata = {
        "labels": {"pod-template-hash": "7d9f", "example.com/team": "red"},
        "ownerReferences": [owner | {"controller": True}],
    }
    web = add_pod(api, "shop", "web-7d9f-x", metadata=metadata)
    node.run("web", web)
    node.run("stray", add_pod(api, "shop", "elsewhere", node="node-2"))
    team = {"source_labels": ["__meta_kubernetes_pod_label_example_com_team"]}
    rules = node.relabel(BY_NAMESPACE, team | {"target_label": "team"})
    flags = ["--url", serve.url, "--kubeconfig", kubeconfig, "--tenant", "rest"]
    agent = node.agent(launch, *flags, *rules)
    assert series_of(shop, executable="web") == {
        "service_name": "web",
        "service.version": "1.4",
        "namespace": "shop",
        "pod": "web-7d9f-x",
        "container": "app",
        "container_id": web.split("-")[-1][:12],
        "executable": "web",
        "node": "node-1",
        "profile_source": "flarestack-agent",
        "team": "red",
    }

    # A pod that is changed, one that comes later, and a static one.
    patch = {"metadata": {"labels": {"example.com/team": "blue"}}}
    api.call("PATCH", "/api/v1/namespaces/shop/pods/web-7d9f-x", patch)
    series_of(shop, executable="web", team="blue")
    first = add_pod(api, "bank", "db-0")
    node.run("old", first)
    series_of(bank, executable="old", pod="db-0", container="app")
    uid = uuid.uuid4().hex
    mirror = {"annotations": {"kubernetes.io/config.mirror": uid}}
    node.run("static", add_pod(api, "bank", "static", uid, metadata=mirror))
    series_of(bank, executable="static", pod="static", container="app")

    # A pod outlives its deletion, even when another takes its name.
    api.delete_pod("bank", "db-0")
    node.run("new", add_pod(api, "bank", "db-0", metadata={"labels": {"app": "second"}}))
    series_of(bank, executable="new", service_name="second", container="app")
    node.run("late", first)
    series_of(bank, executable="late", service_name="db-0")

    # Known pods keep their labels while the API server is away.
    api.kill()
    wait_for(lambda: agent.metric(UP) == 0)
    node.run("meanwhile", web)
    series_of(shop, executable="meanwhile", pod="web-7d9f-x")
    api.start()
    wait_for(lambda: agent.metric(UP) == 1)

    # A process whose pod is not known goes to no tenant at all.
    assert agent.metric("flarestack_agent_unreported_profiles_total", reason="unknown_pod")
    assert "stray" not in shop.label_values("executable")
    assert rest.label_values("container_id") == []
    assert agent.stop() == 0


def test_without_tenant_rules_an_unknown_pod_is_still_profiled(launch, api, kubeconfig, serve):
    node = launch(Node)
    node.run("stray", pod_cgroup(str(uuid.uuid4()), container_id()))
    node.agent(launch, "--url", serve.url, "--kubeconfig", kubeconfig)
    assert "pod" not in series_of(serve.client, service_name="stray")
