"""Go's own tools read our pprof export, and its compiler inlines by it."""

import gzip
import subprocess

import pytest

from harness import pprof, querier, tools, wire
from harness.client import time_range

# mix is too large for the compiler to inline without a profile. step is inlined anyway.
# The package imports nothing, or a build with a new profile would compile the runtime again.
PACKAGE = """package work

func mix(x uint64) uint64 {
MIXING
	return x
}

func step(x uint64) uint64 { return mix(x) + 1 }

//go:noinline
func Run(x uint64) uint64 {
	for range 1_000_000 {
		x = step(x)
	}
	return x
}
""".replace("MIXING", "\n".join(f"\tx = (x ^ x>>{n}) * 0x9e3779b97f4a7c15" for n in range(11, 31)))

PROGRAM = """package main

import (
	"hot/work"
	"os"
	"runtime/pprof"
	"syscall"
)

var sink uint64

func main() {
	pprof.StartCPUProfile(os.Stdout)
	var usage syscall.Rusage
	for usage.Utime.Nano() < 500_000_000 {
		sink = work.Run(sink)
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
	pprof.StopCPUProfile()
}
"""


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "main.go").write_text(PROGRAM)
    (folder / "work").mkdir()
    (folder / "work/work.go").write_text(PACKAGE)
    (folder / "go.mod").write_text("module hot\n\ngo 1.22\n")
    env = tools.clean_environment({"GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "0"})

    def run(*arguments):
        command = [tools.require("go"), *map(str, arguments)]
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return result

    return run


@pytest.fixture(scope="module")
def recorded(go, shared_serve):
    profile = go("run", ".").stdout
    shared_serve.client.push(profile, "hot").check()
    return profile


def export(client, keep_locations, aggregate_callees):
    span = time_range()
    pgo = wire.message({2: wire.message({1: keep_locations, 2: aggregate_callees})})
    request = wire.message({1: pprof.CPU, 2: "{}", 3: span["start"], 4: span["end"], 6: pgo})
    return client.rpc("SelectMergeProfile", request).check().body


def test_the_compiler_inlines_by_the_export(go, recorded, shared_serve, tmp_path):
    profile = tmp_path / "default.pgo"
    profile.write_bytes(gzip.compress(export(shared_serve.client, 5, True)))

    def inlined(pgo):
        built = go("build", f"-pgo={pgo}", "-gcflags=-m", "./work")
        return b"inlining call to mix" in built.stderr

    assert not inlined("off")
    assert inlined(profile)
    shared_serve.cli("pgo", "--service", "hot", "--out", tmp_path / "own.pgo")
    assert inlined(tmp_path / "own.pgo")


def test_pprof_sees_the_same_lines_and_inlining(go, recorded, shared_serve, tmp_path):
    def report(data):
        (tmp_path / "profile").write_bytes(data)
        options = ["-top", "-lines", "-nodefraction=0", "-unit=ns", "-symbolize=none"]
        text = go("tool", "pprof", *options, tmp_path / "profile").stdout.decode()
        rows = map(str.split, text.split("cum%\n")[1].splitlines())
        return sorted((*row[5:], row[0], row[3]) for row in rows)

    expected = report(recorded)
    assert any(row[0] == "hot/work.step" and "(inline)" in row for row in expected)
    assert report(shared_serve.client.export()) == expected
    own = shared_serve.client.get("/flarestack/v1/export", service="hot").check()
    assert report(own.body) == expected


def test_stacks_are_cut_from_the_leaf(recorded, shared_serve):
    def samples(**selector):
        fields = {"profileTypeID": pprof.CPU, "labelSelector": "{}", "stackTraceSelector": selector}
        return querier.pprof_samples(shared_serve.client.query("SelectMergeProfile", **fields))

    whole = samples()
    cut = samples(goPgo={"keepLocations": 2, "aggregateCallees": True}, callSite=[{"name": "no"}])
    assert sum(cut.values()) == sum(whole.values())
    leaf, caller = max(cut, key=cut.get)
    assert [(name, line, start) for name, _, line, start in leaf] == [("hot/work.mix", 0, 3)]
    assert [(name, line, start) for name, _, line, start in caller] == [
        ("hot/work.step", 27, 27),
        ("hot/work.Run", 32, 30),
    ]
