"""A made-up service whose releases can be sent, and flarestack.v1.RegressionService."""

import json
import math
import random
import time

from harness import pprof, wire
from harness.client import PUSH

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
SAMPLE_NS = 10**7
SERVICE = "/flarestack.v1.RegressionService/"

SEARCH = "main;serve;search"
CART = "main;serve;cart"
PARSE = f"{SEARCH};query;parse"
# Samples in one profile.
SHOP = {
    PARSE: 500,
    f"{SEARCH};query": 200,
    f"{SEARCH};rank": 1200,
    f"{SEARCH};render;escape": 600,
    f"{CART};price": 900,
    f"{CART};store": 700,
    f"{CART};render;escape": 400,
    "main;serve;log": 200,
    "gc;mark": 300,
}


def scaled(costs, factor, prefix=""):
    return {s: cost * (factor if s.startswith(prefix) else 1) for s, cost in costs.items()}


SLOWER = scaled(SHOP, 1.5, PARSE)  # 5% of the whole.


def ago(span):
    return (time.time_ns() - span) // SECOND * SECOND


def profile(costs, at, step, draw, kind="cpu"):
    counts = {
        stack: max(round(draw.gauss(mean, math.sqrt(mean + (mean / 100) ** 2))), 0)
        for stack, mean in costs.items()
    }
    options = {"time_ns": at, "duration_ns": step, "compress": False}
    if kind == "cpu":
        return pprof.write({s: n * SAMPLE_NS for s, n in counts.items()}, **options)
    memory = {"types": [("alloc_space", "bytes")], "period_type": ("space", "bytes")}
    return pprof.write({s: n << 19 for s, n in counts.items()}, **memory, **options)


def send(client, service, costs, start, *, count=12, step=MINUTE, pods=3, kind="cpu", **labels):
    """`costs` is {stack: mean samples}, or a function of the pod and the step that gives it."""
    draw = random.Random(f"{service} {sorted(labels.items())} {kind} {count}")
    name = "process_cpu" if kind == "cpu" else "memory"
    series = []
    for pod in range(pods):
        own = {"__name__": name, "service_name": service, "__delta__": "false"} | labels
        own["pod"] = f"{labels.get('version', 'pod')}-{pod}"
        samples = [
            profile(costs(pod, i) if callable(costs) else costs, start + i * step, step, draw, kind)
            for i in range(count)
        ]
        pairs = [wire.message({1: key, 2: value}) for key, value in own.items()]
        series.append(wire.message({1: pairs, 2: [wire.message({1: s}) for s in samples]}))
    client.rpc(PUSH, wire.message({1: series}), write=True).check()


def release(client, service, before, after, start=None, **options):
    """Twelve minutes of version 1, then twelve of version 2. Returns when that began."""
    start = start or ago(30 * MINUTE)
    send(client, service, before, start, version="1", **options)
    send(client, service, after, start + 12 * MINUTE, version="2", **options)
    return start + 12 * MINUTE


def call(client, method, **fields):
    return client.rpc(SERVICE + method, fields).check().json()


def report(deployment, service, *flags):
    return json.loads(
        deployment.cli("regressions", "--service", service, "--output", "json", *flags).stdout
    )


def functions(answer):
    return [finding["function"] for finding in answer["regressions"]]


def notes(answer):
    comparisons = answer.get("comparisons", [])
    return " ".join([*answer["notes"], *(note for c in comparisons for note in c["notes"])])
