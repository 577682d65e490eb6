"""The answers of Pyroscope's read API as plain values."""

import base64
import io

from harness.client import flame_stacks


def pairs(labels):
    return {pair["name"]: pair.get("value", "") for pair in labels}


def tree_stacks(encoded):
    """PROFILE_FORMAT_TREE, in base64, as {stack: self value}."""
    data = io.BytesIO(base64.b64decode(encoded))
    stacks = {}

    def number():
        value = shift = 0
        while (byte := data.read(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    pending = [()] if encoded else []
    while pending:
        path = (*pending.pop(), data.read(number()).decode())
        if own := number():
            stacks[";".join(path[1:])] = own
        pending += [path] * number()
    assert not data.read()
    return stacks


def named_levels(graph, width=4):
    """Each level's nodes, with the name in the place of its index."""
    levels = []
    for level in graph["levels"]:
        values = [int(v) for v in (level["values"] if isinstance(level, dict) else level)]
        nodes = zip(*[iter(values)] * width, strict=True)
        levels.append([(*node[:-1], graph["names"][node[-1]]) for node in nodes])
    return levels


def diff_stacks(graph):
    """The left and the right side of a diff, each as {stack: self value}."""

    def side(offset):
        levels = [
            [v for n in level if n[offset + 1] for v in (*n[offset : offset + 3], n[6])]
            for level in indexed
        ]
        return flame_stacks({"names": graph["names"], "levels": [{"values": v} for v in levels]})

    indexed = [
        [[*node[:6], graph["names"].index(node[6])] for node in level]
        for level in named_levels(graph, 7)
    ]
    for level in indexed:
        for offset in (0, 3):
            for node, following in zip(level, level[1:], strict=False):
                if not node[offset + 1]:
                    following[offset] += node[offset]
    return side(0), side(3)


def series_points(answer, origin=0):
    """SelectSeries as [(labels, {milliseconds after origin: value})]."""
    return [
        (
            pairs(series.get("labels", [])),
            {int(p["timestamp"]) - origin: p.get("value", 0) for p in series["points"]},
        )
        for series in answer.get("series", [])
    ]


def pprof_samples(profile):
    """A pprof message in JSON as {locations: value}. Locations are leaf first, and each is its
    lines, innermost first, as (function, file, line, start line)."""
    strings = profile.get("stringTable", [])

    def text(message, field):
        return strings[int(message.get(field, 0))]

    functions = {f["id"]: f for f in profile.get("function", [])}

    def line(entry):
        function = functions[entry["functionId"]]
        numbers = int(entry.get("line", 0)), int(function.get("startLine", 0))
        return text(function, "name"), text(function, "filename"), *numbers

    places = {p["id"]: tuple(map(line, p.get("line", []))) for p in profile.get("location", [])}
    samples = {}
    for sample in profile.get("sample", []):
        stack = tuple(places[i] for i in sample.get("locationId", []))
        samples[stack] = samples.get(stack, 0) + int(sample["value"][0])
    return samples
