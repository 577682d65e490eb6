"""Metrics and logs, and the alerts and dashboard that are built on them."""

import json
import re
import shlex
import socket
import subprocess
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import client
from harness.access import Authority, TlsServe
from harness.deployments import Cluster, Serve
from harness.processes import Process, free_address, wait_for
from harness.storage import HOUR_NS, noon, push_at
from harness.tools import ROOT, require

LAST_PROFILE = "flarestack_service_last_profile_timestamp_seconds"
RULE_TESTS = ROOT / "tests/e2e/alerts_test.yaml"
GROUPS = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for group in GROUPS for rule in group["rules"]}
PANELS = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())["panels"]


def promtool(*arguments, input=None):
    result = subprocess.run(
        [require("promtool"), *arguments], input=input, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def metrics_text(process):
    return client.request(process.address, "GET", "/metrics").check().text


def last_profiles(process):
    pattern = rf'^{LAST_PROFILE}{{tenant="(.*?)",service_name="(.*)"}} (\S+)$'
    found = re.findall(pattern, metrics_text(process), re.MULTILINE)
    return {(tenant, service): round(float(value), 3) for tenant, service, value in found}


def test_every_alert_passes_its_test_and_has_advice():
    promtool("check", "rules", "--lint-fatal", ROOT / "deploy/monitoring/alerts.yaml")
    promtool("test", "rules", RULE_TESTS)
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    fired = {c["alertname"] for t in tests for c in t["alert_rule_test"] if c.get("exp_alerts")}
    advised = re.findall(r"^\| `(Flarestack\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)
    assert fired == set(ALERTS) == set(advised)


class Prometheus(Process):
    def __init__(self, folder, targets):
        address = free_address()
        job = {"job_name": "any", "static_configs": [{"targets": targets}]}
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        (folder / "config.yaml").write_text(json.dumps(config))
        command = [require("prometheus"), f"--config.file={folder}/config.yaml"]
        command += [f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
        super().__init__(command, folder / "prometheus.log", address, ready_path="/-/ready")

    def query(self, expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return client.request(self.address, "GET", path).check().json()["data"]["result"]


def test_a_real_prometheus_finds_all_that_the_dashboard_and_the_alerts_name(launch, tmp_path):
    (tmp_path / "overrides.yaml").write_text("overrides: {}")
    flags = {"distributor": ["--overrides-file", tmp_path / "overrides.yaml"]}
    cluster = launch(Cluster, flags=flags)
    cluster.client.push({"main": 1}).check()
    assert cluster.client.push(b"no profile").status == 400
    cluster.settle()
    assert cluster.client.total() == 1
    for process in cluster.processes:
        promtool("check", "metrics", input=metrics_text(process))
    targets = [free_address(), *(process.address for process in cluster.processes)]
    secure = launch(
        TlsServe, Authority(tmp_path), "--tls-allow-plain", "--metrics-listen", targets[0]
    )
    prometheus = launch(Prometheus, targets)

    for panel in PANELS:
        for target in panel.get("targets", []):
            expression = target["expr"].replace("$namespace", ".*")
            expression = expression.replace("$__rate_interval", "1m")
            series = wait_for(lambda e=expression: prometheus.query(e), panel["title"])
            legend = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
            assert set(legend) <= set(series[0]["metric"]), panel["title"]

    for alert, expression in ALERTS.items():
        labels = set()
        for name in re.findall(r"\b(?:flarestack|process)_\w+", expression):
            labels |= set(wait_for(lambda n=name: prometheus.query(n), name)[0]["metric"])
        named = re.findall(r'(\w+)(?:=|=~|!~)"', expression)
        for group in re.findall(r"\b(?:by|on) \((.*?)\)", expression):
            named += group.split(", ")
        assert set(named) <= labels | {"cluster", "namespace"}, alert
        prometheus.query(expression)
    for alert in "NoLeader", "ReplicaMissing", "ServiceStoppedSending", "DiskFull":
        wait_for(lambda a=alert: not prometheus.query(ALERTS[f"Flarestack{a}"]), f"no {alert}")

    push_at(cluster.client, time.time_ns() - HOUR_NS, {"main": 1}, "stopped")
    [stopped] = wait_for(lambda: prometheus.query(ALERTS["FlarestackServiceStoppedSending"]))
    assert stopped["metric"] == {"tenant": "anonymous", "service_name": "stopped"}
    secure.kill()  # It has a metastore of its own.
    for replica, alert in zip(cluster.metastores, ["ReplicaMissing", "NoLeader"], strict=False):
        replica.kill()
        wait_for(lambda a=alert: prometheus.query(ALERTS[f"Flarestack{a}"]), alert)


def test_last_profile_times_outlast_a_restart_and_go_with_their_tenant(launch):
    serve = launch(Serve, "--multitenancy", "--max-service-metrics", 3)
    now = int(time.time())
    for tenant, service, seconds_ago in [
        ("a", "shop", 30),
        ("a", "shop", 60),
        ("a", 'quo"ted', 20),
        ("b", "shop", 10),
        ("b", "oldest", 3600),
    ]:
        push_at(serve.client.as_tenant(tenant), (now - seconds_ago) * 10**9, {"main": 1}, service)
    push_at(serve.client.as_tenant("b"), noon(3), {"main": 1}, "retired")
    expected = {("a", "shop"): now - 30, ("a", r"quo\"ted"): now - 20, ("b", "shop"): now - 10}
    wait_for(lambda: last_profiles(serve) == expected, "the times")
    serve.settle()
    serve.restart()
    wait_for(lambda: last_profiles(serve) == expected, "the times again")
    assert serve.metric("flarestack_service_metrics_left_out") == 1

    serve.cli("admin", "tenant", "delete", "a", "--yes")
    expected = {("b", "shop"): now - 10, ("b", "oldest"): now - 3600}
    wait_for(lambda: last_profiles(serve) == expected, "the tenant to go")


def test_what_senders_choose_makes_no_endless_series(launch):
    serve = launch(Serve, "--multitenancy")

    host, port = serve.address.split(":")

    def send_a_hundred(first):
        """Refused pushes of as many tenants, and then a path that is no route."""
        head = "POST {} HTTP/1.1\r\nHost: a\r\nX-Scope-OrgID: t{}\r\nContent-Length: 0\r\n{}\r\n"
        text = "".join(head.format("/ingest", first + i, "") for i in range(100))
        text += head.format(f"/no/such/{first}", 0, "Connection: close\r\n")
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(text.encode())
            assert connection.makefile("rb").read().count(b"HTTP/1.1 400") == 100

    def lines_after(numbers):
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(send_a_hundred, numbers[::100]))
        return len(metrics_text(serve).splitlines())

    metrics_text(serve)  # It has series of its own.
    assert 5000 < lines_after(range(5100)) == lines_after(range(5100, 5400))


@pytest.mark.parametrize("format", ["logfmt", "json"])
def test_every_line_of_the_log_parses_whatever_was_sent(launch, format):
    serve = launch(Serve, "--log-format", format, "--log-level", "debug")
    serve.client.request("POST", "/no%22%5C%0Alevel=error%1B%FF%C3%A9%C3")
    assert serve.stop() == 0
    lines = serve.log_path.read_bytes().decode().splitlines()
    if format == "json":
        entries = [json.loads(line) for line in lines]
    else:
        entries = [dict(word.split("=", 1) for word in shlex.split(line)) for line in lines]
    assert all(list(entry) == ["ts", "level", "component", "msg"] for entry in entries)
    assert any('no"\\' in entry["msg"] and "é" in entry["msg"] for entry in entries)
    assert entries[-1]["msg"] == "stopped"
