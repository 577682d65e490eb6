"""OTLP over both transports, and Parca's write calls."""

import base64
import gzip
import json
import queue
import time

import grpc
import pytest

from harness import corpus, otlp, pprof, wire
from harness.deployments import Serve
from harness.processes import free_address

PARCA = "/parca.profilestore.v1alpha1.ProfileStoreService/"
DAY_NS = 86400 * 10**9


@pytest.fixture
def client(shared_serve):
    return shared_serve.client


def only(service):
    return f'{{service_name="{service}"}}'


def one(service, value=5, **options):
    return otlp.export([otlp.Profile(service, {"main;work": value})], **options)


def test_both_transports_on_the_main_and_the_extra_ports(launch):
    extra = [free_address(), free_address()]
    server = launch(Serve, "--otlp-listen", ",".join(extra))
    for address in server.address, *extra:
        client = type(server.client)(address, address)
        reply = otlp.post(client, one("http", 1)).check()
        assert (reply.body, reply.headers["Content-Type"]) == (b"", "application/x-protobuf")
        otlp.post(
            client, gzip.compress(one("http", 2)), headers={"Content-Encoding": "gzip"}
        ).check()
        assert otlp.call(address, otlp.GRPC_PATH, one("grpc", 3)) == b""
        otlp.call(address, otlp.GRPC_PATH, one("grpc", 4), compression=grpc.Compression.Gzip)
    assert server.client.stacks(only("http")) == {"main;work": 9}
    assert server.client.stacks(only("grpc")) == {"main;work": 21}


def test_zstd(client):
    body = one("zstd")
    # A frame of one raw block.
    frame = b"\x28\xb5\x2f\xfd\x00\x00" + (len(body) << 3 | 1).to_bytes(3, "little") + body
    otlp.post(client, frame, headers={"Content-Encoding": "zstd"}).check()
    assert client.total(only("zstd")) == 5


def test_revision_1_9_stores_its_value(client):
    otlp.post(client, one("old-revision", revision="1.9")).check()
    assert client.total(only("old-revision")) == 5


def test_json_is_answered_in_json(serve):
    body = corpus.read("otlp/ebpf-v1.10.json")
    assert otlp.post(serve.client, body, "application/json; charset=utf-8").check().json() == {}
    assert pprof.CPU in serve.client.profile_types(start=1)
    refused = otlp.post(serve.client, body[:-9], "application/json")
    assert (refused.status, refused.json()["code"]) == (400, 3)


def test_an_empty_export_succeeds(client):
    assert otlp.post(client, b"").check().body == b""
    assert otlp.call(client.write_address, otlp.GRPC_PATH, b"") == b""


def test_a_known_kind_gets_the_type_of_the_sdks_and_a_pid_is_no_label(client):
    heap = otlp.Profile("heap", {"main": 7}, ("inuse_space", "bytes"), ("space", "bytes"))
    heap.attributes = {"process.pid": 42, "k8s.pod.name": "web"}
    otlp.post(client, otlp.export([heap])).check()
    assert client.total('{"k8s.pod.name"="web"}', pprof.INUSE_SPACE) == 7
    assert "process.pid" not in client.series(only("heap"))[0]


def test_a_retry_counts_once_whatever_travels_beside_it(client):
    first, second = (otlp.Profile("retried", {s: 1}, id=s.encode() * 16) for s in "ab")
    otlp.post(client, otlp.export([first, second])).check()
    otlp.post(client, otlp.export([second])).check()
    assert client.stacks(only("retried")) == {"a": 1, "b": 1}


def test_refused_profiles_are_a_partial_success_unless_all_are(client):
    early = otlp.Profile("partial", {"early": 1}, time_ns=time.time_ns() + DAY_NS)
    body = otlp.export([early, otlp.Profile("partial", {"good": 1}), early])
    for reply in (
        otlp.post(client, body).check().body,
        otlp.call(client.write_address, otlp.GRPC_PATH, body),
    ):
        partial = wire.parse(wire.last(wire.parse(reply), 1))
        assert wire.last(partial, 1) == 2
        assert b"reject_newer_than" in wire.last(partial, 2)
    assert client.stacks(only("partial")) == {"good": 1}

    reply = otlp.post(client, otlp.export([early]))
    status = wire.parse(reply.body)
    assert (reply.status, wire.last(status, 1)) == (400, 3)
    assert b"reject_newer_than" in wire.last(status, 2)


def test_a_partial_success_in_json_follows_protobufs_mapping(client):
    good = {"sampleType": {"typeStrindex": 1, "unitStrindex": 2}, "samples": [{"values": [5]}]}
    early = good | {"timeUnixNano": str(time.time_ns() + DAY_NS)}
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "in-json"}}]}
    scopes = [{"profiles": [early, good, early]}]
    request = {"resourceProfiles": [{"resource": resource, "scopeProfiles": scopes}]}
    request["dictionary"] = {"stringTable": ["", "cpu", "nanoseconds"]}
    reply = otlp.post(client, json.dumps(request).encode(), "application/json").check()
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.json()["partialSuccess"]["rejectedProfiles"] == "2"
    assert "reject_newer_than" in reply.json()["partialSuccess"]["errorMessage"]
    assert client.total(only("in-json")) == 5


def test_damage_is_never_retried(client):
    nested = wire.field(1, "x")
    for _ in range(5000):
        nested = wire.field(5, wire.field(1, nested))
    deep = otlp.export([otlp.Profile("damaged", {"main": 1})])
    attribute = wire.field(1, wire.field(1, wire.message({1: "deep", 2: nested})))
    resource = wire.parse(deep)
    deep = wire.message(
        {1: attribute + wire.field(2, wire.parse(resource[1][0])[2]), 2: resource[2]}
    )
    for body in one("damaged")[:-2], deep:
        assert otlp.post(client, body).status == 400
        with pytest.raises(grpc.RpcError) as raised:
            otlp.call(client.write_address, otlp.GRPC_PATH, body)
        assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert client.total(only("damaged")) == 0


def test_a_rate_limit_tells_exporters_to_retry(launch, tmp_path):
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text("defaults: {ingestion_rate_mb: 0.0000001}")
    client = launch(Serve, "--overrides-file", overrides).client
    otlp.post(client, otlp.export([otlp.Profile("app", {"f" * 1000: 1})])).check()
    reply = otlp.post(client, one("app"))
    assert reply.status == 429
    assert reply.headers.get_all("Retry-After") == ["60"]
    with pytest.raises(grpc.RpcError) as raised:
        otlp.call(client.write_address, otlp.GRPC_PATH, one("app"))
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    status = wire.parse(dict(raised.value.trailing_metadata())["grpc-status-details-bin"])
    assert wire.last(wire.parse(status[3][0]), 1) == b"type.googleapis.com/google.rpc.RetryInfo"


def test_an_export_of_1300_profiles_is_one_flush(serve):
    profiles = [otlp.Profile(f"s{n % 65}", {f"main;f{n % 7}": 1}) for n in range(1300)]
    otlp.post(serve.client, otlp.export(profiles)).check()
    assert serve.metric("flarestack_segment_writer_flushes_total") == 1
    assert serve.client.total() == 1300


def write_raw(labels, data):
    pairs = [wire.message({1: name, 2: value}) for name, value in labels.items()]
    return wire.field(2, wire.message({1: wire.field(1, pairs), 2: wire.field(1, data)}))


def test_write_raw_takes_the_service_from_the_job(client):
    kind = ("goroutine", "count")
    data = pprof.write({"main": 3}, types=[kind], period_type=kind, duration_ns=0)
    message = write_raw({"__name__": "goroutine", "job": "scraped", "instance": "a:80"}, data)
    assert otlp.call(client.write_address, PARCA + "WriteRaw", message) == b""
    selector = '{service_name="scraped",instance="a:80"}'
    assert client.total(selector, "goroutine:goroutine:count:goroutine:count") == 3


def test_write_raw_as_json(client):
    labels = {"__name__": "process_cpu", "job": "ignored", "service.name": "parca-json"}
    series = {
        "labels": {"labels": [{"name": name, "value": value} for name, value in labels.items()]},
        "samples": [{"rawProfile": base64.b64encode(pprof.write({"main": 4})).decode()}],
    }
    body = json.dumps({"series": [series], "normalized": True})
    headers = {"Content-Type": "application/json"}
    assert client.request("POST", "/api/profiles/writeraw", body, headers).check().json() == {}
    assert client.total(only("parca-json")) == 4


def test_arrow_writes_name_the_way_in(client):
    with pytest.raises(grpc.RpcError) as unary:
        otlp.call(client.write_address, PARCA + "WriteArrow", wire.field(1, b"arrow"))
    # Parca Agent keeps its side of the stream open until it has an answer.
    outgoing = queue.Queue()
    outgoing.put(wire.field(1, b"arrow"))
    with otlp.channel(client.write_address) as channel, pytest.raises(grpc.RpcError) as stream:
        next(channel.stream_stream(PARCA + "Write")(iter(outgoing.get, None), timeout=20))
    outgoing.put(None)
    for raised in unary, stream:
        assert raised.value.code() == grpc.StatusCode.UNIMPLEMENTED
        assert "OTLP" in raised.value.details()
