"""What the agent costs while Python, Java and Node.js fill every core, and what off-CPU profiling
costs a program that switches often. docs/performance.md has the method."""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness.agent import Agent, Cgroup, workload
from harness.client import metric
from harness.deployments import Serve
from harness.processes import wait_for
from measure_agent import CORES, cpu_seconds, measure_agent
from runtimes import test_cpython, test_hotspot, test_v8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=40, help="of the runtimes' measurement")
parser.add_argument("--pairs", type=int, default=21, help="of runs for off-CPU, off and on")
options = parser.parse_args()

RUNTIMES = {"cpython": test_cpython, "hotspot": test_hotspot, "v8": test_v8}
SWITCHES_PER_SECOND = 20000


def measure_runtimes(start_agent, serve, cgroup, folder):
    commands = [tests.busy_command(folder) for tests in RUNTIMES.values()] * ((CORES + 2) // 3)
    programs = [subprocess.Popen(cgroup.command(*c), stdout=subprocess.DEVNULL) for c in commands]
    agent = start_agent(cgroup)
    gauge = "flarestack_agent_runtime_processes"
    wait_for(lambda: all(metric(agent.address, gauge, runtime=r) for r in RUNTIMES), "all three")
    measure_agent(agent, serve, cgroup, options.seconds)
    assert all(program.poll() is None for program in programs)


def take_turns(cgroup, work, seconds=1):
    """Turns and blocks a second."""
    command = cgroup.command(workload("waits"), "switch", seconds, work)
    return [float(word) for word in subprocess.check_output(command).split()]


def measure_off_cpu(start_agent, cgroup):
    work = 10000
    for _ in range(3):
        work = round(work * take_turns(cgroup, work, 0.2)[1] / SWITCHES_PER_SECOND)
    switches, agent_shares, samples = [], [], []

    def watched():
        agent = start_agent(cgroup, "--off-cpu")
        before = cpu_seconds(agent.pid)
        turns, blocks = take_turns(cgroup, work)
        agent_shares.append(cpu_seconds(agent.pid) - before)
        samples.append(metric(agent.address, "flarestack_agent_samples_total", kind="off_cpu"))
        switches.append(blocks)
        assert agent.stop() == 0 and samples[-1]
        return turns

    def alone():
        return take_turns(cgroup, work)[0]

    losses = [
        1 - (watched() / alone() if pair % 2 else 1 / alone() * watched())
        for pair in range(options.pairs)
    ]
    loss, share = statistics.median(losses), statistics.median(agent_shares)
    low, _, high = statistics.quantiles(losses)
    print(f"off-CPU: {loss + share:.2%} of a program of {statistics.median(switches):.0f}", end=" ")
    print(f"switches and {statistics.median(samples):.0f} samples a second")
    print(f"  {loss:.2%} of its throughput; the quartiles are {low:.2%} and {high:.2%}")
    print(f"  {share:.2%} of one core for the agent itself")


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
