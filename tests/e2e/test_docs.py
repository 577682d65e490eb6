"""The references are current, the manual names only what exists, and its examples work."""

import json
import os
import re
import subprocess
import time

import pytest

from harness import api, pprof, protos, tools
from reference import flags, metrics, pages

MANUAL = [*tools.ROOT.glob("*.md"), *tools.ROOT.glob("docs/*.md")]
MAY_BE_EMPTY = {"DeleteFile", "ListMissingSymbols", "ListSymbols", "DeleteSymbols"}


def examples(page):
    text = (tools.ROOT / "docs" / page).read_text()
    return re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell_of(server, folder):
    path = f"{tools.BIN}{os.pathsep}{os.environ['PATH']}"
    env = tools.clean_environment({"PATH": path, "FLARESTACK_URL": server.url})

    def run(command):
        command = command.replace("http://127.0.0.1:4040", server.url)
        done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True)
        status = 1 if command.endswith("exits with 1") else 0
        assert done.returncode == status, f"{command}: {done.stdout} {done.stderr}"
        return done

    return run


@pytest.fixture(scope="module")
def shell(shared_serve, tmp_path_factory):
    client, folder = shared_serve.client, tmp_path_factory.mktemp("docs")
    for version, age in ("1", 7 * api.DAY), ("1", 0), ("2", 0):
        at = time.time_ns() - age - api.MINUTE
        stack = "main.main;main.parse;encoding/json.Unmarshal"
        samples = [pprof.Sample(stack, [int(version)], {"span_id": "00000000000000aa"})]
        client.push(pprof.write(samples, time_ns=at), "shop", {"version": version}).check()
    heap = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes")}
    client.push(pprof.write({"main.cache": 5}, time_ns=at, **heap), "shop", name="memory").check()
    return shell_of(shared_serve, folder)


def test_the_references_are_current():
    wanted = pages.wanted()
    stale = [name for name in wanted if wanted[name] != (tools.ROOT / "docs" / name).read_text()]
    assert not stale, "run `make reference`"


def test_the_reference_has_each_metric_as_a_server_shows_it(shell, shared_serve):
    text = shared_serve.client.get("/metrics").check().text
    shown = set(re.findall(r"^# HELP (\w+) (.*)\n# TYPE \w+ (\w+)$", text, re.MULTILINE))
    assert len(shown) > 50
    assert shown <= {(m.name, m.meaning, m.kind) for m in metrics.metrics()}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def test_every_link_leads_somewhere():
    broken = []
    for page in MANUAL:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
    listed = re.findall(r"\]\(docs/(\S+\.md)", (tools.ROOT / "README.md").read_text())
    assert set(listed) == {page.name for page in tools.ROOT.glob("docs/*.md")}


def test_every_command_line_has_only_flags_that_exist():
    programs = flags.programs()
    names = "|".join(sorted(programs, key=len, reverse=True))
    text = "".join(page.read_text() for page in MANUAL).replace("\\\n", " ")
    lines = re.findall(rf"\b({names})( [^`|#\n]*)", text)
    assert len(lines) > 50
    for name, rest in lines:
        used = set(re.findall(r" (--[\w-]+)", rest.partition(" -- ")[0]))
        assert used <= {flag.name for flag in programs[name].flags}, name + rest


def test_every_call_has_a_curl_example_that_works(shell):
    tools.require("curl")
    download, *calls = examples("api.md")
    assert shell(download).stdout == b"main.main;main.parse;encoding/json.Unmarshal 3\n"
    answered = []
    for command in calls:
        method = re.search(r"Service/(\w+)", command)[1]
        answer = json.loads(shell(command.rstrip() + " --fail").stdout)
        path = re.search(r"/flarestack\S+", command)[0]
        protos.check_json(answer, protos.declared().calls[path][1])
        assert "noMatch" not in json.dumps(answer), command
        assert set(answer) - {"stats", "summary"} or method in MAY_BE_EMPTY, command
        answered.append(method)
    folder = tools.ROOT / "proto/flarestack/v1"
    names = ["query", "regressions", "insights"]
    proto = "".join((folder / f"{name}.proto").read_text() for name in names)
    assert answered == re.findall(r"rpc (\w+)", proto)


def test_every_recipe_works(shell):
    commands = "".join(examples("cli.md")).splitlines()
    assert len(commands) > 10
    for command in commands:
        done = shell(command)
        assert done.stdout and not done.stderr, command


# Any line of a page's examples that one server can answer. The others need a cluster or a peer.
LOCAL_COMMAND = re.compile(
    r"^(?:\$ )?((?:printf .*\|\n\s*curl|curl|flarestack (?!serve |admin cluster [ar]))"
    r"(?:'[^']*'|\\\n|.)*)",
    re.MULTILINE,
)
GUIDES = """admin-api admin cluster compatibility cost formats ingest leaks protocols
    recording-rules regressions security symbols""".split()


@pytest.mark.parametrize("guide", GUIDES)
def test_every_command_of_a_guide_works(serve, tmp_path, guide):
    tools.require("curl")
    profile = pprof.write({"main.main;main.parse": 10**14}, time_ns=time.time_ns() - api.MINUTE)
    for service in "shop", "store":
        for labels in (
            {"version": "1.4.0", "track": "stable"},
            {"version": "1.5.0", "track": "canary"},
        ):
            serve.client.push(profile, service, labels).check()
    for name in "cpu", "main", "branch":
        (tmp_path / f"{name}.pb.gz").write_bytes(profile)
    (tmp_path / "build").mkdir()
    compiler = [tools.require("gcc"), "-g", "-Wl,--build-id=0x0123456789abcdef", "-xc", "-"]
    subprocess.run([*compiler, "-o", tmp_path / "build/shop"], input=b"int main(){}", check=True)

    text = (tools.ROOT / f"docs/{guide}.md").read_text()
    blocks = re.findall(r"^```(?:sh|console)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    commands = LOCAL_COMMAND.findall("".join(blocks))
    assert commands
    run = shell_of(serve, tmp_path)
    for command in commands:
        command = command.replace("BUILD_ID", "0123456789abcdef")
        run(command.replace("team-a", "anonymous").replace("curl ", "curl --fail-with-body "))
