"""A small writer of OTLP profile exports, and a gRPC call to send anything with."""

import struct
import time
from dataclasses import dataclass, field

import grpc

from harness import wire

HTTP_PATH = "/v1development/profiles"
GRPC_PATH = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"


@dataclass
class Profile:
    """`samples` is {stack: value}. Each profile gets a resource of its own."""

    service: str
    samples: dict[str, int]
    type: tuple[str, str] = ("cpu", "nanoseconds")
    period_type: tuple[str, str] = ("cpu", "nanoseconds")
    time_ns: int = field(default_factory=time.time_ns)
    attributes: dict[str, str | int] = field(default_factory=dict)
    id: bytes | None = None


def export(profiles, revision="1.10"):
    """An ExportProfilesServiceRequest of revision 1.9 or 1.10."""
    strings, functions, stacks = {"": 0}, {"": 0}, {b"": 0}

    def number(table, key):
        return table.setdefault(key, len(table))

    def value_type(pair):
        return wire.message({1: number(strings, pair[0]), 2: number(strings, pair[1])})

    def sample(stack, value):
        frames = wire.packed(number(functions, name) for name in reversed(stack.split(";")))
        values = {2 if revision == "1.9" else 4: wire.packed([value])}
        return wire.message({1: number(stacks, wire.field(1, frames))} | values)

    def attribute(key, value):
        return wire.message({1: key, 2: wire.field(3 if isinstance(value, int) else 1, value)})

    def resource(p):
        body = wire.message({1: value_type(p.type), 2: [sample(*s) for s in p.samples.items()]})
        body += b"\x19" + struct.pack("<Q", p.time_ns)
        body += wire.message({4: 10**10, 5: value_type(p.period_type), 6: 10**7, 7: p.id})
        attributes = [attribute(*a) for a in ({"service.name": p.service} | p.attributes).items()]
        return wire.message({1: wire.field(1, attributes), 2: wire.field(2, body)})

    resources = [resource(p) for p in profiles]
    named = list(functions.items())[1:]
    tables = {1: [b""], 2: [b"", *(wire.field(3, wire.field(1, i)) for _, i in named)]}
    tables[3] = [b"", *(wire.field(1, number(strings, name)) for name, _ in named)]
    tables |= {4: [b""], 5: list(strings), 6: [b""], 7: list(stacks)}
    return wire.message({1: resources, 2: wire.message(tables)})


def post(client, body, content_type="application/x-protobuf", headers=None):
    headers = {"Content-Type": content_type} | (headers or {})
    return client.request("POST", HTTP_PATH, body, headers, write=True)


def channel(address, **options):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)], **options)


def call(address, path, body, tenant=None, **options):
    """Gives the reply's bytes, or raises grpc.RpcError."""
    with channel(address, **options) as opened:
        metadata = [("x-scope-orgid", tenant)] if tenant else []
        return opened.unary_unary(path)(body, metadata=metadata, timeout=120)
