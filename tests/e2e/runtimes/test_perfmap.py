"""Perf maps and jitdumps: the programs are in tests/runtimes/perfmap.

Each program has a /tmp of its own and is PID 1, as in a container."""

import os
import re
import shutil
from collections import Counter

import pytest

from harness.agent import Attached, record, waiting, workload
from harness.runtimes import CUT, PROGRAMS, check_split, frames
from harness.tools import require

ONLY = ["--runtimes", "perfmap"]


@pytest.fixture
def private(tmp_path):
    """The folder that is the program's /tmp, and in which it starts."""
    shutil.copytree(PROGRAMS / "perfmap", tmp_path / "tmp")
    shutil.copy(workload("compiler"), tmp_path / "tmp")
    return tmp_path / "tmp"


def contained(private, *command):
    script = 'mount --bind "$0" /tmp && cd /tmp && exec "$@"'
    unshare = [require("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return [*unshare, "sh", "-c", script, private, *command]


@pytest.mark.parametrize("mode", ["map", "dump", "rewrite"])
def test_replaced_code_never_gets_its_successors_name(tmp_path, private, mode):
    taken = record(tmp_path, *contained(private, "./compiler", mode, 0.8))
    pairs = {pair for stack in taken.stacks for pair in re.findall(r"via_(\d);made_(\d)", stack)}
    assert pairs == {("0", "0"), ("1", "1"), ("2", "2")}
    assert taken.share(CUT) < 0.05
    if mode == "dump":
        places = Counter()
        for stack, value in frames(taken).items():
            places[stack[-1][:3]] += value
        assert all(places[f"made_{n}", "made.src", 20 + n] > 0.1e9 for n in range(3)), places


def plant(kind, path, line):
    other = path.with_name("other")
    if kind == "fifo":
        os.mkfifo(path)
    elif kind == "device":
        path.symlink_to("/dev/zero")
    elif kind == "link out":  # From the agent's root, it leads to the file.
        other.write_text(line)
        path.symlink_to(other)
    elif kind == "huge":
        with path.open("w") as file:
            file.write(line)
            file.truncate(1 << 40)
    elif kind == "among junk":
        path.write_bytes(b"\xff\0 1 2\nzz 1 a\n1 ffffffffffffffff b\n" + b"7" * 9000 + b"\n")
        with path.open("a") as file:
            file.write(line + "unfinished")
    else:
        path.write_text(line)
    if kind == "another user's":
        os.chown(path, 65534, 65534)


@pytest.mark.parametrize(
    "kind", ["plain", "among junk", "fifo", "device", "link out", "huge", "another user's"]
)
def test_files_that_a_process_controls(tmp_path, private, kind):
    with waiting(*contained(private, "./compiler", "silent", 0.2)) as process:
        plant(
            kind, private / "perf-1.map", f"{process.stdout.readline().decode()[:-1]} b planted\n"
        )
        agent = Attached(tmp_path, "--pid", process.pid, *ONLY).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.share(r"main;via_\d;") > 0.8
    assert (taken.time_ns("planted") > 0) == (kind in ("plain", "among junk"))


def test_the_map_of_an_earlier_process_with_that_pid_is_not_used(tmp_path, private):
    command = contained(private, require("setarch"), "-R", "./compiler")
    first = record(tmp_path, *command, "map", 0.2)
    assert first.time_ns("made_") > 0 and (private / "perf-1.map").exists()
    second = record(tmp_path, *command, "silent", 0.2)
    assert second.time_ns("made_") == 0 < second.time_ns(r"\[generated code\]")


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_through_its_files(tmp_path, private, flag):
    node = [require("node"), flag, "--no-turbo-inlining", "--interpreted-frames-native-stack"]
    command = contained(private, *node, "split.js", 1.6)
    taken = record(tmp_path, *command, flags=ONLY, frequency=2999)
    check_split(
        taken, r"node::Start.*\Wrun [^;]*;[^;]*\Wheavy ", r"node::Start.*\Wrun [^;]*;[^;]*\Wlight "
    )
