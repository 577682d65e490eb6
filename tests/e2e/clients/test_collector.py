"""A real OpenTelemetry Collector between a sender and Flarestack, over each transport."""

import json
import time

import pytest

from harness import corpus, pprof, sdks, wire
from harness.client import request
from harness.processes import free_address, wait_for
from harness.tools import require

PATH = "/v1development/profiles"


def otlp_request():
    """main;hot has 30 samples at 100 Hz, with route="checkout", and main has one."""
    words = ["", "samples", "count", "cpu", "nanoseconds", "main", "hot", "route"]
    at = words.index

    def attribute(key, value):
        return wire.message({1: key, 2: wire.message({1: value})})

    profile = wire.message(
        {
            1: wire.message({1: at("samples"), 2: at("count")}),
            2: [wire.message({1: 1, 2: 1, 4: 30}), wire.message({1: 2, 4: 1})],
            4: 10**9,
            5: wire.message({1: at("cpu"), 2: at("nanoseconds")}),
            6: 10**7,
        }
    )
    profile += wire.varint(3 << 3 | 1) + time.time_ns().to_bytes(8, "little")
    resource = wire.message({1: [attribute("service.name", "otel-app"), attribute("env", "test")]})
    dictionary = {
        1: b"",
        2: [b"", *(wire.message({3: wire.message({1: function})}) for function in (1, 2))],
        3: [b"", wire.message({1: at("main")}), wire.message({1: at("hot")})],
        4: b"",
        5: words,
        6: [b"", attribute(at("route"), "checkout")],
        7: [b"", wire.message({1: wire.packed([2, 1])}), wire.message({1: wire.packed([1])})],
    }
    resource_profiles = wire.message({1: resource, 2: wire.message({2: profile})})
    return wire.message({1: resource_profiles, 2: wire.message(dictionary)})


@pytest.mark.parametrize(
    "exporter, settings",
    [
        ("otlp_grpc", {"tls": {"insecure": True}}),
        ("otlp_grpc", {"tls": {"insecure": True}, "compression": "zstd"}),
        ("otlp_http", {}),
        ("otlp_http", {"encoding": "json", "compression": "zstd"}),
    ],
    ids=["grpc-gzip", "grpc-zstd", "http-proto-gzip", "http-json-zstd"],
)
def test_collector(launch, serve, tmp_path, exporter, settings):
    otelcol = require("otelcol", "set OTELCOL to an OpenTelemetry Collector")
    address = free_address()
    endpoint = serve.address if exporter == "otlp_grpc" else serve.url
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "exporters": {exporter: {"endpoint": endpoint} | settings},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": [exporter]}},
        },
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    flags = ["--config", tmp_path / "config.yaml", "--feature-gates=service.profilesSupport"]
    collector = launch(sdks.Program, [otelcol, *flags])
    wait_for(lambda: "Everything is ready" in collector.log() or not collector.running)

    def send(body):
        request(address, "POST", PATH, body, {"Content-Type": "application/x-protobuf"}).check()

    send(otlp_request())
    sdks.check_cpu(serve.client, "otel-app", "hot")
    assert serve.client.stacks() == {"main;hot": 300_000_000, "main": 10_000_000}

    recording = corpus.entry("otlp/ebpf-v1.10.pb")
    send(corpus.read(recording["file"]))
    off_cpu = recording["sample_types"][1]
    (type,) = wait_for(lambda: set(serve.client.profile_types(start=1)) - {pprof.CPU})
    leaves = sdks.self_values(serve.client.stacks(type=type, start=1))
    assert leaves == dict(off_cpu["top_self"])

    assert collector.stop() == 0
    assert "Exporting failed" not in collector.log() and "Partial success" not in collector.log()
