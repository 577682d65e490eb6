"""Go's pprof labels, on stripped builds of tests/runtimes/go."""

import re
import subprocess
from collections import Counter

import pytest

from harness.agent import Agent, record, waiting
from harness.client import metric
from harness.processes import wait_for
from harness.runtimes import PROGRAMS, installed, versions
from harness.tools import clean_environment

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
EXPECTED = {
    "checkout": {"route": "/checkout", "trace_id": TRACE, "span_id": SPAN},
    "search": {"route": "/search", "customer": "Zoë"},
    "plain": {},
    "crowded": {f"key{n}": f"value{n}" for n in range(10, 26)} | {"span_id": "00000000000000ff"},
    "odd": {"span_id": "not hex", "long": "x" + "é" * 127, "bytes": "a\ufffd"},
}


def build(folder, version="1.19-debian", *flags, cgo=False):
    settings = {"GOROOT": "", "GOTOOLCHAIN": "local", "CGO_ENABLED": str(int(cgo)), "CC": "gcc"}
    go = [installed("go", version) / "bin/go", "build", "-buildvcs=false", "-ldflags=-s -w"]
    command = [*go, *flags, "-o", folder / "labels", "."]
    subprocess.run(command, cwd=PROGRAMS / "go", env=clean_environment(settings), check=True)
    return folder / "labels"


def check_labels(taken):
    """The first samples come before the agent knows the program, and have none."""
    seen = {name: Counter() for name in EXPECTED}
    for sample in taken.profile.samples:
        if found := re.search(r";main\.(\w+);main\.burn", sample.stack):
            labels = {k: v for k, v in sample.labels.items() if k != "executable"}
            assert labels in [EXPECTED[found[1]], {}], sample
            seen[found[1]][labels == EXPECTED[found[1]]] += sample.values[0]
    for name, times in seen.items():
        assert times[True] > 0.5 * times.total(), (name, times)


@pytest.mark.parametrize("version", versions("go"))
def test_samples_have_their_goroutines_labels_and_inlined_calls(tmp_path, version):
    taken = record(tmp_path, build(tmp_path, version), 1, frequency=499)
    check_labels(taken)
    assert taken.share(r"main\.burn;main\.inlined$") > 0.1, taken


@pytest.mark.matrix
def test_a_position_independent_program_has_them_too(tmp_path):
    check_labels(record(tmp_path, build(tmp_path, "1.26.3", "-buildmode=pie"), 1, frequency=499))


def test_thread_local_variables_of_c_do_not_hide_them(tmp_path):
    program = build(tmp_path, "1.19-debian", "-tags=with_c", cgo=True)
    taken = record(tmp_path, program, 1, frequency=499)
    check_labels(taken)
    assert taken.only(route="/c").time_ns("burn_in_c|0x") > 0


def run_to_the_server(launch, serve, program, until):
    script = 'echo waiting; read -r line; "$0" 1; echo done; exec sleep 600'
    with waiting("sh", "-c", script, program) as process:
        agent = launch(Agent, "--url", serve.url, "--frequency", 199, "--pid", process.pid)
        process.stdin.close()
        assert process.stdout.readline() == b"done\n"
        wait_for(lambda: until(agent), "the metric")
        agent.stop()
    return agent


def test_the_server_selects_by_label_and_by_span(tmp_path, launch, serve):
    run_to_the_server(launch, serve, build(tmp_path), lambda agent: True)
    by_route = serve.client.stacks('{service_name="labels", route="/checkout"}')
    working = {re.search(r"main\.(\w+);main\.burn", s)[1] for s in by_route if "main.burn" in s}
    assert working == {"checkout"}
    assert serve.client.stacks('{service_name="labels"}', spanSelector=[SPAN]) == by_route
    # As for any compiled program, its build stands for its version.
    assert serve.client.label_values("service.version", '{service_name="labels"}')


def test_an_unknown_version_keeps_its_frames_with_a_line_and_a_metric(tmp_path, launch, serve):
    program = build(tmp_path)
    program.write_bytes(program.read_bytes().replace(b"go1.19", b"go1.99"))
    name = "flarestack_agent_runtime_unsupported_total"
    agent = run_to_the_server(
        launch, serve, program, lambda a: metric(a.address, name, runtime="go")
    )
    assert agent.log().count("without its go labels: it is from Go 1.99") == 1
    assert any("main.checkout" in stack for stack in serve.client.stacks('{service_name="labels"}'))
    assert not serve.client.stacks('{service_name="labels", route=~".+"}')
