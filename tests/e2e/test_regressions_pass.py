"""The background pass, its stored findings and the webhook."""

import contextlib
import json
import subprocess

import pytest

from harness import tools
from harness.client import Client
from harness.deployments import Cluster, Serve
from harness.processes import free_port, wait_for
from harness.releases import (
    HOUR,
    MINUTE,
    SHOP,
    SLOWER,
    ago,
    call,
    functions,
    release,
    report,
    send,
)
from harness.webhook import Receiver

OFTEN = "--regression-interval", "200ms"
VISITS = "flarestack_regression_visits_total"
CALLS = "flarestack_regression_webhook_calls_total"


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as made:
        yield made


def stored(client, **fields):
    return call(client, "ListFindings", **fields).get("findings", [])


def wait_delivered(client, count):
    wait_for(lambda: sum("notifiedNs" in f for f in stored(client)) == count, "the deliveries")


def test_the_webhook_is_called_once_across_restarts(launch, receiver, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    hook = "--regression-webhook", receiver.start().url
    server = launch(Serve, *OFTEN, *hook, "--regression-webhook-token-file", tmp_path / "token")
    release(server.client, "steady", SHOP, SHOP)
    began = release(server.client, "shop", SHOP, SLOWER)
    wait_delivered(server.client, 1)
    ((alert,),) = receiver.taken
    (asked,) = report(server, "shop")["regressions"]
    assert alert["labels"] == {
        "alertname": "FlarestackRegression",
        "severity": "warning",
        "id": asked["id"],
        "tenant": "anonymous",
        "service": "shop",
        "function": "parse",
        "type": "cpu",
        "version": "2",
    }
    assert alert["annotations"]["path"] == ";".join(asked["path"])
    assert receiver.headers[0]["Idempotency-Key"] == asked["id"]
    assert receiver.headers[0]["Authorization"] == "Bearer sesame"

    # Far more of the same release has it compared again. A later service shows that it was.
    server.restart()
    send(server.client, "shop", SLOWER, began, pods=9, version="2", zone="b")
    release(server.client, "tail", SHOP, SLOWER)
    wait_delivered(server.client, 2)
    assert receiver.services() == ["shop", "tail"]

    listed = json.loads(server.cli("regressions", "--stored", "--output", "json").stdout)
    assert functions(listed) == ["parse", "parse"]
    assert [f["id"] for f in stored(server.client, service="shop")] == [asked["id"]]
    assert stored(server.client, toNs=began - MINUTE) == []


def test_the_webhook_is_called_once_by_several_frontends(launch, receiver):
    flags = {"query-frontend": [*OFTEN, "--regression-webhook", receiver.start().url]}
    cluster = launch(Cluster, metastores=1, flags=flags)
    peers = cluster.frontend.command[3:7]
    frontends = [cluster.frontend] + [cluster.add("query-frontend", *peers).start() for _ in "ab"]
    receiver.statuses = [500] * 4  # A retry is any frontend's to make.
    names = [f"service-{i}" for i in range(5)]
    for name in names:
        release(cluster.client, name, SHOP, SLOWER)
    wait_delivered(cluster.client, len(names))

    frontends[0].kill()
    survivor = Client(cluster.distributor.address, frontends[1].address)
    release(survivor, "tail", SHOP, SLOWER)
    wait_delivered(survivor, len(names) + 1)
    assert receiver.services() == [*names, "tail"]


def test_a_dead_webhook_delays_nothing_and_is_retried(launch, receiver):
    server = launch(Serve, *OFTEN, "--regression-webhook", receiver.url)
    release(server.client, "first", SHOP, SLOWER)
    wait_for(lambda: server.metric(CALLS, result="failed") >= 2, "a retry")

    receiver.statuses = [None]
    receiver.start()
    wait_for(lambda: receiver.headers, "a call that hangs")
    release(server.client, "second", SHOP, SLOWER)
    wait_for(lambda: len(stored(server.client)) == 2, "the second finding")
    assert server.stop() == 0

    server.start()
    wait_delivered(server.client, 2)
    assert receiver.services() == ["first", "second"]


@pytest.mark.parametrize("format", ["json", "alertmanager-webhook"])
def test_the_other_formats_keep_tenants_and_text_intact(launch, receiver, format):
    hook = "--regression-webhook", receiver.start().url, "--regression-webhook-format", format
    server = launch(Serve, *OFTEN, *hook, "--multitenancy")
    name = 'new"\\\n' + "x" * 5000  # Too long for a record that listings hold.
    release(server.client.as_tenant("a"), "shop", SHOP, SHOP | {f"main;{name}": 400})
    wait_delivered(server.client.as_tenant("a"), 1)
    (body,) = receiver.taken
    fields = body if format == "json" else body["alerts"][0]["labels"]
    assert (fields["tenant"], fields["function"]) == ("a", name)
    assert format == "json" or body["alerts"][0]["fingerprint"] == fields["id"]
    assert stored(server.client.as_tenant("b")) == []


def test_a_change_point_is_stored_once_and_an_idle_server_is_left_alone(launch):
    server = launch(Serve, *OFTEN)
    start = ago(3 * HOUR)
    send(server.client, "plain", lambda pod, i: SLOWER if i >= 70 else SHOP, start, count=120)
    (found,) = wait_for(lambda: stored(server.client), "the finding")
    assert found["function"] == "parse"

    send(server.client, "plain", SLOWER, start + 120 * MINUTE, count=50)

    def is_left_alone():
        visits = server.metric(VISITS)
        rounds = server.metric("flarestack_regression_rounds_total")
        wait_for(lambda: server.metric("flarestack_regression_rounds_total") >= rounds + 10)
        return server.metric(VISITS) == visits

    wait_for(is_left_alone, "the pass to rest")
    assert stored(server.client) == [found]
    assert server.metric(VISITS, result="failed") == 0


def test_a_rollout_at_the_edge_of_the_pass_is_not_read_backwards(launch):
    server = launch(Serve, *OFTEN)
    start = ago(12 * HOUR + 20 * MINUTE)
    send(server.client, "hashes", SLOWER, start, count=40, version="f3")
    send(server.client, "hashes", SHOP, start + 10 * MINUTE, count=40, version="a1")
    release(server.client, "tail", SHOP, SLOWER)
    assert [f["service"] for f in wait_for(lambda: stored(server.client))] == ["tail"]


def test_the_pass_can_be_switched_off(launch):
    server = launch(Serve, "--regression-interval", "0")
    assert call(server.client, "ListFindings") == {}
    assert "--regression-interval is 0" in server.cli("regressions", "--stored").stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--regression-webhook", "hooks"], "--regression-webhook"),
        (["--regression-min-increase", "0.02"], "percentage"),
        (["--request-counter", "a_total"], "needs --prometheus-url"),
        (["--prometheus-url", "http://127.0.0.1", "--request-counter", "rate(a)"], "column"),
        (["--prometheus-url", "http://127.0.0.1", "--multitenancy"], "--prometheus-tenants"),
    ],
)
def test_a_bad_setting_stops_the_server(tmp_path, flags, words):
    command = [tools.executable("flarestack"), "serve", "--listen", f"127.0.0.1:{free_port()}"]
    done = subprocess.run(
        [*command, "--data-dir", tmp_path, *flags], capture_output=True, text=True, timeout=120
    )
    assert done.returncode != 0 and words in done.stderr
