"""The scraper through a long outage, and through a real OpenTelemetry Collector."""

import json
import time

import pytest

from harness import pprof, sdks
from harness.faults import FaultProxy, answer
from harness.processes import free_address, wait_for
from harness.scraping import (
    ALLOC_SPACE,
    GoService,
    GrowingHeap,
    Scraper,
    allocated_mebibytes,
    job,
    only,
    through,
)
from harness.tools import require

OUTAGE_SECONDS = 120


def test_a_two_minute_outage_loses_and_doubles_nothing(launch, serve):
    """The receiver is killed with requests under way."""
    target, service = launch(FaultProxy), launch(GoService)
    growing = target.inject(GrowingHeap()).fault
    jobs = [job("app", target.address), job("go", service.address, scrape_interval="1s")]
    scraper = launch(Scraper, jobs, "--store-address", serve.address, "--insecure")
    scraper.wait_health("go")
    wait_for(lambda: serve.client.total('{service_name="app"}', ALLOC_SPACE))

    serve.kill()
    mebibytes, end = 0, time.monotonic() + OUTAGE_SECONDS
    while time.monotonic() < end:
        service.work(mebibytes=3)
        mebibytes += 3
        time.sleep(5)
    waiting = scraper.metric("flarestack_export_queued_profiles")
    assert waiting > 100
    serve.start()

    total = growing.hold(scraper, "app")
    wait_for(lambda: scraper.metric("flarestack_export_queued_profiles") < 10)
    assert scraper.dropped() == 0
    assert scraper.stop() == 0
    for _ in ("before compaction", "after"):
        assert serve.client.total('{service_name="app"}', ALLOC_SPACE) == total
        assert allocated_mebibytes(serve.client) == mebibytes
        serve.settle()
    print(f"{waiting:.0f} profiles waited, and {growing.served} scrapes add up")


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_collector_passes_on_equal_totals(launch, serve, tmp_path, protocol):
    address = free_address()
    config = {
        "receivers": {"otlp": {"protocols": {protocol: {"endpoint": address}}}},
        "exporters": {"otlp_grpc": {"endpoint": serve.address, "tls": {"insecure": True}}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["otlp_grpc"]}},
        },
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    otelcol = require("otelcol", "set OTELCOL to an OpenTelemetry Collector")
    flags = ["--config", tmp_path / "config.yaml", "--feature-gates=service.profilesSupport"]
    collector = launch(sdks.Program, [otelcol, *flags])
    wait_for(lambda: "Everything is ready" in collector.log() or not collector.running)

    target, service = launch(FaultProxy), launch(GoService)
    growing = target.inject(GrowingHeap(), path="allocs").fault
    cpu = pprof.write([pprof.Sample("main;hot", [70], {"route": "cart"})])
    recordings = target.inject(answer(200, cpu), path="profile", times=3)
    jobs = [
        job("app", target.address, labels={"k8s.pod.name": "app-1"}),
        job("cpu", target.address, profiling_config=only("process_cpu", delta=True)),
        job("go", service.address, scrape_interval="1s", profiling_config={}),
    ]
    to = ["--store-address", address] if protocol == "grpc" else ["--url", f"http://{address}"]
    scraper = launch(Scraper, jobs, *to, "--insecure")
    scraper.wait_health("go", count=5)
    service.work(mebibytes=40, milliseconds=300, recorded=True)
    wait_for(lambda: allocated_mebibytes(serve.client) >= 40)
    wait_for(lambda: through(serve.client, "main.spin", pprof.CPU))
    wait_for(lambda: scraper.scrapes("cpu") == 3)
    total = growing.hold(scraper, "app")
    assert scraper.dropped() == 0
    assert scraper.stop() == 0 and collector.stop() == 0

    assert serve.client.total('{service_name="app", "k8s.pod.name"="app-1"}', ALLOC_SPACE) == total
    assert serve.client.stacks('{route="cart"}') == {"main;hot": 70 * recordings.hits}
    assert allocated_mebibytes(serve.client) == 40
    assert "block:delay:nanoseconds:contentions:count" in serve.client.profile_types()
    assert "Exporting failed" not in collector.log() and "Partial success" not in collector.log()
