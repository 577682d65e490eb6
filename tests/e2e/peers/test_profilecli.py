"""Pyroscope's own command-line client, against us."""

import json
import re
import subprocess
import time

import pytest

from harness import pprof, tools
from harness.native import Program
from harness.pprof import Sample
from harness.processes import Process, free_address, wait_for

SPAN, TRACE = "00000000000000a1", "c3" * 16
SHOP = '--query={service_name="shop"}'
STACKS = {"main;pay;sign": 3, "main;log": 4}


@pytest.fixture(scope="module")
def cli(profilecli_path, shared_serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profilecli")

    def run(*arguments):
        command = [profilecli_path, *arguments, "--url", shared_serve.url]
        env = tools.clean_environment()
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=120)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    def stacks(*arguments):
        run("query", *arguments, SHOP, "--output=pprof=out.pb.gz", "--force")
        return pprof.read((folder / "out.pb.gz").read_bytes()).stacks()

    link = {"span_id": SPAN, "trace_id": TRACE}
    samples = [Sample("main;pay;sign", [3], link), Sample("main;log", [4])]
    (folder / "cpu.pb.gz").write_bytes(pprof.write(samples, time_ns=time.time_ns() - 600 * 10**9))
    run("upload", "--extra-labels=service_name=shop", "--extra-labels=pod=one", "cpu.pb.gz")
    run.stacks = stacks
    return run


@pytest.mark.parametrize("protocol", ["connect", "grpc", "grpc-web"])
def test_query_profile(cli, protocol):
    assert cli.stacks("profile", f"--protocol={protocol}") == STACKS


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["profile", "--function-names-only"], STACKS),
        (["profile", "--async"], STACKS),
        (["profile", "--max-nodes=2"], {"main;log": 4, "main;other": 3}),
        (["profile", f"--span-selector={SPAN}"], {"main;pay;sign": 3}),
        (["profile", f"--trace-id={TRACE}"], {"main;pay;sign": 3}),
        (["profile", "--stacktrace-selector=main", "--stacktrace-selector=log"], {"main;log": 4}),
        (["go-pgo", "--keep-locations=2"], {"pay;sign": 3, "main;log": 4}),
    ],
    ids=str,
)
def test_options(cli, arguments, expected):
    assert cli.stacks(*arguments) == expected


def test_listings(cli):
    cli("ready")
    assert "sign" in cli("query", "profile", SHOP)
    assert '"pod": "one"' in cli("query", "series", SHOP, "--output=json")
    assert re.search(r"pod\W+1\b", cli("query", "label-values-cardinality", SHOP))
    assert re.search(r"shop\W+7ns", cli("query", "top", SHOP))


def test_exemplars(cli):
    (exemplar,) = json.loads(cli("query", "exemplars", "profile", SHOP, "--output=json"))[
        "exemplars"
    ]
    assert cli.stacks("profile", "--profile-id", exemplar["profile_id"]) == STACKS
    assert SPAN in cli("query", "exemplars", "span", SHOP)


def test_every_probe_of_the_canary_passes(profilecli_path, serve, tmp_path):
    address = free_address()
    command = [profilecli_path, "canary-exporter", "--url", serve.url, "--listen-address", address]
    command += ["--query-probe-set=all", "--test-delay=100ms", "--test-frequency=1h"]
    canary = Process(command, tmp_path / "canary.log", address, ready_path="/metrics")
    try:
        canary.start()
        wait_for(lambda: "probe_name=query-exemplars" in canary.log(), "the last probe")
        assert "level=error" not in canary.log()
    finally:
        canary.close()
        print(canary.log())


@pytest.mark.parametrize("protocol", ["connect", "grpc", "grpc-web"])
def test_debuginfo(cli, shared_serve, tmp_path, protocol):
    program = Program(tmp_path, name=protocol)
    program.send(shared_serve.client, protocol)
    selector, flag = f'{{service_name="{protocol}"}}', f"--protocol={protocol}"
    with program.full.open("ab") as file:
        file.write(bytes(2 << 20))
    for _ in "sent", "declined":
        cli("debuginfo", "upload", program.full, flag)
    assert shared_serve.client.stacks(selector) == program.stacks()
    listed = f"build_id={program.build_id} name={protocol} type=TYPE_EXECUTABLE_FULL "
    listed += r"state=STATE_UPLOADED size=2\.\d+ ?Mi?B uploaded_at=" + time.strftime("%Y")
    assert re.fullmatch(listed + ".*\n", cli("debuginfo", "list", flag))
    cli("debuginfo", "delete", program.build_id, flag)
    assert not cli("debuginfo", "list", flag)
