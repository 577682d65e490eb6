"""The scraper's numbers, labels and delivery."""

import gzip
import json
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import faults, otlp, pprof, wire
from harness.client import request
from harness.deployments import Serve
from harness.faults import FaultProxy, answer
from harness.processes import free_address, wait_for
from harness.scraping import (
    ALLOC_SPACE,
    BAD,
    GOROUTINES,
    GoService,
    GrowingHeap,
    Scraper,
    all_series,
    allocated_mebibytes,
    heap,
    job,
    make_certificate,
    only,
    through,
)


@pytest.fixture
def target(launch):
    return launch(FaultProxy)


@pytest.fixture
def growing(target):
    return target.inject(GrowingHeap()).fault


def wait_total(client, service, total, type=ALLOC_SPACE):
    selector = f'{{service_name="{service}"}}'
    wait_for(lambda: client.total(selector, type) >= total, f"{total} of {type}")
    assert client.total(selector, type) == total


def test_a_go_service_agrees_with_its_own_counters_through_a_restart(launch, shared_serve):
    client, selector = shared_serve.client, '{service_name="go"}'
    service = launch(GoService)
    service.work(mebibytes=50)  # Before the baseline.
    profiles = {"pprof_config": {"process_cpu": {"delta": True, "seconds": 2}}}
    jobs = [job("go", service.address, scrape_interval="500ms", profiling_config=profiles)]
    scraper = launch(Scraper, jobs, "--store-address", shared_serve.address, "--insecure")

    def allocated():
        return allocated_mebibytes(client, selector)

    def spun():
        return through(client, "main.spin", pprof.CPU, selector)

    def work_and_compare(mebibytes):
        allocated_before, spun_before = allocated(), spun()
        own = service.work(mebibytes, milliseconds=600, recorded=True)
        wait_for(lambda: spun() - spun_before > 0.85 * own["cpu_ns"], "the CPU time")
        assert spun() - spun_before < 1.15 * own["cpu_ns"]
        wait_for(lambda: allocated() - allocated_before >= mebibytes, "the allocations")
        assert allocated() - allocated_before == mebibytes
        # Its counter also has what it allocated to answer scrapes meanwhile.
        assert mebibytes <= own["allocated"] >> 20 < mebibytes + 16

    scraper.wait_health("go", count=5)
    work_and_compare(20)

    # The new process passes the old one's count before it is first scraped.
    scraper.signal(signal.SIGSTOP)
    service.restart()
    service.work(mebibytes=100)
    scraper.signal(signal.SIGCONT)
    wait_for(lambda: allocated() > 20)
    assert allocated() == 120
    work_and_compare(30)
    assert scraper.metric("flarestack_scraper_restarts_total") >= 1

    assert set(client.profile_types()) >= {
        pprof.CPU,
        "process_cpu:samples:count:cpu:nanoseconds",
        "memory:alloc_objects:count:space:bytes",
        ALLOC_SPACE,
        "memory:inuse_objects:count:space:bytes",
        pprof.INUSE_SPACE,
        "mutex:contentions:count:contentions:count",
        "mutex:delay:nanoseconds:contentions:count",
        "block:contentions:count:contentions:count",
        "block:delay:nanoseconds:contentions:count",
        GOROUTINES,
    }
    assert scraper.stop() == 0


def test_a_second_cpu_recorder_is_explained(launch, shared_serve):
    service = launch(GoService)
    cpu = only("process_cpu", delta=True, seconds=90)
    jobs = [job(name, service.address, profiling_config=cpu) for name in ("one", "two")]
    scraper = launch(Scraper, jobs, "--url", shared_serve.url)
    (loser,) = wait_for(
        lambda: [t for name in ("one", "two") for t in scraper.targets(name) if t["health"] == BAD]
    )
    assert "cpu profiling already in use" in loser["lastError"]
    assert "one CPU profile at a time" in loser["hint"]
    assert "one CPU profile at a time" in request(scraper.address, "GET", "/").text


def test_serve_scrapes_by_itself(launch, tmp_path, target, growing):
    service = launch(GoService)
    config = tmp_path / "parca.yaml"
    config.write_text(json.dumps({"scrape_configs": [job("file", target.address)]}))
    url = f"shop=http://{service.address}/debug/pprof/"
    serve = launch(Serve, "--scrape", url, "--scrape-config", config, "--memory-limit", "128MiB")
    wait_for(lambda: serve.client.total('{service_name="file"}', ALLOC_SPACE))
    wait_for(lambda: serve.client.total('{service_name="shop"}', GOROUTINES))
    assert f"{service.address}/debug/pprof/allocs" in serve.client.get("/scraper/targets").text
    assert serve.stop() == 0


def test_only_counters_are_differenced(launch, shared_serve, target):
    """Each endpoint says the same three times, and then fails."""
    client = shared_serve.client
    target.inject(answer(200, heap({"main;a": [100, 7]})), path="allocs", times=1)
    target.inject(answer(200, heap({"main;a": [130, 7], "main;b": [5, 0]})), path="allocs", times=2)
    cpu = pprof.write({"main;a": 10})
    target.inject(answer(200, cpu), path="profile", times=3)
    target.inject(answer(200, heap({"main;a": [100, 7]})), path="delta_heap", times=3)
    entries = only("process_cpu", delta=True)["pprof_config"] | {"memory": {}}
    entries["own"] = {"enabled": True, "path": "/debug/pprof/delta_heap"}
    jobs = [job("same", target.address, profiling_config={"pprof_config": entries})]
    scraper = launch(Scraper, jobs, "--url", shared_serve.url)
    wait_for(lambda: scraper.scrapes("same") == 9)
    assert scraper.stop() == 0

    selector = '{service_name="same"}'
    assert client.stacks(selector, ALLOC_SPACE) == {"main;a": 30, "main;b": 5}
    assert client.total(selector, pprof.CPU) == 30
    assert client.total(selector, "own:alloc_space:bytes:space:bytes") == 300
    assert client.total(selector, pprof.INUSE_SPACE) == 21
    assert "/debug/pprof/profile?seconds=1" in [path for _, path, _ in target.requests]


def test_labels_tenants_and_kept_types(launch, target):
    serve = launch(Serve, "--multitenancy")
    target.inject(answer(200, heap({"main": [100, 7]})))
    pod = "__meta_kubernetes_pod_"
    image = {f"{pod}container_image": "registry:5000/shop:1.2@sha256:00", "zone": "own"}
    groups = [
        {"targets": [target.address], "labels": image | {"team": "red"}},
        {"targets": [target.address], "labels": image | {f"{pod}label_version": "v3"}},
        {"targets": ["127.0.0.1:1"], "labels": {"team": "gone"}},
    ]
    rules = [
        {"source_labels": ["team"], "regex": "gone", "action": "drop"},
        {"source_labels": ["team"], "target_label": "__tenant_id__"},
        {"target_label": "k8s.pod.name", "replacement": "shop-1"},
    ]
    keep = only(keep_sample_type=[{"type": "inuse_space", "unit": "bytes"}])
    jobs = [job("shop", static_configs=groups, relabel_configs=rules, profiling_config=keep)]
    flags = ["--store-address", serve.address, "--insecure", "--external-label", "zone=a;site=b"]
    scraper = launch(Scraper, jobs, *flags, "--grpc-headers", "X-Scope-OrgID=blue")

    for tenant, version in {"red": "1.2", "blue": "v3"}.items():
        (series,) = wait_for(lambda t=tenant: all_series(serve.client.as_tenant(t)))
        assert series["__profile_type__"] == pprof.INUSE_SPACE
        wanted = {"service_name": "shop", "job": "shop", "instance": target.address, "zone": "a"}
        wanted |= {"site": "b", "service.version": version, "k8s.pod.name": "shop-1"}
        assert series.items() >= wanted.items()
        assert not [name for name in series if name.startswith("__meta")]
    (dropped,) = scraper.targets("shop", "STATE_DROPPED")
    assert dropped["discoveredLabels"]["team"] == "gone"


@pytest.mark.parametrize("fault", [answer(503), faults.lose_answer, answer(401)])
def test_an_outage_loses_and_doubles_nothing(launch, serve, target, growing, fault):
    proxy = launch(FaultProxy, serve.address)
    outage = proxy.inject(fault, times=3)
    scraper = launch(Scraper, [job("app", target.address)], "--url", f"http://{proxy.address}")
    wait_for(lambda: outage.hits == 3)
    wait_total(serve.client, "app", growing.hold(scraper, "app"))
    assert scraper.dropped() == 0


def test_spilled_profiles_outlive_the_scraper(launch, serve, target, growing, tmp_path):
    proxy = launch(FaultProxy, serve.address)
    proxy.inject(answer(503))
    flags = ["--url", f"http://{proxy.address}", "--spill-dir", tmp_path / "spill"]
    scraper = launch(Scraper, [job("app", target.address)], *flags, "--queue-size", "1")
    wait_for(lambda: len(list(tmp_path.glob("spill/*.otlp"))) >= 3)
    total = growing.hold(scraper, "app")
    wait_for(lambda: scraper.metric("flarestack_export_queued_profiles") * growing.STEP == total)
    scraper.kill()
    (tmp_path / "spill" / f"{1:016x}.5..otlp").write_bytes(b"torn by a power cut")
    proxy.heal()
    scraper.start()
    wait_total(serve.client, "app", total)
    wait_for(lambda: not list(tmp_path.glob("spill/*")))
    assert scraper.dropped() == scraper.dropped(reason="damaged") == 5


def test_a_full_spill_folder_counts_what_it_drops(launch, serve, target, growing, tmp_path):
    proxy = launch(FaultProxy, serve.address)
    proxy.inject(answer(503))
    flags = ["--url", f"http://{proxy.address}", "--queue-size", "1"]
    flags += ["--spill-dir", tmp_path / "spill", "--spill-size", "1KiB"]
    scraper = launch(Scraper, [job("app", target.address)], *flags)
    wait_for(lambda: "raise --spill-size" in scraper.log())
    total = growing.hold(scraper, "app")
    proxy.heal()
    stored = serve.client.total
    wait_for(lambda: stored(type=ALLOC_SPACE) + scraper.dropped() * growing.STEP == total)
    wait_for(lambda: not list(tmp_path.glob("spill/*")))
    assert scraper.dropped() == scraper.dropped(reason="queue_full") > 0


@pytest.mark.parametrize(
    "status, body, type, cause",
    [
        (200, b"<html>Sign in</html>", "text/html; charset=utf-8", "the answer is a web page"),
        (503, wire.message({1: 14, 2: "resting"}), "application/x-protobuf", "503: resting"),
    ],
    ids=["page", "status"],
)
def test_an_answer_that_is_no_receipt_is_explained_and_retried(
    launch, serve, target, growing, status, body, type, cause
):
    proxy = launch(FaultProxy, serve.address)
    proxy.inject(answer(status, body, {"Content-Type": type}))
    scraper = launch(Scraper, [job("app", target.address)], "--url", f"http://{proxy.address}")
    wait_for(lambda: any(cause in queue["lastError"] for queue in scraper.status()["queues"]))
    proxy.heal()
    wait_total(serve.client, "app", growing.hold(scraper, "app"))
    assert scraper.dropped() == 0


def test_an_answer_without_a_grpc_status_is_not_a_success(launch, tmp_path, target, growing):
    """Over TLS, a gRPC call to a plain web server falls back to HTTP/1.1."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate, key = make_certificate(tmp_path, "web")
    context.load_cert_chain(certificate, key)
    receiver = launch(FaultProxy, tls=context)
    asked = receiver.inject(answer(200))
    flags = ["--store-address", receiver.address, "--store-ca-file", certificate]
    scraper = launch(Scraper, [job("app", target.address)], *flags)
    wait_for(lambda: asked.hits >= 2 and "is this a gRPC port?" in scraper.log())
    assert scraper.metric("flarestack_export_sent_profiles_total") == scraper.dropped() == 0


def test_a_full_queue_counts_what_it_drops_and_spares_other_tenants(launch, target, growing):
    serve = launch(Serve, "--multitenancy")
    proxy = launch(FaultProxy, serve.address)
    other = launch(FaultProxy)
    others_heap = other.inject(GrowingHeap()).fault

    def refuse_red(exchange):
        is_red = exchange.headers["X-Scope-OrgID"] == "red"
        (answer(429) if is_red else faults.pass_on)(exchange)

    proxy.inject(refuse_red)
    jobs = [job("red", target.address, labels={"__tenant_id__": "red"}), job("blue", other.address)]
    flags = ["--url", f"http://{proxy.address}", "--tenant", "blue", "--queue-size", "2KiB"]
    scraper = launch(Scraper, jobs, *flags)
    wait_for(lambda: scraper.dropped(tenant="red", reason="queue_full"))
    wait_total(serve.client.as_tenant("blue"), "blue", others_heap.hold(scraper, "blue"))

    total = growing.hold(scraper, "red")
    proxy.heal()
    red = serve.client.as_tenant("red")
    wait_for(lambda: red.total(type=ALLOC_SPACE) + scraper.dropped() * growing.STEP == total)


def test_what_the_receiver_refuses_is_counted_and_not_retried(launch, target, growing):
    receiver = launch(FaultProxy)
    receiver.inject(answer(400, b"no such thing"), times=1)
    partial = wire.message({1: wire.message({1: 1, 2: "too old"})})
    receiver.inject(answer(200, partial))
    scraper = launch(Scraper, [job("app", target.address)], "--url", f"http://{receiver.address}")
    wait_for(lambda: any("too old" in queue["lastError"] for queue in scraper.status()["queues"]))
    assert scraper.dropped(reason="rejected") >= 2
    assert scraper.metric("flarestack_export_failures_total") == 0
    assert "HTTP status 400: no such thing" in scraper.log()


def test_grpc_over_tls_with_a_rotating_token(launch, tmp_path, target, growing):
    certificate, key = make_certificate(tmp_path, "receiver")
    calls, accepted = [], threading.Event()

    def export(body, context):
        calls.append((dict(context.invocation_metadata()), body))
        if calls[-1][0]["authorization"] != "Bearer second-token":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, calls[-1][0]["authorization"])
        accepted.set()
        return b""

    _, service, method = otlp.GRPC_PATH.split("/")
    handlers = {method: grpc.unary_unary_rpc_method_handler(export)}
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, handlers)]
    )
    pair = [(tmp_path / name).read_bytes() for name in ("receiver.key", "receiver.crt")]
    address = free_address()
    server.add_secure_port(address, grpc.ssl_server_credentials([pair], pair[1], True))
    server.start()
    try:
        (tmp_path / "token").write_text("first-token\n")
        flags = ["--store-address", address, "--store-ca-file", certificate]
        flags += ["--store-cert-file", certificate, "--store-key-file", key]
        flags += ["--bearer-token-file", tmp_path / "token", "--grpc-headers", "x-team=red"]
        labels = {"service.name": "shop", "k8s.pod.name": "shop-1"}
        scraper = launch(Scraper, [job("app", target.address, labels=labels)], *flags)
        wait_for(lambda: "gRPC status 16" in scraper.log())
        (tmp_path / "token").write_text("second-token\n")
        wait_for(accepted.is_set)
        total = growing.hold(scraper, "app")
        sent = "flarestack_export_sent_profiles_total"
        wait_for(lambda: scraper.metric(sent) * growing.STEP == total)
    finally:
        server.stop(None)

    metadata, body = calls[-1]
    assert metadata["x-team"] == "red" and "x-scope-orgid" not in metadata
    resource = wire.parse(wire.parse(wire.parse(body)[1][0])[1][0])
    pairs = [wire.parse(attribute) for attribute in resource[1]]
    attributes = {p[1][0].decode(): wire.parse(p[2][0])[1][0].decode() for p in pairs}
    assert attributes == labels | {"job": "app", "instance": target.address}
    assert "first-token" not in scraper.log()


def test_a_receiver_that_cannot_be_verified_gets_nothing(launch, tmp_path, target, growing):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(tmp_path, "stranger"))
    receiver = launch(FaultProxy, tls=context)
    bodies = []
    receiver.inject(lambda exchange: (bodies.append(exchange.body), exchange.reply(200)))
    jobs, url = [job("app", target.address)], f"https://{receiver.address}"
    careful = launch(Scraper, jobs, "--url", url)
    wait_for(lambda: "certificate" in careful.log())
    assert not bodies
    launch(Scraper, jobs, "--url", url, "--insecure-skip-verify")
    assert b"alloc_space" in gzip.decompress(wait_for(lambda: bodies)[0])
