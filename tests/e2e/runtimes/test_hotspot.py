"""HotSpot: the programs are in tests/runtimes/hotspot."""

import gzip
import re
import signal
import subprocess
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
    check_hottest,
    check_split,
    frames,
    installed,
    line_of,
    self_shares,
    versions,
)
from harness.tools import ROOT, require

BUILD = ROOT / "build/workloads/hotspot"
FREQUENCY = 2999
UNKNOWN = r"\[unknown Java\]"
every_version = pytest.mark.parametrize("version", versions("hotspot"))


def matrix(*values, **named):
    return pytest.param(*values, marks=pytest.mark.matrix, **named)


def java(version, *words):
    """The collector is named because the default depends on the machine."""
    has_collector = any(re.match(r"-XX:\+Use\w+GC", str(word)) for word in words)
    collector = [] if has_collector else ["-XX:+UseG1GC"]
    program = installed("hotspot", version) / "bin/java"
    return [
        program,
        "-Xmx128m",
        "-XX:-UsePerfData",
        "-cp",
        f"{BUILD}:{BUILD}/*",
        *collector,
        *words,
    ]


def commands(*lines):
    return [f"-XX:CompileCommand={line}" for line in ("quiet", *lines)]


def case(folder, version, name, seconds, *flags, library="plain"):
    command = java(version, *flags, "Cases", name, seconds, BUILD / f"lib{library}.so")
    return record(folder, *command, frequency=FREQUENCY)


def busy_command(folder):
    return java(None, "Documents", 1e9)


SPLIT = (
    r"JavaMain;.*;JavaCalls::call_helper[^;]*;Split.main;Split.batch;Split.both;Split.%s;Split.spin"
)
MODES = {
    "inlined": ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintInlining"],
    "interpreted": ["-Xint"],
    "c1": ["-XX:TieredStopAtLevel=1"],
    "apart": commands("dontinline,Split::*"),
    "serial": ["-XX:+UseSerialGC", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"],
}


@every_version
@pytest.mark.parametrize(
    "mode", ["inlined", "interpreted", *map(matrix, ["c1", "apart", "serial"])]
)
def test_the_split_has_its_callers_files_and_lines(tmp_path, version, mode):
    taken = record(tmp_path, *java(version, *MODES[mode], "Split", 1.6), frequency=FREQUENCY)
    check_split(taken, SPLIT % "heavy", SPLIT % "light")
    if mode == "inlined":
        for name in "heavy", "light", "spin":
            assert re.search(rf"Split::{name} .* inline \(hot\)", taken.stdout)
        assert inlined_share(taken, "Split.heavy", "Split.light") > 0.7

    source = PROGRAMS / "hotspot/Split.java"
    places = Counter()
    for stack, value in frames(taken).items():
        own = [frame for frame in stack if frame.function.startswith("Split.")]
        if own and own[-1].function == "Split.spin":
            assert {frame.file for frame in own} == {"Split.java"}
            places[tuple(frame.line for frame in own)] += value
    body = line_of(source, "in spin")
    expected = {
        (*(line_of(source, f"// {mark}") for mark in marks), last)
        for name in ("heavy", "light")
        for marks in [("calls batch", "calls both", f"calls {name}", f"in {name}")]
        for last in (body - 1, body)
    }
    assert sum(places[lines] for lines in expected) > 0.98 * places.total(), places


def inlined_share(taken, *names):
    """How much of these functions' time they spent without a frame of their own."""
    top = wire.parse(gzip.decompress(taken.path.read_bytes()))
    wanted = {
        wire.last(function, 1)
        for function in map(wire.parse, top[5])
        if top[6][wire.last(function, 2)].decode() in names
    }
    locations = {
        wire.last(location, 1): [wire.last(wire.parse(line), 1) for line in location[4]]
        for location in map(wire.parse, top[4])
    }
    sums = Counter()
    for sample in map(wire.parse, top[2]):
        for functions in map(locations.get, wire.integers(sample[1])):
            if wanted & set(functions):
                sums[functions[-1] not in wanted] += wire.integers(sample[2])[0]
    return sums[True] / sums.total()


def is_possible(stack):
    """Calls.java says who calls whom."""
    names = re.findall(r"(?:^|;)Calls(?:\$\w+)?\.(\w+)", stack)
    callers = {"run": None, "round": "run"}
    return "Cases.main;Calls.run" in stack and all(
        callers.get(name, name.rpartition("_")[0] or "round") == caller
        for caller, name in zip([None, *names], names, strict=False)
    )


@every_version
@pytest.mark.parametrize(
    "flags",
    [
        pytest.param([], id="c2"),
        matrix(["-XX:TieredStopAtLevel=3"], id="c1"),
        matrix(["-Xint"], id="interpreted"),
        matrix(["-XX:+PreserveFramePointer", "-XX:+UseParallelGC"], id="pointers"),
        matrix(["-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC", "-Xshare:off"], id="zgc"),
    ],
)
def test_callers_are_right_between_frames(tmp_path, version, flags):
    rules = commands("dontinline,Calls*::*", "exclude,Calls::*slow")
    taken = case(tmp_path, version, "calls", 1.5, *rules, *flags)
    whole = {
        stack: value
        for stack, value in taken.stacks.items()
        if not re.search(f"{CUT}|{UNKNOWN}", stack) and re.search(r";Calls[$.](?!<clinit>)", stack)
    }
    wrong = {s: v for s, v in whole.items() if "<clinit>" not in s and not is_possible(s)}
    wrong_count = sum(wrong.values()) // taken.profile.period
    print(f"calls: of {taken.samples}, {taken.share(CUT):.2%} cut and {wrong_count} wrong", *wrong)
    assert wrong_count <= taken.samples / 1000, wrong
    assert taken.share(CUT) < 0.02
    wanted = ["Calls.m_slow_fast_slow", r"Calls\$Two.v_side", "Calls.n_native", "Calls.t_thrower"]
    if "-Xint" not in flags:
        wanted += ["Calls.v;vtable chunks", "Calls.c;jbyte_\\w*arraycopy", "I2C/C2I adapters"]
    for pattern in wanted:
        assert any(re.search(pattern, stack) for stack in whole), pattern


@every_version
@pytest.mark.parametrize(
    "flags", [[], ["-Xcomp", *commands("compileonly,Cases::*")]], ids=["interpreted", "compiled"]
)
def test_native_and_java_frames_alternate(tmp_path, version, flags):
    taken = case(tmp_path, version, "native", 0.3, *flags)
    order = (
        "JavaMain;.*;Cases.main;Cases.callBack;Java_Cases_callBack;jni_CallStaticVoidMethod;.*;"
        "Cases.calledBack;Cases.burnNatively;Java_Cases_burnNatively;burn_in_c"
    )
    assert taken.time_ns(order) > 0.95 * taken.time_ns("burn_in_c") > 0

    taken = case(tmp_path, version, "native", 0.3, *flags, library="bare")
    order = (
        r"JavaMain;.*;Cases.main;Cases.callBack;\[native code\];Java_Cases_callBack;.*;"
        r"Cases.calledBack;Cases.burnNatively;\[native code\];burn_in_c"
    )
    assert taken.time_ns(order) > 0.95 * taken.time_ns("burn_in_c") > 0


def test_a_stub_that_the_vm_calls_does_not_mislead_about_threads(tmp_path):
    """Where a thread's last Java frame is kept is learnt from R15, but only in a Java method."""
    with waiting(*java(None, "Cases", "stub", 0.3, BUILD / "libbare.so")) as process:
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.time_ns("jlong_disjoint_arraycopy") > 0
    resumed = r"Cases.burnNatively;\[native code\];burn_in_c"
    assert taken.time_ns(resumed) > 0.9 * taken.time_ns("burn_in_c") > 0


@every_version
def test_the_vms_own_threads_have_native_stacks(tmp_path, version):
    taken = case(tmp_path, version, "collect", 0.3)
    for work in "G1FullGC", "CompileBroker::compiler_thread_loop":
        assert taken.time_ns(f"thread_native_entry.*{work}") > 0.95 * taken.time_ns(work) > 0


@every_version
def test_a_frame_that_waits_to_be_deoptimised_keeps_what_it_inlined(tmp_path, version):
    flags = ["-Xbatch", *commands("dontinline,Cases::leaf", "dontinline,Cases::outer")]
    taken = case(tmp_path, version, "deoptimize", 0.3, *flags)
    order = r"Cases.main;Cases.deoptimize;Cases.outer;Cases\$Only.act;Cases.leaf;Cases.burn"
    assert taken.time_ns(order) > 0.95 * taken.time_ns("Cases.leaf;Cases.burn") > 0
    assert inlined_share(taken, "Cases$Only.act") > 0.9


@every_version
def test_a_stack_with_more_frames_than_witnesses(tmp_path, version):
    # At the usual rate, stacks this deep leave a slow agent behind when the VM has ended.
    taken = record(tmp_path, *java(version, "Cases", "deep", 0.6), frequency=499)
    whole = r"JavaMain;.*;Cases.main;(Cases.descend;){451}Cases.burn"
    assert taken.time_ns(whole) > 0.9 * taken.time_ns("Cases.descend;Cases.burn") > 0


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["21.0.10", "25.0.2"])
def test_a_virtual_thread_stands_on_its_carrier(tmp_path, version):
    taken = case(tmp_path, version, "virtual", 1)
    order = r"ForkJoinWorkerThread.run;.*Continuation.run;.*Cases.parkAndSpin;Split.spin"
    whole = r"Continuation.enter;.*;(Cases.parkAndSpin;){101}Split.spin"
    marked = r"\[frames in the heap\];(Cases.parkAndSpin;)+Split.spin"
    spinning_ns = taken.time_ns("Cases.parkAndSpin;Split.spin")
    assert taken.time_ns(order) > 0.95 * spinning_ns > 0
    assert taken.time_ns(f"{whole}|{marked}") > 0.95 * spinning_ns


@every_version
@pytest.mark.parametrize(
    "flags",
    [["-Xint"], ["-Xcomp", "-XX:TieredStopAtLevel=1", *commands("compileonly,Plugin*::*")]],
    ids=["interpreted", "compiled"],
)
def test_unloaded_code_never_gets_its_successors_name(tmp_path, version, flags):
    """The agent is stopped for a while, again and again, so that it reads the VM late."""
    with waiting(*java(version, "-XX:+UseSerialGC", *flags, "Cases", "unload", 1.5)) as process:
        agent = Attached(tmp_path, "--pid", process.pid, frequency=499).start()
        process.stdin.close()
        while process.poll() is None:
            time.sleep(0.1)
            agent.signal(signal.SIGSTOP)
            time.sleep(0.15)
            agent.signal(signal.SIGCONT)
        taken = agent.finish(interrupt=False)
    pairs = {pair for stack in taken.stacks for pair in re.findall(r"via(\d);Plugin(\d+)", stack)}
    assert len(pairs) >= 3
    assert [pair for pair in pairs if int(pair[0]) != int(pair[1]) % 3] == []
    if flags == ["-Xint"]:
        assert taken.time_ns(rf"Cases.via\d;{UNKNOWN}") > 0


CONTAINER = """
    set -e
    cd "$1" && mount -t tmpfs none /mnt && cp ./*.class /mnt && cd /mnt
    mkdir jdk && mount --rbind "$0" jdk && mount -t tmpfs none "$0"
    shift && exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
"""


def test_a_vm_in_a_container(tmp_path):
    """It is PID 1 and another user, and its files are only in its own mount namespace."""
    home = installed("hotspot").resolve()
    unshare = [require("unshare"), "--mount", "--pid", "--fork", "--mount-proc"]
    inside = ["/mnt/jdk/bin/java", "-XX:-UsePerfData", "-XX:+UseG1GC", "-cp", "/mnt", "Split", 0.5]
    with waiting(*unshare, "sh", "-c", CONTAINER, home, BUILD, *inside) as process:
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.time_ns(SPLIT % "(heavy|light)") > 0.3e9


@pytest.mark.parametrize(
    ("version", "name", "reason"),
    [(None, "future", "HotSpot 99 "), matrix("8.0.472", "burn", "HotSpot 25.472")],
)
def test_an_unknown_version_shows_native_frames(tmp_path, launch, serve, version, name, reason):
    with waiting(*java(version, "Cases", name, 1000, BUILD / "libplain.so")) as process:
        flags = ["--pid", process.pid, "--frequency", 499]
        agent = launch(Agent, "--url", serve.url, *flags)
        process.stdin.close()
        wait_for(lambda: agent.metric("flarestack_agent_samples_total") > 200, "samples")
        assert agent.metric("flarestack_agent_runtime_unsupported_total", runtime="hotspot") == 1
        [line] = [line for line in agent.log().splitlines() if "native frames" in line]
        assert reason in line
        taken = (
            Attached(tmp_path, "--pid", process.pid, "--duration", "300ms").start().finish(False)
        )
    assert taken.time_ns(r"\[generated code\]") > 0
    assert taken.time_ns("Split|Cases") == 0


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["17-debian", "25.0.2"])
def test_a_perf_map_that_the_vm_writes_on_request(tmp_path, version):
    flags = ["-XX:+PreserveFramePointer", "-XX:+StartAttachListener", "-Xbatch"]
    with waiting(
        *java(version, *flags, *commands("dontinline,Split::*"), "Split", 1000)
    ) as process:
        process.stdin.close()
        perf_map = Path(f"/tmp/perf-{process.pid}.map")
        jcmd = [installed("hotspot", version) / "bin/jcmd", str(process.pid), "Compiler.perfmap"]

        def is_optimised():
            subprocess.run(jcmd, check=True, capture_output=True)
            return perf_map.read_text().count("Split.both") > 1

        try:
            wait_for(is_optimised, "the second compiler")
            flags = ["--pid", process.pid, "--runtimes", "perfmap", "--duration", "1s"]
            taken = Attached(tmp_path, *flags).start().finish(interrupt=False)
        finally:
            perf_map.unlink(missing_ok=True)
    assert (
        taken.share(r"JavaMain;.*Split.both[^;]*;long Split.(heavy|light)[^;]*;long Split.spin")
        > 0.9
    )


def is_java(name):
    return bool(re.fullmatch(r"[\w/$]+(\.0x\w+)?\.[\w$<>]+", name)) and ".so" not in name


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("version", "detail"), [*((each.values[0], "-") for each in versions("hotspot")), (None, "+")]
)
def test_the_hottest_functions_agree_with_async_profiler(tmp_path, version, detail):
    """Both watch one run. Unless it is told not to, async-profiler has the VM record more."""
    peer = BUILD / "linux-x64/libasyncProfiler.so"
    if not peer.exists():
        pytest.skip(f"{peer} is missing: `make test-runtimes` fetches it")
    theirs = tmp_path / "collapsed.txt"
    flags = [
        f"-agentpath:{peer}=start,event=cpu,interval=1ms,cstack=vm,collapsed,file={theirs}",
        "-XX:+UnlockDiagnosticVMOptions",
        f"-XX:{detail}DebugNonSafepoints",
    ]
    taken = record(tmp_path, *java(version, *flags, "Archives", 1, 3.4), frequency=1499)
    collapsed = Counter()
    for stack, _, count in (line.rpartition(" ") for line in theirs.read_text().splitlines()):
        collapsed[stack] += int(count)
    stacks = [
        {stack: value for stack, value in each.items() if "Archives.measured" in stack}
        for each in (taken.stacks, collapsed)
    ]
    assert sum(stacks[1].values()) >= 2500
    print(f"library: {1 - taken.share(CUT):.2%} of {taken.samples} stacks are complete")
    assert taken.share(CUT) <= 0.05
    check_hottest(*(self_shares(each, is_java) for each in stacks))
