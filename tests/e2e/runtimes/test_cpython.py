"""CPython, on the cases of tests/runtimes/cpython/cases.py."""

import itertools
import json
import os
import re
import subprocess
from collections import Counter

import pytest

from harness.agent import Agent, Attached, record, waiting
from harness.client import metric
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
from harness.tools import clean_environment, require

CASES = PROGRAMS / "cpython/cases.py"
UNKNOWN = "[unknown Python function]"
UNSUPPORTED = "flarestack_agent_runtime_unsupported_total"
every_version = pytest.mark.parametrize("version", versions("cpython"))


def minor(version):
    return int(re.match(r"3\.(\d+)", version)[1])


def python(version="3.11-debian"):
    return installed("cpython", version) / f"bin/python3.{minor(version)}"


def busy_command(folder):
    return [python(), CASES, "library", 10**6]


def profile(folder, version, *case, **options):
    return record(folder, python(version), CASES, *case, **{"frequency": 999} | options)


def calls(*names):
    """A pattern for these, each calling the next through native frames or directly."""
    return ";" + ";(?:[^;]+;)*?".join(names) + "(?:;|$)"


def python_stacks(taken):
    """As taken.stacks, of Python's frames alone, less the class that 3.11 and later put first."""
    stacks = Counter()
    for stack, value in frames(taken).items():
        names = [f.function.rpartition(".")[2] for f in stack if re.search(r"\.py$|^<", f.file)]
        stacks[";".join(names)] += value
    return stacks


def check_the_split(taken, **options):
    callers = "^_start;.*" + calls("Py_BytesMain", "<module>", "main", "split", "repeat", "both")
    callers = callers.removesuffix("(?:;|$)")
    check_split(
        taken,
        callers + ".*" + calls("heavy", "spin"),
        callers + ".*" + calls("light", "spin"),
        **options,
    )
    exact = python_stacks(taken)
    spinning = sum(value for stack, value in exact.items() if stack.endswith(";spin"))
    expected = [f"<module>;main;split;repeat;both;{name};spin" for name in ["heavy", "light"]]
    assert sum(exact[stack] for stack in expected) >= 0.995 * spinning
    assert taken.share("_PyEval_EvalFrameDefault.*;spin") == 0


@every_version
def test_the_split_shows_with_files_and_lines(tmp_path, version):
    taken = profile(tmp_path, version, "split", 2.2, frequency=1999)
    check_the_split(taken)
    places = Counter()
    for stack, value in frames(taken).items():
        for frame in stack:
            places[frame] += value
    in_spin = Counter({f.line: value for f, value in places.items() if f.function == "spin"})
    loop, body = line_of(CASES, "SPIN LOOP"), line_of(CASES, "SPIN BODY")
    assert in_spin[body] > in_spin[loop] > 0
    assert in_spin[body] + in_spin[loop] > 0.98 * in_spin.total()
    call = ("heavy", str(CASES), line_of(CASES, "HEAVY CALL"), line_of(CASES, "^def heavy"))
    assert places[call] > 0.99 * taken.time_ns(calls("heavy"))


@every_version
def test_a_shared_library_works_as_the_program_does(tmp_path, version):
    prefix = installed("cpython", version).resolve()
    [library] = prefix.glob(
        f"lib{'/x86_64-linux-gnu' * (prefix.name == 'usr')}/libpython3.{minor(version)}.so.1.0"
    )
    program = tmp_path / "service"
    link = [PROGRAMS / "cpython/embed.c", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run([require("gcc"), "-o", program, *link], check=True)
    env = {"PYTHONHOME": str(prefix)}
    check_the_split(record(tmp_path, program, CASES, "split", 2.2, env=env))


@every_version
def test_native_frames_stand_between_the_python_ones(tmp_path, version):
    taken = profile(tmp_path, version, "interleaved", 0.7)
    init = "Größe.__init__" if minor(version) >= 11 else "__init__"
    assert taken.share(calls("repeat", "測定", init, "numbers", "rank", "spin")) > 0.6
    assert python_stacks(taken).most_common(1)[0][0] == (
        "<module>;main;interleaved;repeat;測定;__init__;numbers;rank;spin"
    )
    # Debian's has only the names that it exports.
    summing, sorting = r"builtin_sum[\w.]*", r"builtin_sorted[\w.]*"
    if "debian" in version:
        summing, sorting = r"python3\.11\+0x\w+", "PyObject_CallOneArg"
    ordered = taken.time_ns(calls(init, summing, "numbers", sorting, "rank", "spin"))
    assert ordered >= 0.99 * taken.time_ns(calls("rank", "spin"))


@every_version
def test_each_thread_has_its_own_stack_with_or_without_the_gil(tmp_path, version):
    taken = profile(tmp_path, version, "threads", 1.2)
    stacks = python_stacks(taken)
    for work in ["heavy;spin", "light;spin", "compress"]:
        assert stacks[f"_bootstrap;_bootstrap_inner;run;repeat;{work}"] > 0.05 * taken.total_ns
    assert taken.time_ns(calls("compress", "deflate")) >= 0.95 * taken.time_ns(calls("deflate")) > 0
    assert taken.time_ns(calls("spin", "deflate")) == 0


@every_version
def test_a_freed_function_never_lends_its_name(tmp_path, version):
    taken = profile(tmp_path, version, "churn", 0.6)
    named = unknown = 0
    for stack, value in frames(taken).items():
        own = [
            frame for frame in stack if frame.start_line and not frame.file.endswith((".c", ".h"))
        ]
        for caller, called in zip(own, own[1:], strict=False):
            if called.function.startswith("through_"):
                kind = called.function[-1]
                assert caller.function == UNKNOWN or re.fullmatch(rf"{kind}\d+", caller.function)
                assert re.fullmatch(rf"({kind}\d+\.py)?", caller.file)
                if caller.file and caller.function != UNKNOWN:
                    assert caller.file == caller.function + ".py"
                named += value * (caller.function != UNKNOWN)
                unknown += value * (caller.function == UNKNOWN)
    assert named
    assert unknown or minor(version) >= 12  # From then on, a function's name is never freed.


@every_version
def test_a_coroutine_shows_those_that_await_it(tmp_path, version):
    taken = profile(tmp_path, version, "coroutines", 0.4)
    awaited = calls("coroutines", r"\S*_run_once", "outer_task", "inner_task", "spin")
    assert taken.time_ns(awaited) >= 0.99 * taken.time_ns(calls("spin")) > 0


@every_version
def test_a_deep_stack_keeps_every_python_frame_up_to_the_limit(tmp_path, version):
    stacks = python_stacks(profile(tmp_path, version, "deep", 0.3, 200, frequency=499))
    assert (
        stacks.most_common(1)[0][0] == f"<module>;main;deep;repeat;<lambda>;{'descend;' * 201}spin"
    )
    taken = profile(tmp_path, version, "deep", 0.3, 600, frequency=499)
    assert taken.time_ns(CUT + ".*" + calls("descend", "spin")) == taken.time_ns(calls("spin")) > 0


def test_a_forked_child_is_read_too(tmp_path):
    taken = profile(tmp_path, "3.11-debian", "forked", 0.5)
    assert taken.share(calls("forked", "split", "spin")) > 0.5


@pytest.mark.matrix
def test_a_subinterpreter_is_called_by_the_main_one(tmp_path):
    taken = profile(tmp_path, "3.14.8", "subinterpreter", 1.5)
    nested = calls("<module>", "subinterpreter", "Interpreter.exec", "<module>", "within")
    assert taken.time_ns("^_start.*" + nested) >= 0.99 * taken.time_ns(calls("within")) > 0


@pytest.mark.matrix
@pytest.mark.parametrize("variable", ["PYTHON_JIT", "PYTHONPERFSUPPORT"])
def test_generated_code_leaves_pythons_frames_in_order(tmp_path, variable):
    """In a /tmp of its own, for the perf map that it writes."""
    private = [
        require("unshare"),
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none /tmp && exec "$@"',
        "sh",
    ]
    taken = record(tmp_path, *private, python("3.14.8"), CASES, "split", 1, env={variable: "1"})
    assert python_stacks(taken)["<module>;main;split;repeat;both;heavy;spin"] > 0.5 * taken.total_ns


CONTAINER = """
    echo waiting; read -r line
    mount -t tmpfs none "$0" && cd "$0" && mkdir usr app old
    mount --rbind /usr usr && ln -s usr/lib usr/lib64 . && cp "$1" "$2" app
    pivot_root . old && PYTHONHOME=/usr exec /app/python3.11 /app/cases.py split 0.5
"""


def test_a_process_in_a_container_is_read(tmp_path):
    (tmp_path / "root").mkdir()
    unshare = [require("unshare"), "--mount", "--pid", "--fork"]
    with waiting(*unshare, "sh", "-c", CONTAINER, tmp_path / "root", python(), CASES) as process:
        agent = Attached(tmp_path, "--pid", process.pid, frequency=999).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.share("^_start.*" + calls("main", "split", "spin")) > 0.5
    assert {f.file for s in frames(taken) for f in s if f.function == "spin"} == {"/app/cases.py"}


def test_frames_that_lead_in_a_circle_or_nowhere_are_cut(tmp_path):
    taken = profile(tmp_path, "3.11-debian", "hostile", 0.6, frequency=499)
    damaged = calls(r"\S*damage")
    assert taken.time_ns(CUT + ".*" + damaged) > 0.9 * taken.time_ns(damaged) > 0
    assert "too_deep" in taken.log and "reason runtime" in taken.log


def from_the_future(folder):
    """Debian's, with another number in Py_Version."""
    symbols = subprocess.check_output([require("nm"), "-D", python()], text=True)
    address = int(re.search(r"(\w+) R Py_Version", symbols)[1], 16)
    data = bytearray(python().read_bytes())
    offset = address - 0x400000
    assert data[offset + 2 : offset + 4] == bytes([11, 3])
    data[offset + 2] = 99
    (folder / "python3").write_bytes(data)
    (folder / "python3").chmod(0o755)
    return folder / "python3"


@pytest.mark.parametrize(
    ("version", "reason"),
    [
        (None, "it is version 3.99"),
        pytest.param("3.15.1", "it is version 3.15", marks=pytest.mark.matrix),
        pytest.param("3.14.7t", "a free-threaded build of 3.14", marks=pytest.mark.matrix),
    ],
)
def test_an_unknown_one_shows_native_frames_with_a_line_and_a_metric(
    tmp_path, launch, serve, version, reason
):
    program = python(version) if version else from_the_future(tmp_path)
    script = '"$0" "$1" split 0.3; "$0" "$1" split 0.3; exec sleep 600'
    with waiting("sh", "-c", "echo waiting; read -r line; " + script, program, CASES) as process:
        flags = ["--url", serve.url, "--interval", "1s", "--frequency", 199]
        agent = launch(Agent, *flags, "--pid", process.pid)
        process.stdin.close()
        wait_for(lambda: metric(agent.address, UNSUPPORTED, runtime="cpython") == 2, "the metric")
        agent.stop()
    assert agent.log().count(reason) == 1
    stacks = serve.client.stacks('{service_name=~".+"}')
    assert any(re.search("^_start;.*Py_BytesMain;.*_PyEval_EvalFrameDefault", s) for s in stacks)
    assert not any(";spin" in stack for stack in stacks)


def test_python_frames_reach_the_server_on_and_off_the_cpu(launch, serve):
    flags = ["--url", serve.url, "--frequency", 199, "--off-cpu"]
    with waiting(
        "sh",
        "-c",
        'echo waiting; read -r line; exec "$@"',
        "sh",
        python(),
        "-i",
        CASES,
        "sleeper",
        0.5,
        env={"OTEL_SERVICE_NAME": "shop"},
    ) as process:
        agent = launch(Agent, *flags, "--pid", process.pid)
        process.stdin.write(b"\nprint('done', flush=True)\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"done\n"
        agent.stop()
    selector = '{service_name="shop"}'
    assert any(
        re.search(calls("main", "sleeper", "spin"), s) for s in serve.client.stacks(selector)
    )
    waited = serve.client.stacks(selector, "off_cpu:off_cpu:nanoseconds::")
    asleep = calls("main", "sleeper", r"\w*nanosleep\S*", "__schedule")
    assert sum(value for stack, value in waited.items() if re.search(asleep, stack)) >= 0.499e9


def spied_stacks(path):
    """py-spy samples by the wall clock, so it repeats a sample for as long as the program waits for
    a CPU. One that is running seldom shows the same lines more than three times in a row."""
    document = json.loads(path.read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks = Counter()
    for thread in document["profiles"]:
        for stack, run in itertools.groupby(thread["samples"]):
            stacks[";".join(names[index] for index in stack)] += min(len(list(run)), 3)
    return stacks


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["3.9.23", "3.11-debian", "3.13.16"])
def test_the_hottest_functions_are_those_that_py_spy_finds(tmp_path, version):
    """Both watch one run. py-spy shares the program's CPU, so nothing moves while it reads. From
    another CPU, it would get more samples of the stacks that are quick to read."""
    pin = [require("taskset"), "-c", str(min(os.sched_getaffinity(0)))]
    theirs = tmp_path / "py-spy.json"
    script = 'echo waiting; read -r line; exec "$@"'
    with waiting(*pin, "sh", "-c", script, "sh", python(version), CASES, "library", 10) as process:
        agent = Attached(tmp_path, "--pid", process.pid, frequency=499).start()
        process.stdin.close()
        maps = f"/proc/{process.pid}/maps"
        wait_for(lambda: "_asyncio" in open(maps).read(), "Python to start")
        spy = [installed("cpython", "py-spy") / "bin/py-spy", "record", "--nonblocking", "--idle"]
        spy += ["--format", "speedscope"]
        flags = ["--rate", "499", "--output", theirs, "--pid", str(process.pid)]
        subprocess.run([*pin, *spy, *flags], env=clean_environment(), stdout=subprocess.DEVNULL)
        taken = agent.finish(interrupt=False)

    def at_work(stacks):
        return self_shares({stack: value for stack, value in stacks.items() if ";once" in stack})

    check_hottest(at_work(python_stacks(taken)), at_work(spied_stacks(theirs)))
