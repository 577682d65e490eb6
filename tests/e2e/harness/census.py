"""Every kind of thing that is stored, by name: as the code and the manual list them, and as an
archive of tests/fixtures holds them."""

import contextlib
import re
import sqlite3
import struct
import tarfile

from harness import protos, stored, wire
from harness.tools import ROOT

STATE = "flarestack.metastore.v1."
SIGNATURES = {b"FLARESYM": "address table", b"FSBACKUP": "backup", b"FSRECORD": "record file"}
RAFT_COMMAND = 1


def source(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def choices(message):
    """{number: name} of a message's oneof."""
    fields = protos.declared().messages[STATE + message].values()
    return {field.number: field.name for field in fields if field.in_oneof}


def key_patterns():
    manual = source("docs/storage-format.md", "docs/metastore.md")
    tables = re.findall(r"^\| Key \| Holds \|\n(.*?)\n\n", manual, re.MULTILINE | re.DOTALL)
    return set(re.findall(r"^\| `(\S+)`", "\n".join(tables), re.MULTILINE))


def enum_values(name):
    body = re.search(rf"enum {name} \{{(.*?)\}}", source("common/*/*.h"), re.DOTALL)[1]
    return range(len(re.findall(r"^    [A-Z]", body, re.MULTILINE)))


def documented_streams():
    for section in source("docs/storage-format.md").split("\n### ")[1:]:
        if "\n| Stream |" in section:
            for number in re.findall(r"^\| (\d+)", section, re.MULTILINE):
                yield f"{section.splitlines()[0]} {number}"


def in_the_code():
    """{sort: its kinds}."""
    services = source("services/*/*.[ch]", "services/*/*/*.[ch]", "common/service/*.[ch]")
    sum_flags = re.findall(r"\bSUM_(?!KNOWN)\w+ = (\d+)", source("common/block/directory.c"))
    return {
        "stream": list(documented_streams()),
        "codec": enum_values("codec"),
        "type kind": enum_values("type_kind"),
        "address kind": enum_values("address_kind"),
        "sum flag": sum_flags,
        "ranked": [*stored.Sample._fields, "a later group", "several columns"],
        "key": key_patterns(),
        "file": [*SIGNATURES.values(), "tokens", "spill"],
        "command": choices("Command").values(),
        "record file": choices("RecordFile").values(),
        "record": re.findall(r'(?:#define \w*KIND|[.>]kind =) "([a-z0-9-]+)"', services),
        "table": re.findall(r"CREATE TABLE (\w+)", source("services/metastore/state.c")),
    }


def in_ranked_rows(dataset):
    """Ranking sorts a row's samples anew, so all that goes with a sample is a kind of its own."""
    for row in dataset.rows:
        group = dataset.series[row.series].group
        if group in dataset.rankings:
            yield "a later group" if group else "the first group"
            yield "several columns" if len(row.types) > 1 else "one column"
            yield from (f"type kind {kind}" for _, kind in dataset.groups[group])
            yield from (name for s in row.samples for name, held in s._asdict().items() if held)


def in_object(data):
    for _, dataset in stored.read_object(data):
        yield "dataset version", dataset.pages[0][1][0].data[0]
        for heading, streams in dataset.pages:
            for number, stream in enumerate(streams):
                if stream.data:
                    yield from [("stream", f"{heading} {number}"), ("codec", stream.codec)]
        yield from (("type kind", kind) for group in dataset.groups for _, kind in group)
        yield from (("ranked", kind) for kind in in_ranked_rows(dataset))
        frames = {frame for row in dataset.rows for s in row.samples for frame in s.frames}
        yield from (("address kind", frame.address_kind) for frame in frames)
        for total in dataset.sums:
            yield from (("sum flag", 1 << i) for i in range(16) if total.flags >> i & 1)


def in_record_file(data):
    message = wire.parse(data[20:])
    yield from (("record file", choices("RecordFile")[number]) for number in list(message))
    yield from (("record", protos.text(wire.parse(record), 2)) for record in message[1])


def log_entries(data):
    """Of a closed segment of libraft: a version, then batches of headers and their entries."""
    at = 8
    while at < len(data):
        (count,) = struct.unpack_from("<Q", data, at + 8)
        heads = struct.iter_unpack("<QB3xI", data[at + 16 : at + 16 + 16 * count])
        at += 16 + 16 * count
        for _, kind, size in heads:
            if kind == RAFT_COMMAND:
                yield data[at + 8 : at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")]
            at += size + -size % 8


def in_log(data):
    names = choices("Command")
    for command in map(wire.parse, log_entries(data)):
        [number] = names.keys() & command.keys()
        yield "command", names[number]
        if names[number] == "put_record":
            yield "record", protos.text(wire.parse(wire.parse(command[number][0])[1][0]), 2)


def in_snapshot(data):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(data[:-8])
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if db.execute(f"SELECT 1 FROM {name}").fetchone():
                yield "table", name


def in_file(name, data, patterns):
    key = name.partition("/bucket/")[2]
    yield from (("key", p) for p in patterns if re.fullmatch(re.sub("<.*?>", "[^/]+", p), key))
    if data[:8] in SIGNATURES:
        yield "file", SIGNATURES[data[:8]]
    if data.endswith(b"FLARESTK"):
        yield from in_object(data)
    elif "/records/" in key:
        yield from in_record_file(data)
    elif re.search(r"/\d{16}-\d{16}$", name):
        yield from in_log(data)
    elif re.search(r"/snapshot-[\d-]+$", name):
        yield from in_snapshot(data)
    elif name.endswith(("tokens.yaml", ".otlp")):
        yield "file", "spill" if name.endswith(".otlp") else "tokens"


def in_archive(path):
    """A set of "sort: kind"."""
    patterns = key_patterns()
    with tarfile.open(path) as archive:
        files = [(m.name, archive.extractfile(m).read()) for m in archive if m.isfile()]
    return {f"{sort}: {kind}" for file in files for sort, kind in in_file(*file, patterns)}
