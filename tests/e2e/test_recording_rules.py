"""Pyroscope's recording rules: the calls, the scrape, and a real Prometheus."""

import json
import re
import subprocess
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import api, pprof
from harness.access import Tokens
from harness.api import DAY, HOUR, SECOND
from harness.client import Client, request
from harness.deployments import Cluster, Serve, addresses
from harness.processes import Process, free_address, wait_for
from harness.tools import require

RULES = "/settings.v1.RecordingRulesService/"
CPU = f'{{__profile_type__="{pprof.CPU}"}}'
NAME = "profiles_recorded_parse"
STACKS = {"main;parse": 5, "main;parse;parse;scan": 7, "main;render": 100}
# A step that ended half a day ago, and so stays the latest for as long as a test may take.
MIDNIGHT = time.time_ns() // DAY * DAY
DELAY = f"{((time.time_ns() - MIDNIGHT) + 12 * HOUR) % DAY // SECOND}s"
END = (time.time_ns() - int(DELAY[:-1]) * SECOND) // DAY * DAY


def rule(function=None, **fields):
    named = {"stacktraceFilter": {"functionName": {"functionName": function}}} if function else {}
    return {"metricName": NAME, "matchers": [CPU]} | named | fields


def upsert(client, function=None, **fields):
    return client.rpc(RULES + "UpsertRecordingRule", rule(function, **fields))


def listed(client):
    return client.rpc(RULES + "ListRecordingRules", {}).check().json().get("rules", [])


def refusal(reply):
    return reply.json().get("code")


def push(client, stacks=STACKS, service="shop", at=END - HOUR, **labels):
    client.push(pprof.write(stacks, time_ns=at), service, labels).check()


def scrape(client):
    return client.get("/recorded/metrics", step="24h", delay=DELAY).check().text


def samples(client):
    """{labels as written: value} of the recorded metrics, which all bear the step's end."""
    found = re.findall(r"^profiles_recorded_\w+\{(.*)\} (\S+) (\d+)$", scrape(client), re.M)
    assert {int(at) for _, _, at in found} <= {END // 10**6}
    assert len({labels for labels, _, _ in found}) == len(found)
    return {labels.removeprefix("profiles_rule_id="): int(value) for labels, value, _ in found}


@pytest.fixture(scope="module")
def server(launch_shared):
    return launch_shared(Serve, "--multitenancy")


@pytest.fixture
def client(server, request):
    return server.client.as_tenant(re.sub(r"\W", "-", request.node.name)[:100])


def test_a_rule_is_made_changed_and_deleted(client):
    made = upsert(client, "parse", groupBy=["pod"]).check().json()["rule"]
    id = made["id"]
    assert re.fullmatch("[a-zA-Z]{10}", id)
    assert made == rule("parse", groupBy=["pod"], id=id, generation="1", profileType=pprof.CPU)
    assert client.rpc(RULES + "GetRecordingRule", {"id": id}).json()["rule"] == made

    assert refusal(upsert(client, id=id, generation=2)) == "already_exists"
    changed = upsert(client, id=id, generation=1).check().json()["rule"]
    assert changed["generation"] == "2" and listed(client) == [changed]

    client.rpc(RULES + "DeleteRecordingRule", {"id": id}).check()
    for method in "GetRecordingRule", "DeleteRecordingRule":
        assert refusal(client.rpc(RULES + method, {"id": id})) == "not_found"
        assert refusal(client.rpc(RULES + method, {})) == "invalid_argument"
    assert listed(client) == [] and samples(client) == {}


def test_an_unsound_rule_is_refused(client):
    for fields in [
        {"id": "a1"},
        {"metricName": "up"},
        {"metricName": "profiles_recorded_a b"},
        {"matchers": []},
        {"matchers": [CPU, "{"]},
        {"matchers": ['{__profile_type__=~".*"}']},
        {"matchers": ['{__profile_type__="cpu"}']},
        {"matchers": [CPU, '{__profile_type__="a:b:c:d:e"}']},
        {"matchers": [CPU] * 200},
        {"groupBy": ["k8s.pod"]},
        {"groupBy": ["__name__"]},
        {"externalLabels": [{"name": "profiles_rule_id", "value": "x"}]},
        {"externalLabels": [{"name": "a", "value": "x"}], "groupBy": ["a"]},
        {"generation": -1},
        {"stacktraceFilter": {"functionName": {"functionName": "f", "metricType": 1}}},
    ]:
        assert refusal(upsert(client, **fields)) == "invalid_argument", fields
    assert listed(client) == []


def test_the_limit_holds_among_writers_at_once(client):
    def insist(_):
        while (reply := upsert(client)).status == 503:
            pass
        return reply.status

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(insist, range(28))) == [200] * 25 + [429] * 3
    assert len(listed(client)) == 25


def test_a_metric_is_the_functions_total_in_the_step(client):
    odd = 'a"\\\né'
    for at, pod in (END - DAY, "a"), (END - 1, odd), (END - 2, ""), (END, "late"):
        push(client, at=at, pod=pod)
    push(client, service="other", pod="a")
    shop = [CPU, '{service_name="shop"}']
    team = [{"name": "team", "value": "web"}]
    upsert(client, "parse", id="fn", matchers=shop, groupBy=["pod"], externalLabels=team).check()
    upsert(client, id="all").check()
    upsert(client, "absent", id="none", metricName="profiles_recorded_absent").check()
    assert samples(client) == {
        '"fn",team="web",pod="a"': 12,
        '"fn",team="web",pod="a\\"\\\\\\né"': 12,
        '"fn",team="web"': 12,
        '"all"': 4 * 112,
        '"none"': 0,
    }
    selection = {"service": "shop", "fromNs": END - DAY, "toNs": END}
    assert api.table(client, selection)["parse"][1] == 3 * 12
    command = [require("promtool"), "check", "metrics"]
    said = subprocess.run(command, input=scrape(client), capture_output=True, text=True)
    assert "error" not in said.stdout + said.stderr


def test_live_heap_is_a_mean(client):
    heap = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes")}
    for hours, size in (2, 100), (3, 300):
        profile = pprof.write({"cache": size}, time_ns=END - hours * HOUR, **heap)
        client.push(profile, name="memory").check()
    upsert(client, "cache", id="heap", matchers=[f'{{__profile_type__="{pprof.INUSE_SPACE}"}}'])
    assert samples(client) == {'"heap"': 200}


def test_series_past_the_limit_are_added_up(client):
    many = [pprof.Sample("main", [i + 1], {"user": f"u{i}"}) for i in range(1003)]
    push(client, many)
    upsert(client, id="wide", groupBy=["user"]).check()
    found = samples(client)
    assert len(found) == 1001 and found['"wide",profiles_overflow="true"'] == 1 + 2 + 3


def test_a_bad_step_is_refused(client):
    for parameters in {"step": "0"}, {"step": "1500ms"}, {"step": "soon"}, {"delay": "2d"}:
        assert client.get("/recorded/metrics", **parameters).status == 400


def test_rules_come_from_the_overrides_file_too(launch, tmp_path):
    function = {"function_name": {"function_name": "parse"}}
    rules = [
        {"metric_name": NAME, "matchers": [CPU], "stacktrace_filter": function},
        {"id": "broken", "metric_name": "up\n", "matchers": 5, "external_labels": [[]]},
    ]
    limits = {"recording_rules": rules, "max_recording_rules": 1}
    (tmp_path / "overrides").write_text(json.dumps({"overrides": {"anonymous": limits}}))
    server = launch(Serve, "--overrides-file", tmp_path / "overrides")
    client = server.client
    push(client)
    first, _ = listed(client)
    assert first["provisioned"] and first["profileType"] == pprof.CPU
    assert samples(client) == {f'"{first["id"]}"': 12}
    assert 'flarestack_recording_rule_ok{profiles_rule_id="broken"} 0\n' in scrape(client)
    assert refusal(upsert(client, id="broken")) == "failed_precondition"
    assert refusal(client.rpc(RULES + "DeleteRecordingRule", first)) == "failed_precondition"
    assert [upsert(client).status for _ in range(2)] == [200, 429]
    server.restart()
    assert listed(client)[0] == first


def test_every_frontend_gives_the_same_also_after_a_restart(launch):
    cluster = launch(Cluster, metastores=1)
    peers = ["--metastore", addresses(cluster.metastores)]
    second = cluster.add("query-frontend", *peers, "--query-backends", addresses(cluster.backends))
    second.start()
    other = Client(second.address, second.address)
    push(cluster.client)
    upsert(cluster.client, "parse", id="fn").check()
    assert samples(other) == {'"fn"': 12} and scrape(other) == scrape(cluster.client)
    cluster.restart()
    assert samples(other) == samples(cluster.client) == {'"fn"': 12}


class Prometheus(Process):
    def __init__(self, folder, jobs):
        address = free_address()
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
        (folder / "config.yaml").write_text(json.dumps(config))
        command = [require("prometheus"), f"--config.file={folder}/config.yaml"]
        command += [f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
        super().__init__(command, folder / "prometheus.log", address, ready_path="/-/ready")

    def values(self, expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        result = request(self.address, "GET", path).check().json()["data"]["result"]
        return {series["metric"]["job"]: float(series["value"][1]) for series in result}


def test_a_real_prometheus_stores_each_tenants_step_once(launch, tmp_path):
    tokens = Tokens(tmp_path)
    readers = {tenant: tokens.create("read", tenant) for tenant in ["red", "blue", "idle"]}
    root = tokens.create("admin", "*")
    server = launch(Serve, "--multitenancy", *tokens.flags)
    now = time.time_ns()
    end = (now - 10 * api.MINUTE) // (20 * api.MINUTE) * 20 * api.MINUTE
    for factor, tenant in (1, "red"), (10, "blue"), (100, "idle"):
        client = server.client.as_tenant(tenant, root)
        push(client, {stack: value * factor for stack, value in STACKS.items()}, at=end - 1)
        if tenant != "idle":
            upsert(client, "parse", groupBy=["service_name"]).check()
    # The step has just become the latest, and stays so for 20 minutes.
    parameters = {"step": ["20m"], "delay": [f"{(now - end) // SECOND}s"]}
    jobs = [
        {
            "job_name": tenant,
            "metrics_path": "/recorded/metrics",
            "params": parameters,
            "authorization": {"credentials": token},
            "static_configs": [{"targets": [server.address]}],
        }
        for tenant, token in readers.items()
    ]
    prometheus = launch(Prometheus, jobs)
    wait_for(lambda: len(prometheus.values("sum_over_time(up[1h]) >= 3")) == 3, "three scrapes")
    recorded = f'sum_over_time({NAME}{{service_name="shop"}}[1h])'
    assert prometheus.values(recorded) == {"red": 12, "blue": 120}
    assert prometheus.values("last_over_time(flarestack_recording_rule_ok[1h])") == {
        "red": 1,
        "blue": 1,
    }
    assert "Error on ingesting" not in prometheus.log()
