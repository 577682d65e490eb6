"""A small pprof writer and reader. A stack is function names, root first, joined by ";"."""

import gzip
import time
from collections import Counter
from dataclasses import dataclass, field

from harness import wire

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
INUSE_SPACE = "memory:inuse_space:bytes:space:bytes"


@dataclass
class Sample:
    stack: str
    values: list[int]
    labels: dict[str, str | int] = field(default_factory=dict)


@dataclass
class Profile:
    types: list[tuple[str, str]]
    samples: list[Sample]
    period_type: tuple[str, str]
    period: int
    time_ns: int
    duration_ns: int

    def stacks(self, column=0):
        sums = Counter()
        for sample in self.samples:
            sums[sample.stack] += sample.values[column]
        return {stack: value for stack, value in sums.items() if value}


def write(
    samples,
    *,
    types=(("cpu", "nanoseconds"),),
    period_type=("cpu", "nanoseconds"),
    period=10_000_000,
    time_ns=None,
    duration_ns=10**10,
    compress=True,
):
    """`samples` is {stack: value}, {stack: [values]} or a list of Sample. The time is now."""
    if isinstance(samples, dict):
        samples = [Sample(s, v if isinstance(v, list) else [v]) for s, v in samples.items()]
    strings = {"": 0}
    functions = {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def value_type(pair):
        return wire.message({1: string(pair[0]), 2: string(pair[1])})

    def label(key, value):
        stored = {3: value} if isinstance(value, int) else {2: string(value)}
        return wire.message({1: string(key)} | stored)

    def sample(s):
        names = s.stack.split(";") if s.stack else []
        ids = [functions.setdefault(name, len(functions) + 1) for name in reversed(names)]
        labels = [label(*pair) for pair in s.labels.items()]
        return wire.message({1: wire.packed(ids), 2: wire.packed(s.values), 3: labels})

    fields = {1: [value_type(pair) for pair in types], 2: [sample(s) for s in samples]}
    fields[4] = [wire.message({1: i, 4: wire.message({1: i, 2: 1})}) for i in functions.values()]
    fields[5] = [wire.message({1: i, 2: string(name)}) for name, i in functions.items()]
    fields[9] = time.time_ns() if time_ns is None else time_ns
    fields[10] = duration_ns
    fields[11] = value_type(period_type) if period_type else None
    fields[12] = period
    fields[6] = list(strings)
    data = wire.message(fields)
    return gzip.compress(data, mtime=0) if compress else data


def read(data):
    """Takes gzipped or plain bytes. A location with no lines is named by its address."""
    top = wire.parse(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    strings = [s.decode(errors="replace") for s in top[6]] or [""]

    def text(fields, number):
        return strings[wire.last(fields, number)]

    def value_type(encoded):
        fields = wire.parse(encoded)
        return text(fields, 1), text(fields, 2)

    names = {wire.last(f, 1): text(f, 2) for f in map(wire.parse, top[5])}
    frames = {
        wire.last(location, 1): [names[wire.last(wire.parse(line), 1)] for line in location[4]]
        or [hex(wire.last(location, 3) % 2**64)]
        for location in map(wire.parse, top[4])
    }

    def sample(fields):
        leaf_first = [name for i in wire.integers(fields[1]) for name in frames[i]]
        labels = {text(f, 1): text(f, 2) or wire.last(f, 3) for f in map(wire.parse, fields[3])}
        return Sample(";".join(reversed(leaf_first)), wire.integers(fields[2]), labels)

    return Profile(
        types=[value_type(t) for t in top[1]],
        samples=[sample(wire.parse(s)) for s in top[2]],
        period_type=value_type(wire.last(top, 11, b"")),
        period=wire.last(top, 12),
        time_ns=wire.last(top, 9),
        duration_ns=wire.last(top, 10),
    )
