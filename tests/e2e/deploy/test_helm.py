"""The chart on a real API server and its controllers, with Pod Security enforced.

kubelet.py runs the pods that they make.
"""

import base64
import contextlib
import http.server
import json
import re
import subprocess
import threading
import time
import uuid

import pytest
import yaml
from containers import podman
from kubelet import DOMAIN, NODE_IP, Node, make_bridge
from one_address import (
    OFF_CPU,
    PYTHON_WORKER,
    has_frame,
    has_function,
    push_every_way,
    read_both_ways,
)

from harness import chart, client, processes, releases
from harness.client import Client
from harness.deployments import Minio
from harness.kubernetes import ApiServer, Etcd
from harness.processes import Process, wait_for
from harness.tools import require

PATIENCE_SECONDS = 4 * processes.PATIENCE_SECONDS
CONTROLLERS = (
    "daemonset,deployment,disruption,endpointslice,garbagecollector,pvc-protection,replicaset,"
    "root-ca-cert-publisher,serviceaccount,statefulset"
)
SHOPS = [
    ("red-shop", "silent", "pprof", {"python": True}),
    ("nobodys", "stray", "pprof", {"scrape": "true"}),
    ("red-staging", "till", "debug", {"scrape": "true", "port": "6060", "profiles": "cpu"}),
    ("blue-shop", "cart", "debug", {"scrape": "true", "port": "debug", "service": "basket"}),
]


class Kubernetes:
    def __init__(self, folder, images):
        self.folder, self.images = folder, images
        self.kubeconfig = folder / "kubeconfig"
        self.stack = contextlib.ExitStack()

    def keep(self, process):
        self.stack.callback(process.close)
        return process.start()

    def start(self):
        make_bridge()
        etcd = self.keep(Etcd(self.folder))
        self.api = self.keep(
            ApiServer(self.folder, etcd, NODE_IP, {"disable-admission-plugins": ""})
        )
        cluster = {"server": self.api.url, "certificate-authority": str(self.api.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.api.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))
        command = [require("kube-controller-manager"), f"--kubeconfig={self.kubeconfig}"]
        command += [f"--controllers={CONTROLLERS}", f"--root-ca-file={self.api.certificate}"]
        command += ["--leader-elect=false", "--secure-port=0"]
        self.keep(Process(command, self.folder / "controllers.log"))
        stand_ins = {chart.defaults()["gateway"]["image"]: self.images["haproxy"]}
        self.node = self.keep(Node(self.folder, self.api, stand_ins))
        self.define("ServiceMonitor", "v1")
        self.define("PrometheusRule", "v1")
        self.define("ScrapeConfig", "v1alpha1")
        return self

    def close(self):
        self.stack.close()

    def log(self):
        return ""

    def define(self, kind, version_name):
        """The Prometheus Operator's kinds, by name alone."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": version_name, "served": True, "storage": True}
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.api.create(path, f"{kind.lower()}s.monitoring.coreos.com", spec=spec)

    def wait_for(self, condition, what):
        return wait_for(lambda: self.node.check() or condition(), what, PATIENCE_SECONDS)

    def add_namespace(self, name):
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ["enforce", "warn"]}
        self.api.create("/api/v1/namespaces", name, {"labels": labels})
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        self.wait_for(lambda: self.api.request("GET", account)[0] == 200, "the controllers")

    def add_secret(self, namespace, name, **data):
        self.api.create(f"/api/v1/namespaces/{namespace}/secrets", name, stringData=data)

    def secret(self, namespace, name):
        data = self.api.call("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def add_shop(self, namespace, name, port_name="pprof", *, python=False, **annotations):
        container = {
            "name": "main",
            "image": self.images["flarestack"],
            "command": ["example-shop", ":6060", "1.1"],
            "ports": [
                {"name": port_name, "containerPort": 6060},
                {"name": "web", "containerPort": 80},
            ],
            "resources": {"limits": {"memory": "64Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
                "runAsNonRoot": True,
                "runAsUser": 65534,
                "runAsGroup": 65534,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        if python:
            container["image"] = self.images["python"]
            container["command"] = ["python3", "-c", PYTHON_WORKER]
        notes = {f"flarestack/{key}": value for key, value in annotations.items()}
        metadata = {"annotations": notes, "labels": {"app": name}}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        self.api.create(f"/api/v1/namespaces/{namespace}/pods", name, metadata, spec=spec)

    def may(self, account, verb, resource, namespace=""):
        wanted = {"verb": verb, "resource": resource, "namespace": namespace}
        review = {
            "spec": {"user": f"system:serviceaccount:{account}", "resourceAttributes": wanted}
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.api.call("POST", path, review)["status"]["allowed"]


class Release:
    """One named "flarestack", in a restricted namespace of its own."""

    def __init__(self, kubernetes, namespace):
        self.kubernetes, self.node, self.namespace = kubernetes, kubernetes.node, namespace
        kubernetes.add_namespace(namespace)

    def helm(self, *words):
        command = [require("helm"), *words, "--wait", f"--timeout={PATIENCE_SECONDS}s"]
        command += [f"--kubeconfig={self.kubernetes.kubeconfig}", f"--namespace={self.namespace}"]
        log = self.kubernetes.folder / "helm.log"
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as helm:
            try:
                self.kubernetes.wait_for(lambda: helm.poll() is not None, "helm")
            finally:
                helm.kill()
        assert helm.returncode == 0 and "PodSecurity" not in log.read_text(), log.read_text()

    def apply(self, values, tag):
        """Installs or upgrades. Another tag makes every pod restart."""
        image = self.kubernetes.images["flarestack"]
        repository = image.partition(":")[0]
        podman("tag", image, f"{repository}:{tag}")
        file = self.kubernetes.folder / "values.yaml"
        file.write_text(json.dumps(values | {"image": {"repository": repository, "tag": tag}}))
        self.helm("upgrade", "--install", "flarestack", chart.CHART, f"--values={file}")
        self.kubernetes.wait_for(lambda: self.is_all(tag), "the last of the old pods to end")

    def is_all(self, tag):
        ours = [pod for pod in self.pods() if pod.container["name"] != "gateway"]
        return all(pod.container["image"].endswith(f":{tag}") for pod in ours) and self.addresses()

    def pods(self, component=None):
        pods = self.node.running(self.namespace)
        return [pod for pod in pods if component in (None, pod.container["name"])]

    def addresses(self):
        return self.node.names.get(f"flarestack.{self.namespace}.{DOMAIN}")

    def client(self, tenant=None, token=None):
        address = f"{self.addresses()[0]}:4040"
        return Client(address, address, tenant, token)

    def secrets(self):
        return self.kubernetes.secret(self.namespace, "flarestack-internal")

    def admin(self, *words, **options):
        """As by `kubectl exec` in a query-frontend."""
        command = ["flarestack", "admin", *words, "--token-file=/etc/flarestack/access/admin-token"]
        return podman("exec", self.pods("query-frontend")[0].id, *command, **options)

    def wait_for_voters(self, count):
        """A query-frontend takes some seconds to find a replica at its new address."""
        wanted = f"Voters ready: {count} of {count}"
        wait_for(lambda: wanted in self.admin("cluster", "status", check=False), wanted)

    def check_network_policies(self):
        """Every connection that is open between its pods must be one that they allow."""
        path = f"/apis/networking.k8s.io/v1/namespaces/{self.namespace}/networkpolicies"
        policies = self.kubernetes.api.call("GET", path)["items"]
        by_address = {pod.ip: pod for pod in self.pods()}
        seen = set()
        for pod in self.pods():
            for address, port in pod.callers():
                if caller := by_address.get(address):
                    name = next(
                        p["name"] for p in pod.container["ports"] if p["containerPort"] == port
                    )
                    assert chart.admits(policies, pod.labels, name, caller.labels), (caller, pod)
                    seen.add((caller.container["name"], pod.container["name"]))
        return seen

    def close(self):
        print(self.node.log())


class Webhook(http.server.ThreadingHTTPServer):
    """`alerts` has the Authorization header and the labels of each."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            (alert,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.alerts.append((self.headers["Authorization"], alert["labels"]))
            self.send_response(200)
            self.end_headers()

    def __init__(self):
        super().__init__((NODE_IP, 0), self.Handler)
        self.alerts = []

    def start(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def close(self):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def kubernetes(images, own_network, launch_shared):
    return launch_shared(Kubernetes, images)


@contextlib.contextmanager
def steady_pushes(release, token):
    """A client that never retries. Gives the list of its answers."""
    answers, done = [], threading.Event()

    def push():
        while not done.wait(0.5):
            try:
                answers.append(release.client(token=token).push({"tick": 1}, "steady").text)
            except Exception as error:
                answers.append(f"{time.ctime()}: {error!r}")

    thread = threading.Thread(target=push)
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()


def test_one_pod_installs_upgrades_and_keeps_its_volume(kubernetes):
    with contextlib.closing(Release(kubernetes, "one-pod")) as release:
        release.apply({}, "first")
        secrets = release.secrets()
        assert release.client().push({"a": 1}).status == 401
        pushed = push_every_way(release.client(token=secrets["write-token"]), "main")
        assert release.client(token=secrets["write-token"]).rpc("ProfileTypes", {}).status == 403
        assert read_both_ways(release.client(token=secrets["admin-token"])) == pushed
        (pod,) = release.pods("single")
        assert client.metric(f"{pod.ip}:9464", "flarestack_memory_limit_bytes") == 819 << 20

        release.apply({"scraper": {"kind": "DaemonSet", "interval": "3s"}}, "second")
        assert release.pods("single") != [pod] and release.secrets() == secrets
        admin = release.client(token=secrets["admin-token"])
        assert read_both_ways(admin) == pushed

        kubernetes.add_namespace("anywhere")
        kubernetes.add_shop("anywhere", "till", scrape="true", profiles="cpu")
        selector = '{service_name="till", namespace="anywhere"}'
        kubernetes.wait_for(lambda: has_function(admin, selector, "compile_pattern"), "a scrape")
        kubernetes.api.delete_pod("anywhere", "till")
        release.helm("uninstall", "flarestack")
        kubernetes.wait_for(lambda: not release.pods(), "its pods to end")


def test_microservices_serve_two_teams_and_grow_to_five_metastores(kubernetes, tmp_path):
    minio = Minio(tmp_path)
    address = minio.address.replace("127.0.0.1", NODE_IP)
    minio.command[minio.command.index(minio.address)] = minio.address = address
    bucket = kubernetes.keep(minio).bucket()
    tokens = {team: {r: uuid.uuid4().hex for r in ["write", "read"]} for team in ["red", "blue"]}
    values = yaml.safe_load(chart.TEAMS.read_text())
    values["bucket"]["url"] = bucket.url
    values["scraper"] = {"interval": "3s"}
    webhook = kubernetes.keep(Webhook())
    values["regressions"]["interval"] = "5s"
    values["regressions"]["webhook"]["url"] = f"http://{NODE_IP}:{webhook.server_port}/"

    with contextlib.closing(Release(kubernetes, "teams")) as release:
        kubernetes.add_secret("teams", "alertmanager-token", token="sesame")
        kubernetes.add_secret("teams", "bucket-keys", **bucket.env)
        for team in tokens:
            kubernetes.add_secret("teams", f"{team}-tokens", **tokens[team])
        for namespace in ["red-shop", "red-staging", "blue-shop", "nobodys"]:
            kubernetes.add_namespace(namespace)
        release.apply(values, "first")
        secrets = release.secrets()
        release.wait_for_voters(3)

        def as_team(team, role):
            return release.client(team, tokens[team][role])

        pushed = {team: push_every_way(as_team(team, "write"), team) for team in tokens}
        assert {team: read_both_ways(as_team(team, "read")) for team in tokens} == pushed
        check_teams_are_apart(release, tokens)
        check_scraping(release, as_team)
        check_agent(release, as_team)
        check_policies(release, as_team)
        check_findings(release, as_team, webhook)

        values["metastore"] = {"replicas": 5}
        with steady_pushes(release, tokens["red"]["write"]) as answers:
            release.apply(values, "second")
            release.wait_for_voters(5)
        print(f"{len(answers)} pushes were made during the upgrade.")
        assert [answer for answer in answers if answer] == []
        assert read_both_ways(as_team("red", "read"), "steady") == {"tick": len(answers)}
        assert release.secrets() == secrets
        assert {team: read_both_ways(as_team(team, "read")) for team in tokens} == pushed

        # A change of limits restarts nothing.
        before = release.pods()
        values["tenants"][0]["limits"]["max_label_value_length"] = 20
        release.apply(values, "second")
        kubernetes.node.refresh_volumes("teams")
        long = {"note": "x" * 21}
        wait_for(lambda: as_team("red", "write").push({"a": 1}, "b", long).status == 400, "a limit")
        assert release.pods() == before

        # And back to three, as docs/deploy.md says.
        with steady_pushes(release, tokens["blue"]["write"]) as answers:
            for replica in [5, 4]:
                release.admin("cluster", "remove", replica)
            values["metastore"] = {"replicas": 3}
            release.apply(values, "second")
            kubernetes.wait_for(lambda: len(release.pods("metastore")) == 3, "two to end")
            release.wait_for_voters(3)
        assert [answer for answer in answers if answer] == []
        assert read_both_ways(as_team("blue", "read"), "steady") == {"tick": len(answers)}


def check_teams_are_apart(release, tokens):
    assert release.client("blue", tokens["red"]["read"]).rpc("ProfileTypes", {}).status == 403
    assert release.client("red|blue", tokens["red"]["read"]).rpc("ProfileTypes", {}).status == 403
    assert release.client("blue", tokens["red"]["write"]).push({"a": 1}).status == 403
    assert release.client("red").push({"a": 1}).status == 401
    red, blue = (release.client(team, tokens[team]["write"]) for team in ["red", "blue"])
    # Red keeps 30 days, and blue allows only short labels.
    old = {"from_": int(time.time()) - 40 * 86400}
    assert "retention" in red.ingest(b"a 1\n", "limits", **old).text
    blue.ingest(b"a 1\n", "limits", **old).check()
    assert "max_label_value_length" in blue.push({"a": 1}, "limits", {"note": "x" * 300}).text
    red.push({"a": 1}, "limits", {"note": "x" * 300}).check()


def check_policies(release, as_team):
    """Idle connections close, so it uses them until it has seen each of these."""
    unseen = {
        ("gateway", "distributor"),
        ("gateway", "query-frontend"),
        ("distributor", "segment-writer"),
        ("query-frontend", "query-backend"),
        ("segment-writer", "metastore"),
        ("metastore", "metastore"),
    }

    def all_are_seen():
        as_team("red", "read").stacks('{service_name="app"}')
        as_team("red", "write").push({"a": 1}, "policies").check()
        unseen.difference_update(release.check_network_policies())
        return not unseen

    wait_for(all_are_seen, "a connection of each kind")


def check_findings(release, as_team, webhook):
    kubernetes = release.kubernetes
    releases.release(as_team("red", "write"), "slower", releases.SHOP, releases.SLOWER)
    ((token, labels),) = kubernetes.wait_for(lambda: webhook.alerts, "a regression")
    assert (token, labels["tenant"], labels["function"]) == ("Bearer sesame", "red", "parse")
    assert chart.prices(as_team("blue", "read"))["coreHour"] == 0.04

    # What the Prometheus Operator would have scraped.
    path = "/apis/monitoring.coreos.com/v1alpha1/namespaces/teams/scrapeconfigs"
    (job,) = (found["spec"] for found in kubernetes.api.call("GET", path)["items"])
    assert job["staticConfigs"][0]["targets"] == [f"flarestack.teams.{DOMAIN}:4040"]
    secret = job["authorization"]["credentials"]
    prometheus = release.client(token=kubernetes.secret("teams", secret["name"])[secret["key"]])
    page = prometheus.get(job["metricsPath"], delay="10m").check().text
    assert re.search(r'^profiles_recorded_cpu_nanoseconds\{.*"slower".*\} [1-9]', page, re.M), page


def check_scraping(release, as_team):
    kubernetes = release.kubernetes
    for namespace, name, port, annotations in SHOPS:
        kubernetes.add_shop(namespace, name, port, **annotations)
    (scraper,) = release.pods("scraper")
    for team, service in [("red", "till"), ("blue", "basket")]:
        reader, selector = as_team(team, "read"), f'{{service_name="{service}"}}'
        kubernetes.wait_for(
            lambda r=reader, s=selector: has_function(r, s, "compile_pattern"), "a scrape"
        )
        assert {"namespace", "pod", "container", "node"} <= set(reader.label_names(selector))
        assert set(reader.label_values("service_name")) - {"app", "limits"} == {service}
    # One profile of the till, and all five of the cart.
    assert client.metric(f"{scraper.ip}:9464", "flarestack_scraper_targets") == 6
    for namespace, name, _, _ in SHOPS[2:]:
        kubernetes.api.delete_pod(namespace, name)

    account = "teams:flarestack-scraper"
    assert kubernetes.may(account, "watch", "pods", "red-shop")
    assert not kubernetes.may(account, "list", "pods", "nobodys")
    assert not kubernetes.may(account, "list", "secrets", "red-shop")
    assert not kubernetes.may("teams:flarestack", "list", "pods", "teams")


def check_agent(release, as_team):
    """It runs in its own namespace, which the release's would refuse, and files by namespace."""
    kubernetes = release.kubernetes
    (agent,) = kubernetes.node.running("flarestack-agent")
    token = kubernetes.secret("flarestack-agent", "flarestack-internal")
    assert token == {"write-token": release.secrets()["write-token"]}
    spec = agent.spec | {"serviceAccountName": "default", "serviceAccount": "default"}
    pod = {"metadata": {"name": "agent"}, "spec": spec}
    status, text = kubernetes.api.request("POST", "/api/v1/namespaces/teams/pods?dryRun=All", pod)
    assert status == 403 and b"violates PodSecurity" in text

    red, blue = as_team("red", "read"), as_team("blue", "read")
    selector = '{pod="silent", namespace="red-shop"}'
    with agent.profile(*kubernetes.node.running("red-shop")):
        kubernetes.wait_for(lambda: has_frame(red, selector, "add_up"), "the agent")
        kubernetes.wait_for(lambda: has_frame(red, selector, "rest", OFF_CPU), "a sleep")
        assert all(agent.passes(kind) for kind in ["livenessProbe", "readinessProbe"])
    assert blue.stacks(selector) == {}

    def is_dropped():
        name = "flarestack_agent_unreported_profiles_total"
        listens = agent.passes("readinessProbe")
        return listens and client.metric(f"{agent.ip}:9464", name, reason="relabeled")

    with agent.profile(*kubernetes.node.running("nobodys")):
        kubernetes.wait_for(is_dropped, "the agent to drop what is no tenant's")
    for namespace, name, _, _ in SHOPS[:2]:
        kubernetes.api.delete_pod(namespace, name)
