"""What the agent costs while a mix of native programs fills every core, beside perf's cost.
docs/performance.md has the method."""

import argparse
import contextlib
import ctypes
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections import Counter
from pathlib import Path

from harness.agent import Agent, Cgroup, workload
from harness.deployments import Serve
from harness.tools import ROOT, require

CORES = len(os.sched_getaffinity(0))
COPIES = (CORES + 7) // 8
LANGUAGES = ["c", "c++", "rust", "go"]
FOR_EVER = 10**6
# Every table has been read by the end of the first interval.
WARM_UP_SECONDS = 12
FREQUENCY, HIGH_FREQUENCY = 19, 4999
SYS_BPF, BPF_ENABLE_STATS, BPF_MAP_TYPE_RINGBUF = 321, 32, 27


def start_mix(cgroup):
    compile_again = 'while :; do gcc -O2 -D_GNU_SOURCE -I"$0" -S -o /dev/null "$1"; done'
    commands = [
        *([workload(f"split-{language}"), FOR_EVER] for language in ["c", "c++", "rust"]),
        [workload("split-go"), FOR_EVER, "churn"],
        [workload("cases-plain"), "deep", FOR_EVER, 100],
        ["sh", "-c", compile_again, ROOT, ROOT / "tests/agent/cases.c"],
    ]
    return [subprocess.Popen(cgroup.command(*c)) for c in commands * COPIES]


def cpu_seconds(pid):
    """By the process's CPU clock, whose ID is made as clock_getcpuclockid() makes it."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_bytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@contextlib.contextmanager
def timing_bpf():
    """The kernel times BPF programs for as long as this descriptor is open."""
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, bytes(4), 4)
    assert fd >= 0, "timing BPF programs takes CAP_SYS_ADMIN"
    with open(fd, "rb", buffering=0):
        yield


def bpf_objects(pid, kind):
    """The fields of each "map" or "prog" that the process holds."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            fields = dict(re.findall(r"^(\w+):\s+(\d+)$", path.read_text(), re.MULTILINE))
            if f"{kind}_type" in fields:
                found[fields[f"{kind}_id"]] = {name: int(text) for name, text in fields.items()}
    return found.values()


def read_counters(agent, cgroup):
    counters = Counter(
        wall=time.monotonic(),
        busy=cgroup.cpu_ns() / 1e9,
        own=cpu_seconds(agent.pid),
        bpf=sum(program["run_time_ns"] for program in bpf_objects(agent.pid, "prog")) / 1e9,
    )
    with urllib.request.urlopen(f"http://{agent.address}/metrics") as reply:
        pattern = r"^flarestack_agent_(\w+)_total\S* (\S+)$"
        for name, value in re.findall(pattern, reply.read().decode(), re.MULTILINE):
            counters[name] += float(value)
    return counters


def measure_agent(agent, serve, cgroup, seconds):
    time.sleep(WARM_UP_SECONDS)
    with timing_bpf():
        before = read_counters(agent, cgroup)
        time.sleep(seconds)
        spent = read_counters(agent, cgroup) - before
    # The resident size counts the ring already.
    maps = [m for m in bpf_objects(agent.pid, "map") if m["map_type"] != BPF_MAP_TYPE_RINGBUF]
    map_bytes = sum(m["memlock"] for m in maps)
    memory_bytes = peak_bytes(agent.pid) + map_bytes
    assert agent.stop() == 0
    stacks = serve.client.stacks('{service_name=~".+"}')
    depths = {stack: stack.count(";") + 1 for stack in stacks}
    mean = sum(depths[stack] * value for stack, value in stacks.items()) / sum(stacks.values())
    host, cost = spent["wall"] * CORES, spent["own"] + spent["bpf"]
    print(f"{CORES} cores, {spent['busy'] / host:.0%} filled by the mix")
    print(f"stacks of {mean:.0f} frames on average, and at most {max(depths.values())}")
    print(f"agent: {cost / host:.3%} of the CPU, {spent['bpf'] / host:.3%} in BPF")
    print(f"  {cost / spent['samples'] * 1e6:.0f} µs for each of {spent['samples']:.0f} samples,")
    print(f"  of which {spent['cut_stacks']:.0f} are cut; {spent['lost_samples']:.0f} were lost")
    print(f"  {memory_bytes / 1e6:.1f} MB at its peak, {map_bytes / 1e6:.1f} MB in BPF maps")
    print(f"  {before['own']:.2f} s of CPU to start and for its first {WARM_UP_SECONDS} s")


def measure_perf(folder, programs, seconds):
    """It unwinds afterwards, in `perf script`. The agent's figure includes unwinding."""
    perf, data = require("perf"), folder / "perf.data"
    flags = f"-q -N -e cpu-clock -F {FREQUENCY} --call-graph dwarf -D -1 --control fd:0,1".split()
    command = [perf, "record", *flags, "-o", data, "-p", ",".join(str(p.pid) for p in programs)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as record:
        record.stdin.write(b"enable\n")
        assert record.stdout.readline() == b"ack\n"
        before = cpu_seconds(record.pid)
        time.sleep(seconds)
        recording = (cpu_seconds(record.pid) - before) / seconds / CORES
        recording_bytes = peak_bytes(record.pid)
        record.send_signal(signal.SIGINT)
        record.wait()
    command = [perf, "script", "--no-inline", "-i", data]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as script:
        samples = script.stdout.read().count(b" cpu-clock")
        _, script.returncode, usage = os.wait4(script.pid, 0)
    assert script.returncode == 0 and samples, "perf recorded nothing"
    unwinding = (usage.ru_utime + usage.ru_stime) / seconds / CORES
    print(f"perf: {recording + unwinding:.3%} of the CPU, for {samples} samples")
    print(f"  {recording:.3%} and {recording_bytes / 1e6:.1f} MB to record")
    print(f"  {unwinding:.3%} and {usage.ru_maxrss * 1024 / 1e6:.1f} MB to unwind")


def throughput(cgroup):
    """Rounds of work a second, over about one second in which every core is busy."""
    names = [f"split-{language}" for language in LANGUAGES] * COPIES
    commands = [cgroup.command(workload(name), CORES / len(names)) for name in names]
    started = time.monotonic()
    programs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    rounds = sum(int(count) for program in programs for count in program.communicate()[0].split())
    return rounds / (time.monotonic() - started)


def measure_throughput(start_agent, cgroup, frequency, pairs):
    def watched():
        agent = start_agent(cgroup, "--frequency", frequency)
        rate = throughput(cgroup)
        assert agent.stop() == 0
        return rate

    ratios = [
        watched() / throughput(cgroup) if pair % 2 else 1 / throughput(cgroup) * watched()
        for pair in range(pairs)
    ]
    print(f"throughput at {frequency} Hz over that with no agent:", end=" ")
    print(f"median {statistics.median(ratios):.3f}, {min(ratios):.3f} to {max(ratios):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="of each profiler's measurement")
    parser.add_argument("--pairs", type=int, default=9, help="of runs for throughput, off and on")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:

        def launch(kind, *arguments):
            return stack.enter_context(contextlib.closing(kind(Path(name), *arguments))).start()

        def start_agent(cgroup, *flags):
            return launch(Agent, "--url", serve.url, "--cgroup", cgroup.path, *flags)

        serve = launch(Serve)
        with Cgroup() as cgroup:
            programs = start_mix(cgroup)
            measure_agent(start_agent(cgroup), serve, cgroup, options.seconds)
            measure_perf(Path(name), programs, options.seconds)
        with Cgroup() as cgroup:
            for frequency in [FREQUENCY, HIGH_FREQUENCY] if options.pairs else []:
                measure_throughput(start_agent, cgroup, frequency, options.pairs)


if __name__ == "__main__":
    main()
