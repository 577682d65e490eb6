"""Child processes on loopback ports."""

import contextlib
import http.client
import os
import random
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from harness import client
from harness.tools import clean_environment

PATIENCE_SECONDS = int(os.environ.get("PATIENCE_SECONDS", 120))

_port_claims = []


def free_port():
    """A port below the kernel's ephemeral range, so that it stays free while its server is down.
    An abstract socket claims it against tests that run at the same time."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0flarestack-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port


def free_address():
    return f"127.0.0.1:{free_port()}"


def wait_for(condition, what="a condition", seconds=PATIENCE_SECONDS):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


class Process:
    """A program that can be killed and started again. Its output goes to `log_path`."""

    def __init__(self, command, log_path, address=None, env=None, ready_path="/ready"):
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        self.address = address
        self.env = clean_environment(env)
        self.ready_path = ready_path
        self.popen = None

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def start(self, wait=True):
        assert not self.running
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        if wait and self.address:
            self.wait_ready()
        return self

    def is_ready(self):
        assert self.running, f"{self.command[0]} ended with {self.popen.poll()}:\n{self.log()}"
        try:
            return client.request(self.address, "GET", self.ready_path, timeout=10).status == 200
        except (OSError, http.client.HTTPException):
            return False

    def wait_ready(self):
        wait_for(self.is_ready, f"{self.log_path.stem} to be ready")

    def signal(self, number):
        self.popen.send_signal(number)

    def _end(self, number):
        self.signal(number)
        status = self.popen.wait(PATIENCE_SECONDS)
        self.popen = None
        return status

    def _counts_lines(self):
        """Whether it was built for `make coverage`. One that a test has paused must stay so."""
        built_so = any("build/coverage/" in word for word in self.command)
        return (
            built_so
            and self.running
            and "State:\tT" not in Path(f"/proc/{self.pid}/status").read_text()
        )

    def kill(self):
        """kill -9."""
        if self._counts_lines():
            self.signal(signal.SIGRTMAX)  # See shims/keep_counts.c.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(PATIENCE_SECONDS / 4)
        self._end(signal.SIGKILL)

    def stop(self):
        """SIGTERM. Returns the exit status."""
        return self._end(signal.SIGTERM)

    def restart(self, wait=True):
        """kill -9, then the same command again."""
        self.kill()
        self.start(wait)

    def close(self):
        """Ends it, and fails if it had crashed."""
        status = self.popen.poll() if self.popen else 0
        if status is None:
            self.kill()
        sanitized = re.search(r"ERROR: \w+Sanitizer|runtime error:", self.log())
        crashed = status in (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE)
        assert not sanitized and not crashed, f"{self.command[0]} crashed:\n{self.log()[-6000:]}"

    def metric(self, name, **labels):
        return client.metric(self.address, name, **labels)

    def stayed_within(self, limit_bytes):
        """Under AddressSanitizer, whose own memory is most of the peak, there is no telling."""
        sanitized = "libasan" in Path(f"/proc/{self.pid}/maps").read_text()
        return sanitized or self.memory_bytes() < limit_bytes

    def memory_bytes(self, field="VmHWM"):
        """The peak resident size, or with "VmRSS" the present one."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024
