"""`flarestack upload`."""

import json
import shlex
import time

import pytest

from harness import corpus, faults, pprof, wire
from harness.deployments import Serve

DAY_NS = 86_400 * 10**9
HEAP = "memory:inuse_space:bytes:space:bytes"


@pytest.fixture
def upload(shared_serve, tmp_path, request):
    """upload(content, flags...) stores under a service of the test's own."""

    def run(content, *flags, check=True):
        path = tmp_path / "profile"
        path.write_bytes(content)
        return shared_serve.cli("upload", path, "--service", run.service, *flags, check=check)

    run.service = request.node.name
    run.selector = f'{{service_name="{run.service}"}}'
    return run


def test_the_files_time_is_kept_and_the_printed_command_shows_it(shared_serve, upload):
    then_ns = time.time_ns() - 3 * DAY_NS
    printed = upload(pprof.write({"main;work": 5}, time_ns=then_ns)).stdout
    assert shared_serve.client.total(upload.selector) == 0
    then_ms = then_ns // 10**6
    assert shared_serve.client.total(upload.selector, start=then_ms, end=then_ms + 1) == 5

    program, *arguments = shlex.split(printed.splitlines()[-1])
    assert program == "flarestack"
    assert json.loads(shared_serve.cli(*arguments, "--output", "json").stdout)["total"] == 5


def test_time_now_moves_it(shared_serve, upload):
    upload(pprof.write({"main": 5}, time_ns=time.time_ns() - 3 * DAY_NS), "--time", "now")
    assert shared_serve.client.total(upload.selector) == 5


def test_a_recording_counts_once_and_undated_text_each_time(shared_serve, upload):
    recording = pprof.write({"dated": 5}, time_ns=time.time_ns() | 1)
    for _ in range(2):
        upload(recording)
        upload(b"undated 1\n", "--time", int(time.time()) // 60 * 60)
    assert shared_serve.client.stacks(upload.selector) == {"dated": 5, "undated": 2 * 10**7}


def test_standard_input_labels_kind_and_notes(shared_serve):
    flags = ["--service", "it's {mine}, a=b", "--label", "zone id=a,b", "--kind", "alloc_space"]
    result = shared_serve.cli("upload", "-", *flags, input="Title \x1b[31m\nmain;new 64\n")
    assert "first line 1" in result.stderr
    assert "\x1b" not in result.stderr
    selector = """{service_name="it's {mine}, a=b", "zone id"="a,b"}"""
    assert shared_serve.client.stacks(selector, "memory:alloc_space:bytes::") == {"main;new": 64}


def test_perf_script_and_cpuprofile_are_detected(shared_serve, upload):
    upload(b"app 7 1.5: 900 cpu-clock:\n\t4a0 work+0x1 (/app)\n\t4b0 main+0x2 (/app)\n\n")
    node = {"id": 1, "callFrame": {"functionName": "render"}}
    v8 = {"nodes": [node], "startTime": 0, "endTime": 5, "samples": [1], "timeDeltas": [2]}
    upload(json.dumps(v8).encode("utf-16"))
    assert shared_serve.client.stacks(upload.selector) == {"main;work": 900, "render": 3000}


def test_a_snapshot_that_is_split_over_requests_stays_one(shared_serve, upload):
    stacks = {f"main;holder{i}": 10 for i in range(500)}
    kind = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes")}
    upload(pprof.write(stacks, duration_ns=0, **kind), "--request-size", "2KiB")
    assert shared_serve.client.stacks(upload.selector, HEAP) == stacks
    for aggregation in ["MEAN", "PEAK", "LAST"]:
        selection = {"type": HEAP, "service": upload.service}
        question = {"selection": selection | {"aggregation": f"AGGREGATION_{aggregation}"}}
        reply = shared_serve.client.rpc("/flarestack.v1.QueryService/ListFunctions", question)
        assert reply.check().json()["summary"]["total"] == "5000", aggregation


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (b"a 1\nb;c 1,5\n", [], "line 2"),
        (b"PERFILE2\0\0", [], "perf script"),
        (b"a 1\n", ["--label", "env"], "NAME=VALUE"),
        (b"a 1\n", ["--rate", "-1"], "--rate"),
        (b"a 1\n", ["--time", "yesterday"], "--time"),
        (b"a 1\n", ["--time", "2200-01-01"], "reject_newer_than"),
        (pprof.write({"a": 1}), ["--kind", "wall"], "leave out --kind"),
        (b"", [], "is empty"),
    ],
    ids=["text", "perf.data", "label", "rate", "time", "future", "kind", "empty"],
)
def test_a_mistake_is_named_and_stores_nothing(shared_serve, upload, content, flags, cause):
    result = upload(content, *flags, check=False)
    assert result.returncode == 1
    assert cause in result.stderr
    assert result.stdout == ""
    assert shared_serve.client.series(upload.selector) == []


def test_a_missing_file_or_service_is_named(shared_serve, tmp_path):
    absent = shared_serve.cli("upload", tmp_path / "absent", "--service", "a", check=False)
    assert "absent: No such file" in absent.stderr
    assert "--service" in shared_serve.cli("upload", "-", input="a 1\n", check=False).stderr


def test_a_busy_server_is_asked_again(launch, shared_serve, upload):
    proxy = launch(faults.FaultProxy, shared_serve.address)
    proxy.inject(faults.answer(503, wire.message({1: 14, 2: "busy"})), times=1)
    upload(b"main 3\n", "--url", f"http://{proxy.address}")
    assert shared_serve.client.stacks(upload.selector) == {"main": 3 * 10**7}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (wire.field(1, wire.message({1: 2, 2: "too wide"})), "refused 2 of the profiles: too wide"),
        (b"<html>Welcome</html>", "check --url"),
    ],
    ids=["partly refused", "a web page"],
)
def test_a_200_that_is_no_success_fails(launch, upload, body, cause):
    other = launch(faults.FaultProxy)
    other.inject(faults.answer(200, body))
    result = upload(b"main 3\n", "--url", f"http://{other.address}", check=False)
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_a_file_older_than_the_retention_suggests_time_now(launch, tmp_path):
    path = tmp_path / "old.pb.gz"
    path.write_bytes(pprof.write({"main": 5}, time_ns=time.time_ns() - 400 * DAY_NS))
    result = launch(Serve).cli("upload", path, "--service", "old", check=False)
    assert result.returncode == 1
    assert "older than the retention" in result.stderr
    assert "--time now" in result.stderr


def test_go_stacks_can_be_left_as_they_were_cut(shared_serve, upload):
    data = corpus.read("pprof/go-heap-inuse-generics.pb.gz")

    def deepest(*flags):
        label = f"flags={len(flags)}"
        upload(data, "--label", label, *flags)
        selector = f'{{service_name="{upload.service}",flags="{len(flags)}"}}'
        return max(s.count(";") for s in shared_serve.client.stacks(selector, HEAP, start=1))

    assert deepest("--no-repair") < deepest()


def test_a_file_too_large_for_the_servers_memory_goes_in_parts(launch, tmp_path):
    entry = corpus.entry("pprof/go-cpu-large.pb.gz")
    path = tmp_path / "large.pb.gz"
    path.write_bytes(corpus.read(entry["file"]))
    server = launch(Serve, "--memory-limit", "128MiB")
    server.cli("upload", path, "--service", "large", "--time", "now-1m")
    assert server.client.total() == entry["sample_types"][0]["total"]
