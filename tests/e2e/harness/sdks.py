"""The programs of tests/clients. Each burns CPU in a function with "hot" in its name, under the
labels env="test" and route="checkout"."""

import subprocess
from collections import Counter

import pytest

from harness import pprof
from harness.processes import PATIENCE_SECONDS, Process, wait_for
from harness.tools import ROOT, require


class Program(Process):
    """launch(Program, [command...], env)"""

    def __init__(self, folder, command, env=None):
        super().__init__(command, folder / "program.log", env=env)


def built(name):
    path = ROOT / "build/clients" / name
    if not path.exists():
        pytest.skip(f"{path} was not built: docs/development.md names the toolchains")
    return path


def write_url(deployment):
    return f"http://{deployment.client.write_address}"


def self_values(stacks):
    leaves = Counter()
    for stack, value in stacks.items():
        leaves[stack.rpartition(";")[2]] += value
    return leaves


def wait_for_function(client, selector, type, name, at_least=1):
    """Until stacks that pass through `name` add up to `at_least`."""

    def seen():
        return sum(v for stack, v in client.stacks(selector, type).items() if name in stack)

    wait_for(lambda: seen() >= at_least, f"{name} in {type}{selector}")


def check_cpu(client, service, hot, type=pprof.CPU):
    """The hot function is the costliest, in nanoseconds, and has both labels."""
    selector = f'{{service_name="{service}", env="test", route="checkout"}}'
    wait_for_function(client, selector, type, hot, at_least=300_000_000)
    leaves = self_values(client.stacks(selector, type))
    assert hot in leaves.most_common(1)[0][0]
    assert sum(leaves.values()) < PATIENCE_SECONDS * 10**9
    assert client.label_values("route", f'{{service_name="{service}"}}') == ["checkout"]


def check_go_program(launch, deployment, tmp_path, meanwhile=lambda: None):
    """Calls `meanwhile` while the program is sending."""
    client = deployment.client
    program = launch(Program, [built("go-app"), write_url(deployment)])
    check_cpu(client, "go-app", "main.hotFunction")
    meanwhile()

    selector = '{service_name="go-app", env="test"}'
    for type, function in {
        "process_cpu:samples:count:cpu:nanoseconds": "main.hotFunction",
        "memory:alloc_objects:count:space:bytes": "main.holdMemory",
        "memory:alloc_space:bytes:space:bytes": "main.holdMemory",
        "memory:inuse_objects:count:space:bytes": "main.holdMemory",
        pprof.INUSE_SPACE: "main.holdMemory",
        "mutex:contentions:count:contentions:count": "main.takeTurns",
        "mutex:delay:nanoseconds:contentions:count": "main.takeTurns",
        "block:contentions:count:contentions:count": "main.takeTurns",
        "block:delay:nanoseconds:contentions:count": "main.takeTurns",
        "goroutine:goroutine:count:goroutine:count": "main.takeTurns",
    }.items():
        wait_for_function(client, selector, type, function)
    allocations = "memory:alloc_space:bytes:space:bytes"
    wait_for_function(client, selector, allocations, "main.holdMemory", at_least=60 << 20)
    program.kill()
    assert "[ERROR]" not in program.log()

    allocated = self_values(client.stacks(selector, allocations))
    assert allocated["main.holdMemory"] == pytest.approx(64 << 20, rel=0.2)

    for type, function in {pprof.CPU: "hotFunction", pprof.INUSE_SPACE: "holdMemory"}.items():
        (tmp_path / "export.pb").write_bytes(client.export(selector, type))
        command = [require("go"), "tool", "pprof", "-top", "-symbolize=none", "export.pb"]
        top = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        first_row = top.stdout.partition("cum%\n")[2].splitlines()[0]
        assert first_row.endswith(f"main.{function}"), top.stdout
