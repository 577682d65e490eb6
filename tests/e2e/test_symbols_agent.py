"""The agent's profiles of a stripped binary, before and after its symbols are uploaded."""

import re
import subprocess
import time
from collections import Counter

from harness import api
from harness.agent import FREQUENCY, Agent
from harness.native import Program
from harness.processes import wait_for


def test_the_same_old_range_gains_functions_inlining_and_lines(launch, serve, tmp_path):
    program = Program(tmp_path)
    program.debug.rename(tmp_path / "elsewhere")
    with subprocess.Popen([program.stripped, *"x" * 5000]) as running:
        try:
            flags = ["--url", serve.url, "--frequency", FREQUENCY, "--interval", "1s"]
            agent = launch(Agent, *flags, "--pid", running.pid)
            wait_for(lambda: serve.client.total() > 10**8, "0.1 s of samples")
            assert agent.stop() == 0
        finally:
            running.kill()
    serve.settle()
    old = {"fromNs": time.time_ns() - api.HOUR, "toNs": time.time_ns()}
    before = api.flames(serve.client, old)
    assert not any("zebra" in stack for stack in before)
    assert program.build_id in serve.cli("symbols", "missing").stdout

    serve.cli("symbols", "upload", tmp_path / "elsewhere")
    expected, lines = Counter(), Counter()
    for stack, value in before.items():
        # _start, the first frame, has no debug information to ask addr2line about.
        offsets = [int(found, 16) for found in re.findall(r"shop\.s\+(0x\w+)", stack)[1:]]
        frames = [frame for offset in offsets for frame in program.frames(offset)]
        expected[tuple(name for name, _ in frames)] += value
        lines.update({line: value for name, line in frames if name == "mix"})
    after = Counter()
    for stack, value in api.flames(serve.client, old).items():
        assert "shop.s+" not in stack
        own = {"main", "zebra", "mix", "stir"}
        after[tuple(name for name in stack.split(";") if name in own)] += value
    assert after == expected and after["main", "zebra", "mix", "stir"]
    found = api.call(serve.client, "ListLines", selection=old, function="mix")["lines"]
    assert {row["line"]: api.number(row, "total") for row in found} == lines
