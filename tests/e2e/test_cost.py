"""`flarestack cost`: its rows are parts of the flame graph, priced."""

import gzip
import json
import subprocess

import pytest

from harness import api, corpus, pprof, tools, wire
from harness.api import HOUR, MINUTE, SECOND
from harness.deployments import Serve

GET = "/flarestack.v1.InsightService/GetCost"
GIB = 1 << 30
START = 1_700_006_400 * SECOND  # A midnight.
RANGE = {"fromNs": START, "toNs": START + HOUR}
HEAP = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes")}
WAYS = ["service", "team", "library", "function", "category"]

# Cores.
SHOP = {
    "runtime.main;main.main;main.price": 1,
    "runtime.main;main.main;encoding/json.Unmarshal;encoding/json.(*decodeState).object": 0.5,
    "runtime.main;main.main;encoding/json.Unmarshal;runtime.mallocgc": 0.25,
    "runtime.main;main.main;github.com/jackc/pgx/v5/pgconn.(*PgConn).Exec": 0.75,
    "runtime.main;main.main;os.(*File).Write;syscall.Syscall": 0.125,
    "runtime.gcBgMarkWorker;runtime.gcDrain": 0.25,
    "": 0.125,
}
MAIL = {"com/example/Mail.send;java/util/HashMap.get": 1}


def send(client, service, cores, heap=None, minutes=range(60), **labels):
    for minute in minutes[::5]:
        when = {"time_ns": START + minute * MINUTE, "duration_ns": 5 * MINUTE}
        spent = {stack: int(share * 5 * MINUTE) for stack, share in cores.items()}
        client.push(pprof.write(spent, **when), service, labels).check()
        if heap:
            client.push(pprof.write(heap, **when, **HEAP), service, labels, name="memory").check()


@pytest.fixture(scope="module")
def server(launch_shared):
    prices = ["--price-core-hour", "0.04", "--price-gib-hour", "0.01", "--currency", "EUR"]
    server = launch_shared(Serve, "--retention", "0", *prices)
    send(server.client, "shop", SHOP, {"main.cache": 2 * GIB, "bytes.Clone": 7}, team="web")
    send(server.client, "shop", {"main.old": 1.5}, minutes=range(-60, 0), team="web")
    send(server.client, "mail", MAIL, {"com/example/Mail.queue": GIB + 1}, range(20))
    return server


def cost(server, *flags, start=START, end=START + HOUR):
    when = "--from", start // SECOND, "--to", end // SECOND
    return json.loads(server.cli("cost", *when, "--output", "json", *flags).stdout)


def cores(answer, key="rows"):
    return {row["name"]: pytest.approx(row["cores"]) for row in answer[key] if row["cores"]}


@pytest.mark.parametrize("settled", [False, True])
def test_totals_equal_the_flame_graphs(server, settled):
    if settled:
        server.settle()
    for by in WAYS:
        answer = cost(server, "--by", by)
        few = cost(server, "--by", by, "--limit", "1")
        for key, type in ("cpu", "cpu"), ("memory", "heap"):
            graph = api.flames(server.client, RANGE | {"type": type})
            whole = answer["total"][key]["total"]
            assert whole == sum(graph.values()) > 0
            for rows in answer["rows"], answer["categories"], [*few["rows"], few["other"]]:
                assert sum(row[key]["total"] for row in rows) == whole
        for row in [*answer["rows"], answer["total"], few["other"]]:
            assert sum(row["cpu"]["values"]) == row["cpu"]["total"]
        assert sum(row["money"] for row in answer["rows"]) == pytest.approx(
            answer["total"]["money"]
        )

    rows = cost(server, "--by", "function")["rows"]
    for key, type in ("cpu", "cpu"), ("memory", "heap"):
        table = api.table(server.client, RANGE | {"type": type})
        listed = {r["name"]: (r[key]["total"], r[key].get("with_callees")) for r in rows}
        assert {name: pair for name, pair in listed.items() if all(pair)} == {
            name: pair for name, pair in table.items() if pair[0]
        }


def test_each_way_of_splitting(server):
    assert cores(cost(server)) == {"shop": 3, "mail": 1 / 3}
    assert cores(cost(server, "--by", "team")) == {"web": 3, "": 1 / 3}
    assert cores(cost(server, "--by", "label:category")) == {"": 10 / 3}
    libraries = cost(server, "--service", "shop", "--by", "library")
    assert cores(libraries) == {
        "(own code)": 1,
        "github.com/jackc/pgx": 0.75,
        "encoding/json": 0.5,
        "(runtime)": 0.5,
        "(kernel)": 0.125,
        "(unknown)": 0.125,
    }
    (row,) = [row for row in libraries["rows"] if row["name"] == "encoding/json"]
    assert row["cpu"]["with_callees"] == 0.75 * HOUR
    assert cores(libraries, "categories") == {
        "own code": 1,
        "libraries": 1.25,
        "garbage collector and runtime": 0.5,
        "kernel": 0.125,
        "unknown": 0.125,
    }
    ours = cost(server, "--service", "shop", "--by", "library", "--own-code", "jackc")
    assert (cores(ours)["(own code)"], cores(ours)["main"]) == (0.75, 1)


def test_money_is_for_the_time_that_was_profiled(server):
    shop = cost(server, "--service", "shop")
    assert shop["currency"] == "EUR"
    assert shop["total"]["money"] == pytest.approx(3 * 0.04 + 2 * 0.01)
    assert shop["total"]["monthly_money"] == pytest.approx(730 * 0.14)
    day = cost(server, "--service", "shop", end=START + api.DAY)["total"]
    assert (day["money"], day["monthly_money"]) == pytest.approx((0.14, 730 * 0.14 / 24))
    assert cost(server, "--service", "mail")["total"]["money"] == pytest.approx(0.05 / 3)
    assert cost(server)["rows"][1]["money"] == pytest.approx(0.05 / 3)
    dear = cost(server, "--service", "shop", "--price-core-hour", "1", "--currency", "CHF")
    assert (dear["total"]["money"], dear["currency"]) == (pytest.approx(3.02), "CHF")
    when = "--from", START // SECOND, "--to", (START + HOUR) // SECOND
    text = server.cli("cost", "--service", "shop", *when).stdout
    assert "0.14 EUR, which is 102.20 a month" in text and "33.3% own code" in text


@pytest.mark.parametrize("by", ["service", "category"])
def test_the_trend_has_steps_and_the_period_before(server, by):
    answer = cost(server, "--by", by)
    assert (answer["start_ns"], answer["step_ns"]) == (START, 2 * MINUTE)
    assert answer["total"]["cpu"]["previous_total"] == 1.5 * HOUR
    held = answer["total"]["memory"]["values"]
    assert (held[0], held[-1]) == (3 * GIB + 8, 2 * GIB + 7)


def test_a_service_that_two_profilers_see_counts_once(server):
    later = range(120, 180)
    send(server.client, "twice", {"main.work": 1}, minutes=later[:40])
    send(server.client, "twice", {"main.work": 1}, minutes=later, profile_source="flarestack-agent")
    when = {"start": START + 2 * HOUR, "end": START + 3 * HOUR}
    for by in "service", "profile_source", "library":
        whole = cost(server, "--by", by, **when)["total"]["cpu"]
        assert whole["total"] == sum(whole["values"]) == 40 * MINUTE


# The category that costs most, and a library that must be told, by a name, a file or a binary.
REAL = {
    "pprof/ebpf-go-thread-labels.pb.gz": (
        "garbage collector and runtime",
        "github.com/parquet-go/parquet-go",
    ),
    "jfr/ap2.9-kafka-cpu.jfr.gz": ("libraries", "java/util"),
    "pprof/python-cpu.pb.gz": ("own code", "logging"),
    "pprof/python-pyspy-labels-uncompressed.pb": ("own code", "contextlib"),
    "pprof/ruby-cpu.pb.gz": ("libraries", "activesupport"),
    "pprof/dotnet-labels-uncompressed.pb": ("own code", "System"),
    "otlp/ebpf-v1.10.pb": ("kernel", "(runtime)"),
    "folded/perf-java-vertx.txt": ("libraries", "io/netty"),
}


def in_nanoseconds(data):
    """Some of the pprof files only count samples."""
    fields = wire.parse(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    if len(fields[1]) == 1:
        fields[1] = fields[11] = [wire.message({1: len(fields[6]), 2: len(fields[6]) + 1})]
        fields[6] += [b"cpu", b"nanoseconds"]
    return wire.message(fields)


@pytest.mark.parametrize("file", REAL)
def test_real_profiles_are_split(server, tmp_path, file):
    corpus.entry(file)
    data = (corpus.FOLDER / file).read_bytes()
    (tmp_path / "file").write_bytes(in_nanoseconds(data) if file.startswith("pprof") else data)
    server.cli("upload", tmp_path / "file", "--service", file, "--time", "now-10m")
    answer = json.loads(
        server.cli("cost", "--service", file, "--by", "library", "--output", "json").stdout
    )
    graph = api.flames(server.client, {"service": file, "type": "cpu"}, maxNodes=api.ALL)
    assert answer["total"]["cpu"]["total"] == sum(graph.values()) > 0
    largest = max(answer["categories"], key=lambda row: row["cores"])["name"]
    assert (largest, REAL[file][1] in cores(answer)) == (REAL[file][0], True), cores(answer)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"by": "COST_BY_LABEL"}, "name the label"),
        ({"by": 9}, "no value"),
        ({"prices": {"coreHour": -1}}, "a price"),
        ({"prices": {"gibHour": "NaN"}}, "a price"),
        ({"prices": {"currency": "x" * 17}}, "a currency"),
        ({"ownCode": "("}, "own code"),
        ({"selection": {"type": "alloc"}}, "no type"),
        ({"selection": api.inline(b"a 1\n")}, "stored profiles"),
    ],
)
def test_a_bad_request_is_explained(server, fields, words):
    reply = server.client.rpc(GET, fields)
    assert (reply.status, words in reply.text) == (400, True), reply.text


def test_nothing_to_cost_is_explained(server):
    done = server.cli("cost", "--service", "shpo", "--from", "1")
    assert done.stdout == "" and "no service" in done.stderr
    counted = pprof.write({"main": 5}, types=[("samples", "count")], period_type=None)
    server.client.push(counted, "counted").check()
    assert "1 of 1 services sent no CPU time" in server.cli("cost", "--service", "counted").stderr


@pytest.mark.parametrize("flag", [("--price-core-hour", "-1"), ("--own-code", "(")])
def test_a_server_refuses_a_bad_setting(tmp_path, flag):
    command = [tools.executable("flarestack"), "serve", "--listen", "127.0.0.1:0"]
    done = subprocess.run(
        [*command, "--data-dir", tmp_path, *flag], capture_output=True, text=True, timeout=120
    )
    assert done.returncode and flag[0] in done.stderr


def test_tenants_pay_for_their_own(launch):
    server = launch(Serve, "--multitenancy", "--retention", "0")
    send(server.client.as_tenant("a"), "shop", {"main.a": 1})
    send(server.client.as_tenant("b"), "shop", {"main.b": 2})
    assert cores(cost(server, "--tenant", "a", "--by", "function")) == {"main.a": 1}
    assert cores(cost(server, "--tenant", "a|b")) == {"shop": 3}
