"""Node.js under the agent."""

import functools
import gzip
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import wire
from harness.agent import Agent, Attached, record, waiting
from harness.processes import wait_for
from harness.runtimes import (
    CUT,
    PROGRAMS,
    Frame,
    check_hottest,
    check_split,
    frames,
    installed,
    line_of,
    self_shares,
    versions,
)
from harness.tools import ROOT, require

HERE = PROGRAMS / "v8"
SPLIT = HERE / "split.js"
CALLERS = r"^_start;.*;node::Start;.*;\(anonymous split\.js:1\);main;repeat;round;both;"
UNKNOWN = r"\[javascript\]"

every_version = pytest.mark.parametrize("version", versions("v8"))


def contained(script, *arguments):
    """Runs it in mount and PID namespaces of its own."""
    return [require("unshare"), "--mount", "--pid", "--fork", "sh", "-ec", script, *arguments]


def node(version=None):
    """The command. A release of Debian has its /usr in place of this machine's."""
    folder = installed("v8", version)
    if (folder / "usr").exists():
        return contained('mount --bind "$0" /usr; exec /usr/bin/node "$@"', folder / "usr")
    return [folder / "bin/node"]


def evaluate(command, expression):
    words = [*map(str, command), "-p", expression]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()


@functools.cache
def typescript():
    """The compiler that the UI is checked with."""
    found = subprocess.check_output([ROOT / "scripts/ui-packages", "folder"], text=True)
    return f"{found.strip()}/node_modules/typescript"


def busy_command(folder):
    return [*node(), HERE / "compile.js", typescript(), "Infinity"]


def physical_frames(taken):
    """As frames(), but each item of a stack is a function with those that are inlined into it."""
    top = wire.parse(gzip.decompress(taken.path.read_bytes()))
    functions = {
        wire.last(f, 1): Frame(
            *(top[6][wire.last(f, i)].decode() for i in (2, 4)), 0, wire.last(f, 5)
        )
        for f in map(wire.parse, top[5])
    }
    locations = {
        wire.last(location, 1): tuple(
            functions[wire.last(wire.parse(line), 1)] for line in reversed(location[4])
        )
        for location in map(wire.parse, top[4])
    }
    stacks = Counter()
    for sample in map(wire.parse, top[2]):
        stack = tuple(locations[i] for i in reversed(wire.integers(sample[1])))
        stacks[stack] += wire.integers(sample[2])[0]
    return stacks


def inlined_together(taken):
    chains = {chain for stack in physical_frames(taken) for chain in stack}
    return {";".join(frame.function for frame in chain) for chain in chains}


def check_whole(taken):
    whole = 1 - taken.share(f"{CUT}|{UNKNOWN}")
    print(f"{whole:.1%} of the stacks are complete and named")
    assert whole >= 0.95, taken


def check_places(taken):
    """Nearly every sample in spin() has all its callers, each with its file and both its lines."""
    for name in ["heavy", "light"]:
        calls = [("round", "in round"), ("both", f"calls {name}"), (name, f"in {name}")]
        expected = [
            (function, str(SPLIT), line_of(SPLIT, mark), line_of(SPLIT, f"^function {function}"))
            for function, mark in [*calls, ("spin", "in spin")]
        ]
        right_ns = 0
        for stack, value in frames(taken).items():
            right_ns += value * ([f for f in stack if f.file == str(SPLIT)][-4:] == expected)
        assert right_ns > 0.9 * taken.time_ns(f";round;both;{name};spin") > 0, taken
    assert taken.time_ns(";round;both;(heavy|light);spin") > 0.9 * taken.time_ns(";round"), taken


@every_version
def test_the_split_shows_through_inlined_functions(tmp_path, version):
    taken = record(tmp_path, *node(version), SPLIT, 2.4)
    check_split(taken, CALLERS + "heavy;spin", CALLERS + "light;spin")
    check_whole(taken)
    check_places(taken)
    for name in ["heavy", "light"]:
        assert any(f"both;{name};spin" in chain for chain in inlined_together(taken))


TIERS = {
    "interpreted": (["--no-sparkplug", "--no-maglev", "--no-turbofan"], r"Builtins_\w+Handler"),
    "baseline": (["--always-sparkplug", "--no-maglev", "--no-turbofan"], r"Builtins_\w+_Baseline"),
    "maglev": (["--no-turbofan"], None),
}


def tiers():
    for version in versions("v8"):
        [name] = version.values
        has_maglev = name.startswith(("22.3.", "24"))
        for tier in TIERS.keys() - (set() if has_maglev else {"maglev"}):
            yield pytest.param(name, tier, marks=version.marks, id=f"{name}-{tier}")


@pytest.mark.parametrize(("version", "tier"), sorted(tiers(), key=lambda case: case.id))
def test_each_tier_has_functions_files_and_lines(tmp_path, version, tier):
    flags, builtin = TIERS[tier]
    taken = record(tmp_path, *node(version), *flags, SPLIT, 0.4)
    check_whole(taken)
    check_places(taken)
    if not builtin:
        assert any("both;heavy" in chain for chain in inlined_together(taken))
    elif "debian" not in version:  # Stripped.
        assert taken.time_ns(f";spin;{builtin}") > 0, taken


@every_version
def test_each_kind_of_stack_is_read(tmp_path, version):
    program = HERE / "kinds.js"
    taken = record(tmp_path, *node(version), "--expose-gc", program, 0.12)
    check_whole(taken)
    main = r"^_start;.*;main;repeat;"
    for name, expected in {
        "hashes": main + "hashes;pbkdf2Sync;.*PKCS5_PBKDF2_HMAC",
        "powers": main + "powers(;|$)",
        "sorts": main + "sorts;sort;compare;spin",
        "reenters": main + r"reenters;runInContext;.*v8::Script::Run;.*reentered\.js:41\);spin",
        "matches": main + r"matches;.*\[regexp\]",
        "assembles": main + r"assembles;.*\[wasm\]",
        "names.inferred": main
        + rf"names.inferred;(forEach;)?\(anonymous kinds.js:{line_of(program, '// anonymous')}\);"
        + "größe𝛑;Shape;spin",
        "descends": main + "descends;(descend;){301}spin",
        "ends": main + "ends;spin",
        "collects": main + "collects;.*Heap::CollectGarbage",
        "awaits": r"^_start;.*;awaits;\(anonymous kinds.js:\d+\);repeat;spin",
        "works": r"^(?!\[cut).*Worker::Run;.*;repeat;works;spin",
    }.items():
        assert taken.time_ns(expected) > 0.7 * taken.time_ns(f";{name}(;|$)") > 0, (name, taken)

    places = Counter()
    for stack, value in frames(taken).items():
        places.update({frame[:3]: value for frame in stack[:-1]})
    assert places["(anonymous reentered.js:41)", "reentered.js", 41] > 0
    assert places["ends", "ends.js", 5] > 0.7 * taken.time_ns(";ends;spin")
    module = HERE / "module.mjs"
    assert places["awaits", module.as_uri(), line_of(module, "after await")] > 0
    assert any(file == "node:internal/crypto/pbkdf2" for _, file, _ in places)


@every_version
def test_moved_and_collected_code_never_gets_another_name(tmp_path, version):
    flags = ["--allow-natives-syntax", "--expose-gc", "--no-compilation-cache"]
    flags += ["--compact-on-every-full-gc", "--no-concurrent-recompilation"]
    with waiting(*node(version), *flags, HERE / "churn.js", 2.5) as process:
        agent = Attached(tmp_path, "--pid", process.pid, frequency=999).start()
        process.stdin.close()
        # The agent is held up, so that what it goes to read has often been replaced.
        while process.poll() is None:
            for number in [signal.SIGCONT, signal.SIGSTOP]:
                agent.signal(number)
                time.sleep(0.1)
        agent.signal(signal.SIGCONT)
        taken = agent.finish(interrupt=False)

    counts = Counter()
    for stack, value in frames(taken).items():
        witness = next((f for f in stack if f.function.startswith("witness_")), None)
        if not witness:
            continue
        numbers = set()
        for frame in stack[stack.index(witness) + 1 :]:
            if named := re.fullmatch(r"(inner|outer|holder\.inferred)_(\d+)", frame.function):
                assert frame.file == f"script_{named[2]}.js", stack
                assert frame.start_line in (0, {"inner": 2, "outer": 7}.get(named[1], 11)), stack
                assert witness.function == f"witness_{int(named[2]) % 64}", stack
                numbers.add(named[2])
            else:
                assert not frame.file.endswith(".js"), frame
        assert len(numbers) <= 1, stack
        counts["named" if numbers else "gone"] += value // taken.profile.period
    print(counts)
    assert counts["named"] >= 50
    assert taken.share(CUT) <= 0.05, taken


COPY = """
    mount -t tmpfs none "$0" && mkdir "$0/bin" "$0/lib"
    cp "$1/bin/node" "$0/bin" && cp -s "$1"/lib/*.so* "$0/lib"
    rm "$0"/lib/libnode.so.* && cp "$2"/libnode.so.* "$0/lib"
    shift 2 && exec "$0/bin/node" "$@"
"""


def with_changed_library(folder, change):
    """The command for a Node.js that exists only in a container, with a libnode of its own."""
    [library] = (installed("v8") / "lib").glob("libnode.so.*")
    change(shutil.copy(library, folder))
    (folder / "mount").mkdir()
    return contained(COPY, folder / "mount", installed("v8"), folder)


def test_a_stripped_library_is_read_in_a_running_container(tmp_path):
    command = with_changed_library(
        tmp_path, lambda library: subprocess.run([require("strip"), library], check=True)
    )
    with waiting(*command, *TIERS["baseline"][0], SPLIT, 0.5) as process:
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    check_places(taken)
    assert taken.share(CUT) <= 0.05, taken


def check_refused(folder, launch, command, reason):
    twice = ["sh", "-c", 'echo waiting; read -r line; unset WAIT; "$@"; "$@"; exec sleep 600', "-"]
    with waiting(*twice, *command, SPLIT, 0.2) as process:
        server = launch(Agent, "--pid", process.pid, "--frequency", 199, "--interval", "1h")
        agent = Attached(folder, "--pid", process.pid).start()
        process.stdin.close()
        wait_for(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
        taken = agent.finish()
        metric = "flarestack_agent_runtime_unsupported_total"
        wait_for(lambda: server.metric(metric, runtime="v8") == 2, "both to be counted")
    [line] = re.findall("shows native frames in place of v8 ones: (.*)", taken.log)
    assert reason in line
    assert taken.time_ns("^_start;.*;node::Start;") > 0
    assert not taken.time_ns(f"{UNKNOWN}|;spin|;repeat")


def test_another_build_shows_native_frames(tmp_path, launch):
    def claim_compressed_pointers(library):
        symbols = subprocess.check_output([require("nm"), "-D", library], text=True)
        address = int(re.search(r"(\w+) D v8dbg_TaggedSize\n", symbols)[1], 16)
        sections = subprocess.check_output([require("readelf"), "-SW", library], text=True)
        start, offset = re.search(r" \.data +\w+ +(\w+) (\w+)", sections).groups()
        with open(library, "r+b") as file:
            file.seek(address - int(start, 16) + int(offset, 16))
            file.write(b"\4")

    command = with_changed_library(tmp_path, claim_compressed_pointers)
    check_refused(tmp_path, launch, command, "v8dbg_TaggedSize is 4")


def test_in_a_python_process_it_is_left_out_with_a_line(tmp_path):
    [library] = (installed("v8") / "lib").glob("libnode.so.*")
    python = [sys.executable, PROGRAMS / "cpython/cases.py"]
    python = ["env", f"LD_LIBRARY_PATH={library.parent}", *python]  # For its newer OpenSSL.
    taken = record(tmp_path, *python, "beside", 0.3, library, frequency=499)
    assert taken.log.count("in place of v8 ones: it also runs cpython") == 1
    assert taken.time_ns(";beside;split;.*;spin") > 0.4e9


@pytest.mark.matrix
def test_an_unknown_version_shows_native_frames(tmp_path, launch):
    check_refused(tmp_path, launch, node("26.10.0"), "is unknown")


@pytest.mark.matrix
def test_this_machines_own_node(tmp_path, launch):
    """The builds of nodejs.org and NodeSource are static, unlike those in the list."""
    command = [require("node")]
    print(evaluate(command, "[process.version, process.config.variables.node_shared]"))
    if evaluate(command, "parseInt(process.versions.node)") not in ["20", "22", "24"]:
        check_refused(tmp_path, launch, command, "is unknown")
    else:
        taken = record(tmp_path, *command, SPLIT, 2.4)
        check_split(taken, CALLERS + "heavy;spin", CALLERS + "light;spin")
        check_places(taken)


def library_name(function, file, line):
    anonymous = not function or function.startswith("(anonymous ")
    return f"{'(anonymous)' if anonymous else function}:{line}" if "typescript" in file else ""


def shares_of_cpu_prof(path):
    profile = json.loads(path.read_text())
    paths = {profile["nodes"][0]["id"]: ""}
    for entry in profile["nodes"]:
        call = entry["callFrame"]
        name = library_name(call["functionName"], call["url"], call["lineNumber"] + 1)
        paths[entry["id"]] += ";" + name
        paths.update(dict.fromkeys(entry.get("children", []), paths[entry["id"]]))
    return self_shares(Counter(paths[sample] for sample in profile["samples"]), bool)


def shares_as_cpu_prof_counts(taken):
    """It shows the collector without the JavaScript that it interrupted. And it shows inlined
    functions in callers, but not in the code that is running."""
    stacks = Counter()
    for (*callers, running), value in physical_frames(taken).items():
        stack = [frame for chain in [*callers, running[:1]] for frame in chain]
        if not any("Heap::CollectGarbage" in frame.function for frame in stack):
            stacks[";".join(library_name(f.function, f.file, f.start_line) for f in stack)] += value
    return self_shares(stacks, bool)


@pytest.mark.matrix
@pytest.mark.parametrize("inlining", ["default", "no-inlining"])
@every_version
def test_the_hottest_functions_are_those_of_cpu_prof(tmp_path, version, inlining):
    """Both watch the same run. Each sample counts for the innermost function of the library."""
    flags = ["--cpu-prof", "--cpu-prof-dir", tmp_path, "--cpu-prof-name", "theirs.json"]
    # It loses a function that is in a builtin without a frame, as unoptimised code often is. With
    # the optimiser on another thread, that part of the run would grow with the machine's load.
    flags.append("--no-concurrent-recompilation")
    if inlining != "default":
        flags += ["--no-turbo-inlining", "--no-maglev-inlining"]
    command = [*node(version), *flags, HERE / "parse.js", typescript(), 5]
    taken = record(tmp_path, *command, frequency=999)
    check_whole(taken)
    theirs = shares_of_cpu_prof(tmp_path / "theirs.json")
    assert max(theirs.values()) > 0.04  # In a flat profile, anything would agree.
    check_hottest(shares_as_cpu_prof_counts(taken), theirs)
