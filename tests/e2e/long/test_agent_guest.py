"""Whole-host profiling, in QEMU on Debian's kernels. `make test-agent-guest` runs it.

The guest is emulated and has no network or disk, so it takes no privileges. Its clock counts
instructions, so a busy machine makes it miss no ticks."""

import json
import re
import shutil
import subprocess
import tarfile

import pytest

from harness.agent import Recording, workload
from harness.tools import ROOT, TOOLS_DIR, executable, require

WORKLOADS = """split-c split-c++ split-go cases-plain cases-static cases-debug-frame libfirst.so
               toy-agent"""
MAIN = r"^_start;__libc_start_main\w*;[^;]+;main;"
BOOT_SECONDS = 1500

pytestmark = pytest.mark.timeout(BOOT_SECONDS + 300)


def add_program(root, program, folder="bin"):
    """With the libraries that it needs."""
    (root / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(program, root / folder)
    needed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    for library in re.findall(r"(/\S+) \(0x", needed):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def make_initramfs(folder, kernel):
    root = folder / "root"
    for name in ["proc", "sys", "dev"]:
        (root / name).mkdir(parents=True)
    for program in [require("busybox"), *map(workload, WORKLOADS.split())]:
        add_program(root, program)
    add_program(root, require("setpriv"), "usr/bin")
    for name in ["flarestack", "flarestack-agent"]:
        add_program(root, executable(name))
    for name in ["flarestack", "flarestack-agent", "toy-agent"]:
        subprocess.run([require("strip"), "--strip-debug", root / "bin" / name], check=True)
    (root / "bin/sh").symlink_to("busybox")
    shutil.copy(kernel / "overlay.ko", root)
    shutil.copy(ROOT / "tests/agent/guest-init", root / "init")
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    command = [require("cpio"), "--quiet", "-o", "-H", "newc", "-O", folder / "initramfs"]
    subprocess.run(command, input=names, text=True, cwd=root, check=True)
    return folder / "initramfs"


@pytest.fixture(scope="module", params=["5.10", "6.1"])
def guest(request, tmp_path_factory):
    """The folder of results from one boot."""
    kernel = TOOLS_DIR / "kernels" / request.param
    if not (kernel / "vmlinuz").exists():
        pytest.skip(f"{kernel} is missing: `make test-agent-guest` installs it")
    folder = tmp_path_factory.mktemp("guest")
    command = [
        require("qemu-system-x86_64", "`make test-agent-guest` installs it"),
        *("-accel", "tcg", "-icount", "shift=2,sleep=off", "-smp", "1", "-m", "1024"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", kernel / "vmlinuz", "-initrd", make_initramfs(folder, kernel)),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"),
        *("-serial", f"file:{folder}/console", "-serial", f"file:{folder}/out.tar.gz"),
    ]
    subprocess.run(command, check=True, timeout=BOOT_SECONDS, stdin=subprocess.DEVNULL)
    print((folder / "console").read_text(errors="replace"))
    (folder / "out").mkdir()
    with tarfile.open(folder / "out.tar.gz") as results:
        for member in filter(tarfile.TarInfo.isfile, results):
            name = member.name.rpartition("/")[2]
            (folder / "out" / name).write_bytes(results.extractfile(member).read())
    release = (folder / "out/release").read_text()
    assert release.startswith(request.param + ".")
    print("Linux", release, *(log.read_text() for log in (folder / "out").glob("*.log")))
    return folder / "out"


@pytest.fixture(scope="module")
def host(guest):
    return Recording(guest / "host.pb.gz")


def test_the_kernel_accepts_every_program(guest):
    assert (guest / "check.status").read_text() == "0\n"
    assert not re.search("^(warning|MISSING)", (guest / "check.log").read_text(), re.MULTILINE)


def test_a_runtime_captures_frames_for_both_kinds_of_sample(guest):
    for name in ["toy.pb.gz", "toy.off-cpu.pb.gz"]:
        assert Recording(guest / name).time_ns(";outer;toy_builtin;inner;toy_leaf;") > 0


def test_a_sleep_shows_its_duration_off_the_cpu(guest):
    waited = Recording(guest / "waits.off-cpu.pb.gz")
    assert waited.time_ns("do_nanosleep;.*__schedule$") == pytest.approx(1e9, rel=0.05), waited
    assert "switched off" not in (guest / "waits.log").read_text()


def test_only_reading_is_left_of_roots_capabilities(guest):
    permitted = int(re.search(r"CapPrm:\s+(\w+)", (guest / "capabilities").read_text())[1], 16)
    dac_read_search, sys_ptrace, syslog, bpf, checkpoint_restore = 2, 19, 34, 39, 40
    kept = {bit for bit in range(64) if permitted >> bit & 1}
    assert kept - {bpf} == {dac_read_search, sys_ptrace, syslog, checkpoint_restore}


def test_the_split_shows(host):
    """Its 600 samples give less precision than the 3,000 of test_agent_stacks.py."""
    program = host.only(executable="split-c")
    heavy, light = program.time_ns("work;heavy;burn"), program.time_ns("work;light;burn")
    print(f"{heavy / (heavy + light):.1%} heavy; {host.share(r'^.cut]'):.2%} of all are cut")
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.08)
    assert program.share(r"^\[cut\]") <= 0.01


def test_total_time_is_the_kernels(guest, host):
    counted_ns = sum(host.only(executable=name).total_ns for name in ["split-c", "split-go"])
    usage_ns = int(re.search(r"usage_usec (\d+)", (guest / "cpu.stat").read_text())[1]) * 1000
    print(f"{counted_ns / usage_ns:.3f} of the kernel's figure")
    assert counted_ns == pytest.approx(usage_ns, rel=0.1)


@pytest.mark.parametrize(
    "expected",
    [
        r"^runtime\.goexit;.*main\.heavy;main\.burn",
        MAIN + "in_libraries;run;first",
        MAIN + r"in_kernel;.*read;entry_SYSCALL\w+;.*vfs_read",
        MAIN + ".*in_handler;.*;handler;burn;",
    ],
    ids=["go", "deleted", "kernel", "alternate-stack"],
)
def test_every_process_is_seen(host, expected):
    assert host.time_ns(expected) > 0.2e9, host


@pytest.mark.parametrize("name", ["cases-debug-frame", "contained"], ids=["brief", "contained"])
def test_brief_and_contained_processes_unwind(host, name):
    assert host.only(executable=name).time_ns(MAIN + "burn") > 0.2e9, host


def test_an_unprivileged_user_with_capabilities_sends_profiles(guest):
    names = json.loads((guest / "stored.json").read_text())["flamegraph"]["names"]
    assert {"shop::Heavy::run", "shop::Light::run", "_start"} <= set(names)
    metrics = (guest / "metrics").read_text()
    assert re.search(
        r'^flarestack_agent_samples_total\{kind="on_cpu"\} \d{3}', metrics, re.MULTILINE
    )
