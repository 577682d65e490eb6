"""The query commands, as a person and as a script see them."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest

from harness import api, corpus, pprof, tools
from harness.api import DAY, HOUR, MINUTE, SECOND
from harness.processes import PATIENCE_SECONDS, free_address

TEN = 1_700_000_000 * SECOND // DAY * DAY + 10 * HOUR
RANGE = ["--from", "2023-11-14T10:00:00Z", "--to", (TEN + HOUR) // SECOND]
HOSTILE = "x\x1b]0,title\x07\x9b2J\u202e\nnext"


@pytest.fixture(scope="module")
def served(shared_serve):
    def push(service, stacks, at, labels=None, name="process_cpu", **options):
        profile = pprof.write(stacks, time_ns=at, **options)
        shared_serve.client.push(profile, service, labels, name=name).check()

    push("shop", {"main;parse;scan": 900 * SECOND, "main;sell": 360 * SECOND}, TEN, {"v": "1"})
    push("shop", {"main;parse": 540 * SECOND}, TEN + 30 * MINUTE, {"v": "2"})
    push("shop", {"main;parse;scan": 900 * SECOND}, TEN - HOUR, {"v": "1"})
    heap = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes")}
    push("shop", {"main;cache": 3 << 20}, TEN, name="memory", **heap)
    push("日本", {"main;parse": 36 * SECOND}, TEN)
    push("huge", {"main": 2**62 + 1}, TEN + DAY)
    push("a b$(id)", {HOSTILE: 5}, TEN + 2 * DAY, {"v": HOSTILE})
    push("recent", {"main": 1}, time.time_ns() - MINUTE)
    return shared_serve


def text(served, *arguments):
    """Without the last line, which says how long it took."""
    result = served.cli(*arguments, *RANGE)
    assert result.stderr == ""
    shown, read = result.stdout.rsplit("\n\n", 1)
    assert re.fullmatch(r"Read \d+ profiles? \(.+\) in .+\.\n", read)
    return shown.splitlines()


def data(served, *arguments):
    return json.loads(served.cli(*arguments, *RANGE, "--output", "json").stdout)


HEADING = "cpu: 30.0 min, 0.50 cores, 2023-11-14 10:00:00 to 11:00:00 UTC"


def test_top(served):
    assert text(served, "top", "--service", "shop", "--limit", 3) == [
        HEADING,
        "",
        "    SELF      %     TOTAL      %  FUNCTION",
        "15.0 min  50.0%  15.0 min  50.0%  scan",
        "9.00 min  30.0%  24.0 min  80.0%  parse",
        "6.00 min  20.0%  6.00 min  20.0%  sell",
        "... and 1 more; --limit 0 shows all.",
    ]
    by_total = data(served, "top", "--service", "shop", "--sort", "total", "--hide", "scan")
    assert [(f["name"], f["self"] // SECOND) for f in by_total["functions"]] == [
        ("main", 0),
        ("parse", 1440),
        ("sell", 360),
    ]
    assert text(served, "top", "--type", "heap")[0].startswith("inuse_space: 3.00 MiB on average,")


def test_json_is_exactly_the_promised_text(served):
    printed = served.cli("top", "--service", "huge", "--from", 0, "--output", "json").stdout
    n = 2**62 + 1
    assert printed == f'{{"total":{n},"functions":[{{"name":"main","self":{n},"total":{n}}}]}}\n'


def test_tree(served):
    assert text(served, "tree", "--service", "shop")[2:] == [
        "   TOTAL       %      SELF  STACK",
        "30.0 min  100.0%            main",
        "24.0 min   80.0%  9.00 min  ├ parse",
        "15.0 min   50.0%  15.0 min  │ scan",
        "6.00 min   20.0%  6.00 min  └ sell",
    ]

    def nodes(*arguments):
        found = data(served, "tree", "--service", "shop", *arguments)["nodes"][1:]
        return [(n["name"], n["depth"], n["total"] // SECOND, "other" in n) for n in found]

    assert nodes("--invert", "--max-nodes", 1) == [
        ("scan", 1, 900, False),
        ("other", 2, 900, True),
        ("other", 1, 900, True),
    ]
    assert nodes("--callers", "parse") == [("parse", 1, 1440, False), ("main", 2, 1440, False)]
    assert nodes("--callees", "parse") == [("parse", 1, 1440, False), ("scan", 2, 900, False)]
    astray = served.cli("tree", "--zoom", "main", "--zoom", "scan", *RANGE, check=False)
    assert astray.returncode == 1 and 'no frame "scan" below main' in astray.stderr


def test_services(served):
    assert text(served, "services")[2:] == [
        "SERVICE     TOTAL         RATE   CHANGE  TREND                     HEAP  BIGGEST FUNCTION",
        "shop     30.0 min   0.50 cores  +100.0%  █         ▄           3.00 MiB  scan",
        "日本       36.0 s  0.010 cores      new  █                               parse",
    ]
    (shop,) = data(served, "services", "SH")["services"]
    assert shop["cost"] == {
        "type": pprof.CPU,
        "unit": "nanoseconds",
        "total": 1800 * SECOND,
        "rate": pytest.approx(0.5),
        "previous_total": 900 * SECOND,
        "top_function": {"name": "scan", "self": 900 * SECOND, "total": 900 * SECOND},
    }
    assert shop["memory"]["total"] == 3 << 20
    assert text(served, "services", "--brief")[2].split() == ["SERVICE", "TOTAL", "RATE"]


def test_labels(served):
    assert served.cli("labels", *RANGE).stdout == "service_name\nv\n"
    assert data(served, "labels") == {"labels": ["service_name", "v"]}
    assert [line.split()[-1] for line in text(served, "labels", "v")[3:]] == ["1", "2", "(none)"]
    values = data(served, "labels", "v", "--prefix", "2")["values"]
    assert values == [{"value": "2", "total": 540 * SECOND}]


def test_series(served):
    assert text(served, "series", "--service", "shop", "--step", "25m")[2:] == [
        "TIME (UTC)              TOTAL        RATE  SIZE",
        "2023-11-14 10:00:00  21.0 min  0.84 cores  " + "█" * 40,
        "2023-11-14 10:25:00  9.00 min  0.36 cores  " + "█" * 18,
        "2023-11-14 10:50:00         0     0 cores",
    ]
    split = ["series", "--service", "shop", "--step", "30m", "--by", "v", "--function", "parse"]
    answer = data(served, *split, "--limit", 1)
    assert (answer["start_ns"], answer["step_ns"]) == (TEN, 30 * MINUTE)
    first = {"labels": {"v": "1"}, "total": 900 * SECOND, "values": [900 * SECOND, 0]}
    assert answer["series"] == [first | {"self_values": [0, 0]}]
    assert answer["other"]["self_values"] == [0, 540 * SECOND]
    assert [line.split()[-1] for line in text(served, *split)[3:]] == ["v=1", "v=2"]


def test_search(served):
    assert text(served, "search", "parse|scan", "--limit", 1)[2:] == [
        "   TOTAL  OF SERVICE        RATE  SERVICE AND FUNCTIONS",
        "24.0 min       80.0%  0.40 cores  shop",
        "24.0 min       80.0%                parse",
        "15.0 min       50.0%                scan",
        "... and 1 more; --limit 0 shows all.",
    ]
    assert data(served, "search", "parse")["matched"] == 1476 * SECOND


def test_diff(served):
    assert text(served, "diff", "--service", "shop", "--earlier", "1h", "--normalize", "share") == [
        "base  cpu: 15.0 min, 0.25 cores, 2023-11-14 09:00:00 to 10:00:00 UTC",
        f"head  {HEADING}",
        "",
        "   BASE    HEAD   CHANGE       %  FUNCTION",
        "100.00%  50.00%  -50.00%  -50.0%  scan",
        "  0.00%  30.00%  +30.00%     new  parse",
        "  0.00%  20.00%  +20.00%     new  sell",
    ]

    def totals(*arguments):
        answer = data(served, "diff", "--service", "shop", *arguments)
        return answer["base_total"] // SECOND, answer["head_total"] // SECOND

    assert totals("--base-from", "2023-11-14T09:00:00Z") == (900, 1800)
    assert totals("--base-to", "2023-11-14T10:30:00Z") == (1260, 1800)
    assert totals("--base-selector", '{v="1"}', "--selector", '{v="2"}') == (1260, 540)
    assert totals("--base-service", "日本") == (36, 1800)
    assert "--earlier" in served.cli("diff", check=False).stderr
    lopsided = served.cli("diff", "--service", "shop", "--earlier", "1w", *RANGE)
    assert lopsided.stderr.startswith("base: There are no such profiles")


def test_files_need_no_server(served, tmp_path):
    before, after = tmp_path / "before.pb.gz", tmp_path / "after.txt"
    before.write_bytes(pprof.write({"main;a": 3 * 10**7, "main;b": 10**7}))
    after.write_text("main;a 5\n")
    nowhere = ["--url", f"http://{free_address()}", "--output", "json"]
    changes = json.loads(served.cli("diff", before, after, *nowhere).stdout)["functions"]
    assert [(f["name"], f["self_change"]) for f in changes[:2]] == [("a", 2e7), ("b", -1e7)]
    piped = served.cli("top", "-", *nowhere, input="main;a 5\n")
    assert json.loads(piped.stdout)["total"] == 5 * 10**7
    mixed = data(served, "diff", before, "--service", "shop")
    assert (mixed["base_total"], mixed["head_total"]) == (4 * 10**7, 1800 * SECOND)
    mixed = data(served, "diff", before, "--base-service", "shop")
    assert (mixed["head_total"], mixed["base_total"]) == (4 * 10**7, 1800 * SECOND)
    (tmp_path / "heap").write_bytes(pprof.write({"a": 1}, types=[("inuse_space", "bytes")]))
    unlike = served.cli("diff", before, tmp_path / "heap", check=False)
    assert unlike.returncode == 1 and "base: The file has no profiles of the type" in unlike.stderr
    unlike = served.cli("diff", tmp_path / "heap", "--base-service", "huge", *RANGE)
    assert "base: The selected services have no profiles of the type" in unlike.stderr
    (tmp_path / "empty").touch()
    for name, words in ("missing", "No such file"), ("empty", "is empty"):
        failed = served.cli("top", tmp_path / name, check=False)
        assert failed.returncode == 1 and name in failed.stderr and words in failed.stderr
    unreachable = served.cli("top", *nowhere, check=False)
    assert unreachable.returncode == 1 and unreachable.stdout == ""


def test_every_pprof_file_gives_its_totals(served):
    for entry in corpus.entries("pprof"):
        for wanted in entry["sample_types"]:
            arguments = [corpus.path(entry["file"]), "--type", wanted["type"], "--output", "json"]
            answer = json.loads(served.cli("top", *arguments, "--limit", 1).stdout)
            assert answer["total"] == wanted["total"], entry["file"]


def test_export_and_pgo(served, tmp_path):
    shop = ["--service", "shop", *RANGE]
    stacks = {
        "main;parse": 540 * SECOND,
        "main;parse;scan": 900 * SECOND,
        "main;sell": 360 * SECOND,
    }
    folded = served.cli("export", *shop, "--format", "folded").stdout
    assert api.read_folded(folded.encode()) == stacks
    for name in "a.pb.gz", "a.json", "a.svg":
        assert (
            f"Wrote {tmp_path / name} ("
            in served.cli("export", *shop, "--out", tmp_path / name).stdout
        )
    assert pprof.read((tmp_path / "a.pb.gz").read_bytes()).stacks() == stacks
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    for name in "a.pb.gz", "a.json":
        read_back = json.loads(served.cli("top", tmp_path / name, "--output", "json").stdout)
        assert read_back == data(served, "top", "--service", "shop")

    pgo = tmp_path / "default.pgo"
    written = data(served, "pgo", "--service", "shop", "--keep-locations", 2, "--out", pgo)
    assert (written["total"], written["bytes"]) == (1800 * SECOND, pgo.stat().st_size)
    assert "parse;scan" in pprof.read(pgo.read_bytes()).stacks()
    kept = pgo.read_bytes()
    empty = served.cli("pgo", "--service", "shpo", "--out", pgo, check=False)
    assert empty.returncode == 1 and "shop" in empty.stderr and pgo.read_bytes() == kept
    full = served.cli("export", *shop, "--out", "/dev/full", check=False)
    assert full.returncode == 1 and "No space" in full.stderr


def test_an_empty_answer_says_why_and_how_to_go_on(served):
    misspelt = served.cli("top", "--service", "shpo", "--output", "json")
    assert misspelt.stdout == '{"total":0,"functions":[]}\n'
    assert misspelt.stderr == 'There is no service "shpo".\nPerhaps:\n  shop\n'
    for command in "top", "tree", "series", "services", "labels":
        stale = served.cli(command, "--service", "huge")
        assert stale.stdout == ""
        hint = re.search(r"give (--from \d+ --to \d+)", stale.stderr)[1]
        assert served.cli(command, "--service", "huge", *hint.split()).stdout
    assert "Perhaps:\n  service_name\n" in served.cli("labels", "srevice", *RANGE).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["top", "--selector", "{a=}"], 1, "column 4"),
        (["top", "--from", "yesterday"], 2, "--from"),
        (["top", "--limit", "-1"], 2, "--limit"),
        (["top", "--sevrice", "shop"], 2, "--service"),
        (["top", "--output", "yaml"], 2, "json"),
        (["series", "--step", "1ms"], 1, "--max-query-points"),
        (["search"], 2, "REGEX"),
        (["completion", "csh"], 2, "bash, zsh or fish"),
        (["pgo"], 1, "--service"),
        (["diff", "--earlier", "1h", "--base-to", "now"], 1, "not both"),
        (["diff", "--earlier", "30000d"], 1, "before 1970"),
        (["tree", "--invert", "--callers", "main"], 1, "only one of"),
        (["labels", "--prefix", "a"], 1, "need a label's name"),
        (["regressions", "--min-increase", "much"], 2, "--min-increase"),
        (["export", "--output", "json", "--out", "-"], 1, "--out to name a file"),
        (["admin", "inspect", "a-key", "--objects"], 1, "not both"),
        (["services", "shop", "more"], 2, "unexpected argument"),
    ],
)
def test_mistakes_are_named(served, arguments, status, words):
    failed = served.cli(*arguments, check=False)
    assert (failed.returncode, failed.stdout) == (status, "") and words in failed.stderr


def test_names_cannot_command_the_terminal(served):
    where = ["--service", "a b$(id)", "--from", 0]
    commands = [["top"], ["tree"], ["services"], ["labels", "v"], ["series", "--by", "v"]]
    commands += [["search", "x"], ["diff", "--base-service", "shop"], ["top", "--focus", "nextt"]]
    for command in commands:
        result = served.cli(*command, *where)
        assert r"x\x1b]0,title\x07\u009b2J\u202e\x0anext" in result.stdout + result.stderr, command
        assert not set(result.stdout + result.stderr) & set("\x1b\x07\x9b\u202e")
    printed = served.cli("top", *where, "--output", "json").stdout
    assert json.loads(printed)["functions"][0]["name"] == HOSTILE
    assert not set(printed) & set("\x1b\x07\x9b\u202e")


class Terminal:
    """A command with a pseudo-terminal for all its streams."""

    def __init__(self, command, env, folder=None):
        self.seen = ""
        self.master, slave = pty.openpty()
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.process = subprocess.Popen(list(map(str, command)), env=env, cwd=folder, **streams)
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def wait_for(self, words):
        while words not in self.seen:
            assert select.select([self.master], [], [], PATIENCE_SECONDS)[0], self.seen
            self.seen += os.read(self.master, 65536).decode(errors="replace")
        return self.seen


@pytest.fixture
def env(served):
    path = f"{tools.BIN}{os.pathsep}{os.environ['PATH']}"
    own = {"PATH": path, "FLARESTACK_URL": served.url, "TERM": "xterm", "NO_COLOR": ""}
    return tools.clean_environment(own)


def test_a_terminal_gets_colour_progress_and_no_binary(served, env, tmp_path):
    served.signal(signal.SIGSTOP)
    try:
        with Terminal(["flarestack", "top", *RANGE], env) as terminal:
            terminal.wait_for("waiting for the answer")
            served.signal(signal.SIGCONT)
            assert "\r\x1b[Kcpu: \x1b[1m30.6 min\x1b[0m" in terminal.wait_for("Read ")
    finally:
        served.signal(signal.SIGCONT)
    with Terminal(["flarestack", "top", *RANGE], env | {"NO_COLOR": "1"}) as terminal:
        assert "\x1b[0m" not in terminal.wait_for("Read ")
    for words in "Wrote shop-cpu.pb.gz", "File exists":
        with Terminal(
            ["flarestack", "export", "--service=shop", *RANGE], env, tmp_path
        ) as terminal:
            terminal.wait_for(words)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shells_complete(env, shell, tmp_path):
    options, setup = {
        "bash": (["--norc"], "source <(flarestack completion bash)"),
        "zsh": (["-f"], "autoload compinit; compinit -u -D; source <(flarestack completion zsh)"),
        "fish": (["--no-config"], "flarestack completion fish | source"),
    }[shell]
    lines = [
        ("admin set", "admin|settle|"),
        ("serve --data-d", "serve|--data-dir|"),
        ("top --agg", "top|--aggregation|"),
        ("top --sort=t", "top|--sort=total|"),
        ("top --service recent --type c", "top|--service|recent|--type|cpu|"),
        ("labels --service a", "labels|--service|a b$(id)|"),
    ]
    # Each line is completed, and then shown by printf in place of being run.
    command = ["setsid", "--ctty", "--wait", tools.require(shell), *options, "-i"]
    with Terminal(command, env | {"HOME": str(tmp_path)}, tmp_path) as terminal:
        os.write(terminal.master, f"{setup}; printf '%s|' set up\r".encode())
        terminal.wait_for("set|up|")
        for typed, completed in lines:
            os.write(terminal.master, f"flarestack {typed}\t\x01printf '%s|' \r".encode())
            terminal.wait_for(f"flarestack|{completed}")
