"""`flarestack regressions` and `flarestack check`, on made-up services."""

import json
import math
import random
import subprocess

import pytest

from harness import api, pprof, tools
from harness.deployments import Serve
from harness.processes import free_address
from harness.releases import (
    CART,
    DAY,
    HOUR,
    MINUTE,
    PARSE,
    SEARCH,
    SERVICE,
    SHOP,
    SLOWER,
    ago,
    call,
    functions,
    notes,
    profile,
    release,
    report,
    scaled,
    send,
)


@pytest.fixture
def server(shared_serve):
    return shared_serve


def test_a_finding_has_the_function_its_path_the_release_and_the_size(server):
    began = release(server.client, "slower", SHOP, SLOWER)
    (found,) = report(server, "slower")["regressions"]
    assert (found["function"], found["path"]) == ("parse", PARSE.split(";"))
    assert (found["base_version"], found["version"]) == ("1", "2")
    assert found["time_ns"] == pytest.approx(began, abs=10**9)
    assert found["increase_low"] < 0.05 < found["increase_high"] < found["increase_low"] + 0.02
    assert found["cores_low"] < 3 * 2.5 / 60 < found["cores_high"]
    assert found["base_share"] == pytest.approx(0.1, abs=0.005)
    assert "parse adds" in server.cli("regressions", "--service", "slower").stdout

    server.settle()
    assert report(server, "slower")["regressions"] == [pytest.approx(found, rel=1e-3)]

    (finding,) = call(server.client, "FindRegressions", selection={"service": "slower"})[
        "regressions"
    ]
    sides = {"baseline": finding["baseline"], "head": finding["head"]}
    diff = api.call(server.client, "Diff", **sides, normalization="NORMALIZATION_SHARE")
    assert diff["functions"][0]["name"] == "parse"


def renamed(costs, old, new):
    return {stack.replace(old, new): cost for stack, cost in costs.items()}


@pytest.mark.parametrize(
    ("name", "after", "note"),
    [
        ("same", SHOP, ""),
        ("traffic", scaled(SHOP, 2), ""),
        ("mix", scaled(SHOP, 1.6, CART), "shift in traffic"),
        ("quicker", scaled(SHOP, 0.2, f"{SEARCH};rank"), ""),
        ("sick-pod", lambda pod, i: scaled(SHOP, 1 if pod else 8, PARSE), "few of the pods"),
        ("spike", lambda pod, i: scaled(SHOP, 8 if i in (4, 5) else 1, PARSE), "only a while"),
        ("rename", renamed(SHOP, "rank", "order"), "from rank to order"),
        ("rename-caller", renamed(SHOP, "render", "draw"), ""),
    ],
)
def test_what_is_no_regression(server, name, after, note):
    release(server.client, name, SHOP, after)
    answer = report(server, name)
    assert answer["regressions"] == []
    assert [c["verdict"] for c in answer["comparisons"]] == ["pass"]
    assert note in notes(answer)


def test_more_pods_are_no_regression_and_hide_none(server):
    for service, after, wanted in ("pods", SHOP, []), ("pods-slower", SLOWER, ["parse"]):
        send(server.client, service, SHOP, ago(30 * MINUTE), pods=2, version="1")
        send(server.client, service, after, ago(18 * MINUTE), pods=25, version="2")
        assert functions(report(server, service)) == wanted


def test_allocations_are_compared_too(server):
    start = ago(30 * MINUTE)
    release(server.client, "allocs", SHOP, SHOP, start)
    release(server.client, "allocs", SHOP, SLOWER, start, kind="memory")
    (found,) = report(server, "allocs")["regressions"]
    assert (found["function"], found["unit"]) == ("parse", "bytes")
    assert found["rate"] == pytest.approx(3 * 250 * 2**19 / 60, rel=0.15)
    assert functions(report(server, "allocs", "--type", "cpu")) == []


def test_each_version_is_compared_with_the_one_before(server):
    start = ago(2 * HOUR)
    for i, (version, costs) in enumerate([("b", SHOP), ("a", SLOWER), ("c", SLOWER)]):
        send(server.client, "three", costs, start + i * 12 * MINUTE, **{"service.version": version})
    answer = report(server, "three")
    assert [(f["base_version"], f["version"]) for f in answer["regressions"]] == [("b", "a")]
    assert [c["head"]["version"] for c in answer["comparisons"]] == ["a", "c"]

    selection = {"service": "three", "fromNs": start}
    listed = call(server.client, "ListReleases", selection=selection)
    assert listed["versionLabel"] == "service.version"
    assert [(r["version"], "isNew" in r) for r in listed["releases"]] == [
        ("b", False),
        ("a", True),
        ("c", True),
    ]


def test_another_label_can_hold_the_version_and_any_text(server):
    odd = 'x"} or {a="\\'
    send(server.client, "label", SHOP, ago(30 * MINUTE), build="old")
    send(server.client, "label", SLOWER, ago(18 * MINUTE), build=odd)
    (found,) = report(server, "label", "--version-label", "build")["regressions"]
    assert found["version"] == odd


def test_versions_side_by_side_meet_the_same_traffic(server):
    start = ago(HOUR)

    def old(pod, i):
        return scaled(SHOP, 1 if i < 24 else 3, "main;serve;log")

    send(server.client, "canary", old, start, count=36, version="1.9")
    canary = scaled(SLOWER, 3, "main;serve;log")
    send(server.client, "canary", canary, start + 24 * MINUTE, pods=1, version="1.10")
    answer = report(server, "canary")
    assert functions(answer) == ["parse"]
    assert "side by side" in notes(answer)

    send(server.client, "together", SLOWER, start, version="1.10")
    send(server.client, "together", SHOP, start + 10**9, version="1.9")
    assert [f["version"] for f in report(server, "together")["regressions"]] == ["1.10"]


def test_a_range_that_begins_in_a_rollout_keeps_the_versions_in_order(server):
    start = ago(3 * HOUR)
    send(server.client, "hashes", SLOWER, start, count=40, version="f3")
    send(server.client, "hashes", SHOP, start + 20 * MINUTE, count=40, version="a1")
    answer = report(server, "hashes", "--from", start // 10**9 + 25 * 60)
    assert answer["regressions"] == []
    assert [c["head"]["version"] for c in answer["comparisons"]] == ["a1"]


def test_a_few_runs_that_took_turns_are_compared(server):
    start, few = ago(HOUR), {"count": 3, "pods": 1}
    send(server.client, "turns", SHOP, start, version="1", **few)
    send(server.client, "turns", scaled(SHOP, 3, PARSE), start + MINUTE // 2, version="2", **few)
    assert functions(report(server, "turns")) == ["parse"]


def test_one_profile_a_side_is_too_little_but_its_rise_is_said(server):
    release(server.client, "once", SHOP, scaled(SHOP, 3, PARSE), count=1, pods=1)
    answer = report(server, "once")
    assert answer["regressions"] == [] and "parse went from" in notes(answer)


def test_allocations_of_two_kinds_do_not_stop_the_comparison_of_cpu(server):
    began = release(server.client, "kinds", SHOP, SLOWER)
    send(server.client, "kinds", SHOP, began - HOUR, kind="memory")
    send(server.client, "kinds", SHOP, began, kind="memory", __delta__="true")
    answer = report(server, "kinds")
    assert functions(answer) == ["parse"] and "both cumulative and delta" in notes(answer)


@pytest.mark.parametrize("labels", [{}, {"version": "7"}])
def test_without_two_versions_a_change_point_is_found(server, labels):
    service, start = f"step{len(labels)}", ago(4 * HOUR)
    costs = lambda pod, i: SLOWER if i >= 131 else SHOP  # noqa: E731
    send(server.client, service, costs, start, count=200, pods=2, **labels)
    answer = report(server, service)
    (found,) = answer["regressions"]
    assert (found["function"], found["version"]) == ("parse", "")
    assert found["time_ns"] == pytest.approx(start + 131 * MINUTE, abs=MINUTE / 2)
    assert ("only one version" if labels else "no version label") in notes(answer)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("flat", lambda pod, i: 1),
        ("wave", lambda pod, i: 1 - 0.5 * math.sin(i * math.tau / 48)),
        ("nightly", lambda pod, i: 3 if i % 48 >= 40 else 1),
        ("passed", lambda pod, i: 3 if 70 <= i < 88 else 1),
        ("one-pod", lambda pod, i: 3 if i >= 70 and pod == 0 else 1),
    ],
)
def test_what_is_no_change_point(server, name, factor):
    costs = lambda pod, i: scaled(SHOP, factor(pod, i), PARSE)  # noqa: E731
    send(server.client, name, costs, ago(2 * DAY), count=96, step=HOUR // 2)
    for since in "now-49h", "now-24h", "now-12h":
        answer = report(server, name, "--from", since)
        assert answer["regressions"] == [], since
        assert answer["comparisons"]


def test_too_little_data_is_said_with_the_size_that_could_be_seen(server):
    release(server.client, "little", scaled(SHOP, 0.002), scaled(SLOWER, 0.002), pods=1)
    (comparison,) = report(server, "little")["comparisons"]
    assert comparison["verdict"] == "too_little_data"
    assert 0.1 < comparison["detectable"] < 1
    text = server.cli("regressions", "--service", "little").stdout
    assert "too little data" in text and f"{100 * comparison['detectable']:.2f}%" in text

    send(server.client, "lone", SHOP, ago(HOUR), count=1, pods=1)
    assert report(server, "lone")["comparisons"][0]["verdict"] == "too_little_data"
    nothing = report(server, "no-such-service")
    assert nothing["regressions"] == [] and "no-such-service" in notes(nothing)


def test_a_rise_that_cannot_be_called_a_step_yet_is_said(server):
    send(server.client, "brief", lambda pod, i: SLOWER if i >= 3 else SHOP, ago(HOUR), count=6)
    answer = report(server, "brief")
    assert answer["regressions"] == [] and "parse cost more in the second half" in notes(answer)
    assert [c["verdict"] for c in answer["comparisons"]] == ["too_little_data"]

    send(
        server.client, "young", lambda pod, i: SLOWER if i >= 74 else SHOP, ago(2 * HOUR), count=80
    )
    answer = report(server, "young")
    assert answer["regressions"] == [] and "parse may have cost more since" in notes(answer)


def test_one_pod_that_is_slow_at_everything_is_no_regression_per_request(server):
    release(server.client, "slow-pod", SHOP, lambda pod, i: scaled(SHOP, 1 if pod else 2))
    answer = report(server, "slow-pod", "--base-requests", "1000", "--head-requests", "1000")
    assert answer["regressions"] == [] and "few of the pods" in notes(answer)
    assert answer["comparisons"][0]["per_request_change"] == pytest.approx(1 / 3, abs=0.02)


def test_counts_of_requests_show_everything_slowing_alike(server):
    release(server.client, "alike", SHOP, scaled(SHOP, 1.2))
    counts = "--base-requests", "1000", "--head-requests"
    assert functions(report(server, "alike")) == []
    assert functions(report(server, "alike", *counts, "1200")) == []
    (found,) = report(server, "alike", *counts, "1000")["regressions"]
    assert found["function"] == "(everything)"
    assert found["increase"] == pytest.approx(0.2, abs=0.02)
    assert found["per_request"] == pytest.approx(0.2 * 36 * 50e9 / 1000, rel=0.1)

    sides = "--service", "alike", "--base-selector", '{version="1"}', "--selector", '{version="2"}'
    diff = json.loads(server.cli("diff", *sides, *counts, "2000", "--output", "json").stdout)
    assert (diff["base_scale"], diff["head_scale"]) == (1 / 1000, 1 / 2000)


def test_the_releases_of_weeks_are_read_from_sums(server):
    start = ago(20 * DAY) // DAY * DAY
    send(server.client, "weeks", SHOP, start, version="1")
    send(server.client, "weeks", SHOP, start + 9 * DAY + 70 * MINUTE, version="2")
    send(server.client, "weeks", SHOP, start + 12 * DAY, version="2")
    server.settle()
    answer = call(server.client, "ListReleases", selection={"service": "weeks", "fromNs": 1})
    found = [(r["version"], int(r["firstNs"]), r.get("isNew")) for r in answer["releases"]]
    assert found == [("1", start, None), ("2", start + 9 * DAY + HOUR, True)]
    assert int(answer["stats"]["sums"]) > 0


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"selection": {}}, "name it"),
        ({"selection": {"service": "a", "selector": "{"}}, "column"),
        ({"selection": {"service": "a"}, "minIncrease": "NaN"}, "min_increase"),
        ({"selection": {"service": "a"}, "requests": {"baseCount": 5}}, "both sides"),
        ({"selection": api.inline(b"a 1\n")}, "stored profiles"),
    ],
)
def test_a_bad_request_is_explained(server, fields, words):
    reply = server.client.rpc(SERVICE + "FindRegressions", fields)
    assert (reply.status, words in reply.text) == (400, True), reply.text


def test_tenants_do_not_see_each_others_regressions(launch):
    server = launch(Serve, "--multitenancy")
    release(server.client.as_tenant("a"), "shop", SHOP, SLOWER)
    assert functions(report(server, "shop", "--tenant", "a")) == ["parse"]
    assert functions(report(server, "shop", "--tenant", "b")) == []


def test_check_gates_a_release_with_each_exit_status(server):
    release(server.client, "gate", SHOP, SLOWER)
    release(server.client, "gate-thin", scaled(SHOP, 0.002), scaled(SHOP, 0.002))

    def check(*flags, service="gate", base="1", head="2"):
        sides = "--service", service, "--base", base, "--head", head
        done = server.cli("check", *sides, *flags, check=False)
        return done.returncode, done.stdout + done.stderr

    status, summary = check("--max-increase", "2%")
    assert status == 1
    assert summary.startswith("## Flarestack check: regression\n")
    assert "\n| `parse` | +" in summary
    assert check(base='{version="1"}', head='{version="2"}')[0] == 1
    assert json.loads(check("--output", "json")[1])["verdict"] == "regression"

    assert check("--max-increase", "10%")[0] == 0
    assert check(base="2", head="1")[0] == 0

    assert check(service="gate-thin")[0] == 3
    status, summary = check(head="3")
    assert status == 3 and "The head is empty" in summary

    assert check("--max-increase", "lots")[0] == 2
    assert check(base="{version=}")[0] == 2
    assert check(base="missing.pb.gz")[0] == 2
    assert check("--request-counter", "requests_total")[0] == 2
    assert check("--url", f"http://{free_address()}")[0] == 2
    assert server.cli("check", "--base", "1", check=False).returncode == 2


def test_check_gates_two_files_without_a_server(tmp_path):
    def check(before, after, *flags):
        for name, costs in ("base.pb", before), ("head.pb", after):
            (tmp_path / name).write_bytes(profile(costs, ago(0), MINUTE, random.Random(name)))
        command = [tools.executable("flarestack"), "check", "--base", "base.pb", "--head"]
        env = tools.clean_environment({"FLARESTACK_URL": f"http://{free_address()}"})
        done = subprocess.run(
            [*command, "head.pb", *flags], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        return done.returncode, done.stdout

    big = scaled(SHOP, 10)
    assert check(big, big)[0] == 0
    status, summary = check(big, scaled(big, 2))
    assert status == 0 and "% larger, which is taken for a longer run" in summary
    assert check(big, scaled(big, 0.3, f"{SEARCH};rank"))[0] == 0
    assert check(big, scaled(big, 1.5, PARSE))[0] == 1
    assert "| `cart` |" in check(big, scaled(big, 1.5, CART))[1]
    assert check(big, scaled(big, 2), "--base-requests", "5", "--head-requests", "5")[0] == 1
    assert check(scaled(SHOP, 0.01), scaled(SHOP, 0.01))[0] == 3
    assert check(big, big, "--type", "heap")[0] == 2
    assert check({}, big)[0] == check(big, {})[0] == 3

    even, uneven = {"main;a": 50_000, "main;b": 50_000}, {"main;a": 40_000, "main;b": 60_000}
    status, summary = check(even, uneven)
    assert status == 3 and "whether it got slower or the rest quicker" in summary
    assert check(even, uneven, "--base-requests", "1", "--head-requests", "1")[0] == 1
    assert check(even, even | {"main;a": 40_000})[0] == 0

    status, summary = check(big, big | {"main;a|b`<img src=x>\x1b[2J": 9000})
    (row,) = [line for line in summary.splitlines() if "img" in line]
    assert status == 1 and row.startswith("| `a\\|b'<img src=x>\\x1b[2J` | +")


def test_a_file_can_be_checked_against_stored_profiles(server, tmp_path):
    send(server.client, "mixed", SHOP, ago(30 * MINUTE), version="1")
    head = tmp_path / "head.pb.gz"
    head.write_bytes(pprof.write({s: int(n * 10**8) for s, n in SLOWER.items()}))
    done = server.cli("check", "--service", "mixed", "--base", "1", "--head", head, check=False)
    assert done.returncode == 1 and "`parse`" in done.stdout

    # A file has no load, so the runtime's functions get no allowance for a change in it.
    before = SHOP | {"runtime.scanobject": 500}
    send(server.client, "mixed-runtime", before, ago(30 * MINUTE), version="1")
    after = scaled(before, 2, "runtime")
    head.write_bytes(pprof.write({s: int(n * 10**8) for s, n in after.items()}))
    sides = "--service", "mixed-runtime", "--base", "1", "--head", head
    assert server.cli("check", *sides, check=False).returncode == 1
