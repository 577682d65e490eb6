"""Every view of random profiles gives the integers of a naive model, at any truncation."""

import json
import random
import re
import time
from collections import Counter
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from harness import api, pprof
from harness.api import ALL, DAY, HOUR, MINUTE, number, numbers

START = (time.time_ns() // DAY - 4) * DAY
# Few names make for recursion and shared paths. One is what truncation calls its own frame.
NAMES = ["main", "other", "a.f", "a.g", "b.f", "b.h", "c.k", "é"]
TRUNCATIONS = [1, 2, 7, 40, ALL]
SEEDS = range(6)


@dataclass
class Row:
    time_ns: int
    labels: dict
    stack: tuple
    value: int


def invent_value(rng, seed):
    if seed % 3 == 1:
        return rng.choice([1, 3, 2**53 + 1]) if rng.random() < 0.1 else rng.randint(1, 9)
    return rng.randint(-40 if seed % 3 == 2 else 1, 60)


def invent_samples(rng, seed):
    def stack():
        return ";".join(rng.choices(NAMES, k=rng.choice([0, 1, 2, 3, 3, 4, 5, 6, 9])))

    def labels():
        return rng.choice([{}, {"route": "/a"}, {"route": "/b"}])

    count = rng.randint(1, 25)
    return [pprof.Sample(stack(), [invent_value(rng, seed)], labels()) for _ in range(count)]


def rows_of(samples, time_ns, labels):
    def path(sample):
        return tuple(sample.stack.split(";")) if sample.stack else ()

    return [Row(time_ns, s.labels | labels, path(s), s.values[0]) for s in samples]


def fill(client, seed):
    rng, rows = random.Random(seed), []
    for _ in range(24):
        time_ns = START + rng.randrange(2 * DAY // MINUTE) * MINUTE
        labels = {"pod": rng.choice("xyz")}
        samples = invent_samples(rng, seed)
        client.push(pprof.write(samples, time_ns=time_ns), f"s{seed}", labels).check()
        rows += rows_of(samples, time_ns, labels)
    return rows


def invent_selection(rng, seed):
    ends = sorted(rng.sample(range(49), 2)) if rng.random() < 0.6 else (0, 48)
    selection = {
        "service": f"s{seed}",
        "fromNs": START + ends[0] * HOUR,
        "toNs": START + ends[1] * HOUR + rng.choice([0, 7 * MINUTE]),
        "selector": rng.choice(["", "", '{pod="x"}', '{route="/a"}']),
    }
    for key, expression in [("focus", r"^a\."), ("ignore", "h$"), ("hide", "main|g")]:
        if rng.random() < 0.25:
            selection[key] = expression
    return selection


def select(rows, selection):
    def holds(row, key):
        return any(re.search(selection[key], name) for name in row.stack)

    def shown(row):
        hide = selection.get("hide")
        return tuple(name for name in row.stack if not (hide and re.search(hide, name)))

    wanted = dict(re.findall(r'(\w+)="(.*)"', selection["selector"]))
    return [
        Row(row.time_ns, row.labels, shown(row), row.value)
        for row in rows
        if selection["fromNs"] <= row.time_ns < selection["toNs"]
        and wanted.items() <= row.labels.items()
        and ("focus" not in selection or holds(row, "focus"))
        and ("ignore" not in selection or not holds(row, "ignore"))
    ]


def add_up(pairs):
    sums = Counter()
    for key, value in pairs:
        sums[key] += value
    return {key: value for key, value in sums.items() if value}


def stacks_of(rows, inverted=False):
    return add_up((row.stack[:: -1 if inverted else 1], row.value) for row in rows)


def totals_of(stacks):
    return add_up((s[:n], value) for s, value in stacks.items() for n in range(len(s) + 1))


def table_of(stacks):
    own = add_up((s[-1], value) for s, value in stacks.items() if s)
    whole = add_up((name, value) for s, value in stacks.items() for name in set(s))
    return {name: (own.get(name, 0), whole.get(name, 0)) for name in own | whole}


def joined(stacks):
    return {";".join(stack): value for stack, value in stacks.items()}


def check_graph(drawn, stacks, max_nodes, zoom=()):
    """Each drawn node is exact, `other` is just the rest, and the limit holds and is used."""
    totals = totals_of(stacks)
    children = add_up((path[:-1], whole) for path, (_, whole) in drawn.items() if path)
    for path, (own, whole) in drawn.items():
        assert whole == own + children.get(path, 0)
        if None not in path:
            assert (own, whole) == (stacks.get(path, 0), totals.get(path, 0)), path
    real = {path for path in drawn if None not in path}
    below = {path for path in real if path[: len(zoom)] == zoom != path}
    assert real - below == {zoom[:n] for n in range(len(zoom) + 1)}
    assert len(below) <= max_nodes
    if len(below) < max_nodes:
        assert {path for path in stacks if path[: len(zoom)] == zoom} <= real
    return below


def check_flame_graphs(client, selection, rows, rng):
    for inverted in False, True:
        stacks = stacks_of(rows, inverted)
        deep = rng.choice(sorted(stacks)) if stacks else ()
        for max_nodes, zoom in [(n, ()) for n in TRUNCATIONS] + [(3, deep[:2])]:
            view = {"inverted": inverted, "zoom": zoom}
            fields = {"selection": selection, "view": view, "maxNodes": max_nodes, "search": "f$"}
            answer = api.call(client, "GetFlameGraph", **fields)
            drawn = api.nodes(answer["graph"])
            kept = check_graph(drawn, stacks, max_nodes, zoom)
            assert list(drawn)[answer["graph"].get("zoomed", 0)] == zoom
            assert api.total(answer) == sum(stacks.values())
            matched = sum(v for s, v in stacks.items() if any(n.endswith("f") for n in s))
            assert number(answer, "matched") == matched
            if kept and not zoom and min(stacks.values()) > 0:
                totals = totals_of(stacks)
                dropped = [whole for path, whole in totals.items() if path and path not in kept]
                assert min(totals[path] for path in kept) >= max(dropped, default=0)


def check_tables(client, selection, stacks):
    expected = table_of(stacks)
    for limit in 1, 3, ALL:
        for sort, column in ("SORT_SELF", 0), ("SORT_TOTAL", 1):
            answer = api.call(client, "ListFunctions", selection=selection, limit=limit, sort=sort)
            ranked = sorted(expected.items(), key=lambda e: (-abs(e[1][column]), e[0].encode()))
            assert list(api.functions(answer).items()) == ranked[:limit]
            listed = sum(own for _, (own, _) in ranked[:limit])
            assert listed + number(answer, "otherSelf") == api.total(answer) == sum(stacks.values())
    assert api.table(client, selection, view={"foldRecursion": True}) == expected
    ending = {s: value for s, value in stacks.items() if s[-1:] == ("a.f",)}
    assert api.table(client, selection, view={"inverted": True, "zoom": ["a.f"]}) == table_of(
        ending
    )


def check_calls(client, selection, stacks, function):
    holding = [(s, s.index(function), value) for s, value in stacks.items() if function in s]
    for max_nodes in 2, ALL:
        fields = {"selection": selection, "function": function, "maxNodes": max_nodes}
        answer = api.call(client, "GetCalls", **fields)
        callers = add_up((s[at::-1], value) for s, at, value in holding)
        check_graph(api.nodes(answer["callers"]), callers, max_nodes)
        callees = add_up((s[at:], value) for s, at, value in holding)
        check_graph(api.nodes(answer["callees"]), callees, max_nodes)
    lines = api.call(client, "ListLines", selection=selection, function=function)
    for found in answer["function"], lines["function"], lines.get("lines", [{}])[0]:
        cost = number(found, "self"), number(found, "total")
        assert cost == table_of(stacks).get(function, (0, 0))

    for most in 3, ALL:
        answer = api.call(client, "GetCallGraph", selection=selection, maxFunctions=most)
        shown = api.functions(answer)
        assert shown.items() <= table_of(stacks).items()
        assert len(shown) == min(most, len(table_of(stacks)))

        def calls(stack, shown=shown):
            places = [i for i, name in enumerate(stack) if name in shown]
            return {(stack[i], stack[k], k > i + 1) for i, k in zip(places, places[1:])}  # noqa: B905

        def key(edge, names=list(shown)):  # noqa: B006, B008
            ends = names[edge.get("caller", 0)], names[edge.get("callee", 0)]
            return *ends, edge.get("indirect", False)

        found = add_up((key(edge), number(edge, "total")) for edge in answer.get("calls", []))
        assert found == add_up((c, value) for s, value in stacks.items() for c in calls(s))


def check_exports(client, selection, rows):
    stacks = stacks_of(rows)
    whole = sum(stacks.values())
    assert pprof.read(api.export(client, selection, "PPROF")).stacks() == joined(stacks)
    under = {s: value for s, value in stacks.items() if s[:1] == ("a.f",)}
    for format, read in ("FOLDED", api.read_folded), ("PPROF", lambda d: pprof.read(d).stacks()):
        assert read(api.export(client, selection, format)) == joined(stacks)
        turned = api.export(client, selection, format, view={"inverted": True})
        assert read(turned) == joined(stacks_of(rows, inverted=True))
        assert read(api.export(client, selection, format, view={"zoom": ["a.f"]})) == joined(under)
        assert sum(read(api.export(client, selection, format, maxNodes=3)).values()) == whole
    assert sum(pprof.read(api.export(client, selection, "PGO")).stacks().values()) == whole
    if min(stacks.values(), default=0) >= 0:
        document = json.loads(api.export(client, selection, "SPEEDSCOPE"))
        assert api.read_speedscope(document) == joined(stacks)
    image = ElementTree.fromstring(api.export(client, selection, "SVG", maxNodes=5))
    assert image.find(".//{*}title").text.endswith(f"({whole})")


def check_series(client, selection, rows, function, rng):
    step = rng.choice([7 * MINUTE, HOUR, DAY])
    for limit, label, only in (1, "pod", ""), (9, "route", function):
        fields = {"stepNs": step, "groupBy": [label], "limit": limit, "function": only}
        answer = api.call(client, "GetSeries", selection=selection, align=step == DAY, **fields)
        counted = [row for row in rows if not only or only in row.stack]
        start = number(answer, "startNs")
        assert start == selection["fromNs"] - (selection["fromNs"] % DAY if step == DAY else 0)

        def steps(rows, start=start):
            return add_up(((row.time_ns - start) // step, row.value) for row in rows)

        for series in answer.get("series", []):
            value = series["labels"][0]["value"] if "labels" in series else None
            own = [row for row in counted if row.labels.get(label) == value]
            assert add_up(enumerate(numbers(series, "values"))) == steps(own)
            assert number(series, "total") == sum(row.value for row in own)
            ending = [row for row in own if row.stack[-1:] == (only,)]
            assert add_up(enumerate(numbers(series, "selfValues"))) == steps(ending)
        every = answer.get("series", []) + [answer.get("other", {})]
        assert add_up(p for s in every for p in enumerate(numbers(s, "values"))) == steps(counted)
        assert api.total(answer) == sum(row.value for row in counted)


def check_label_values(client, selection, rows):
    answer = api.call(client, "ListLabelValues", selection=selection, name="route")
    found = add_up((v.get("value"), number(v, "total")) for v in answer.get("values", []))
    expected = add_up((row.labels.get("route"), row.value) for row in rows)
    assert found == (expected if set(expected) - {None} else {})
    assert api.total(answer) == sum(expected.values())


def check_fleet(client, selection, stacks):
    answer = api.call(client, "SearchFunctions", selection=selection, expression=r"^b\.")
    found = {name: cost for name, cost in table_of(stacks).items() if name.startswith("b.")}
    listed = api.functions(answer.get("services", [{}])[0])
    assert {name: cost for name, cost in listed.items() if any(cost)} == found
    assert number(answer, "matched") == sum(v for s, v in stacks.items() if {"b.f", "b.h"} & set(s))
    assert api.total(answer) == sum(stacks.values())
    assert api.total(api.call(client, "ListServices", selection=selection)) == api.total(answer)


def check_diff(client, sides):
    (base, base_rows), (head, head_rows) = sides
    for max_nodes, inverted in (1, False), (9, True), (ALL, False), (ALL, True):
        fields = {"baseline": base, "head": head, "maxNodes": max_nodes, "limit": ALL}
        answer = api.call(client, "Diff", view={"inverted": inverted}, **fields)
        before = api.nodes(answer["graph"], "baseSelf", "baseTotal")
        check_graph(before, stacks_of(base_rows, inverted), max_nodes)
        check_graph(api.nodes(answer["graph"]), stacks_of(head_rows, inverted), max_nodes)
    changes = answer.get("functions", [])
    for side, rows in ("base", base_rows), ("head", head_rows):
        costs = {c["name"]: (number(c, f"{side}Self"), number(c, f"{side}Total")) for c in changes}
        assert {name: c for name, c in costs.items() if any(c)} == table_of(stacks_of(rows))
    sizes = [abs(float(number(c, "headSelf") - number(c, "baseSelf"))) for c in changes]
    assert sizes == [abs(c.get("selfChange", 0)) for c in changes] == sorted(sizes, reverse=True)


def check_views(client, selection, rows, rng):
    check_flame_graphs(client, selection, rows, rng)
    check_tables(client, selection, stacks_of(rows))
    check_calls(client, selection, stacks_of(rows), rng.choice(NAMES))
    check_exports(client, selection, rows)
    check_label_values(client, selection, rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_stored_profiles_before_and_after_compaction(shared_serve, seed):
    client, rng = shared_serve.client, random.Random(seed)
    rows = fill(client, seed)
    for _ in range(2):
        sides = []
        for _ in range(2):
            selection = invent_selection(rng, seed)
            chosen = select(rows, selection)
            check_views(client, selection, chosen, rng)
            check_series(client, selection, chosen, rng.choice(NAMES), rng)
            check_fleet(client, selection, stacks_of(chosen))
            sides.append((selection, chosen))
        check_diff(client, sides)
        shared_serve.settle()


@pytest.mark.parametrize("seed", SEEDS)
def test_files(shared_serve, seed):
    rng, sides = random.Random(seed), []
    for _ in range(2):
        samples = [sample for _ in range(8) for sample in invent_samples(rng, seed)]
        selection = invent_selection(rng, seed) | {"service": ""}
        chosen = select(rows_of(samples, selection["fromNs"], {}), selection)
        selection |= api.inline(pprof.write(samples))
        check_views(shared_serve.client, selection, chosen, rng)
        sides.append((selection, chosen))
    check_diff(shared_serve.client, sides)


@pytest.mark.parametrize("aggregation", ["MEAN", "PEAK", "LAST"])
def test_snapshots_agree_although_a_mean_is_rounded(shared_serve, aggregation):
    client, rng = shared_serve.client, random.Random(aggregation)
    for minute in range(7):
        for pod in "xyz":
            heap = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes")}
            time_ns = START + minute * MINUTE + rng.randrange(MINUTE)
            data = pprof.write(invent_samples(rng, 0), time_ns=time_ns, duration_ns=0, **heap)
            client.push(data, aggregation, {"pod": pod}, name="memory").check()
    selection = {"service": aggregation, "fromNs": START, "toNs": START + 7 * MINUTE}
    selection["aggregation"] = f"AGGREGATION_{aggregation}"

    graph = api.call(client, "GetFlameGraph", selection=selection)["graph"]
    stacks = add_up((path, own) for path, (own, _) in api.nodes(graph).items())
    whole = sum(stacks.values())
    assert whole > 0
    check_flame_graphs(client, selection, [Row(0, {}, *pair) for pair in stacks.items()], rng)
    check_tables(client, selection, stacks)
    assert api.read_folded(api.export(client, selection, "FOLDED")) == joined(stacks)
    assert pprof.read(api.export(client, selection, "PPROF")).stacks() == joined(stacks)
    series = api.call(client, "GetSeries", selection=selection, stepNs=7 * MINUTE)
    assert numbers(series["series"][0], "values") == [whole] == [api.total(series)]
    by_pod = api.call(client, "ListLabelValues", selection=selection, name="pod")
    assert sum(number(value, "total") for value in by_pod["values"]) == whole == api.total(by_pod)
    assert api.total(api.call(client, "ListServices", selection=selection)) == whole
