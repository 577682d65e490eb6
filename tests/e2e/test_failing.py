"""Each allocation and write of the write path fails in turn, in a real server (see failing.c).

`make test` gives a turn to each call stack of a Push. `make test-failing` gives one to every
call, in each protocol, and again with the failure lasting until the client has its answer.
"""

import http.client
import json
import mmap
import os
import struct
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import otlp, pprof, storage
from harness.deployments import Serve
from harness.processes import wait_for
from harness.tools import HELPERS

PROGRAM = HELPERS / "failing"
EVERYTHING = os.environ.get("FAILING") == "all"
STACKS = {"main;parse": 3 * 10**7, "main;parse;read": 10**7, "main;draw": 2 * 10**7}
SERVICES = ["one", "two"]
RETRYABLE = {429, 503, 504}
HEADER = struct.Struct("=IIII32s16Q")
# A replica that cannot keep or apply an entry must not go on without it.
DELIBERATE_STOP = "cannot go on"


def send_push(client, tag, time_ns):
    return client.push(pprof.write(STACKS, time_ns=time_ns), "one", {"tag": tag}, id=tag)


def send_ingest(client, tag, time_ns):
    body = {"profile": pprof.write(STACKS, time_ns=time_ns)}
    return client.ingest(body, f"one{{tag={tag}}}")


def send_otlp(client, tag, time_ns):
    """Two services, so that half of the request would show."""
    halves = {stack: value // 2 for stack, value in STACKS.items()}
    profiles = [otlp.Profile(s, halves, time_ns=time_ns, attributes={"tag": tag}) for s in SERVICES]
    headers = {"Content-Type": "application/x-protobuf"}
    return client.request("POST", otlp.HTTP_PATH, otlp.export(profiles), headers)


class FailingServe(Serve):
    def __init__(self, folder, per_stack, persists):
        path = folder / "control"
        path.write_bytes(HEADER.pack(0, per_stack, persists, 0, b"", *[0] * 16))
        with path.open("r+b") as file:
            self.control = mmap.mmap(file.fileno(), HEADER.size)
        flags = ["--retention", "0", "--flush-interval", "0s", *storage.NO_COMPACTION]
        flags += ["--write-timeout", "1s"] if persists else []
        super().__init__(folder, *flags, env={"FAILING_CONTROL": str(path)})
        self.command[0] = str(PROGRAM)
        self.restarts = 0

    def set_round(self, number):
        struct.pack_into("=I", self.control, 0, number)

    def fired(self, number):
        """The name of the call that failed in that round, or None."""
        *_, fired_round, name = HEADER.unpack_from(self.control)[:5]
        return name.rstrip(b"\0").decode().split("\0")[0] if fired_round == number else None

    def where(self):
        offsets = [hex(f - 1) for f in HEADER.unpack_from(self.control)[5:] if f]
        command = ["addr2line", "-f", "-p", "-s", "-e", PROGRAM, *offsets]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def holdings(self):
        """Memory that requests draw on, and open files."""
        parts = ["distributor", "segment-writer"]
        memory = [self.metric("flarestack_memory_used_bytes", part=part) for part in parts]
        targets = [os.path.realpath(fd) for fd in Path(f"/proc/{self.pid}/fd").iterdir()]
        return memory, sorted(t for t in targets if t.startswith(str(self.bucket_dir)))

    def insist(self, action):
        """Its result, after starting the server again if that has stopped on purpose."""

        def once():
            if not self.running:
                assert self.popen.returncode == 1, self.log()[-3000:]
                assert DELIBERATE_STOP in self.log()[-500:], self.log()[-3000:]
                self.popen = None
                self.restarts += 1
                self.start()
            return attempt(lambda: [action()])

        return wait_for(once)[0]


def attempt(action):
    """None if the connection broke."""
    try:
        return action()
    except (OSError, http.client.HTTPException):
        return None


def run_round(server, send, number):
    """Returns the name of the call that failed, and how the push ended."""
    tag, time_ns = f"t{number}", time.time_ns()

    def status():
        response = send(server.client, tag, time_ns)
        assert response.status in {200, *RETRYABLE}, response.text
        return response.status

    def stored():
        near = time_ns // 10**6
        return server.client.stacks(f'{{tag="{tag}"}}', start=near, end=near + 1)

    server.set_round(number)
    first = attempt(status)
    server.set_round(0)
    if first != 200:
        assert server.insist(stored) in ({}, STACKS)
        wait_for(lambda: server.insist(status) == 200, "the retry to be stored")
    assert server.insist(stored) == STACKS
    return server.fired(number), {200: "stored", None: "hung up"}.get(first, "refused")


@pytest.mark.parametrize("persists", [False, True] if EVERYTHING else [False])
@pytest.mark.parametrize("send", [send_push, send_ingest, send_otlp] if EVERYTHING else [send_push])
def test_a_failure_anywhere_leaves_a_push_whole_or_absent(launch, send, persists):
    server = launch(FailingServe, 2**31 if EVERYTHING and not persists else 1, persists)
    before = server.holdings()
    calls, outcomes = Counter(), Counter()
    rounds = 0
    while True:
        rounds += 1
        try:
            call, outcome = run_round(server, send, rounds)
        except BaseException:
            print(f"{server.fired(rounds)} had failed in:\n{server.where()}")
            raise
        if not call and outcome == "stored":
            break
        wait_for(lambda: server.insist(server.holdings) == before, "memory and files to return")
        calls[call] += 1
        outcomes[outcome] += 1
    print(json.dumps({"calls": calls, "outcomes": outcomes, "restarts": server.restarts}))
    assert {"malloc", "arena_alloc", "sqlite3_malloc", "writev", "io_getevents"} <= set(calls)
    assert outcomes["refused"]

    server.settle()
    assert len(list(server.bucket_dir.glob(".incoming/*"))) <= server.restarts
    server.cli("admin", "verify")
    assert server.client.stacks() == {stack: value * rounds for stack, value in STACKS.items()}
    assert server.stop() == 0, "LeakSanitizer reports at the exit"
