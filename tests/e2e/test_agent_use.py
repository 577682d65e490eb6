"""The agent as a program: its modes, privileges and limits, and files that mean it harm."""

import os
import random
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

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
from harness.processes import wait_for
from harness.tools import clean_environment, executable, require

CUT = r"^\[cut\]"
DAC_READ_SEARCH, SYS_PTRACE, SYSLOG, BPF, CHECKPOINT_RESTORE = 2, 19, 34, 39, 40
# push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
CALLS_BACK = bytes.fromhex("554889e5ffd75dc3")


def run(*flags, under=()):
    command = [*under, executable("flarestack-agent"), *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment())


def without(*capabilities):
    return [require("setpriv"), "--bounding-set", ",".join(f"-{name}" for name in capabilities)]


def capabilities(status_path):
    permitted = int(re.search(r"CapPrm:\s+(\w+)", Path(status_path).read_text())[1], 16)
    return {bit for bit in range(64) if permitted >> bit & 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pid", "x"], "not a process ID"),
        (["--pid", "1", "--cgroup", "/"], "only one of"),
        (["--frequency", "0", "--", "true"], "--frequency must be between"),
        (["--max-stack-size", "1MiB", "--", "true"], "--max-stack-size must be between"),
        (["--memory-limit", "32MiB", "--", "true"], "at least 64 MiB"),
        (["--runtimes", "cobol", "--", "true"], '"cobol" is not one of'),
        (["--"], "a command must follow"),
        (["--pid", "4194305"], "there is no process"),
        (["--cgroup", "/no/such"], "is not a cgroup"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_mistakes_are_named(tmp_path, flags, message):
    done = run("--output", tmp_path / "out", *flags)
    assert done.returncode in (1, 2)
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_command_keeps_its_arguments_output_and_status(tmp_path):
    require_agent()
    script = (
        'echo "$@"; grep -E "^(Sig(Blk|Ign)|NoNewPrivs|THP)" /proc/self/status; ls /proc/self/fd'
    )
    command = ["sh", "-c", script + "; exit 7", "sh", "--", "--help"]
    alone = subprocess.run(command, capture_output=True, text=True)
    done = run("--output", tmp_path / "out", "--", *command)
    assert (done.returncode, done.stdout) == (7, alone.stdout)
    assert Recording(tmp_path / "out").profile.types == [("cpu", "nanoseconds")]


def test_a_command_that_cannot_run_spoils_no_file(tmp_path):
    require_agent()
    (tmp_path / "out").write_text("kept")
    done = run("--output", tmp_path / "out", "--", tmp_path / "missing")
    assert done.returncode == 127
    assert (tmp_path / "out").read_text() == "kept"

    done = run("--output", tmp_path / "no/folder", "--", "touch", tmp_path / "ran")
    assert "cannot write" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_sigterm_reaches_the_command_and_the_profile_is_written(tmp_path):
    agent = [require_agent(), "--output", tmp_path / "out", "--"]
    with waiting(*agent, workload("cases-plain"), "waiting", 1) as process:
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert Recording(tmp_path / "out").profile.duration_ns > 0


def test_a_duration_ends_it_and_leaves_the_process_alone(tmp_path):
    with waiting(workload("cases-plain"), "waiting", 1000) as process:
        process.stdin.close()
        agent = Attached(tmp_path, "--pid", process.pid, "--duration", "500ms")
        taken = agent.start().finish(interrupt=False)
        assert process.poll() is None
    assert taken.profile.duration_ns >= 0.5e9


def test_a_file_has_lines_inlining_and_build_ids_for_pprof(tmp_path):
    program = workload("split-c")
    taken = record(tmp_path, program, 0.2)
    assert taken.share("work;(heavy|light);burn;spin") > 0.8
    command = [require("go"), "tool", "pprof", "-symbolize=none", "-raw", taken.path]
    raw = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    notes = subprocess.run([require("readelf"), "-n", program], capture_output=True, text=True)
    assert re.search(r"Build ID: (\w+)", notes.stdout)[1] in raw
    assert re.search(r"heavy \S*tests/agent/split\.c:[1-9]", raw)


@pytest.mark.parametrize(
    ("dropped", "named"),
    [
        (["bpf", "sys_admin"], ["CAP_BPF", "the BPF programs"]),
        (["perfmon", "sys_admin"], ["CAP_PERFMON", "the BPF programs"]),
        (["sys_ptrace"], ["CAP_SYS_PTRACE"]),
        (["dac_read_search", "dac_override"], ["CAP_DAC_READ_SEARCH"]),
    ],
    ids=lambda names: names[0],
)
def test_check_names_what_is_missing_and_its_remedy(dropped, named):
    require_agent()
    done = run("--check", under=without(*dropped))
    assert done.returncode == 1
    for name in named:
        assert re.search(f"^MISSING +{name}.*: .", done.stdout, re.MULTILINE)
    assert "ok       CAP_SYSLOG" in done.stdout


def test_check_misses_the_kernels_types():
    require_agent()
    hide = 'mount -t tmpfs none /sys/kernel && exec "$@"'
    done = run("--check", under=[require("unshare"), "--mount", "sh", "-c", hide, "sh"])
    assert done.returncode == 1
    assert "CONFIG_DEBUG_INFO_BTF" in done.stdout


def test_a_server_drops_privileges_counts_and_keeps_to_its_memory(launch, serve):
    with Cgroup() as cgroup:
        flags = ["--url", serve.url, "--cgroup", cgroup.path, "--memory-limit", "64MiB"]
        agent = launch(Agent, *flags, "--frequency", 999, "--interval", "500ms")
        for thread in Path(f"/proc/{agent.pid}/task").iterdir():
            kept = capabilities(thread / "status") - {BPF}
            assert kept <= {DAC_READ_SEARCH, SYS_PTRACE, SYSLOG, CHECKPOINT_RESTORE}
        cases = workload("cases-plain")
        for case in [["deep", 0.2, 500], ["children", 0, 200, cases, "burn", 0.002]]:
            subprocess.run(cgroup.command(cases, *case), check=True)

        wait_for(
            lambda: agent.metric("flarestack_agent_processes") < 10, "processes to be forgotten"
        )
        assert agent.metric("flarestack_agent_cut_stacks_total", reason="stack_limit") > 50
        assert agent.metric("flarestack_agent_bpf_seconds_total") > 0
        samples = agent.metric("flarestack_agent_samples_total", kind="on_cpu")
        assert agent.stayed_within(64 << 20)
        assert agent.stop() == 0
    stacks = serve.client.stacks('{service_name=~".+"}')
    assert sum(stacks.values()) == samples * (10**9 // 999)
    assert any(stack.startswith("[cut];descend;") for stack in stacks)


def test_a_server_runs_a_command_and_ends_with_it(serve):
    require_agent()
    flags = ["--url", serve.url, "--listen", "127.0.0.1:0", "--frequency", 999]
    done = run(*flags, "--", "sh", "-c", '"$0" 0.2; exit 3', workload("split-c"))
    assert done.returncode == 3, done.stderr
    assert any("work;heavy;burn" in stack for stack in serve.client.stacks('{service_name=~".+"}'))


def test_samples_that_find_the_ring_full_are_counted(tmp_path):
    script = 'echo waiting; read -r x; exec "$0" deep 0.5 500'
    with waiting("sh", "-c", script, workload("cases-plain")) as process:
        agent = Attached(tmp_path, "--pid", process.pid, "--memory-limit", "64MiB").start()
        agent.signal(signal.SIGSTOP)
        process.stdin.close()
        process.wait()
        agent.signal(signal.SIGCONT)
        taken = agent.finish(interrupt=False)
    lost = int(re.search(r"(\d+) lost", taken.log)[1])
    assert lost > 500
    assert taken.samples + lost == pytest.approx(1000, rel=0.15)


def test_files_are_let_go_when_their_processes_have_ended(launch, serve, tmp_path):
    """So that their file system can be unmounted."""
    program = shutil.copy(workload("cases-plain"), tmp_path / "program")
    with Cgroup() as cgroup:
        agent = launch(Agent, "--url", serve.url, "--cgroup", cgroup.path, "--frequency", 1)

        def held():
            return any(os.path.realpath(fd) == str(program) for fd in descriptors.iterdir())

        descriptors = Path(f"/proc/{agent.pid}/fd")
        with subprocess.Popen(cgroup.command(program, "waiting", 0), stdin=subprocess.PIPE):
            wait_for(held, "the program to be opened")
        wait_for(lambda: not held(), "the program to be closed")


def _replace(path, kind, outside):
    path.unlink()
    if kind == "fifo":
        os.mkfifo(path)
    elif kind == "device":
        os.mknod(path, 0o20666, os.makedev(1, 5))  # /dev/zero
    elif kind == "link":
        path.symlink_to(outside)
    else:
        shutil.copy(outside, path)


@pytest.mark.parametrize("kind", ["fifo", "device", "link", "other-file"])
def test_a_mapped_path_that_became_something_else_is_not_read(tmp_path, kind):
    """Without those two capabilities, the path is the agent's only way to the file."""
    library = shutil.copy(workload("libfirst.so"), tmp_path / "library.so")
    with waiting(workload("cases-plain"), "libraries", 0.1, library) as process:
        _replace(library, kind, workload("libsecond.so"))
        under = without("checkpoint_restore", "sys_admin")
        agent = Attached(tmp_path, "--pid", process.pid, under=under).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.share(CUT + r";library\.so\+0x") > 0.8
    assert "for the reason no_file" in taken.log


@pytest.mark.parametrize("kind", ["file", "absolute", "relative", "fifo"])
def test_a_debug_file_is_looked_for_within_the_processes_root(tmp_path, kind):
    root, outside = tmp_path / "root", tmp_path / "program.debug"
    root.mkdir()
    objcopy = [require("objcopy"), workload("cases-static")]
    subprocess.run([*objcopy, "--only-keep-debug", outside], check=True)
    subprocess.run([*objcopy, "-S", f"--add-gnu-debuglink={outside}", root / "program"], check=True)
    inside = root / outside.name
    if kind == "file":
        shutil.copy(outside, inside)
    elif kind == "fifo":
        os.mkfifo(inside)
    else:
        inside.symlink_to(outside if kind == "absolute" else "../program.debug")
    with waiting(require("chroot"), root, "/program", "waiting", 0.1) as process:
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.share("main;.*burn" if kind == "file" else r"^program\+0x") > 0.8


def _damaged_files(folder):
    """Each holds CALLS_BACK at the offset that comes with it."""
    whole = workload("libfirst.so").read_bytes()
    text = 0x1000
    chance = random.Random(1)

    def changed(*edits):
        data = bytearray(whole)
        for offset, value in edits:
            data[offset : offset + len(value)] = value
        data[text : text + len(CALLS_BACK)] = CALLS_BACK
        return data

    huge = struct.pack("<Q", 1 << 62)
    program_headers = range(64, 64 + 56 * struct.unpack_from("<H", whole, 56)[0], 56)
    sections_at, section_count = struct.unpack_from("<Q12xH", whole, 40)
    sections = range(sections_at, sections_at + 64 * section_count, 64)
    contents = [
        changed((0, b"text")),
        changed()[: text + 64],
        changed((56, b"\xff\xff"), (60, b"\xff\xff")),
        changed(*[(at + 32, huge) for at in program_headers]),
        changed(*[(at + 32, huge) for at in sections]),
        changed(*[(at + 32, struct.pack("<Q", 1 << 36)) for at in sections]),
        changed((0x2000, chance.randbytes(0x400))),
        *[
            changed(*[(chance.randrange(len(whole)), chance.randbytes(1)) for _ in range(200)])
            for _ in range(5)
        ],
    ]
    for number, data in enumerate(contents):
        (folder / f"damaged-{number}").write_bytes(data)
    os.truncate(folder / "damaged-5", 1 << 40)
    return [folder / f"damaged-{number}" for number in range(len(contents))], text


def test_malformed_and_huge_files_cost_only_their_own_frames(tmp_path):
    files, offset = _damaged_files(tmp_path)
    script = f'for file; do "$0" file 0.02 "$file" {offset}; done; "$0" gap 0.1'
    flags = ["--memory-limit", "128MiB"]
    taken = record(tmp_path, "sh", "-c", script, workload("cases-plain"), *files, flags=flags)
    assert taken.time_ns("main;below_gap;burn") > 0.05e9
    assert taken.time_ns("(?<!below_gap);burn;") > 0.01e9 * len(files)


def test_a_file_that_is_truncated_while_it_is_read_does_no_harm(tmp_path):
    """Some of the processes that have it mapped die of that, but the agent must not."""
    library = shutil.copy(workload("libfirst.so"), tmp_path / "library.so")
    whole = library.read_bytes()
    script = 'echo waiting; read -r x; for i in $(seq 40); do "$@"; done; "$1" gap 0.1'
    command = [workload("cases-plain"), "libraries", 0.005, library]
    with waiting("sh", "-c", "ulimit -c 0; " + script, "sh", *command) as process:
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()

        def rewrite():
            os.truncate(library, random.choice([0, 100, 0x1000, 0x2010, 0x3000]))
            with library.open("r+b") as file:
                file.write(whole)
            return process.poll() is not None

        wait_for(rewrite, "the processes to end")
        taken = agent.finish(interrupt=False)
    assert taken.time_ns("main;below_gap;burn") > 0.05e9
