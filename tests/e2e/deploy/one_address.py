"""What every deployment owes its clients at its one address."""

import base64

from harness import otlp, pprof, querier, wire
from harness.client import QUERIER, time_range

OFF_CPU = "off_cpu:off_cpu:nanoseconds::"
# For the agent. Python's frames take reading another user's memory, and a sleep takes --off-cpu.
PYTHON_WORKER = """
import time
def add_up(): return sum(n * n for n in range(200_000))
def rest(): time.sleep(0.2)
while True: add_up(), rest()
"""


def grpc_call(client, path, body):
    metadata = [("x-scope-orgid", client.tenant)] if client.tenant else []
    metadata += [("authorization", f"Bearer {client.token}")] if client.token else []
    with otlp.channel(client.read_address) as channel:
        return channel.unary_unary(path)(body, metadata=metadata, timeout=120)


def push_every_way(client, name):
    """By Connect, /ingest, OTLP/HTTP and OTLP/gRPC. Gives the stacks of the service "app"."""

    def export(stack, value):
        return otlp.export([otlp.Profile("app", {stack: value})])

    client.push({f"{name};connect": 3}).check()
    client.ingest(f"{name};folded 5\n".encode(), "app.cpu").check()
    otlp.post(client, export(f"{name};otlp_http", 7)).check()
    grpc_call(client, otlp.GRPC_PATH, export(f"{name};otlp_grpc", 11))
    values = {"connect": 3, "folded": 5 * 10**7, "otlp_http": 7, "otlp_grpc": 11}
    return {f"{name};{leaf}": value for leaf, value in values.items()}


def read_both_ways(client, service="app"):
    """A service's stacks, which a flame graph by Connect and a tree by gRPC must agree on."""
    selector, span = f'{{service_name="{service}"}}', time_range()
    request = wire.message({1: pprof.CPU, 2: selector, 3: span["start"], 4: span["end"], 6: 2})
    reply = wire.parse(grpc_call(client, QUERIER + "SelectMergeStacktraces", request))
    stacks = client.stacks(selector)
    assert querier.tree_stacks(base64.b64encode(wire.last(reply, 2, b""))) == stacks
    return stacks


def has_function(client, selector, name):
    return any(stack.endswith(name) for stack in client.stacks(selector))


def has_frame(client, selector, name, type=pprof.CPU):
    return any(name in stack.split(";") for stack in client.stacks(selector, type))
