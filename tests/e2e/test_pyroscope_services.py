"""The rest of Pyroscope's read API: tenants and their limits, async queries, settings, ad hoc
profiles, and what the server says of itself."""

import base64
import json
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import corpus, pprof, querier, tools
from harness.client import HOUR_MS, flame_stacks, time_range
from harness.deployments import Cluster, Serve
from harness.processes import free_address, wait_for

SETTINGS = "/settings.v1.SettingsService/"
ADHOC = "/adhocprofiles.v1.AdHocProfileService/"
FORCE = {"type": "ASYNC_QUERY_TYPE_FORCE"}
OVERRIDES = """
overrides:
  short: {max_query_length: 2h}
  recent: {max_query_lookback: 1h}
  small:
    max_flamegraph_nodes_default: 1
    max_flamegraph_nodes_max: 2
    max_flamegraph_nodes_on_select_merge_profile: true
"""


@pytest.fixture(scope="module")
def server(launch_shared, tmp_path_factory):
    overrides = tmp_path_factory.mktemp("limits") / "overrides.yaml"
    overrides.write_text(OVERRIDES)
    return launch_shared(Serve, "--multitenancy", "--overrides-file", overrides)


@pytest.fixture
def client(server):
    return server.client.as_tenant(uuid.uuid4().hex)


def merge(**fields):
    return time_range() | {"profileTypeID": pprof.CPU, "labelSelector": "{}"} | fields


def refusal(reply):
    return reply.status, reply.json()["code"]


def test_several_tenants_are_merged(client):
    a, b = client.as_tenant("a"), client.as_tenant("b")
    same = pprof.write({"main": 3})
    a.push(same).check()
    b.push(same).check()
    b.push({"other": 4}, "second").check()
    both = client.as_tenant("b|a|b")
    assert (a.stacks(), both.stacks()) == ({"main": 3}, {"main": 6, "other": 4})
    assert both.label_values("service_name") == ["app", "second"]
    for path in ("GetProfileStats", SETTINGS + "Get", ADHOC + "List"):
        assert both.rpc(path, {}).status == 400
    assert client.as_tenant(None).rpc("ProfileTypes", {}).status == 401
    assert client.rpc("GetProfileStats", {}).check().json() == {}


def test_without_a_range_listings_cover_the_last_hour(client):
    client.push(pprof.write({"main": 1}, time_ns=time.time_ns() - 7200 * 10**9), "old").check()
    assert client.rpc("ProfileTypes", {}).check().json() == {}
    client.push({"main": 1}, "new").check()
    assert client.rpc("ProfileTypes", {}).json()["profileTypes"][0]["ID"] == pprof.CPU
    assert client.get("/pyroscope/label-values", label="__name__").json() == [pprof.CPU]
    assert client.get("/pyroscope/label-values", label="service_name").json() == ["new"]


def test_the_strictest_tenant_limits_the_range(client):
    span = time_range()
    client.as_tenant("short").rpc("SelectSeries", merge(step=60, **span)).check()
    span["end"] += 1
    reply = client.as_tenant("any|short").rpc("SelectMergeStacktraces", merge(**span))
    assert reply.status == 400 and "max_query_length" in reply.text

    recent = client.as_tenant("recent")
    now = time.time_ns()
    recent.push(pprof.write({"old": 1}, time_ns=now - 5400 * 10**9)).check()
    recent.push(pprof.write({"new": 2}, time_ns=now)).check()
    start = now // 10**6 - 2 * HOUR_MS
    assert recent.stacks(start=start) == {"new": 2}
    assert recent.stacks(start=start, end=start + HOUR_MS - 1) == {}
    answer = recent.rpc("SelectSeries", merge(step=6000, start=start, end=start + 4 * HOUR_MS))
    assert querier.series_points(answer.check().json(), start) == [({}, {12_000_000: 2})]


def test_node_limits(client):
    small = client.as_tenant("small")
    small.push({"a": 3, "b": 2, "c": 1}).check()
    assert small.stacks(max_nodes=0) == pprof.read(small.export()).stacks() == {"a": 3, "other": 3}
    assert small.rpc("SelectMergeProfile", merge(maxNodes=3)).status == 400


def test_queries_that_do_not_fit_in_memory_together_take_turns(launch):
    client = launch(Serve, "--memory-limit", "128MiB").client
    stacks = {f"main;caller{i % 100};function_with_a_long_name_{i}": 1 for i in range(12_000)}
    client.push(stacks).check()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: client.rpc("SelectMergeProfile", merge()), range(16)))
    assert [reply.status for reply in replies] == [200] * 16
    assert len(replies[-1].json()["sample"]) == len(stacks)


def test_a_runaway_expression_names_a_flag_that_lets_it_through(client, launch):
    patient = launch(Serve, "--max-regex-steps", "100000000").client
    selector = '{pod=~"(a+)+[bc]"}'
    for each in (client, patient):
        each.push({"main": 1}, labels={"pod": "a" * 21}).check()
    reply = client.rpc("SelectMergeStacktraces", merge(labelSelector=selector))
    assert reply.status == 400 and "--max-regex-steps" in reply.text
    assert patient.stacks(selector) == {}


@pytest.mark.parametrize(
    "flag", ["--query-concurrency", "--query-timeout", "--max-query-points", "--max-upload-size"]
)
def test_a_limit_of_zero_stops_the_start(flag):
    command = [tools.executable("flarestack-query-frontend"), "--listen=127.0.0.1:0", flag, "0"]
    command += ["--metastore", free_address(), "--query-backends", free_address()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0 and flag in result.stderr


def start_async(client, **fields):
    started = client.rpc("SelectMergeStacktraces", merge(**fields, **{"async": FORCE})).check()
    assert started.json()["async"]["status"] == "ASYNC_QUERY_STATUS_IN_PROGRESS"
    return {"async": FORCE | {"requestId": started.json()["async"]["requestId"]}}


def finish_async(client, poll):
    def finished():
        answer = client.rpc("SelectMergeStacktraces", poll).check().json()
        return answer["async"]["status"] != "ASYNC_QUERY_STATUS_IN_PROGRESS" and answer

    return wait_for(finished, "an async query")


def test_async_queries(client):
    client.push({"main;work": 5}).check()
    poll = start_async(client)
    answer = finish_async(client, poll)
    assert answer["async"]["status"] == "ASYNC_QUERY_STATUS_SUCCESS"
    assert flame_stacks(answer["flamegraph"]) == {"main;work": 5}

    failed = finish_async(client, start_async(client, labelSelector="{"))["async"]
    assert failed["status"] == "ASYNC_QUERY_STATUS_FAILURE" and "column" in failed["errorMessage"]
    for id in (str(uuid.uuid4()), "../x" * 500):
        unknown = client.rpc("SelectMergeStacktraces", {"async": FORCE | {"requestId": id}})
        assert refusal(unknown) == (404, "not_found")
    assert client.as_tenant("stranger").rpc("SelectMergeStacktraces", poll).status == 404


def test_a_joint_async_result_is_hidden_from_each_tenant_alone(client):
    both = client.as_tenant("x|y")
    poll = start_async(both)
    assert finish_async(both, poll)["async"]["status"] == "ASYNC_QUERY_STATUS_SUCCESS"
    for tenant in ("x", "y", "x|z"):
        assert client.as_tenant(tenant).rpc("SelectMergeStacktraces", poll).status == 404


def test_state_outlives_the_frontend(launch):
    cluster = launch(Cluster, metastores=1)
    client = cluster.client
    client.push({"main": 5}).check()
    poll = start_async(client)
    answer = finish_async(client, poll)
    client.rpc(SETTINGS + "Set", {"setting": {"name": "theme", "value": "dark"}}).check()
    uploaded = upload(client, b"main;work 3\n")

    cluster.backends[0].kill()
    interrupted = start_async(client)
    assert cluster.frontend.stop() == 0
    cluster.backends[0].start()
    cluster.frontend.start()
    assert finish_async(client, poll) == answer
    assert finish_async(client, interrupted)["async"]["status"] == "ASYNC_QUERY_STATUS_FAILURE"
    assert settings(client) == {"theme": "dark"}
    assert client.rpc(ADHOC + "Get", {"id": uploaded["id"]}).json() == uploaded


def settings(client):
    return querier.pairs(client.rpc(SETTINGS + "Get", {}).check().json().get("settings", []))


def set_setting(client, name, value, **fields):
    return client.rpc(SETTINGS + "Set", {"setting": {"name": name, "value": value} | fields})


def test_settings(client):
    large = "é" * 10_000
    assert set_setting(client, "../a b", "1", modifiedAt=10).json()["setting"]["modifiedAt"] == "10"
    assert refusal(set_setting(client, "../a b", "0", modifiedAt=9)) == (409, "already_exists")
    set_setting(client, "../a b", "2").check()
    set_setting(client, "large", large).check()
    assert settings(client) == {"../a b": "2", "large": large}
    assert settings(client.as_tenant("stranger")) == {}
    for _ in range(2):
        client.rpc(SETTINGS + "Delete", {"name": "large"}).check()
    assert settings(client) == {"../a b": "2"}
    for name, value in [("", "x"), ("n" * 513, "x"), ("n", "x" * 65537)]:
        assert set_setting(client, name, value).status == 400
    assert client.rpc(SETTINGS + "Set", {}).status == 400


def test_the_number_of_settings_is_bounded(client):
    for i in range(64):
        set_setting(client, str(i), "x").check()
    assert "at most 64" in set_setting(client, "one more", "x").text
    set_setting(client, "0", "changed").check()


def try_upload(client, data, name="file", **fields):
    request = {"name": name, "profile": base64.b64encode(data).decode()}
    return client.rpc(ADHOC + "Upload", request | fields)


def upload(client, data, name="file", **fields):
    return try_upload(client, data, name, **fields).check().json()


def viewed(answer):
    graph = json.loads(answer["flamebearerProfile"])["flamebearer"]
    return flame_stacks(graph | {"levels": [{"values": level} for level in graph["levels"]]})


def test_ad_hoc_profiles(client):
    types = [("samples", "count"), ("cpu", "nanoseconds")]
    first = upload(client, pprof.write({"a;b": [1, 10], "c": [2, 20]}, types=types), "../é 1.pb")
    assert first["name"] == "..___1.pb" and first["id"][26:] == "-..___1.pb"
    assert (first["profileType"], first["profileTypes"]) == ("samples", ["samples", "cpu"])
    assert viewed(first) == {"a;b": 1, "c": 2}
    cpu = client.rpc(ADHOC + "Get", {"id": first["id"], "profileType": "cpu"}).check().json()
    assert viewed(cpu) == {"a;b": 10, "c": 20}

    second = upload(client, cpu["flamebearerProfile"].encode(), "exported.json")
    assert viewed(second) == viewed(cpu)
    listed = client.rpc(ADHOC + "List", {}).check().json()["profiles"]
    assert listed == [{k: p[k] for k in ("id", "name", "uploadedAt")} for p in (second, first)]
    assert client.profile_types() == []
    assert client.as_tenant("stranger").rpc(ADHOC + "Get", {"id": first["id"]}).status == 404

    third = upload(client, pprof.write({"a": 7}))
    diff = client.rpc(ADHOC + "Diff", {"leftId": first["id"], "rightId": third["id"]}).json()
    assert diff["profileTypes"] == ["cpu"]
    graph = json.loads(diff["flamebearerProfile"])["flamebearer"]
    assert querier.diff_stacks(graph) == ({"a;b": 10, "c": 20}, {"a": 7})
    heap = upload(client, pprof.write({"a": 7}, types=[("inuse_space", "bytes")]))
    assert client.rpc(ADHOC + "Diff", {"leftId": first["id"], "rightId": heap["id"]}).status == 400


def test_a_bad_upload_is_refused_and_not_kept(client):
    for data in (b"", b"\x1f\x8b\x08 cut short", b'{"flamebearer":{"names":[],"levels":[[0,1]]}}'):
        assert refusal(try_upload(client, data)) == (400, "invalid_argument")
    assert "base64" in client.rpc(ADHOC + "Upload", {"profile": "%%%"}).text
    assert client.rpc(ADHOC + "List", {}).check().json() == {}


@pytest.mark.parametrize("format", ["pprof", "jfr", "folded", "speedscope"])
def test_real_files_can_be_viewed(client, format):
    entry = corpus.entries(format)[0]
    assert sum(viewed(upload(client, corpus.read(entry["file"]))).values()) > 0


def test_a_profile_without_samples_is_an_empty_graph(client):
    assert viewed(upload(client, pprof.write({}))) == {}


def test_what_the_server_says_of_itself(client):
    answer = client.rpc("/capabilities.v1.FeatureFlagsService/GetFeatureFlags", {}).check().json()
    enabled = [flag["name"] for flag in answer["featureFlags"] if flag.get("enabled")]
    assert enabled == [
        "pyroscopeRuler",
        "pyroscopeRulerFunctions",
        "utf8LabelNames",
        "v2StorageLayer",
    ]
    build = client.get("/api/v1/status/buildinfo").check().json()
    assert build["status"] == "success" and build["data"]["version"]
    assert refusal(client.rpc("/vcs.v1.VCSService/GithubApp", {})) == (501, "unimplemented")
