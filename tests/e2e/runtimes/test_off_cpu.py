"""Off-CPU profiles of tests/runtimes/off_cpu/waits.c, which times its own waits. A busy machine
makes them longer for both."""

import re
import subprocess
import time

import pytest

from harness.agent import (
    Agent,
    Attached,
    Cgroup,
    Recording,
    record,
    require_agent,
    waiting,
    workload,
)
from harness.runtimes import CUT
from harness.tools import clean_environment, require

TYPE = "off_cpu:off_cpu:nanoseconds::"
KERNEL = {
    "long_sleep": r"\w*nanosleep",
    "short_sleep": r"\w*nanosleep",
    "take_lock": r"\w*futex\w*",
    "read_pipe": r"\w*pipe_read",
}


def beside(taken):
    return Recording(str(taken.path).replace(".pb.gz", ".off-cpu.pb.gz"))


def waited(folder, *command, flags=()):
    taken = record(folder, *command, flags=["--off-cpu", *flags], frequency=19)
    off_cpu = beside(taken)
    off_cpu.stdout = taken.stdout
    return off_cpu


def check_durations(stacks, report):
    for name, own_ns in map(str.split, report.splitlines()):
        stack = rf"^_start;.*;main;(\w+;)?{name};.*;{KERNEL.get(name, '.*')};.*__schedule$"
        found_ns = sum(value for text, value in stacks.items() if re.search(stack, text))
        print(f"{name}: {found_ns / int(own_ns):.3f} of {int(own_ns) / 1e6:.0f} ms")
        assert found_ns == pytest.approx(int(own_ns), rel=0.05), stacks


def test_sleeps_and_lock_waits_show_their_durations(tmp_path):
    taken = waited(tmp_path, workload("waits"), "known")
    assert taken.profile.types == [("off_cpu", "nanoseconds")]
    assert len(taken.stdout.splitlines()) == len(KERNEL)
    check_durations(taken.stacks, taken.stdout)
    assert taken.share(CUT) < 0.01


@pytest.mark.matrix
def test_blocks_below_the_threshold_add_up_to_their_durations(tmp_path):
    """About 4,000 samples of the briefer kind give a standard error of 1.5%."""
    taken = waited(tmp_path, workload("waits"), "brief", 60000, flags=["--off-cpu-threshold=2ms"])
    check_durations(taken.stacks, taken.stdout)


def test_a_brief_block_counts_as_the_threshold_or_not_at_all(tmp_path):
    flags = ["--off-cpu-threshold=2ms"]
    taken = waited(tmp_path, workload("waits"), "brief", 1500, flags=flags)
    assert all(sample.values[0] >= 2e6 for sample in taken.profile.samples)
    own_ns = sum(int(line.split()[1]) for line in taken.stdout.splitlines())
    assert taken.time_ns("sleep_[13]00us") == pytest.approx(own_ns, rel=0.25)


def test_waiting_for_a_cpu_is_not_blocking(tmp_path):
    crowd = '"$0" busy 0.2 & "$0" busy 0.2; wait'
    cpu = re.search(r"Cpus_allowed_list:\s+(\d+)", open("/proc/self/status").read())[1]
    taken = waited(tmp_path, require("taskset"), "-c", cpu, "sh", "-c", crowd, workload("waits"))
    assert taken.time_ns("wait4|sigsuspend") > 0.2e9
    assert taken.time_ns(";main;work") == 0


def test_it_is_off_by_default(tmp_path):
    record(tmp_path, "sleep", 0.1)
    assert not list(tmp_path.glob("*.off-cpu.pb.gz"))


def test_the_server_gets_the_targets_waits_and_no_others(launch, serve):
    script = 'echo waiting; read -r line; "$0" known; echo; exec sleep 600'
    with (
        waiting("sh", "-c", script, workload("waits")) as process,
        subprocess.Popen([workload("waits"), "brief", "100000000"]) as other,
    ):
        try:
            agent = launch(Agent, "--url", serve.url, "--off-cpu", "--pid", process.pid)
            process.stdin.close()
            report = b"".join(iter(process.stdout.readline, b"\n")).decode()
            agent.stop()
        finally:
            other.kill()
    stacks = serve.client.stacks('{service_name=~".+"}', TYPE)
    check_durations(stacks, report)
    assert not any("sleep_100us" in stack for stack in stacks)


def test_a_thread_that_has_left_the_target_is_not_sampled(tmp_path):
    with Cgroup() as target, Cgroup() as other:
        command = target.command("sh", "-c", "echo waiting; read -r line; sleep 0.2; exec cat")
        with waiting(*command) as process:
            agent = Attached(tmp_path, "--cgroup", target.path, "--off-cpu", frequency=19).start()
            process.stdin.write(b"\nechoed\n")
            process.stdin.flush()
            assert process.stdout.readline() == b"echoed\n"
            (other.path / "cgroup.procs").write_text(str(process.pid))
            time.sleep(0.2)
            process.stdin.close()
            process.wait()
            off_cpu = beside(agent.finish())
    assert off_cpu.only(executable="sleep").total_ns > 0.19e9
    assert off_cpu.only(executable="cat").time_ns("pipe_read") == 0


def test_a_threshold_out_of_range_is_refused(tmp_path):
    flags = ["--output", tmp_path / "x.pb.gz", "--off-cpu", "--off-cpu-threshold=0", "--", "true"]
    done = subprocess.run(
        [require_agent(), *flags], env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode != 0 and "--off-cpu-threshold must be between" in done.stderr
