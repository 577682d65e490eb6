"""Push and /ingest: what goes in comes out, and bad input is refused with its cause."""

import base64
import gzip
import json
import time
import zlib

import pytest

from harness import api, corpus, otlp, pprof, wire
from harness.client import PUSH, push_request
from harness.deployments import Serve

SAMPLE_NS = 10**7
ALL_TIME = {"start": 1}


@pytest.fixture
def client(shared_serve):
    return shared_serve.client


@pytest.fixture
def app(request):
    """A service's name that no other test uses."""
    return "".join(c if c.isalnum() else "-" for c in request.node.name)


def only(service):
    return f'{{service_name="{service}"}}'


def types_of(client, service):
    return client.label_values("__profile_type__", only(service), **ALL_TIME)


def test_push_speaks_connect_json_and_grpc(client, app):
    labels = {"__name__": "process_cpu", "service_name": app}
    client.push({"main;connect": 1}, app).check()
    zipped = gzip.compress(push_request(pprof.write({"main;gzip": 2}, compress=False), labels))
    client.rpc(PUSH, zipped, {"Content-Encoding": "gzip"}, write=True).check()
    series = {
        "labels": [{"name": name, "value": value} for name, value in labels.items()],
        "samples": [{"rawProfile": base64.b64encode(pprof.write({"main;json": 3})).decode()}],
    }
    assert client.rpc(PUSH, {"series": [series]}, write=True).check().json() == {}
    message = push_request(pprof.write({"main;grpc": 4}), labels)
    assert otlp.call(client.write_address, PUSH, message) == b""
    wanted = {"main;connect": 1, "main;gzip": 2, "main;json": 3, "main;grpc": 4}
    assert client.stacks(only(app)) == wanted


@pytest.mark.parametrize(
    ("sent", "kept"), [("my_own", "my_own"), ("godeltaprof_memory", "memory"), ("", "process_cpu")]
)
def test_push_keeps_the_name_of_the_type(client, app, sent, kept):
    client.push({"main": 1}, app, name=sent).check()
    assert types_of(client, app) == [f"{kept}:cpu:nanoseconds:cpu:nanoseconds"]


def test_equal_labels_and_time_count_apart_and_retries_count_once(serve):
    client = serve.client
    second_ns = time.time_ns() // 10**9 * 10**9
    for value in 3, 4:
        client.push(pprof.write({"main": value}, time_ns=second_ns), "hosts").check()
    for _ in range(2):
        client.push(pprof.write({"main": 1}, time_ns=second_ns + 1), "fine-clock").check()
        client.push(pprof.write({"main": 1}, time_ns=second_ns), "id", id="a").check()
        client.push(pprof.write({"main": 1}, time_ns=0), "id-no-time", id="a").check()
        client.push(pprof.write({"main": 1}, time_ns=second_ns), "replicas").check()
        client.ingest(b"main 1", "text", from_=second_ns + 1, sampleRate=10**9).check()
    wanted = {"hosts": 7, "fine-clock": 1, "id": 1, "id-no-time": 1, "replicas": 2, "text": 2}
    assert {service: client.total(only(service)) for service in wanted} == wanted
    serve.settle()
    assert {service: client.total(only(service)) for service in wanted} == wanted


def node(name, value, *children):
    sizes = wire.varint(value) + wire.varint(len(children))
    return wire.varint(len(name)) + name + sizes + b"".join(children)


SPEEDSCOPE = {
    "$schema": "https://www.speedscope.app/file-format-schema.json",
    "shared": {"frames": [{"name": "a"}, {"name": "b"}, {"name": "c"}]},
    "profiles": [
        {"type": "sampled", "unit": "milliseconds", "name": "p", "startValue": 0, "endValue": 30}
        | {"samples": [[0, 1], [0, 2], [0, 1]], "weights": [19.5, 10, 0.5]}
    ],
}
PPROF = pprof.write({"a;b": 2 * SAMPLE_NS, "a;c": SAMPLE_NS}, time_ns=0)
TRIE = node(b"", 0, node(b"a;", 0, node(b"b", 2), node(b"c", 1)))
TREE = node(b"", 0, node(b"a", 0, node(b"b", 2), node(b"c", 1)))
SAME_PROFILE = {
    "folded": (b"a;b 2\na;c 1\n", {"format": "folded"}),
    "default": (b"a;b 2\na;c 1", {}),
    "unknown-format": (b"a;b 2\na;c 1", {"format": "collapsed"}),
    "negative-rate": (b"a;b 2\na;c 1", {"sampleRate": -1}),
    "own-rate": (b"a;b 1\na;c 0.5", {"sampleRate": 50}),
    "as-saved": (gzip.compress("# x\r\n\r\na;b\t2 \r\na;c 1".encode("utf-16")), {}),
    "lines": (b"a;b\na;c\na;b\n", {"format": "lines"}),
    "trie": (TRIE, {"format": "trie"}),
    "trie-type": (TRIE, {"headers": {"Content-Type": "binary/octet-stream+trie"}}),
    "tree": (TREE, {"format": "tree"}),
    "tree-type": (TREE, {"headers": {"Content-Type": "binary/octet-stream+tree"}}),
    "speedscope": (json.dumps(SPEEDSCOPE).encode(), {"format": "speedscope"}),
    "pprof": (PPROF, {"format": "pprof", "sampleRate": 7}),
    "pprof-detected": (PPROF, {}),
    "pprof-form": ({"profile": PPROF, "prev_profile": b""}, {}),
}


@pytest.mark.parametrize("case", SAME_PROFILE)
def test_every_format_gives_the_same_stacks(client, app, case):
    body, parameters = SAME_PROFILE[case]
    assert client.ingest(body, app, **parameters).check().status == 200
    (type_id,) = types_of(client, app)
    assert type_id == pprof.CPU or case == "speedscope"
    assert client.stacks(only(app), type_id) == {"a;b": 2 * SAMPLE_NS, "a;c": SAMPLE_NS}


def test_different_rates_add_up_as_time(client, app):
    client.ingest(b"main 101", app, sampleRate=100).check()
    client.ingest(b"main 19", app, sampleRate=19).check()
    assert types_of(client, app) == [pprof.CPU]
    assert client.total(only(app)) == 2_010_000_000


def test_a_known_suffix_picks_the_type_and_any_other_is_part_of_the_name(client):
    client.ingest(b"main 5", "heap.app.inuse_space", sampleRate=0).check()
    client.ingest(b"main 5", "my.app").check()
    client.ingest(PPROF, "whole.cpu", format="pprof").check()
    assert client.total(only("heap.app"), "memory:inuse_space:bytes::") == 5
    assert client.total(only("my.app")) == 5 * SAMPLE_NS
    assert client.total(only("whole.cpu")) == 3 * SAMPLE_NS


@pytest.mark.parametrize("body", [b"main 1", {"profile": PPROF}], ids=["folded", "pprof"])
def test_a_service_name_tag_wins(client, app, body):
    client.ingest(body, f"{app}{{service_name={app},n=1}}").check()
    client.ingest(body, f"{app}{{service_name={app}-tag,n=2}}").check()
    assert client.label_values("n", only(app)) == ["1"]
    assert client.label_values("n", only(f"{app}-tag")) == ["2"]


def test_the_form_of_the_go_sdk(client, app):
    types = [("contentions", "count"), ("delay", "nanoseconds")]
    block = pprof.write({"main": [1, 9]}, types=types, period_type=types[0])
    config = {"contentions": {"display-name": "block_count"}, "delay": {"cumulative": False}}
    form = {"profile": block, "sample_type_config": json.dumps(config).encode()}
    name = f"{app}{{__session_id__=0011223344556677,otel.scope.name=go}}"
    client.ingest(form, name, spyName="gospy", sampleRate=0, from_=time.time_ns()).check()
    assert client.total(only(app), "block:delay:nanoseconds:contentions:count") == 9
    series = client.series(only(app))[0]
    assert series["pyroscope_spy"] == "gospy"
    assert client.label_values("otel.scope.name", only(app)) == ["go"]
    assert "__session_id__" not in series


@pytest.mark.parametrize(
    ("spy", "sent", "config", "stored", "kind"),
    [
        ("dotnetspy", "inuse-space", None, "inuse_space", "SNAPSHOT"),
        ("dotnetspy", "alloc_space", None, "alloc_space", "DELTA"),
        ("other", "inuse-space", {"inuse-space": {}}, "inuse_space", "SNAPSHOT"),
        ("other", "inuse-space", None, "inuse-space", "DELTA"),
        ("gospy", "written", {"written": {"cumulative": True}}, "written", "CUMULATIVE"),
        ("gospy", "inuse_space", {"inuse_space": {"cumulative": True}}, "inuse_space", "SNAPSHOT"),
    ],
    ids=range(6),
)
def test_the_spy_and_the_type_config_decide_a_type(client, app, spy, sent, config, stored, kind):
    data = pprof.write({"main": 3}, types=[(sent, "bytes")], period_type=("space", "bytes"))
    form = {"profile": data, "sample_type_config": json.dumps(config).encode()}
    client.ingest(form, app, spyName=spy).check()
    (type,) = types_of(client, app)
    assert type.split(":", 1)[1] == f"{stored}:bytes:space:bytes"
    (listed,) = api.call(client, "ListTypes", selection={"service": app})["types"]
    assert listed.get("kind", "KIND_DELTA") == f"KIND_{kind}"


@pytest.mark.parametrize(
    ("spy", "file", "name"),
    [
        ("pyspy", "app.py", "app.py main"),
        ("pyspy", "/srv/app.py", "main"),
        ("rbspy", "/srv/app.rb", "/srv/app.rb main"),
        ("gospy", "app.go", "main"),
    ],
    ids=range(4),
)
def test_some_spies_functions_are_named_with_their_file(client, app, spy, file, name):
    fields = {1: wire.message({1: 1, 2: 2}), 2: wire.message({1: 1, 2: 5})}
    fields[4] = wire.message({1: 1, 4: wire.field(1, 1)})
    fields[5] = wire.message({1: 1, 2: 3, 4: 4})
    fields[6] = ["", "cpu", "nanoseconds", "main", file]
    client.ingest(wire.message(fields), app, spyName=spy, format="pprof").check()
    assert client.stacks(only(app), "process_cpu:cpu:nanoseconds::") == {name: 5}


def test_from_dates_what_has_no_date_of_its_own(client, app):
    own_ms, from_ms = 1_600_000_000_000, 1_700_000_000_000
    for body in (
        pprof.write({"own": 1}, time_ns=own_ms * 10**6),
        pprof.write({"uptime": 1}, time_ns=5 * 10**9),
        b"text 1",
    ):
        client.ingest(body, app, from_=from_ms // 1000, until=from_ms // 1000 + 10).check()
    assert set(client.stacks(only(app), start=own_ms, end=own_ms + 1)) == {"own"}
    assert set(client.stacks(only(app), start=from_ms, end=from_ms + 1)) == {"uptime", "text"}


def test_the_java_sdk_form_with_labels(client, app):
    entry = corpus.entry("jfr/fixture-wall-labels.jfr.gz")
    form = {"jfr": corpus.read(entry["file"]), "labels": corpus.read(entry["labels_file"])}
    now = int(time.time())
    for _ in range(2):  # The second is a retry.
        client.ingest(form, app, format="jfr", sampleRate=100, from_=now, until=now + 10).check()
    wall = "wall:wall:nanoseconds:wall:nanoseconds"
    assert client.total(only(app), wall) == entry["sample_types"][0]["total"] * SAMPLE_NS
    usual = {"service_name", "pyroscope_spy", "jfr_event"}
    assert {name for name in client.label_names(only(app)) if name[0] != "_"} - usual


def test_any_label_name_can_be_selected(client, app):
    labels = {"job-kind": "batch", "span id": "é 1"}
    client.push(pprof.write([pprof.Sample("a", [1], labels), pprof.Sample("b", [1])]), app).check()
    assert client.total(only(app)) == 2
    for name, value in labels.items():
        assert client.stacks(f'{{service_name="{app}","{name}"="{value}"}}') == {"a": 1}


def test_span_ids_select_samples_without_being_labels(client, app):
    spans = [f"{n:016x}" for n in (1, 2)]
    client.push(pprof.write([pprof.Sample(s, [1], {"span_id": s}) for s in spans]), app).check()
    assert "span_id" not in client.label_names(only(app))
    assert client.stacks(only(app), spanSelector=spans[1:]) == {spans[1]: 1}


def test_the_same_lambda_in_fifty_processes_is_one_frame(client, app):
    samples = [pprof.write({f"Shop$$Lambda${n}/0x{n * 977:016x}.run": 1}) for n in range(50)]
    labels = [wire.message({1: "service_name", 2: app})]
    series = wire.message({1: labels, 2: [wire.field(1, sample) for sample in samples]})
    client.rpc(PUSH, wire.field(1, series), write=True).check()
    assert client.stacks(only(app)) == {"Shop$$Lambda_.run": 50}


def test_cut_go_stacks_are_repaired_without_changing_the_total(client, app):
    entry = corpus.entry("pprof/go-heap-inuse-generics.pb.gz")
    data = corpus.read(entry["file"])
    client.push(data, app, name="memory").check()
    before = pprof.read(data).stacks()
    after = client.stacks(only(app), pprof.INUSE_SPACE, **ALL_TIME)
    assert sum(after.values()) == entry["sample_types"][0]["total"]
    assert not any("[go.shape." in stack for stack in after)

    def rooted(stacks):
        mains = ("net/http.(*conn).serve", "runtime.main", "google.golang.org/grpc.(*Server).serve")
        return sum(value for stack, value in stacks.items() if stack.startswith(mains))

    assert rooted(after) > rooted(before)


@pytest.mark.parametrize(
    ("file", "spy"),
    [
        ("go-cpu-generics-truncated.pb.gz", "gospy"),
        ("python-pyspy-labels-uncompressed.pb", "rbspy"),
    ],
)
def test_a_detected_pprof_is_read_as_a_declared_one(client, app, file, spy):
    data = corpus.read(f"pprof/{file}")
    client.ingest(data, f"{app}-declared", spyName=spy, format="pprof").check()
    client.ingest(data, app, spyName=spy).check()
    type = types_of(client, app)[0]
    declared = client.stacks(only(f"{app}-declared"), type, **ALL_TIME)
    assert declared and client.stacks(only(app), type, **ALL_TIME) == declared


def test_goroutines_have_one_type_whichever_way_they_come(shared_serve, client, app, tmp_path):
    kind = ("goroutine", "count")
    data = pprof.write({"main": 3}, types=[kind], period_type=kind)
    client.ingest(data, app).check()
    client.ingest({"profile": data}, app).check()
    client.push(data, app, name="").check()
    (tmp_path / "file").write_bytes(data)
    shared_serve.cli("upload", tmp_path / "file", "--service", app)
    assert types_of(client, app) == ["goroutine:goroutine:count:goroutine:count"]


def test_a_pprof_without_a_period_type_is_accepted(client, app):
    client.push(pprof.write({"main": 1}, period_type=None), app).check()
    assert client.total(only(app), "process_cpu:cpu:nanoseconds::") == 1


def test_an_idle_process_may_send_nothing(client, app):
    for body in b"", {"profile": b""}, pprof.write({}):
        client.ingest(body, app).check()
    assert types_of(client, app) == []


PLAIN = pprof.write({"main;work": 1}, compress=False)
STRING_FOUR = wire.message(
    {
        1: wire.message({1: 1, 2: 2}),
        2: wire.message({1: 1, 2: 1}),
        4: wire.message({1: 1, 4: wire.field(1, 1)}),
        5: wire.message({1: 1, 2: 4}),
        6: ["", "cpu", "nanoseconds", "main"],
    }
)
BAD_PPROF = {
    "truncated": (PLAIN[:-3], "truncated"),
    "truncated-gzip": (gzip.compress(PLAIN)[:-12], "gzip"),
    "string-four": (STRING_FOUR, "string 4"),
    "values": (pprof.write({"main": [1, 2]}), "2 values for 1 sample types"),
    "overflow": (pprof.write({"a": 2**62, "b": 2**62}), "64 bits"),
    "html": (b"<html>502 Bad Gateway</html>", "not pprof"),
}


@pytest.mark.parametrize("case", BAD_PPROF)
def test_a_bad_pprof_is_refused_and_nothing_of_its_request_is_stored(client, app, case):
    data, cause = BAD_PPROF[case]
    labels = {"service_name": app}
    pushed = client.rpc(PUSH, push_request(PLAIN, labels) + push_request(data, labels), write=True)
    ingested = client.ingest(data, app, format="pprof")
    assert (pushed.status, ingested.status) == (400, 422)
    assert cause in pushed.json()["message"]
    assert cause in ingested.json()["message"]
    assert types_of(client, app) == []


@pytest.mark.parametrize(
    ("body", "parameters", "status", "cause"),
    [
        (b"a 1", {"name": ""}, 400, "parameter name"),
        (b"a 1", {"name": "bad{a=1"}, 400, "braces"),
        (b"a 1", {"name": b"bad{a=\xff}"}, 400, "UTF-8"),
        (b"a 1", {"from": "teatime"}, 400, "parameter from"),
        (b"a 1", {"until": "teatime"}, 400, "parameter until"),
        (b"a 1", {"from": "now+2d"}, 400, "reject_newer_than"),
        (b"a 1\nb 99999999999999999999999", {}, 422, "line 2"),
        (b"\x00\x01\x02\xff" * 9, {}, 422, ""),
        (b"FLR\x00\x00\x02", {"format": "jfr"}, 422, "JFR"),
        (b"[" * 100_000, {"format": "speedscope"}, 422, ""),
        ({"file": PLAIN}, {}, 422, "no part named profile"),
        ({"profile": PLAIN, "prev_profile": PLAIN}, {}, 422, "prev_profile"),
        ({"profile": PLAIN, "sample_type_config": b"{"}, {}, 422, "sample_type_config"),
    ],
    ids=range(13),
)
def test_a_bad_ingest_request_names_its_cause(client, body, parameters, status, cause):
    reply = client.ingest(body, **({"name": "bad"} | parameters))
    assert reply.status == status, reply.text
    assert cause in reply.json()["message"]
    assert types_of(client, "bad") == []


def test_a_bad_push_request_names_its_cause(client):
    twice = [wire.message({1: "pod", 2: value}) for value in "ab"]
    for message, cause in (
        (b"", "no profiles"),
        (push_request(PLAIN, {"a": "1"})[:-1], "truncated"),
        (wire.field(1, wire.message({1: twice, 2: wire.field(1, PLAIN)})), "given twice"),
        (push_request(PLAIN, {"service_name": "a\0b"}), "NUL"),
        (push_request(PLAIN, {"": "a"}), "empty"),
        (wire.field(1, wire.field(2, wire.field(2, "id"))), "raw_profile is empty"),
        (wire.field(1, wire.field(2, wire.field(1, 7))), "not this call's message"),
    ):
        reply = client.rpc(PUSH, message, write=True)
        assert (reply.status, reply.json()["code"]) == (400, "invalid_argument")
        assert cause in reply.json()["message"]


def test_bombs_and_oversized_bodies_stay_within_the_memory_limit(launch):
    server = launch(Serve, "--memory-limit", "128MiB")
    client = server.client
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join(packer.compress(bytes(2**20)) for _ in range(512)) + packer.flush()
    for reply in (
        client.push(bomb),
        client.ingest(bomb),
        client.ingest({"jfr": bomb}, format="jfr"),
        client.rpc(PUSH, bomb, {"Content-Encoding": "gzip"}, write=True),
        otlp.post(client, bomb, headers={"Content-Encoding": "gzip"}),
        client.ingest(bytes(2**27), format="pprof"),
        # It outgrows the memory little by little, which must not look like a passing overload.
        client.rpc(PUSH, wire.field(1, wire.field(2, [wire.field(1, PLAIN)] * 50_000)), write=True),
    ):
        assert reply.status in (400, 413), reply.text
        assert "raise" in reply.text
    assert client.profile_types() == []
    client.push({"main": 1}).check()
    assert server.stayed_within(128 * 2**20)
