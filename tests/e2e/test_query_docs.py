"""docs/api.md is current, and every example in it and in docs/cli.md gives a real answer."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

from harness import api, pprof, tools

MAY_BE_EMPTY = {"DeleteFile", "ListMissingSymbols", "ListSymbols", "DeleteSymbols"}


def examples(page):
    text = (tools.ROOT / "docs" / page).read_text()
    return re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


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
    path = f"{tools.BIN}{os.pathsep}{os.environ['PATH']}"
    env = tools.clean_environment({"PATH": path, "FLARESTACK_URL": shared_serve.url})

    def run(command):
        command = command.replace("http://127.0.0.1:4040", shared_serve.url)
        done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done

    return run


def test_the_reference_is_current():
    subprocess.run([sys.executable, tools.ROOT / "scripts/api_reference.py", "--check"], check=True)


def test_every_call_has_a_curl_example_that_works(shell):
    tools.require("curl")
    download, *calls = examples("api.md")
    assert shell(download).stdout == b"main.main;main.parse;encoding/json.Unmarshal 3\n"
    answered = []
    for command in calls:
        method = re.search(r"Service/(\w+)", command)[1]
        answer = json.loads(shell(command.rstrip() + " --fail").stdout)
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
