"""A real kube-apiserver and its etcd. There is no kubelet: tests set a pod's status themselves."""

import http.client
import json
import ssl
import subprocess
import uuid

from harness.processes import Process, free_address, free_port, wait_for
from harness.scraping import make_certificate
from harness.tools import require

HINT = "install micromamba, so that `make test-scraper-discovery` can fetch it"


class Etcd(Process):
    def __init__(self, folder):
        address, peer = free_address(), f"http://{free_address()}"
        command = [require("etcd", HINT), "--data-dir", folder / "data", "--unsafe-no-fsync"]
        command += ["--listen-client-urls", f"http://{address}", "--listen-peer-urls", peer]
        command += ["--advertise-client-urls", f"http://{address}", "--log-level", "error"]
        super().__init__(command, folder / "etcd.log", address, ready_path="/health")


class ApiServer(Process):
    def __init__(self, folder, etcd, host, more_flags=None):
        self.host, self.port, self.token = host, free_port(), uuid.uuid4().hex
        self.url = f"https://{host}:{self.port}"
        self.certificate, key = make_certificate(folder, "apiserver", f"IP:{host}")
        signer = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", signer], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": f"http://{etcd.address}",
            "bind-address": host,
            "advertise-address": host,
            "secure-port": self.port,
            "cert-dir": folder,
            "tls-cert-file": self.certificate,
            "tls-private-key-file": key,
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": signer,
            "service-account-signing-key-file": signer,
            "service-cluster-ip-range": "10.96.0.0/24",
            "disable-admission-plugins": "ServiceAccount",
        } | (more_flags or {})
        command = [require("kube-apiserver", HINT), *(f"--{k}={v}" for k, v in flags.items())]
        super().__init__(command, folder / "apiserver.log", f"{host}:{self.port}")

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        context = ssl.create_default_context(cafile=self.certificate)
        connection = http.client.HTTPSConnection(self.address, context=context, timeout=120)
        try:
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def is_ready(self):
        assert self.running, self.log()[-4000:]
        try:
            return self.request("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def wait_ready(self):
        wait_for(self.is_ready, "kube-apiserver to be ready", seconds=400)

    def call(self, method, path, body=None):
        status, text = self.request(method, path, body)
        assert status < 300, text
        return json.loads(text)

    def create(self, path, name, metadata=None, **members):
        return self.call("POST", path, {"metadata": {"name": name} | (metadata or {})} | members)

    def add_pod(self, namespace, name, ip, containers, *, node="node-1", metadata=None):
        path = f"/api/v1/namespaces/{namespace}/pods"
        pod = self.create(path, name, metadata, spec={"nodeName": node, "containers": containers})
        ready = [{"type": "Ready", "status": "True"}]
        status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": ready}
        self.call("PATCH", f"{path}/{name}/status", {"status": status})
        return pod

    def delete_pod(self, namespace, name):
        self.call("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0")
