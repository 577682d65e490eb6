"""Fixtures for programs that no package offers. `make test-peers` passes their paths."""

import re

import pytest

from harness import tools
from harness.client import Client
from harness.processes import Process, free_port, wait_for

HINT = "pass its path to `make test-peers`"

# One process with v2 storage, on loopback, with all that reports on itself switched off.
PYROSCOPE_FLAGS = """
    -architecture.storage=v2 -log.level=warn -compaction-worker.temp-dir=.
    -usage-stats.enabled=false -tracing.enabled=false -symbolizer.debuginfod-url=
    -self-profiling.disable-push=true

    -server.http-listen-address=HOST -server.http-listen-port={http}
    -server.grpc-listen-address=HOST -server.grpc-listen-port={grpc}
    -metastore.address=HOST:{grpc} -query-backend.address=HOST:{grpc}
    -metastore.raft.bind-address=HOST:{raft} -metastore.raft.advertise-address=HOST:{raft}
    -metastore.raft.server-id=HOST:{raft}
    -memberlist.bind-addr=HOST -memberlist.bind-port={gossip}
    -memberlist.advertise-addr=HOST -memberlist.advertise-port={gossip}
    -distributor.ring.instance-addr=HOST -overrides-exporter.ring.instance-addr=HOST
    -query-frontend.instance-addr=HOST -segment-writer.lifecycler.addr=HOST

    -segment-writer.min-ready-duration=0 -metastore.min-ready-duration=0
    -segment-writer.segment-duration=20ms -write-path.segment-writer-timeout=1m
    -validation.reject-older-than=0 -validation.max-profile-size-bytes=0
    -validation.max-profile-stacktrace-samples=0 -distributor.ingestion-rate-limit-mb=1000
    -distributor.ingestion-burst-size-mb=1000 -query-frontend.async-queries-enabled=true
""".replace("HOST", "127.0.0.1")


class Pyroscope(Process):
    def __init__(self, folder, *flags):
        ports = {name: free_port() for name in set(re.findall(r"{(\w+)}", PYROSCOPE_FLAGS))}
        address = f"127.0.0.1:{ports['http']}"
        self.client = Client(address, address)
        command = ["env", "-C", folder, tools.require("pyroscope", HINT)]
        command += [*PYROSCOPE_FLAGS.format(**ports).split(), *flags]
        super().__init__(command, folder / "pyroscope.log", address)

    def wait_ready(self):
        """It calls itself ready before its distributor has found the writer."""
        super().wait_ready()
        wait_for(lambda: self.client.push({"a": 1}, "warm-up").status == 200, "a first push")


@pytest.fixture(scope="module")
def pyroscope(launch_shared):
    """It finds profiles by their arrival, so keep ranges near the present."""
    return launch_shared(Pyroscope)


@pytest.fixture(scope="session")
def profilecli_path():
    return tools.require("profilecli", HINT)
