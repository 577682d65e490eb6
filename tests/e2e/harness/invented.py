"""Invented profiles that use every part of the stored format, shaped as stored.py reads them."""

import random
import struct
from dataclasses import dataclass, field

from harness import otlp, pprof, wire
from harness.client import PUSH, push_request
from harness.stored import Frame, Sample

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
COUNT = "process_cpu:samples:count:cpu:nanoseconds"
HEAP = [
    f"memory:{kind}:space:bytes"
    for kind in ("alloc_objects:count", "alloc_space:bytes", "inuse_objects:count")
] + [pprof.INUSE_SPACE]
ELF_VIRTUAL = 3

MAIN = Frame("main.main", "main.go", 12, 10)
SERVE = Frame("main.serve", "serve.go", 44, 40)
PARSE = Frame("main.parse", "parse.go", 7, 3, column=9, inlined=True)
SIZE = Frame("main.größe", "parse.go", 90, 88, system_name="main.groesse")
COLLECT = Frame("runtime.gc", "mgc.go", 1500)
GO_STACKS = [
    (MAIN,),
    (MAIN, SERVE),
    (MAIN, SERVE, PARSE),
    (MAIN, SERVE._replace(line=51), PARSE),
    (MAIN._replace(line=8), SERVE, PARSE._replace(inlined=False), SIZE),
    (MAIN, SERVE, SERVE, SERVE._replace(line=51), SIZE),
    (COLLECT,),
    (),
]


def native(name, address):
    where = {"binary": "/usr/lib/libkiln.so", "build_id": "c0ffee42", "kind": "native"}
    name = name or (ELF_VIRTUAL, address, where["build_id"], where["binary"])
    return Frame(name, address_kind=ELF_VIRTUAL, address=address, **where)


NATIVE_STACKS = [
    (native("_start", 0x1040), native("", 0x2F10)),
    (native("_start", 0x1040), native("", 0x2F10), native("fire", 0x1200)),
    (native("_start", 0x1044), native("", 0xFFFF_FFFF_8100_0000)),
]


@dataclass
class Profile:
    service: str
    labels: dict
    types: list
    time: int
    duration: int
    period: int
    samples: list
    source: str = ""


def shop(start, hours, seed):
    """Three pods of two versions. Each sends CPU and heap profiles every four minutes."""
    chance = random.Random(seed)
    for number, (pod, version) in enumerate([("a", "v1"), ("b", "v1"), ("c", "v2")]):
        labels = {"pod": pod, "version": version}
        for time in range(start + number * SECOND + 1, start + hours * HOUR, 4 * MINUTE):
            cpu, heap = [], []
            for frames in chance.sample(GO_STACKS, 6):
                count = chance.randint(1, 40)
                tags = chance.choice([(), (("route", "/cart"),), (("items", (3, "count")),)])
                cpu.append(Sample(frames, (count, count * 10**7), tags if pod == "c" else ()))
                live = chance.randint(1, 9)
                heap.append(Sample(frames, (count, count * 48 + 1, live, live << 46)))
            head = "shop", labels
            yield Profile(*head, [COUNT, pprof.CPU], time, 10 * SECOND, 10**7, cpu, f"run-{pod}")
            yield Profile(*head, HEAP, time, 0, 524288, heap, f"run-{pod}")


def favourites(chance, frames):
    """Some of them, the first ones most often: enough is shared for the stacks to be ranked."""
    return [frame for i, frame in enumerate(frames) if chance.random() < 8 / (i + 1)]


def mill(start):
    """CPU and heap profiles that are ranked, each kind in its own order. Every other CPU profile
    repeats some stacks."""
    chance = random.Random(1)
    steps = [Frame(f"main.step{i // 3}", "mill.go", 20 + i, 20) for i in range(90)]
    for number in range(40):
        cpu, heap = [], []
        for step in favourites(chance, steps):
            count = chance.randint(1, 9)
            cpu.append(Sample((MAIN, step), (count, count * 10**7)))
        cpu += [s._replace(labels=(("route", "/"),)) for s in cpu[: number % 2 * 3]]
        for step in favourites(chance, steps[::-1]):
            count, live = chance.randint(1, 40), chance.randint(1, 9)
            heap.append(Sample((MAIN, step), (count, count * 48 + 1, live, live * 64)))
        head, time = ("mill", {"pod": "m"}), start + number * 2 * MINUTE + 7
        yield Profile(*head, [COUNT, pprof.CPU], time, SECOND, 10**7, cpu, "run-m")
        yield Profile(*head, HEAP, time, 0, 524288, heap, "run-m")


def forge(start):
    """Native code that is ranked, whose samples have spans, times, threads and CPUs."""
    chance = random.Random(2)
    blows = [native(f"blow{i // 2}", 0x3000 + 16 * i) for i in range(90)]
    for number in range(12):
        time = start + number * MINUTE + 1
        samples = [
            Sample(
                (NATIVE_STACKS[0][0], blow),
                (chance.randint(1, 9) * 100,),
                link=bytes(range(1, 17)) + bytes([i % 3] * 8) if i % 3 else b"",
                time=time + chance.randrange(3 * SECOND),
                thread=80 + i % 4,
                cpu=i % 2,
            )
            for i, blow in enumerate(favourites(chance, blows))
        ]
        yield Profile("forge", {"host": "h2"}, [pprof.CPU], time, 3 * SECOND, 100, samples, "80")


def kiln(start):
    """Native code, partly without names, whose samples have spans, times, threads and CPUs."""
    first, second, third = NATIVE_STACKS
    for number in range(3):
        time = start + number * 40 * MINUTE + 1
        link = bytes(range(1, 17)) + bytes([number + 1] * 8)
        samples = [
            Sample(first, (500,), link=link, time=time + SECOND, thread=71, cpu=0),
            Sample(first, (60,), time=time - 5, thread=72),
            Sample(second, (7000,), (("thread.name", "oven"),), link, cpu=3),
            Sample(third, (-4,)),
        ]
        yield Profile("kiln", {"host": "h1"}, [pprof.CPU], time, SECOND, 100, samples, "70")


@dataclass
class Table:
    """Numbers what it is given, from 1."""

    items: dict = field(default_factory=lambda: {b"": 0})

    def __call__(self, item):
        item = wire.message(item) if isinstance(item, dict) else item.encode()
        return self.items.setdefault(item, len(self.items))

    def with_ids(self):
        return [wire.field(1, number) + item for item, number in self.items.items() if number]


def locations(frames):
    """Leaf first. Each is its inlined frames, innermost first, and then their caller."""
    inner = []
    for frame in reversed(frames):
        inner.append(frame)
        if not frame.inlined:
            yield inner
            inner = []


def as_pprof(p):
    string, function, location = Table(), Table(), Table()

    def line(f):
        named = {2: string(f.name), 3: string(f.system_name), 4: string(f.file), 5: f.start_line}
        return wire.message({1: function(named), 2: f.line, 3: f.column})

    def label(name, value):
        held = {2: string(value)} if isinstance(value, str) else {3: value[0], 4: string(value[1])}
        return wire.message({1: string(name)} | held)

    def sample(s):
        ids = [location({4: [line(f) for f in frames]}) for frames in locations(s.frames)]
        labels = [label(*pair) for pair in s.labels]
        return wire.message({1: wire.packed(ids), 2: wire.packed(s.values), 3: labels})

    def value_type(words):
        return wire.message({1: string(words[0]), 2: string(words[1])})

    types = [type_id.split(":") for type_id in p.types]
    fields = {1: [value_type(t[1:3]) for t in types], 2: [sample(s) for s in p.samples]}
    fields |= {4: location.with_ids(), 5: function.with_ids(), 9: p.time, 10: p.duration}
    fields |= {11: value_type(types[0][3:]), 12: p.period}
    return wire.message(fields | {6: list(string.items)})


def as_otlp(p):
    mapping, location, function, link, string, attribute, stack = tables = [
        Table() for _ in "1234567"
    ]

    def any_value(value):
        return wire.field(3 if isinstance(value, int) else 1, value)

    def attributes(pairs):
        known = [(name, value) for name, value in pairs if value is not None]
        return wire.packed(attribute({1: string(name), 2: any_value(v)}) for name, v in known)

    def frame(f):
        build_id = attributes([("process.executable.build_id.gnu", f.build_id)])
        lines = [wire.field(1, function({1: string(f.name)}))] if isinstance(f.name, str) else []
        kinds = [("profile.frame.type", f.kind), ("flarestack.address.kind", "elf_virtual")]
        binary = mapping({4: string(f.binary), 5: build_id})
        return location({1: binary, 2: f.address, 3: lines, 4: attributes(kinds)})

    def sample(s):
        pairs = [*s.labels, ("thread.id", s.thread), ("cpu.logical_number", s.cpu)]
        fields = {1: stack({1: wire.packed(map(frame, reversed(s.frames)))}), 2: attributes(pairs)}
        fields[3] = link({1: s.link[:16], 2: s.link[16:]}) if s.link else None
        return wire.message(
            fields | {4: wire.packed(s.values), 5: s.time and struct.pack("<Q", s.time)}
        )

    unit = wire.message({1: string("cpu"), 2: string("nanoseconds")})
    body = wire.message({1: unit, 2: [sample(s) for s in p.samples]})
    body += (
        b"\x19" + struct.pack("<Q", p.time) + wire.message({4: p.duration, 5: unit, 6: p.period})
    )
    about = {"service.name": p.service, "process.pid": int(p.source)} | p.labels
    resource = [wire.message({1: name, 2: any_value(value)}) for name, value in about.items()]
    profiles = wire.message({1: wire.field(1, resource), 2: wire.field(2, body)})
    dictionary = {number: list(table.items) for number, table in enumerate(tables, 1)}
    return wire.message({1: profiles, 2: wire.message(dictionary)})


def send(client, profiles):
    """Those of pods go as pprof, in one request, and those of hosts as OTLP."""
    pushes = []
    for p in profiles:
        if "pod" in p.labels:
            labels = {"__name__": p.types[0].split(":")[0], "service_name": p.service}
            labels |= {"__session_id__": p.source} | p.labels
            pushes.append(push_request(as_pprof(p), labels))
        else:
            otlp.post(client, as_otlp(p)).check()
    if pushes:
        client.rpc(PUSH, b"".join(pushes), write=True).check()
