"""flarestack.v1.QueryService in JSON, with its 64-bit integers as integers."""

import base64
from collections import Counter

SERVICE = "/flarestack.v1.QueryService/"
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
ALL = 1 << 20


def response(client, method, **fields):
    return client.rpc(SERVICE + method, fields)


def call(client, method, **fields):
    return response(client, method, **fields).check().json()


def refusal(client, method, status=400, **fields):
    """The message of a call that must fail."""
    reply = response(client, method, **fields)
    assert reply.status == status, reply.text
    return reply.json()["message"]


def inline(data):
    """The part of a selection that brings a file."""
    return {"file": base64.b64encode(data).decode()}


def number(message, key):
    return int(message.get(key, 0))


def numbers(message, key):
    return [int(value) for value in message.get(key, [])]


def total(answer):
    return number(answer["summary"], "total")


def functions(answer):
    """{name: (self, total)}, in the answer's order."""
    rows = answer.get("functions", [])
    return {row["name"]: (number(row, "self"), number(row, "total")) for row in rows}


def table(client, selection, **fields):
    return functions(call(client, "ListFunctions", selection=selection, limit=ALL, **fields))


def nodes(graph, self_key="self", total_key="total"):
    """{path: (self, total)} in the graph's order. The root's path is (), and `other` is None."""
    found, path = {}, []
    columns = graph["name"], graph["depth"], numbers(graph, self_key), numbers(graph, total_key)
    for name, depth, own, whole in zip(*columns, strict=True):
        if depth:
            assert depth <= len(path) + 1
            path[depth - 1 :] = [None if name == graph.get("other") else graph["names"][name]]
        assert tuple(path) not in found
        found[tuple(path)] = own, whole
    return found


def stacks(graph):
    """{"root;...;leaf": self} of a whole graph, without zeros."""
    return {";".join(path): own for path, (own, _) in nodes(graph).items() if own}


def flames(client, selection, **fields):
    return stacks(call(client, "GetFlameGraph", selection=selection, **fields)["graph"])


def export(client, selection, format, **fields):
    answer = call(client, "Export", selection=selection, format=f"FORMAT_{format}", **fields)
    return base64.b64decode(answer.get("data", ""))


def read_folded(data):
    sums = Counter()
    for line in data.decode().splitlines():
        stack, value = line.rsplit(" ", 1)
        sums["" if stack == "[no stack]" else stack] += int(value)
    return dict(sums)


def read_speedscope(document):
    names = [frame["name"] for frame in document["shared"]["frames"]]
    (profile,) = document["profiles"]
    assert profile["endValue"] == sum(profile["weights"])
    paths = (";".join(names[i] for i in sample if i) for sample in profile["samples"])
    return dict(zip(paths, profile["weights"], strict=True))
