"""What each call of flarestack.v1.QueryService promises, on small inputs with known answers."""

import base64
import json
import subprocess
import time
from xml.etree import ElementTree

import pytest

from harness import api, corpus, otlp, pprof, tools, wire
from harness.api import DAY, HOUR, MINUTE, SECOND, number, numbers
from harness.deployments import Serve

# Ten o'clock, three days ago.
TEN = (time.time_ns() // DAY - 3) * DAY + 10 * HOUR
MB = 10**6
HEAP = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes"), "duration_ns": 0}


@pytest.fixture(scope="module")
def client(shared_serve):
    return shared_serve.client


def push(client, service, samples, at=TEN, labels=None, name="process_cpu", **options):
    client.push(pprof.write(samples, time_ns=at, **options), service, labels, name=name).check()


def hour(service="", **fields):
    return {"service": service, "fromNs": TEN, "toNs": TEN + HOUR} | fields


def values(answer):
    return numbers(answer["series"][0], "values")


def test_recursion_is_counted_once(client):
    push(client, "recursion", {"main;f;f;f": 10})
    selection = hour("recursion")
    assert api.table(client, selection) == {"f": (10, 10), "main": (0, 10)}
    graph = api.call(client, "GetCallGraph", selection=selection)
    assert api.functions(graph)["f"] == (10, 10)
    assert [number(call, "total") for call in graph["calls"]] == [10, 10]
    calls = api.call(client, "GetCalls", selection=selection, function="f")
    assert calls["function"] == {"name": "f", "self": "10", "total": "10"}
    lines = api.call(client, "ListLines", selection=selection, function="f")
    assert lines["lines"] == [{"line": 1, "self": "10", "total": "10"}]
    series = api.call(client, "GetSeries", selection=selection, function="f", stepNs=HOUR)
    assert values(series) == numbers(series["series"][0], "selfValues") == [10]
    found = api.call(client, "SearchFunctions", selection=selection, expression="^f$")
    assert api.functions(found["services"][0]) == {"f": (10, 10)}
    (change, _) = api.call(client, "Diff", baseline=selection, head=selection)["functions"]
    assert (change["name"], change["headSelf"], change["headTotal"]) == ("f", "10", "10")
    assert api.flames(client, selection, view={"foldRecursion": True}) == {"main;f": 10}


def test_a_function_with_many_small_callers_leads_although_the_graph_is_cut(client):
    stacks = {f"caller{i};alloc": 1 for i in range(20_000)} | {"main;big": 100}
    pairs = list(stacks.items())
    for first in range(0, len(pairs), 10_000):
        push(client, "wide", dict(pairs[first : first + 10_000]))
    selection = hour("wide")
    drawn = api.nodes(api.call(client, "GetFlameGraph", selection=selection, maxNodes=50)["graph"])
    assert drawn[()] == (0, 20_100)
    assert len([path for path in drawn if path and None not in path]) == 50
    top = api.call(client, "ListFunctions", selection=selection, limit=2)
    assert list(api.functions(top).items()) == [("alloc", (20_000, 20_000)), ("big", (100, 100))]
    fields = {"selection": selection, "maxNodes": 50}
    turned = api.call(client, "GetFlameGraph", view={"inverted": True}, **fields)["graph"]
    callers = api.call(client, "GetCalls", function="alloc", **fields)["callers"]
    for graph in turned, callers:
        assert list(api.nodes(graph).items())[1] == (("alloc",), (0, 20_000))
    assert "alloc" in api.functions(api.call(client, "GetCallGraph", selection=selection))
    zoomed = api.call(client, "GetFlameGraph", view={"zoom": ["caller19999"]}, **fields)["graph"]
    assert api.nodes(zoomed) == {
        (): (0, 20_100),
        ("caller19999",): (0, 1),
        ("caller19999", "alloc"): (1, 1),
        (None,): (20_099, 20_099),
    }


def test_different_sampling_rates_add_as_time(client):
    push(client, "rates", {"main": 1_010_000_000}, period=10_000_000)
    push(client, "rates", {"main": SECOND}, period=SECOND // 19)
    answer = api.call(client, "ListFunctions", selection=hour("rates"))
    assert api.total(answer) == 2_010_000_000
    assert answer["summary"]["rate"] == pytest.approx(2.01 / 3600)
    types = api.call(client, "ListTypes", selection=hour("rates"))["types"]
    assert types == [{"id": pprof.CPU, "name": "cpu", "unit": "nanoseconds"}]


def test_a_series_holds_nothing_from_before_its_range(client):
    push(client, "edges", {"main": 60}, TEN - 30 * MINUTE)
    push(client, "edges", {"main": 60}, TEN + 30 * MINUTE)
    assert values(api.call(client, "GetSeries", selection=hour("edges"), stepNs=HOUR)) == [60]
    assert api.flames(client, hour("edges")) == {"main": 60}


def test_a_profile_at_the_start_of_the_range_has_a_step_of_its_own(client):
    for i, value in enumerate([5, 7, 9]):
        push(client, "steps", {"main": value}, TEN + 1 + i * 15 * SECOND)
    selection = {"service": "steps", "fromNs": TEN + 1, "toNs": TEN + 1 + 45 * SECOND}
    answer = api.call(client, "GetSeries", selection=selection, stepNs=15 * SECOND)
    assert (values(answer), api.total(answer)) == ([5, 7, 9], 21)
    picked = api.call(client, "GetSeries", selection=selection)
    assert (number(picked, "startNs"), values(picked)) == (TEN, [5, 7, 9, 0])


def test_an_export_is_exactly_the_hour_asked_for(client):
    for name, at in {"early": -1, "first": 0, "last": HOUR - 1, "late": HOUR}.items():
        push(client, "hour", {name: 1}, TEN + at)
    client.push({"now": 1}, "hour").check()
    profile = pprof.read(api.export(client, hour("hour"), "PPROF"))
    assert (profile.time_ns, profile.duration_ns) == (TEN, HOUR)
    assert profile.stacks() == {"first": 1, "last": 1}
    span = {"from": TEN // SECOND, "to": (TEN + HOUR) // SECOND}
    download = client.get("/flarestack/v1/export", service="hour", format="folded", **span).check()
    assert download.text == "first 1\nlast 1\n"
    assert download.headers["Content-Disposition"] == 'attachment; filename="hour-cpu.folded"'
    assert api.flames(client, {"service": "hour"}) == {"now": 1}
    assert client.get("/flarestack/v1/export", service="nobody").status == 404
    assert "svg" in client.get("/flarestack/v1/export", format="png").json()["message"]


def test_different_profiles_with_equal_labels_and_time_both_count(shared_serve, client):
    push(client, "twins", {"main": 3})
    push(client, "twins", {"main": 4})
    assert api.flames(client, hour("twins")) == {"main": 7}
    shared_serve.settle()
    assert api.flames(client, hour("twins")) == {"main": 7}


def test_labels_with_odd_names_can_be_selected(client):
    labels = {"job-kind": "batch", "span id": "x"}
    push(client, "odd", [pprof.Sample("a", [1], labels), pprof.Sample("b", [1])])
    assert api.flames(client, hour("odd")) == {"a": 1, "b": 1}
    names = api.call(client, "ListLabels", selection=hour("odd"))["names"]
    assert names == ["job-kind", "service_name", "span id"]
    for name, value in labels.items():
        assert api.flames(client, hour("odd", selector=f'{{"{name}"="{value}"}}')) == {"a": 1}


def test_live_heap_adds_across_pods_and_not_over_time(client):
    for minute in range(61):
        for pod in "steady", "old" if minute <= 30 else "new":
            push(
                client,
                "heap",
                {"f": 100 * MB},
                TEN + minute * MINUTE,
                {"pod": pod},
                "memory",
                **HEAP,
            )
    for aggregation in "AUTO", "MEAN", "PEAK", "LAST":
        selection = hour("heap", type="heap", aggregation=f"AGGREGATION_{aggregation}")
        assert api.flames(client, selection) == {"f": 200 * MB}
        series = api.call(client, "GetSeries", selection=selection, stepNs=10 * MINUTE)
        assert (values(series), api.total(series)) == ([200 * MB] * 6, 200 * MB)
        assert "rate" not in series["summary"]
    by_pod = api.call(client, "GetSeries", selection=hour("heap"), groupBy=["pod"], limit=1)
    assert by_pod["summary"]["aggregation"] == "AGGREGATION_MEAN"
    assert number(by_pod["series"][0], "total") == number(by_pod["other"], "total") == 100 * MB
    (service,) = api.call(client, "ListServices", selection=hour("heap"), withMemory=True)[
        "services"
    ]
    assert number(service["memory"], "total") == 200 * MB
    added = api.call(client, "ListFunctions", selection=hour("heap", aggregation="AGGREGATION_SUM"))
    assert api.total(added) == 120 * 100 * MB
    assert "repeat one another" in added["summary"]["notes"][0]


def test_a_counter_has_no_mean(client):
    push(client, "counter", {"main": 1})
    selection = hour("counter", aggregation="AGGREGATION_MEAN")
    assert "added up" in api.refusal(client, "GetFlameGraph", selection=selection)


def test_a_cumulative_profile_is_not_added_to_itself(client):
    options = {"types": [("alloc_space", "bytes")], "period_type": ("space", "bytes")}
    for minute, value in enumerate([10, 30, 70]):
        labels = {"__delta__": "true"}
        push(client, "lifetime", {"f": value}, TEN + minute * MINUTE, labels, "memory", **options)
    answer = api.call(client, "ListFunctions", selection=hour("lifetime", type="alloc"))
    assert api.total(answer) == 70
    assert answer["summary"]["type"]["kind"] == "KIND_CUMULATIVE"
    (listed,) = api.call(client, "ListTypes", selection=hour("lifetime"))["types"]
    assert listed == answer["summary"]["type"]


def test_deltas_and_cumulative_profiles_of_one_type_are_kept_apart(client):
    options = {"types": [("delay", "nanoseconds")], "period_type": ("contentions", "count")}
    for minute, value in enumerate([10, 30]):
        for service, labels in ("mixed-a", {"__delta__": "true"}), ("mixed-b", {}):
            push(client, service, {"f": value}, TEN + minute * MINUTE, labels, "mutex", **options)
    both = hour(selector='{service_name=~"mixed-."}')
    assert "cumulative and delta" in api.refusal(client, "GetFlameGraph", selection=both)
    assert api.flames(client, both | {"aggregation": "AGGREGATION_SUM"}) == {"f": 80}
    ranked = api.call(client, "ListServices", selection=both, withTrend=True)["services"]
    assert [(s["name"], number(s["cost"], "total")) for s in ranked] == [
        ("mixed-b", 40),
        ("mixed-a", 30),
    ]
    found = api.call(client, "SearchFunctions", selection=both, expression="f")
    assert [number(s, "matched") for s in found["services"]] == [40, 30]
    assert api.total(found) == 40


def test_a_lambda_in_many_processes_is_one_frame(client):
    stacks = [{f"Shop$$Lambda${i}/0x{i + 0x800C0D440:016x}.run": 1} for i in range(50)]
    for pod, stack in enumerate(stacks):
        push(client, "lambda", stack, labels={"pod": str(pod)})
    (frame,) = api.table(client, hour("lambda")).items()
    assert frame[1] == (50, 50)
    assert list(api.table(client, api.inline(pprof.write(stacks[7])))) == [frame[0]]


def test_labels_become_root_frames_and_packages_join(client):
    samples = [
        pprof.Sample("main.main;net/http.serve;net/http.read", [3], {"route": "/a"}),
        pprof.Sample("main.main", [4]),
    ]
    push(client, "grouped", samples)
    view = {"rootLabels": ["route"], "grouping": "GROUPING_PACKAGE"}
    for selection in hour("grouped"), api.inline(pprof.write(samples)):
        expected = {"route=/a;main;net/http": 3, "route=;main": 4}
        assert api.flames(client, selection, view=view) == expected
        assert pprof.read(api.export(client, selection, "PPROF", view=view)).stacks() == expected
        graph = api.call(client, "GetFlameGraph", selection=selection)["graph"]
        assert graph["packages"] == ["", "main", "net/http", "net/http"]


@pytest.mark.parametrize("name", ["go-cpu-generics-truncated", "ebpf-rust-partly-symbolized"])
def test_a_file_reads_as_it_does_once_stored(shared_serve, client, name):
    path = corpus.path(f"pprof/{name}.pb.gz")
    shared_serve.cli("upload", path, "--service", name, "--time", TEN // SECOND)
    stored, file = hour(name), api.inline(path.read_bytes())
    for grouping in "FUNCTION", "LINE", "FILE", "PACKAGE", "BINARY":
        fields = {"view": {"grouping": f"GROUPING_{grouping}"}, "withBinaries": True}
        graphs = [api.call(client, "GetFlameGraph", selection=s, **fields) for s in (stored, file)]
        assert graphs[0]["graph"] == graphs[1]["graph"]
        assert grouping != "FUNCTION" or any(graphs[0]["graph"]["binaries"])
    by_line = api.table(client, stored, view={"grouping": "GROUPING_LINE"})
    function, cost = next(iter(api.table(client, stored, sort="SORT_TOTAL").items()))
    lines = [api.call(client, "ListLines", selection=s, function=function) for s in (stored, file)]
    assert lines[0]["lines"] == lines[1]["lines"]
    assert sum(number(line, "self") for line in lines[0]["lines"]) == cost[0]
    for line in (line for line in lines[0]["lines"] if "line" in line):
        shown = f"{function} {line['file'].rsplit('/')[-1]}:{line['line']}"
        assert by_line[shown] == (number(line, "self"), number(line, "total"))


@pytest.fixture(scope="module")
def fleet(launch_shared):
    client = launch_shared(Serve, "--retention", "0", "--multitenancy").client.as_tenant("a")
    push(client, "shop", {"main;json.Read;json.scan": 30, "main;sell": 40}, labels={"zone": "eu-1"})
    push(client, "shop", {"main;sell": 5}, TEN + 30 * MINUTE, {"zone": "us-1"})
    push(client, "shop", {"main;sell": 25}, TEN - 30 * MINUTE, {"zone": "eu-2"})
    push(client, "shop", {"cache": 9 * MB}, name="memory", **HEAP)
    push(client, "Search", {"main;json.Write": 50}, labels={"zone": "eu-2"})
    # Node's CPU time has an ID of its own. The shop has it too, and must not count it twice.
    for service in "web", "shop":
        push(client, service, {"json.parse": 90}, name="wall", period_type=("wall", "nanoseconds"))
    push(client, "store", {"pages": MB}, name="memory", **HEAP)
    push(client.as_tenant("b"), "shop", {"secret": 1000})
    return client


def test_services_are_ranked_with_all_that_the_first_screen_shows(fleet):
    details = {"withMemory": True, "withTrend": True, "withTopFunction": True}
    answer = api.call(fleet, "ListServices", selection=hour(), **details)
    costs = [(s["name"], number(s.get("cost", {}), "total")) for s in answer["services"]]
    assert costs == [("web", 90), ("shop", 75), ("Search", 50), ("store", 0)]
    assert api.total(answer) == 215 and "notes" not in answer["summary"]
    _, shop, _, store = answer["services"]
    assert shop["cost"]["topFunction"] == {"name": "sell", "self": "45", "total": "45"}
    assert number(shop["cost"], "previousTotal") == 25
    assert (number(answer, "startNs"), number(answer, "stepNs")) == (TEN, MINUTE)
    assert numbers(shop["cost"], "values") == [70] + [0] * 29 + [5] + [0] * 29
    assert "cost" not in store

    def names(**fields):
        answer = api.call(fleet, "ListServices", **({"selection": hour()} | fields))
        return [service["name"] for service in answer["services"]], answer["serviceCount"]

    assert names(prefix="s", limit=2) == (["shop", "Search"], 3)
    assert names(selection=hour(selector='{zone="eu-1"}')) == (["shop"], 1)
    wide = hour(type="heap", fromNs=TEN - HOUR)
    assert names(selection=wide, limit=2) == (["shop", "store"], 4)


def test_a_library_is_found_in_every_service(fleet):
    fields = {"selection": hour(), "expression": r"^json\.", "functionsPerService": 1}
    answer = api.call(fleet, "SearchFunctions", **fields)
    found = [(s["service"], number(s, "matched"), number(s, "total")) for s in answer["services"]]
    assert found == [("web", 90, 90), ("Search", 50, 50), ("shop", 30, 75)]
    assert (number(answer, "matched"), api.total(answer)) == (170, 215)
    assert answer["services"][2]["functionCount"] == 2
    assert api.functions(answer["services"][2]) == {"json.Read": (0, 30)}


def test_a_short_type_name_says_what_it_left_out(fleet):
    summary = api.call(fleet, "ListFunctions", selection=hour("shop", type="cpu"))["summary"]
    assert summary["type"]["id"] == pprof.CPU
    assert "wall:cpu:nanoseconds:wall:nanoseconds" in summary["notes"][0]
    assert api.table(fleet, hour("web", type="cpu")) == {"json.parse": (90, 90)}
    for listed in api.call(fleet, "ListTypes", selection=hour("shop"))["types"]:
        named = api.call(fleet, "ListFunctions", selection=hour("shop", type=listed["name"]))
        assert named["summary"]["type"] == listed


def test_label_values_are_ranked_and_completed(fleet):
    def listed(**fields):
        answer = api.call(fleet, "ListLabelValues", selection=hour(), name="zone", **fields)
        return [(value["value"], number(value, "total")) for value in answer["values"]]

    assert listed() == [("eu-1", 70), ("eu-2", 50), ("us-1", 5)]
    assert listed(prefix="EU", limit=1) == [("eu-1", 70)]
    assert listed(prefix="u", withoutCost=True) == [("us-1", 0)]


def test_diffs_are_normalized_by_time_or_by_share(fleet):
    def changes(normalization):
        base = hour("shop", fromNs=TEN - 30 * MINUTE, toNs=TEN)
        fields = {"baseline": base, "head": hour("shop"), "search": "sell|scan"}
        answer = api.call(fleet, "Diff", normalization=f"NORMALIZATION_{normalization}", **fields)
        return [(row["name"], row["selfChange"]) for row in answer["functions"]]

    assert changes("ABSOLUTE") == [("json.scan", 30), ("sell", 20)]
    per_second = [("json.scan", pytest.approx(30 / HOUR)), ("sell", pytest.approx(-5 / HOUR))]
    assert changes("PER_SECOND") == per_second
    assert dict(changes("SHARE")) == pytest.approx({"json.scan": 0.4, "sell": -0.4})
    sides = {"baseline": hour("shop", type="heap"), "head": hour("shop", type="cpu")}
    assert "differ in unit" in api.refusal(fleet, "Diff", **sides)
    timeless = api.inline(b"main;sell 3\n")
    sides = {"baseline": timeless, "head": hour("shop"), "normalization": 1}
    assert "how long" in api.refusal(fleet, "Diff", **sides)


def test_tenants_see_their_own_or_several_together(fleet):
    assert "secret" not in api.table(fleet, hour("shop"))
    assert api.table(fleet.as_tenant("a|b"), hour("shop"))["secret"] == (1000, 1000)
    status = api.call(fleet.as_tenant("b"), "GetStatus")
    (service,) = status["services"]
    assert (service["name"], number(service, "lastNs"), status["tenant"]) == ("shop", TEN, "b")
    assert number(status, "profiles") == 1 and number(status, "bytes") > 0
    both = api.call(fleet.as_tenant("a|b"), "GetStatus")
    assert [s["name"] for s in both["services"]] == ["Search", "shop", "store", "web"]
    assert number(both, "profiles") == number(api.call(fleet, "GetStatus"), "profiles") + 1
    nobody = api.call(fleet.as_tenant("c"), "GetFlameGraph")
    assert nobody["summary"]["noMatch"]["part"] == "tenant"


@pytest.mark.parametrize(
    ("fields", "part", "near"),
    [
        ({"service": "shpo"}, "service", "shop"),
        ({"service": "", "selector": '{service_name=~"serch.*"}'}, "service", "Search"),
        ({"type": "inuse_spcae"}, "type", "inuse_space"),
        ({"type": "memory:alloc_space:bytes:space:bytes"}, "type", pprof.INUSE_SPACE),
        ({"fromNs": TEN + DAY, "toNs": TEN + 2 * DAY}, "range", None),
        ({"selector": '{zone=~".+", zone="eu1"}'}, "selector", 'zone="eu-1"'),
        ({"selector": '{znoe="eu-1"}'}, "selector", "zone"),
        ({"spanIds": ["0123456789abcdef"]}, "span_ids", None),
        ({"traceIds": ["0123456789abcdef" * 2]}, "trace_ids", None),
        ({"focus": r"^json\.Raed$"}, "focus", "json.Read"),
        ({"focus": "sell", "ignore": "main"}, "ignore", None),
    ],
)
def test_an_empty_answer_names_the_part_that_matched_nothing(fleet, fields, part, near):
    selection = hour("shop") | fields
    for method in "GetFlameGraph", "ListFunctions", "GetSeries", "Export":
        why = api.call(fleet, method, selection=selection)["summary"]["noMatch"]
        assert (why["part"], why.get("near", [None])[0]) == (part, near), why
    if part == "range":
        assert (number(why, "firstNs"), number(why, "lastNs")) == (TEN - HOUR // 2, TEN + HOUR // 2)


def test_a_prefix_that_nothing_has_is_answered_with_near_names(fleet):
    for method, prefix, near in ("ListServices", "hop", "shop"), ("ListLabelValues", "s-1", "us-1"):
        answer = api.call(fleet, method, selection=hour(), name="zone", prefix=prefix)
        why = answer["summary"]["noMatch"]
        assert (why["part"], why["near"]) == ("prefix", [near])


@pytest.mark.parametrize("method", ["GetCalls", "ListLines", "GetSeries"])
def test_an_unknown_function_is_answered_with_near_ones(fleet, method):
    answer = api.call(fleet, method, selection=hour("shop"), function="Read")
    why = answer["summary"]["noMatch"]
    assert (why["part"], why["near"]) == ("function", ["json.Read"])


def test_an_uploaded_file_is_kept_for_its_tenant_alone(fleet):
    data = base64.b64encode(pprof.write({"main;sell": 15, "main;gone": 1})).decode()
    uploaded = api.call(fleet, "UploadFile", name="before.pb.gz", data=data)
    file = uploaded["file"]
    assert (file["format"], uploaded["types"][0]["name"]) == ("pprof", "cpu")
    assert number(file, "expiresNs") - number(file, "uploadedNs") == 7 * DAY
    assert api.call(fleet, "ListFiles")["files"] == [file]
    selection = {"fileId": file["id"]}
    diff = api.call(fleet, "Diff", baseline=selection, head=hour("shop"), search="sell|gone")
    assert [(f["name"], f["selfChange"]) for f in diff["functions"]] == [("sell", 30), ("gone", -1)]
    assert "not a file" in api.refusal(fleet, "GetSeries", selection=selection)
    assert api.call(fleet.as_tenant("b"), "ListFiles") == {}
    api.refusal(fleet.as_tenant("b"), "ListFunctions", 404, selection=selection)
    assert api.call(fleet, "UploadFile", name="again", data=data)["file"]["id"] == file["id"]
    api.call(fleet, "DeleteFile", id=file["id"])
    assert "upload it again" in api.refusal(fleet, "ListFunctions", 404, selection=selection)
    assert "reading the file" in api.refusal(fleet, "UploadFile", data=data[:40])
    assert api.call(fleet, "ListFiles") == {}


def test_spans_are_ranked_and_can_be_selected(client):
    slow, quick, trace = "00000000000000aa", "00000000000000bb", "ab" * 16
    linked = {"span_id": slow, "trace_id": trace}
    push(client, "spans", [pprof.Sample("a", [5], linked), pprof.Sample("c", [100])])
    later = [pprof.Sample("a", [4], linked), pprof.Sample("b", [7], {"span_id": quick})]
    push(client, "spans", later, TEN + MINUTE)
    assert api.call(client, "ListSpans", selection=hour("spans"))["spans"] == [
        {"spanId": slow, "traceId": trace, "timeNs": str(TEN), "total": "9"},
        {"spanId": quick, "timeNs": str(TEN + MINUTE), "total": "7"},
    ]
    assert api.flames(client, hour("spans", spanIds=[quick])) == {"b": 7}
    assert api.flames(client, hour("spans", traceIds=[trace])) == {"a": 9}
    assert api.flames(
        client, api.inline(pprof.write(later)) | {"traceIds": ["ff" * 16, "cd" * 16, trace]}
    ) == {"a": 4}


def test_a_timeline_counts_samples_at_their_own_times(client):
    def sample(thread, *offsets_ms):
        times = [TEN + ms * 10**6 for ms in offsets_ms]
        timed = {"timestampsUnixNano": times, "values": [1000] * len(times)}
        return {"stackIndex": 1, "attributeIndices": [thread]} | timed

    cpu = {"typeStrindex": 1, "unitStrindex": 2}
    profile = {"sampleType": cpu, "periodType": cpu, "timeUnixNano": TEN, "durationNano": SECOND}
    profile["samples"] = [sample(1, 0, 250, 900), sample(2, 260)]
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "timed"}}]}
    dictionary = {
        "stringTable": ["", "cpu", "nanoseconds", "work", "thread.id"],
        "attributeTable": [{}, *({"keyStrindex": 4, "value": {"intValue": i}} for i in (7, 8))],
        "functionTable": [{}, {"nameStrindex": 3}],
        "locationTable": [{}, {"lines": [{"functionIndex": 1}]}],
        "stackTable": [{}, {"locationIndices": [1]}],
    }
    resources = [{"resource": resource, "scopeProfiles": [{"profiles": [profile]}]}]
    body = json.dumps({"resourceProfiles": resources, "dictionary": dictionary})
    otlp.post(client, body.encode(), "application/json").check()
    fields = {"sampleTimes": True, "groupBy": ["__thread_id__"], "stepNs": SECOND // 4}
    answer = api.call(client, "GetSeries", selection=hour("timed", toNs=TEN + SECOND), **fields)
    threads = {s["labels"][0]["value"]: numbers(s, "values") for s in answer["series"]}
    assert threads == {"7": [1000, 1000, 0, 1000], "8": [0, 1000, 0, 0]}
    for kind in "", "cpu":
        late = hour("timed", fromNs=TEN + SECOND // 2, toNs=TEN + SECOND, type=kind)
        assert values(api.call(client, "GetSeries", selection=late, **fields)) == [0, 1000]
    push(client, "untimed", {"main": 1})
    untimed = api.call(client, "GetSeries", selection=hour("untimed"), sampleTimes=True)
    assert untimed["summary"]["noMatch"]["part"] == "sample_times"


def test_a_service_that_began_during_the_period_before_is_new(shared_serve, client):
    minutes = {"age-new": [-1, 0], "age-old": [-59, 0], "age-seldom": [-80, -20, 40]}
    for service, times in minutes.items():
        for minute in times:
            push(client, service, {"main": 120 if minute >= 0 else 1}, TEN + minute * MINUTE)
    answer = api.call(client, "ListServices", selection=hour(), prefix="age-", withTrend=True)
    assert [s["name"] for s in answer["services"] if s["cost"].get("isNew")] == ["age-new"]
    during = ["--from", str(TEN // SECOND), "--to", str((TEN + HOUR) // SECOND)]
    rows = shared_serve.cli("services", "age-", *during).stdout.splitlines()
    assert [" new " in row for row in rows if row.startswith("age-")] == [True, False, False]


def test_an_answer_says_what_it_read(client):
    for minute in range(3):
        push(client, "stats", {"a": 1, "b": 2}, TEN + minute * MINUTE)
    stats = api.call(client, "GetFlameGraph", selection=hour("stats"))["stats"]
    assert number(stats, "profiles") + number(stats, "summedProfiles") == 3
    assert min(number(stats, key) for key in ("elapsedNs", "datasets", "bytes", "samples")) > 0


def test_grpc_gives_the_same_answer(client):
    push(client, "grpc", {"main": 2**53 + 1})
    request = wire.message({1: wire.message({2: "grpc", 4: TEN, 5: TEN + HOUR})})
    reply = wire.parse(otlp.call(client.read_address, api.SERVICE + "ListFunctions", request))
    assert wire.last(wire.parse(reply[1][0]), 2) == 2**53 + 1


@pytest.mark.parametrize(
    ("normalization", "width", "trend"),
    [("ABSOLUTE", 90 / 160, "grew"), ("PER_SECOND", 60 / 100, "same"), ("SHARE", 0.625, "shrank")],
)
def test_an_svg_of_a_change_is_normalized_as_asked(client, normalization, width, trend):
    service = f"svg-{normalization}"
    push(client, service, {"kept": 30, "gone": 10}, TEN - MINUTE)
    push(client, service, {"kept": 60, "came": 60})
    fields = {
        "baseline": hour(service, fromNs=TEN - HOUR // 2, toNs=TEN),
        "normalization": f"NORMALIZATION_{normalization}",
    }
    image = ElementTree.fromstring(api.export(client, hour(service), "SVG", **fields))
    boxes = {g[0].text.split("\n")[0]: g[1].attrib for g in image.iterfind("{*}g")}
    assert set(boxes) == {"total", "kept", "gone", "came"}
    assert float(boxes["kept"]["width"]) == pytest.approx(1180 * width, abs=1)
    red, _, blue = bytes.fromhex(boxes["kept"]["fill"][1:])
    assert ("grew" if red > blue else "shrank" if red < blue else "same") == trend


HOSTILE = ['</text><script>alert("x")</script>&lt', 'q"];x->y[label="', "esc\x1b[2J\nline\uffff"]


def test_names_stay_text_in_every_export(client):
    push(client, "<b>names", {name: 10 for name in HOSTILE})
    selection = hour("<b>names")
    for fields in {}, {"baseline": selection}:
        image = ElementTree.fromstring(api.export(client, selection, "SVG", **fields))
        assert {e.tag.split("}")[1] for e in image.iter()} == {"svg", "g", "title", "rect", "text"}
        titles = [title.text.split("\n")[0] for title in image.iterfind(".//{*}title")]
        assert titles[1:] == [
            '</text><script>alert("x")</script>&lt',
            "esc\ufffd[2J\ufffdline\ufffd",
            'q"]',
            'x->y[label="',
        ]
    assert len(api.export(client, selection, "FOLDED").splitlines()) == 3
    document = json.loads(api.export(client, selection, "SPEEDSCOPE"))
    assert HOSTILE[2] in api.read_speedscope(document)
    name = api.call(client, "Export", selection=selection)["fileName"]
    assert name == "_b_names-cpu.pb.gz"
    dot = api.export(client, selection, "DOT")
    laid_out = subprocess.run([tools.require("dot"), "-Tjson0"], input=dot, capture_output=True)
    assert len(json.loads(laid_out.stdout, strict=False)["edges"]) == 1


def test_deep_stacks_and_long_names_come_back_whole(client):
    stack = ";".join(f"f{i}" for i in range(999)) + ";" + "n" * 1000
    push(client, "deep", {stack: 1})
    assert api.flames(client, hour("deep")) == {stack: 1}
    turned = ";".join(reversed(stack.split(";")))
    assert api.flames(client, hour("deep"), view={"inverted": True}) == {turned: 1}
    assert api.export(client, hour("deep"), "SVG").count(b"<title>") == 1001


RUNAWAY = "^(a+)+(b|a{3}c)$"


@pytest.mark.parametrize(
    ("method", "fields", "words"),
    [
        ("GetFlameGraph", {"selection": hour(selector='{a="b" c="d"}')}, "column 8"),
        ("GetFlameGraph", {"selection": hour("bad", selector="{a=}")}, "column 4"),
        ("GetFlameGraph", {"selection": hour("bad", focus=RUNAWAY)}, "--max-regex-steps"),
        ("GetFlameGraph", {"selection": hour("bad"), "search": RUNAWAY}, "--max-regex-steps"),
        ("SearchFunctions", {"selection": hour("bad"), "expression": RUNAWAY}, "--max-regex-steps"),
        ("SearchFunctions", {"selection": hour("nobody"), "expression": "("}, "expression"),
        ("SearchFunctions", {}, "give an expression"),
        ("GetFlameGraph", {"selection": hour("nobody", hide="(")}, "hide"),
        ("GetFlameGraph", {"maxNodes": 2**20 + 1}, "max_flamegraph_nodes_max"),
        ("GetFlameGraph", {"view": {"rootLabels": ["a"] * 33}}, "32 root labels"),
        ("GetFlameGraph", {"view": {"grouping": 99}}, "Grouping"),
        ("GetFlameGraph", {"selection": {"aggregation": -1}}, "Aggregation"),
        ("GetFlameGraph", {"selection": {"fromNs": 5, "toNs": 5}}, "not before its end"),
        ("GetFlameGraph", {"selection": {"fromNs": -(2**63)}}, "before 1970"),
        ("GetFlameGraph", {"selection": {"spanIds": ["abc"]}}, "16 hexadecimal"),
        ("GetFlameGraph", {"selection": {"fileId": "../other"}}, "32 hexadecimal"),
        ("GetFlameGraph", {"selection": api.inline(b"\x1f\x8bnot gzip")}, "reading the file"),
        ("GetSeries", {"selection": hour("bad"), "stepNs": HOUR // 10**6}, "--max-query-points"),
        ("GetSeries", {"selection": {"toNs": 2**63 - 1}, "stepNs": 1}, "--max-query-points"),
        ("GetSeries", {"stepNs": -1}, "negative"),
        ("GetCalls", {}, "name the function"),
        ("ListLabelValues", {}, "name the label"),
        ("Diff", {"baseline": hour(selector="{"), "head": hour()}, "base: invalid selector"),
        ("Export", {"format": 99}, "Format"),
        ("Export", {"format": "FORMAT_PGO", "view": {"inverted": True}}, "takes no view"),
        ("Export", {"selection": hour("bad"), "format": "FORMAT_SPEEDSCOPE"}, "negative"),
        ("ListFunctions", {"selection": api.inline(pprof.write({"a": 2**62, "b": 2**62}))}, "64"),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, method, fields, words):
    push(client, "bad", {"a" * 60 + "!b": 1, "negative": -1})
    assert words in api.refusal(client, method, **fields)


def test_every_call_takes_an_empty_request_and_the_widest_range(client):
    push(client, "widest", {"main": 1})
    selection = {"service": "widest", "fromNs": 1, "toNs": 2**63 - 1}
    methods = ["ListServices", "ListTypes", "ListLabels", "GetFlameGraph", "ListFunctions"]
    for method in [*methods, "GetCallGraph", "GetSeries", "ListSpans", "Diff", "Export"]:
        api.call(client, method)
        api.call(client, method, selection=selection, withTrend=True, withMemory=True)
    for fields in {}, {"maxSteps": 1}, {"stepNs": 2**63 - 1, "align": True}:
        assert api.total(api.call(client, "GetSeries", selection=selection, **fields)) == 1


def test_a_result_past_the_memory_limit_is_refused_and_a_smaller_one_is_not(launch):
    client = launch(Serve, "--retention", "0", "--memory-limit", "128MiB").client
    way = ";".join(f"{'n' * 500}{i}" for i in range(200))
    push(client, "large", {f"{way};leaf{i}": 1 for i in range(1000)})
    fields = {"selection": hour("large"), "format": "FORMAT_FOLDED"}
    assert "--memory-limit" in api.refusal(client, "Export", **fields)
    assert api.total(api.call(client, "Export", maxNodes=210, **fields)) == 1000


def test_a_tenants_limits_on_the_range_hold(launch, tmp_path):
    limits = "overrides:\n  anonymous:\n    max_query_length: 2d\n    max_query_lookback: 7d\n"
    (tmp_path / "limits.yaml").write_text(limits)
    client = launch(Serve, "--retention", "0", "--overrides-file", tmp_path / "limits.yaml").client
    push(client, "old", {"main": 1}, TEN - 5 * DAY)
    assert "max_query_length" in api.refusal(client, "GetSeries", selection={"fromNs": TEN})
    for to_ns in TEN - 3 * DAY, TEN - 5 * DAY + 1:
        selection = {"fromNs": TEN - 6 * DAY, "toNs": to_ns}
        for method in "GetSeries", "GetFlameGraph", "ListServices":
            answer = api.call(client, method, selection=selection, withTrend=True)
            assert api.total(answer) == 0
            assert "max_query_lookback" in answer["summary"]["notes"][0]
