"""Cost per request, with the counters on a real Prometheus."""

import json
import subprocess

import pytest

from harness import tools
from harness.deployments import Serve
from harness.processes import Process, free_address
from harness.releases import (
    HOUR,
    MINUTE,
    SECOND,
    SHOP,
    SLOWER,
    ago,
    functions,
    notes,
    report,
    scaled,
    send,
)

START = ago(2 * HOUR)
MINUTES = 30
HEAD = START + MINUTES * MINUTE
COUNTER = 'requests_total{job="$service"}'
ODD = 'x"} or requests_total{job="busy'


def counter(rate, reset_at=None, minutes=range(-2, 2 * MINUTES + 2), **labels):
    """OpenMetrics lines, 15 s apart. `rate` gives the requests in each second of a minute."""
    text = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
    value = 5_000_000
    for minute in minutes:
        value = 0 if minute == reset_at else value
        for second in range(0, 60, 15):
            yield f"requests_total{{{text}}} {value} {START // SECOND + minute * 60 + second}\n"
            value += 15 * rate(minute)


def steady(minute):
    return 100


def busier(minute):
    return 100 if minute < MINUTES else 130


SERIES = [
    counter(steady, job="alike"),
    counter(steady, job="slower"),
    counter(steady, job="unversioned"),
    counter(busier, job="busy"),
    counter(busier, reset_at=45, job="reset"),
    counter(steady, minutes=range(-2, 45), job="gap"),
    counter(steady, job=ODD),
    counter(steady, job="canary", version="1"),
    counter(lambda minute: 50, job="canary", version="2"),
    counter(busier, job="shared", team="a"),
    counter(steady, job="shared", team="b"),
]


class Prometheus(Process):
    def __init__(self, folder):
        lines = ["# TYPE requests counter\n", *(line for one in SERIES for line in one), "# EOF\n"]
        (folder / "counters").write_text("".join(lines))
        (folder / "empty.yaml").write_text("{}")
        load = [tools.require("promtool"), "tsdb", "create-blocks-from", "openmetrics"]
        subprocess.run([*load, "counters", "data"], cwd=folder, check=True, capture_output=True)
        address = free_address()
        command = [
            tools.require("prometheus"),
            f"--config.file={folder}/empty.yaml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={address}",
        ]
        super().__init__(command, folder / "prometheus.log", address, ready_path="/-/ready")


@pytest.fixture(scope="module")
def prometheus(launch_shared):
    return f"http://{launch_shared(Prometheus).address}"


@pytest.fixture(scope="module")
def server(launch_shared, prometheus):
    return launch_shared(Serve, "--prometheus-url", prometheus, "--request-counter", COUNTER)


def release(client, service, after=None):
    send(client, service, SHOP, START, count=MINUTES, version="1")
    send(client, service, after or scaled(SHOP, 1.3), HEAD, count=MINUTES, version="2")


def diff(server, service, *flags):
    sides = "--base-selector", '{version="1"}', "--selector", '{version="2"}'
    options = "--from", "now-1d", "--normalize", "per-request", "--output", "json"
    return server.cli("diff", "--service", service, *sides, *options, *flags, check=False)


@pytest.mark.parametrize("service", ["alike", ODD])
def test_everything_slowing_alike_is_found(server, service):
    release(server.client, service)
    answer = report(server, service)
    (found,) = answer["regressions"]
    assert found["function"] == "(everything)"
    assert found["increase_low"] < 0.3 < found["increase_high"] < 0.4
    assert answer["comparisons"][0]["head"]["requests"] == pytest.approx(180_000, rel=0.01)


@pytest.mark.parametrize("service", ["busy", "reset"])
def test_more_requests_are_no_regression_even_across_a_reset(server, service):
    release(server.client, service)
    answer = report(server, service)
    assert answer["regressions"] == []
    assert answer["comparisons"][0]["per_request_change"] == pytest.approx(0, abs=0.02)
    assert 1 / json.loads(diff(server, service).stdout)["head_scale"] == pytest.approx(
        234_000, rel=0.02
    )


def test_a_function_is_named_with_its_cost_per_request(server):
    release(server.client, "slower", SLOWER)
    (found,) = report(server, "slower")["regressions"]
    assert found["function"] == "parse"
    assert found["per_request_low"] < 3 * 2.5e9 / 6000 < found["per_request_high"]


def test_a_change_point_in_the_cost_of_a_request_is_found(server):
    costs = lambda pod, i: scaled(SHOP, 1.3 if i >= 35 else 1)  # noqa: E731
    send(server.client, "unversioned", costs, START, count=2 * MINUTES)
    (found,) = report(server, "unversioned")["regressions"]
    assert found["function"] == "(everything)"
    assert found["time_ns"] == pytest.approx(START + 35 * MINUTE, abs=MINUTE / 2)


@pytest.mark.parametrize(("service", "words"), [("missing", "} from"), ("gap", "part of the time")])
def test_a_missing_counter_is_explained_and_shares_still_count(server, service, words):
    release(server.client, service, scaled(SLOWER, 1.3))
    answer = report(server, service)
    assert functions(answer) == ["parse"]
    assert "Prometheus has no increase" in notes(answer) and words in notes(answer)
    failed = diff(server, service)
    assert failed.returncode == 1 and f'job="{service}"' in failed.stderr
    sides = "--service", service, "--base", "1", "--head", "2"
    assert server.cli("check", *sides, "--request-counter", COUNTER, check=False).returncode == 2


def test_versions_side_by_side_need_a_counter_that_tells_them_apart(server):
    for version in "12":
        send(server.client, "canary", SHOP, START, count=MINUTES, version=version)
    answer = report(server, "canary")
    assert answer["regressions"] == [] and "$version" in notes(answer)
    by_version = 'requests_total{job="$service", version="$version"}'
    (found,) = report(server, "canary", "--request-counter", by_version)["regressions"]
    assert found["increase"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("text", ["sum(requests_total)", '{job="busy"}', 'a{job=~"$service"}'])
def test_a_counter_is_only_a_selector(server, text):
    release(server.client, "busy")
    failed = diff(server, "busy", "--request-counter", text)
    assert failed.returncode == 1 and "the counter" in failed.stderr


def test_a_tenant_reads_only_its_own_counters(launch, prometheus):
    flags = "--prometheus-url", prometheus, "--prometheus-tenants", "team", "--multitenancy"
    server = launch(Serve, *flags, "--request-counter", COUNTER)
    for tenant, wanted in ("a", []), ("b", ["(everything)"]):
        release(server.client.as_tenant(tenant), "shared")
        assert functions(report(server, "shared", "--tenant", tenant)) == wanted
    theirs = "--tenant", "a", "--request-counter", 'requests_total{team="b"}'
    assert "no increase" in notes(report(server, "shared", *theirs))


def test_a_prometheus_that_is_down_is_explained(launch):
    server = launch(
        Serve, "--prometheus-url", f"http://{free_address()}", "--request-counter", COUNTER
    )
    release(server.client, "shop", SLOWER)
    answer = report(server, "shop")
    assert functions(answer) == ["parse"] and "asking Prometheus" in notes(answer)
