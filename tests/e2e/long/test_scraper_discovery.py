"""Discovery through a real kube-apiserver and through DNS. `make test-scraper-discovery` runs this
in a network namespace of its own, whose addresses and ports it can choose freely."""

import contextlib
import json
import os
import signal
import socket
import socketserver
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from harness import pprof
from harness.deployments import Serve
from harness.kubernetes import ApiServer, Etcd
from harness.processes import Process, free_address, wait_for
from harness.scraping import GoService, Scraper, TargetsApi, all_series, job, replace_file
from harness.tools import executable

NODE_IP, SCRAPER_IP = "10.99.0.1", "10.99.1.2"
META = "__meta_kubernetes_"
RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop"
ACCOUNTS = "/api/v1/namespaces/shop/serviceaccounts"
APP = {"name": "app", "image": "shop:1.4", "ports": [{"name": "pprof", "containerPort": 6060}]}
SELDOM = {"scrape_interval": "1d", "scrape_timeout": "2d"}

# As a DaemonSet for Parca has it, but for the interval.
PARCA_YAML = """
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: /tmp/unused
scrape_configs:
  - job_name: heap
    scrape_interval: 2s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [shop]
        selectors:
          - role: pod
            field: spec.nodeName=__NODE_NAME__
            label: profiled=true
    profiling_config:
      pprof_config:
        memory:
          enabled: true
          path: /debug/pprof/heap
          keep_sample_type:
            - type: inuse_space
              unit: bytes
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
        process_cpu: {enabled: false}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Running, action: keep}
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: pprof, action: keep}
      - {target_label: service.name, replacement: checkout}
      - {target_label: service.namespace, replacement: shop}
      - {source_labels: [__meta_kubernetes_pod_uid], target_label: service.instance.id}
      - {source_labels: [__meta_kubernetes_namespace], target_label: k8s.namespace.name}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: k8s.pod.name}
      - {source_labels: [__meta_kubernetes_pod_uid], target_label: k8s.pod.uid}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: k8s.node.name}
      - {source_labels: [__meta_kubernetes_pod_container_name], target_label: k8s.container.name}
"""

# $1 is the container's root. The mounts are this process's own, and end with it.
ENTER_CONTAINER = """
set -e
root=$1; shift
until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip address add 10.99.1.2/24 dev eth0
ip link set eth0 up
ip route add 10.99.0.0/24 via 10.99.1.1
mount --bind -o ro "$root" "$root"
mount --bind -o ro /usr "$root/usr"
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=1777 tmpfs "$root/tmp"
exec chroot --userspec=65534:65534 "$root" "$@"
"""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture(scope="module", autouse=True)
def own_network():
    if os.geteuid() != 0 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip(
            "this needs an empty network namespace: run `make test-scraper-discovery` as root"
        )
    ip("link set lo up")
    ip(f"address add {NODE_IP}/24 dev lo")


@pytest.fixture(scope="module")
def api(own_network, launch_shared):
    return launch_shared(ApiServer, launch_shared(Etcd), NODE_IP)


class DaemonSetPod(Process, TargetsApi):
    """The scraper as /parca, in a read-only root, with a network and a service account."""

    def __init__(self, folder, api, token, store_address):
        root = folder / "root"
        self.account = root / "var/run/secrets/kubernetes.io/serviceaccount"
        for path in (self.account, root / "etc/parca", root / "usr", root / "proc", root / "tmp"):
            path.mkdir(parents=True)
        for name in ("bin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "parca").write_bytes(executable("flarestack-scraper").read_bytes())
        (root / "parca").chmod(0o755)
        (root / "etc/parca/parca.yaml").write_text(PARCA_YAML)
        (self.account / "ca.crt").write_text(Path(api.certificate).read_text())
        (self.account / "namespace").write_text("shop")
        (self.account / "token").write_text(token)
        script = (
            'sed "s/__NODE_NAME__/$K8S_NODE_NAME/" /etc/parca/parca.yaml > /tmp/parca.yaml && '
            "exec /parca --mode=otlp-forwarder --config-path=/tmp/parca.yaml --insecure "
            f"--store-address={store_address}"
        )
        command = ["unshare", "--net", "--mount", "sh", "-c", ENTER_CONTAINER, "sh", root]
        env = {"KUBERNETES_SERVICE_HOST": api.host, "KUBERNETES_SERVICE_PORT": str(api.port)}
        env["K8S_NODE_NAME"] = "node-1"
        log, address = folder / "pod.log", f"{SCRAPER_IP}:7070"
        super().__init__([*command, "/bin/sh", "-c", script], log, address, env)

    def start(self, wait=True):
        super().start(wait=False)
        wait_for(
            lambda: os.readlink(f"/proc/{self.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        )
        ip(f"link add pod0 type veth peer name eth0 netns {self.pid}")
        ip("address add 10.99.1.1/24 dev pod0")
        ip("link set pod0 up")
        self.wait_ready()
        return self


def new_account(api):
    """Gives its token. Those of an earlier account of that name are void."""
    api.request("DELETE", f"{ACCOUNTS}/scraper")
    api.create(ACCOUNTS, "scraper")
    return api.call("POST", f"{ACCOUNTS}/scraper/token", {"spec": {}})["status"]["token"]


def test_parcas_daemon_set(launch, api):
    store_address = free_address().replace("127.0.0.1", NODE_IP)
    serve = launch(Serve, "--otlp-listen", store_address)
    api.create("/api/v1/namespaces", "shop")
    token = new_account(api)
    pod = launch(DaemonSetPod, api, token, store_address)
    status = Path(f"/proc/{pod.pid}/status").read_text()
    assert "Uid:\t65534\t65534" in status and "CapEff:\t0000000000000000" in status
    socket.create_connection((SCRAPER_IP, 7070), timeout=60).close()

    (refusal,) = wait_for(lambda: pod.status()["discoveryErrors"])
    assert 'cannot list resource "pods"' in refusal["error"]
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]
    api.create(f"{RBAC}/roles", "pods", rules=rules)
    subjects = [{"kind": "ServiceAccount", "name": "scraper", "namespace": "shop"}]
    api.create(
        f"{RBAC}/rolebindings", "pods", roleRef={"kind": "Role", "name": "pods"}, subjects=subjects
    )

    def run_pod(number, labels=None, **options):
        address = f"10.99.0.{number}"
        launch(GoService, f"{address}:6060").work(mebibytes=1)
        metadata = {"labels": labels or {"profiled": "true"}}
        containers = [APP, {"name": "sidecar", "image": "proxy"}]
        return api.add_pod(
            "shop", f"app-{number}", address, containers, metadata=metadata, **options
        )

    def expect(*numbers):
        pod.wait_instances("heap", *(f"10.99.0.{number}:6060" for number in numbers))
        for number in numbers:
            wait_for(lambda n=number: f"app-{n}" in serve.client.label_values("k8s.pod.name"))

    uid = run_pod(11)["metadata"]["uid"]
    run_pod(12, node="node-2")
    run_pod(13, labels={"profiled": "no"})
    expect(11)
    (series,) = all_series(serve.client)
    assert series["__profile_type__"] == pprof.INUSE_SPACE
    assert {name: value for name, value in series.items() if name[0] != "_"}.items() >= {
        "service_name": "checkout",
        "service.namespace": "shop",
        "service.instance.id": uid,
        "service.version": "1.4",
        "k8s.namespace.name": "shop",
        "k8s.pod.name": "app-11",
        "k8s.pod.uid": uid,
        "k8s.node.name": "node-1",
        "k8s.container.name": "app",
    }.items()
    run_pod(14)
    run_pod(15)
    expect(11, 14, 15)
    api.delete_pod("shop", "app-11")
    expect(14, 15)

    # Scraping goes on without the API server.
    api.kill()
    wait_for(lambda: pod.status()["discoveryErrors"])
    before = pod.metric("flarestack_export_sent_profiles_total")
    wait_for(lambda: pod.metric("flarestack_export_sent_profiles_total") >= before + 2)

    # The scraper misses a deletion, which a restarted server has no event for, and a new token.
    pod.signal(signal.SIGSTOP)
    api.start()
    api.delete_pod("shop", "app-14")
    replace_file(pod.account / "token", new_account(api))
    api.restart()
    run_pod(16)
    pod.signal(signal.SIGCONT)
    expect(15, 16)
    wait_for(lambda: not pod.status()["discoveryErrors"])
    assert token not in pod.log()
    assert pod.stop() == 0


def test_every_role(launch, api, tmp_path):
    core = "/api/v1/namespaces/roles"
    api.create("/api/v1/namespaces", "roles")
    addresses = [{"type": "Hostname", "address": "n1"}, {"type": "InternalIP", "address": NODE_IP}]
    status = {"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}}}
    api.create("/api/v1/nodes", "node-1", {"labels": {"zone": "a"}}, status=status)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1"}
    metadata = {"labels": {"app.kubernetes.io/version": "7"}}
    metadata["ownerReferences"] = [owner | {"controller": True}]
    metadata["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "s3cret"}
    admin = {"name": "admin", "image": "admin", "ports": [{"containerPort": 9000}]}
    api.add_pod("roles", "web", "10.99.0.50", [APP, admin], metadata=metadata)
    ports = [{"name": "pprof", "port": 6060}]
    api.create(f"{core}/services", "web", {"labels": {"team": "red"}}, spec={"ports": ports})
    backend = {
        "nodeName": "node-1",
        "targetRef": {"kind": "Pod", "name": "web", "namespace": "roles"},
    }
    subset = {"addresses": [backend | {"ip": "10.99.0.50"}], "ports": ports}
    api.create(
        f"{core}/endpoints", "web", subsets=[subset | {"notReadyAddresses": [{"ip": "10.99.0.51"}]}]
    )
    api.create(
        "/apis/discovery.k8s.io/v1/namespaces/roles/endpointslices",
        "web-x",
        {"labels": {"kubernetes.io/service-name": "web"}},
        addressType="IPv4",
        ports=ports,
        endpoints=[backend | {"addresses": ["10.99.0.50"], "conditions": {"ready": True}}],
    )

    kubeconfig = {
        "current-context": "test",
        "contexts": [
            {"name": "test", "context": {"cluster": "c", "user": "u", "namespace": "roles"}}
        ],
        "clusters": [
            {"name": "c", "cluster": {"server": api.url, "certificate-authority": api.certificate}}
        ],
        "users": [{"name": "u", "user": {"token": api.token}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    by_file = {
        "kubeconfig_file": str(tmp_path / "kubeconfig"),
        "namespaces": {"own_namespace": True},
    }
    direct = {"api_server": api.url, "bearer_token": api.token, "namespaces": {"names": ["roles"]}}
    direct |= {"tls_config": {"ca_file": api.certificate}, "attach_metadata": {"node": True}}
    access = dict.fromkeys(("pod", "endpoints", "endpointslice", "node"), direct) | {
        "service": by_file
    }
    jobs = [job(r, kubernetes_sd_configs=[{"role": r} | a], **SELDOM) for r, a in access.items()]
    scraper = launch(Scraper, jobs, "--url", f"http://{free_address()}")

    def expect(role, instances, **wanted):
        """The labels are those of the first instance."""
        found = scraper.wait_instances(role, *instances)[instances[0]]
        assert found["discoveredLabels"].items() >= {META + k: v for k, v in wanted.items()}.items()
        return found

    pod_ports = ["10.99.0.50:6060", "10.99.0.50:9000"]
    of_pod = {"namespace": "roles", "pod_name": "web", "pod_ready": "true", "node_label_zone": "a"}
    of_pod |= {"pod_controller_kind": "ReplicaSet", "pod_container_port_number": "6060"}
    of_pod |= {"pod_labelpresent_app_kubernetes_io_version": "true", "pod_container_name": "app"}
    assert expect("pod", pod_ports, **of_pod)["labels"]["service.version"] == "7"
    expect("service", ["web.roles.svc:6060"], service_port_name="pprof", service_type="ClusterIP")
    of_pod["service_label_team"] = "red"
    expect("endpoints", [*pod_ports, "10.99.0.51:6060"], endpoint_ready="true", **of_pod)
    expect("endpointslice", pod_ports, endpointslice_endpoint_conditions_ready="true", **of_pod)
    node = expect("node", ["node-1"], node_address_InternalIP=NODE_IP, node_label_zone="a")
    assert node["url"].startswith(f"http://{NODE_IP}:10250/")
    assert "s3cret" not in json.dumps(scraper.status())

    api.call("PATCH", f"{core}/services/web", {"metadata": {"labels": {"team": "blue"}}})
    team = META + "service_label_team"
    wait_for(lambda: scraper.targets("endpointslice")[0]["discoveredLabels"][team] == "blue")
    assert scraper.stop() == 0


def dns_name(name):
    return b"".join(bytes([len(part)]) + part.encode() for part in name.split(".")) + b"\0"


@contextlib.contextmanager
def dns_server(zone):
    """`zone` is {(name, type): [data...]}, or has None for a server failure."""

    def reply(request, address, server):
        query, sender = request
        question = query[12 : query.index(b"\0", 12) + 5]
        kind = int.from_bytes(question[-4:-2])
        known = {(dns_name(name), type): data for (name, type), data in dict(zone).items()}
        records = known.get((question[:-4], kind), [])
        code = 2 if records is None else 0 if records else 3
        head = query[:2] + struct.pack(">5H", 0x8580 | code, 1, len(records or []), 0, 0)
        answers = [struct.pack(">3HIH", 0xC00C, kind, 1, 0, len(r)) + r for r in records or []]
        sender.sendto(head + question + b"".join(answers), address)

    with socketserver.UDPServer(("127.0.0.1", 53), reply) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def test_dns(launch, tmp_path):
    a, aaaa, srv = 1, 28, 33
    zone = {
        ("_pprof._tcp.shop.test", srv): [struct.pack(">3H", 0, 0, 6060) + dns_name("a.shop.test")],
        ("web.shop.test", a): [bytes([127, 0, 0, 2]), bytes([127, 0, 0, 3])],
        ("web.shop.test", aaaa): [bytes(15) + b"\1"],
    }
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\nsearch shop.test\n")
    script = f'mount --bind {tmp_path}/resolv.conf /etc/resolv.conf && exec "$@"'
    sources = {"SRV": {"names": ["_pprof._tcp.shop.test"]}}
    sources |= {kind: {"names": ["web"], "type": kind, "port": 80} for kind in ("A", "AAAA")}
    often = {"refresh_interval": "200ms"}
    jobs = [job(name, dns_sd_configs=[each | often], **SELDOM) for name, each in sources.items()]
    with dns_server(zone):
        prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
        scraper = launch(Scraper, jobs, "--url", f"http://{free_address()}", prefix=prefix)
        (found,) = scraper.wait_instances("SRV", "a.shop.test:6060").values()
        assert found["discoveredLabels"]["__meta_dns_srv_record_target"] == "a.shop.test."
        scraper.wait_instances("A", "127.0.0.2:80", "127.0.0.3:80")
        scraper.wait_instances("AAAA", "[::1]:80")

        zone["web.shop.test", a] = None
        del zone["web.shop.test", aaaa]
        wait_for(lambda: scraper.status()["discoveryErrors"])
        scraper.wait_instances("AAAA")
        scraper.wait_instances("A", "127.0.0.2:80", "127.0.0.3:80")
        zone["web.shop.test", a] = [bytes([127, 0, 0, 4])]
        scraper.wait_instances("A", "127.0.0.4:80")
        assert scraper.stop() == 0
