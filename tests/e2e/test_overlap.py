"""A service that the agent and its own profiler both report counts once in our views."""

import pytest

from harness import api
from harness.api import HOUR, MINUTE, SECOND, number, numbers
from harness.storage import noon, push_at

NOON = noon(3)
AGENT = {"profile_source": "flarestack-agent"}
ONLY_AGENT = '{profile_source="flarestack-agent"}'
ODD = "a|b.(c"


def during(service="", start=NOON, **fields):
    return {"service": service, "fromNs": start, "toNs": start + HOUR} | fields


def notes(answer):
    return " ".join(answer["summary"].get("notes", []))


@pytest.fixture(scope="module", params=["fresh", "compacted"])
def client(request, shared_serve):
    if request.param == "compacted":
        shared_serve.settle()
        return shared_serve.client
    for service, stacks, labels, at in [
        ("shop", {"main;sell": 90}, {"pod": "a"}, NOON),
        ("shop", {"start;sell": 100}, {"pod": "a"} | AGENT, NOON + SECOND),
        ("shop", {"start;sell": 20}, {"pod": "b"} | AGENT, NOON + MINUTE),
        ("shop", {"start;sell": 70}, AGENT, NOON - HOUR),
        ("canary", {"main;sell": 10}, {}, NOON),
        ("canary", {"start;sell": 200}, AGENT, NOON),
        ("nginx", {"start;sell": 30}, AGENT, NOON),
        ("batch", {"main;sell": 3}, {}, NOON),
        ("batch", {"main;sell": 4}, {"profile_source": "ebpf"}, NOON),
        (ODD, {"main": 5}, {}, NOON),
        (ODD, {"start": 6}, AGENT, NOON),
        ("a", {"start": 1}, AGENT, NOON),
    ]:
        push_at(shared_serve.client, at, stacks, service, labels)
    return shared_serve.client


def test_every_view_of_a_service_takes_its_own_profiles(client):
    shop = during("shop")
    graph = api.call(client, "GetFlameGraph", selection=shop)
    assert api.stacks(graph["graph"]) == {"main;sell": 90}
    assert f"These are its own profiles; {ONLY_AGENT} selects the agent's" in notes(graph)
    assert api.table(client, shop) == {"sell": (90, 90), "main": (0, 90)}
    assert api.read_folded(api.export(client, shop, "FOLDED")) == {"main;sell": 90}
    lines = api.call(client, "ListLines", selection=shop, function="sell")
    assert number(lines["function"], "total") == 90
    series = api.call(client, "GetSeries", selection=shop, stepNs=HOUR)
    assert numbers(series["series"][0], "values") == [90]
    # A filter does not change whose profiles are read.
    assert api.total(api.call(client, "GetFlameGraph", selection=shop | {"focus": "start"})) == 0


def test_the_agent_stands_in_for_a_profiler_that_saw_little(client):
    graph = api.call(client, "GetFlameGraph", selection=during("canary"))
    assert api.stacks(graph["graph"]) == {"start;sell": 200}
    assert "These are the agent's profiles" in notes(graph)
    assert api.flames(client, during("shop", selector='{pod="b"}')) == {"start;sell": 20}


def test_services_are_judged_one_by_one(client):
    expected = {"canary": 200, "shop": 90, "nginx": 30, "batch": 7, ODD: 5, "a": 1}
    listed = api.call(client, "ListServices", selection=during(), withTrend=True)
    assert {s["name"]: number(s["cost"], "total") for s in listed["services"]} == expected
    assert {s["name"]: sum(numbers(s["cost"], "values")) for s in listed["services"]} == expected
    assert api.total(listed) == sum(expected.values())
    assert "3 services are profiled by both" in notes(listed)
    assert sum(api.flames(client, during()).values()) == sum(expected.values())
    found = api.call(client, "SearchFunctions", selection=during(), expression="sell")
    assert number(found, "matched") == 327


def test_naming_the_label_gives_what_was_asked(client):
    assert api.flames(client, during("shop", selector=ONLY_AGENT)) == {"start;sell": 120}
    both = api.call(
        client, "GetFlameGraph", selection=during("shop", selector='{profile_source=~".*"}')
    )
    assert (api.total(both), notes(both)) == (210, "")
    assert api.flames(client, during("shop"), view={"rootLabels": ["profile_source"]}) == {
        "profile_source=;main;sell": 90,
        "profile_source=flarestack-agent;start;sell": 120,
    }
    values = api.call(client, "ListLabelValues", selection=during("shop"), name="profile_source")
    assert [number(value, "total") for value in values["values"]] == [120, 90]


def test_a_diff_compares_one_profiler_with_itself(client):
    diff = api.call(client, "Diff", baseline=during("shop", NOON - HOUR), head=during("shop"))
    assert (number(diff["baseline"], "total"), number(diff["head"], "total")) == (70, 120)


def test_other_services_and_pyroscopes_api_are_as_they_were(client):
    for service, total in ("batch", 7), ("nginx", 30):
        answer = api.call(client, "GetFlameGraph", selection=during(service))
        assert (api.total(answer), notes(answer)) == (total, "")
    span = {"start": NOON // 10**6, "end": (NOON + HOUR) // 10**6}
    assert client.stacks('{service_name="shop"}', **span) == {"main;sell": 90, "start;sell": 120}


def test_the_command_line_says_whose_profiles_it_shows(client, shared_serve):
    span = ["--from", NOON // SECOND, "--to", (NOON + HOUR) // SECOND]
    done = shared_serve.cli("top", "--service", "shop", *span)
    assert "main" in done.stdout and "start" not in done.stdout
    assert ONLY_AGENT in done.stderr


def test_a_fleet_too_large_for_one_expression(serve):
    names = [f"{n}-{'long-' * 40}" for n in range(45)]
    for name in names:
        push_at(serve.client, NOON, {"main": 3}, name)
        push_at(serve.client, NOON, {"start": 4}, name, AGENT)
    assert api.flames(serve.client, during()) == {"main": 3 * len(names)}
