"""The agent's stacks, from real programs with known shapes."""

import shutil
import subprocess

import pytest

from harness.agent import Attached, Cgroup, record, waiting, workload
from harness.tools import require

# A stripped libc does not name clone3 and start_thread. The unwinder's verdict is the missing mark.
MAIN = r"^_start;__libc_start_main\w*;[^;]+;main;"
THREAD = r"^(clone3?|libc\.so\.6\+\w+);(start_thread|libc\.so\.6\+\w+);"
CUT = r"^\[cut\]"


def cases(variant="plain"):
    return workload(f"cases-{variant}")


@pytest.mark.parametrize(
    ("language", "heavy", "light", "entry"),
    [
        ("c", "work;heavy;burn", "work;light;burn", f"{MAIN}|{THREAD}"),
        (
            "c++",
            "shop::work;shop::Heavy::run;shop::burn<3>",
            "shop::work;shop::Light::run;shop::burn<1>",
            f"{MAIN}|{THREAD}",
        ),
        (
            "rust",
            "split::work;split::heavy;split::burn",
            "split::work;split::light;split::burn",
            f"{MAIN}|{THREAD}",
        ),
        (
            "go",
            r"main\.split;main\.heavy;main\.burn",
            r"main\.split;main\.light;main\.burn",
            r"^runtime\.(goexit|mstart|mcall|morestack|rt0_go)\b",
        ),
    ],
    ids=["c", "c++", "rust", "go"],
)
def test_a_known_split_shows_through_complete_stacks(tmp_path, language, heavy, light, entry):
    taken = record(tmp_path, workload(f"split-{language}"), 2)
    split_ns = taken.time_ns(heavy) + taken.time_ns(light)
    print(f"{taken.time_ns(heavy) / split_ns:.1%} heavy, {taken.share(entry):.2%} reach the entry")
    assert split_ns // taken.profile.period >= 3000
    assert taken.time_ns(heavy) / split_ns == pytest.approx(0.75, abs=0.03)
    assert taken.share(entry) >= 0.99


def test_total_time_is_the_kernels_and_the_cgroups_alone(tmp_path):
    with Cgroup() as cgroup:
        agent = Attached(tmp_path, "--cgroup", cgroup.path).start()
        commands = [
            cgroup.command(workload("split-c"), 0.7),
            cgroup.command(workload("split-go"), 0.7),
            cgroup.command(cases(), "kernel", 0.5),
            cgroup.command(cases(), "children", 0.002, 150),
            [workload("split-c++"), "0.3"],
        ]
        assert [p.wait() for p in [subprocess.Popen(c) for c in commands]] == [0] * len(commands)
        taken = agent.finish()
        print(f"{taken.total_ns / cgroup.cpu_ns():.3f} of the kernel's figure")
        assert taken.total_ns == pytest.approx(cgroup.cpu_ns(), rel=0.05)
    assert taken.time_ns("shop::") == 0


def test_processes_shorter_than_the_period_are_counted(tmp_path):
    taken = record(tmp_path, cases(), "children", 0.004, 300, frequency=199)
    assert taken.time_ns(MAIN + "(in_children;)+burn") == pytest.approx(1.2e9, rel=0.25)


@pytest.mark.parametrize(
    ("variant", "case", "expected", "share"),
    [
        ("plain", "vdso", MAIN + r"in_vdso;\w*clock_gettime;(\w*clock_gettime|\[vdso\])", 0.3),
        ("plain", "kernel", MAIN + r"in_kernel;.*read;entry_SYSCALL\w+;.*vfs_read", 0.8),
        ("plain", "stub", MAIN + "in_stub;pthread_testcancel@plt(;|$)", 0.9),
        ("bare-stubs", "stub", MAIN + "in_stub;pthread_testcancel@plt(;|$)", 0.9),
        ("plain", "signal", MAIN + "in_handler;(raise|gsignal);.*;handler;burn;", 0.95),
        ("plain", "alternate-stack", MAIN + ".*in_handler;(raise|gsignal);.*;handler;burn;", 0.95),
        ("plain", "gap", MAIN + "below_gap;burn;", 0.95),
        ("plain", "orphan", MAIN + "in_orphan;burn;", 0.95),
        ("plain", "threads", MAIN + "making_threads;.*pthread_create", 0.1),
        ("plain", "generated", MAIN + r"through_generated_code;\[generated code\];burn;", 0.95),
        ("static", "signal", MAIN + "in_handler;(raise|gsignal);.*;handler;burn;", 0.95),
        ("debug-frame", "gap", MAIN + "below_gap;burn;", 0.95),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_hard_stacks_are_complete(tmp_path, variant, case, expected, share):
    taken = record(tmp_path, cases(variant), case, 0.3)
    assert taken.share(expected) >= share
    assert taken.share(CUT) <= 0.02


def test_no_stack_is_cut_where_clone_returns_twice(tmp_path):
    taken = record(tmp_path, cases(), "threads", 1)
    assert taken.share(THREAD) > 0.02
    assert taken.share(CUT + r";(clone3?|libc\.so\.6\+\w+)(;|$)") == 0


def test_code_without_tables_is_crossed_by_its_own_frame_pointers(tmp_path):
    taken = record(tmp_path, cases("pointers"), "signal", 0.2)
    assert taken.share("in_handler;(raise|gsignal);.*;handler;burn;burn_until") > 0.9


def test_gos_runtime_unwinds_across_its_stacks(tmp_path):
    taken = record(tmp_path, workload("split-go"), 1, "churn")
    assert taken.share(CUT) <= 0.01
    assert taken.time_ns(r"^runtime\.goexit;main\.churn\.func1;(main\.descend;){100}") > 0
    assert taken.time_ns(r"^runtime\.goexit;.*;runtime\.systemstack;") > 0


def test_a_library_is_not_taken_for_the_one_that_had_its_address(tmp_path):
    libraries = [workload("libfirst.so"), workload("libsecond.so")]
    taken = record(tmp_path, cases(), "libraries", 0.02, *libraries * 10)
    for name in ["first", "second"]:
        assert taken.share(f"{MAIN}in_libraries;run;{name}") == pytest.approx(0.48, abs=0.1)


def test_both_sides_of_an_exec_keep_their_names(tmp_path):
    taken = record(tmp_path, cases(), "exec", 0.2, workload("split-c"), 0.4)
    assert taken.only(executable="cases-plain").share(MAIN + "then_exec;burn") > 0.9
    assert taken.only(executable="split-c").share("work;(heavy|light);burn") > 0.8
    assert taken.share("then_exec") == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("seconds", [0.1, 0.005])
def test_brief_processes_unwind(tmp_path, seconds):
    count = round(0.4 / seconds)
    taken = record(tmp_path, cases(), "children", 0, count, workload("split-c"), seconds)
    assert taken.only(executable="split-c").share("work;(heavy|light);burn") > 0.5
    assert taken.share(CUT) <= 0.02


def test_a_binary_that_was_written_anew_is_read_anew(tmp_path):
    script = 'for name; do cat "$name" >"$0"; chmod +x "$0"; "$0" 0.2; done'
    programs = [workload("split-c"), workload("split-c++")]
    taken = record(tmp_path, "sh", "-c", script, tmp_path / "program", *programs)
    assert taken.share("shop::Heavy::run") > 0.2
    assert taken.time_ns("shop::.*;heavy|heavy;.*shop::") == 0


def test_deleted_binaries_of_a_running_process_unwind(tmp_path):
    program = shutil.copy(cases(), tmp_path / "program")
    library = shutil.copy(workload("libfirst.so"), tmp_path / "library.so")
    with waiting(program, "libraries", 0.3, library) as process:
        program.unlink()
        library.unlink()
        shutil.copy(workload("libsecond.so"), library)
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.share(MAIN + "in_libraries;run;first") > 0.9


def test_a_process_whose_first_thread_has_ended_unwinds(tmp_path):
    with waiting(cases(), "survivor", 0.3) as process:
        agent = Attached(tmp_path, "--pid", process.pid).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.share(THREAD + "survivor;burn") > 0.9


CONTAINER = """
    mount -t tmpfs none "$0" && cd "$0" && mkdir -p image/bin upper work root
    cp "$1" image/bin/sh
    mount -t overlay none -o lowerdir=image,upperdir=upper,workdir=work root
    cd root && pivot_root . . && exec /bin/sh burn 0.3
"""


@pytest.mark.parametrize("dropped", ["", "-checkpoint_restore,-sys_admin"], ids=["link", "path"])
def test_a_containers_binary_is_not_the_hosts(tmp_path, dropped):
    """Its program is at /bin/sh of an overlay, in its own mount and PID namespaces."""
    (tmp_path / "mounts").mkdir()
    unshare = [require("unshare"), "--mount", "--pid", "--fork"]
    script = "echo waiting; read -r line" + CONTAINER
    with waiting(*unshare, "sh", "-c", script, tmp_path / "mounts", cases("static")) as process:
        under = [require("setpriv"), "--bounding-set", dropped] if dropped else []
        agent = Attached(tmp_path, "--pid", process.pid, under=under).start()
        process.stdin.close()
        taken = agent.finish(interrupt=False)
    assert taken.only(executable="sh").share(MAIN + "burn") > 0.9


def test_the_agent_works_inside_a_pid_namespace(tmp_path):
    under = [require("unshare"), "--pid", "--fork", "--mount-proc"]
    taken = record(tmp_path, cases(), "children", 0.1, 3, under=under)
    assert taken.share(MAIN + "(in_children;)+burn") > 0.9


def test_a_stripped_binary_unwinds_and_shows_offsets(tmp_path):
    stripped = tmp_path / "stripped"
    subprocess.run([require("strip"), "-o", stripped, cases()], check=True)
    taken = record(tmp_path, stripped, "gap", 0.2)
    offset = r"stripped\+0x[0-9a-f]+"
    assert taken.share(rf"^{offset};__libc_start_main;[^;]+(;{offset}){{4}}") > 0.9


@pytest.mark.parametrize(
    ("variant", "case", "reason", "kept"),
    [
        ("plain", ["deep", 0.2, 500], "stack_limit", "(descend;){250,}burn;"),
        ("both", ["deep", 0.2, 5000], "stack_limit", "(descend;){500,}burn;"),
        ("plain", ["generated", 0.2, "bare"], "no_rule", r"\[generated code\];burn;"),
        ("nothing", ["gap", 0.2], "no_rule", "burn_until"),
    ],
    ids=["deep", "deeper", "generated", "no-tables"],
)
def test_what_cannot_be_finished_is_marked_and_counted(tmp_path, variant, case, reason, kept):
    taken = record(tmp_path, cases(variant), *case)
    assert taken.share(f"{CUT};{kept}") > 0.9
    assert taken.total_ns == pytest.approx(0.2e9, rel=0.3)
    assert f"{taken.time_ns(CUT) // taken.profile.period} cut" in taken.log
    assert f"for the reason {reason}" in taken.log


@pytest.mark.parametrize(
    ("variant", "flags"), [("plain", ["--max-stack-size", "240KiB"]), ("both", [])]
)
def test_a_deep_stack_needs_a_larger_copy_or_frame_pointers(tmp_path, variant, flags):
    taken = record(tmp_path, cases(variant), "deep", 0.3, 400, flags=flags, frequency=499)
    assert taken.share(MAIN + "(deep;)?(descend;){401}burn") > 0.9
