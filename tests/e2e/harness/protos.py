"""What the files in proto/ declare, as the protobuf compiler reads them."""

import re
import subprocess
from functools import cache
from typing import NamedTuple

from harness import wire
from harness.tools import ROOT, require

SCALARS = """- double float int64 uint64 int32 fixed64 fixed32 bool string group message bytes
    uint32 enum sfixed32 sfixed64 sint32 sint64""".split()


class Field(NamedTuple):
    name: str
    number: int
    type: str  # A scalar, or the full name of a message or an enum.
    repeated: bool
    in_oneof: bool


class Declared(NamedTuple):
    messages: dict  # Full name: {JSON name: Field}
    enums: dict  # Full name: {name: number}
    calls: dict  # Path: (request, response)


def text(fields, number):
    return wire.last(fields, number, b"").decode()


def read_field(f):
    kind = text(f, 6)[1:] or SCALARS[wire.last(f, 5)]
    return text(f, 10), Field(text(f, 1), wire.last(f, 3), kind, wire.last(f, 4) == 3, bool(f[9]))


def read_scope(found, scope, messages, enums):
    for enum in map(wire.parse, enums):
        values = {text(v, 1): wire.last(v, 2) for v in map(wire.parse, enum[2])}
        found.enums[f"{scope}.{text(enum, 1)}"] = values
    for message in map(wire.parse, messages):
        name = f"{scope}.{text(message, 1)}"
        found.messages[name] = dict(read_field(wire.parse(field)) for field in message[2])
        read_scope(found, name, message[3], message[4])


@cache
def declared():
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("proto/**/*.proto"))
    command = [require("protoc-c"), "-Iproto", "-I.", "-I/usr/include", "-o/dev/stdout", *files]
    found = Declared({}, {}, {})
    for file in map(wire.parse, wire.parse(subprocess.check_output(command, cwd=ROOT))[1]):
        read_scope(found, text(file, 2), file[4], file[5])
        for service in map(wire.parse, file[6]):
            for call in map(wire.parse, service[2]):
                path = f"/{text(file, 2)}.{text(service, 1)}/{text(call, 1)}"
                found.calls[path] = text(call, 2)[1:], text(call, 3)[1:]
    return found


def check_json(value, kind):
    """Asserts that `value` is the JSON of that type, and has no key that it lacks."""
    messages, enums, _ = declared()
    if kind in messages:
        for key, held in value.items():
            field = messages[kind][key]
            assert isinstance(held, list) == field.repeated, f"{kind}.{key}"
            for item in held if field.repeated else [held]:
                check_json(item, field.type)
    elif kind in enums:
        assert value in enums[kind]
    elif kind.endswith("64"):
        assert re.fullmatch(r"-?\d+", value)
    else:
        types = {"bool": [bool], "string": [str], "bytes": [str]}
        types |= dict.fromkeys(["double", "float"], [int, float])
        assert type(value) in types.get(kind, [int]), f"{value!r} is no {kind}"
