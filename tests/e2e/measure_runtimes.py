"""What the agent costs while Python, Java and Node.js fill every core, and what off-CPU profiling
costs a program that switches often. docs/performance.md has the method."""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness.agent import Agent, Cgroup, workload
from harness.client import metric
from harness.deployments import Serve
from harness.processes import wait_for
from measure_agent import CORES, cpu_seconds, measure_agent
from runtimes import test_cpython, test_hotspot, test_v8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=40, help="of the runtimes' measurement")
parser.add_argument("--pairs", type=int, default=31, help="of runs for off-CPU, off and on")
options = parser.parse_args()

RUNTIMES = {"cpython": test_cpython, "hotspot": test_hotspot, "v8": test_v8}
SWITCHES_PER_SECOND = 20000
RUN_SECONDS = 0.5


def measure_runtimes(start_agent, serve, cgroup, folder):
    commands = [tests.busy_command(folder) for tests in RUNTIMES.values()] * ((CORES + 2) // 3)
    programs = [subprocess.Popen(cgroup.command(*c), stdout=subprocess.DEVNULL) for c in commands]
    agent = start_agent(cgroup)
    gauge = "flarestack_agent_runtime_processes"
    wait_for(lambda: all(metric(agent.address, gauge, runtime=r) for r in RUNTIMES), "all three")
    measure_agent(agent, serve, cgroup, options.seconds)
    assert all(program.poll() is None for program in programs)


class Turns(NamedTuple):
    per_second: float
    blocks_per_second: float
    working_share: float


def take_turns(cgroup, work):
    command = cgroup.command(workload("waits"), "switch", RUN_SECONDS, work)
    return Turns(*map(float, subprocess.check_output(command).split()))


def spread(shares):
    low, middle, high = statistics.quantiles(shares)
    return f"{middle:.2%} (quartiles {low:.2%} and {high:.2%})"


def measure_off_cpu(start_agent, cgroup):
    """All that a switch costs falls between the turns. The share of the time that goes there does
    not move with the core's speed, as the number of turns does by more than the target."""
    work = 10000
    for _ in range(3):
        work = round(work * take_turns(cgroup, work).blocks_per_second / SWITCHES_PER_SECOND)
    agent_shares, samples = [], []

    def watched():
        agent = start_agent(cgroup, "--off-cpu")
        take_turns(cgroup, work)  # The agent reads the program's files once.
        before = cpu_seconds(agent.pid)
        turns = take_turns(cgroup, work)
        agent_shares.append((cpu_seconds(agent.pid) - before) / RUN_SECONDS)
        samples.append(metric(agent.address, "flarestack_agent_samples_total", kind="off_cpu"))
        assert agent.stop() == 0 and samples[-1]
        return turns

    pairs = [
        (watched(), take_turns(cgroup, work))
        if pair % 2
        else (take_turns(cgroup, work), watched())[::-1]
        for pair in range(options.pairs)
    ]
    losses = [1 - on.working_share / off.working_share for on, off in pairs]
    total = statistics.median(losses) + statistics.median(agent_shares)
    switches = statistics.median(on.blocks_per_second for on, _ in pairs)
    print(f"off-CPU: {total:.2%} of a program of {switches:.0f} switches", end=" ")
    print(f"and {statistics.median(samples) / (2 * RUN_SECONDS):.0f} samples a second")
    print(f"  {spread(losses)} of its working time")
    print(f"  {spread(agent_shares)} of one core for the agent itself")
    print(f"  {spread([1 - on.per_second / off.per_second for on, off in pairs])} fewer turns")


with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:

    def launch(kind, *arguments):
        return stack.enter_context(contextlib.closing(kind(Path(name), *arguments))).start()

    def start_agent(cgroup, *flags):
        return launch(Agent, "--url", serve.url, "--cgroup", cgroup.path, *flags)

    serve = launch(Serve)
    if options.seconds:
        with Cgroup() as cgroup:
            measure_runtimes(start_agent, serve, cgroup, Path(name))
    if options.pairs:
        with Cgroup() as cgroup:
            measure_off_cpu(start_agent, cgroup)
