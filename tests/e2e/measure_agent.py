"""What the agent costs while a mix of native programs fills every core, beside perf's cost.
docs/performance.md has the method."""

import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.agent import Agent, Cgroup, workload
from harness.deployments import Serve
from harness.tools import ROOT

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=60, help="of each profiler's measurement")
parser.add_argument("--pairs", type=int, default=10, help="of runs for throughput, off and on")
options = parser.parse_args()

CORES = len(os.sched_getaffinity(0))
FOR_EVER = 10**6
# Every table has been read by the end of the first interval.
WARM_UP_SECONDS = 12
HIGH_FREQUENCY = 4999


def start_mix(cgroup):
    compile_again = 'while :; do gcc -O2 -D_GNU_SOURCE -I"$0" -S -o /dev/null "$1"; done'
    commands = [
        *([workload(f"split-{language}"), FOR_EVER] for language in ["c", "c++", "rust"]),
        [workload("split-go"), FOR_EVER, "churn"],
        [workload("cases-plain"), "deep", FOR_EVER, 100],
        ["sh", "-c", compile_again, ROOT, ROOT / "tests/agent/cases.c"],
    ]
    return [subprocess.Popen(cgroup.command(*c)) for c in commands * ((CORES + 7) // 8)]


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def unmapped_bpf_bytes(pid):
    """The maps, less the ring, which the resident size counts already."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
    maps = [text for text in texts if re.search(r"^map_type:\s+(?!27\b)\d", text, re.MULTILINE)]
    sizes = {
        re.search(r"map_id:\s+(\d+)", t)[1]: re.search(r"memlock:\s+(\d+)", t)[1] for t in maps
    }
    return sum(map(int, sizes.values()))


def total(agent, name):
    text = subprocess.check_output(["curl", "-s", f"http://{agent.address}/metrics"], text=True)
    return sum(map(float, re.findall(rf"^{name}\S* (\S+)$", text, re.MULTILINE)))


def measure_agent(start_agent, serve, cgroup):
    agent = start_agent(cgroup)
    time.sleep(WARM_UP_SECONDS)

    def read():
        counters = ["bpf_seconds", "samples", "cut_stacks", "lost_samples"]
        values = [total(agent, f"flarestack_agent_{name}_total") for name in counters]
        return [time.monotonic(), cgroup.cpu_ns() / 1e9, cpu_seconds(agent.pid), *values]

    before = read()
    time.sleep(options.seconds)
    wall, busy, own, bpf, samples, cut, lost = (a - b for a, b in zip(read(), before, strict=True))
    resident, maps = agent.memory_bytes(), unmapped_bpf_bytes(agent.pid)
    agent.stop()
    stacks = serve.client.stacks('{service_name=~".+"}')
    depths = {stack: stack.count(";") + 1 for stack in stacks}
    mean = sum(depths[stack] * value for stack, value in stacks.items()) / sum(stacks.values())
    print(f"{CORES} cores, {busy / wall / CORES:.0%} filled by the mix")
    print(f"{samples:.0f} samples, {cut:.0f} cut, {lost:.0f} lost")
    print(f"stacks of {mean:.0f} frames on average, and at most {max(depths.values())}")
    print(f"agent: {(own + bpf) / wall / CORES:.3%} of the CPU, {bpf / wall / CORES:.3%} in BPF")
    print(f"  {(resident + maps) / 1e6:.1f} MB at its peak, {maps / 1e6:.1f} MB in BPF maps")
    print(f"  {before[2]:.2f} s of CPU to start and for its first {WARM_UP_SECONDS} s")


def measure_perf(folder, programs):
    """It unwinds afterwards, in `perf script`, which the agent's figure includes."""
    data = folder / "perf.data"
    record = "perf record -q -N -e cpu-clock -F 19 --call-graph dwarf -o".split()
    perf = subprocess.Popen([*record, data, "-p", ",".join(str(p.pid) for p in programs)])
    time.sleep(2)
    before = cpu_seconds(perf.pid)
    time.sleep(options.seconds)
    recording = cpu_seconds(perf.pid) - before
    perf.send_signal(signal.SIGINT)
    perf.wait()
    script = subprocess.Popen(
        ["perf", "script", "--no-inline", "-i", data],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    usage = os.wait4(script.pid, 0)[2]
    script.returncode = 0
    unwinding = (usage.ru_utime + usage.ru_stime) / (options.seconds + 2) / CORES
    print(f"perf: {recording / options.seconds / CORES:.3%} of the CPU to record,", end=" ")
    print(f"and {unwinding:.3%} to unwind, in {usage.ru_maxrss * 1024 / 1e6:.1f} MB")


def throughput(cgroup, seconds=1):
    """Rounds of work for each second of wall time and of CPU time, with every core busy."""
    command = cgroup.command(workload("split-c"), 2 * seconds)
    started, used_ns = time.monotonic(), cgroup.cpu_ns()
    programs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range((CORES + 1) // 2)]
    rounds = sum(int(count) for program in programs for count in program.communicate()[0].split())
    return rounds / (time.monotonic() - started), rounds * 1e9 / (cgroup.cpu_ns() - used_ns)


def measure_throughput(start_agent, cgroup, frequency):
    ratios = []
    for _ in range(options.pairs):
        off = throughput(cgroup)
        agent = start_agent(cgroup, "--frequency", frequency)
        on = throughput(cgroup)
        agent.stop()
        ratios.append([a / b for a, b in zip(on, off, strict=True)])
    for clock, values in zip(["wall", "CPU"], zip(*ratios, strict=True), strict=True):
        print(f"throughput at {frequency} Hz over that with no agent, by {clock} time:", end=" ")
        print(f"median {statistics.median(values):.3f}, {min(values):.3f} to {max(values):.3f}")


with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:

    def launch(kind, *arguments):
        return stack.enter_context(contextlib.closing(kind(Path(name), *arguments))).start()

    def start_agent(cgroup, *flags):
        return launch(Agent, "--url", serve.url, "--cgroup", cgroup.path, *flags)

    serve = launch(Serve)
    with Cgroup() as cgroup:
        programs = start_mix(cgroup)
        measure_agent(start_agent, serve, cgroup)
        measure_perf(Path(name), programs)
    with Cgroup() as cgroup:
        for frequency in [19, HIGH_FREQUENCY] if options.pairs else []:
            measure_throughput(start_agent, cgroup, frequency)
