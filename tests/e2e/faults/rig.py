"""Thirteen processes on MinIO, each on a machine with its own address, clock and disk."""

import contextlib
import http.client
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from faults.network import ROUTER, Network, run
from harness import access, client
from harness.deployments import Minio
from harness.faults import FaultProxy
from harness.processes import PATIENCE_SECONDS, Process, wait_for
from harness.tools import ROOT, clean_environment, executable

PORT = 4040
RAFT_PORT = 4143
ROLES = {
    "metastore": 3,
    "segment-writer": 2,
    "compaction-worker": 2,
    "query-backend": 2,
    "distributor": 2,
    "query-frontend": 2,
}
RETENTION_DAYS = 30

# Minutes and hours become seconds, so that a fault outlasts leases, epochs and tombstones.
FLAGS = {
    "metastore": [
        *["--retention", f"{RETENTION_DAYS}d", "--compaction-delay", "2s"],
        *["--compaction-lease", "3s", "--delete-delay", "2s", "--orphan-interval", "4s"],
    ],
    "query-backend": ["--query-cache-size", "1MiB"],
    "distributor": ["--multitenancy", "--shutdown-delay", "1s"],
    "query-frontend": ["--multitenancy", "--shutdown-delay", "1s"],
}

PUBLIC = ("distributor", "query-frontend")
UNREACHABLE = (OSError, http.client.HTTPException)
SANITIZER_REPORT = re.compile(r"(?:ERROR|WARNING): \w+Sanitizer.*|runtime error:.*")


class Disk:
    """A file system of its own, in memory, that can really be full."""

    def __init__(self, path: Path):
        self.path = path
        path.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=4g", "none", path)

    def wipe(self) -> None:
        for entry in self.path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def shrink_to_fit(self) -> None:
        """It cannot be made smaller than its contents, which may grow meanwhile."""

        def shrunk():
            size = f"remount,size={shutil.disk_usage(self.path).used}"
            command = ["mount", "--options-mode", "ignore", "-o", size, self.path]
            return subprocess.run(command, capture_output=True).returncode == 0

        wait_for(shrunk, "a disk to fill")

    def grow(self) -> None:
        run("mount", "--options-mode", "ignore", "-o", "remount,size=4g", self.path)


class Guard:
    """The cluster secret between the services, and TLS and a token for their clients."""

    def __init__(self, folder: Path):
        self.secret = access.new_secret(folder / "cluster-secret")
        self.authority = access.Authority(folder)
        self.context = self.authority.context()
        self.tokens = access.Tokens(folder)
        self.token = self.tokens.create("admin", "*")

    def flags(self, node: "Node") -> list:
        flags = ["--cluster-secret-file", self.secret]
        if node.role in PUBLIC:
            flags += [*self.tokens.flags, *self.authority.server_flags(node.name, node.host)]
        return flags


class Node(Process):
    def __init__(self, rig: "Rig", role: str, number: int):
        self.role, self.number, self.name = role, number, f"{role}-{number}"
        self.host, enter = rig.network.add_machine(self.name)
        self.guard = rig.guard if role in PUBLIC else None
        self.in_service = True  # As a load balancer sees it.
        self.machine = rig.scratch / self.name  # What shims/bad_machine.c obeys.
        self.machine.mkdir()
        self.disk = Disk(self.machine / "disk") if role == "metastore" else None
        address = f"{self.host}:{PORT}"
        # `env` comes last, so that only the server meets the shim.
        shim = ["env", f"LD_PRELOAD={rig.shim}", f"BAD_MACHINE={self.machine}"]
        self._program = executable(f"flarestack-{role}")
        self._program_at = len(enter) + len(shim)
        first = rig.earlier_release / self._program.name if rig.earlier_release else self._program
        command = [*enter, *shim, first, "--listen", address]
        env = rig.bucket.env | {
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "TSAN_OPTIONS": "second_deadlock_stack=1",
        }
        super().__init__(command, rig.folder / f"{self.name}.log", address, env)

    def upgrade(self) -> None:
        """From its next start on, it runs the build under test, as docs/operations.md says."""
        upgrades = self.command[self._program_at] != str(self._program)
        if upgrades and self.role == "compaction-worker":
            self.command += ["--storage-format", "1"]
        self.command[self._program_at] = str(self._program)

    def request(self, method, path, body=None, headers=None, timeout=2) -> client.Response:
        if not self.guard:
            return client.request(self.address, method, path, body, headers, timeout)
        headers = access.bearer(self.guard.token) | (headers or {})
        return access.https(self.guard.context, self.address, method, path, body, headers, timeout)

    def get(self, path: str) -> client.Response | None:
        try:
            return self.request("GET", path)
        except UNREACHABLE:
            return None

    def is_ready(self) -> bool:
        assert self.running, f"{self.name} ended with {self.popen.poll()}:\n{self.log()[-3000:]}"
        return not self.why_not_ready()

    def why_not_ready(self) -> str:
        reply = self.get("/ready")
        return "no answer" if not reply else "" if reply.status == 200 else reply.text.strip()

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


class Rig:
    def __init__(self, folder: Path, guarded: bool, earlier_release: Path | None):
        self.folder, self.earlier_release = folder, earlier_release
        self.network = Network()
        self.scratch = Path("/run/rig")
        self.scratch.mkdir()
        self.shim = self.scratch / "bad_machine.so"
        source = ROOT / "tests/e2e/shims/bad_machine.c"
        run("gcc", "-D_GNU_SOURCE", "-O2", "-shared", "-fPIC", "-o", self.shim, source)

        self.guard = Guard(self.scratch) if guarded else None
        self.bucket_disk = Disk(self.scratch / "minio")
        self.minio = Minio(self.bucket_disk.path)
        self.minio.log_path = folder / "minio.log"
        self.proxy = FaultProxy(folder, self.minio.address, host=ROUTER)
        self.bucket = self.minio.bucket(via=self.proxy.address)

        self.nodes = [
            Node(self, role, number + 1) for role, count in ROLES.items() for number in range(count)
        ]
        for node in self.nodes:
            node.command += map(str, [*self._wiring(node), *FLAGS.get(node.role, [])])
            node.command += map(str, self.guard.flags(node) if self.guard else [])

    def of(self, role: str) -> list[Node]:
        return [node for node in self.nodes if node.role == role]

    def _wiring(self, node: Node) -> list:
        def addresses(role):
            return ",".join(peer.address for peer in self.of(role))

        storage, index = ["--bucket", self.bucket.url], ["--metastore", addresses("metastore")]
        if node.role == "metastore":
            peers = ",".join(f"{n.number}={n.host}:{RAFT_PORT}" for n in self.of("metastore"))
            raft = ["--raft-id", node.number, "--raft-peers", peers]
            return [*storage, *raft, "--data-dir", node.disk.path]
        if node.role == "distributor":
            return [*index, "--segment-writers", addresses("segment-writer")]
        if node.role == "query-frontend":
            return [*index, "--query-backends", addresses("query-backend")]
        return [*storage, *index]

    def start(self) -> None:
        self.minio.start()
        self.proxy.start()
        for node in self.nodes:
            node.start(wait=False)
        self.wait_healthy()

    def gauge(self, node: Node, name: str) -> float | None:
        reply = node.get("/metrics")
        found = reply and re.search(rf"^flarestack_metastore_{name} (\S+)$", reply.text, re.M)
        return float(found[1]) if found else None

    def leader(self) -> Node:
        def find():
            return next((n for n in self.of("metastore") if self.gauge(n, "leader")), None)

        return wait_for(find, "a leader")

    def check_alive(self) -> None:
        for node in self.nodes:
            if node.popen and not node.running:
                raise AssertionError(f"{node.name} ended unasked:\n{node.log()[-3000:]}")

    def _complaint(self, node: Node) -> str:
        voters = ROLES["metastore"]
        if why := node.why_not_ready():
            return why
        return "too few voters" if node.disk and self.gauge(node, "voters") != voters else ""

    def wait_healthy(self) -> None:
        """Until each process has been ready, and each replica has counted all as voters."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for node in self.nodes:
            while complaint := self._complaint(node):
                self.check_alive()
                assert time.monotonic() < deadline, f"{node.name} did not recover: {complaint}"
                time.sleep(0.2)
        self.proxy.requests.clear()

    def admin(self, *arguments: str) -> subprocess.CompletedProcess:
        address = self.of("query-frontend")[0].address
        env = {"FLARESTACK_URL": f"http://{address}"}
        if self.guard:
            env["FLARESTACK_URL"] = f"https://{address}"
            env["FLARESTACK_TOKEN"] = self.guard.token
            env["FLARESTACK_CA_FILE"] = str(self.guard.authority.path)
        return subprocess.run(
            [executable("flarestack"), "admin", *arguments],
            env=clean_environment(env),
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE_SECONDS,
        )

    def stop(self) -> list[str]:
        """SIGTERM, after which the sanitizers look for leaks. Gives what went wrong."""
        running = [node for node in self.nodes if node.running]
        for node in running:
            node.signal(signal.SIGCONT)
            node.signal(signal.SIGTERM)
        problems = []
        for node in running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                node.popen.wait(PATIENCE_SECONDS)
            if node.popen.returncode != 0:
                problems.append(f"{node.name} ended with {node.popen.returncode} on SIGTERM")
        for node in self.nodes:
            reports = dict.fromkeys(SANITIZER_REPORT.findall(node.log()))
            problems += [f"{node.name}: {report}" for report in reports]
        return problems
