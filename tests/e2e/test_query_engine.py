"""What a query does when objects, backends, the bucket, time or memory fail it."""

import functools
import http.client
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import pprof, wire
from harness.client import PUSH, push_request
from harness.deployments import Cluster, Serve
from harness.faults import FaultProxy, answer, pass_on, stall
from harness.model import DAY, HOUR, MINUTE, MS, SECOND, Selection
from harness.processes import PATIENCE_SECONDS, wait_for
from harness.queries import QUERY, ask, graph_stacks, selection_json

START = 20_000 * DAY
MONTH = Selection(pprof.CPU, START, START + 30 * DAY)
MB = 10**6


def push_days(client, days=6):
    """Gives the stacks that they add up to."""
    for day in range(days):
        for minute in range(2):
            at = START + day * DAY + minute * MINUTE + 1
            client.push(pprof.write({"main;work": 5, f"main;day{day}": 1}, time_ns=at)).check()
    return {"main;work": 10 * days} | {f"main;day{day}": 2 for day in range(days)}


def wide_profile(seed, time_ns, count):
    """Stacks that no other seed has. Their total is `count`."""
    return _wide_profile(count).replace(b"ROOT0000", b"root%04d" % seed) + wire.message(
        {9: time_ns}
    )


@functools.cache
def _wide_profile(count):
    stacks = {f"ROOT0000;f{i};a;b;c;d;e;f;g;h;i;j": 1 for i in range(count)}
    return pprof.write(stacks, compress=False)


def noisy_profile(seed, time_ns):
    """The same stacks each time, with values that do not compress."""
    r = random.Random(seed)
    stacks = {f"main;f{i}": r.randrange(1, 2**44) for i in range(1000)}
    return pprof.write(stacks, time_ns=time_ns, compress=False)


def graph(client, selection=MONTH, **options):
    return client.rpc(QUERY + "GetFlameGraph", {"selection": selection_json(selection)}, **options)


def stacks(client, selection=MONTH):
    return graph_stacks(graph(client, selection).check().json()["graph"])


def objects(deployment):
    listed = deployment.client.rpc("/flarestack.v1.AdminService/ListObjects", {}).check().json()
    return [entry["key"] for entry in listed["objects"]]


def interpose(launch, cluster):
    """Puts a proxy between the frontend and each backend."""
    proxies = [launch(FaultProxy, backend.address) for backend in cluster.backends]
    command = cluster.frontend.command
    command[command.index("--query-backends") + 1] = ",".join(p.address for p in proxies)
    cluster.frontend.restart()
    return proxies


def test_damage_anywhere_fails_the_query_by_name_or_changes_nothing(serve):
    expected = push_days(serve.client, 1)
    serve.settle()
    (key,) = objects(serve)
    path = serve.bucket_dir / key
    good, failures = path.read_bytes(), 0
    path.chmod(0o600)
    flipped = [good[:i] + bytes([good[i] ^ 4]) + good[i + 1 :] for i in range(0, len(good), 3)]
    for damaged in [*flipped, good[:40], b""]:
        path.write_bytes(damaged)
        response = graph(serve.client)
        if response.status == 200:
            assert graph_stacks(response.json()["graph"]) == expected
        else:
            assert response.json()["code"] == "data_loss" and key in response.text, response.text
            failures += 1
    assert failures > len(flipped) / 4

    path.unlink()
    response = graph(serve.client)
    assert response.json()["code"] == "data_loss" and key in response.text, response.text
    path.write_bytes(good)
    assert stacks(serve.client) == expected


def test_a_query_plans_again_when_compaction_has_deleted_its_objects(launch):
    cluster = launch(Cluster, metastores=1)
    (proxy,) = interpose(launch, cluster)
    cluster.worker.kill()
    expected = push_days(cluster.client)
    segments = objects(cluster)

    def compact_first(exchange):
        cluster.worker.start()
        cluster.settle()
        for key in segments:
            (cluster.bucket_dir / key).unlink(missing_ok=True)
        pass_on(exchange)

    proxy.inject(compact_first, times=1)
    span = {"start": MONTH.from_ns // MS, "end": MONTH.to_ns // MS}
    assert cluster.client.stacks(**span) == expected
    assert cluster.backends[0].metric("flarestack_backend_units_total", result="not_found") > 0


def test_days_keep_to_their_backends_and_move_when_those_fail(launch):
    cluster = launch(Cluster, metastores=1, backends=3)
    expected = push_days(cluster.client, 24)
    cluster.settle()

    def read_bytes():
        return [b.metric("flarestack_backend_read_bytes_total") for b in cluster.backends]

    assert stacks(cluster.client) == expected
    once = read_bytes()
    assert sum(map(bool, once)) >= 2
    assert stacks(cluster.client) == expected
    assert read_bytes() == [2 * size for size in once]

    for backend in cluster.backends:
        assert stacks(cluster.client) == expected
        backend.kill()
    response = graph(cluster.client)
    assert response.status == 503 and "query-backend" in response.text, response.text
    cluster.backends[0].start()
    assert stacks(cluster.client) == expected


def test_a_backend_that_hangs_or_talks_nonsense_never_shrinks_the_answer(launch):
    flags = {"query-frontend": ["--query-timeout", "12s"]}
    cluster = launch(Cluster, metastores=1, backends=2, flags=flags)
    proxies = interpose(launch, cluster)
    expected = push_days(cluster.client, 24)
    span = {"start": MONTH.from_ns // MS, "end": MONTH.to_ns // MS}

    hung = proxies[0].inject(stall)
    assert cluster.client.stacks(**span) == expected
    assert hung.hits
    proxies[0].heal()

    for proxy in proxies:
        proxy.inject(answer(200, b"", {"Content-Type": "application/proto"}))
    assert "malformed" in graph(cluster.client).text


def test_a_query_ends_with_its_deadline_or_its_client(launch):
    flags = {"query-frontend": ["--query-concurrency", "1", "--query-timeout", "1h"]}
    cluster = launch(Cluster, metastores=1, flags=flags)
    (proxy,) = interpose(launch, cluster)
    expected = push_days(cluster.client, 1)

    proxy.inject(stall, times=1)
    assert graph(cluster.client, headers={"Connect-Timeout-Ms": "1000"}).status == 504
    proxy.heal()

    stalled = proxy.inject(stall, times=1)
    connection = http.client.HTTPConnection(cluster.frontend.address)
    body = json.dumps({"selection": selection_json(MONTH)})
    connection.request("POST", QUERY + "GetFlameGraph", body, {"Content-Type": "application/json"})
    wait_for(lambda: stalled.hits, "the query to reach the backend")
    connection.close()
    response = graph(cluster.client, timeout=PATIENCE_SECONDS / 2)
    assert graph_stacks(response.check().json()["graph"]) == expected


def test_a_query_that_waited_too_long_for_its_turn_is_told_to_retry(launch):
    flags = {"query-frontend": ["--query-concurrency", "1", "--query-timeout", "3s"]}
    cluster = launch(Cluster, metastores=1, flags=flags)
    (proxy,) = interpose(launch, cluster)
    push_days(cluster.client, 1)
    proxy.inject(stall)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: graph(cluster.client), range(4)))
    assert any(one.status == 503 and "behind others" in one.text for one in answers)


def test_s3_is_read_in_ranges_and_only_once(launch, minio):
    serve = launch(Serve, "--retention", "0", bucket=minio.bucket())
    for hour in range(0, 24, 8):
        requests = []
        for i in range(hour * 4, hour * 4 + 32):
            labels = {"__name__": "process_cpu", "service_name": "app", "shard": str(i)}
            requests.append(push_request(noisy_profile(i, START + i * 15 * MINUTE + 1), labels))
        serve.client.rpc(PUSH, b"".join(requests), write=True).check()
    serve.settle()
    serve.restart()
    index = serve.client.rpc("/flarestack.v1.AdminService/InspectIndex", {}).check().json()

    hour = Selection(pprof.CPU, START + 5 * HOUR, START + 6 * HOUR)
    cold, warm = (graph(serve.client, hour).check().json() for _ in range(2))
    assert warm["graph"] == cold["graph"]
    assert 0 < int(cold["stats"]["bucketBytes"]) < int(index["blockBytes"]) * 0.8
    assert "bucketBytes" not in warm["stats"]


def test_tenants_take_turns_at_a_backend(launch, minio):
    bucket = launch(FaultProxy, minio.address)
    flags = {
        "distributor": ["--multitenancy"],
        "query-frontend": ["--multitenancy", "--query-concurrency", "16"],
        "query-backend": ["--query-threads", "1", "--query-cache-size", "0"],
    }
    cluster = launch(Cluster, minio.bucket(via=bucket.address), metastores=1, flags=flags)
    cluster.worker.kill()
    (proxy,) = interpose(launch, cluster)
    for tenant in ("greedy", "modest"):
        push_days(cluster.client.as_tenant(tenant), 1)

    gate, answered = threading.Event(), []
    bucket.inject(lambda exchange: gate.wait(PATIENCE_SECONDS) and pass_on(exchange), "GET")

    def note(exchange):
        response = exchange.forward()
        answered.append(exchange.headers["X-Scope-OrgID"])
        exchange.relay(response)

    def units_sent():
        return sum(path.endswith("/Run") for _, path, _ in proxy.requests)

    proxy.inject(note, path="/Run$")
    span = {"start": MONTH.from_ns // MS, "end": MONTH.to_ns // MS}
    with ThreadPoolExecutor(13) as pool:
        totals = []
        for tenant in ["greedy"] * 12 + ["modest"]:
            totals.append(pool.submit(cluster.client.as_tenant(tenant).total, **span))
            wait_for(lambda: units_sent() == len(totals), "the unit to be sent")
        wait_for(lambda: cluster.backends[0].metric("flarestack_connections") > len(totals))
        gate.set()
        assert {total.result() for total in totals} == {12}
    assert answered.index("modest") < 6


def test_work_that_is_too_large_for_a_backend_is_halved(launch):
    flags = {"query-backend": ["--memory-limit", "32MiB", "--query-threads", "4"]}
    cluster = launch(Cluster, metastores=1, flags=flags)
    cluster.worker.kill()
    for i in range(40):
        cluster.client.push(wide_profile(i, START + i * MINUTE + 1, 3000)).check()
    assert ask(cluster.client, "ListFunctions", MONTH)["summary"]["total"] == "120000"
    (backend,) = cluster.backends
    assert backend.metric("flarestack_backend_units_total", result="limit") > 0
    assert backend.memory_bytes() < 32 * 2**20


def test_a_dataset_that_no_backend_can_hold_is_refused_and_names_the_limit(launch):
    cluster = launch(Cluster, metastores=1, flags={"query-backend": ["--memory-limit", "32MiB"]})
    cluster.client.push(wide_profile(0, START + 1, 25_000)).check()
    response = graph(cluster.client)
    assert response.status == 400 and "--memory-limit" in response.text, response.text
    assert ask(cluster.client, "GetSeries", MONTH)["summary"]["total"] == "25000"


def test_an_answer_past_the_memory_limit_is_refused_and_names_it(launch):
    flags = {"query-frontend": ["--memory-limit", "32MiB"]}
    cluster = launch(Cluster, metastores=1, flags=flags)
    for i in range(30):
        cluster.client.push(wide_profile(i, START + i * MINUTE + 1, 3000)).check()
    response = graph(cluster.client)
    assert response.status == 400 and "--memory-limit" in response.text, response.text
    assert graph(cluster.client, Selection(pprof.CPU, START, START + MINUTE)).status == 200
    assert cluster.frontend.memory_bytes() < 32 * 2**20


def test_a_total_past_64_bits_is_an_error(shared_serve):
    client = shared_serve.client
    for i in range(3):
        client.push(pprof.write({"main": 2**62 - 1}, time_ns=START + i + 1), "huge").check()
    selection = Selection(pprof.CPU, START, START + 3, [("service_name", "=", "huge")])
    assert stacks(client, selection) == {"main": 2**63 - 2}
    selection.to_ns += 1
    response = graph(client, selection)
    assert response.status == 400 and "64 bits" in response.text, response.text


@pytest.mark.parametrize("duration", [0, MINUTE], ids=["gaps", "stated"])
def test_a_replaced_pod_is_not_counted_twice(shared_serve, duration):
    """The pods report at different seconds, and the range lies within their lives."""
    client, service = shared_serve.client, f"heap{duration}"
    lives = {"a": (range(-6, 30), 0), "b": (range(-6, 66), 23), "c": (range(30, 66), 0)}
    for pod, (minutes, second) in lives.items():
        labels = {"__name__": "memory", "service_name": service, "pod": pod}
        requests = []
        for minute in minutes:
            data = pprof.write(
                {"main;cache": 100 * MB},
                types=[("inuse_space", "bytes")],
                period_type=("space", "bytes"),
                time_ns=START + minute * MINUTE + second * SECOND + 1,
                duration_ns=duration,
            )
            requests.append(push_request(data, labels))
        client.rpc(PUSH, b"".join(requests), write=True).check()
    hour = Selection(pprof.INUSE_SPACE, START, START + HOUR, [("service_name", "=", service)])
    for _ in range(2):
        for aggregation in ("MEAN", "PEAK", "LAST"):
            found = ask(client, "GetFlameGraph", hour, aggregation)
            assert graph_stacks(found["graph"]) == {"main;cache": 200 * MB}, aggregation
            found = ask(client, "GetSeries", hour, aggregation, stepNs=str(10 * MINUTE))
            assert found["series"][0]["values"] == [str(200 * MB)] * 6, aggregation
        shared_serve.settle()


def test_a_frontend_stops_cleanly_while_its_background_work_waits_for_the_metastore(launch):
    cluster = launch(
        Cluster, metastores=1, flags={"query-frontend": ["--regression-interval", "100ms"]}
    )
    proxy = launch(FaultProxy, cluster.metastores[0].address)
    command = cluster.frontend.command
    command[command.index("--metastore") + 1] = proxy.address
    cluster.frontend.restart()
    rule = proxy.inject(stall, path="/ListTenants$")
    wait_for(lambda: rule.hits, "a pass to begin")
    assert cluster.frontend.stop() == 0
