"""Versions of language runtimes, and the checks that they share.

    @pytest.mark.parametrize("version", versions("cpython"))
    def test_the_split(tmp_path, version):
        python = installed("cpython", version) / "bin/python3"
        taken = record(tmp_path, python, PROGRAMS / "cpython/split.py", 3.2, frequency=999)
        check_split(taken, ";main;heavy;spin", ";main;light;spin")

`make test` leaves out what is marked `matrix`, as versions() marks all but a list's `test` lines.
"""

import gzip
import re
from collections import Counter
from typing import NamedTuple

import pytest

from harness import wire
from harness.tools import ROOT, TOOLS_DIR

LISTS = ROOT / "scripts/runtimes"
PROGRAMS = ROOT / "tests/runtimes"
CUT = r"^\[cut\]"


def listed(runtime):
    """{name: use}, as scripts/install-runtimes describes them."""
    lines = (LISTS / f"{runtime}.txt").read_text().splitlines()
    return {line.split()[1]: line.split()[0] for line in lines if line and line[0] != "#"}


def versions(runtime):
    """The names of those that work, as parameters of a test."""
    marks = {"test": [], "matrix": [pytest.mark.matrix]}
    uses = listed(runtime).items()
    return [pytest.param(name, marks=marks[use]) for name, use in uses if use in marks]


def installed(runtime, name=None):
    """The folder above its bin/. With no name, the first that `make test` runs."""
    name = name or next(name for name, use in listed(runtime).items() if use == "test")
    assert name in listed(runtime)
    folder = TOOLS_DIR / "runtimes" / runtime / name
    if not folder.is_symlink() and not folder.with_name(f"{name}.installed").exists():
        pytest.skip(f"{folder} is missing: `make test-runtimes` installs it")
    return folder


def check_split(taken, heavy, light, samples=3000):
    """`heavy` and `light` are patterns that spell out the real callers of the two functions."""
    heavy_ns, light_ns = taken.time_ns(heavy), taken.time_ns(light)
    count = (heavy_ns + light_ns) // taken.profile.period
    assert count >= samples, taken
    split, complete = heavy_ns / (heavy_ns + light_ns), 1 - taken.share(CUT)
    print(f"split: {split:.1%} of {count} samples; {complete:.1%} of all stacks are complete")
    assert abs(split - 0.75) <= 0.03, taken
    assert complete >= 0.95, taken


def self_shares(stacks, is_wanted=lambda name: True):
    """Each function's share of {"root;...;leaf": value}, as the innermost frame that is wanted.
    Stacks with no such frame are left out."""
    sums = Counter()
    for stack, value in stacks.items():
        if wanted := [name for name in stack.split(";") if is_wanted(name)]:
            sums[wanted[-1]] += value
    return Counter({name: value / sums.total() for name, value in sums.items()})


def check_hottest(ours, theirs):
    """Takes two results of self_shares(). The ten hottest of each agree within three points."""
    assert len(ours) >= 10 and len(theirs) >= 10
    names = dict(theirs.most_common(10)) | dict(ours.most_common(10))
    table = "\n".join(f"{ours[name]:6.1%} {theirs[name]:6.1%} {name}" for name in names)
    worst = max(abs(ours[name] - theirs[name]) for name in names)
    print(f"  ours theirs\n{table}\nhottest: the largest difference is {100 * worst:.1f} points")
    assert worst <= 0.03, table


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    start_line: int


def frames(taken):
    """{(root, ..., leaf): nanoseconds} of a Recording, with each frame's place in its source."""
    top = wire.parse(gzip.decompress(taken.path.read_bytes()))
    strings = [text.decode(errors="replace") for text in top[6]]
    functions = {wire.last(fields, 1): fields for fields in map(wire.parse, top[5])}

    def frame(line):
        function = functions[wire.last(line, 1)]
        name, file = strings[wire.last(function, 2)], strings[wire.last(function, 4)]
        return Frame(name, file, wire.last(line, 2), wire.last(function, 5))

    locations = {
        wire.last(location, 1): [frame(wire.parse(line)) for line in location[4]]
        or [Frame(hex(wire.last(location, 3) % 2**64), "", 0, 0)]
        for location in map(wire.parse, top[4])
    }
    stacks = Counter()
    for sample in map(wire.parse, top[2]):
        leaf_first = [frame for i in wire.integers(sample[1]) for frame in locations[i]]
        stacks[tuple(reversed(leaf_first))] += wire.integers(sample[2])[0]
    return stacks


def line_of(path, pattern):
    """The number of the one line of a program in which the regular expression is found."""
    lines = enumerate(path.read_text().splitlines(), 1)
    [number] = [number for number, line in lines if re.search(pattern, line)]
    return number
