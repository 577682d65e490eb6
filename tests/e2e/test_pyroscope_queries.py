"""Pyroscope's QuerierService and /pyroscope/render, on one small set of profiles."""

import json
import struct
import subprocess
import time

import grpc
import pytest

from harness import pprof, querier, tools, wire
from harness.client import QUERIER, flame_stacks
from harness.pprof import CPU, Sample

HOUR = 3_600_000
T0 = (int(time.time()) // 3600 - 3) * HOUR
SHOP = '{service_name="shop"}'
SPAN_A, SPAN_B, TRACE = "00000000000000a1", "00000000000000b2", "c3" * 16
UTF8 = {"Accept": "*/*; allow-utf8-labelnames=true"}
ODD_NAME = 'a"] N9 [label="\\N &lt\n'


def push(client, service, at_ms, samples, **labels):
    client.push(pprof.write(samples, time_ns=(T0 + at_ms) * 10**6), service, labels).check()


@pytest.fixture(scope="module")
def client(shared_serve):
    client = shared_serve.client
    push(client, "shop", 0, {"a": 1, "a;b": 2, "c": 2}, pod="one")
    push(client, "shop", 15_000, {"a;b": 4, "c": 3}, pod="two")
    push(client, "shop", 30_000, {"a;d": 9}, pod="one")
    push(client, "example", 0, {"a": 1, "a;b": 2, "c": 3})
    push(client, "hours", -HOUR // 2, {"a": 60})
    push(client, "hours", HOUR // 2, {"a": 60})
    push(client, "odd", 0, {f"main;{ODD_NAME};f;f;f": 10}, **{"job.kind": "x"})
    push(client, "odd", 1, {"main": 1}, **{"job.kind": "y"})
    spans = [
        Sample("main;pay", [3], {"span_id": SPAN_A, "trace_id": TRACE}),
        Sample("main;log", [40], {"span_id": SPAN_B}),
        Sample("main", [5]),
    ]
    push(client, "spans", 0, spans)
    return client


def selection(selector=SHOP, start=T0, end=T0 + 60_000, **fields):
    return {"profileTypeID": CPU, "labelSelector": selector, "start": start, "end": end} | fields


def ask(client, method, *arguments, **fields):
    return client.rpc(method, selection(*arguments, **fields)).check().json()


def stacks(client, *arguments, **fields):
    return flame_stacks(ask(client, "SelectMergeStacktraces", *arguments, **fields)["flamegraph"])


def series(client, *arguments, **fields):
    return querier.series_points(ask(client, "SelectSeries", *arguments, **fields), T0)


def test_listings(client):
    span = {"start": T0, "end": T0 + HOUR}
    assert client.query("ProfileTypes", **span)["profileTypes"] == [
        {"ID": CPU, "name": "process_cpu", "sampleType": "cpu", "sampleUnit": "nanoseconds"}
        | {"periodType": "cpu", "periodUnit": "nanoseconds"}
    ]
    assert {"__profile_type__", "pod", "service_name"} <= set(client.label_names(SHOP, **span))
    assert client.label_values("pod", SHOP, **span) == ["one", "two"]
    assert client.label_values("pod", SHOP, '{pod!="one"}', **span) == ["two"]
    assert client.series(SHOP, labelNames=["pod", "absent"], **span) == [
        {"pod": "one"},
        {"pod": "two"},
    ]
    assert client.rpc("GetProfileStats", {}).check().json() == {
        "dataIngested": True,
        "oldestProfileTime": str(T0 - HOUR // 2),
        "newestProfileTime": str(T0 + HOUR // 2),
    }
    assert client.rpc("AnalyzeQuery", span).check().json() == {}


def test_unusual_label_names_are_shown_to_clients_that_ask(client):
    request = {"matchers": ['{service_name="odd"}'], "start": T0, "end": T0 + 10}
    assert "job.kind" not in client.rpc("LabelNames", request).json()["names"]
    assert "job.kind" in client.rpc("LabelNames", request, UTF8).json()["names"]
    assert len(client.rpc("Series", request).json()["labelsSet"]) == 1
    assert len(client.rpc("Series", request, UTF8).json()["labelsSet"]) == 2


def test_flame_graph_and_tree_have_the_known_encodings(client):
    example = '{service_name="example"}'
    graph = ask(client, "SelectMergeStacktraces", example)["flamegraph"]
    assert graph["names"] == ["total", "c", "a", "b"]
    assert [list(map(int, level["values"])) for level in graph["levels"]] == [
        [0, 6, 0, 0],
        [0, 3, 1, 2, 0, 3, 3, 1],
        [1, 2, 2, 3],
    ]
    assert (graph["total"], graph["maxSelf"]) == ("6", "3")
    request = wire.message({1: CPU, 2: example, 3: T0, 4: T0, 6: 2})
    tree = wire.parse(client.rpc("SelectMergeStacktraces", request).check().body)[2]
    assert tree == [b"\0\0\2" + b"\1c\3\0" + b"\1a\1\1" + b"\1b\2\0"]


def test_no_data_is_an_empty_answer(client):
    nothing = '{service_name="absent"}'
    assert ask(client, "SelectMergeStacktraces", nothing)["flamegraph"] == {
        "names": ["total"],
        "levels": [{"values": ["0"] * 4}],
    }
    for format in ("PROFILE_FORMAT_TREE", "PROFILE_FORMAT_DOT"):
        assert ask(client, "SelectMergeStacktraces", nothing, format=format) == {}
    assert ask(client, "SelectSeries", nothing, step=15) == {}
    assert ask(client, "SelectHeatmap", nothing, step=15, queryType=1) == {}
    assert "sample" not in ask(client, "SelectMergeProfile", nothing)


def test_both_ends_are_inside_the_range(client):
    assert sum(stacks(client, end=T0 + 30_000).values()) == 21
    assert sum(stacks(client, start=T0 + 1, end=T0 + 29_999).values()) == 7
    assert sum(stacks(client, start=1, end=2**63 - 1).values()) == 21


@pytest.mark.parametrize("max_nodes", [0, 1, 2, 3])
def test_every_format_has_the_same_stacks_at_any_truncation(client, max_nodes):
    expected = {
        0: {"a": 1, "a;b": 6, "a;d": 9, "c": 5},
        1: {"a": 1, "a;other": 15, "other": 5},
        2: {"a": 1, "a;d": 9, "a;other": 6, "other": 5},
        3: {"a": 1, "a;b": 6, "a;d": 9, "other": 5},
    }[max_nodes]
    assert stacks(client, maxNodes=max_nodes) == expected
    tree = ask(client, "SelectMergeStacktraces", maxNodes=max_nodes, format="PROFILE_FORMAT_TREE")
    assert querier.tree_stacks(tree["tree"]) == expected
    request = wire.message({1: CPU, 2: SHOP, 3: T0, 4: T0 + 60_000, 5: max_nodes})
    bare = client.rpc("SelectMergeProfile", request).check().body
    assert pprof.read(bare).stacks() == expected
    wrapped = client.rpc("SelectMergeStacktraces", request + wire.field(6, 4)).check().body
    assert wire.parse(wire.parse(wrapped)[5][0])[1] == [bare]


def test_a_format_of_the_future_gives_a_flame_graph(client):
    assert stacks(client, format="PROFILE_FORMAT_FUNCTIONS", frameFilter={}) == stacks(client)
    assert stacks(client, format=9) == stacks(client)


def test_call_site_narrows_graphs_and_series(client):
    site = {"stackTraceSelector": {"callSite": [{"name": "a"}, {"name": "b"}]}}
    assert stacks(client, **site) == {"a;b": 6}
    assert series(client, step=15, **site) == [({}, {0: 2, 15_000: 4})]


def test_spans_and_traces(client):
    spans = '{service_name="spans"}'
    assert stacks(client, spans, spanSelector=[SPAN_B]) == {"main;log": 40}
    assert stacks(client, spans, traceIdSelector=[TRACE.upper()]) == {"main;pay": 3}
    answer = ask(client, "SelectMergeSpanProfile", spans, spanSelector=[SPAN_A, SPAN_B])
    assert flame_stacks(answer["flamegraph"]) == {"main;pay": 3, "main;log": 40}
    answer = ask(client, "SelectHeatmap", spans, step=15, queryType=2, exemplarType=3)
    exemplars = answer["series"][0]["slots"][0]["exemplars"]
    assert [(e["spanId"], e.get("traceId"), e["value"]) for e in exemplars] == [
        (SPAN_A, TRACE, "3"),
        (SPAN_B, None, "40"),
    ]


def test_series_points_lie_on_the_grid_from_the_start(client):
    assert series(client, step=15) == [({}, {0: 5, 15_000: 7, 30_000: 9})]
    assert series(client, start=T0 + 1, step=15) == [({}, {1: 5, 15_001: 7, 30_001: 9})]
    assert series(client, start=T0 - 1, step=15) == [({}, {14_999: 5, 29_999: 7, 44_999: 9})]
    assert series(client, end=T0 + 30_000, step=20) == [({}, {0: 5, 20_000: 7})]
    hours = series(client, '{service_name="hours"}', end=T0 + HOUR, step=3600)
    assert hours == [({}, {0: 60, HOUR: 60})]


def test_series_are_grouped_ranked_limited_and_averaged(client):
    one, two = ({"pod": "one"}, {0: 5, 30_000: 9}), ({"pod": "two"}, {30_000: 7})
    assert series(client, step=30, groupBy=["pod", "absent"]) == [one, two]
    assert series(client, step=30, groupBy=["pod"], limit=1) == [one]
    average = "TIME_SERIES_AGGREGATION_TYPE_AVERAGE"
    assert series(client, step=30, aggregation=average) == [({}, {0: 5, 30_000: 8})]


def test_an_exemplar_leads_to_its_profile(client):
    answer = ask(client, "SelectSeries", step=30, groupBy=["service_name"], exemplarType=2)
    (exemplar,) = answer["series"][0]["points"][1]["exemplars"]
    labels = querier.pairs(exemplar["labels"])
    assert (exemplar["value"], exemplar["timestamp"]) == ("9", str(T0 + 30_000))
    assert labels["pod"] == "one" and "service_name" not in labels
    assert stacks(client, profileIdSelector=[exemplar["profileId"]]) == {"a;d": 9}


def test_heatmap_counts_profiles_by_value(client):
    answer = ask(client, "SelectHeatmap", end=T0 + 30_000, step=20, queryType=1, groupBy=["pod"])
    cells = {
        (querier.pairs(s["labels"])["pod"], int(slot["timestamp"]) - T0, slot["yMin"][i]): count
        for s in answer["series"]
        for slot in s["slots"]
        for i, count in enumerate(slot["counts"])
        if count
    }
    assert cells == {("one", 0, 5): 1, ("two", 20_000, 7): 1, ("one", 40_000, 8): 1}


def test_diff(client):
    sides = {"left": selection('{pod="one"}'), "right": selection('{pod="two"}')}
    graph = client.rpc("Diff", sides).check().json()["flamegraph"]
    assert querier.diff_stacks(graph) == ({"a": 1, "a;b": 2, "a;d": 9, "c": 2}, {"a;b": 4, "c": 3})
    assert (graph["leftTicks"], graph["rightTicks"], graph["total"]) == ("14", "7", "21")


def test_graphviz_reads_names_as_text(client):
    text = ask(client, "SelectMergeStacktraces", '{service_name="odd"}', format=3)["dot"]
    dot = [tools.require("dot"), "-Tjson"]
    graph = json.loads(subprocess.run(dot, input=text.encode(), capture_output=True).stdout)
    drawn = [[op["text"] for op in o["_ldraw_"] if "text" in op] for o in graph["objects"]]
    assert sorted(drawn) == [
        [ODD_NAME.replace("\n", " "), "0 (0.00%)", "of 10ns (90.91%)"],
        ["f", "10ns (90.91%)"],
        ["main", "1ns (9.09%)", "of 11ns (100.00%)"],
    ]
    assert len(graph["edges"]) == 3


def render(client, **parameters):
    span = {"query": CPU + SHOP, "from": T0, "until": T0 // 1000 + 60}
    return client.get("/pyroscope/render", **span | parameters)


def test_render(client):
    answer = render(client, groupBy="pod").check().json()
    graph = ask(client, "SelectMergeStacktraces")["flamegraph"]
    assert querier.named_levels(answer["flamebearer"]) == querier.named_levels(graph)
    assert (answer["flamebearer"]["numTicks"], answer["metadata"]["sampleRate"]) == (21, 10**9)
    timeline = {"startTime": T0 // 1000, "durationDelta": 15, "watermarks": None}
    assert answer["timeline"] == timeline | {"samples": [5, 7, 9, 0]}
    assert answer["groups"] == {
        "one": timeline | {"samples": [5, 0, 9, 0]},
        "two": timeline | {"samples": [0, 7, 0, 0]},
    }
    assert render(client, format="dot").check().text.startswith("digraph")
    day = render(client, **{"from": "now-1d", "until": "now", "max-nodes": 1}).check().json()
    assert (sum(day["timeline"]["samples"]), day["timeline"]["durationDelta"]) == (21, 60)
    assert "other" in day["flamebearer"]["names"] and day["groups"] is None


def test_render_diff(client):
    sides = {"leftQuery": CPU + '{pod="one"}', "rightQuery": CPU + '{pod="two"}'}
    sides |= {"leftFrom": "now-1d", "rightFrom": "now-1d"}
    answer = client.get("/pyroscope/render-diff", **sides).check().json()
    assert (answer["leftTicks"], answer["rightTicks"]) == (14, 7)
    assert answer["metadata"]["format"] == "double"
    assert querier.diff_stacks(answer["flamebearer"])[1] == {"a;b": 4, "c": 3}
    sides["rightQuery"] = pprof.INUSE_SPACE + "{}"
    assert client.get("/pyroscope/render-diff", **sides).status == 400


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"query": ""}, "profile type"),
        ({"query": "cpu{}"}, "query"),
        ({"query": CPU + "{a=}"}, "column"),
        ({"from": "yesterday"}, "from"),
        ({"maxNodes": "many"}, "maxNodes"),
    ],
)
def test_render_refuses_with_the_cause(client, parameters, cause):
    reply = render(client, **parameters)
    assert reply.status == 400 and cause in reply.json()["message"]


@pytest.mark.parametrize(
    ("method", "fields", "cause"),
    [
        ("SelectMergeStacktraces", {"start": 0}, "time range"),
        ("SelectMergeStacktraces", {"end": T0 - 1}, "after the end"),
        ("SelectMergeStacktraces", {"profileTypeID": "cpu"}, "type"),
        ("SelectMergeStacktraces", {"labelSelector": ""}, "selector"),
        ("SelectMergeStacktraces", {"labelSelector": '{a="b",,}'}, "column 8"),
        ("SelectMergeStacktraces", {"maxNodes": 2**20 + 1}, "max_flamegraph_nodes_max"),
        ("SelectMergeStacktraces", {"maxNodes": -1}, "max_nodes"),
        ("SelectMergeStacktraces", {"spanSelector": ["a1"]}, "16 hexadecimal"),
        ("SelectMergeStacktraces", {"spanSelector": [SPAN_A], "traceIdSelector": [TRACE]}, "both"),
        ("SelectMergeProfile", {"traceIdSelector": [SPAN_A]}, "32 hexadecimal"),
        ("SelectMergeProfile", {"profileIdSelector": ["x"]}, "UUID"),
        ("SelectSeries", {}, "step"),
        ("SelectSeries", {"step": "NaN"}, "step"),
        ("SelectSeries", {"step": 1e300}, "step"),
        ("SelectSeries", {"step": 0.001, "end": T0 + 10**6}, "--max-query-points"),
        ("SelectSeries", {"step": 15, "start": -(2**63)}, "start"),
        ("SelectSeries", {"step": 15, "exemplarType": -1}, "exemplar_type"),
        ("SelectHeatmap", {"step": 15}, "query_type"),
        ("SelectHeatmap", {"step": 15, "queryType": 1, "exemplarType": 3}, "exemplar_type"),
        ("SelectHeatmap", {"step": 15, "queryType": 1, "limit": -1}, "limit"),
        ("SelectHeatmap", {"step": 15, "queryType": 1, "end": T0}, "before its end"),
        ("LabelValues", {}, "name"),
        ("LabelNames", {"end": 0}, "time range"),
        ("Diff", {}, "left and right"),
        ("Diff", {"left": selection(), "right": selection("{")}, "right: "),
    ],
)
def test_a_bad_query_is_refused_with_the_cause(client, method, fields, cause):
    reply = client.rpc(method, selection() | fields)
    assert (reply.status, reply.json()["code"]) == (400, "invalid_argument")
    assert cause in reply.json()["message"]


def test_grpc_and_grpc_web_give_what_connect_gives(client):
    request = wire.message({1: CPU, 2: SHOP, 3: T0, 4: T0 + 60_000})
    path = QUERIER + "SelectMergeStacktraces"
    expected = client.rpc(path, request).check().body
    with grpc.insecure_channel(client.read_address, [("grpc.enable_http_proxy", 0)]) as channel:
        assert channel.unary_unary(path)(request, timeout=60) == expected
        with pytest.raises(grpc.RpcError) as refusal:
            channel.unary_unary(path)(b"", timeout=60)
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT

    def frame(message):
        return struct.pack(">BI", 0, len(message)) + message

    web = client.rpc(path, frame(request), {"Content-Type": "application/grpc-web+proto"})
    assert web.body.startswith(frame(expected) + b"\x80") and b"grpc-status: 0" in web.body
