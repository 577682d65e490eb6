"""The eBPF agent, always with a target that the test started.

    taken = record(tmp_path, workload("split-c"), 1)
    assert taken.share("heavy") > 0.7

Give programs an amount of CPU time to spend, so that a busy machine changes no count.
"""

import contextlib
import functools
import os
import re
import signal
import subprocess
import uuid
from collections import Counter
from pathlib import Path

import pytest

from harness import pprof
from harness.processes import PATIENCE_SECONDS, Process, free_address, wait_for
from harness.tools import ROOT, clean_environment, executable

FREQUENCY = 1999


@functools.cache
def _check():
    command = [executable("flarestack-agent"), "--check"]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment())


def require_agent():
    """Skips where privileges or kernel features are missing. A refused program is a failure."""
    missing = [line for line in _check().stdout.splitlines() if line.startswith("MISSING")]
    if any("the BPF programs:" not in line or "not permitted" in line for line in missing):
        pytest.skip(f"the agent cannot run here: {missing[0]}")
    assert _check().returncode == 0, _check().stdout + _check().stderr
    return executable("flarestack-agent")


def workload(name):
    """One of the programs in tests/agent, as mk/agent.mk builds them."""
    path = ROOT / "build/workloads" / name
    if not path.exists():
        pytest.skip(f"{path} is not built: its compiler is missing")
    return path


class Recording:
    """A file that the agent wrote. `stacks` maps "root;...;leaf" to nanoseconds."""

    def __init__(self, path, log=""):
        self.path = Path(path)
        self.log = log
        self.profile = pprof.read(self.path.read_bytes())
        self.stacks = self.profile.stacks()
        self.total_ns = sum(self.stacks.values())

    @property
    def samples(self):
        return self.total_ns // self.profile.period

    def only(self, **labels):
        """Keeps the samples with these labels."""
        kept = Recording(self.path, self.log)
        kept.profile.samples = [
            s for s in self.profile.samples if labels.items() <= s.labels.items()
        ]
        kept.stacks = kept.profile.stacks()
        kept.total_ns = sum(kept.stacks.values())
        return kept

    def time_ns(self, pattern):
        """Of the stacks in which the regular expression is found."""
        return sum(value for stack, value in self.stacks.items() if re.search(pattern, stack))

    def share(self, pattern):
        return self.time_ns(pattern) / self.total_ns

    def __repr__(self):
        top = Counter(self.stacks).most_common(12)
        return "".join(f"\n{value / self.total_ns:6.1%} {stack}" for stack, value in top) + self.log


def _command(folder, flags, frequency, program=None):
    output = Path(folder) / f"{uuid.uuid4().hex}.pb.gz"
    agent = require_agent()
    words = [program or agent, "--output", output, "--frequency", frequency, *flags]
    return output, [str(word) for word in words]


def record(folder, *command, flags=(), frequency=FREQUENCY, env=None, under=()):
    """Profiles a command to its end. `under` is a program that runs the agent, such as setpriv."""
    output, words = _command(folder, flags, frequency)
    done = subprocess.run(
        [*map(str, under), *words, "--", *map(str, command)],
        env=clean_environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    taken = Recording(output, done.stderr)
    taken.stdout = done.stdout
    print(taken)
    return taken


class Attached(Process):
    """The agent on a target that runs already: Attached(folder, "--pid", pid).start()."""

    def __init__(self, folder, *flags, frequency=FREQUENCY, under=(), program=None):
        assert {"--pid", "--cgroup"} & set(flags)
        self.output, words = _command(folder, flags, frequency, program)
        super().__init__([*under, *words], self.output.with_suffix(".log"))

    def start(self):
        super().start()
        wait_for(lambda: "sampling" in self.log() or not self.running, "the agent to sample")
        assert self.running, self.log()
        return self

    def finish(self, interrupt=True):
        if interrupt:
            self.signal(signal.SIGINT)
        assert self.popen.wait(PATIENCE_SECONDS) == 0, self.log()
        taken = Recording(self.output, self.log())
        print(taken)
        return taken


class Agent(Process):
    """The agent as a server: launch(Agent, "--url", serve.url, "--pid", pid)."""

    def __init__(self, folder, *flags, under=(), env=None):
        assert {"--pid", "--cgroup", "--"} & set(flags)
        address = free_address()
        command = [*under, require_agent(), "--listen", address, *flags]
        super().__init__(command, Path(folder) / "agent.log", address, env)


@contextlib.contextmanager
def waiting(*command, env=None):
    """A program that prints "waiting", and goes on when its standard input is closed."""
    require_agent()  # First, since a chroot or a namespace around it takes privileges too.
    with subprocess.Popen(
        [str(word) for word in command],
        env=clean_environment({"WAIT": "1"} | (env or {})),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as program:
        try:
            assert program.stdout.readline() == b"waiting\n"
            yield program
        finally:
            program.kill()


class Cgroup:
    """A new cgroup of version 2 below this process's own, for a `with` block."""

    def __init__(self):
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        roots = [fields[1] for fields in mounts if fields[2] == "cgroup2"]
        own = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
        if not roots or not own or not os.access(roots[0] + own[1], os.W_OK):
            pytest.skip("no cgroup of version 2 can be made here")
        self.path = Path(roots[0] + own[1]) / f"flarestack-test-{uuid.uuid4().hex}"

    def __enter__(self):
        self.path.mkdir()
        return self

    def __exit__(self, *exception):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        # A process leaves cgroup.procs before its last thread has gone.
        events = self.path / "cgroup.events"
        wait_for(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
        self.path.rmdir()

    def pids(self):
        return [int(pid) for pid in (self.path / "cgroup.procs").read_text().split()]

    def command(self, *command):
        """The same command, run inside."""
        enter = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
        return ["sh", "-c", enter, str(self.path), *map(str, command)]

    def cpu_ns(self):
        """By the kernel's accounting."""
        return int(re.search(r"usage_usec (\d+)", (self.path / "cpu.stat").read_text())[1]) * 1000
