"""Every file of the corpus gives its manifest's answers, uploaded and posted as it is."""

from dataclasses import dataclass
from fractions import Fraction

import pytest

from harness import answers, corpus
from harness.deployments import Serve

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
WALL = "wall:wall:nanoseconds:wall:nanoseconds"
TEN_MS = 10**7
END_MS = 4 * 10**12
BREAKS_ITS_SCHEMA = "speedscope/sampled-kernel-partly-invalid.json"

# By event: the type that counts it, then the type of its amount and the manifest's sum of that.
JFR_EVENTS = {
    "jdk.NativeMethodSample": ("native_method:samples:count::",),
    "profiler.LiveObject": ("memory:live:count:objects:count",),
    "profiler.Malloc": ("memory:malloc_objects:count::", "memory:malloc_bytes:bytes::", "sum_size"),
    **{
        event: (
            f"memory:alloc_{name}_objects:count:space:bytes",
            f"memory:alloc_{name}_bytes:bytes:space:bytes",
            field,
        )
        for event, name, field in [
            ("jdk.ObjectAllocationInNewTLAB", "in_new_tlab", "sum_tlabSize"),
            ("jdk.ObjectAllocationOutsideTLAB", "outside_tlab", "sum_allocationSize"),
            ("jdk.ObjectAllocationSample", "sample", "sum_weight"),
        ]
    },
    **{
        event: (
            f"{name}:contentions:count:{name}:count",
            f"{name}:delay:nanoseconds:{name}:count",
            "sum_duration_nanos",
        )
        for event, name in [("jdk.JavaMonitorEnter", "mutex"), ("jdk.ThreadPark", "block")]
    },
}

# By the manifest's sample type and unit: the stored type, and the factor between them.
CONVERSIONS = {
    "folded": {("samples", "count"): (CPU, TEN_MS)},
    "speedscope": {
        ("evented", "none"): (CPU, TEN_MS),
        ("sampled", "seconds"): (CPU, 10**9),
        ("sampled", "microseconds"): (CPU, 10**3),
        ("sampled", "bytes"): ("memory:samples:bytes::", 1),
    },
    "otlp": {
        ("samples", "count"): (CPU, 5 * TEN_MS),
        ("events", "nanoseconds"): ("events:events:nanoseconds::", 1),
        ("ctimer", "count"): ("process_cpu:samples:count:cpu:nanoseconds", 1),
        ("ctimer", "ns"): (CPU, 1),
    },
}


@dataclass
class Answer:
    type: str
    total: int
    selves: dict[str, int]
    tolerance: int = 0


def converted(truth, type, factor=1):
    def scale(value):
        return int(Fraction(str(value)) * factor)

    selves = {name: scale(value) for name, value in truth.get("top_self", [])}
    return Answer(type, scale(truth["total"]), selves)


def jfr_answers(entry):
    for truth in entry["sample_types"]:
        sums = entry["events"][truth["type"]]
        if truth["type"] == "profiler.WallClockSample":
            yield Answer(WALL, sums["sum_samples"] * TEN_MS, {})
        elif truth["type"] != "jdk.ExecutionSample":
            count_type, *amount = JFR_EVENTS[truth["type"]]
            yield converted(truth, count_type)
            if amount:
                rounding = sums["count"] if "duration" in amount[1] else 0
                yield Answer(amount[0], sums[amount[1]], {}, rounding)
        elif entry.get("settings", {}).get("event") == "wall":
            yield converted(truth, WALL, TEN_MS)
            yield Answer(CPU, sums["by_state"]["STATE_RUNNABLE"] * TEN_MS, {})
        else:
            yield converted(truth, CPU, TEN_MS)


def answers_of(entry, stored_types):
    if entry["format"] == "jfr":
        return list(jfr_answers(entry))
    if entry["format"] == "pprof":
        by_sample_type = {tuple(id.split(":")[1:3]): id for id in stored_types}
        return [
            converted(truth, by_sample_type[truth["type"], truth["unit"]])
            for truth in entry["sample_types"]
            if truth["total"]
        ]
    conversions = CONVERSIONS[entry["format"]]
    return [converted(t, *conversions[t["type"], t["unit"]]) for t in entry["sample_types"]]


def check(client, entry, selector="{}"):
    stored_types = client.profile_types(start=1, end=END_MS)
    wanted = answers_of(entry, stored_types)
    assert sorted(stored_types) == sorted(answer.type for answer in wanted)
    for answer in wanted:
        selection = {"type": answer.type, "selector": selector, "aggregation": "AGGREGATION_SUM"}
        question = {"selection": selection | {"fromNs": 1, "toNs": END_MS * 10**6}, "limit": 200}
        table = client.rpc("/flarestack.v1.QueryService/ListFunctions", question).check().json()
        assert abs(int(table["summary"]["total"]) - answer.total) <= answer.tolerance, answer.type
        selves = {row["name"]: int(row.get("self", 0)) for row in table.get("functions", [])}
        assert {name: selves.get(name) for name in answer.selves} == answer.selves, answer.type


@pytest.fixture(scope="module")
def server(launch_shared, tmp_path_factory):
    """Each file gets a tenant, because an OTLP export names its own services."""
    flags = answers.without_rewriting(tmp_path_factory.mktemp("overrides"))
    return launch_shared(Serve, "--retention", "0", "--multitenancy", *flags)


def profile_files(format):
    entries = [entry for entry in corpus.entries(format) if entry["file"] != BREAKS_ITS_SCHEMA]
    assert entries
    return entries


FORMATS = ["pprof", "jfr", "folded", "speedscope", "otlp"]


def test_no_format_of_the_corpus_is_left_out():
    assert {entry["format"] for entry in corpus.entries()} == {*FORMATS, "jfr-labels"}


@pytest.mark.parametrize("format", FORMATS)
def test_uploaded_files(server, format):
    for entry in profile_files(format):
        print(entry["file"])
        tenant = entry["file"].replace("/", "-uploaded-")
        flags = ["--service", "app", "--tenant", tenant, "--rate", 100]
        server.cli("upload", corpus.path(entry["file"]), *flags)
        check(server.client.as_tenant(tenant), entry, '{service_name="app"}')


@pytest.mark.parametrize("format", FORMATS[1:])
def test_posted_files(server, format):
    """test_corpus_pprof.py does this for pprof."""
    for entry in profile_files(format):
        print(entry["file"])
        client = server.client.as_tenant(entry["file"].replace("/", "-posted-"))
        body = corpus.read(entry["file"])
        if format == "otlp":
            codec = "json" if entry["file"].endswith(".json") else "x-protobuf"
            headers = {"Content-Type": f"application/{codec}"}
            client.request("POST", "/v1development/profiles", body, headers, write=True).check()
        else:
            client.ingest(body, format=format, sampleRate=100).check()
        check(client, entry)


def test_jfr_contexts_become_sample_labels(server):
    entry = corpus.entry("jfr/fixture-wall-labels.jfr.gz")
    flags = ["--service", "app", "--tenant", "labels", "--jfr-labels"]
    server.cli("upload", corpus.path(entry["file"]), *flags, corpus.path(entry["labels_file"]))
    client = server.client.as_tenant("labels")
    counts = entry["events"]["jdk.ExecutionSample"]["by_context_id"]
    contexts = corpus.entry(entry["labels_file"])["contexts"]
    name = contexts["1"]["thread_name"]
    wanted = sum(counts[id] for id, labels in contexts.items() if labels["thread_name"] == name)
    assert client.total(f'{{thread_name="{name}"}}', WALL, start=1, end=END_MS) == wanted * TEN_MS


def test_a_file_that_breaks_its_schema_stores_nothing(server):
    client = server.client.as_tenant("broken")
    reply = client.ingest(corpus.read(BREAKS_ITS_SCHEMA))
    assert reply.status == 422
    assert "Scheduler CPU 0" in reply.json()["message"]
    assert client.profile_types() == []
