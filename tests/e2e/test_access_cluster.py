"""The cluster secret: internal calls and Raft."""

import contextlib
import hmac
import os
import re
import socket
import ssl
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from harness import client, pprof, scraping
from harness.access import Authority, GuardedCluster, https, new_secret, run
from harness.deployments import Cluster
from harness.processes import PATIENCE_SECONDS, free_address, wait_for
from harness.tools import BIN, require

INTERNAL = "/flarestack.metastore.v1.MetastoreService/GetRetention"


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    return new_secret(tmp_path_factory.mktemp("secret") / "secret")


@pytest.fixture(scope="module")
def cluster(launch_shared, secret):
    class WithNames(GuardedCluster):
        """Has host names in --raft-peers."""

        def add(self, service, *flags):
            named = [re.sub(r"(\d=)127\.0\.0\.1:", r"\1localhost:", str(flag)) for flag in flags]
            return super().add(service, *named)

    return launch_shared(WithNames, ["--cluster-secret-file", secret])


def flag_of(process, name):
    return process.command[process.command.index(name) + 1]


def as_member(address, secret, sent):
    """OpenSSL's own client, with the key derived as docs/security.md says."""

    def derive(purpose):
        return hmac.new(secret.encode(), f"flarestack cluster {purpose}".encode(), "sha256")

    command = [require("openssl"), "s_client", "-quiet", "-tls1_3", "-connect", address]
    command += ["-psk_identity", "flarestack-cluster-" + derive("identity").hexdigest()[:16]]
    command += ["-psk", derive("key").hexdigest(), "-ciphersuites", "TLS_AES_128_GCM_SHA256"]
    return subprocess.run(command, input=sent, capture_output=True, timeout=PATIENCE_SECONDS)


def is_member(process, secret):
    call = f"POST {INTERNAL} HTTP/1.1\r\ncontent-type: application/proto\r\nconnection: close\r\n"
    answer = as_member(process.address, secret, f"{call}\r\n".encode()).stdout
    assert b" 404 " not in answer
    return answer.startswith(b"HTTP/1.1 ") and not answer.startswith(b"HTTP/1.1 401")


def push_until_stored(cluster, service):
    profile = pprof.write({"main": 1})
    wait_for(lambda: cluster.client.push(profile, service, id=service).status == 200, "a push")


def stored_services(cluster):
    wait_for(lambda: cluster.client.rpc("Series", client.time_range()).status == 200, "a query")
    return set(cluster.client.label_values("service_name"))


def test_a_cluster_works_under_its_secret_and_outlives_each_replica(cluster):
    for number, replica in enumerate(cluster.metastores):
        assert replica.stop() == 0
        push_until_stored(cluster, f"without-{number}")
        replica.start()
    cluster.settle()
    assert stored_services(cluster) >= {"without-0", "without-1", "without-2"}


def test_internal_routes_need_the_secret(cluster, secret):
    replica = cluster.metastores[0]
    plain = client.Client(replica.address, replica.address).rpc(INTERNAL, {})
    assert plain.status == 401 and "--cluster-secret-file" in plain.text
    assert is_member(replica, secret.read_text().strip())
    assert not is_member(replica, "another secret, which is just as long")


def greeting(sender):
    return struct.pack("<QQQ", 1, sender, 16) + b"member-2".ljust(16, b"\0")


def test_raft_hangs_up_on_strangers_and_on_calls_meant_for_another(cluster, secret):
    """A connection that Raft has accepted stays open, so each of these would time out."""
    address = flag_of(cluster.metastores[0], "--raft-listen")
    host, port = address.split(":")
    for sent in [greeting(2), b"GET / HTTP/1.1\r\n\r\n", struct.pack("<QQQ", 1, 2, 1 << 60), b""]:
        with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:
            connection.sendall(sent)
            assert connection.recv(100) == b""
    to_first, to_third = (greeting(2) + struct.pack("<Q", slot) for slot in (1, 3))
    assert b"alert" in as_member(address, "x" * 32, to_first).stderr
    assert b"alert" not in as_member(address, secret.read_text().strip(), to_third).stderr
    push_until_stored(cluster, "afterwards")


class Impostor:
    """Listens where a peer should, perhaps with a certificate, and keeps what it can read."""

    def __init__(self, context=None):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.context = context
        self.heard = []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.heard.append(self.hear(self.listener.accept()[0]))

    def hear(self, connection):
        with connection, contextlib.suppress(OSError):
            if self.context:
                with self.context.wrap_socket(connection, server_side=True) as secured:
                    return secured.recv(1 << 16)
            return connection.recv(1 << 16)
        return b""

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.mark.parametrize("has_certificate", [False, True])
def test_nothing_is_told_to_a_peer_that_lacks_the_secret(
    cluster, secret, tmp_path, has_certificate
):
    authority, context = Authority(tmp_path), None
    if has_certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*authority.issue("impostor"))
    with contextlib.ExitStack() as stack:
        writer = stack.enter_context(contextlib.closing(Impostor(context)))
        index = ["--metastore", cluster.metastores[0].address, "--write-timeout", "3s"]
        distributor = cluster.add("distributor", *index, "--segment-writers", writer.address)
        distributor.env["SSL_CERT_FILE"] = str(authority.path)
        distributor.ready_path = "/metrics"
        stack.callback(distributor.close)
        distributor.start()
        reply = client.Client(distributor.address, "").push({"main": 1})
        assert reply.status in (503, 504) and reply.headers["Retry-After"]
        wait_for(lambda: writer.heard)
        for heard in list(writer.heard):
            assert heard == b"" if has_certificate else heard.startswith(b"\x16\x03")
            assert secret.read_bytes().strip() not in heard


def test_a_replica_with_another_secret_is_left_out_and_says_why(cluster, secret, tmp_path):
    replica = cluster.metastores[2]
    command = list(replica.command)
    replica.command[command.index(str(secret))] = str(new_secret(tmp_path / "other"))
    replica.restart(wait=False)
    push_until_stored(cluster, "two-of-three")
    wait_for(lambda: "same --cluster-secret-file" in "".join(m.log() for m in cluster.metastores))
    assert not replica.is_ready()
    replica.command = command
    replica.restart()


def test_the_secret_is_turned_on_and_then_replaced_with_the_cluster_running(launch, tmp_path):
    """With EARLIER_BIN, it starts from the executables of an earlier release."""

    class Earlier(Cluster):
        def add(self, service, *flags):
            process = super().add(service, *flags)
            process.command[0] = f"{os.environ.get('EARLIER_BIN', BIN)}/flarestack-{service}"
            return process

    cluster, pushed = launch(Earlier), set()
    secret = new_secret(tmp_path / "secret")

    def push():
        pushed.add(name := f"app-{len(pushed)}")
        push_until_stored(cluster, name)
        assert stored_services(cluster) == pushed

    for mode in ["optional", "required"]:
        for process in cluster.processes:
            assert process.stop() == 0
            process.command[0] = str(BIN / Path(process.command[0]).name)
            process.env["FLARESTACK_CLUSTER_SECRET_FILE"] = str(secret)
            process.env["FLARESTACK_CLUSTER_AUTH"] = mode
            process.start()
            push()
    replica = cluster.metastores[0]
    assert client.Client(replica.address, replica.address).rpc(INTERNAL, {}).status == 401

    old, new = secret.read_text(), new_secret(tmp_path / "new").read_text()
    for count, content in enumerate([old + new, new + old, new], 1):
        scraping.replace_file(secret, content)
        for process in cluster.processes:
            wait_for(lambda p=process, n=count: p.log().count("reloaded the cluster secrets") == n)
        cluster.metastores[count - 1].restart()
        push()
    assert is_member(replica, new.strip()) and not is_member(replica, old.strip())


def test_one_port_serves_members_by_the_secret_and_clients_by_a_certificate(cluster, tmp_path):
    authority = Authority(tmp_path)
    index = ["--metastore", flag_of(cluster.frontend, "--metastore")]
    flags = [*index, "--bucket", cluster.bucket.url, *authority.server_flags()]
    backend = cluster.add("query-backend", *flags, "--tls-client-ca-file", authority.path)
    frontend = cluster.add("query-frontend", *index, "--query-backends", backend.address)
    with contextlib.closing(backend), contextlib.closing(frontend):
        backend.start(wait=False)
        frontend.start()
        push_until_stored(cluster, "both")
        asking = client.Client("", frontend.address)
        wait_for(lambda: "listening on" in backend.log())
        assert asking.stacks('{service_name="both"}') == {"main": 1}

        context = authority.context(authority.issue("client"))
        routes = https(context, backend.address, "GET", "/routes").check().json()["routes"]
        path = next(route["path"] for route in routes if route["role"] == "internal")
        assert https(context, backend.address, "POST", path).status == 401

    result = run("flarestack-query-backend", *flags, "--listen", free_address())
    assert result.returncode == 1 and "needs --cluster-secret-file" in result.stderr


@pytest.mark.parametrize(("content", "words"), [("", "it is empty"), ("hunter2\n", "at least 32")])
def test_a_weak_secret_is_refused_and_not_repeated(tmp_path, content, words):
    (tmp_path / "secret").write_text(content)
    flags = ["--data-dir", tmp_path / "data", "--bucket", f"file://{tmp_path}/bucket"]
    flags += ["--listen", free_address(), "--cluster-secret-file", tmp_path / "secret"]
    result = run("flarestack-metastore", *flags)
    assert result.returncode == 1 and words in result.stderr and "hunter2" not in result.stderr
