"""One node for a real control plane: what a scheduler, a kubelet and cluster DNS would do.

Each pod runs under podman with the command, variables, mounts, user, capabilities and memory limit
that the API server holds for it, and is ready when its own probe says so. There is no kube-proxy:
a Service's name resolves to its ready pods. NetworkPolicies are not enforced.
"""

import base64
import contextlib
import datetime
import http.client
import itertools
import os
import re
import socket
import struct
import subprocess
import threading
import traceback

from containers import podman, run

from harness import client

NODE = "node-1"
NODE_IP = "10.244.0.1"
DOMAIN = "svc.cluster.local"


def make_bridge():
    run("ip", "link", "add", "pods", "type", "bridge")
    run("ip", "address", "add", f"{NODE_IP}/24", "dev", "pods")
    run("ip", "link", "set", "pods", "address", "02:00:00:00:00:01", "up")


def field(pod, path):
    value = pod
    for key in path.split("."):
        value = value[key]
    return value


class Pod(threading.Thread):
    def __init__(self, node, pod, number):
        super().__init__(daemon=True)
        self.node, self.api, self.pod, self.spec = node, node.api, pod, pod["spec"]
        (self.container,) = self.spec["containers"]
        self.namespace, self.name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self.labels = pod["metadata"].get("labels", {})
        self.base = f"/api/v1/namespaces/{self.namespace}"
        self.id, self.ip = f"pod{number}", f"10.244.0.{number}"
        self.folder = node.folder / f"{self.id}-{self.name}"
        self.log_path = self.folder / "log"
        self.deleted = threading.Event()
        self.process = None

    def data_of(self, kind, name):
        data = self.api.call("GET", f"{self.base}/{kind}/{name}").get("data", {})
        decode = base64.b64decode if kind == "secrets" else str.encode
        return {key: decode(value) for key, value in data.items()}

    def files_of(self, source):
        """{path: bytes} for a volume, or for one source of a projected volume."""
        if "projected" in source:
            sources = source["projected"]["sources"]
            return {path: data for s in sources for path, data in self.files_of(s).items()}
        if token := source.get("serviceAccountToken"):
            path = f"{self.base}/serviceaccounts/{self.spec['serviceAccountName']}/token"
            granted = self.api.call("POST", path, {"spec": {"expirationSeconds": 7200}})
            return {token["path"]: granted["status"]["token"].encode()}
        if downward := source.get("downwardAPI"):
            paths = {item["path"]: item["fieldRef"]["fieldPath"] for item in downward["items"]}
            return {path: field(self.pod, name).encode() for path, name in paths.items()}
        kind = "secret" if "secret" in source else "configMap"
        named = source[kind]
        data = self.data_of(f"{kind.lower()}s", named.get("secretName") or named["name"])
        items = named.get("items") or [{"key": key, "path": key} for key in data]
        return {item["path"]: data[item["key"]] for item in items}

    def fill(self, volume):
        """Makes a volume's folder, or brings it up to date, and returns it."""
        group = self.spec.get("securityContext", {}).get("fsGroup", 0)
        claim = volume.get("persistentVolumeClaim")
        folder = self.folder / volume["name"]
        if claim:
            path = f"{self.base}/persistentvolumeclaims/{claim['claimName']}"
            folder = self.node.folder / self.api.call("GET", path)["metadata"]["uid"]
        folder.mkdir(exist_ok=True)
        os.chown(folder, 0, group)
        if claim or "emptyDir" in volume:
            folder.chmod(0o2770)
            return folder
        (settings,) = (value for key, value in volume.items() if key != "name")
        for path, data in self.files_of(volume).items():
            if not (folder / path).exists() or (folder / path).read_bytes() != data:
                (folder / ".new").write_bytes(data)
                (folder / ".new").chmod(settings["defaultMode"])
                os.chown(folder / ".new", 0, group)
                (folder / ".new").rename(folder / path)
        return folder

    def variables(self):
        found = {"KUBERNETES_SERVICE_HOST": NODE_IP, "KUBERNETES_SERVICE_PORT": self.api.port}
        for source in self.container.get("envFrom", []):
            data = self.data_of("secrets", source["secretRef"]["name"])
            found |= {name: value.decode() for name, value in data.items()}
        for variable in self.container.get("env", []):
            path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            found[variable["name"]] = field(self.pod, path) if path else variable.get("value", "")
        return found

    def command(self):
        security = self.spec.get("securityContext", {}) | self.container["securityContext"]
        capabilities = security["capabilities"]
        words = ["podman", "run", "--rm", "--pull=never", "--log-driver=none", "--name", self.id]
        words += [f"--network=ns:/run/netns/{self.id}", "--no-hosts", "--read-only-tmpfs=false"]
        words += [f"--cgroup-parent=/kubepods/pod{self.pod['metadata']['uid']}"]
        words += ["--cgroupns=private", *["--pid=host"] * self.spec.get("hostPID", False)]
        words += [f"--volume={self.node.folder}/resolv.conf:/etc/resolv.conf:ro"]
        words += [f"--user={security['runAsUser']}:{security['runAsGroup']}"]
        words += [f"--cap-drop={name}" for name in capabilities["drop"]]
        words += [f"--cap-add={name}" for name in capabilities.get("add", [])]
        words += ["--read-only"] * security["readOnlyRootFilesystem"]
        words += ["--security-opt=no-new-privileges"] * (not security["allowPrivilegeEscalation"])
        unconfined = security["seccompProfile"]["type"] == "Unconfined"
        words += ["--security-opt=seccomp=unconfined"] * unconfined
        words += [f"--memory={self.container['resources']['limits']['memory'].rstrip('i')}"]
        words += [f"--env={name}={value}" for name, value in self.variables().items()]
        folders = {volume["name"]: self.fill(volume) for volume in self.spec.get("volumes", [])}
        for mount in self.container.get("volumeMounts", []):
            mode = "ro" if mount.get("readOnly") else "rw"
            words += [f"--volume={folders[mount['name']]}:{mount['mountPath']}:{mode}"]
        program, *arguments = self.container["command"] + self.container.get("args", [])
        assert not any("$(" in word for word in arguments), "a kubelet would expand this"
        image = self.node.images.get(self.container["image"], self.container["image"])
        return [*words, f"--entrypoint={program}", image, *arguments]

    def connect(self):
        run("ip", "netns", "add", self.id)
        link = f"link add {self.id} master pods up type veth peer name eth0 netns {self.id}"
        run("ip", *link.split())
        inside = f"address add {self.ip}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
        run("ip", "-netns", self.id, "-batch", "-", input=inside)

    def port(self, name):
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        return ports[name]

    def passes(self, kind):
        probe = self.container.get(kind)
        if not probe:
            return True
        if "exec" in probe:
            words = probe["exec"]["command"]
            return run("podman", "exec", self.id, *words, check=False).returncode == 0
        try:
            if tcp := probe.get("tcpSocket"):
                socket.create_connection((self.ip, self.port(tcp["port"])), 30).close()
                return True
            address = f"{self.ip}:{self.port(probe['httpGet']['port'])}"
            return client.request(address, "GET", probe["httpGet"]["path"]).status == 200
        except (OSError, http.client.HTTPException):
            return False

    def report(self, ready):
        conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": now()}]
        status = {"phase": "Running", "podIP": self.ip, "podIPs": [{"ip": self.ip}]}
        body = {"status": status | {"conditions": conditions}}
        self.api.request("PATCH", f"{self.base}/pods/{self.name}/status", body)

    def watch(self):
        """Probes until the pod is deleted. Once ready it stays so: tests see for themselves."""
        ready = False
        self.report(ready)
        while not self.deleted.wait(1):
            assert self.process.poll() is None, f"it ended with {self.process.returncode}"
            probes = ["startupProbe", "livenessProbe", "readinessProbe"]
            if not ready and (ready := all(self.passes(kind) for kind in probes)):
                self.report(ready)

    def stop(self):
        if hook := self.container.get("lifecycle", {}).get("preStop"):
            podman("exec", self.id, *hook["exec"]["command"])
        podman("stop", f"--time={self.spec['terminationGracePeriodSeconds']}", self.id)
        status = self.process.wait()
        assert status == 0 or not self.spec["terminationGracePeriodSeconds"], f"ended {status}"

    def live(self):
        self.folder.mkdir()
        self.connect()
        if self.spec.get("hostPID"):
            # The agent would profile all that it sees. It only checks, until profile() is called.
            self.log_path.write_text(run(*self.command(), "--check").stdout)
            self.report(True)
            self.deleted.wait()
        else:
            self.launch()
            self.watch()
            self.stop()
        run("ip", "netns", "delete", self.id)
        gone = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}}
        self.api.request("DELETE", f"{self.base}/pods/{self.name}", gone)

    @contextlib.contextmanager
    def profile(self, other):
        """Runs the agent's command, with flags that keep it to the process of another pod."""
        pid = podman("inspect", "--format={{.State.Pid}}", other.id)
        self.launch(f"--pid={pid}", "--interval=2s", "--frequency=199")
        try:
            yield
        finally:
            self.stop()
            print(self.log())

    def launch(self, *more):
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen([*self.command(), *more], stdout=log, stderr=log)

    def run(self):
        try:
            self.live()
        except Exception:
            self.node.failures.append(f"{self.name}: {traceback.format_exc()}\n{self.log()}")

    def log(self):
        return self.log_path.read_text(errors="replace")[-3000:] if self.log_path.exists() else ""

    def callers(self):
        """(address, port here) of each connection that was made to a port of this pod."""
        ports = {port["containerPort"] for port in self.container.get("ports", [])}
        table = run("ss", "--net", self.id, "-atnH").stdout
        pairs = re.findall(r"[\d.]+\]?:(\d+) +\S*?(10\.244\.0\.\d+)\]?:\d+", table)
        return {(address, int(port)) for port, address in pairs if int(port) in ports}


def now():
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Node:
    """`images` maps an image that cannot be pulled to its stand-in."""

    def __init__(self, folder, api, images):
        self.folder, self.api, self.images = folder, api, images
        self.pods, self.names, self.failures = {}, {}, []
        self.numbers = itertools.count(2)
        self.closed = threading.Event()

    def start(self):
        (self.folder / "resolv.conf").write_text(f"nameserver {NODE_IP}\n")
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        self.api.create("/api/v1/nodes", NODE, {"labels": labels})
        self.api.call("PATCH", f"/api/v1/nodes/{NODE}", {"spec": {"taints": None}})
        self.dns = socket.socket(type=socket.SOCK_DGRAM)
        self.dns.bind((NODE_IP, 53))
        threading.Thread(target=self.serve_dns, daemon=True).start()
        self.keeper = threading.Thread(target=self.keep, daemon=True)
        self.keeper.start()
        return self

    def close(self):
        self.closed.set()
        self.keeper.join()
        podman("rm", "--all", "--force", "--time=0", check=False)
        self.dns.close()

    def log(self):
        return "\n".join(f"--- {pod.name}\n{pod.log()}" for pod in self.running())

    def running(self, namespace=None):
        pods = [pod for pod in list(self.pods.values()) if pod.is_alive()]
        return [pod for pod in pods if namespace in (None, pod.namespace)]

    def check(self):
        assert not self.failures, "\n".join(self.failures)

    def refresh_volumes(self, namespace):
        """What a kubelet does about once a minute."""
        for pod in self.running(namespace):
            for volume in pod.spec.get("volumes", []):
                pod.fill(volume)

    def keep(self):
        try:
            while not self.closed.wait(1):
                self.sync_pods()
                self.sync_names()
        except Exception:
            self.failures.append(traceback.format_exc())

    def sync_pods(self):
        listed = self.api.call("GET", "/api/v1/pods")["items"]
        for pod in listed:
            metadata = pod["metadata"]
            if not pod["spec"].get("nodeName"):
                path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/binding"
                binding = {"metadata": {"name": metadata["name"]}, "target": {"name": NODE}}
                self.api.request("POST", path, binding)
            elif metadata["uid"] not in self.pods:
                self.pods[metadata["uid"]] = Pod(self, pod, next(self.numbers))
                self.pods[metadata["uid"]].start()
        staying = {p["metadata"]["uid"] for p in listed if "deletionTimestamp" not in p["metadata"]}
        for uid in self.pods.keys() - staying:
            self.pods[uid].deleted.set()

    def sync_names(self):
        names = {}
        for found in self.api.call("GET", "/apis/discovery.k8s.io/v1/endpointslices")["items"]:
            metadata = found["metadata"]
            service = metadata["labels"]["kubernetes.io/service-name"]
            name = f"{service}.{metadata['namespace']}.{DOMAIN}"
            for endpoint in found.get("endpoints") or []:
                if endpoint["conditions"].get("ready"):
                    names.setdefault(name, []).extend(endpoint["addresses"])
                    if "hostname" in endpoint:
                        names[f"{endpoint['hostname']}.{name}"] = endpoint["addresses"]
        self.names = names

    def answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += 1 + size
        known = self.names.get(".".join(labels))
        addresses = known if known and query[at + 1 : at + 3] == b"\0\1" else []
        head = query[:2] + struct.pack(">5H", 0x8580 if known else 0x8583, 1, len(addresses), 0, 0)
        record = struct.pack(">3HIH", 0xC00C, 1, 1, 5, 4)
        return head + query[12 : at + 5] + b"".join(record + socket.inet_aton(a) for a in addresses)

    def serve_dns(self):
        with contextlib.suppress(OSError):
            while True:
                query, sender = self.dns.recvfrom(4096)
                self.dns.sendto(self.answer(query), sender)
