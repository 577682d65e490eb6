"""`flarestack leaks`, on a real Go program and on invented heaps."""

import json

import pytest

from harness import api, pprof, sdks, wire
from harness.api import HOUR, MINUTE
from harness.client import PUSH
from harness.deployments import Serve
from harness.processes import wait_for

FIND = "/flarestack.v1.InsightService/FindLeaks"
MIB = 1 << 20
START = 1_700_000_040 * api.SECOND
HEAP = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes"), "duration_ns": 0}
LEAK = "main.main;main.serve;main.remember;bytes.Clone"
CACHE = "main.main;main.serve;main.cache"


def send(client, service, heap, minutes=120, start=START, session="", **labels):
    """`heap` gives {stack: MiB} for each minute of a life."""
    own = {"__name__": "memory", "service_name": service, "__session_id__": session} | labels
    profiles = [
        pprof.write(
            {stack: int(size * MIB) for stack, size in heap(minute).items()},
            time_ns=start + minute * MINUTE,
            **HEAP,
        )
        for minute in range(minutes)
    ]
    pairs = [wire.message({1: key, 2: value}) for key, value in own.items() if value]
    series = wire.message({1: pairs, 2: [wire.message({1: p}) for p in profiles]})
    client.rpc(PUSH, wire.message({1: series}), write=True).check()


def report(server, service, *flags):
    when = ["--from", START // api.SECOND, "--to", (START + api.DAY) // api.SECOND]
    done = server.cli("leaks", "--service", service, *when, "--output", "json", *flags)
    return json.loads(done.stdout)


def functions(answer):
    return [leak["function"] for leak in answer["leaks"]]


def warming(minute):
    return {CACHE: min(minute + 1, 20) * 50}


def leaking(minute):
    return warming(minute) | {LEAK: 5 + minute}


def test_a_real_leak_ranks_first_beside_a_real_bounded_cache(serve, launch):
    def start(*arguments):
        return launch(sdks.Program, [sdks.built("go-leaky"), sdks.write_url(serve), *arguments])

    def profiles(service):
        selection = {"service": service, "type": pprof.INUSE_SPACE, "aggregation": 1}
        answer = api.call(serve.client, "GetSeries", selection=selection)
        return int(answer["stats"].get("profiles", 0)) + int(
            answer["stats"].get("summedProfiles", 0)
        )

    def wait_for_more(count, *services):
        wanted = {service: profiles(service) + count for service in services}
        wait_for(lambda: all(profiles(s) >= n for s, n in wanted.items()), "more profiles")

    # Each comes back under the same labels and session ID, as in a container that was killed.
    leaky, sound = start("leaky", "leak"), start("sound")
    wait_for_more(13, "leaky", "sound")
    leaky.kill()
    wait_for_more(2, "sound")
    leaky.start()
    sound.restart()
    wait_for_more(13, "leaky", "sound")
    sound.kill()
    leaky.kill()

    answer = json.loads(serve.cli("leaks", "--output", "json").stdout)
    found = [(leak["service"], leak["unit"], leak["function"]) for leak in answer["leaks"]]
    assert found[0] == ("leaky", "bytes", "main.rememberSession")
    assert [site for site in found if site[1] == "count"] == [("leaky", "count", "main.awaitReply")]
    assert {site[0] for site in found} == {"leaky"}
    assert not {"main.cachePage", "main.addToBatch"} & {site[2] for site in found}
    first = answer["leaks"][0]
    assert first["path"][-2:] == ["main.handle", "main.rememberSession"]
    assert first["lives"] == 2
    assert 0.3 < first["per_hour"] / (3600 * 100 * (24 << 10)) < 3
    held = api.table(serve.client, {"service": "sound", "type": "heap"})
    assert held["main.cachePage"][0] > 50 * MIB and held["main.addToBatch"][0] > MIB
    quiet = json.loads(serve.cli("leaks", "--service", "sound", "--output", "json").stdout)
    assert quiet["leaks"] == [] and quiet["lives"] >= 2


def test_leaks_are_ranked_and_each_says_where_and_how_fast(shared_serve):
    def heap(minute):
        quiet = "main.main;main.start;main.remember"
        return leaking(minute) | {quiet: 300, "main.main;main.log": minute / 4}

    send(shared_serve.client, "ranked", heap, pod="a", version="7", session="s1")
    send(shared_serve.client, "ranked", warming, pod="b", version="7")
    answer = report(shared_serve, "ranked")
    assert functions(answer) == ["main.remember", "main.log"]
    first = answer["leaks"][0]
    assert first["path"] == ["main.main", "main.serve", "main.remember"]
    assert [leak["per_hour"] for leak in answer["leaks"]] == pytest.approx(
        [60 * MIB, 15 * MIB], rel=0.01
    )
    assert (first["labels"], first["process"]) == ({"pod": "a", "version": "7"}, "s1")
    assert (first["growing_lives"], first["lives"], first["values"][-1]) == (1, 2, 424 * MIB)
    assert functions(report(shared_serve, "ranked", "--min-growth", "50MiB")) == ["main.remember"]
    assert functions(report(shared_serve, "ranked", "--limit", "1")) == ["main.remember"]
    assert functions(report(shared_serve, "ranked", "--ignore", "serve")) == ["main.log"]
    shared_serve.settle()
    assert report(shared_serve, "ranked")["leaks"] == answer["leaks"]
    text = shared_serve.cli("leaks", "--service", "ranked", "--from", "1").stdout
    assert "+60" in text and "main.main > main.serve > main.remember" in text

    selection = {"service": "ranked", "fromNs": 1}
    leak = shared_serve.client.rpc(FIND, {"selection": selection}).check().json()["leaks"][0]
    sides = {"baseline": leak["baseline"], "head": leak["head"]}
    diff = api.call(shared_serve.client, "Diff", **sides, search="remember|log|Clone")
    assert diff["functions"][0]["name"] == "bytes.Clone"


@pytest.mark.parametrize("told_by", ["session", "pod", "pause", "beat"])
def test_each_life_is_judged_by_itself(shared_serve, told_by):
    for life in range(4):
        pause = {"pause": 10 * MINUTE, "beat": 5 * api.SECOND}.get(told_by, 0)
        start = START + life * (90 * MINUTE + pause)
        mark = {} if pause else {told_by: f"life-{life}"}
        send(shared_serve.client, f"killed-{told_by}", leaking, 90, start, **mark)
        send(shared_serve.client, f"restarted-{told_by}", warming, 90, start, **mark)
    (leak,) = report(shared_serve, f"killed-{told_by}")["leaks"]
    assert (leak["function"], leak["growing_lives"], leak["lives"]) == ("main.remember", 4, 4)
    quiet = report(shared_serve, f"restarted-{told_by}")
    assert (quiet["leaks"], quiet["lives"]) == ([], 4)


def test_a_late_profile_alone_ends_no_life(shared_serve):
    send(shared_serve.client, "late", leaking, 60)
    send(shared_serve.client, "late", lambda m: leaking(m + 63), 60, START + 63 * MINUTE)
    assert report(shared_serve, "late")["lives"] == 1


def test_more_and_larger_processes_are_no_leak(shared_serve):
    for life in range(12):
        start = START + life * 20 * MINUTE
        heap = {CACHE: 100 + 50 * life}
        send(shared_serve.client, "scaled", lambda _, h=heap: h, 60, start, session=f"s{life}")
    answer = report(shared_serve, "scaled")
    assert (answer["leaks"], answer["lives"]) == ([], 9)
    assert "Of 12 lives" in answer["notes"][0]


def test_one_leaking_pod_is_found_among_many(shared_serve):
    for pod in range(14):
        send(shared_serve.client, "fleet", leaking if pod == 5 else warming, 60, pod=f"p{pod}")
    (leak,) = report(shared_serve, "fleet")["leaks"]
    assert leak["labels"] == {"pod": "p5"}


def test_a_young_process_that_fills_its_cache_is_no_leak_beside_an_old_one(shared_serve):
    young = START + 100 * MINUTE
    send(shared_serve.client, "young", warming, 15, young, pod="new")
    assert functions(report(shared_serve, "young")) == ["main.cache"]
    send(shared_serve.client, "young", warming, pod="old")
    assert functions(report(shared_serve, "young")) == []


def test_a_sawtooth_is_no_leak_and_hides_none(shared_serve):
    def teeth(minute):
        return {f"main.batch{period}": minute % period * 10 for period in range(2, 60)}

    send(shared_serve.client, "teeth", lambda minute: teeth(minute) | {LEAK: minute})
    assert functions(report(shared_serve, "teeth")) == ["main.remember"]

    send(shared_serve.client, "unmarked", lambda minute: {LEAK: minute % 60 + 1})
    answer = report(shared_serve, "unmarked")
    assert answer["leaks"] == [] and "If it was a restart" in answer["notes"][0]


def test_too_little_data_is_said(shared_serve):
    send(shared_serve.client, "brief", leaking, 7)
    answer = report(shared_serve, "brief")
    assert (answer["leaks"], answer["lives"]) == ([], 0) and "too short" in answer["notes"][0]
    text = shared_serve.cli("leaks", "--service", "breif", "--from", "1").stdout
    assert "too little data" in text and "no service" in text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"selection": {"service": "busy", "type": "cpu"}}, "snapshots"),
        ({"selection": {"aggregation": "AGGREGATION_PEAK"}}, "no aggregation"),
        ({"selection": {"selector": "{"}}, "column"),
        ({"selection": api.inline(b"a 1\n")}, "stored profiles"),
        ({"minGrowth": -1}, "negative"),
    ],
)
def test_a_bad_request_is_explained(shared_serve, fields, words):
    shared_serve.client.push({"main": 1}, "busy").check()
    reply = shared_serve.client.rpc(FIND, fields)
    assert (reply.status, words in reply.text) == (400, True), reply.text


def test_tenants_do_not_see_each_others_leaks(launch):
    server = launch(Serve, "--multitenancy", "--retention", "0")
    send(server.client.as_tenant("a"), "shop", leaking, start=START + HOUR)
    assert functions(report(server, "shop", "--tenant", "a")) == ["main.remember"]
    assert functions(report(server, "shop", "--tenant", "b")) == []
