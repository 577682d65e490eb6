"""The same pushes and queries go to Pyroscope and to us. docs/compatibility.md lists what is left
out of the comparisons here, and why."""

import base64
import difflib
import gzip
import json
import pprint
import random
import time
import uuid

import pytest

from harness import corpus, pprof, querier, wire
from harness.client import flame_nodes, flame_stacks
from harness.pprof import CPU, Sample

T0 = (int(time.time()) // 60 - 30) * 60_000
END = T0 + 600_000
FLEET = '{service_name=~"shop|bank"}'
SINGLE = '{service_name="single"}'
SPANS = [f"{i:016x}" for i in range(1, 5)]
TRACES = [f"{i:032x}" for i in range(1, 3)]
UTF8 = {"Accept": "*/*; allow-utf8-labelnames=true"}


def invent_samples(dice, count, labelled):
    def sample():
        stack = ";".join(["main", *dice.choices("abcdef", k=dice.randrange(5))])
        span = dice.randrange(2 * len(SPANS))
        labels = {}
        if labelled and span < len(SPANS):
            labels = {"span_id": SPANS[span], "trace_id": TRACES[span % 2]}
        return Sample(stack, [dice.randrange(1, 10**9)], labels)

    return [sample() for _ in range(count)]


@pytest.fixture(scope="module")
def clients(pyroscope, shared_serve):
    dice = random.Random(5)
    clients = pyroscope.client, shared_serve.client

    def push(samples, at_ms, service, labels):
        profile = pprof.write(samples, time_ns=at_ms * 10**6 + 250_000 * (at_ms % 2))
        for client in clients:
            client.push(profile, service, labels, id=str(uuid.uuid4())).check()

    for i in range(40):
        labels = {"pod": f"pod-{i % 5}", "k8s.zone": f"zone-{i % 5 % 2}"}
        labels |= {"canary": "yes"} if i % 5 == 0 else {}
        at_ms = T0 + i * 15_000 + dice.choice([0, 0, 1, 7001])
        push(invent_samples(dice, 30, True), at_ms, dice.choice(["shop", "bank"]), labels)
    push(invent_samples(dice, 300, False), T0 + 1000, "single", {})
    return clients


def selection(selector=FLEET, **fields):
    return {"profileTypeID": CPU, "labelSelector": selector, "start": T0, "end": END} | fields


def differences(theirs, ours):
    texts = (pprint.pformat(answer, width=160).splitlines() for answer in (theirs, ours))
    return "\n".join([*difflib.unified_diff(*texts, "Pyroscope", "Flarestack", n=1)][:30])


def assert_same(clients, method, request, view=lambda answer: answer, headers=None):
    theirs, ours = (view(c.rpc(method, request, headers).check().json()) for c in clients)
    assert ours == theirs, differences(theirs, ours)
    return ours


@pytest.mark.parametrize("headers", [None, UTF8])
@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("ProfileTypes", {}),
        ("LabelNames", {"matchers": [FLEET]}),
        ("LabelNames", {"matchers": [FLEET, '{canary=""}']}),
        ("LabelValues", {"name": "pod", "matchers": [FLEET, '{"k8s.zone"!="zone-0"}']}),
        ("LabelValues", {"name": "__profile_type__", "matchers": [FLEET]}),
        ("Series", {"matchers": [FLEET]}),
        ("Series", {"matchers": [FLEET], "labelNames": ["service_name", "canary"]}),
        ("Series", {"matchers": [FLEET], "labelNames": ["service_name", "__profile_type__"]}),
    ],
)
def test_listings(clients, method, fields, headers):
    assert assert_same(clients, method, {"start": T0, "end": END} | fields, headers=headers)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"labelSelector": '{pod=~"pod-[12]", canary!="yes"}'},
        {"labelSelector": "process_cpu{service_name='shop',}"},
        {"labelSelector": '{service_name="absent"}'},
        {"profileTypeID": "a:b:c:d:e"},
        {"start": T0 + 30_000, "end": T0 + 90_000},
        {"start": T0 + 30_001, "end": T0 + 90_001},
        {"spanSelector": SPANS[:2]},
        {"traceIdSelector": TRACES[:1]},
        {"stackTraceSelector": {"callSite": [{"name": "main"}, {"name": "b"}]}},
    ],
    ids=json.dumps,
)
def test_flame_graphs_and_trees(clients, fields):
    assert_same(clients, "SelectMergeStacktraces", selection() | fields)
    request = selection(format="PROFILE_FORMAT_TREE") | fields
    assert_same(
        clients, "SelectMergeStacktraces", request, lambda a: querier.tree_stacks(a.get("tree", ""))
    )


def test_truncation_keeps_at_least_what_pyroscope_keeps(clients):
    """Pyroscope truncates twice, and the second time `other` takes places."""

    def kept(client):
        answer = client.rpc("SelectMergeStacktraces", selection(SINGLE, maxNodes=20)).json()
        return {node for node in flame_nodes(answer["flamegraph"]) if "other" not in node[0]}

    theirs, ours = map(kept, clients)
    assert len(theirs) > 10 and theirs <= ours and len(ours) == 1 + 20


def test_span_profiles(clients):
    answer = assert_same(clients, "SelectMergeSpanProfile", selection(spanSelector=SPANS[1:]))
    assert int(answer["flamegraph"]["total"])


def test_diffs(clients):
    def view(answer):
        graph = answer["flamegraph"]
        return graph | {"names": set(graph["names"]), "levels": querier.named_levels(graph, 7)}

    sides = {"left": selection('{pod="pod-1"}'), "right": selection('{pod="pod-2"}')}
    assert int(assert_same(clients, "Diff", sides, view)["total"])


@pytest.mark.parametrize(
    "fields",
    [
        {"step": 15},
        {"step": 7.0005, "start": T0 + 1234},
        {"step": 100, "start": T0 + 200_003, "end": T0 + 450_000},
        {"step": 600},
        {"step": 60, "groupBy": ["pod", "canary"]},
        {"step": 60, "groupBy": ["k8s.zone", "service_name"], "limit": 3},
    ],
    ids=json.dumps,
)
def test_series(clients, fields):
    assert assert_same(clients, "SelectSeries", selection(**fields))


def without_profile_ids(value):
    if isinstance(value, dict):
        kept = {k: without_profile_ids(v) for k, v in value.items() if k != "profileId"}
        if "exemplars" in kept:
            kept["exemplars"].sort(key=lambda exemplar: int(exemplar["value"]))
            for exemplar in kept["exemplars"]:
                exemplar["labels"] = querier.pairs(exemplar["labels"])
        return kept
    return list(map(without_profile_ids, value)) if isinstance(value, list) else value


def test_exemplars_lead_to_the_same_profiles(clients):
    request = selection(step=120, groupBy=["service_name"], exemplarType=2)
    assert_same(clients, "SelectSeries", request, without_profile_ids)

    def first_profile(client):
        point = client.rpc("SelectSeries", request).json()["series"][0]["points"][1]
        chosen = selection(profileIdSelector=[point["exemplars"][0]["profileId"]])
        return flame_stacks(client.rpc("SelectMergeStacktraces", chosen).json()["flamegraph"])

    assert first_profile(clients[0]) == first_profile(clients[1]) != {}


@pytest.mark.parametrize(
    "fields",
    [
        {"queryType": 1},
        {"queryType": 1, "exemplarType": 2, "groupBy": ["service_name"]},
        {"queryType": 1, "groupBy": ["pod", "canary"], "limit": 2},
        {"queryType": 2},
        {"queryType": 2, "exemplarType": 3},
    ],
    ids=json.dumps,
)
def test_heatmaps(clients, fields):
    def view(answer):
        """Without a limit, Pyroscope's series come in any order."""
        return sorted(without_profile_ids(answer["series"]), key=lambda s: str(s.get("labels")))

    assert assert_same(clients, "SelectHeatmap", selection(step=70, **fields), view)


def pprof_view(profile):
    strings = profile["stringTable"]
    types = [*profile["sampleType"], profile["periodType"]]
    header = [(strings[int(t["type"])], strings[int(t["unit"])]) for t in types]
    return header, profile["period"], profile["timeNanos"], querier.pprof_samples(profile)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"stackTraceSelector": {"callSite": [{"name": "main"}, {"name": "c"}]}},
        {"stackTraceSelector": {"goPgo": {"keepLocations": 2}}},
    ],
    ids=json.dumps,
)
def test_pprof(clients, fields):
    assert assert_same(clients, "SelectMergeProfile", selection(**fields), pprof_view)[-1]


def restamped(data):
    """The later of two equal fields wins."""
    return gzip.decompress(data) + wire.field(9, (T0 + 1000) * 10**6)


@pytest.mark.parametrize(
    "file", ["go-cpu-labels.pb.gz", "go-cpu-small.pb.gz", "go-heap-delta.pb.gz", "rust-cpu.pb.gz"]
)
def test_real_profiles(clients, file):
    name = "process_cpu" if "cpu" in file else "memory"
    selector = f'{{service_name="{file}"}}'
    for client in clients:
        client.push(restamped(corpus.read(f"pprof/{file}")), file, name=name).check()
    request = {"name": "__profile_type__", "matchers": [selector], "start": T0, "end": END}
    for type in assert_same(clients, "LabelValues", request)["names"]:
        request = selection(selector, profileTypeID=type)
        assert_same(clients, "SelectMergeStacktraces", request | {"maxNodes": 2**20})
        assert_same(clients, "SelectMergeProfile", request, pprof_view)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"from": T0 + 4321}, {"groupBy": "pod"}, {"from": T0 - 20 * 3_600_000}],
    ids=json.dumps,
)
def test_render(clients, parameters):
    query = {"query": CPU + FLEET, "from": T0, "until": END} | parameters
    theirs, ours = (c.get("/pyroscope/render", **query).check().json() for c in clients)
    if "groupBy" in query:
        assert not any(theirs["timeline"]["samples"]) and any(ours["timeline"]["samples"])
        ours["timeline"] = theirs["timeline"]
    assert ours == theirs


def test_render_diff(clients):
    query = {"leftQuery": CPU + '{pod="pod-1"}', "rightQuery": CPU + '{pod="pod-3"}'}
    query |= {"leftFrom": T0, "leftUntil": END, "rightFrom": T0, "rightUntil": END}
    theirs, ours = (c.get("/pyroscope/render-diff", **query).check().json() for c in clients)
    for answer in (theirs, ours):
        graph = answer["flamebearer"]
        graph |= {"levels": querier.named_levels(graph, 7), "names": set(graph["names"])}
    assert ours == theirs


def test_settings(clients):
    path = "/settings.v1.SettingsService/"
    assert_same(clients, path + "Get", {})
    assert_same(clients, path + "Set", {"setting": {"name": "a", "value": "{}", "modifiedAt": 5}})
    assert assert_same(clients, path + "Get", {})
    assert_same(clients, path + "Delete", {"name": "a"})


def test_ad_hoc_profiles(clients):
    def view(answer):
        viewed = json.loads(answer["flamebearerProfile"])
        graph = viewed["flamebearer"]
        stacks = flame_stacks(graph | {"levels": [{"values": v} for v in graph["levels"]]})
        return answer["name"], len(answer["id"]), answer["profileTypes"], stacks

    data = base64.b64encode(pprof.write(invent_samples(random.Random(1), 50, False))).decode()
    request = {"name": "my cpu.pprof", "profile": data}
    assert_same(clients, "/adhocprofiles.v1.AdHocProfileService/Upload", request, view)


def test_build_info_has_the_same_keys(clients):
    theirs, ours = (c.get("/api/v1/status/buildinfo").check().json() for c in clients)
    assert (ours["status"], set(ours["data"])) == (theirs["status"], set(theirs["data"]))


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("SelectMergeStacktraces", {"start": 0}),
        ("SelectMergeStacktraces", {"end": T0 - 1}),
        ("SelectMergeStacktraces", {"profileTypeID": "cpu"}),
        ("SelectMergeStacktraces", {"labelSelector": ""}),
        ("SelectMergeStacktraces", {"labelSelector": '{a=~"("}'}),
        ("SelectMergeStacktraces", {"maxNodes": 2**20 + 1}),
        ("SelectMergeStacktraces", {"maxNodes": -1}),
        ("SelectMergeStacktraces", {"spanSelector": SPANS, "traceIdSelector": TRACES}),
        ("SelectSeries", {"step": 0}),
        ("LabelValues", {}),
        ("LabelNames", {"start": 0, "end": 0}),
    ],
    ids=json.dumps,
)
def test_refusals(clients, method, fields):
    replies = [client.rpc(method, selection() | fields) for client in clients]
    assert [(r.status, r.json().get("code")) for r in replies] == [(400, "invalid_argument")] * 2


def point_values(answer):
    return [point["value"] for point in answer["series"][0]["points"]]


@pytest.mark.parametrize(
    ("method", "fields", "view", "expected"),
    [
        ("SelectSeries", {"step": 60, "aggregation": 1}, point_values, ([10], [5])),
        (
            "SelectSeries",
            {"step": 60, "stackTraceSelector": {"callSite": [{"name": "a"}]}},
            point_values,
            ([10], [4]),
        ),
        ("SelectSeries", {"step": 1, "start": T0 + 2000}, point_values, ([10], [6])),
        ("SelectSeries", {"step": 60, "exemplarType": 3}, lambda a: "code" in a, (True, False)),
        ("SelectSeries", {"step": 0.001}, lambda a: "code" in a, (False, True)),
        ("SelectHeatmap", {"step": 15}, lambda a: a["code"], ("unknown", "invalid_argument")),
        ("SelectMergeProfile", {"labelSelector": '{service_name="no"}'}, bool, (False, True)),
        ("SelectMergeStacktraces", {"start": END - 10**8}, lambda a: "code" in a, (True, False)),
    ],
)
def test_the_documented_differences(clients, method, fields, view, expected):
    service = uuid.uuid4().hex
    for client in clients:
        for samples, at_ms in [({"a": 4}, T0 + 1000), ({"b": 6}, T0 + 2000)]:
            client.push(pprof.write(samples, time_ns=at_ms * 10**6), service).check()
    request = selection(f'{{service_name="{service}"}}') | fields
    assert tuple(view(client.rpc(method, request).json()) for client in clients) == expected
