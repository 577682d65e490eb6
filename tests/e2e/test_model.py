"""Random pushes, retries, late data, deletions, compactions and restarts, held to a naive model.

MODEL_SEEDS="7 8 9" and MODEL_STEPS=500 choose other histories; `make soak-model` runs many."""

import os
import random
import time
from collections import Counter
from dataclasses import replace

import pytest

from harness import pprof
from harness.client import PUSH, push_request
from harness.deployments import Cluster, Serve
from harness.model import DAY, HOUR, MINUTE, MS, SECOND, Model, Profile, Selection
from harness.queries import ADMIN, ask, graph_stacks, series_cells, series_steps

SEEDS = [int(seed) for seed in os.environ.get("MODEL_SEEDS", "1 2").split()]
STEPS = int(os.environ.get("MODEL_STEPS", "60"))

SERVICES = ["shop", "cart", "mail"]
FUNCTIONS = ["main", "net/http.serve", "db.query", "db.scan", "gc", "other", "größe"]
SERIES_MATCHERS = [
    ("service_name", "=", "shop"),
    ("service_name", "!=", "shop"),
    ("service_name", "=~", "shop|cart"),
    ("version", "=", "v1"),
    ("version", "!=", "v1"),
    ("pod", "=", "p0"),
    ("pod", "=~", "p[12]"),
    ("pod", "!~", "p1"),
]
SAMPLE_MATCHERS = [("route", "=", "/a"), ("route", "!=", "/b"), ("route", "=", "")]
AGGREGATIONS = {pprof.CPU: ["SUM"], pprof.INUSE_SPACE: ["SUM", "MEAN", "MEAN", "PEAK", "LAST"]}


def assert_close(got, expected):
    """Equal, except that a mean is rounded: each value by less than one."""
    wrong = {
        key: (got.get(key, 0), float(expected.get(key, 0)))
        for key in got.keys() | expected.keys()
        if abs(got.get(key, 0) - expected.get(key, 0)) >= 1
    }
    assert not wrong, f"{len(wrong)} of {len(expected)} differ (got, expected): {wrong}"


class History:
    def __init__(self, deployment, seed):
        self.deployment = deployment
        self.random = random.Random(seed)
        self.models = {"one": Model(), "two": Model()}
        self.sent = []
        self.read = Counter()
        # Most profiles fall into the hours around one midnight, so that sums are worth keeping.
        self.midnight = (time.time_ns() // DAY - 3) * DAY

    def tenant(self):
        name = self.random.choices(list(self.models), [4, 1])[0]
        return self.deployment.client.as_tenant(name), self.models[name]

    def moment(self):
        r = self.random
        reach = r.choices([2 * HOUR, 2 * DAY], [9, 1])[0]
        grain = r.choice([HOUR, MINUTE, MINUTE, MS])
        return self.midnight + r.randrange(-reach, reach) // grain * grain

    def invent_sample(self, labelled):
        r = self.random
        depth = r.choices(range(6), [1, 8, 8, 4, 1, 1])[0]
        frames = r.choices(FUNCTIONS, [12, 6, 3, 3, 1, 1, 1], k=depth)
        route = r.choice(["", "/a", "/b"]) if labelled else ""
        value = r.randint(1, 9) * r.choice([1, 1000, 2**40])
        return pprof.Sample(";".join(frames), [value], {"route": route} if route else {})

    def invent_run(self):
        """Profiles of one process, at a cadence that sometimes skips."""
        r = self.random
        kind = r.choice(list(AGGREGATIONS))
        labels = {
            "service_name": r.choices(SERVICES, [6, 2, 1])[0],
            "version": r.choice(["v1", "v2"]),
            "pod": r.choice(["p0", "p1", "p2"]),
        }
        labelled = kind == pprof.CPU and labels["version"] == "v2"
        cadence = r.choice([15 * SECOND, MINUTE, 4 * MINUTE])
        stated = kind == pprof.CPU or labels["pod"] == "p2"
        time_ns = self.moment()
        for _ in range(r.randint(1, 14)):
            samples = [self.invent_sample(labelled) for _ in range(r.randint(1, 12))]
            yield Profile(kind, labels, time_ns, cadence if stated else 0, samples)
            time_ns += cadence * r.choice([1, 1, 1, 1, 2])

    def encode(self, profile):
        name, *parts = profile.type.split(":")
        data = pprof.write(
            profile.samples,
            types=[parts[:2]],
            period_type=parts[2:],
            time_ns=profile.time_ns,
            duration_ns=profile.duration_ns,
        )
        id = f"{self.random.getrandbits(128):032x}"
        return push_request(data, {"__name__": name} | profile.labels, id)

    def push(self):
        client, model = self.tenant()
        profiles = [p for _ in range(self.random.randint(1, 4)) for p in self.invent_run()]
        requests = [self.encode(profile) for profile in profiles]
        client.rpc(PUSH, b"".join(requests), write=True).check()
        model.profiles += profiles
        self.sent.append((client, requests))

    def retry(self):
        client, requests = self.random.choice(self.sent)
        some = self.random.sample(requests, self.random.randint(1, len(requests)))
        client.rpc(PUSH, b"".join(some), write=True).check()

    def delete(self):
        client, model = self.tenant()
        start = self.moment()
        matchers = [self.random.choice([*SERIES_MATCHERS, ("route", "=", "/a")])]
        length = self.random.choice([MINUTE, 10 * MINUTE, HOUR])
        deletion = Selection("", start, start + length, matchers)
        times = {"fromNs": str(deletion.from_ns), "toNs": str(deletion.to_ns)}
        client.rpc(ADMIN + "DeleteProfiles", {"selector": deletion.selector} | times).check()
        model.deletions.append(deletion)

    def compact(self):
        token = ""
        while True:
            answer = self.tenant()[0].rpc(ADMIN + "Settle", {"token": token}).check().json()
            if answer.get("done"):
                return
            token = answer["token"]

    def restart(self):
        self.deployment.restart()

    def invent_selection(self):
        r = self.random
        kind = r.choice(list(AGGREGATIONS))
        ends = sorted([self.moment(), self.moment()])
        if r.random() < 0.3:
            ends = [self.midnight - 2 * DAY, self.midnight + 3 * DAY]
        choices = SERIES_MATCHERS + (SAMPLE_MATCHERS if kind == pprof.CPU else [])
        selection = Selection(kind, ends[0], ends[1] + MS, r.sample(choices, r.choice([0, 1, 2])))
        if r.random() < 0.5:
            selection.to_ns = max(ends[1], ends[0] + MS)
        for name in ("focus", "ignore", "hide"):
            if r.random() < 0.15:
                setattr(selection, name, r.choice([r"^db\.", "gc|größe", "serve"]))
        return selection, r.choice(AGGREGATIONS[kind])

    def invent_groups(self):
        names = ["service_name", "version", "pod", "route"]
        return self.random.sample(names, self.random.choice([0, 0, 1, 2]))

    def ask(self, client, method, selection, aggregation, **fields):
        print(method, aggregation, selection, fields)
        answer = ask(client, method, selection, aggregation, **fields)
        self.read.update({key: int(value) for key, value in answer["stats"].items()})
        return answer

    def check_graph(self, client, model, selection, aggregation):
        roots = self.invent_groups()
        fields = {"view": {"rootLabels": roots}, "maxNodes": 1 << 20}
        answer = self.ask(client, "GetFlameGraph", selection, aggregation, **fields)
        expected = model.stacks(selection, aggregation, roots)
        assert_close(graph_stacks(answer["graph"]), expected)
        assert abs(int(answer["summary"].get("total", 0)) - sum(expected.values())) <= 0.5

    def check_series(self, client, model, selection, aggregation):
        r = self.random
        groups, function = self.invent_groups(), r.choice(["", "", "main", "db.query"])
        length = selection.to_ns - selection.from_ns
        step = next(
            s for s in (7 * MINUTE, HOUR, DAY) if length // s < r.choice([3, 12]) or s == DAY
        )
        fields = {"groupBy": groups, "function": function, "stepNs": str(step), "limit": 1000}
        fields["align"] = r.random() < 0.7
        answer = self.ask(client, "GetSeries", selection, aggregation, **fields)
        steps = series_steps(answer, selection)
        expected = model.series(selection, aggregation, steps, groups, function)
        assert_close(series_cells(answer, groups), expected)

    def check_search(self, client, model, selection, aggregation):
        answer = self.ask(client, "SearchFunctions", selection, "SUM", expression=r"^db\.")
        expected = Counter()
        for labels, frames, value in model.values(selection):
            if any(name.startswith("db.") for name in frames):
                expected[labels["service_name"]] += value
        assert {s["service"]: int(s["matched"]) for s in answer.get("services", [])} == expected

    def check_services(self, client, model, selection, aggregation):
        """Each service is shown as if it were selected alone."""
        answer = self.ask(client, "ListServices", selection, aggregation)
        got = {
            s["name"]: int(s.get("cost", {}).get("total", 0)) for s in answer.get("services", [])
        }
        expected = {}
        for name in SERVICES:
            alone = replace(selection, matchers=[*selection.matchers, ("service_name", "=", name)])
            expected[name] = sum(model.stacks(alone, aggregation).values())
        assert_close(got, expected)

    def check_pyroscope(self, client, model, selection, aggregation):
        """Its ranges are milliseconds, and include their end."""
        plain = Selection(selection.type, selection.from_ns, selection.to_ns, selection.matchers)
        print("Pyroscope", plain)
        span = {"start": plain.from_ns // MS, "end": plain.to_ns // MS - 1}
        assert client.stacks(plain.selector, plain.type, **span) == model.stacks(plain)
        exported = pprof.read(client.export(plain.selector, plain.type, **span))
        assert exported.stacks() == model.stacks(plain)

    def check_listing(self, client, model, selection, aggregation):
        """Until it is erased, a profile whose samples were deleted one by one is still listed."""
        matchers = [m for m in selection.matchers if m in SERIES_MATCHERS]
        plain = Selection(selection.type, selection.from_ns, selection.to_ns, matchers)
        name = self.random.choice(["service_name", "pod"])
        print("Listing", name, plain)
        span = {"start": plain.from_ns // MS, "end": plain.to_ns // MS - 1}
        got = client.label_values(
            name, plain.selector, f'{{__profile_type__="{plain.type}"}}', **span
        )
        lenient = Model()
        lenient.profiles = model.profiles
        lenient.deletions = [d for d in model.deletions if d.matchers[0] in SERIES_MATCHERS]
        assert set(model.label_values(plain, name)) <= set(got)
        assert set(got) <= set(lenient.label_values(plain, name))

    def check(self, count):
        checks = [self.check_graph, self.check_series] * 2
        checks += [self.check_search, self.check_services, self.check_pyroscope, self.check_listing]
        for _ in range(count):
            self.random.choice(checks)(*self.tenant(), *self.invent_selection())

    def run(self, steps):
        actions = {self.push: 12, self.retry: 4, self.delete: 2, self.compact: 2, self.restart: 1}
        self.push()
        for _ in range(steps):
            action = self.random.choices(list(actions), list(actions.values()))[0]
            print(action.__name__)
            action()
            self.check(3)
        self.compact()
        self.check(steps // 2)
        assert self.read["sums"] and self.read["profiles"], "one way of reading was never tried"


@pytest.mark.parametrize("seed", SEEDS)
def test_one_process_answers_as_the_model_does(launch, seed):
    cache = ["--query-cache-size", "256KiB"] if seed % 2 else []
    History(launch(Serve, "--retention", "0", "--multitenancy", *cache), seed).run(STEPS)


def test_a_cluster_answers_as_the_model_does(launch):
    flags = {"distributor": ["--multitenancy"], "query-frontend": ["--multitenancy"]}
    cluster = launch(Cluster, metastores=1, writers=2, backends=3, flags=flags)
    History(cluster, SEEDS[0] + 1000).run(STEPS // 2)
